"""Every wait has a name and an end. `host.loop` has the same for the supervisor's event loop."""

import threading
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from guardrun.config.units import duration

T = TypeVar("T")


class Overdue(Exception):
    """Not a TimeoutError: that is an OSError, and would vanish into handlers meant for failed writes."""


class Deadline:
    def __init__(self, seconds: float, *, waiting_for: str) -> None:
        self.seconds, self.waiting_for = seconds, waiting_for
        self._end = time.monotonic() + seconds

    @property
    def left(self) -> float:
        return max(0.0, self._end - time.monotonic())

    def overdue(self) -> Overdue:
        return Overdue(f"gave up after {duration(self.seconds)} of waiting for {self.waiting_for}")

    def ticks(self, longest_pause: float = 0.02) -> Iterator[None]:
        """Yield at once, then after pauses that grow, and one last time at the deadline."""
        pause = 0.0005
        yield
        while self.left:
            time.sleep(min(pause, self.left))
            pause = min(pause * 1.5, longest_pause)
            yield

    def wait(self, condition: Callable[[], T | None], longest_pause: float = 0.02) -> T:
        for _ in self.ticks(longest_pause):
            if value := condition():
                return value
        raise self.overdue()

    def holds_in_time(self, condition: Callable[[], object]) -> bool:
        """Like `wait`, where running out of time is an ordinary answer."""
        return any(condition() for _ in self.ticks())

    def call(self, function: Callable[[], T]) -> T:
        """Make a call that cannot be interrupted, on a thread that is abandoned at the deadline."""
        results: list[T] = []
        errors: list[Exception] = []

        def attempt() -> None:
            try:
                results.append(function())
            except Exception as error:
                errors.append(error)

        thread = threading.Thread(target=attempt, name=self.waiting_for, daemon=True)
        thread.start()
        thread.join(self.left)
        if results:
            return results[0]
        raise errors[0] if errors else self.overdue()
