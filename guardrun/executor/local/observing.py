"""Observes a round whose processes are gone, and stores its tests. It judges nothing."""

import os
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from guardrun.checkout.workspaces import has_products
from guardrun.config.checkouts import worktrees_beside
from guardrun.config.units import MIB
from guardrun.errors import explain
from guardrun.executor.local.dumps import running_in
from guardrun.experiments import goes_by_tests
from guardrun.experiments.steps import Step
from guardrun.guards.progress import checksum
from guardrun.host import disk
from guardrun.host.deadline import Deadline, Overdue
from guardrun.model import HungTest, Reason, Runner
from guardrun.results.excuses import excuse_for_exit
from guardrun.results.hearing import Heard, Hearing
from guardrun.results.kept_files import find_artifacts, keep_copies
from guardrun.results.observed import Observed
from guardrun.results.pairing import paired
from guardrun.results.reports import Reports, read_round
from guardrun.results.table import Result, Status, Table, is_named
from guardrun.results.table_files import save_table
from guardrun.store import log
from guardrun.store.claimed import ClaimedRun
from guardrun.store.dumps import dump_since
from guardrun.store.neighbours import neighbours_of
from guardrun.store.request import Request
from guardrun.store.round_start import round_start
from guardrun.store.run import job_events_file
from guardrun.tools import tool_called
from guardrun.tools.commands import tool_calls
from guardrun.tools.probing import can_hold_probes
from guardrun.tools.runners import runners_of
from guardrun.tools.scripts import Lookahead, read_ahead
from guardrun.tools.selection import Selection
from guardrun.words import uncoloured

REPORT_SECONDS = 120
MOST_NAMED_AS_HUNG = 20
SEARCHED_OUTPUT = MIB
SEARCHED_LINE = 4000
KEPT_LINE = 200
T = TypeVar("T")


class Witness(NamedTuple):
    """What whoever closes a round knows of it, beside the files."""

    hearing: Hearing | None = None
    crash_logs: Sequence[str] = ()
    latest_write: float | None = None  # for a dead run: when its job was gone at the latest
    reports_are_read: Callable[[], object] = lambda: None


def observe(claimed: ClaimedRun, step: Step, selection: Selection | None, witness: Witness) -> Observed:
    """Looks at all but the source, which can wait until the turn is over."""
    request, journal = claimed.request, claimed.journal
    reports = _read_reports(claimed, witness)
    seen = Observed(
        request,
        journal.job,
        journal.breach,
        reports.table,
        reports,
        selection=selection,
        is_part=step.is_part or bool(request.shard and request.shard.of > 1),
        jvms=claimed.record.jvms,
        trouble=journal.trouble,
    )
    hearing = witness.hearing or Hearing(job_events_file(claimed.run, journal.round), selection)
    seen = _with_events(
        seen, hearing, journal.heard_until, leaves_tests_out=bool(step.selection and step.selection.skip)
    )
    if journal.breach and journal.breach.reason and journal.breach.reason.is_hang:
        seen = seen._replace(
            hung=_hung_tests(claimed, journal.breach.reason, seen.table or Table(), hearing.lingering)
        )
    if seen.has_failed:
        seen = seen._replace(
            output=_last_output(claimed),
            small_disk=_unless_hung(partial(_small_disk, request), None),
            lacking=_unless_hung(partial(_lacking, request, step), ()),
        )
    ahead = _unless_hung(partial(read_ahead, request.command, request.cwd), Lookahead((), ""))
    has_probes = request.settings.probes and can_hold_probes(request.settings.state_dir)
    runners = runners_of(hearing.runners, ahead, claimed.environment, probes=has_probes)
    return seen._replace(
        runners=runners,
        has_cached_tests=_has_cached_tests(claimed, runners),
        foreign_code=_unless_hung(partial(_foreign_code, request, hearing), None),
        has_fewer_tests=_has_fewer_tests(claimed, seen),
        lost_results=_store_tests(claimed, seen, step),
    )


def _unless_hung(look: Callable[[], T], otherwise: T) -> T:
    """The run still holds the lock, so a checkout that does not answer must not keep it waiting."""
    with suppress(OSError, Overdue):
        return Deadline(disk.PROBE_SECONDS, waiting_for="the checkout").call_on_files(look)
    return otherwise


def _read_reports(claimed: ClaimedRun, witness: Witness) -> Reports:
    """Also keeps copies of them, and of the artifacts."""
    run, request = claimed.run, claimed.request

    def read() -> Reports:
        start = round_start(run)._replace(latest_write=witness.latest_write)
        reports, files = read_round(request, start, neighbours_of(claimed.queue, run))
        artifacts = start.written_since(find_artifacts(request, witness.crash_logs))
        for note in keep_copies(run, claimed.journal.round, files, artifacts, request.cwd):
            claimed.note(note)
        return reports

    try:
        return Deadline(REPORT_SECONDS, waiting_for="the reports to be read").call_on_files(read)
    except (Overdue, OSError, ValueError, TypeError) as error:
        return Reports(problems=(f"the reports cannot be read: {explain(error)}",))


def _with_events(seen: Observed, hearing: Hearing, until: int | None, *, leaves_tests_out: bool) -> Observed:
    hearing.catch_up(until)
    if not seen.breach:
        hearing.end()
    if not hearing.is_heard and not hearing.problem:
        return seen
    heard = hearing.results(lambda test: _status_of_running(test, seen))
    reported = seen.table.results if seen.table else []
    if seen.breach and heard:
        # A report may have been written during the stop, and its failures come of it.
        unheard = {one.name for one in heard if one.status is Status.planned}
        reported = [row for row in reported if row.name not in unheard]
    problem = hearing.problem
    if hearing.has_repeats and leaves_tests_out:
        problem = "its command runs some tests twice, so an earlier part's results may not be all of theirs"
    fail_on_flaky = seen.request.settings.fail_on_flaky
    table = Table(
        paired(heard, reported),
        fail_on_flaky=fail_on_flaky,
        selects=hearing.selects,
        has_more=hearing.has_more,
    )
    return seen._replace(
        table=table if table.results or hearing.are_idle is False else seen.table,
        heard=Heard(bool(heard), bool(hearing.are_idle), problem, hearing.stops),
    )


def _status_of_running(test: str, seen: Observed) -> Status:
    """For the test with this id, which had started when its round ended."""
    if seen.breach:
        has_hung = checksum(test) in seen.breach.hung or seen.breach.reason is Reason.STALLED
        return Status.hung if has_hung else Status.cut_off
    return Status.cut_off if excuse_for_exit(seen._replace(table=None)) else Status.crashed


def _hung_tests(
    claimed: ClaimedRun, reason: Reason, table: Table, lingering: Collection[str] | None
) -> tuple[HungTest, ...]:
    """Names them as they were heard, or else from the dump. Set-up code is no test, and only gets a note."""
    running = []
    with suppress(OSError, ValueError):
        if folder := dump_since(claimed.run, reason, round_start(claimed.run).time or 0):
            running = running_in(folder)[:MOST_NAMED_AS_HUNG]
    for function, is_test in running:
        if not is_test:
            place = f", at {function.where}" if function.where else ""
            claimed.note(f"The job was in the set-up or clean-up code {function.test}{place}.")
    dumped = [function for function, is_test in running if is_test]

    def place_of(name: str) -> str | None:
        return next((one.where for one in dumped if is_named(name, one.test.rpartition(".")[2])), None)

    if not table.cut_off:
        return tuple(dumped)
    cut_off = (test for test in table.results if test.status is Status.cut_off)
    heard = table.by_id.hung.values() or [
        test for test in cut_off if lingering is None or test.id in lingering
    ]
    return tuple(HungTest(test.name, place_of(test.name)) for test in heard)[:MOST_NAMED_AS_HUNG]


def _last_output(claimed: ClaimedRun) -> str:
    run = claimed.run
    with suppress(OSError, ValueError):
        offset = max(round_start(run).log_offset, log.end_of(run) - SEARCHED_OUTPUT)
        return b"".join(piece for _, piece in log.read(run, offset)).decode(errors="replace")
    return ""


def matching_line(pattern: str, output: str) -> str | None:
    lines = (line[:SEARCHED_LINE] for line in uncoloured(output).splitlines())
    return next((line.strip()[:KEPT_LINE] for line in lines if re.search(pattern, line)), None)


def _lacking(request: Request, step: Step) -> tuple[str, ...]:
    """What the job has made for itself is not missing."""
    if not (snapshot := request.snapshot):
        return ()
    names = snapshot.lacking(with_products=has_products(request, step.source or snapshot.tested))
    return tuple(name for name in names if not os.path.lexists(request.checkout / name))


def _has_cached_tests(claimed: ClaimedRun, runners: Sequence[Runner]) -> bool:
    patterns = [
        tool.cached_output for one in runners if (tool := tool_called(one.name)) and tool.cached_output
    ]
    return any(re.search(pattern, _last_output(claimed)) for pattern in patterns)


def _small_disk(request: Request) -> str | None:
    folders = request.cwd, Path(request.temp_dir or "/tmp")
    samples = (disk.sample(folder, disk.mount_of(folder)) for folder in folders)
    return next((one.mount for one in samples if 0 < one.total <= request.settings.disk_floor), None)


def _foreign_code(request: Request, hearing: Hearing) -> tuple[str, str] | None:
    if path := hearing.foreign_code:
        remedy = "Have the job install or build that in the tree under test, and name it by a relative path"
        return f"the job used {path}, which is another checkout's", remedy
    for tool, arguments in tool_calls(request.command):
        found = tool.takes_other_code(arguments, request.cwd)
        # With only one checkout, what a tool has kept of the repository is that checkout's own.
        if found and (request.snapshot or worktrees_beside(request.checkout)):
            return found
    return None


def _has_fewer_tests(claimed: ClaimedRun, seen: Observed) -> bool:
    first = next((one.tests for one in claimed.record.rounds or () if one.role is claimed.journal.role), None)
    return bool(first and seen.table and not seen.selection and seen.table.counts.ran < first.ran)


def _store_tests(claimed: ClaimedRun, seen: Observed, step: Step) -> str | None:
    """Returns why they were not kept, if the run cannot do without them."""
    table = seen.table or Table(fail_on_flaky=claimed.settings.fail_on_flaky)
    # The last shard's show whether the others have taken them all. Any more would fill the disk.
    if step.selection or not claimed.request.shard or (seen.selection and seen.selection.only is not None):
        table = table.with_results(test for test in table.results if test.status is not Status.left_out)
    if seen.breach and not table.cut_off:  # only the dump has named them
        status = Status.hung if seen.breach.reason is Reason.STALLED else Status.cut_off
        table = table.with_results([*table.results, *(Result(one.test, status) for one in seen.hung)])
    try:
        if seen.table or table.results:
            save_table(claimed.run, claimed.journal.round, table)
    except OSError as error:
        claimed.note(f"The list of tests was not kept: {explain(error)}.")
        if claimed.request.shard or goes_by_tests(claimed.request.experiment):
            return "the list of its tests was not kept"
    return None
