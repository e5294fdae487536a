"""The one judge. It is pure, and nothing else takes a verdict away or lets one stand."""

from collections.abc import Iterable, Iterator

from guardrun.host.signals import signal_name
from guardrun.model import Doubt, DoubtKind, Ending, Evidence, Exit, Outcome, Verdict
from guardrun.results.dialects.build_output import build_error
from guardrun.results.dialects.traces import most_telling
from guardrun.results.excuses import excuses_for_tests
from guardrun.results.observed import Observed
from guardrun.results.rules import REPLAY_REMEDY, RULES, failures_held
from guardrun.results.table import Table
from guardrun.words import counted, listed, sentence

LISTED_FAILURES = 50
MOST_CUT_OFF = 20


def judge(seen: Observed) -> Ending:
    """Returns how a round has ended. What it claims stands only if no rule has a doubt that costs it."""
    first_of_kind: dict[str, Doubt] = {}
    for doubt in filter(None, (rule(seen) for rule in RULES)):
        first_of_kind.setdefault(doubt.kind, doubt)
    claim = with_tests(_claimed(seen), seen.table, is_partial=seen.are_counts_partial)
    return weigh(claim, first_of_kind.values(), _what_happened(seen))


def weigh(claim: Ending, doubts: Iterable[Doubt], what_happened: str = "") -> Ending:
    """Adds doubts to an ending, which loses its verdict if one of them costs that. A pass keeps none."""
    every = dict.fromkeys((*(claim.doubts or ()), *doubts))
    costly = [doubt for doubt in every if doubt.kind.costs(claim.verdict)]
    if not costly:
        return claim._replace(doubts=() if claim.verdict is Verdict.PASS else tuple(every))
    opening = f"{what_happened}, but" if what_happened else "No verdict:"
    is_completed = claim.outcome is Outcome.COMPLETED
    return claim._replace(
        verdict=Verdict.NONE,
        exit_code=(claim.job.status or Exit.NO_EVIDENCE) if is_completed else claim.exit_code,
        message=f"{opening} {costly[0].cause}. {costly[0].remedy}.",
        doubts=tuple(dict.fromkeys((*costly, *every))),
    )


def with_tests(ending: Ending, table: Table | None, *, is_partial: bool = False) -> Ending:
    if table is None:
        return ending
    return ending._replace(
        tests=table.counts._replace(partial=is_partial or ending.outcome is not Outcome.COMPLETED),
        failures=most_telling(table.results, LISTED_FAILURES),
        cut_off=tuple(table.cut_off[:MOST_CUT_OFF]),
    )


def _claimed(seen: Observed) -> Ending:
    if seen.breach:
        ending = seen.breach.ending(started=True)._replace(verdict=seen.claim)
    else:
        exit_code = seen.job.status or (Exit.OK if seen.claim is Verdict.PASS else Exit.FAILED)
        ending = Ending(Outcome.COMPLETED, seen.claim, exit_code, _what_happened(seen) + _why_it_failed(seen))
    return ending._replace(job=seen.job, evidence=seen.evidence, hung=seen.hung, runners=seen.runners)


def _what_happened(seen: Observed) -> str:
    if seen.breach:
        return f"Stopped: {seen.breach.cause}"
    if seen.job.signal:
        return f"The job died of {signal_name(seen.job.signal)}, which guardrun did not send"
    return f"The job exited with {seen.job.status}"


def _why_it_failed(seen: Observed) -> str:
    """Returns the end of the message, which is only a full stop where the failures speak for themselves."""
    if seen.exited_cleanly:
        return "." if seen.claim is Verdict.PASS else f", but {failures_held(seen)}."
    hint = f"Its build failed: {error}" if (error := build_error(seen.output)) else "Its log says why."
    if seen.table and (crashed := [test.name for test in seen.table.crashed.values()]):
        return f", in the middle of {listed(crashed, 3)}. {hint}"
    if seen.table is None or seen.failures or seen.reports.oddities or seen.reports.problems:
        return "."
    return f", but no test failed{' in its reports' if seen.reports.table else ''}. {hint}"


def remarks(seen: Observed, ending: Ending, *, is_first_round: bool = True) -> Iterator[str]:
    """What is worth saying of a round beside its verdict and its doubts."""
    reports, has_too_few = seen.reports, seen.number_run < seen.request.settings.expect_tests
    if reports.stale and has_too_few and seen.exited_cleanly and ending.evidence is Evidence.REPORTS:
        yield f"Ignored {counted(reports.stale, 'stale report')} that the job did not write."
    yield from (f"The job wrote no report that matches {pattern}." for pattern in reports.idle_patterns)
    told = [*(f"{one}." for one in reports.problems[:3]), *(sentence(*one) for one in reports.oddities[:3])]
    is_first_a_doubt = seen.do_tests_decide and not seen.breach and not reports.disputed
    yield from told[is_first_a_doubt:]
    kinds = {doubt.kind for doubt in ending.doubts or ()}
    if seen.source.has_changed and DoubtKind.SOURCE_CHANGED not in kinds:
        yield "Tracked files changed during the run."
    if seen.source.error and DoubtKind.SOURCE_UNKNOWN not in kinds:
        yield f"The source could not be checked after the run: {seen.source.error}."
    if ending.verdict is Verdict.FAIL:
        others = seen.trouble, next(filter(None, excuses_for_tests(seen)), None)
        yield from (sentence(f"tests failed, but also {one.cause}", one.remedy) for one in others if one)
    if ending.verdict is Verdict.PASS and reports.replayed:
        reused = f"the build tool reused {counted(reports.replayed, 'report')} of an earlier run"
        yield sentence(f"{reused}, so those tests did not run now", REPLAY_REMEDY)
    is_by_exit_code = ending.verdict is Verdict.PASS and ending.evidence is Evidence.EXIT_CODE
    if is_by_exit_code and reports.up_to_date and not is_first_round:
        cause = "the build tool wrote no new report in a later round, so it may have run no test"
        yield sentence(cause, REPLAY_REMEDY)
