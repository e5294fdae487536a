"""Tells the files that a round wrote from older ones, has its reports read, and keeps copies with the run."""

import json
import os
import shutil
import stat
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from math import inf
from pathlib import Path
from typing import NamedTuple

from guardrun import codec
from guardrun.config.units import MIB, size
from guardrun.errors import explain
from guardrun.host.folders import disk_usage
from guardrun.host.secrets import chunks_of
from guardrun.results.authorship import judge_authorship
from guardrun.results.finding import (
    CRASH_LOGS,
    Search,
    discover_reports,
    expected_reports,
    find_artifacts,
    find_named_by_command,
    find_reports,
    is_discovering,
)
from guardrun.results.reading import (
    LARGEST_REPORT,
    LISTED_FAILURES,
    MOST_FILES,
    Files,
    Findings,
    read_reports,
    shown,
)
from guardrun.results.rows import Doubt
from guardrun.results.stored import passed_and_failed, save_tests
from guardrun.store import log
from guardrun.store.files import remove, write_file
from guardrun.store.request import Request
from guardrun.store.results import copy_of
from guardrun.store.run import Run
from guardrun.words import counted

__all__ = [
    "CRASH_LOGS",
    "LARGEST_REPORT",
    "LISTED_FAILURES",
    "MOST_FILES",
    "Findings",
    "collect",
    "note_existing",
    "passed_and_failed",
    "round_start",
]

KEPT_PER_RUN = 128 * MIB
CLOCK_GRAIN = 0.02  # file times come from a coarse clock
# A search that nobody asked for gets this much CPU time, and a share of the job's duration, up to a limit.
DISCOVERY_SECONDS = 0.03
DISCOVERY_SHARE = 0.01
LONGEST_DISCOVERY = 2.0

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
        content = json.loads(run.existing_list.read_bytes())
        # A run that an earlier release began has only the list of files.
        return codec.decode(RoundStart, {"files": content} if isinstance(content, list) else content)
    return RoundStart()


def _signature(status: os.stat_result) -> Signature:
    """Without the name, so that an old report is still old after a rename."""
    return status.st_ino, status.st_size, status.st_mtime_ns


def collect(
    run: Run,
    request: Request,
    number: int,
    crash_logs: Sequence[str] = (),
    written_by: float | None = None,
    neighbours: Iterable[tuple[Run, Request]] = (),
) -> Findings:
    """After a round. `written_by` excludes what others may have written since a dead run's job ended.

    The job's secrets are masked in the copies of reports and crash logs.
    """
    start = round_start(run)
    before = set(start.files)

    def fresh(files: Files) -> dict[Path, os.stat_result]:
        return {
            path: status
            for path, status in files.items()
            if _signature(status) not in before and (not written_by or status.st_mtime <= written_by)
        }

    if is_discovering(request) and start.time:
        search, reports = _discover(run, request, start.time)
    else:
        search = find_reports(request)
        reports = search.files
    if len(search.files) > MOST_FILES:
        return read_reports(search.files, request.cwd, request.settings.repeated_rows)  # which refuses them

    reports = fresh(reports)
    others, disputed = judge_authorship(reports, request, neighbours)
    reports = {
        path: status for path, status in reports.items() if path not in others and path not in disputed
    }
    findings = read_reports(reports, request.cwd, request.settings.repeated_rows, start.time)
    stale = [
        path for path in search.files if path not in reports and path not in others and path not in disputed
    ]
    named = find_named_by_command(request)
    artifacts = fresh(find_artifacts(request, crash_logs))
    secrets = run.secrets()

    def copy(original: Path, destination: Path) -> None:
        # Both quote a JVM's arguments. Any other artifact may be binary, and a mask would damage it.
        if original in reports or original.match(CRASH_LOGS):
            with open(destination, "wb") as file:
                file.writelines(secrets.masked_stream(chunks_of(original)))
        else:
            shutil.copyfile(original, destination)

    notes = [
        *(_idle_patterns(search, reports) if reports else ()),
        *_store(run, number, findings),
        *_keep(run, number, reports | artifacts, request.cwd, copy),
    ]
    return findings._replace(
        problems=(*search.problems, *findings.problems),
        stale=len(stale),
        up_to_date=sum("test-results" in path.parts and path.name.startswith("TEST-") for path in stale),
        notes=tuple(notes),
        is_failure_named=any(path in named for path in findings.failing),
        unwritten=tuple(
            name for name, path in expected_reports(request).items() if not _is_among(path, reports)
        ),
        disputed=next((_dispute(path, other, request) for path, other in disputed.items()), None),
    )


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
    # In a run of several rounds, an old report tells that Gradle did not run its tests again.
    search = discover_reports(request, seconds, -inf if request.has_rounds else earliest)
    return search, {path: status for path, status in search.files.items() if status.st_mtime >= earliest}


def _idle_patterns(search: Search, reports: Files) -> list[str]:
    idle = [
        pattern for pattern, paths in search.matches.items() if not any(path in reports for path in paths)
    ]
    return [f"The job wrote no report that matches {pattern}." for pattern in idle]


def _store(run: Run, number: int, findings: Findings) -> list[str]:
    try:
        if findings.results is not None:
            save_tests(run, number, findings.results.values())
    except OSError as error:
        return [f"The list of tests was not kept: {explain(error)}."]
    return []


def _keep(run: Run, number: int, files: Files, cwd: Path, copy: Callable[[Path, Path], None]) -> list[str]:
    regular = {path: status.st_size for path, status in files.items() if stat.S_ISREG(status.st_mode)}
    if not regular:
        return []
    room = KEPT_PER_RUN - disk_usage(run.files_folder)
    unkept: list[tuple[Path, str]] = []
    for path, length in regular.items():
        destination = copy_of(run, number, shown(path, cwd))
        try:
            if length > room:
                raise OSError(f"a run keeps {size(KEPT_PER_RUN)} of files")
            destination.parent.mkdir(parents=True, exist_ok=True)
            copy(path, destination)
            room -= length
        except OSError as error:
            remove(destination)
            unkept.append((shown(path, cwd), explain(error)))
    if not unkept:
        return []
    first, why = unkept[0]
    return [f"No copy was kept of {counted(len(unkept), 'file')}, the first {first}: {why}."]
