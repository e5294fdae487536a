"""`--against REV`: if the job fails, it runs on the merge base too. Nothing there changes the verdict."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from guardrun.config.settings import Settings
from guardrun.errors import Refusal
from guardrun.experiments.once import Once
from guardrun.experiments.repeat import Repeat
from guardrun.experiments.steps import Conclusion, Experiment, Played, Sources, Step
from guardrun.model import Breach, Comparison, Outcome, Role, Verdict
from guardrun.results.comparison import compare, did_not_build, sentence, sides, with_commit
from guardrun.store.snapshots import Bench, Frozen


class Against(NamedTuple):
    against: str
    repeat: int | None = None
    base: Frozen | None = None

    @staticmethod
    def takes() -> tuple[str, ...]:
        return "against", "repeat", "keep_going"

    @classmethod
    def of(cls, options: Mapping[str, Any], settings: Settings) -> Self:
        if options.get("keep_going") and not options.get("repeat"):
            raise Refusal("With --against, --keep-going goes past failed rounds. Add --repeat N.")
        return cls(options["against"], options.get("repeat"))

    @property
    def rounds(self) -> int:
        return self.repeat or 1

    @property
    def needs_snapshot(self) -> bool:
        return True

    def with_sources(self, sources: Sources) -> Self:
        return self._replace(base=sources.merge_base(self.against, "--against"))

    @property
    def _each_side(self) -> Experiment:
        return Repeat(self.repeat, keep_going=True) if self.repeat else Once()  # a rate needs every round

    def next_step(self, played: Sequence[Played]) -> Step | None:
        own, on_base = played[: self.rounds], played[self.rounds :]
        if step := self._each_side.next_step(own):
            return step._replace(title=_title(step, "your source"))
        # A base that gives no verdict once, as when it does not build, is not tried again.
        is_hopeless = (
            on_base and on_base[0].ending.outcome is Outcome.COMPLETED and not on_base[0].has_verdict
        )
        if self._has_failed(own) and not is_hopeless and (step := self._each_side.next_step(on_base)):
            return step._replace(
                role=Role.BASE, source=self.base, bench=Bench.BASE, title=_title(step, self.against)
            )
        return None

    def _has_failed(self, own: Sequence[Played]) -> bool:
        return len(own) == self.rounds and self._each_side.conclude(own, None).ending.verdict is Verdict.FAIL

    def conclude(self, played: Sequence[Played], breach: Breach | None) -> Conclusion:
        own, on_base = played[: self.rounds], played[self.rounds :]
        if not self._has_failed(own):
            return self._each_side.conclude(own, breach)
        ending = self._each_side.conclude(own, None).ending
        comparison, said = self._compare(own, on_base)
        cut = f" The base was not run to the end: {breach.cause}." if breach else ""
        return Conclusion(
            ending._replace(message=f"{ending.message}{cut} {said}"), {"comparison": comparison}
        )

    def _compare(self, own: Sequence[Played], on_base: Sequence[Played]) -> tuple[Comparison | None, str]:
        """The comparison, if there is one, and its sentence."""
        commit = self.base.head if self.base else None
        name = with_commit(self.against, commit)
        if not any(one.has_verdict for one in on_base):
            why = f" {on_base[-1].ending.message}" if on_base else ""
            return None, f"Nothing is known about {name}, which gave no verdict.{why}"
        base, mine = sides(*([one.table for one in side if one.has_verdict] for side in (on_base, own)))
        passes_there = all(one.ending.verdict is Verdict.PASS for one in on_base)
        if not passes_there and mine.runs and did_not_build(base, mine):
            return None, f"Nothing is known about {name}, which did not build or ran none of these tests."
        if not base.runs or not mine.failures:
            there = (
                f"passes on {name}" if passes_there else f"also fails on {name}, perhaps for another reason"
            )
            return None, f"The job {there}. No report names a failed test to compare."
        comparison = compare(base, mine, commit, self.against)
        return comparison, sentence(comparison)


def _title(step: Step, side: str) -> str:
    return f"{step.title} on {side}" if step.title else f"On {side}"


EXPERIMENT = Against
