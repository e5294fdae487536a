"""Gathers the evidence that a round has left, and has it judged."""

from collections.abc import Sequence
from contextlib import suppress

from guardrun.config.units import MIB
from guardrun.errors import explain
from guardrun.executor.local.dumps import running_in
from guardrun.host.deadline import Deadline, Overdue
from guardrun.model import HungTest, Reason, Round, Verdict
from guardrun.results import remarks, reports, verdict
from guardrun.results.discovery import how_to_ask_for_a_report
from guardrun.results.finding import AUTO
from guardrun.results.own_doing import own_doing
from guardrun.results.reading import Findings
from guardrun.store import log
from guardrun.store.claimed import ClaimedRun
from guardrun.store.dumps import dump_since
from guardrun.store.neighbours import neighbours_of
from guardrun.store.request import MUTANT_ROUND

REPORT_SECONDS = 120
FAILURES_PER_ROUND = 10
MOST_HUNG = 20
SEARCHED_OUTPUT = MIB


def close_round(
    claimed: ClaimedRun, crash_logs: Sequence[str] = (), written_by: float | None = None
) -> Round:
    """Judge the round in the journal, whose processes are gone."""
    run, request, journal = claimed.run, claimed.request, claimed.journal
    ending = _judge(claimed, _findings(claimed, crash_logs, written_by))
    if ending.reason and ending.reason.is_hang:
        ending = ending._replace(hung=_hung_tests(claimed, ending.reason))
    if request.prove and journal.round == MUTANT_ROUND:
        passed_before, _ = reports.passed_and_failed(run, 1)
        passed, failed = reports.passed_and_failed(run, MUTANT_ROUND)
        ending = verdict.judge_mutant(ending, sorted((passed_before & failed) - passed), request)
    if request.has_rounds:
        brief = ending._replace(failures=ending.failures[:FAILURES_PER_ROUND])
        claimed.round_judged(brief)
    claimed.events.note(
        "round_ended", round=ending.number, verdict=ending.verdict, exit_code=ending.exit_code
    )
    return ending


def _findings(claimed: ClaimedRun, crash_logs: Sequence[str], written_by: float | None) -> Findings:
    run, request = claimed.run, claimed.request
    try:
        findings = Deadline(REPORT_SECONDS, waiting_for="the reports to be read").call_on_files(
            lambda: reports.collect(
                run, request, claimed.journal.round, crash_logs, written_by, neighbours_of(claimed.queue, run)
            )
        )
    except (Overdue, OSError, ValueError, TypeError) as error:
        return Findings(problems=(f"the reports cannot be read: {explain(error)}",))
    first = next(iter(claimed.record.rounds or ()), None)
    if request.repeat and first and first.tests and findings.tests and findings.tests.ran < first.tests.ran:
        # Gradle ran some modules' tests again, and left the others' reports as they were.
        return findings._replace(replayed=findings.replayed + findings.up_to_date)
    return findings


def _judge(claimed: ClaimedRun, findings: Findings) -> Round:
    request, journal, settings = claimed.request, claimed.journal, claimed.settings
    has_failed = not journal.breach and (journal.job.status != 0 or bool(findings.failures))
    output = _last_output(claimed) if has_failed else ""
    circumstances = verdict.Circumstances(
        trouble=journal.trouble,
        own_doing=own_doing(output, findings.results or {}, claimed.record, settings) if has_failed else None,
        build_error=remarks.build_error(output),
        must_run_anew=request.has_rounds,
        may_lack_reports=settings.light and request.origins.get("report") != "--report",
        report_advice=how_to_ask_for_a_report(request.command) if settings.report == (AUTO,) else None,
    )
    ending = verdict.judge_round(journal.job, journal.breach, findings, settings, circumstances)
    ending = ending._replace(number=journal.round)
    for remark in remarks.report_remarks(ending, findings, journal.trouble, settings):
        claimed.note(remark)
    if (doing := circumstances.own_doing) and ending.verdict is Verdict.FAIL:
        claimed.note(f"Tests failed, but also {doing.cause}. {doing.remedy}.")
    return ending


def _last_output(claimed: ClaimedRun) -> str:
    """The end of this round's output."""
    run = claimed.run
    with suppress(OSError, ValueError):
        offset = max(reports.round_start(run).log_offset, log.end_of(run) - SEARCHED_OUTPUT)
        return b"".join(piece for _, piece in log.read(run, offset)).decode(errors="replace")
    return ""


def _hung_tests(claimed: ClaimedRun, reason: Reason) -> tuple[HungTest, ...]:
    """From the dump that was saved before the stop. Set-up code is no test, so it only gets a note."""
    running = []
    with suppress(OSError, ValueError):
        began = reports.round_start(claimed.run).time or 0
        if folder := dump_since(claimed.run, reason, began):
            running = running_in(folder)[:MOST_HUNG]
    for function, is_test in running:
        if not is_test:
            place = f", at {function.where}" if function.where else ""
            claimed.note(f"The job was in the set-up or clean-up code {function.test}{place}.")
    return tuple(function for function, is_test in running if is_test)
