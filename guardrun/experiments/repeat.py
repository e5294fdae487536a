"""`--repeat N`: the job runs until a round does not pass or, with `--keep-going`, all N times."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from guardrun.experiments.steps import Asked, Conclusion, Played, Step, cut_short
from guardrun.model import Breach, Ending, Round, Verdict
from guardrun.results.judge import weigh
from guardrun.words import counted


class Repeat(NamedTuple):
    repeat: int
    keep_going: bool = False

    @staticmethod
    def takes() -> tuple[str, ...]:
        return "repeat", "keep_going"

    @classmethod
    def of(cls, asked: Asked) -> Self:
        return cls(asked.options.repeat or 1, asked.options.keep_going)

    @property
    def rounds(self) -> int:
        return self.repeat

    def next_step(self, played: Sequence[Played]) -> Step | None:
        if len(played) >= self.repeat or (played and not self._goes_on_after(played[-1].ending)):
            return None
        return Step(title=f"Round {len(played) + 1} of {self.repeat}", number=len(played) + 1)

    def _goes_on_after(self, ending: Ending) -> bool:
        return ending.verdict is Verdict.PASS or (self.keep_going and not _is_stop_from_outside(ending))

    def conclude(self, played: Sequence[Played], breach: Breach | None) -> Conclusion:
        ending = cut_short(played, breach).ending if breach else self._deciding([one.round for one in played])
        # Only a doubt about the source reaches beyond its own round.
        doubts = (doubt for one in played for doubt in one.ending.doubts or ())
        return Conclusion(weigh(ending, (doubt for doubt in doubts if doubt.kind.is_about_the_source)))

    def _deciding(self, rounds: Sequence[Round]) -> Ending:
        last = rounds[-1]
        if last.ending.was_stopped and not (self.keep_going and len(rounds) == self.repeat):
            return last.ending._replace(message=f"Round {last.number}: {last.message}")
        if len(rounds) < self.repeat:
            summary = f"Round {last.number:,} of {self.repeat:,} did not pass, so no more were run"
            return last.ending._replace(message=f"{summary}. {last.message}")
        bad = [one for one in rounds if one.verdict is not Verdict.PASS]
        summary = f"{len(rounds) - len(bad):,} of {counted(self.repeat, 'round')} passed"
        if not bad:
            return last.ending._replace(message=f"{summary}.")
        # A stop from outside decides before a failure, and a failure before a hang.
        worst = max(bad, key=lambda one: (_is_stop_from_outside(one.ending), one.verdict is Verdict.FAIL))
        return worst.ending._replace(message=f"{summary}. Round {worst.number}: {worst.message}")


def _is_stop_from_outside(ending: Ending) -> bool:
    return ending.was_stopped and not (ending.reason and ending.reason.is_of_the_tests)


EXPERIMENT = Repeat
