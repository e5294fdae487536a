"""Finds and reads test reports: those that a round has written, and those that `count` is given."""

import glob
import os
import stat
import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatch
from math import inf
from pathlib import Path
from typing import NamedTuple

from guardrun.config.settings import AUTO, Settings
from guardrun.config.units import MIB, size
from guardrun.host.globs import MOST_FILES, Search, normal, shown, split_patterns
from guardrun.model import TestsSoFar
from guardrun.results.authorship import Files, authorship
from guardrun.results.dialects.merging import merged
from guardrun.results.dialects.parsing import read_report
from guardrun.results.dialects.rows import Allowance, BadReport, Oddity, Report
from guardrun.results.dialects.traces import most_telling
from guardrun.results.dialects.writers import is_replayed
from guardrun.results.hearing import SHOWN_SO_FAR
from guardrun.results.table import Result, Status, Table
from guardrun.store.request import Request
from guardrun.store.round_start import RoundStart, Signature, signature
from guardrun.store.run import Run
from guardrun.tools import OWN_SCRIPT, all_tools, report_locations
from guardrun.tools.commands import tools_in, words_of
from guardrun.words import counted

LARGEST_REPORT = 256 * MIB
AUTO_CPU_SECONDS = 10
# A search that nobody asked for gets this much CPU time, and a share of the job's duration, up to a limit.
DISCOVERY_SECONDS = 0.03
DISCOVERY_SHARE = 0.01
LONGEST_DISCOVERY = 2.0

Neighbours = Iterable[tuple[Run, Request]]


class Reports(NamedTuple):
    """What a set of reports says. `table` is None if none could be read."""

    table: Table | None = None
    problems: tuple[str, ...] = ()  # with files that could not be read
    oddities: tuple[Oddity, ...] = ()  # in those that could
    failing: tuple[Path, ...] = ()  # those that show a failure
    replayed: int = 0  # those that a tool took from its cache
    is_all_replayed: bool = False
    # The rest is known only of the reports of a round.
    stale: int = 0  # files that match, and that the round did not write
    up_to_date: int = 0  # the stale files for whose sake a tool skips tests
    is_failure_named: bool = False  # the command names a report that shows a failure
    unwritten: tuple[str, ...] = ()  # reports that were named, and that the round did not write
    disputed: tuple[Path, str] | None = None  # a report, and the other run that may have written it
    idle_patterns: tuple[str, ...] = ()  # those of `report` that match none of its reports


# Finding


def named_by_setting(request: Request) -> Search:
    """Finds the files that `report` stands for. Exclusions alone leave files out of what `auto` finds."""
    patterns, exclusions = split_patterns(request.settings.report)
    search = Search(request.cwd, exclusions)
    for pattern in patterns or ([AUTO] if exclusions else []):
        if pattern == AUTO:
            search.matches[pattern] = _add_usual(search, request, AUTO_CPU_SECONDS)
        else:
            search.matches[pattern] = search.add(pattern)
    return search


def in_usual_places(request: Request, cpu_seconds: float, written_since: float = -inf) -> Search:
    search = Search(request.cwd)
    _add_usual(search, request, cpu_seconds, written_since)
    if not search.files:
        search.problems.clear()  # nobody asked for reports, and there may be none to miss
    return search


def _add_usual(search: Search, request: Request, cpu_seconds: float, since: float = -inf) -> list[Path]:
    usual = report_locations.in_usual_folders(request.cwd, cpu_seconds, since)
    if not usual.is_complete:
        search.problems.append("the search for reports ran out of time, so some may be missing")
    patterns = (*report_locations.named_by_command(request.command), *usual.patterns)
    return [path for pattern in patterns for path in search.add(pattern)]


def _expected(request: Request) -> dict[str, Path]:
    """The files that `report` or the command names outright, and that a pass therefore needs."""
    patterns, exclusions = split_patterns(request.settings.report)
    names = [pattern for pattern in patterns if pattern != AUTO and not glob.has_magic(pattern)]
    wanted = [str(request.cwd / pattern).replace("**/", "*") for pattern in patterns]
    for name in report_locations.surely_written_by(request.command):
        # One that no pattern matches would not be read.
        if AUTO in patterns or any(fnmatch(normal(request.cwd / name), pattern) for pattern in wanted):
            names.append(name)
    paths = {name: normal(request.cwd / os.path.expanduser(name)) for name in names}
    left_out = [normal(request.cwd / pattern) for pattern in exclusions]
    return {name: path for name, path in paths.items() if not any(path.match(str(one)) for one in left_out)}


def _could_write(request: Request) -> Collection[Path]:
    if request.settings.report:
        return named_by_setting(request).files
    names_a_script = any(word.endswith(OWN_SCRIPT) for word in words_of(request.command))
    is_a_build = names_a_script or any(tool.report_folders for tool in tools_in(request.command))
    return in_usual_places(request, AUTO_CPU_SECONDS).files if is_a_build else ()


def is_taken_for_up_to_date(report: Path) -> bool:
    return any(tool.skips_tests_for(report) for tool in all_tools())


# Reading


def read_files(files: Files, cwd: Path, settings: Settings, began: float | None = None) -> Reports:
    """`began` is when the job that wrote them did, if that is known."""
    if len(files) > MOST_FILES:
        return Reports(problems=(f"the report patterns match more than {MOST_FILES:,} files",))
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
        return Reports(problems=tuple(problems))

    table = Table(merged(reports, settings.repeated_rows), fail_on_flaky=settings.fail_on_flaky)
    oddities = [
        oddity._replace(cause=f"in {shown(path, cwd)}, {oddity.cause}")
        for path, report in reports.items()
        for oddity in report.oddities
    ]
    for path, summary in summaries.items():
        if summary.summarised_failures and not table.failures and not table.flaky:
            cause = f"{shown(path, cwd)} counts {counted(summary.summarised_failures, 'failure')}"
            oddities.append(Oddity(f"{cause} that no report shows", "Read the log"))
    replayed = {path for path in reports if began and is_replayed(reports[path], began, files[path].st_mtime)}
    with_tests = {path for path, report in reports.items() if report.results}
    failing = [
        path for path in with_tests if any(row.status >= Status.flaky for row in reports[path].results)
    ]
    is_all_replayed = bool(replayed) and with_tests <= replayed
    return Reports(table, tuple(problems), tuple(oddities), tuple(failing), len(replayed), is_all_replayed)


def _read(path: Path, status: os.stat_result, repeated_rows: str, allowance: Allowance) -> Report:
    if not stat.S_ISREG(status.st_mode):
        raise BadReport("it is not a regular file")
    if status.st_size > LARGEST_REPORT:
        raise BadReport(f"it has {size(status.st_size)}, and the limit is {size(LARGEST_REPORT)}")
    allowance.check_rows()
    with open(path, "rb") as file:
        return read_report(file, repeated_rows, allowance)


def read_named(names: Sequence[str], cwd: Path, settings: Settings) -> Reports:
    """Reads what a command line names. There a file's name may look like a pattern, or be a folder."""
    patterns, exclusions = split_patterns(names)
    search, missing = Search(cwd, exclusions), []
    for name in patterns:
        if os.path.isdir(cwd / name):
            pattern = f"{glob.escape(name) or '.'}/**/*.xml"
        else:
            pattern = glob.escape(name) if os.path.exists(cwd / name) else name
        if not search.add(pattern):
            missing.append(f"there is no report at {name}")
    reports = read_files(search.files, cwd, settings)
    problems = (*search.problems, *missing, *reports.problems)
    if reports.table is None and not problems:
        problems = ("the files only sum up other reports, and hold no test",)
    return reports._replace(problems=problems)


def read_round(request: Request, start: RoundStart, neighbours: Neighbours) -> tuple[Reports, Files]:
    """Reads the reports that a round has written. Returns them, and their files."""
    if request.settings.report or request.goes_by_exit_code or not start.time:
        search = named_by_setting(request)
        found = start.written_since(search.files)
    else:  # the files were not listed before the round, which would double the cost, so their times must tell
        seconds = DISCOVERY_SECONDS + DISCOVERY_SHARE * max(0, time.time() - start.time)
        # An old report tells that the tool did not run its tests again, which matters only to these.
        wants_old_ones = request.has_rounds or "expect_tests" in request.origins
        since = -inf if wants_old_ones else start.earliest_write
        search = in_usual_places(request, min(seconds, LONGEST_DISCOVERY), since)
        recent = {path: one for path, one in search.files.items() if one.st_mtime >= start.earliest_write}
        found = start.written_since(recent)
    if len(search.files) > MOST_FILES:
        return read_files(search.files, request.cwd, request.settings), {}
    own, disputed = authorship(found, request, neighbours, _could_write)
    reports, stale = read_files(own, request.cwd, request.settings, start.time), search.files.keys() - found
    idle = (pattern for pattern, paths in search.matches.items() if own and own.keys().isdisjoint(paths))
    return reports._replace(
        problems=(*search.problems, *reports.problems),
        stale=len(stale),
        up_to_date=sum(map(is_taken_for_up_to_date, stale)),
        is_failure_named=bool(reports.failing) and not _named_by_command(request).isdisjoint(reports.failing),
        unwritten=tuple(name for name, path in _expected(request).items() if not _is_among(path, own)),
        disputed=next(((shown(path, request.cwd), run) for path, run in disputed.items()), None),
        idle_patterns=tuple(idle),
    ), own


def _named_by_command(request: Request) -> set[Path]:
    search = Search(request.cwd)
    return {path for name in report_locations.named_by_command(request.command) for path in search.add(name)}


def _is_among(path: Path, reports: Files) -> bool:
    """It goes by the inode, since a report is listed under only one of its names."""
    with suppress(OSError):
        return any(os.path.samestat(path.stat(), status) for status in reports.values())
    return False


class ReportsSoFar:
    """Follows a runner that cannot be heard, and that writes a report as each class ends."""

    def __init__(self, request: Request, start: RoundStart) -> None:
        self._request, self._since = request, start.time or inf
        self._tests: dict[Path, tuple[Signature, list[Result]]] = {}
        self._so_far: TestsSoFar | None = None
        self._next_at = 0.0

    def read(self, neighbours: Neighbours) -> TestsSoFar | None:
        """It spends at most a twentieth of the time."""
        if (began := time.monotonic()) < self._next_at:
            return self._so_far
        request = self._request
        unread = {
            path: status
            for path, status in in_usual_places(request, DISCOVERY_SECONDS, self._since).files.items()
            if status.st_mtime >= self._since and self._tests.get(path, [None])[0] != signature(status)
        }
        for path, status in authorship(unread, request, neighbours, _could_write).own.items():
            table = read_files({path: status}, request.cwd, request.settings).table or Table()
            self._tests[path] = signature(status), table.results
        # By name, since some tools write each test into several files.
        if tests := Table(test for _, results in self._tests.values() for test in results).worst.values():
            self._so_far = TestsSoFar("testing", Table(tests).counts, most_telling(tests, SHOWN_SO_FAR))
        self._next_at = time.monotonic() + max(0.5, 20 * (time.monotonic() - began))
        return self._so_far
