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


async def off_loop_unless(
    is_moot: Callable[[], object], wakeup: Wakeup, deadline: Deadline, function: Callable[[], T]
) -> T | None:
    """Like `off_loop`, but the call is also abandoned, for None, when a wake-up finds it moot."""
    result = None

    async def give_way() -> None:
        while not is_moot():
            await wakeup.pause(deadline.seconds)
        tasks.cancel_scope.cancel()

    try:
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(give_way)
            result = await off_loop(deadline, function)
            tasks.cancel_scope.cancel()
    except ExceptionGroup as group:
        raise group.exceptions[0] from None
    return result
