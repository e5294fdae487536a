"""Plain text. Whatever a job or a user wrote goes through `plain`, so it cannot drive the terminal."""

import re
import shlex
import time
from collections.abc import Iterable, Sequence

from guardrun.config.units import duration
from guardrun.model import Record, Tests, epoch

_UNPRINTABLE = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
_TERMINAL_SEQUENCE = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[()][0-9A-Z]|[@-_=>])"


def plain(text: str) -> str:
    """One line, with control characters spelled out."""
    return text if text.isprintable() else re.sub(_UNPRINTABLE, lambda match: ascii(match[0])[1:-1], text)


def without_colours(line: str) -> str:
    return plain(re.sub(_TERMINAL_SEQUENCE, "", line).expandtabs())


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else text[: max(0, width - 1)] + "…"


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
    end = record.started_at or record.finished_at
    return max(0.0, (epoch(end) if end else time.time()) - epoch(record.queued_at))


def seconds_run(record: Record) -> float | None:
    if record.started_at is None:
        return None
    return max(
        0.0, (epoch(record.finished_at) if record.finished_at else time.time()) - epoch(record.started_at)
    )


def span(seconds: float | None) -> str:
    return "-" if seconds is None else duration(round(seconds, 1))


def counts(tests: Tests | None) -> str:
    if tests is None:
        return ""
    labels = {
        "flaky": "flaky",
        "failed": "failed",
        "errored": "errored",
        "preparation_failed": "failed in preparation",
        "build_failures": "failed to build",
        "skipped": "skipped",
        "filtered": "filtered out",
    }
    parts = [
        f"{tests.passed:,} passed",
        *(f"{n:,} {label}" for name, label in labels.items() if (n := getattr(tests, name))),
    ]
    if tests.extra_attempts:
        parts.append(f"{tests.extra_attempts:,} extra attempt{'s' * (tests.extra_attempts > 1)}")
    return ", ".join(parts) + (" (partial)" if tests.partial else "")
