"""Finds the lines of a run's output that match a regular expression.

A match can backtrack for ever, and nothing interrupts it. So it is made by a child, which runs this file.
"""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from guardrun.errors import Refusal
from guardrun.host.deadline import Deadline, Overdue
from guardrun.host.spawn import run_helper
from guardrun.store import log
from guardrun.store.run import Run
from guardrun.words import uncoloured

GREP_SECONDS = 20


class Matches(NamedTuple):
    lines: bytes  # as the job wrote them
    cursor: int  # where the search ended
    dropped: int  # bytes before that which the log has not kept


def grep(run: Run, regex: str, start: int = 0, most_bytes: int | None = None) -> Matches:
    """Search from the byte `start`, and stop at the first matching line that there is no room for."""
    try:
        re.compile(regex)
    except (re.error, RecursionError, OverflowError) as error:
        raise Refusal(f"{regex[:80]} is not a regular expression: {error}.") from None
    question = json.dumps([run.id, str(run.path), regex, start, most_bytes]).encode()
    deadline = Deadline(GREP_SECONDS, waiting_for="the search")
    try:
        answer = run_helper([sys.executable, "-P", "-m", __name__], deadline, input=question)
    except Overdue as error:
        raise Refusal(f"The regular expression is too slow: {error}. Simplify it.") from None
    if not answer.succeeded:
        raise Refusal(f"The log of run {run.id} cannot be searched: {answer.errors[-200:]}")
    lines, _, figures = answer.output.rpartition(b"\n")
    return Matches(lines, *json.loads(figures))


def _lines(run: Run, cursor: int) -> Iterator[tuple[int, bytes]]:
    """Each with its offset. A gap in the log ends a line."""
    begun: list[bytes] = []
    start = cursor
    for offset, piece in log.read(run, cursor):
        if offset > cursor:
            if line := b"".join(begun):
                yield start, line
            begun, start = [], offset
        cursor = offset + len(piece)
        *ends, rest = piece.split(b"\n")
        for end in ends:
            line = b"".join((*begun, end, b"\n"))
            yield start, line
            begun, start = [], start + len(line)
        begun.append(rest)
    if line := b"".join(begun):
        yield start, line


def _search(run: Run, regex: str, cursor: int, most_bytes: int | None) -> None:
    pattern, output = re.compile(regex), sys.stdout.buffer
    dropped = written = 0
    for offset, line in _lines(run, cursor):
        if pattern.search(uncoloured(line.decode(errors="replace")).rstrip("\r\n")):
            if written and most_bytes and written + len(line) > most_bytes:
                break
            text = line.removesuffix(b"\n")
            if most_bytes:  # a first line is cut to fit, or the search could never get past it
                text = text[: most_bytes - 1]
            written += output.write(text + b"\n")
        dropped += offset - cursor
        cursor = offset + len(line)
    output.write(b"\n" + json.dumps([cursor, dropped]).encode())


if __name__ == "__main__":
    run_id, path, *question = json.load(sys.stdin)
    _search(Run(run_id, Path(path)), *question)
