"""Tells the reports and artifacts that a round has written from those that were there, or are another's."""

import json
import os
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from math import inf
from pathlib import Path
from typing import NamedTuple

from guardrun import codec
from guardrun.model import TestsSoFar
from guardrun.results.authorship import judge_authorship
from guardrun.results.dialects.rows import Doubt
from guardrun.results.dialects.traces import most_telling
from guardrun.results.finding import (
    Search,
    discover_reports,
    expected_reports,
    find_artifacts,
    find_named_by_command,
    find_reports,
    is_discovering,
)
from guardrun.results.hearing import SHOWN_SO_FAR
from guardrun.results.reading import (
    MOST_FILES,
    TOO_MANY_FILES,
    Files,
    Findings,
    read_reports,
    shown,
)
from guardrun.results.table import Result, Table
from guardrun.store import log, released
from guardrun.store.files import remove, write_file
from guardrun.store.request import Request
from guardrun.store.run import Run
from guardrun.tools import all_tools

CLOCK_GRAIN = 0.02  # file times come from a coarse clock
# A search that nobody asked for gets this much CPU time, and a share of the job's duration, up to a limit.
DISCOVERY_SECONDS = 0.03
DISCOVERY_SHARE = 0.01
LONGEST_DISCOVERY = 2.0

_SKIPPING_TOOLS = [tool for tool in all_tools() if tool.how_to_run_again]

Signature = tuple[int, int, int]


class RoundStart(NamedTuple):
    """How things stood just before a round."""

    time: float | None = None
    log_offset: int = 0
    files: tuple[tuple[int, ...], ...] = ()  # the signatures of the reports and artifacts that were there


def note_existing(run: Run, request: Request) -> None:
    """Before a round: remember the files that are there already, so that they are not taken as its own."""
    existing = find_reports(request).files | find_artifacts(request)
    if any(abs(time.time() - status.st_mtime) < CLOCK_GRAIN for status in existing.values()):
        time.sleep(CLOCK_GRAIN)  # or a rewrite of the same size could get the same time
    start = RoundStart(time.time(), log.end_of(run), tuple(map(_signature, existing.values())))
    try:
        write_file(run.existing_list, codec.line(start))
    except OSError:
        remove(run.existing_list)
        if existing:
            raise


def round_start(run: Run) -> RoundStart:
    """Of the latest round."""
    with suppress(FileNotFoundError):
        return codec.decode(RoundStart, released.round_start(json.loads(run.existing_list.read_bytes())))
    return RoundStart()


def _signature(status: os.stat_result) -> Signature:
    """Without the name, so that an old report is still old after a rename."""
    return status.st_ino, status.st_size, status.st_mtime_ns


class Written(NamedTuple):
    """A round's own files. `findings` has what is known without reading them."""

    reports: Files
    artifacts: Files
    findings: Findings


def find_written(
    run: Run,
    request: Request,
    crash_logs: Sequence[str],
    written_by: float | None,
    neighbours: Iterable[tuple[Run, Request]],
) -> Written:
    """After a round. `written_by` excludes what others may have written since a dead run's job ended."""
    start = round_start(run)
    before = set(start.files)

    def fresh(files: Files) -> dict[Path, os.stat_result]:
        return {
            path: status
            for path, status in files.items()
            if _signature(status) not in before and (not written_by or status.st_mtime <= written_by)
        }

    if is_discovering(request) and start.time:
        search, found = _discover(run, request, start.time)
    else:
        search = find_reports(request)
        found = search.files
    if len(search.files) > MOST_FILES:
        return Written({}, {}, Findings(problems=(TOO_MANY_FILES,)))
    found = fresh(found)
    others, disputed = judge_authorship(found, request, neighbours)
    reports = {path: status for path, status in found.items() if path not in others and path not in disputed}
    stale = search.files.keys() - found.keys()
    findings = Findings(
        problems=tuple(search.problems),
        stale=len(stale),
        up_to_date=sum(map(is_taken_for_up_to_date, stale)),
        unwritten=tuple(
            name for name, path in expected_reports(request).items() if not _is_among(path, reports)
        ),
        disputed=next((_dispute(path, other, request) for path, other in disputed.items()), None),
        notes=tuple(_idle_patterns(search, reports) if reports else ()),
    )
    return Written(reports, fresh(find_artifacts(request, crash_logs)), findings)


def read_written(written: Written, request: Request, began: float | None) -> Findings:
    read, known = read_reports(written.reports, request.cwd, request.settings, began), written.findings
    return read._replace(
        problems=(*known.problems, *read.problems),
        stale=known.stale,
        up_to_date=known.up_to_date,
        is_failure_named=bool(read.failing)
        and not set(read.failing).isdisjoint(find_named_by_command(request)),
        unwritten=known.unwritten,
        disputed=known.disputed,
        notes=known.notes,
    )


class ReportsSoFar:
    """For a runner that cannot be heard, and that writes a report as each class ends."""

    def __init__(self, run: Run, request: Request) -> None:
        self._run, self._request = run, request
        self._tests: dict[Path, tuple[Signature, list[Result]]] = {}
        self._so_far: TestsSoFar | None = None
        self._next_at = 0.0

    def read(self) -> TestsSoFar | None:
        """It spends at most a twentieth of the time."""
        if (began := time.monotonic()) < self._next_at:
            return self._so_far
        since, request = round_start(self._run).time or inf, self._request
        for path, status in discover_reports(request, DISCOVERY_SECONDS, since).files.items():
            if status.st_mtime >= since and self._tests.get(path, [None])[0] != _signature(status):
                table = read_reports({path: status}, request.cwd, request.settings).table or Table()
                self._tests[path] = _signature(status), table.results
        # By name, since some tools write each test into several files.
        if tests := Table(test for _, results in self._tests.values() for test in results).worst.values():
            self._so_far = TestsSoFar("testing", Table(tests).counts, most_telling(tests, SHOWN_SO_FAR))
        self._next_at = time.monotonic() + max(0.5, 20 * (time.monotonic() - began))
        return self._so_far


def is_taken_for_up_to_date(report: Path) -> bool:
    return any(tool.skips_tests_for(report) for tool in _SKIPPING_TOOLS)


def _is_among(path: Path, reports: Files) -> bool:
    """By its inode, since a report is listed under only one of its names."""
    with suppress(OSError):
        return any(os.path.samestat(path.stat(), status) for status in reports.values())
    return False


def _dispute(path: Path, run_id: str, request: Request) -> Doubt:
    cause = (
        f"{shown(path, request.cwd)} may be from run {run_id}, which ran in this checkout at the same time"
    )
    return Doubt(cause, "Give each a report of its own, or use --snapshot")


def _discover(run: Run, request: Request, began: float) -> tuple[Search, dict[Path, os.stat_result]]:
    """The files were not listed before the round, which would double the cost, so their times must tell."""
    seconds = min(DISCOVERY_SECONDS + DISCOVERY_SHARE * max(0, time.time() - began), LONGEST_DISCOVERY)
    earliest = max(run.existing_list.stat().st_mtime, began - CLOCK_GRAIN)
    # In a run of several rounds, an old report tells that the tool did not run its tests again.
    search = discover_reports(request, seconds, -inf if request.has_rounds else earliest)
    return search, {path: status for path, status in search.files.items() if status.st_mtime >= earliest}


def _idle_patterns(search: Search, reports: Files) -> list[str]:
    idle = [
        pattern for pattern, paths in search.matches.items() if not any(path in reports for path in paths)
    ]
    return [f"The job wrote no report that matches {pattern}." for pattern in idle]
