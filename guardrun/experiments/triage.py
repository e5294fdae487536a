"""`--triage`: after a failure, more rounds find out why each test failed. The verdict stays."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from guardrun.config.settings import Settings
from guardrun.experiments.inquiry import Inquiry
from guardrun.experiments.parts import Parts, table_of
from guardrun.experiments.steps import Conclusion, Played, Sources, Step, replay
from guardrun.model import Breach, Role, TestChanges, Verdict
from guardrun.results.parts import OF_THE_SUITE
from guardrun.store.snapshots import Frozen

RUNS_ALONE = 5


class Triage(NamedTuple):
    parts: Parts
    is_of_an_earlier_run: bool = False  # whose failure is then its first round
    repeat: int = RUNS_ALONE
    against: str | None = None
    base: Frozen | None = None
    commits: tuple[Frozen, ...] = ()  # after the base
    test_changes: TestChanges | None = None

    @staticmethod
    def takes() -> tuple[str, ...]:
        return "triage", "against", "repeat", "keep_going"

    @classmethod
    def of(cls, options: Mapping[str, Any], settings: Settings) -> Self:
        repeat = options.get("repeat") or RUNS_ALONE
        return cls(Parts.of(options, settings), bool(options.get("earlier")), repeat, options.get("against"))

    @property
    def rounds(self) -> int:
        return 1

    def with_sources(self, sources: Sources) -> Self:
        if not self.against:
            return self
        base = sources.merge_base(self.against, "--against")
        return self._replace(
            base=base, commits=sources.commits_since(base), test_changes=sources.test_changes(base)
        )

    def next_step(self, played: Sequence[Played]) -> Step | None:
        suite, later = _apart(played)
        if self.is_of_an_earlier_run and not suite:
            return Step(Role.EARLIER)
        if not self.is_of_an_earlier_run and (step := self.parts.next_step(suite)):
            return step
        inquiry = self._inquiry(suite)
        return replay(inquiry.script(), later) if inquiry else None

    def _inquiry(self, suite: Sequence[Played]) -> Inquiry | None:
        if self.parts.conclude(suite, None).ending.verdict is not Verdict.FAIL:
            return None
        return Inquiry(table_of(suite), self.repeat, self.base, self.commits)

    def conclude(self, played: Sequence[Played], breach: Breach | None) -> Conclusion:
        suite, later = _apart(played)
        is_over = self.is_of_an_earlier_run or not self.parts.next_step(suite)
        ending, findings = self.parts.conclude(suite, None if is_over else breach)
        findings = {**findings, "test_changes": self.test_changes}
        if not is_over or not (inquiry := self._inquiry(suite)):
            return Conclusion(ending, findings)
        replay(inquiry.script(), later)
        findings |= {"triage": inquiry.causes(), "comparison": inquiry.comparison(self.against or "")}
        if breach:
            ending = ending._replace(message=f"{ending.message} Triage was cut short: {breach.cause}.")
        elif not inquiry.causes():
            ending = ending._replace(
                message=f"{ending.message} No failed test is known, so there is none to examine."
            )
        return Conclusion(ending, findings)


def _apart(played: Sequence[Played]) -> tuple[Sequence[Played], Sequence[Played]]:
    """The suite's own rounds, and those of the inquiry."""
    count = sum(one.step.role in OF_THE_SUITE for one in played)
    return played[:count], played[count:]


EXPERIMENT = Triage
