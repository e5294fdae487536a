"""`--triage`: after a failure, more rounds find out why each test failed. The verdict stays."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from guardrun.experiments.inquiry import Inquiry
from guardrun.experiments.parts import Parts, table_of
from guardrun.experiments.steps import Asked, Conclusion, Played, Sources, Step, Words, replay
from guardrun.model import Breach, Cause, CauseKind, Record, Role, TestChanges, Verdict
from guardrun.results.believed import believed
from guardrun.results.parts import OF_THE_SUITE
from guardrun.store.snapshots import Frozen
from guardrun.words import counted, listed

RUNS_ALONE = 5
NAMED_COMMITS = 5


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
    def of(cls, asked: Asked) -> Self:
        options = asked.options
        return cls(Parts.of(asked), asked.builds_on_a_run, options.repeat or RUNS_ALONE, options.against)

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
        ending = self.parts.conclude(suite, None).ending
        if ending.verdict is not Verdict.FAIL:
            return None
        return Inquiry(believed(table_of(suite), ending), self.repeat, self.base, self.commits)

    def conclude(self, played: Sequence[Played], breach: Breach | None) -> Conclusion:
        suite, later = _apart(played)
        is_over = self.is_of_an_earlier_run or not self.parts.next_step(suite)
        ending, findings, _ = self.parts.conclude(suite, None if is_over else breach)
        findings = findings._replace(test_changes=self.test_changes)
        if not is_over or not (inquiry := self._inquiry(suite)):
            return Conclusion(ending, findings)
        replay(inquiry.script(), later)
        findings = findings._replace(
            triage=inquiry.causes(), comparison=inquiry.comparison(self.against or "")
        )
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


def describe(record: Record) -> Words:
    """Gives a line to each test that was examined, with a command that shows the failure again."""
    causes = record.triage or ()
    lines = []
    for cause in sorted(
        (one for one in causes if not one.like), key=lambda one: one.kind is CauseKind.UNKNOWN
    ):
        alike = sum(other.like == cause.test for other in causes)
        others = f" It was examined for {counted(alike, 'other test')} that failed alike." if alike else ""
        lines.append(f"{cause.test} {_why(cause, record)}.{others}{_how_to_see(cause, record)}")
    return Words(headlines=lines)


def _why(cause: Cause, record: Record) -> str:
    base = (record.comparison and record.comparison.base_name) or "the base"
    match cause.kind:
        case CauseKind.FLAKY:
            return f"is flaky: alone, it failed {cause.failures} of {cause.runs} times"
        case CauseKind.ORDER:
            return f"passes alone, and fails after {' and '.join(cause.polluters)}"
        case CauseKind.OLD:
            return f"is an old failure: it fails in the same way on {base}"
        case CauseKind.NEW if cause.commit:
            return f"is a new failure, since commit {cause.commit[:10]}"
        case CauseKind.NEW if cause.candidates:
            suspects = listed([one[:10] for one in cause.candidates], NAMED_COMMITS)
            return f"is a new failure. The suspects are {suspects}"
        case CauseKind.NEW:
            return "is a new failure, which comes with the uncommitted edits"
        case CauseKind.FAILS:
            return "fails alone each time"
    return "did not fail again, so its cause is unknown" if cause.runs else "was not examined to the end"


def _how_to_see(cause: Cause, record: Record) -> str:
    if cause.kind is CauseKind.UNKNOWN:
        return ""
    more = f" --ref {cause.commit[:10]}" if cause.commit else ""
    if cause.kind is CauseKind.FLAKY:
        more = " --repeat 20"
    return f" See it with `guardrun rerun {cause.run or record.id} --failed{more}`."


EXPERIMENT = Triage
