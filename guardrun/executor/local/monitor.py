"""The sampling loop: takes readings, asks the guards, and passes any breach to the supervisor."""

import os
import signal
import time
from collections.abc import Collection
from contextlib import suppress

from guardrun.config.units import duration
from guardrun.executor.local.monitor_disk import DiskMonitor
from guardrun.executor.local.monitor_jvms import JvmMonitor
from guardrun.executor.local.monitor_memory import MemoryMonitor
from guardrun.executor.local.monitor_output import OutputMonitor
from guardrun.executor.local.monitor_temp import TempMonitor
from guardrun.executor.local.monitor_tests import TestMonitor
from guardrun.executor.local.supervision import Supervision
from guardrun.guards import progress
from guardrun.guards.cpus import crowding
from guardrun.host.clock import clock
from guardrun.host.cpus import CpuWaits, busy_seconds
from guardrun.host.deadline import Deadline
from guardrun.host.disk import Reading
from guardrun.host.identity import Process
from guardrun.host.reaper import reaper
from guardrun.model import Breach, Usage
from guardrun.store.samples import Sample, SampleWriter
from guardrun.words import counted

FIRST_PAUSE = 0.02  # a young job is sampled often, so that its first children are soon in the ledger
LONGEST_PAUSE = 1.0


class Monitor:
    """Watches one turn. It keeps the time limits itself, and has a monitor for each other guard."""

    def __init__(self, supervision: Supervision, disks: list[Reading]) -> None:
        self._supervision, self._claimed = supervision, supervision.claimed
        self._settings = supervision.claimed.settings
        self.disk = DiskMonitor(supervision, disks)
        self.temp = TempMonitor(supervision.claimed.request, disks)
        self.memory = MemoryMonitor(supervision)
        self.jvms = JvmMonitor(supervision.claimed)
        self.tests = TestMonitor(supervision)
        self._output = OutputMonitor(supervision)
        self._frozen_before = clock.frozen_seconds
        self.spinners: set[int] = set()
        self._samples = SampleWriter(supervision.claimed.run)
        self._turn_began: float | None = None
        self._round_began: float | None = None
        self._is_active = self._is_frozen = self._has_dipped = False
        self._pause = LONGEST_PAUSE
        self._cpu = self._cpu_reading = self._sampled_at = self._resumed_at = 0.0
        self._progress = progress.Progress(0, 0)
        self._waits, self._busy_at_start = CpuWaits(), 0.0

    @property
    def _cpus(self) -> Collection[int]:
        return self._claimed.journal.cpus or os.sched_getaffinity(0)

    def count_from_now(self) -> None:
        """A daemon that was kept brings along the CPU time of earlier runs."""
        if self._supervision.tree.has_adopted:
            processes = self._supervision.tree.walk()
            self._cpu_reading += sum(process.cpu_seconds for process in processes)
            self._waits.look(processes, only_from_now=True)

    def begin(self, *, is_round: bool) -> None:
        """A process has been started. Only a round has the time limits; a preflight has its own."""
        now = clock.now()
        self._is_active, self._is_frozen, self._pause = True, False, FIRST_PAUSE
        if is_round:
            self.temp.begin_round()
            if not self._turn_began:
                self._turn_began, self._busy_at_start = now, busy_seconds(self._cpus)
            self._round_began = self._resumed_at = now
            self._progress = progress.Progress(now, self._cpu)
        self._supervision.monitor_wakeup.set()

    def end_time_limits(self) -> None:
        self._round_began = None
        self.tests.end_round()

    def end(self) -> None:
        """The tree is empty."""
        self._is_active = False
        self._count_cpu([])
        self._claimed.live.publish_stopped()

    def without_spinners(self, processes: list[Process]) -> list[Process]:
        return [process for process in processes if process.pid not in self.spinners]

    async def run(self) -> None:
        self.disk.start()
        self.temp.start()
        try:
            while True:
                was_active = self._is_active
                await self._supervision.monitor_wakeup.pause(self._pause if was_active else LONGEST_PAUSE)
                if was_active and self._is_active:
                    await self._sample()
        finally:
            self.disk.end()
            self.temp.end()

    async def _sample(self) -> None:
        supervision, now = self._supervision, clock.now()
        processes = self.without_spinners(supervision.tree.walk())
        self._waits.look(processes)
        cost = clock.now() - now
        cpu_before, sampled_before, self._sampled_at = self._cpu, self._sampled_at, now
        self._count_cpu(processes)
        self.tests.saw(processes)
        self._follow_suspension()
        heard_at = self._output.heard_at(now)
        for breach in (self.disk.check_from_loop(), self._check_time(now, heard_at)):
            if breach:
                supervision.stop(breach)
        for check in (self.memory.check, self.jvms.check):
            if breach := await check(processes):
                supervision.stop(breach)
        if not self._is_active:
            return
        self._claimed.live.publish_readings(
            memory=self.memory.used,
            cpu_share=round((self._cpu - cpu_before) / (now - sampled_before), 3),
            output_at=time.time() - (now - heard_at) if heard_at else None,
            ends_at=time.time() + self.seconds_left(),
            stopping=supervision.breach is not None,
        )
        self._samples.add(Sample(time.time(), self.memory.used, *self.disk.tightest()))
        wanted = min(self._pause * 1.5, self.memory.seconds_to_next_sample, *self._time_limits_left(now))
        self._pause = max(wanted, FIRST_PAUSE, min(10 * cost, LONGEST_PAUSE))

    def _count_cpu(self, processes: list[Process]) -> None:
        reading = reaper.reaped_cpu_seconds + sum(process.cpu_seconds for process in processes)
        if self._supervision.job_cgroup:
            with suppress(OSError):
                reading = self._supervision.job_cgroup.cpu_seconds()
        if reading >= self._cpu_reading or self._has_dipped:
            self._cpu += max(0, reading - self._cpu_reading)
            self._cpu_reading, self._has_dipped = reading, False
        else:
            # A zombie's time is missing until its parent waits. If it stays missing, nobody ever will.
            self._has_dipped = True

    def _follow_suspension(self) -> None:
        supervision = self._supervision
        if supervision.is_suspended and not self._is_frozen and self._round_began and not supervision.breach:
            supervision.tree.freeze(Deadline(2, waiting_for="the job to be suspended"))
            self._is_frozen = True
        elif self._is_frozen and not supervision.is_suspended:
            supervision.tree.signal_all(signal.SIGCONT)
            self._is_frozen, self._resumed_at = False, clock.now()

    def check_turn(self) -> Breach | None:
        seconds = clock.now() - self._turn_began if self._turn_began else 0
        timed_out = progress.check_timeout(seconds, self._settings)
        return timed_out or progress.check_until(time.time(), self._claimed.request.until)

    def _check_time(self, now: float, heard_at: float) -> Breach | None:
        if self._round_began is None:
            return None
        settings = self._settings
        breach = self.check_turn() or progress.check_round_timeout(now - self._round_began, settings)
        if breach or self._is_frozen:
            return breach
        heard_at = max(heard_at, self._resumed_at)
        if settings.stall:
            self._progress = progress.advance(self._progress, now, self._cpu, heard_at, settings.stall)
            breach = progress.check_stall(self._progress, now, settings.stall)
        return breach or progress.check_silence(heard_at, now, settings.silence)

    def seconds_left(self) -> float:
        by_timeout = self._settings.timeout - (clock.now() - self._turn_began if self._turn_began else 0)
        until = self._claimed.request.until
        return min(by_timeout, until - time.time()) if until else by_timeout

    def _time_limits_left(self, now: float) -> list[float]:
        settings = self._settings
        if self._round_began is None:
            return []
        left = [self.seconds_left(), *(limit / 4 for limit in (settings.stall, settings.silence) if limit)]
        if settings.round_timeout:
            left.append(self._round_began + settings.round_timeout - now)
        return left

    def record_usage(self) -> None:
        claimed, log = self._claimed, self._supervision.output.log
        self._samples.add(Sample(time.time(), self.memory.used or None, *self.disk.tightest()))
        self._samples.flush()
        if kills := self.memory.kills_in_run():
            claimed.note(f"The kernel made {counted(kills, 'OOM kill')} around the job while it ran.")
        if frozen := round(clock.frozen_seconds - self._frozen_before):
            claimed.note(f"The run was frozen for {duration(frozen)}, which no time limit counted.")
        usage = Usage(self.memory.peak, round(self._cpu, 2), self.disk.use(), kills, log.written, log.dropped)
        processes = claimed.record.processes._replace(recorded=self._supervision.tree.recorded)
        claimed.usage_measured(usage._replace(cpu_wait_seconds=round(self._waits.seconds, 2)))
        claimed.processes_counted(processes)

    def note_crowding(self) -> None:
        if self._turn_began and not self._claimed.request.spinners:
            by_others = busy_seconds(self._cpus) - self._busy_at_start - self._cpu
            if note := crowding(
                self._waits.seconds, by_others, clock.now() - self._turn_began, len(self._cpus)
            ):
                self._claimed.note(note)
