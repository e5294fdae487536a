"""From what happened to what may be said of it. Pure: an interruption is never a verdict."""

from collections.abc import Sequence

from guardrun.config.settings import Settings
from guardrun.host.signals import signal_name
from guardrun.model import Breach, Exit, JobExit, Outcome, Round, Source, Tests, Verdict
from guardrun.results.reports import Findings
from guardrun.store.request import MUTANT_ROUND, PROOF_ROUNDS, Request
from guardrun.words import counted, listed

NAMED_TESTS = 10


def stopped(breach: Breach, *, started: bool) -> Round:
    outcome, word = (Outcome.INTERRUPTED, "Stopped") if started else (Outcome.NOT_STARTED, "Not started")
    message = f"{word}: {breach.cause}." + (f" {breach.remedy}." if breach.remedy else "")
    return Round(outcome, Verdict.NONE, breach.exit_code, message, breach.reason)


def judge_round(job: JobExit, breach: Breach | None, findings: Findings, settings: Settings) -> Round:
    tests = findings.tests
    if breach:
        ending = stopped(breach, started=True)
        tests = tests and tests._replace(partial=True)
    else:
        ending = Round(Outcome.COMPLETED, *_judge_exit(job, findings, settings))
    return ending._replace(job=job, tests=tests, failures=findings.failures)


def _judge_exit(job: JobExit, findings: Findings, settings: Settings) -> tuple[Verdict, int, str]:
    code = job.status
    assert code is not None, "a job that was not stopped has an exit"
    ended = f"The job exited with {code}"
    if job.signal:
        ended = f"The job died of {signal_name(job.signal)}, which guardrun did not send"
    if code == Exit.KILLED:
        victim = "it" if job.signal else "it or its child"
        unknown = f"No OOM kill was counted, so something else killed {victim}"
        return Verdict.NONE, code, f"{ended}. {unknown}. Run it again."
    if not settings.report:
        return Verdict.FAIL if code else Verdict.PASS, code, f"{ended}."

    tests = findings.tests or Tests()
    doubt = _doubt(findings, settings)
    if not tests.ran:
        return Verdict.NONE, code or Exit.NO_EVIDENCE, f"{ended}, {'and' if code else 'but'} {doubt}."
    failures = tests.failed + tests.errored + tests.preparation_failed + tests.build_failures
    failures += tests.flaky if settings.fail_on_flaky else 0
    if code:
        return Verdict.FAIL, code, f"{ended}."
    if failures:
        return Verdict.FAIL, Exit.FAILED, f"{ended}, but its reports hold {counted(failures, 'failure')}."
    if doubt:
        return Verdict.NONE, Exit.NO_EVIDENCE, f"{ended}, but {doubt}."
    return Verdict.PASS, Exit.OK, f"{ended}."


def _doubt(findings: Findings, settings: Settings) -> str | None:
    """Why the reports cannot support a pass."""
    if findings.problems:
        return f"{findings.problems[0]}. Check what writes it, or narrow report"
    if findings.tests is None:
        patterns = " or ".join(settings.report)
        return f"it wrote no report that matches {patterns}. Read its log, or check report"
    if findings.tests.ran == 0:
        return "its reports show no test that ran. Check its build and its test filter"
    if findings.tests.ran < settings.expect_tests:
        shortfall = f"{counted(findings.tests.ran, 'test')} ran, and {settings.expect_tests:,} were expected"
        return f"{shortfall}. Check its test filter, or expect_tests"
    return None


def judge_mutant(mutant: Round, broken: Sequence[str], request: Request) -> Round:
    """Say what the patched round shows. `broken` tests passed without the patch, and fail with it."""
    if mutant.outcome is not Outcome.COMPLETED:
        return mutant
    expected = request.expect_fail
    if mutant.verdict is Verdict.PASS:
        return mutant._replace(message="the job still passes with the patch applied")
    if mutant.verdict is Verdict.NONE or mutant.job.status in (Exit.NOT_EXECUTABLE, Exit.NOT_FOUND):
        doubt = f"no test is known to have run with the patch applied. {mutant.message.rstrip('.')}"
    elif request.settings.report and not broken:
        doubt = "no test that passed without the patch fails with it, so it may only break the build"
    elif expected and not any(is_named(test, expected) for test in broken):
        doubt = f"{expected} was not among the tests that the patch broke ({listed(broken, NAMED_TESTS)})"
    else:
        unnamed = "the job fails with the patch (only report could show that a test did)"
        named = f"the patch breaks {listed(broken, NAMED_TESTS)}"
        return mutant._replace(message=named if broken else unnamed)
    return mutant._replace(verdict=Verdict.NONE, message=doubt)


def is_named(test: str, wanted: str) -> bool:
    """The whole name or its last parts, with or without parameters."""
    wanted = _dotted(wanted)
    forms = (test, test.partition("(")[0], test.partition("[")[0])
    return any(form == wanted or form.endswith(f".{wanted}") for form in map(_dotted, forms))


def _dotted(name: str) -> str:
    return name.replace("::", ".").replace("#", ".")


def is_decided(rounds: Sequence[Round], request: Request) -> bool:
    """Whether no further round is due."""
    if not rounds or len(rounds) >= request.rounds:
        return bool(rounds)
    last = rounds[-1]
    if request.prove and last.number == MUTANT_ROUND:
        return last.verdict is not Verdict.FAIL
    is_own_fault = last.outcome is Outcome.COMPLETED or (last.reason is not None and last.reason.is_hang)
    return last.verdict is not Verdict.PASS and not (request.keep_going and is_own_fault)


def conclude(rounds: Sequence[Round], breach: Breach | None, request: Request) -> Round:
    """The ending of the whole run. `breach` is what cut it short, if that happened between rounds."""
    if breach:
        ending = stopped(breach, started=bool(rounds))
        return ending._replace(job=rounds[-1].job) if rounds else ending
    last = rounds[-1]
    if not request.has_rounds:
        return last
    has_gone_on = request.keep_going and len(rounds) == request.rounds
    if last.outcome is not Outcome.COMPLETED and not has_gone_on:
        return last._replace(message=f"Round {last.number}: {last.message}")
    return _conclude_proof(rounds) if request.prove else _conclude_repeats(rounds, request)


def _conclude_repeats(rounds: Sequence[Round], request: Request) -> Round:
    bad = [one for one in rounds if one.verdict is not Verdict.PASS]
    summary = f"{len(rounds) - len(bad):,} of {counted(len(rounds), 'round')} passed"
    if len(rounds) < request.rounds:
        summary += f", and {request.rounds - len(rounds):,} did not run"
    if not bad:
        return rounds[-1]._replace(message=f"{summary}.")

    def weight(one: Round) -> int:
        is_outside_stop = one.reason is not None and not one.reason.is_hang
        return 2 if is_outside_stop else int(one.verdict is Verdict.FAIL)

    deciding = max(bad, key=weight)
    return deciding._replace(message=f"{summary}. Round {deciding.number}: {deciding.message}")


def _conclude_proof(rounds: Sequence[Round]) -> Round:
    last = rounds[-1]
    if len(rounds) == PROOF_ROUNDS and last.verdict is Verdict.PASS:
        with_patch = rounds[MUTANT_ROUND - 1].message
        return last._replace(message=f"Proved: the job passes, {with_patch}, and it passes once restored.")
    cause = {
        1: f"the job does not pass without the patch. {last.message}",
        MUTANT_ROUND: f"{last.message}.",
        PROOF_ROUNDS: f"the job does not pass with the files restored. {last.message}",
    }[last.number]
    verdict = Verdict.NONE if last.verdict is Verdict.NONE else Verdict.FAIL
    return last._replace(verdict=verdict, exit_code=Exit.FAILED, message=f"Not proved: {cause}")


def check_exact_head(source: Source | None) -> Breach | None:
    """Before the job."""
    if source is None:
        cause, remedy = "git could not say what is checked out", "Run in a git checkout"
    elif source.dirty:
        cause, remedy = "tracked files have uncommitted changes", "Commit or stash them"
    elif source.changed_since_submission:
        cause, remedy = "the source has changed since the run was queued", "Queue it again"
    else:
        return None
    return Breach(None, f"exact_head is set, and {cause}", remedy, Exit.NO_EVIDENCE)


def without_verdict(ending: Round, because: str) -> Round:
    if ending.outcome is not Outcome.COMPLETED:
        return ending
    message = f"No verdict: {because}. {ending.message}"
    return ending._replace(verdict=Verdict.NONE, exit_code=Exit.NO_EVIDENCE, message=message)
