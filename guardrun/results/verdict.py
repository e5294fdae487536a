"""From what happened to what may be said of it. Pure: an interruption is never a verdict."""

import signal
from collections.abc import Iterator
from typing import NamedTuple

from guardrun.config.settings import Settings
from guardrun.host.signals import signal_name
from guardrun.model import (
    Breach,
    Evidence,
    Exit,
    JobExit,
    MachineTrouble,
    Outcome,
    Round,
    Tests,
    Verdict,
)
from guardrun.results.dialects.rows import Doubt
from guardrun.results.finding import AUTO
from guardrun.results.own_doing import OwnDoing
from guardrun.results.reading import Findings
from guardrun.tools import all_tools
from guardrun.words import counted

REPLAY_REMEDY = ". ".join(tool.how_to_run_again for tool in all_tools() if tool.how_to_run_again)
_FROM_OUTSIDE = (Exit.SIGNALLED + signal.SIGTERM, Exit.SIGNALLED + signal.SIGHUP)


class Circumstances(NamedTuple):
    """What is known of a round, beside its exit and its reports."""

    trouble: MachineTrouble | None = None
    own_doing: OwnDoing | None = None
    build_error: str | None = None  # a compiler's first complaint in the log
    must_run_anew: bool = False  # as a round of --repeat or --prove must
    may_lack_reports: bool = False
    report_advice: str | None = None  # for a command that did not ask its tool for a report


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
    if breach:
        ending = stopped(breach, started=True)
        tests = tests and tests._replace(partial=True)
    elif (
        (doing := circumstances.own_doing)
        and doing.explains_all
        and (job.status or (findings.table and findings.table.failures))
    ):
        message = f"The job exited with {job.status}, but {doing.cause}. {doing.remedy}."
        ending = Round(Outcome.COMPLETED, Verdict.NONE, job.status or Exit.NO_EVIDENCE, message)
    elif job.status == 0:
        ending = Round(Outcome.COMPLETED, *_judge_success(findings, evidence, settings, circumstances))
    else:
        ending = Round(Outcome.COMPLETED, *_judge_failure(job, findings, evidence, circumstances))
    return ending._replace(job=job, tests=tests, failures=findings.failures, evidence=evidence)


def _evidence(findings: Findings, settings: Settings, circumstances: Circumstances) -> Evidence:
    if not settings.report:
        return Evidence.DISCOVERED if findings.tests else Evidence.EXIT_CODE
    has_none = findings.tests is None and not findings.problems and not findings.disputed
    return Evidence.EXIT_CODE if has_none and circumstances.may_lack_reports else Evidence.REPORTS


def _judge_success(
    findings: Findings, evidence: Evidence, settings: Settings, circumstances: Circumstances
) -> Judgement:
    ended = "The job exited with 0"
    if evidence is Evidence.REPORTS:
        judgement = judge_reports(findings, settings, must_run_anew=circumstances.must_run_anew)
        if judgement.verdict is not Verdict.PASS:
            return judgement._replace(message=f"{ended}, but {judgement.message}.")
    elif findings.table and (failures := findings.table.failures):
        held = f"{ended}, but the reports hold {counted(failures, 'failure')}"
        if findings.is_failure_named:
            return Judgement(Verdict.FAIL, Exit.FAILED, f"{held}.")
        remedy = "Pass --report auto to let them decide, or --no-report to go by the exit code"
        return Judgement(Verdict.NONE, Exit.NO_EVIDENCE, f"{held}. {remedy}.")
    return Judgement(Verdict.PASS, Exit.OK, f"{ended}.")


def judge_reports(findings: Findings, settings: Settings, *, must_run_anew: bool = False) -> Judgement:
    """What the reports say by themselves. The message, empty for a pass, is why they are none."""
    tests = findings.tests or Tests()
    failures = findings.table.failures if findings.table else 0
    if failures and tests.ran:
        return Judgement(Verdict.FAIL, Exit.FAILED, f"the reports hold {counted(failures, 'failure')}")
    if doubt := _doubt(findings, settings, must_run_anew):
        return Judgement(Verdict.NONE, Exit.NO_EVIDENCE, f"{doubt.cause}. {doubt.remedy}")
    return Judgement(Verdict.PASS, Exit.OK, "")


def _doubt(findings: Findings, settings: Settings, must_run_anew: bool) -> Doubt | None:
    """Why the reports cannot support a pass."""
    if findings.problems:
        return Doubt(findings.problems[0], "Check what writes it, or narrow the patterns")
    if findings.disputed:
        return findings.disputed
    if findings.tests is None:
        return _why_no_report(findings, settings)
    if findings.unwritten:
        return Doubt(f"it did not write the report {findings.unwritten[0]}", "Read its log, or check report")
    if findings.doubts:
        return findings.doubts[0]
    if findings.tests.ran == 0:
        return Doubt("the reports show no test that ran", "Check the build and the test filter")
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
    patterns = [pattern for pattern in settings.report if pattern != AUTO and not pattern.startswith("!")]
    if patterns:
        return Doubt(
            f"it wrote no report that matches {' or '.join(patterns)}", "Read its log, or check report"
        )
    remedy = " ".join(
        [*filter(None, (tool.how_to_get_a_report for tool in all_tools())), "Or name it in report"]
    )
    return Doubt("it wrote no report in the usual places", remedy)


def _judge_failure(
    job: JobExit, findings: Findings, evidence: Evidence, circumstances: Circumstances
) -> Judgement:
    code = job.status
    assert code is not None, "a job that was not stopped has an exit"
    ended = f"The job exited with {code}"
    if job.signal:
        ended = f"The job died of {signal_name(job.signal)}, which guardrun did not send"
    tests = findings.tests or Tests()
    has_failures = bool(findings.table and findings.table.failures)
    shows_a_failure = evidence is Evidence.REPORTS and has_failures
    if excuse := _machines_fault(job, circumstances.trouble, shows_a_failure):
        return Judgement(Verdict.NONE, code, f"{ended}{excuse}.")

    hint = "Its log says why."
    if circumstances.build_error:
        hint = f"Its build failed: {circumstances.build_error}"
    if evidence is Evidence.REPORTS and not tests.ran:
        if findings.problems:
            return Judgement(Verdict.NONE, code, f"{ended}, and {findings.problems[0]}. {hint}")
        if findings.tests is None and circumstances.report_advice and not circumstances.build_error:
            hint = f"{hint} {circumstances.report_advice}"
        return Judgement(Verdict.NONE, code, f"{ended}, and no test is known to have run. {hint}")
    if findings.tests is None or has_failures or findings.doubts or findings.problems:
        return Judgement(Verdict.FAIL, code, f"{ended}.")
    return Judgement(Verdict.FAIL, code, f"{ended}, but no test failed in its reports. {hint}")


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
    has_succeeded = ending.job.status == 0
    ran = findings.tests.ran if findings.tests else 0
    if (
        findings.stale
        and has_succeeded
        and ending.evidence is Evidence.REPORTS
        and ran < settings.expect_tests
    ):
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
    if ending.evidence is not Evidence.DISCOVERED or findings.tests is None:
        return
    tests = findings.tests
    if not tests.ran:
        yield (
            "The job exited with 0, but the reports that guardrun found show no test that ran. "
            "Pass --report auto to let them decide the verdict."
        )


def stopped(breach: Breach, *, started: bool) -> Round:
    outcome, word = (Outcome.INTERRUPTED, "Stopped") if started else (Outcome.NOT_STARTED, "Not started")
    message = f"{word}: {breach.cause}." + (f" {breach.remedy}." if breach.remedy else "")
    return Round(outcome, Verdict.NONE, breach.exit_code, message, breach.reason)


def without_verdict(ending: Round, because: str) -> Round:
    if ending.outcome is not Outcome.COMPLETED:
        return ending
    message = f"No verdict: {because}. {ending.message}"
    return ending._replace(verdict=Verdict.NONE, exit_code=Exit.NO_EVIDENCE, message=message)
