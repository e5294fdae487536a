"""From what happened to what may be said of it. Pure: an interruption is never a verdict."""

import signal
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
    failures_in,
)
from guardrun.results.finding import AUTO
from guardrun.results.own_doing import OwnDoing
from guardrun.results.reading import Findings
from guardrun.results.replays import REPLAY_REMEDY
from guardrun.results.rounds import (
    NAMED_TESTS,
    check_exact_head,
    conclude,
    is_decided,
    is_named,
    judge_mutant,
    stopped,
    without_verdict,
)
from guardrun.results.rows import Doubt
from guardrun.words import counted

# What comes from `rounds` was released under this module's name.
__all__ = [
    "NAMED_TESTS",
    "Circumstances",
    "check_exact_head",
    "conclude",
    "is_decided",
    "is_named",
    "judge_mutant",
    "judge_reports",
    "judge_round",
    "stopped",
    "without_verdict",
]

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
    elif (doing := circumstances.own_doing) and doing.explains_all and (job.status or failures_in(tests)):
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
    elif failures := _failures(findings, settings):
        held = f"{ended}, but the reports hold {counted(failures, 'failure')}"
        if findings.is_failure_named:
            return Judgement(Verdict.FAIL, Exit.FAILED, f"{held}.")
        remedy = "Pass --report auto to let them decide, or --no-report to go by the exit code"
        return Judgement(Verdict.NONE, Exit.NO_EVIDENCE, f"{held}. {remedy}.")
    return Judgement(Verdict.PASS, Exit.OK, f"{ended}.")


def _failures(findings: Findings, settings: Settings) -> int:
    tests = findings.tests or Tests()
    return failures_in(tests) + (tests.flaky if settings.fail_on_flaky else 0)


def judge_reports(findings: Findings, settings: Settings, *, must_run_anew: bool = False) -> Judgement:
    """What the reports say by themselves. The message, empty for a pass, is why they are none."""
    tests = findings.tests or Tests()
    failures = _failures(findings, settings)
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
        cause = f"Gradle did not run the tests of {counted(findings.replayed, 'report')} again"
        return Doubt(cause, REPLAY_REMEDY)
    if findings.tests.ran < settings.expect_tests:
        shortfall = f"{counted(findings.tests.ran, 'test')} ran, and {settings.expect_tests:,} were expected"
        remedy = REPLAY_REMEDY if findings.up_to_date else "Check the test filter, or expect_tests"
        return Doubt(shortfall, remedy)
    return None


def _why_no_report(findings: Findings, settings: Settings) -> Doubt:
    if findings.stale:
        remedy = "If the build tool found the tests up to date, have it run them: for Gradle, pass --rerun"
        return Doubt("it wrote no new report, so no test is known to have run", remedy)
    patterns = [pattern for pattern in settings.report if pattern != AUTO and not pattern.startswith("!")]
    if patterns:
        return Doubt(
            f"it wrote no report that matches {' or '.join(patterns)}", "Read its log, or check report"
        )
    remedy = "pytest writes one with --junitxml=FILE, and kompile with --log FILE.xml. Or name it in report"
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
    shows_a_failure = evidence is Evidence.REPORTS and failures_in(tests) > 0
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
    if findings.tests is None or failures_in(tests) or findings.doubts or findings.problems:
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
