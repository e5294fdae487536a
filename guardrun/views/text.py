"""Plain text. Whatever a job or a user wrote goes through `plain`, so it cannot drive the terminal."""

import shlex
import time
from collections.abc import Iterable, Sequence

from guardrun.config.units import duration
from guardrun.model import Record, Source, Tests, epoch
from guardrun.words import plain, shortened, uncoloured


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
    return tests.in_words() if tests else ""


def labelled(facts: Iterable[tuple[str, str]]) -> list[str]:
    """A line for each label and text. A label that repeats is written only once."""
    lines, previous = [], None
    for label, text in facts:
        lines.append(f"  {label if label != previous else '':<10} {plain(text)}")
        previous = label
    return lines


def source_changes(source: Source | None) -> list[str]:
    """Says why a verdict may not be about the source that its user had in mind. Mostly there is no reason."""
    if source is None:
        return []
    found = []
    if source.changed_since_submission:
        found.append("source changed since submission")
    elif source.untracked_changed:
        found.append("untracked files changed since submission")
    if source.changed_during_run:
        found.append("source changed during the run")
    return found


def source_summary(source: Source) -> str:
    """As in "3fa9c1e07b on mine, dirty, snapshot"."""
    commit = (source.head or "no commit")[:10]
    traits = {"dirty": source.dirty, "with untracked files": source.untracked, "snapshot": source.snapshot}
    where = f"{commit} on {source.branch}" if source.branch else commit
    return ", ".join([where, *(trait for trait, holds in traits.items() if holds), *source_changes(source)])
