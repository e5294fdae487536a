"""From what happened to what may be said of it. Pure: an interruption is never a verdict."""

import re
import signal
from collections.abc import Iterator
from typing import NamedTuple

from guardrun.config.settings import Settings
from guardrun.guards.progress import checksum
from guardrun.host.signals import signal_name
from guardrun.model import (
    Breach,
    Evidence,
    Exit,
    JobExit,
    MachineTrouble,
    Outcome,
    Reason,
    Round,
    Tests,
    Verdict,
)
from guardrun.results.dialects.rows import Doubt
from guardrun.results.finding import AUTO
from guardrun.results.own_doing import OwnDoing
from guardrun.results.reading import Findings
from guardrun.results.table import Status, Table
from guardrun.tools import all_tools
from guardrun.tools.selection import Selection
from guardrun.words import counted, listed

REPLAY_REMEDY = ". ".join(tool.how_to_run_again for tool in all_tools() if tool.how_to_run_again)
MOST_CUT_OFF = 20
_FROM_OUTSIDE = (Exit.SIGNALLED + signal.SIGTERM, Exit.SIGNALLED + signal.SIGHUP)


class Circumstances(NamedTuple):
    """What is known of a round, beside its exit and its reports."""

    trouble: MachineTrouble | None = None
    own_doing: OwnDoing | None = None
    build_error: str | None = None  # a compiler's first complaint in the log
    must_run_anew: bool = False  # as a round of --repeat or --prove must
    may_lack_reports: bool = False
    report_advice: str | None = None  # for a command that did not ask its tool for a report
    goes_by_exit_code: bool = False
    selection: Selection | None = None


class Judgement(NamedTuple):
    verdict: Verdict
    exit_code: int
    message: str


def judge_round(
    job: JobExit,
    breach: Breach | None,
    findings: Findings,
    settings: Settings,
    circumstances: Circumstances = Circumstances(),  # noqa: B008 (it cannot change)
) -> Round:
    tests = findings.tests
    evidence = _evidence(findings, settings, circumstances)
    doing = circumstances.own_doing
    if doing and not doing.explains_all:
        doing = None
    if breach:
        ending = stopped(breach, started=True)
        tests = tests and tests._replace(partial=True)
        if breach.reason is Reason.FIRST_FAILURE and doing:
            ending = ending._replace(message=f"Stopped: {breach.cause}, but {doing.cause}. {doing.remedy}.")
        elif breach.reason is Reason.FIRST_FAILURE:
            ending = ending._replace(verdict=Verdict.FAIL)
    elif doing and (job.status or (findings.table and findings.table.failures)):
        message = f"The job exited with {job.status}, but {doing.cause}. {doing.remedy}."
        ending = Round(Outcome.COMPLETED, Verdict.NONE, job.status or Exit.NO_EVIDENCE, message)
    elif job.status == 0:
        ending = Round(Outcome.COMPLETED, *_judge_success(findings, evidence, settings, circumstances))
    else:
        ending = Round(Outcome.COMPLETED, *_judge_failure(job, findings, evidence, settings, circumstances))
    return ending._replace(
        job=job,
        tests=tests,
        failures=findings.failures,
        evidence=evidence,
        cut_off=tuple(findings.table.cut_off[:MOST_CUT_OFF]) if findings.table else (),
        build_error=circumstances.build_error,
    )


def _evidence(findings: Findings, settings: Settings, circumstances: Circumstances) -> Evidence:
    heard = findings.heard
    if circumstances.goes_by_exit_code:
        return Evidence.EXIT_CODE
    if not settings.report:
        if heard and heard.has_tests:
            return Evidence.EVENTS
        return Evidence.DISCOVERED if findings.has_reports else Evidence.EXIT_CODE
    if findings.has_reports or findings.problems:
        return Evidence.REPORTS
    if heard and not _named_reports(settings):
        return Evidence.EXIT_CODE if heard.is_idle and not heard.has_tests else Evidence.EVENTS
    if circumstances.may_lack_reports and not findings.disputed:
        return Evidence.EXIT_CODE
    return Evidence.REPORTS


def _named_reports(settings: Settings) -> list[str]:
    return [pattern for pattern in settings.report if pattern != AUTO and not pattern.startswith("!")]


def _do_tests_decide(evidence: Evidence, settings: Settings) -> bool:
    return bool(settings.report) and evidence is not Evidence.EXIT_CODE


def _judge_success(
    findings: Findings, evidence: Evidence, settings: Settings, circumstances: Circumstances
) -> Judgement:
    ended, selection = "The job exited with 0", circumstances.selection
    if circumstances.goes_by_exit_code:
        return Judgement(Verdict.PASS, Exit.OK, f"{ended}.")
    judgement, doubt = Judgement(Verdict.PASS, Exit.OK, ""), _doubt_about_events(findings, selection)
    if _do_tests_decide(evidence, settings):
        if selection and not selection.is_required:  # a part may well have no test
            settings = settings._replace(expect_tests=0)
        judgement = judge_reports(findings, settings, must_run_anew=circumstances.must_run_anew)
    elif findings.table and findings.table.failures and findings.is_failure_named:
        judgement = Judgement(Verdict.FAIL, Exit.FAILED, _failures_held(findings))
    elif findings.table and findings.table.failures:
        remedy = "Pass --report auto to let them decide, or --no-report to go by the exit code"
        doubt = Doubt(_failures_held(findings), remedy)
    if doubt and judgement.verdict is not Verdict.FAIL:
        judgement = Judgement(Verdict.NONE, Exit.NO_EVIDENCE, f"{doubt.cause}. {doubt.remedy}")
    return judgement._replace(
        message=f"{ended}, but {judgement.message}." if judgement.message else f"{ended}."
    )


def _failures_held(findings: Findings) -> str:
    failures = counted(findings.table.failures if findings.table else 0, "failure")
    return f"the reports hold {failures}" if findings.has_reports else f"its runner told of {failures}"


def _doubt_about_events(findings: Findings, selection: Selection | None) -> Doubt | None:
    """These cost a pass whether or not `report` is set."""
    heard, table = findings.heard, findings.table or Table()
    if heard and heard.problem:
        return Doubt(heard.problem, "Run the whole suite again")
    if unfinished := table.counts.unfinished:
        during = f", as its runner ended during {listed(table.cut_off, 3)}" if table.cut_off else ""
        return Doubt(
            f"{counted(unfinished, 'test')} gave no result{during}", "Find what ends the suite early"
        )
    if selection and selection.is_required and findings.table and (missing := _not_run(selection, table)):
        cause = f"{listed(missing, 3)} did not run, though selected"
        return Doubt(cause, "If a test was renamed, removed or skipped, run the whole suite")
    if heard and heard.is_filtered and not heard.is_idle and not table.ran and not selection:
        return Doubt("its filter matches no test that ran", "Check the filter")
    return None


def _not_run(selection: Selection, table: Table) -> list[str]:
    """A class or a file that failed as a whole has run if one of its tests has."""
    ran = {key for test in table.by_id.ran.values() for key in (test.id, test.name)}
    wholes = {key[: border.start()] for key in ran for border in re.finditer(r"[./:]| >", key)}
    found = ran | wholes
    return [test.name for test in selection.only or () if (test.id or test.name) not in found]


def judge_reports(findings: Findings, settings: Settings, *, must_run_anew: bool = False) -> Judgement:
    """What the reports say by themselves. The message, empty for a pass, is why they are none."""
    tests = findings.tests or Tests()
    failures = findings.table.failures if findings.table else 0
    if failures and tests.ran:
        return Judgement(Verdict.FAIL, Exit.FAILED, _failures_held(findings))
    if doubt := _doubt(findings, settings, must_run_anew):
        return Judgement(Verdict.NONE, Exit.NO_EVIDENCE, f"{doubt.cause}. {doubt.remedy}")
    return Judgement(Verdict.PASS, Exit.OK, "")


def _doubt(findings: Findings, settings: Settings, must_run_anew: bool) -> Doubt | None:
    """Why the reports cannot support a pass."""
    if findings.problems:
        return Doubt(findings.problems[0], "Check what writes it, or narrow the patterns")
    if findings.disputed and not (findings.heard and findings.heard.has_tests):
        return findings.disputed
    lacks_named_reports = _named_reports(settings) and not findings.has_reports and not findings.disputed
    if findings.tests is None or lacks_named_reports:
        return _why_no_report(findings, settings)
    if findings.unwritten and not findings.disputed:
        return Doubt(f"it did not write the report {findings.unwritten[0]}", "Read its log, or check report")
    if findings.doubts:
        return findings.doubts[0]
    if findings.tests.ran == 0 and settings.expect_tests:
        cause = "the reports show no test that ran" if findings.has_reports else "no test ran"
        return Doubt(cause, "Check the build and the test filter")
    if findings.is_all_replayed or (findings.replayed and must_run_anew):
        cause = f"the build tool did not run the tests of {counted(findings.replayed, 'report')} again"
        return Doubt(cause, REPLAY_REMEDY)
    if findings.tests.ran < settings.expect_tests:
        shortfall = f"{counted(findings.tests.ran, 'test')} ran, and {settings.expect_tests:,} were expected"
        remedy = REPLAY_REMEDY if findings.up_to_date else "Check the test filter, or expect_tests"
        return Doubt(shortfall, remedy)
    return None


def _why_no_report(findings: Findings, settings: Settings) -> Doubt:
    if findings.stale:
        remedy = f"If the build tool found the tests up to date, have it run them. {REPLAY_REMEDY}"
        return Doubt("it wrote no new report, so no test is known to have run", remedy)
    if patterns := _named_reports(settings):
        return Doubt(
            f"it wrote no report that matches {' or '.join(patterns)}", "Read its log, or check report"
        )
    remedy = " ".join(
        [*filter(None, (tool.how_to_get_a_report for tool in all_tools())), "Or name it in report"]
    )
    return Doubt("it wrote no report in the usual places", remedy)


def _judge_failure(
    job: JobExit, findings: Findings, evidence: Evidence, settings: Settings, circumstances: Circumstances
) -> Judgement:
    code = job.status
    assert code is not None, "a job that was not stopped has an exit"
    ended = f"The job exited with {code}"
    if job.signal:
        ended = f"The job died of {signal_name(job.signal)}, which guardrun did not send"
    tests = findings.tests or Tests()
    has_failures = bool(findings.table and findings.table.failures)
    shows_a_failure = _do_tests_decide(evidence, settings) and has_failures
    if excuse := _machines_fault(job, circumstances.trouble, shows_a_failure):
        return Judgement(Verdict.NONE, code, f"{ended}{excuse}.")

    hint = "Its log says why."
    if circumstances.build_error:
        hint = f"Its build failed: {circumstances.build_error}"
    if findings.table and (crashed := [test.name for test in findings.table.crashed.values()]):
        return Judgement(Verdict.FAIL, code, f"{ended}, in the middle of {listed(crashed, 3)}. {hint}")
    if _do_tests_decide(evidence, settings) and not tests.ran:
        if findings.problems:
            return Judgement(Verdict.NONE, code, f"{ended}, and {findings.problems[0]}. {hint}")
        if findings.tests is None and circumstances.report_advice and not circumstances.build_error:
            hint = f"{hint} {circumstances.report_advice}"
        return Judgement(Verdict.NONE, code, f"{ended}, and no test is known to have run. {hint}")
    if findings.tests is None or has_failures or findings.doubts or findings.problems:
        return Judgement(Verdict.FAIL, code, f"{ended}.")
    where = " in its reports" if findings.has_reports else ""
    return Judgement(Verdict.FAIL, code, f"{ended}, but no test failed{where}. {hint}")


def status_of_running(
    test: str, job: JobExit, breach: Breach | None, trouble: MachineTrouble | None
) -> Status:
    """Of the test with this id, which had started when its round ended."""
    if breach:
        has_hung = checksum(test) in breach.hung or breach.reason is Reason.STALLED
        return Status.hung if has_hung else Status.cut_off
    return Status.cut_off if _machines_fault(job, trouble, shows_a_failure=False) else Status.crashed


def _machines_fault(job: JobExit, trouble: MachineTrouble | None, shows_a_failure: bool) -> str | None:
    """The rest of the sentence, for a job whose failure says nothing of the code."""
    if job.status == Exit.KILLED:
        victim = "it" if job.signal else "it or its child"
        return f". No OOM kill was counted, so something else killed {victim}. Run it again"
    if trouble and (trouble.outweighs_failures or not shows_a_failure):
        return f", but {trouble.cause}. {trouble.remedy}".rstrip(". ")
    if shows_a_failure:
        return None
    if job.status in _FROM_OUTSIDE:
        cause = "" if job.signal else ", as after a TERM or HUP that guardrun did not send"
        return f"{cause}. Run it again"
    if job.status == Exit.NOT_FOUND:
        return ", a shell's code for a command that was not found. Its log names the command"
    if job.status == Exit.NOT_EXECUTABLE:
        return ", a shell's code for a command that could not be executed. Its log names the command"
    return None


def report_remarks(
    ending: Round, findings: Findings, circumstances: Circumstances, settings: Settings
) -> Iterator[str]:
    """What is worth saying of a round beside its verdict."""
    has_too_few = (findings.tests.ran if findings.tests else 0) < settings.expect_tests
    if findings.stale and has_too_few and ending.job.status == 0 and ending.evidence is Evidence.REPORTS:
        yield f"Ignored {counted(findings.stale, 'stale report')} that the job did not write."
    yield from findings.notes
    yield from (f"{problem}." for problem in findings.problems[:3])
    for doubt in findings.doubts[:3]:
        if doubt.cause not in ending.message:
            yield f"{doubt.cause[0].upper()}{doubt.cause[1:]}. {doubt.remedy}."
    for trouble in (circumstances.trouble, circumstances.own_doing):
        if trouble and ending.verdict is Verdict.FAIL:
            yield f"Tests failed, but also {trouble.cause}. {trouble.remedy}".rstrip(". ") + "."
    if ending.verdict is Verdict.PASS:
        yield from _remarks_on_a_pass(ending, findings, settings)


def _remarks_on_a_pass(ending: Round, findings: Findings, settings: Settings) -> Iterator[str]:
    if findings.replayed:
        replayed = counted(findings.replayed, "report")
        yield (
            f"The build tool reused {replayed} of an earlier run, so those tests did not run now. "
            f"{REPLAY_REMEDY}."
        )
    if ending.evidence is Evidence.EXIT_CODE and findings.up_to_date and ending.number > 1:
        yield (
            f"The build tool wrote no new report in a later round, so it may have run no test. "
            f"{REPLAY_REMEDY}."
        )
    if ending.evidence is Evidence.DISCOVERED and findings.tests and not findings.tests.ran:
        yield (
            "The job exited with 0, but the reports that guardrun found show no test that ran. "
            "Pass --report auto to let them decide the verdict."
        )


def stopped(breach: Breach, *, started: bool) -> Round:
    outcome, word = (Outcome.INTERRUPTED, "Stopped") if started else (Outcome.NOT_STARTED, "Not started")
    message = f"{word}: {breach.cause}." + (f" {breach.remedy}." if breach.remedy else "")
    return Round(outcome, Verdict.NONE, breach.exit_code, message, breach.reason)


def without_verdict(ending: Round, because: str, exit_code: int = Exit.NO_EVIDENCE) -> Round:
    if ending.was_stopped:
        return ending
    message = f"No verdict: {because}. {ending.message}"
    return ending._replace(verdict=Verdict.NONE, exit_code=exit_code, message=message)


def in_doubt(ending: Round, because: str) -> Round:
    """Without a verdict, but a job that failed keeps its exit code."""
    return without_verdict(ending, because, ending.job.status or Exit.NO_EVIDENCE)
