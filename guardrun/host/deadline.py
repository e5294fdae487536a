"""Every wait has a name and an end. `host.loop` has the same for the supervisor's event loop."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Generic, TypeVar

from guardrun.config.units import duration
from guardrun.host.clock import clock
from guardrun.host.threads import threads

T = TypeVar("T")
U = TypeVar("U")
HANG_SECONDS = 10
SECOND_HANG_SECONDS = 2
_hung_calls: list[threading.Event] = []  # each is set if its call returns after all


class Overdue(Exception):
    """Not a TimeoutError: that is an OSError, and would vanish into handlers meant for failed writes."""


class Deadline:
    """A time limit that knows what it is waiting for, and so can say what took too long."""

    def __init__(self, seconds: float, *, waiting_for: str) -> None:
        self.seconds, self.waiting_for = seconds, waiting_for
        self._end = clock.now() + seconds

    @property
    def left(self) -> float:
        return max(0.0, self._end - clock.now())

    def overdue(self) -> Overdue:
        return Overdue(f"gave up after {duration(self.seconds)} of waiting for {self.waiting_for}")

    def pauses(self, longest: float = 0.02) -> Iterator[float]:
        """How long to pause between tries. The pauses grow, and the last one ends at the deadline."""
        pause = 0.0005
        while left := self.left:
            yield min(pause, left)
            pause = min(pause * 1.5, longest)

    def ticks(self, longest_pause: float = 0.02) -> Iterator[None]:
        """Yield at once, and then after each pause."""
        yield
        for pause in self.pauses(longest_pause):
            time.sleep(pause)
            yield

    def wait(self, condition: Callable[[], T | None], longest_pause: float = 0.02) -> T:
        for _ in self.ticks(longest_pause):
            if value := condition():
                return value
        raise self.overdue()

    def holds_in_time(self, condition: Callable[[], object]) -> bool:
        """Like `wait`, where running out of time is an ordinary answer."""
        return any(condition() for _ in self.ticks())

    def comes_in_time(self, wait_up_to: Callable[[float], object]) -> bool:
        """Like `holds_in_time`, for something that can be waited for, such as `Event.wait`."""
        while not wait_up_to(self.left):
            if not self.left:  # or else the process was frozen, which does not count
                return False
        return True

    def call(self, function: Callable[[], T]) -> T:
        """Make a call that cannot be interrupted, on a thread that is abandoned at the deadline."""
        with Call(function) as call:
            self.wait_ended(call)
            return call.result()

    def wait_ended(self, call: "Call[T]") -> None:
        if not self.comes_in_time(call.ended.wait):
            raise self.overdue()

    def side_by_side(self, first: Callable[[], T], second: Callable[[], U]) -> tuple[T, U]:
        """Make two calls that keep to this deadline themselves. If one fails, the other is still awaited."""
        with Call(second) as call:
            try:
                result = first()
            finally:
                has_ended = self.comes_in_time(call.ended.wait)
            if not has_ended:
                raise self.overdue()
            return result, call.result()

    def call_on_files(self, function: Callable[[], T]) -> T:
        """Like `call`, for work that may rightly be long. It is given up early if a mount hangs under it.

        The sign of that is a thread that uses no CPU, so `function` must not wait for a helper.
        """
        with Call(function) as call:
            # One hung mount must not cost each later step the whole patience again.
            is_one_hung = any(not earlier.is_set() for earlier in _hung_calls)
            patience = SECOND_HANG_SECONDS if is_one_hung else HANG_SECONDS
            cpu, busy_at = call.cpu_seconds(), clock.now()
            while not call.ended.wait(min(self.left, patience / 4)):
                if not self.left:
                    raise self.overdue()
                if (used := call.cpu_seconds()) != cpu:
                    cpu, busy_at = used, clock.now()
                elif clock.now() - busy_at >= patience:
                    _hung_calls.append(call.ended)
                    raise Overdue(f"gave up waiting for {self.waiting_for}: a filesystem does not answer")
            return call.result()


class Call(Generic[T]):
    """A function that runs on another thread. If it has not begun by the end of the `with`, it never will."""

    def __init__(self, function: Callable[[], T], on_end: Callable[[], object] = lambda: None) -> None:
        self.ended = threading.Event()
        self._function, self._on_end = function, on_end
        self._is_abandoned = False
        self._cpu_clock: int | None = None
        self._error: BaseException | None = None

    def start(self) -> None:
        threads.start(self._run)

    def __enter__(self) -> "Call[T]":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._is_abandoned = True

    def _run(self) -> None:
        try:
            self._cpu_clock = time.pthread_getcpuclockid(threading.get_ident())
            if not self._is_abandoned:
                self._value = self._function()
        except BaseException as error:
            self._error = error
        self.ended.set()
        self._on_end()

    def cpu_seconds(self) -> float | None:
        with suppress(OSError):  # the thread has just ended
            return None if self._cpu_clock is None else time.clock_gettime(self._cpu_clock)
        return None

    def result(self) -> T:
        if self._error:
            raise self._error
        return self._value
