"""`--against REV`: if the job fails, it runs on the merge base too. Nothing there changes the verdict."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from guardrun.experiments.once import Once
from guardrun.experiments.parts import Parts, table_of
from guardrun.experiments.repeat import Repeat
from guardrun.experiments.steps import Asked, Conclusion, Experiment, Played, Sources, Step, Words
from guardrun.model import Breach, Comparison, Record, Role, Round, TestChanges, Verdict
from guardrun.results.comparison import (
    SHOWN_TESTS,
    compare,
    did_not_build,
    lists_of,
    rate_lines,
    sentence,
    sides,
    with_commit,
)
from guardrun.store.snapshots import Frozen, WorkspaceKind
from guardrun.words import listed


class Against(NamedTuple):
    against: str
    repeat: int | None = None
    base: Frozen | None = None
    parts: Parts | None = None  # with --keep-going
    test_changes: TestChanges | None = None

    @staticmethod
    def takes() -> tuple[str, ...]:
        return "against", "repeat", "keep_going"

    @classmethod
    def of(cls, asked: Asked) -> Self:
        options = asked.options
        return cls(
            options.against or "", options.repeat, parts=Parts.of(asked) if options.keep_going else None
        )

    @property
    def rounds(self) -> int:
        return self.repeat or 1

    def with_sources(self, sources: Sources) -> Self:
        base = sources.merge_base(self.against, "--against")
        return self._replace(base=base, test_changes=sources.test_changes(base))

    @property
    def _each_side(self) -> Experiment:
        # A rate needs every round.
        return Repeat(self.repeat, keep_going=True) if self.repeat else self.parts or Once()

    def next_step(self, played: Sequence[Played]) -> Step | None:
        own, on_base = _by_side(played)
        if step := self._each_side.next_step(own):
            return step._replace(title=_title(step, "your source"))
        # A base that gives no verdict once, as when it does not build, is not tried again.
        is_hopeless = (
            self.repeat and on_base and not on_base[0].ending.was_stopped and not on_base[0].is_evidence
        )
        if self._has_failed(own) and not is_hopeless and (step := self._each_side.next_step(on_base)):
            return step._replace(
                role=Role.BASE,
                source=self.base,
                workspace_kind=WorkspaceKind.BASE,
                title=_title(step, self.against),
            )
        return None

    def _has_failed(self, own: Sequence[Played]) -> bool:
        is_over = len(own) >= self.rounds and not self._each_side.next_step(own)
        return is_over and self._each_side.conclude(own, None).ending.verdict is Verdict.FAIL

    def conclude(self, played: Sequence[Played], breach: Breach | None) -> Conclusion:
        own, on_base = _by_side(played)
        has_failed = self._has_failed(own)
        ending, findings, _ = self._each_side.conclude(own, None if has_failed else breach)
        findings = findings._replace(test_changes=self.test_changes)
        if not has_failed:
            return Conclusion(ending, findings)
        comparison, said = self._compare(self._as_rounds(own), self._as_rounds(on_base))
        cut = f" The base was not run to the end: {breach.cause}." if breach else ""
        return Conclusion(
            ending._replace(message=f"{ending.message}{cut} {said}"), findings._replace(comparison=comparison)
        )

    def _as_rounds(self, side: Sequence[Played]) -> Sequence[Played]:
        """The parts of a suite are one round of it."""
        if self.repeat or len(side) < 2:
            return side
        return [
            Played(side[0].step, Round(self._each_side.conclude(side, None).ending), lambda: table_of(side))
        ]

    def _compare(self, own: Sequence[Played], on_base: Sequence[Played]) -> tuple[Comparison | None, str]:
        """The comparison, if there is one, and its sentence."""
        commit = self.base.head if self.base else None
        name = with_commit(self.against, commit)
        if not any(one.is_evidence for one in on_base):
            why = f" {on_base[-1].ending.message}" if on_base else ""
            if on_base and on_base[-1].ending.verdict is Verdict.FAIL:
                return None, f"Nothing is known about {name}, whose results are in doubt."
            return None, f"Nothing is known about {name}, which gave no verdict.{why}"
        if not any(one.is_evidence for one in own):
            return None, "Its results are in doubt, so they were not compared."
        base, mine = sides(*([one.table for one in side if one.is_evidence] for side in (on_base, own)))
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


def _by_side(played: Sequence[Played]) -> tuple[list[Played], list[Played]]:
    own = [one for one in played if one.step.role is Role.OWN]
    return own, [one for one in played if one.step.role is Role.BASE]


def _title(step: Step, side: str) -> str:
    return f"{step.title} on {side}" if step.title else f"On {side}"


def describe(record: Record) -> Words:
    comparison = record.comparison
    assert comparison
    tag = f"{len(comparison.new):,} new, {len(comparison.also_on_base):,} also on the base"
    if comparison.differs:
        tag += f", of which {len(comparison.differs):,} in another way"
    if comparison.unfinished:
        tag += ", of those that ran"
    rates = rate_lines(comparison)
    details = [(label, listed(tests, SHOWN_TESTS)) for label, tests in lists_of(comparison).items()]
    return Words(summary=rates, tags=[tag], details=[*details, *(("Rates", line) for line in rates)])


EXPERIMENT = Against
