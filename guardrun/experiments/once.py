"""The job runs once."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from guardrun.experiments.steps import Asked, Conclusion, Played, Step
from guardrun.model import Breach


class Once(NamedTuple):
    @staticmethod
    def takes() -> tuple[str, ...]:
        return ()

    @classmethod
    def of(cls, asked: Asked) -> Self:
        return cls()

    @property
    def rounds(self) -> int:
        return 1

    def next_step(self, played: Sequence[Played]) -> Step | None:
        return None if played else Step()

    def conclude(self, played: Sequence[Played], breach: Breach | None) -> Conclusion:
        return Conclusion(played[0].ending)


EXPERIMENT = Once
