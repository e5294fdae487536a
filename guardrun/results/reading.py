"""Reads a set of reports into one account of the tests."""

import os
import stat
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import NamedTuple

from guardrun.config.units import MIB, size
from guardrun.model import Failure, Tests
from guardrun.results.namesakes import combined, retried
from guardrun.results.parsing import read_report
from guardrun.results.replays import is_replayed
from guardrun.results.rows import Allowance, BadReport, Doubt, Origin, Report, Result, Results, Status, keyed
from guardrun.results.traces import most_telling
from guardrun.results.writers import Writer
from guardrun.words import counted

LARGEST_REPORT = 256 * MIB
MOST_FILES = 20_000
LISTED_FAILURES = 50

Files = Mapping[Path, os.stat_result]


class Findings(NamedTuple):
    """What a round's reports say. `tests` is None if none could be read."""

    tests: Tests | None = None
    failures: tuple[Failure, ...] = ()
    problems: tuple[str, ...] = ()  # with files that could not be read
    stale: int = 0  # files that match, and that the round did not write
    notes: tuple[str, ...] = ()
    results: Results | None = None
    doubts: tuple[Doubt, ...] = ()
    replayed: int = 0  # reports that Gradle took from its cache
    up_to_date: int = 0  # the stale files that are Gradle's
    is_all_replayed: bool = False
    failing: tuple[Path, ...] = ()  # the reports that show a failure
    is_failure_named: bool = False  # the command names one of those
    unwritten: tuple[str, ...] = ()  # reports that were named, and that the round did not write
    disputed: Doubt | None = None  # about reports that another run may have written


def shown(path: Path, cwd: Path) -> Path:
    return path.relative_to(cwd) if path.is_relative_to(cwd) else path


def read_reports(files: Files, cwd: Path, repeated_rows: str, began: float | None = None) -> Findings:
    """`began` is when the job that wrote them did, if that is known."""
    if len(files) > MOST_FILES:
        return Findings(problems=(f"the report patterns match more than {MOST_FILES:,} files",))
    reports: dict[Path, Report] = {}
    problems = []
    allowance = Allowance()
    for path, status in files.items():
        try:
            reports[path] = _read(path, status, repeated_rows, allowance)
        except (BadReport, OSError) as error:
            problems.append(f"{shown(path, cwd)} cannot be read: {getattr(error, 'strerror', None) or error}")
    summaries = {path: report for path, report in reports.items() if report.summarised_failures is not None}
    reports = {path: report for path, report in reports.items() if path not in summaries}
    if not reports:
        return Findings(problems=tuple(problems))

    reports = _without_testng_copies(reports)
    results = _merged(reports, repeated_rows)
    bad = [result for result in results if result.status >= Status.flaky]
    doubts = [
        doubt._replace(cause=f"in {shown(path, cwd)}, {doubt.cause}")
        for path, report in reports.items()
        for doubt in report.doubts
    ]
    for path, summary in summaries.items():
        if summary.summarised_failures and not bad:
            cause = f"{shown(path, cwd)} counts {counted(summary.summarised_failures, 'failure')}"
            doubts.append(Doubt(f"{cause} that no report shows", "Read the log"))
    replayed = [path for path in reports if began and is_replayed(reports[path], began, files[path].st_mtime)]
    return Findings(
        tests=_count(results),
        failures=most_telling(bad, LISTED_FAILURES),
        problems=tuple(problems),
        results=keyed(results),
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


def _without_testng_copies(reports: dict[Path, Report]) -> dict[Path, Report]:
    """Under Surefire, TestNG writes every test twice more, in subfolders."""
    names: dict[Path, set[str]] = {}
    if any(report.writer == Writer.TESTNG for report in reports.values()):
        for path, report in reports.items():
            if report.writer == Writer.SUREFIRE:
                names.setdefault(path.parent, set()).update(result.name for result in report.results)

    def is_copy(path: Path, report: Report) -> bool:
        if report.writer != Writer.TESTNG or path.parent.parent not in names:
            return False
        return all(result.name in names[path.parent.parent] for result in report.results)

    return {path: report for path, report in reports.items() if not is_copy(path, report)}


def _merged(reports: dict[Path, Report], repeated_rows: str) -> list[Result]:
    """Namesakes in two files are two tests, as in two modules, unless there is a sign of a retry."""
    results: list[Result] = []
    by_outer_class: dict[tuple[Path, str], list[Sequence[Result]]] = {}
    for path, report in reports.items():
        if report.writer == Writer.SUREFIRE and report.results and repeated_rows != "tests":
            outer = _outer_class(report.results[0].origin.suite)
            by_outer_class.setdefault((path.parent, outer), []).append(report.results)
        else:
            results += report.results
    for (_, outer), files in by_outer_class.items():
        results += _with_nested_reruns_joined(files, outer) if len(files) > 1 else files[0]
    if repeated_rows != "retries":
        return results
    # Files have no order, so a pass in one is no retry of a failure in another: the worst stands.
    namesakes: dict[tuple[str, Origin], list[Result]] = {}
    for result in results:
        namesakes.setdefault((result.name, result.origin), []).append(result)
    return [reduce(combined, rows) for rows in namesakes.values()]


def _outer_class(classname: str) -> str:
    return classname.partition("$")[0]


def _with_nested_reruns_joined(files: list[Sequence[Result]], outer: str) -> list[Result]:
    """Some Surefires write a class that has @Nested ones as several files, and a rerun in another of them."""
    namesakes: dict[str, list[Result]] = {}
    for tests in files:
        for test in tests:
            namesakes.setdefault(test.name, []).append(test)
    results = []
    for rows in namesakes.values():
        rows.sort(key=lambda row: not row.status.is_failure)
        is_one_to_a_file = len({row.origin.suite for row in rows}) == len(rows)
        if rows[0].status.is_failure and is_one_to_a_file and _outer_class(rows[0].origin.classname) == outer:
            results.append(reduce(retried, rows))
        else:
            results += rows
    return results


def _count(results: list[Result]) -> Tests:
    counts = {status.name: count for status, count in Counter(result.status for result in results).items()}
    return Tests(**counts, extra_attempts=sum(result.extra_attempts for result in results), partial=False)
