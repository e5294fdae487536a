"""Plain text. Whatever a job or a user wrote goes through `plain`, so it cannot drive the terminal."""

import re
import shlex
import time
from collections.abc import Iterable, Sequence

from guardrun.config.units import duration
from guardrun.model import Record, Tests, epoch
from guardrun.words import counted, shortened, uncoloured

STATUS_WORDS = {
    "flaky": "flaky",
    "failed": "failed",
    "errored": "errored",
    "preparation_failed": "failed in preparation",
    "build_failures": "failed to build",
    "skipped": "skipped",
    "filtered": "filtered out",
    "unfinished": "without a result",
}
_UNPRINTABLE = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


def plain(text: str) -> str:
    """One line, with control characters spelled out."""
    return text if text.isprintable() else re.sub(_UNPRINTABLE, lambda match: ascii(match[0])[1:-1], text)


def without_colours(line: str) -> str:
    return plain(uncoloured(line).expandtabs())


def table(rows: Iterable[Sequence[str]], indent: str = "") -> list[str]:
    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [(indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in cells]


def title(record: Record, width: int = 60) -> str:
    return shortened(plain(record.name or shlex.join(record.command)), width)


def utc(stamp: str | None) -> str:
    return f"{stamp[:10]} {stamp[11:19]}" if stamp else "-"


def ending(record: Record) -> str:
    """In a word or two."""
    if record.outcome is None:
        return record.state
    return record.reason or ("no verdict" if record.verdict == "none" else record.verdict)


def seconds_waited(record: Record) -> float:
    return _seconds_between(record.queued_at, record.started_at or record.finished_at)


def seconds_run(record: Record) -> float | None:
    if record.started_at is None:
        return None
    return _seconds_between(record.started_at, record.finished_at)


def _seconds_between(start: str, end: str | None) -> float:
    """Until now, if there is no end yet."""
    return max(0.0, (epoch(end) if end else time.time()) - epoch(start))


def span(seconds: float | None) -> str:
    return "-" if seconds is None else duration(round(seconds, 1))


def counts(tests: Tests | None) -> str:
    if tests is None:
        return ""
    others = (f"{count:,} {words}" for name, words in STATUS_WORDS.items() if (count := getattr(tests, name)))
    parts = [f"{tests.passed:,} passed", *others]
    if tests.extra_attempts:
        parts.append(counted(tests.extra_attempts, "extra attempt"))
    return ", ".join(parts) + (" (partial)" if tests.partial else "")


def labelled(facts: Iterable[tuple[str, str]]) -> list[str]:
    """A line for each label and text. A label that repeats is written only once."""
    lines, previous = [], None
    for label, text in facts:
        lines.append(f"  {label if label != previous else '':<10} {plain(text)}")
        previous = label
    return lines
