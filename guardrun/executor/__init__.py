"""What carries out a run once it has its turn."""

from typing import Protocol

from guardrun.model import Ending


class Executor(Protocol):
    """Carries out one admitted run, up to its final record. There are two: `local.turn` and `remote.turn`."""

    async def take(self) -> Ending:
        """Take the run's turn, and return its ending."""

    def seconds_left(self) -> float:
        """Of the run's timeout, which a slow reader of its output may still use."""
