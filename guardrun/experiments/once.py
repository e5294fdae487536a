"""The job runs once."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from guardrun.config.settings import Settings
from guardrun.experiments.steps import Conclusion, Played, Step
from guardrun.model import Breach


class Once(NamedTuple):
    @staticmethod
    def takes() -> tuple[str, ...]:
        return ()

    @classmethod
    def of(cls, options: Mapping[str, Any], settings: Settings) -> Self:
        return cls()

    @property
    def rounds(self) -> int:
        return 1

    def next_step(self, played: Sequence[Played]) -> Step | None:
        return None if played else Step()

    def conclude(self, played: Sequence[Played], breach: Breach | None) -> Conclusion:
        return Conclusion(played[0].ending)


EXPERIMENT = Once
