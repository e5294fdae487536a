"""Reads a set of reports into one account of the tests."""

import os
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from guardrun.config.settings import Settings
from guardrun.config.units import MIB, size
from guardrun.model import Failure, Tests
from guardrun.results.dialects.merging import merged
from guardrun.results.dialects.parsing import read_report
from guardrun.results.dialects.rows import Allowance, BadReport, Doubt, Report
from guardrun.results.dialects.traces import most_telling
from guardrun.results.dialects.writers import is_replayed
from guardrun.results.table import Status, Table
from guardrun.words import counted

LARGEST_REPORT = 256 * MIB
MOST_FILES = 20_000
TOO_MANY_FILES = f"the report patterns match more than {MOST_FILES:,} files"
LISTED_FAILURES = 50

Files = Mapping[Path, os.stat_result]


class Heard(NamedTuple):
    """What a round's events say beside its tests."""

    has_tests: bool = True
    has_reports: bool = False  # the table rests on reports too
    is_filtered: bool = False
    is_idle: bool = False  # the runner was asked only to list the tests, or the like
    problem: str | None = None


class Findings(NamedTuple):
    """What a round's reports say. `table` is None if none could be read."""

    table: Table | None = None
    problems: tuple[str, ...] = ()  # with files that could not be read
    doubts: tuple[Doubt, ...] = ()
    failing: tuple[Path, ...] = ()  # the reports that show a failure
    replayed: int = 0  # reports that a tool took from its cache
    is_all_replayed: bool = False
    # The rest is known only of the reports of a round.
    stale: int = 0  # files that match, and that the round did not write
    up_to_date: int = 0  # the stale files for whose sake a tool skips tests
    is_failure_named: bool = False  # the command names a report that shows a failure
    unwritten: tuple[str, ...] = ()  # reports that were named, and that the round did not write
    disputed: Doubt | None = None  # about reports that another run may have written
    notes: tuple[str, ...] = ()
    other_code: Doubt | None = None  # the command takes a part of the repository from elsewhere
    heard: Heard | None = None  # if the job's runner spoke, in which case `table` has its tests too

    @property
    def has_reports(self) -> bool:
        return self.heard.has_reports if self.heard else self.table is not None

    @property
    def tests(self) -> Tests | None:
        return self.table.counts if self.table else None

    @property
    def failures(self) -> tuple[Failure, ...]:
        return most_telling(self.table.results if self.table else (), LISTED_FAILURES)


def shown(path: Path, cwd: Path) -> Path:
    return path.relative_to(cwd) if path.is_relative_to(cwd) else path


def read_reports(files: Files, cwd: Path, settings: Settings, began: float | None = None) -> Findings:
    """`began` is when the job that wrote them did, if that is known."""
    if len(files) > MOST_FILES:
        return Findings(problems=(TOO_MANY_FILES,))
    reports: dict[Path, Report] = {}
    problems = []
    allowance = Allowance()
    for path, status in files.items():
        try:
            reports[path] = _read(path, status, settings.repeated_rows, allowance)
        except (BadReport, OSError) as error:
            problems.append(f"{shown(path, cwd)} cannot be read: {getattr(error, 'strerror', None) or error}")
    summaries = {path: report for path, report in reports.items() if report.summarised_failures is not None}
    reports = {path: report for path, report in reports.items() if path not in summaries}
    if not reports:
        return Findings(problems=tuple(problems))

    table = Table(merged(reports, settings.repeated_rows), fail_on_flaky=settings.fail_on_flaky)
    doubts = [
        doubt._replace(cause=f"in {shown(path, cwd)}, {doubt.cause}")
        for path, report in reports.items()
        for doubt in report.doubts
    ]
    for path, summary in summaries.items():
        if summary.summarised_failures and not table.failures and not table.flaky:
            cause = f"{shown(path, cwd)} counts {counted(summary.summarised_failures, 'failure')}"
            doubts.append(Doubt(f"{cause} that no report shows", "Read the log"))
    replayed = {path for path in reports if began and is_replayed(reports[path], began, files[path].st_mtime)}
    return Findings(
        table,
        problems=tuple(problems),
        doubts=tuple(doubts),
        replayed=len(replayed),
        is_all_replayed=all(path in replayed for path, report in reports.items() if report.results)
        and bool(replayed),
        failing=tuple(
            path
            for path, report in reports.items()
            if any(row.status >= Status.flaky for row in report.results)
        ),
    )


def _read(path: Path, status: os.stat_result, repeated_rows: str, allowance: Allowance) -> Report:
    if not stat.S_ISREG(status.st_mode):
        raise BadReport("it is not a regular file")
    if status.st_size > LARGEST_REPORT:
        raise BadReport(f"it has {size(status.st_size)}, and the limit is {size(LARGEST_REPORT)}")
    allowance.check_rows()
    with open(path, "rb") as file:
        return read_report(file, repeated_rows, allowance)
