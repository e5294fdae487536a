"""Judges a round in one pass: find its files, parse and merge them, give the verdict, and store the tests."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import lru_cache, partial

from guardrun.checkout.changes import is_test_run
from guardrun.config.checkouts import worktrees_beside
from guardrun.config.units import MIB
from guardrun.errors import explain
from guardrun.executor.local.dumps import running_in
from guardrun.experiments import experiment_of, goes_by_tests
from guardrun.experiments.steps import Played, Step
from guardrun.host.deadline import Deadline, Overdue
from guardrun.model import Breach, HungTest, Reason, Role, Round
from guardrun.results import reports, verdict
from guardrun.results.copies import keep_copies
from guardrun.results.dialects.build_output import build_error
from guardrun.results.dialects.rows import Doubt
from guardrun.results.discovery import how_to_ask_for_a_report
from guardrun.results.finding import AUTO
from guardrun.results.hearing import Hearing
from guardrun.results.own_doing import own_doing
from guardrun.results.pairing import paired
from guardrun.results.parts import OF_THE_SUITE, whole
from guardrun.results.reading import Findings, Heard
from guardrun.results.table import Result, Status, Table, is_named
from guardrun.results.table_files import load_table, save_table
from guardrun.store import log
from guardrun.store.claimed import ClaimedRun
from guardrun.store.dumps import dump_since
from guardrun.store.neighbours import neighbours_of
from guardrun.store.request import Request
from guardrun.store.run import job_events_file
from guardrun.tools.commands import tool_calls
from guardrun.tools.selection import Selection, selection_of, within

REPORT_SECONDS = 120
FAILURES_PER_ROUND = 10
MOST_HUNG = 20
SEARCHED_OUTPUT = MIB
TABLES_IN_MEMORY = 256


class Rounds:
    """A run's experiment, and what has been played of it.

    The supervisor and recovery both go through this.
    """

    def __init__(self, claimed: ClaimedRun) -> None:
        self._claimed, self._experiment = claimed, experiment_of(claimed.asked.experiment)
        self._load_table = lru_cache(TABLES_IN_MEMORY)(partial(load_table, claimed.run, whole=True))
        self._selection = selection_of(claimed.run)
        self.played: list[Played] = []
        for ending in claimed.record.rounds or ():
            self._add(self.next_step() or Step(ending.role), ending)

    @property
    def has_begun(self) -> bool:
        return any(one.step.role is not Role.EARLIER for one in self.played)

    def next_step(self) -> Step | None:
        return self._experiment.next_step(self.played)

    def selection_of(self, step: Step) -> Selection | None:
        selection = within(self._selection, step.selection)
        # Other source may well lack some of the tests.
        return selection._replace(is_required=False) if selection and step.role is not Role.OWN else selection

    def close_round(
        self,
        step: Step,
        hearing: Hearing | None = None,
        crash_logs: Sequence[str] = (),
        written_by: float | None = None,
    ) -> Round:
        """Judge the round in the journal, whose processes are gone."""
        claimed, selection = self._claimed, self.selection_of(step)
        hearing = hearing or Hearing(job_events_file(claimed.run, claimed.journal.round), selection)
        findings = _with_events(claimed, _findings(claimed, crash_logs, written_by), hearing, step)
        if not selection:
            findings = _with_tests_not_run_again(claimed, findings)
        ending = _judge_and_store(claimed, findings, selection, hearing.lingering)
        request = claimed.request
        if findings.other_code and (request.snapshot or is_test_run(request, has_tests=bool(ending.tests))):
            ending = verdict.in_doubt(ending, ". ".join(findings.other_code))
        if claimed.journal.verdict not in (None, ending.verdict):  # recovery is judging it a second time
            ending = verdict.in_doubt(
                ending, "its supervisor died, and its results have changed since. Run it again"
            )
        claimed.verdict_given(ending.verdict)
        if claimed.request.has_rounds:
            claimed.round_judged(_in_brief(ending))
        claimed.events.note(
            "round_ended", round=ending.number, verdict=ending.verdict, exit_code=ending.exit_code
        )
        self._add(step, ending)
        return ending

    def _add(self, step: Step, ending: Round) -> None:
        self.played.append(Played(step, ending, partial(self._load_table, ending.number)))

    def conclude(self, breach: Breach | None) -> Round:
        """The ending of the whole run. `breach` is what kept a step that was due from being played."""
        if not self.has_begun:
            assert breach, "every experiment has a first step"
            return verdict.stopped(breach, started=False)
        ending, findings = self._experiment.conclude(self.played, breach)
        if "rounds" in findings:
            findings = {**findings, "rounds": tuple(map(_in_brief, findings["rounds"]))}
        self._claimed.concluded({**findings, "can_continue": self._can_continue(ending)})
        return ending

    def _can_continue(self, ending: Round) -> bool:
        if not ending.tests or self._experiment.rounds > 1:
            return False
        if not ending.was_stopped and not ending.tests.unfinished:
            return False
        parts = [one for one in self.played if one.step.role in OF_THE_SUITE]
        table = whole([one.table for one in parts])
        # A part that was stopped may not have told of all its tests.
        return table.takes_ids and (parts[-1].ending.was_stopped or bool(table.outstanding))


def _in_brief(ending: Round) -> Round:
    return ending._replace(failures=ending.failures[:FAILURES_PER_ROUND])


def _findings(claimed: ClaimedRun, crash_logs: Sequence[str], written_by: float | None) -> Findings:
    run, request = claimed.run, claimed.request

    def read() -> Findings:
        written = reports.find_written(
            run, request, crash_logs, written_by, neighbours_of(claimed.queue, run)
        )
        findings = reports.read_written(written, request, reports.round_start(run).time)
        notes = keep_copies(run, claimed.journal.round, written.reports, written.artifacts, request.cwd)
        return findings._replace(notes=(*findings.notes, *notes), other_code=_taken_from_elsewhere(request))

    try:
        return Deadline(REPORT_SECONDS, waiting_for="the reports to be read").call_on_files(read)
    except (Overdue, OSError, ValueError, TypeError) as error:
        return Findings(problems=(f"the reports cannot be read: {explain(error)}",))


def _with_tests_not_run_again(claimed: ClaimedRun, findings: Findings) -> Findings:
    first = next((one for one in claimed.record.rounds or () if one.role is claimed.journal.role), None)
    if first and first.tests and findings.tests and findings.tests.ran < first.tests.ran:
        # The tool ran some modules' tests again, and left the others' reports as they were.
        return findings._replace(replayed=findings.replayed + findings.up_to_date)
    return findings


def _with_events(claimed: ClaimedRun, findings: Findings, hearing: Hearing, step: Step) -> Findings:
    journal = claimed.journal
    hearing.catch_up(journal.heard_until)
    if not journal.breach:
        hearing.end()
    if path := hearing.foreign_code:
        remedy = "Have the job install or build that in the tree under test, and name it by a relative path"
        findings = findings._replace(
            other_code=Doubt(f"the job used {path}, which is another checkout's", remedy)
        )
    if not hearing.is_heard and not hearing.problem:
        return findings
    heard = hearing.results(
        lambda test: verdict.status_of_running(test, journal.job, journal.breach, journal.trouble)
    )
    reported = findings.table.results if findings.table else []
    if journal.breach and heard:
        # A report may have been written during the stop, and its failures come of it.
        unheard = {one.name for one in heard if one.status is Status.planned}
        reported = [row for row in reported if row.name not in unheard]
    runners, problem = hearing.runners, hearing.problem
    if hearing.has_repeats and step.selection and step.selection.skip:
        problem = "its command runs some tests twice, so an earlier part's results may not be all of theirs"
    table = Table(
        paired(heard, reported), fail_on_flaky=claimed.settings.fail_on_flaky, selects=runners.select
    )
    return findings._replace(
        table=table if table.results or runners.are_idle is False else findings.table,
        heard=Heard(bool(heard), findings.has_reports, runners.are_filtered, bool(runners.are_idle), problem),
    )


def _taken_from_elsewhere(request: Request) -> Doubt | None:
    """With only one checkout, what a tool has kept of the repository is that checkout's own."""
    for tool, arguments in tool_calls(request.command):
        found = tool.takes_other_code(arguments, request.cwd)
        if found and (request.snapshot or worktrees_beside(request.checkout)):
            return Doubt(*found)
    return None


def _judge_and_store(
    claimed: ClaimedRun, findings: Findings, selection: Selection | None, lingering: Collection[str] | None
) -> Round:
    journal, settings = claimed.journal, claimed.settings
    circumstances = _circumstances(claimed, findings)._replace(selection=selection)
    ending = verdict.judge_round(journal.job, journal.breach, findings, settings, circumstances)
    ending = ending._replace(number=journal.round, role=journal.role, on_base=journal.role is Role.BASE)
    table = findings.table or Table(fail_on_flaky=settings.fail_on_flaky)
    if ending.reason and ending.reason.is_hang:
        ending = ending._replace(hung=_hung_tests(claimed, ending.reason, table, lingering))
    if not table.cut_off:  # only the dump has named them
        status = Status.hung if ending.reason is Reason.STALLED else Status.cut_off
        table = table.with_results([*table.results, *(Result(one.test, status) for one in ending.hung)])
    for remark in verdict.report_remarks(ending, findings, circumstances, settings):
        claimed.note(remark)
    if findings.table or table.results:
        try:
            save_table(claimed.run, journal.round, table)
        except OSError as error:
            claimed.note(f"The list of tests was not kept: {explain(error)}.")
            if claimed.request.shard or goes_by_tests(claimed.request.experiment):
                return verdict.in_doubt(ending, "the list of its tests was not kept. Run it again")
    return ending


def _circumstances(claimed: ClaimedRun, findings: Findings) -> verdict.Circumstances:
    request, journal, settings = claimed.request, claimed.journal, claimed.settings
    is_stopped = journal.breach and journal.breach.reason is not Reason.FIRST_FAILURE
    has_failed = not is_stopped and (
        journal.job.status != 0 or bool(findings.table and findings.table.failures)
    )
    output = _last_output(claimed) if has_failed else ""
    return verdict.Circumstances(
        trouble=journal.trouble,
        own_doing=own_doing(output, findings.table, claimed.record, settings) if has_failed else None,
        build_error=build_error(output),
        must_run_anew=request.has_rounds,
        goes_by_exit_code=request.goes_by_exit_code,
        may_lack_reports=settings.light and request.origins.get("report") != "--report",
        report_advice=how_to_ask_for_a_report(request.command) if settings.report == (AUTO,) else None,
    )


def _last_output(claimed: ClaimedRun) -> str:
    """The end of this round's output."""
    run = claimed.run
    with suppress(OSError, ValueError):
        offset = max(reports.round_start(run).log_offset, log.end_of(run) - SEARCHED_OUTPUT)
        return b"".join(piece for _, piece in log.read(run, offset)).decode(errors="replace")
    return ""


def _hung_tests(
    claimed: ClaimedRun, reason: Reason, table: Table, lingering: Collection[str] | None
) -> tuple[HungTest, ...]:
    """As they were heard, or else from the dump. Set-up code is no test, so it only gets a note."""
    running = []
    with suppress(OSError, ValueError):
        began = reports.round_start(claimed.run).time or 0
        if folder := dump_since(claimed.run, reason, began):
            running = running_in(folder)[:MOST_HUNG]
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
    return tuple(HungTest(test.name, place_of(test.name)) for test in heard)[:MOST_HUNG]
