"""The supervisor's event loop, and deadlines on it."""

import asyncio
import os
from collections.abc import Callable, Coroutine
from contextlib import closing, suppress
from typing import Any, TypeVar

from guardrun.host.clock import clock
from guardrun.host.deadline import Call, Deadline

T = TypeVar("T")


class _Loop(asyncio.SelectorEventLoop):
    """asyncio's loop on guardrun's clock, and woken by an eventfd: sandboxes refuse calls on its sockets."""

    def __init__(self) -> None:
        # It is never closed, since an abandoned thread may yet write to it.
        self._wakeup = os.eventfd(0, os.EFD_CLOEXEC | os.EFD_NONBLOCK)
        super().__init__()
        self.add_reader(self._wakeup, os.eventfd_read, self._wakeup)

    def time(self) -> float:
        return clock.now()

    def _write_to_self(self) -> None:
        os.eventfd_write(self._wakeup, 1)

    def _make_self_pipe(self) -> None:
        pass

    def _close_self_pipe(self) -> None:
        pass


def run_loop(main: Callable[[], Coroutine[Any, Any, None]]) -> None:
    with closing(_Loop()) as loop:
        loop.run_until_complete(main())


class Tasks(asyncio.TaskGroup):
    """Tasks that go on beside a block, and are cancelled when that ends. If one fails, so does the block."""

    def __init__(self) -> None:
        super().__init__()
        self._started: list[asyncio.Task[object]] = []

    def start_soon(self, function: Callable[..., Coroutine[Any, Any, object]], *arguments: object) -> None:
        self._started.append(self.create_task(function(*arguments)))

    async def __aexit__(self, *exception: Any) -> None:
        for task in self._started:
            task.cancel()
        await super().__aexit__(*exception)


async def readable(descriptor: int) -> None:
    loop, ready = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(descriptor, ready.set)
    try:
        await ready.wait()
    finally:
        loop.remove_reader(descriptor)


async def _comes_within(seconds: float, event: asyncio.Event) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(max(seconds, 0)):
            return await event.wait()
    return False


async def off_loop(deadline: Deadline, function: Callable[[], T]) -> T:
    """Make a blocking call on a thread, which is abandoned at the deadline."""
    loop, ended = asyncio.get_running_loop(), asyncio.Event()

    def tell_loop() -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(ended.set)

    # Not asyncio's own threads, which are started when they are needed.
    with Call(function, tell_loop) as call:
        if await _comes_within(deadline.left, ended):
            return call.result()
    raise deadline.overdue()


class Wakeup:
    """Ends one task's pause early. A wake-up that comes between two pauses is kept for the second."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def set(self) -> None:
        self._event.set()

    async def pause(self, seconds: float) -> None:
        await asyncio.sleep(0)  # the others get their turn, even if it is woken already
        await _comes_within(seconds, self._event)
        self._event.clear()


async def off_loop_unless(
    is_moot: Callable[[], object], wakeup: Wakeup, deadline: Deadline, function: Callable[[], T]
) -> T | None:
    """Like `off_loop`, but the call is also abandoned, for None, when a wake-up finds it moot."""

    async def give_way() -> None:
        while not is_moot():
            await wakeup.pause(deadline.seconds)

    call, waiting = asyncio.create_task(off_loop(deadline, function)), asyncio.create_task(give_way())
    try:
        await asyncio.wait((call, waiting), return_when=asyncio.FIRST_COMPLETED)
        return call.result() if call.done() else None
    finally:
        call.cancel()
        waiting.cancel()
