"""`--keep-going` and `rerun --unfinished`: each round runs the tests that have no result yet."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from guardrun.config.settings import Settings
from guardrun.experiments.steps import Conclusion, Played, Step
from guardrun.model import Breach, Exit, Role, Round, Verdict
from guardrun.results.parts import ending_of_whole, parts_of, the_rest, whole, with_part
from guardrun.results.table import Table
from guardrun.results.verdict import stopped

MOST_PARTS = 1000


class Parts(NamedTuple):
    keep_going: bool = False
    unfinished: bool = False  # its first round is the earlier run's
    expect_tests: int = 0  # of the whole

    @staticmethod
    def takes() -> tuple[str, ...]:
        return "keep_going", "unfinished"

    @classmethod
    def of(cls, options: Mapping[str, Any], settings: Settings) -> Self:
        expected = 0 if options.get("shard") else settings.expect_tests if settings.report else 1
        return cls(bool(options.get("keep_going")), bool(options.get("unfinished")), expected)

    @property
    def rounds(self) -> int:
        return 1

    def next_step(self, played: Sequence[Played]) -> Step | None:
        if not played:
            return Step(Role.EARLIER if self.unfinished else Role.OWN)
        if played[-1].step.role is not Role.EARLIER and not self._goes_on(played):
            return None
        # Where the runner takes no ids, the run's own command names the rest.
        rest = the_rest(table) if (table := table_of(played)).takes_ids else None
        return Step(title=f"Part {len(played) + 1}", selection=rest)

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
        table, last = table_of(played), played[-1].ending
        if breach:
            last = stopped(breach, started=True)._replace(job=last.job)
        ending = ending_of_whole(table, [last], self.expect_tests)
        if not breach and last.verdict is Verdict.PASS and ending.verdict is Verdict.NONE:
            ending = _as_it_got_stuck(ending, [one.ending for one in played if one.step.role is Role.OWN])
        places = {hung.test: hung.where for one in played for hung in one.ending.hung}
        hung = tuple(one._replace(where=one.where or places.get(one.test)) for one in ending.hung)
        return Conclusion(ending._replace(hung=hung), {"parts": parts_of(table)})


def table_of(played: Sequence[Played]) -> Table:
    if len(played) == 1:
        return played[0].table
    return whole([with_part(one.table, one.ending.number) for one in played])


def _as_it_got_stuck(ending: Round, own: Sequence[Round]) -> Round:
    """A run that has gone on ends as it would have without that: as a crash, or else as a hang."""
    stuck = [one for one in own if one.cut_off and one.exit_code != Exit.OK]
    if not stuck:
        return ending
    first = max(stuck, key=lambda one: one.verdict is Verdict.FAIL)
    message = f"{first.message} guardrun went on, and the rest of the suite passed."
    return first._replace(
        message=message,
        tests=ending.tests,
        failures=ending.failures,
        hung=ending.hung,
        cut_off=ending.cut_off,
    )


EXPERIMENT = Parts
