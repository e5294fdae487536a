"""`--keep-going` and `rerun --unfinished`: each round runs the tests that have no result yet."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from guardrun.experiments.steps import Asked, Conclusion, Played, Step, Words, cut_short
from guardrun.model import Breach, DoubtKind, Ending, Exit, Findings, Record, Role, Verdict
from guardrun.results.judge import weigh
from guardrun.results.parts import ending_of_whole, parts_of, the_rest, whole, with_part
from guardrun.results.table import Table, part_name
from guardrun.words import counted

MOST_PARTS = 1000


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
        return last.table.takes_ids and bool(stuck.difference(left_out))

    def conclude(self, played: Sequence[Played], breach: Breach | None) -> Conclusion:
        if len(played) == 1 and not breach:
            return Conclusion(played[0].ending)
        table, endings = table_of(played), [one.ending for one in played]
        *earlier, last = [*endings, cut_short(played, breach).ending] if breach else endings
        ending = ending_of_whole(table, [last], earlier, self.expect_tests)
        if last.verdict is Verdict.PASS and [one.kind for one in ending.doubts or ()][:1] == [
            DoubtKind.UNFINISHED
        ]:
            ending = _as_it_got_stuck(ending, [one.ending for one in played if one.step.role is Role.OWN])
        return Conclusion(ending, Findings(parts=parts_of(table)))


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
    details = [
        ("Parts", f"In {part_name(one.run, one.round)}: {one.tests.in_words()}") for one in record.parts
    ]
    return Words(tags=[f"in {counted(len(record.parts), 'part')}"], details=details)


EXPERIMENT = Parts
