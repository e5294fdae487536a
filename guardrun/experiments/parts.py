"""`--keep-going` and `rerun --unfinished`: each round runs the tests that have no result yet."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from guardrun.experiments.steps import Asked, Conclusion, Played, Step, Words, cut_short
from guardrun.model import (
    Breach,
    Doubt,
    DoubtKind,
    Ending,
    Exit,
    Findings,
    Record,
    Role,
    Verdict,
    failures_in,
)
from guardrun.results.judge import weigh
from guardrun.results.parts import ending_of_whole, parts_of, the_rest, whole, with_part
from guardrun.results.table import Status, Table, part_name
from guardrun.words import counted

MOST_PARTS = 1000
SHOWN_PARTS = 10


class Parts(NamedTuple):
    keep_going: bool = False
    unfinished: bool = False  # its first round is the earlier run's
    expect_tests: int = 0  # of the whole

    @staticmethod
    def takes() -> tuple[str, ...]:
        return "keep_going", "unfinished"

    @classmethod
    def of(cls, asked: Asked) -> Self:
        return cls(asked.options.keep_going, asked.options.unfinished, asked.expect_tests)

    @property
    def rounds(self) -> int:
        return 1

    def next_step(self, played: Sequence[Played]) -> Step | None:
        if not played:
            return Step(Role.EARLIER if self.unfinished else Role.OWN, goes_on=self.keep_going)
        if played[-1].step.role is not Role.EARLIER and not self._goes_on(played):
            return None
        # Where the runner takes no ids, the run's own command names the rest.
        rest = the_rest(table) if (table := table_of(played)).takes_ids else None
        return Step(title=f"Part {len(played) + 1}", selection=rest, is_part=True)

    def _goes_on(self, played: Sequence[Played]) -> bool:
        last = played[-1]
        if not self.keep_going or len(played) >= MOST_PARTS or not last.ending.cut_off:
            return False
        stuck = last.table.by_id.hung.keys() | last.table.by_id.crashed.keys()
        left_out = last.step.selection.skip if last.step.selection else ()
        if not last.table.takes_ids or not stuck.difference(left_out):
            return False
        # Where ids differ from part to part, each would get stuck in a test that seems to be a new one.
        if len(played) == 1 or (earlier := table_of(played[:-1])).has_more:
            return True
        due = {test.unit for test in earlier.outstanding}
        return any(test.unit in due for test in last.table.results if test.status > Status.cut_off)

    def conclude(self, played: Sequence[Played], breach: Breach | None) -> Conclusion:
        if len(played) == 1 and not breach:
            return Conclusion(played[0].ending)
        table, endings = table_of(played), [one.ending for one in played]
        *earlier, last = [*endings, cut_short(played, breach).ending] if breach else endings
        ending = ending_of_whole(table, [last], earlier, self.expect_tests)
        if (
            self.unfinished
            and ending.verdict is Verdict.PASS
            and _results_in(table) == _results_in(played[0].table)
        ):
            cause = "no test was left to run, so the first part was stopped after its last one"
            ending = weigh(ending, [Doubt(DoubtKind.UNFINISHED, cause, "Find what kept it from ending")])
        elif last.verdict is Verdict.PASS and ending.doubts and ending.doubts[0].kind is DoubtKind.UNFINISHED:
            ending = _as_it_got_stuck(ending, [one.ending for one in played if one.step.role is Role.OWN])
        return Conclusion(ending, Findings(parts=parts_of(table)))


def _results_in(table: Table) -> int:
    return sum(test.status > Status.cut_off for test in table.results)


def table_of(played: Sequence[Played]) -> Table:
    if len(played) == 1:
        return played[0].table
    return whole([with_part(one.table, one.round.number) for one in played])


def _as_it_got_stuck(whole: Ending, own: Sequence[Ending]) -> Ending:
    """A run that has gone on ends as it would have without that: as a crash, or else as a hang."""
    stuck = [one for one in own if one.cut_off and one.exit_code != Exit.OK]
    if not stuck:
        return whole
    first = max(stuck, key=lambda one: one.verdict is Verdict.FAIL)
    message = f"{first.message} guardrun went on, and the rest of the suite passed."
    claim = first._replace(
        message=message, tests=whole.tests, failures=whole.failures, hung=whole.hung, cut_off=whole.cut_off
    )
    return weigh(claim, whole.doubts or ())


def describe(record: Record) -> Words:
    parts = record.parts
    if len(parts) > SHOWN_PARTS:
        parts = tuple(sorted(parts, key=lambda one: not failures_in(one.tests)))
    lines = [f"In {part_name(one.run, one.round)}: {one.tests.in_words()}" for one in parts[:SHOWN_PARTS]]
    if hidden := parts[SHOWN_PARTS:]:
        lines.append(f"and {len(hidden)} more")
    details = [("Parts", line) for line in lines]
    return Words(tags=[f"in {counted(len(record.parts), 'part')}"], details=details)


EXPERIMENT = Parts
