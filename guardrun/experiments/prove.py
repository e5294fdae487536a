"""`--prove` and `--fail-first`: the job must pass, go red on a mutant, and pass again."""

import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from guardrun.config.settings import Settings
from guardrun.errors import Refusal
from guardrun.experiments.steps import Conclusion, Played, Sources, Step, cut_short
from guardrun.model import Breach, Exit, Outcome, Proof, Role, Round, Verdict
from guardrun.results.table import is_named
from guardrun.store.snapshots import Frozen
from guardrun.words import counted, listed

NAMED_TESTS = 10

# How a test that names something which the code lacks fails, if no compiler has stopped it first.
_UNRESOLVED = re.compile(
    r"NoSuch(Method|Field)Error|Unresolved compilation problem"
    r"|ModuleNotFoundError|cannot import name|module '[\w.]+' has no attribute"
)


class Mutant(NamedTuple):
    """A version of the source that the tests must notice."""

    name: str  # of the patch's file, or the REV of --fail-first
    is_old_code: bool = False
    expect_fail: str | None = None
    patch: str = ""  # until it has become `source`
    digest: str = ""  # of the patch
    source: Frozen | None = None

    @property
    def when(self) -> str:
        return f"on the code of {self.name}" if self.is_old_code else "with the patch applied"

    def frozen_by(self, sources: Sources) -> "Mutant":
        if self.is_old_code:
            return self._replace(source=sources.with_old_code(self.name))
        patch = os.fsencode(self.patch)
        return self._replace(
            source=sources.patched(self.name, patch), patch="", digest=hashlib.sha256(patch).hexdigest()[:16]
        )


class Prove(NamedTuple):
    mutants: tuple[Mutant, ...]

    @staticmethod
    def takes() -> tuple[str, ...]:
        return "prove", "fail_first", "expect_fail"

    @classmethod
    def of(cls, options: Mapping[str, Any], settings: Settings) -> Self:
        """The option `prove` has each patch's name and content."""
        expected, patches = options.get("expect_fail"), options.get("prove", ())
        if patches and options.get("fail_first"):
            raise Refusal("--fail-first is --prove with a patch that guardrun makes. Leave out one of them.")
        mutants = [Mutant(name, False, expected, os.fsdecode(patch)) for name, patch in patches]
        return cls(tuple(mutants or [Mutant(options["fail_first"], True, expected)]))

    @property
    def rounds(self) -> int:
        return 3

    @property
    def needs_snapshot(self) -> bool:
        return True

    def with_sources(self, sources: Sources) -> Self:
        return self._replace(mutants=tuple(mutant.frozen_by(sources) for mutant in self.mutants))

    def next_step(self, played: Sequence[Played]) -> Step | None:
        number = len(played) + 1
        step = Step(title=f"Round {number} of 3", number=number)
        if number == 2 and played[0].ending.verdict is Verdict.PASS:
            return step._replace(role=Role.MUTANT, source=self.mutants[0].source)
        if number == 1 or (number == 3 and _judged(self.mutants[0], *played).verdict is Verdict.FAIL):
            return step
        return None

    def conclude(self, played: Sequence[Played], breach: Breach | None) -> Conclusion:
        rounds, mutant = [one.ending for one in played], self.mutants[0]
        rounds[1:2] = [_judged(mutant, played[0], one) for one in played[1:2]]
        findings, last = (
            {"proof": next((one.proof for one in rounds if one.proof), None), "rounds": tuple(rounds)},
            rounds[-1],
        )
        if breach:
            return cut_short(played, breach)._replace(findings=findings)
        if last.outcome is not Outcome.COMPLETED:
            return Conclusion(last._replace(message=f"Round {last.number}: {last.message}"), findings)
        if len(rounds) == 3 and last.verdict is Verdict.PASS:
            message = f"Proved: the job passes, {rounds[1].message}, and it passes once restored."
            return Conclusion(last._replace(message=message), findings)
        cause = (
            f"the job does not pass "
            f"{'on your source' if mutant.is_old_code else 'without the patch'}. {last.message}",
            f"{last.message}.",
            f"the job does not pass with the files restored. {last.message}",
        )[len(rounds) - 1]
        verdict = Verdict.NONE if last.verdict is Verdict.NONE else Verdict.FAIL
        return Conclusion(
            last._replace(verdict=verdict, exit_code=Exit.FAILED, message=f"Not proved: {cause}"), findings
        )


def _judged(mutant: Mutant, own: Played, played: Played) -> Round:
    """A mutant's round, with the verdict `fail` only if it is red for a good reason."""
    ending = played.ending
    if ending.outcome is not Outcome.COMPLETED:
        return ending
    red = [test for key, test in played.table.failed.items() if key in own.table.passed]
    if mutant.is_old_code:
        red = [test for test in red if not _UNRESOLVED.search(f"{test.detail.type} {test.message}")]
    names = sorted(test.name for test in red)
    ending = ending._replace(proof=Proof(tuple(names)))
    if ending.verdict is Verdict.PASS:
        return ending._replace(message=f"the job still passes {mutant.when}")
    if doubt := _doubt_about(mutant, own, ending, names):
        return ending._replace(verdict=Verdict.NONE, message=doubt)
    if mutant.is_old_code:
        return ending._replace(
            message=f"{counted(len(red), 'test')} went red {mutant.when} ({listed(names, NAMED_TESTS)})"
        )
    if red:
        return ending._replace(message=f"the patch breaks {listed(names, NAMED_TESTS)}")
    return ending._replace(message="the job fails with the patch (only report could show that a test did)")


def _doubt_about(mutant: Mutant, own: Played, ending: Round, red: Sequence[str]) -> str | None:
    """Why a mutant's round that did not pass is no proof either."""
    when, expected = mutant.when, mutant.expect_fail
    if mutant.is_old_code and not red:
        return (
            f"the job does not pass {when}, but no report shows a test that ran there and went red. "
            f"A test that only fails to compile on the old code is no proof. {ending.message.rstrip('.')}"
        )
    if ending.verdict is Verdict.NONE or ending.job.status in (Exit.NOT_EXECUTABLE, Exit.NOT_FOUND):
        return f"no test is known to have run {when}. {ending.message.rstrip('.')}"
    if ending.build_error and not red:
        return f"the patch only breaks the build ({ending.build_error})"
    if own.ending.tests and not red:
        return "no test that passed without the patch fails with it, so it may only break the build"
    if expected and not any(is_named(test, expected) for test in red):
        return f"{expected} was not among the tests that failed {when} ({listed(red, NAMED_TESTS)})"
    return None


EXPERIMENT = Prove
