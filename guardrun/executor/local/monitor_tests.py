"""Follows a round's tests: publishes them for `status`, and holds them to test_timeout and fail_fast."""

import asyncio
import json
import sys
import time
from contextlib import suppress
from functools import partial

from guardrun.config.units import KIB
from guardrun.executor.local.supervision import Supervision
from guardrun.guards.progress import check_tests
from guardrun.host.clock import clock
from guardrun.host.deadline import Deadline, Overdue
from guardrun.host.identity import Process
from guardrun.host.loop import off_loop
from guardrun.model import Breach
from guardrun.results.hearing import Hearing
from guardrun.results.reports import ReportsSoFar
from guardrun.store.neighbours import neighbours_of
from guardrun.store.round_start import round_start
from guardrun.store.run import job_events_file
from guardrun.tools import all_tools
from guardrun.tools.selection import Selection
from guardrun.tools.tool import Watcher

SHORTEST_PAUSE, LONGEST_PAUSE = 0.2, 0.7  # it grows while no event comes
BYTES_AT_ONCE = 64 * KIB
# While events are parsed, each system call of the other guards waits this long for the GIL: by default, 5 ms.
THREAD_SWITCH_SECONDS = 0.0002
LOOK_SECONDS = 30


class TestMonitor:
    """A task of its own, so that no stream of events holds up the other guards."""

    def __init__(self, supervision: Supervision) -> None:
        self._supervision, self._claimed = supervision, supervision.claimed
        self._processes: list[Process] | None = None
        self._is_listening, self._pause, self._size = False, SHORTEST_PAUSE, 0
        self.hearing: Hearing | None = None

    def begin_round(self, selection: Selection | None, others: Watcher) -> None:
        claimed = self._claimed
        self._file = job_events_file(claimed.run, claimed.journal.round)
        self.hearing, self._is_listening = Hearing(self._file, selection, clock.now), True
        self._pause, self._size = SHORTEST_PAUSE, 0
        self._reports = ReportsSoFar(claimed.request, round_start(claimed.run))
        tools = all_tools() if claimed.settings.probes else []
        self._watchers = [others, *filter(None, (tool.watcher(claimed.environment) for tool in tools))]
        claimed.live.publish_tests(None)

    def end_round(self) -> None:
        if self._is_listening and self.hearing:
            self.hearing.note_stop()
        self._is_listening = False

    def saw(self, processes: list[Process]) -> None:
        self._processes = processes

    async def run(self) -> None:
        sys.setswitchinterval(THREAD_SWITCH_SECONDS)
        while True:
            await asyncio.sleep(self._pause)
            if self._is_listening and (hearing := self.hearing):
                with suppress(Overdue, OSError):  # the next look tries again
                    look = partial(self._look, hearing)
                    breach = await off_loop(Deadline(LOOK_SECONDS, waiting_for="the job's events"), look)
                    if breach and self._is_listening and hearing is self.hearing:
                        self._supervision.stop(breach)

    def _look(self, hearing: Hearing) -> Breach | None:
        claimed, settings = self._claimed, self._claimed.settings
        self._tell_of_processes()
        size, ends_at = self._file.stat().st_size, time.monotonic() + 2 * SHORTEST_PAUSE
        if not self._is_listening:  # asked after the size, so that nothing from after a stop is read
            return None
        is_behind = True
        while is_behind and self._is_listening and time.monotonic() < ends_at:
            is_behind = hearing.catch_up(size, BYTES_AT_ONCE)
        is_silent, self._size = size == self._size and not is_behind, size
        self._pause = min(1.1 * self._pause, LONGEST_PAUSE) if is_silent else SHORTEST_PAUSE
        if self._supervision.is_suspended:
            hearing.restart_clocks()
        so_far, first_failure = hearing.so_far(), hearing.first_failure
        if so_far is None and claimed.record.jvms:
            so_far = self._reports.read(neighbours_of(claimed.queue, claimed.run))
            first_failure = so_far.failures[0].test if so_far and so_far.failures else None
        claimed.live.publish_tests(so_far)
        # While some events are unread, a test may only seem to be running.
        late = hearing.running_for(settings.test_timeout) if settings.test_timeout and not is_behind else {}
        return check_tests(late, first_failure, settings)

    def _tell_of_processes(self) -> None:
        """Of what no probe sees. The events go through the file, so that recovery has them too."""
        processes, self._processes = self._processes, None
        if processes is None:
            return
        if events := [event for watcher in self._watchers for event in watcher.events(processes)]:
            with open(self._file, "ab", 0) as file:
                file.write("".join(f"{json.dumps(event)}\n" for event in events).encode())
