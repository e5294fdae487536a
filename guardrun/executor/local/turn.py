"""An admitted run's turn: what comes before the job, and then its rounds."""

import os
import shlex
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from guardrun.checkout import caches
from guardrun.checkout.workspaces import CHECK_OUT_SECONDS
from guardrun.config.units import duration
from guardrun.errors import Refusal, explain
from guardrun.executor.local.channel import Message
from guardrun.executor.local.environment import injections, job_environment, remove_private_tmp
from guardrun.executor.local.execution import Execution
from guardrun.executor.local.job import Job, job_of_round
from guardrun.executor.local.monitor import Monitor
from guardrun.executor.local.observing import REPORT_SECONDS, Witness
from guardrun.executor.local.rounds import Rounds
from guardrun.executor.local.sources import RoundSources
from guardrun.executor.local.supervision import Supervision
from guardrun.experiments.steps import Step
from guardrun.host.deadline import Deadline, Overdue
from guardrun.host.disk import Reading
from guardrun.host.loop import Tasks, off_loop, off_loop_unless
from guardrun.host.secrets import Secrets
from guardrun.model import Breach, Ending, JobExit, Reason, Verdict
from guardrun.results import reports
from guardrun.results.kept_files import find_artifacts
from guardrun.scheduler.decision import past_until
from guardrun.store.neighbours import meet_neighbours
from guardrun.store.nesting import enclosing_ids
from guardrun.store.round_start import note_round_start
from guardrun.words import shortened

T = TypeVar("T")

PREFLIGHT_SECONDS = 60
PREPARATION_SECONDS = 120
SAVE_SECONDS = 60
CLOSING_SECONDS = 360


def _unprepared(cause: str, remedy: str = "") -> Breach:
    return Breach(Reason.PREFLIGHT_FAILED, cause, remedy)


class _UnlessStopped(Deadline):
    """It also runs out once the run must stop, so that a step that is abandoned starts no more git."""

    def __init__(self, supervision: Supervision) -> None:
        super().__init__(CHECK_OUT_SECONDS, waiting_for="the snapshot to be checked out")
        self._supervision = supervision

    @property
    def left(self) -> float:
        return 0.0 if self._supervision.breach else super().left


class Turn:
    """All that happens between a run's admission and its finish."""

    def __init__(self, supervision: Supervision, disks: list[Reading]) -> None:
        self._supervision, self._claimed = supervision, supervision.claimed
        self._asked = supervision.claimed.asked
        self._sources = RoundSources(supervision.claimed)
        self.monitor = Monitor(supervision, disks)
        self._rounds = Rounds(supervision.claimed)
        self._job: Job | None = None  # of the present round

    async def take(self) -> Ending:
        """Play the experiment's steps, until it has no more or one cannot be played."""
        async with Tasks() as self._tasks:
            self._tasks.start_soon(self.monitor.run)
            self._tasks.start_soon(self.monitor.tests.run)
            breach = await self._prepared(self._begin)
            while not breach and (step := await self._think(self._rounds.next_step)):
                breach = await self._play(step)
        if self._supervision.tree.has_adopted and not self._rounds.has_begun:
            await self._execution().stop(breach and breach._replace(reason=None))
        self.monitor.record_usage()
        if not self._rounds.has_begun:
            self._claimed.stopped_by(breach)
        ending = await self._think(partial(self._rounds.conclude, breach))
        if ending.verdict is Verdict.FAIL or (ending.reason and ending.reason.is_hang):
            self.monitor.note_crowding()
        return ending

    async def _think(self, question: Callable[[], T]) -> T:
        """Off the loop, since an experiment may load large tables."""
        return await off_loop(Deadline(REPORT_SECONDS, waiting_for="the experiment"), question)

    def seconds_left(self) -> float:
        return self.monitor.seconds_left()

    async def _prepared(
        self,
        step: Callable[[], Breach | None],
        seconds: float = PREPARATION_SECONDS,
        *,
        may_abandon: bool = False,
    ) -> Breach | None:
        supervision, deadline = self._supervision, Deadline(seconds, waiting_for="the preparations")
        try:
            breach = await off_loop_unless(
                lambda: may_abandon and supervision.breach, supervision.wakeup, deadline, step
            )
        except (OSError, Overdue, Refusal) as error:
            breach = _unprepared(explain(error).rstrip("."))
        return supervision.breach or breach

    def _begin(self) -> None:
        claimed, settings = self._claimed, self._claimed.settings
        temp_name = f"guardrun-{claimed.run.id}-{os.urandom(4).hex()}"
        private_tmp = Path(self._asked.temp_dir or "/tmp", temp_name) if settings.private_tmp else None
        cgroup = self._supervision.job_cgroup
        claimed.admitted(private_tmp, cgroup.path if cgroup else None)
        claimed.events.note("admitted")
        if settings.cpus:
            claimed.take_cpus(settings.cpus)
        if self._asked.submitted and not self._asked.snapshot:  # they may have changed while it waited
            claimed.secrets_found(Secrets.in_env_files(self._asked.checkout))
        meet_neighbours(claimed.queue, claimed.run, self._asked)
        if private_tmp:
            private_tmp.mkdir(0o700)
        injected = injections(settings, claimed.run, private_tmp)
        claimed.turn_began(self._supervision.caller.environment, injected)

    async def _prepare_round(self, step: Step) -> Breach | None:
        is_new_place = self._sources.is_new_place(step)
        if is_new_place and (self._asked.snapshot or self._asked.settings.preflight or self._asked.fresh):
            # These can take long, and `status` must show the run as running.
            self._tasks.start_soon(self._save)
        if breach := await self._checked_out(partial(self._sources.put_in_place, step)):
            return breach
        if is_new_place and (breach := await self._preflight()):
            return breach
        if self._asked.fresh and (breach := await self._freshen()):
            return breach
        return await self._prepared(partial(self._make_job, step), may_abandon=True)

    def _make_job(self, step: Step) -> None:
        self._sources.forget_old_results()
        number, selection = len(self._rounds.played) + 1, self._rounds.selection_of(step)
        for_daemon = self._supervision.build_daemon.take()
        self.monitor.count_from_now()
        self._job = job_of_round(self._claimed, self._sources, step, number, selection, for_daemon)
        request = self._claimed.request
        existing = {**reports.named_by_setting(request).files, **find_artifacts(request)}
        note_round_start(self._claimed.run, existing.values())

    async def _checked_out(self, step: Callable[[Deadline], Breach | None]) -> Breach | None:
        deadline = _UnlessStopped(self._supervision)
        breach = await self._prepared(partial(step, deadline), CHECK_OUT_SECONDS + 10, may_abandon=True)
        if breach and not self._supervision.tree.is_empty():  # git is still writing
            await self._execution().stop(breach._replace(reason=None))
        if breach and breach.reason is Reason.DISK_FLOOR:
            self.monitor.disk.hold_back_the_queue()
        return breach

    def _execution(self) -> Execution:
        return Execution(self._supervision, self.monitor, self._claimed.request.cwd)

    async def _preflight(self) -> Breach | None:
        if not (command := self._claimed.settings.preflight):
            return None
        execution = self._execution()
        claimed = self._claimed
        environment = job_environment(
            self._sources.other_checkouts.environment(), claimed.run.id, claimed.record.injected
        )
        not_started = await execution.start(command, environment, is_round=False)
        ended = await execution.wait_ended(PREFLIGHT_SECONDS)
        await execution.stop(self._supervision.breach)
        if self._supervision.breach or (ended and ended.status == 0):
            return self._supervision.breach
        if not_started:
            problem = f"could not start ({not_started.cause})"
        elif ended:
            problem = f"exited with {ended.status}"
        else:
            problem = f"did not end within {duration(PREFLIGHT_SECONDS)}"
        shown = command[2] if command[:2] == ("sh", "-c") else shlex.join(command)
        return _unprepared(f"the preflight `{shown[:200]}` {problem}", "Its output is in the run's log")

    async def _freshen(self) -> Breach | None:
        breach = await self._prepared(self._clear_caches, caches.CLEAN_SECONDS, may_abandon=True)
        if breach and breach is self._supervision.breach:
            self._claimed.note("A cache may be half deleted. `guardrun clean --apply` deletes the rest.")
        return breach

    def _clear_caches(self) -> Breach | None:
        claimed, checkout = self._claimed, self._claimed.request.checkout
        caches.check_caches(claimed.settings, checkout, claimed.environment)
        spared = [claimed.run.id, *enclosing_ids(claimed.queue, claimed.asked)]
        found = caches.clean(
            claimed.queue, claimed.settings.caches, claimed.environment, apply=True, spared_runs=spared
        )
        for cache in found:
            if cache.spared:
                claimed.note(f"With --fresh, {caches.what_was_spared(cache)}.")
        claimed.caches_removed(cache.path for cache in found if cache.removed)
        if kept := next((cache for cache in found if cache.kept_because), None):
            cause = f"--fresh could not clear {kept.path}: {kept.kept_because}"
            return _unprepared(cause, "Run again once that has changed")
        return None

    def _out_of_time(self) -> Breach | None:
        if not self._rounds.has_begun and self._asked.until and time.time() >= self._asked.until:
            return past_until(self._asked.until, "its preparations")
        return self.monitor.check_turn()

    async def _play(self, step: Step) -> Breach | None:
        supervision, claimed, number = self._supervision, self._claimed, len(self._rounds.played) + 1
        supervision.forget_tests_breaches()
        if step.title:
            claimed.live.publish_round(shortened(claimed.secrets.masked(step.title), 100))
        if breach := supervision.breach or await self._prepare_round(step) or self._out_of_time():
            return breach
        claimed.round_began(number, step.role, is_cold=self._sources.is_cold)
        self.monitor.memory.begin_round()
        assert self._job
        self.monitor.tests.begin_round(self._job.selection, self._sources.other_checkouts)
        execution = self._execution()
        if breach := await execution.start(self._job.command, self._job.environment, is_round=True):
            claimed.round_did_not_start(breach)
            await execution.stop(breach)
            return breach
        assert execution.child
        supervision.channel.send(Message.JOB_STARTED)
        claimed.events.note("job_started", pid=execution.child.pid, round=number)
        claimed.job_started(execution.child.pid)
        self._tasks.start_soon(self._save)

        # The monitor enforces the real limits. This one holds even if the monitor has failed.
        await execution.wait_ended(claimed.settings.timeout + 30)
        if not execution.child.exit and (late := self.monitor.check_turn()):
            supervision.stop(late)
        await execution.journal_ending()
        if claimed.settings.keep_daemon and not claimed.journal.breach:
            await self._prepared(supervision.build_daemon.release)
        await execution.stop(claimed.journal.breach)
        await self._close(step, execution.child.exit)
        return None

    async def _save(self) -> None:
        with suppress(Overdue):
            await off_loop(Deadline(SAVE_SECONDS, waiting_for="the record to be saved"), self._claimed.save)

    async def _close(self, step: Step, job: JobExit | None) -> None:
        supervision, claimed = self._supervision, self._claimed
        if claimed.journal.breach:
            claimed.stopped_job_exited(job or JobExit())
            if claimed.journal.breach.reason is Reason.DISK_FLOOR:
                self.monitor.disk.hold_back_the_queue()
        deadline = Deadline(CLOSING_SECONDS, waiting_for="the round to be judged")
        witness = Witness(
            self.monitor.tests.hearing, [*self.monitor.jvms.crash_logs], None, self._let_the_next_start
        )
        ending = await off_loop(deadline, partial(self._rounds.close_round, step, witness))
        if step.title:
            await self._save()
            supervision.announcer.say(f"{claimed.secrets.masked(step.title)}: verdict={ending.verdict}")
        if remaining := claimed.record.processes.remaining:
            supervision.stop(_unprepared(f"process {remaining[0].pid} of the last round could not be killed"))

    def _let_the_next_start(self) -> None:
        """The next run need not wait for the last look at the source, unless exact_head is set."""
        claimed = self._claimed
        if claimed.record.source and not claimed.request.has_rounds and not claimed.settings.exact_head:
            remove_private_tmp(claimed)
            claimed.give_up_turn()
            if self._supervision.lock:
                self._supervision.lock.release()
            claimed.queue.wake_all()
