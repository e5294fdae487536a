"""`--repeat N`: the job runs until a round does not pass or, with `--keep-going`, all N times."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from guardrun.config.settings import Settings
from guardrun.experiments.steps import Conclusion, Played, Step, cut_short
from guardrun.model import Breach, Round, Verdict
from guardrun.words import counted


class Repeat(NamedTuple):
    repeat: int
    keep_going: bool = False

    @staticmethod
    def takes() -> tuple[str, ...]:
        return "repeat", "keep_going"

    @classmethod
    def of(cls, options: Mapping[str, Any], settings: Settings) -> Self:
        return cls(options["repeat"], options.get("keep_going", False))

    @property
    def rounds(self) -> int:
        return self.repeat

    def next_step(self, played: Sequence[Played]) -> Step | None:
        if len(played) >= self.repeat or (played and not self._goes_on_after(played[-1].ending)):
            return None
        return Step(title=f"Round {len(played) + 1} of {self.repeat}", number=len(played) + 1)

    def _goes_on_after(self, ending: Round) -> bool:
        return ending.verdict is Verdict.PASS or (self.keep_going and not _is_stop_from_outside(ending))

    def conclude(self, played: Sequence[Played], breach: Breach | None) -> Conclusion:
        if breach:
            return cut_short(played, breach)
        rounds, last = [one.ending for one in played], played[-1].ending
        if last.was_stopped and not (self.keep_going and len(rounds) == self.repeat):
            return Conclusion(last._replace(message=f"Round {last.number}: {last.message}"))
        if len(rounds) < self.repeat:
            summary = f"Round {last.number:,} of {self.repeat:,} did not pass, so no more were run"
            return Conclusion(last._replace(message=f"{summary}. {last.message}"))
        bad = [one for one in rounds if one.verdict is not Verdict.PASS]
        summary = f"{len(rounds) - len(bad):,} of {counted(self.repeat, 'round')} passed"
        if not bad:
            return Conclusion(last._replace(message=f"{summary}."))
        # A stop from outside decides before a failure, and a failure before a hang.
        deciding = max(bad, key=lambda one: (_is_stop_from_outside(one), one.verdict is Verdict.FAIL))
        return Conclusion(
            deciding._replace(message=f"{summary}. Round {deciding.number}: {deciding.message}")
        )


def _is_stop_from_outside(ending: Round) -> bool:
    return ending.was_stopped and not (ending.reason and ending.reason.is_of_the_tests)


EXPERIMENT = Repeat
