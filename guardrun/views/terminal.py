"""Colours guardrun's own lines and wraps them between words, on a terminal and nowhere else."""

import os
import re
from contextlib import suppress

from guardrun.words import regex

_BOLD, _RED, _GREEN, _YELLOW = "1", "1;31", "1;32", "1;33"
_BY_VERDICT = {"pass": _GREEN, "fail": _RED, "none": _YELLOW, "no verdict": _YELLOW}
# The fields of a last line are coloured as one, so that a program on a terminal still finds them in a row.
_MARKED = regex(
    r"verdict=(?P<field>pass|fail|none)(?: \w+=\w+)*"
    r"|(?<=  )(?P<cell>pass|fail|no verdict)(?=  )"
    r"|(?P<failure>\b(?:\d[\d,]* )?(?:failed|errored)\b|\b(?:failing|hung):)"
    r"|`[^`]+`"
)
_COMMAND = regex(r"`[^`]+`")
_LABEL = regex(r"guardrun: +|  \S.{8}. (?=\S)| *")  # the text of a wrapped line goes on beneath its start


def is_terminal(descriptor: int) -> bool:
    return os.isatty(descriptor) and os.environ.get("TERM") != "dumb"


def width_of(descriptor: int) -> int:
    with suppress(OSError):
        return os.get_terminal_size(descriptor).columns or 80
    return 80


def shown_on(descriptor: int, line: str, *, may_wrap: bool = True) -> str:
    """`line` must be free of control characters."""
    if not is_terminal(descriptor) or line.lstrip().startswith(("|", "guardrun: |")):  # the job's own words
        return line
    text = wrapped(line, width_of(descriptor)) if may_wrap else line
    return text if os.environ.get("NO_COLOR") else _MARKED.sub(_coloured, text)


def wrapped(line: str, width: int) -> str:
    """A command and a line with a verdict stay in one piece, to be copied or parsed."""
    if len(line) <= width or "verdict=" in line:
        return line
    import textwrap

    label = _LABEL.match(line)
    rows = textwrap.wrap(
        _COMMAND.sub(lambda command: command[0].replace(" ", "\0"), line),
        max(width, 40),
        subsequent_indent=" " * (label.end() if label else 0),
        break_long_words=False,
        break_on_hyphens=False,
    )
    return "\n".join(rows).replace("\0", " ")


def _coloured(found: re.Match[str]) -> str:
    style = _RED if found["failure"] else _BY_VERDICT.get(found["field"] or found["cell"], _BOLD)
    return f"\x1b[{style}m{found[0]}\x1b[0m"
