"""Deadlines on the supervisor's event loop."""

from collections.abc import Callable
from typing import TypeVar

import anyio
import anyio.to_thread

from guardrun.host.deadline import Deadline

T = TypeVar("T")


async def off_loop(deadline: Deadline, function: Callable[[], T]) -> T:
    """Make a blocking call on a thread, which is abandoned at the deadline."""
    with anyio.move_on_after(deadline.left):
        return await anyio.to_thread.run_sync(function, abandon_on_cancel=True)
    raise deadline.overdue()


class Wakeup:
    """Ends one task's pause early. A wake-up that comes between two pauses is kept for the second."""

    def __init__(self) -> None:
        self._event = anyio.Event()

    def set(self) -> None:
        self._event.set()

    async def pause(self, seconds: float) -> None:
        with anyio.move_on_after(seconds):
            await self._event.wait()
        if self._event.is_set():
            self._event = anyio.Event()
