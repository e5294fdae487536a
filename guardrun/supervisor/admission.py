"""A run's wait for its turn. The scheduler decides; this takes the lock, and says what is going on."""

import asyncio
import time
from contextlib import suppress
from functools import partial

from guardrun.ending import housekeeping
from guardrun.errors import Refusal, explain
from guardrun.executor.local.build_daemon import end_idle_daemons
from guardrun.executor.local.sources import read_while_waiting
from guardrun.executor.local.supervision import Supervision
from guardrun.host import disk, moments
from guardrun.host.deadline import Deadline, Overdue
from guardrun.host.identity import is_suspended
from guardrun.host.lock import HeavyLock
from guardrun.host.loop import off_loop, off_loop_unless
from guardrun.host.reaper import Child, reaper
from guardrun.model import Wait, WaitKind
from guardrun.scheduler import wording
from guardrun.scheduler.decision import (
    Decision,
    Refuse,
    Start,
    decide,
    decide_without_deadline,
    expired,
    seconds_left,
)
from guardrun.scheduler.estimates import Estimates
from guardrun.scheduler.reading import Entry, Reading, Unreadable
from guardrun.scheduler.wording import describe
from guardrun.store import holds
from guardrun.store.phase import Answer, Event
from guardrun.store.run import Run
from guardrun.store.ticket import Ticket
from guardrun.words import counted

RECHECK_SECONDS = 1.0  # for what wakes nobody: memory, and the death or suspension of another run
GIVE_WAY_SECONDS = 0.03  # every waiter wakes when a turn ends, and the first in line needs the CPU
ATTEMPT_SECONDS = 60
SOURCE_SECONDS = 15


class Admission:
    """Asks the scheduler again and again, until the run has its turn or gives up."""

    def __init__(self, supervision: Supervision) -> None:
        self._supervision = supervision
        self._claimed = claimed = supervision.claimed
        self._queue = claimed.queue
        ticket = self._queue.ticket(claimed.run.id) or Ticket.of(claimed.request, moments.now())
        self._entry = Entry(claimed.run.id, claimed.request, ticket)
        self._wait: Wait | None = None
        self._has_waited = False
        self._seconds_left = 0.0
        self._recovery: tuple[Run, Child] | None = None
        self._recovery_tried_at: dict[str, float] = {}
        self.readings: list[disk.Reading] = []  # of the disks, when the run was admitted

    async def wait_admitted(self) -> bool:
        """False if the run has a reason to end, or is a submitted one that waits on without a process."""
        supervision = self._supervision
        try:
            while not supervision.breach:
                decision = await off_loop(Deadline(ATTEMPT_SECONDS, waiting_for="the queue"), self._attempt)
                if isinstance(decision, Start):
                    return True
                if isinstance(decision, Refuse):
                    supervision.stop(decision.breach)
                elif decision.is_own and self._claimed.answer_to(Event.STOOD_ASIDE) is Answer.REQUEUE:
                    return False
                else:
                    is_first_wait = not self._has_waited
                    self._announce(decision)
                    if is_first_wait:
                        await self._note_source()
                        continue  # that may have swallowed a wake-up
                    await supervision.wakeup.pause(min(self._seconds_left, RECHECK_SECONDS))
                    if decision.place and decision.place > 1:
                        await asyncio.sleep(GIVE_WAY_SECONDS)
            return False
        finally:
            self._announce(None)

    async def _note_source(self) -> None:
        """Only a run that has to wait needs this, to tell later whether its checkout changed meanwhile."""
        claimed, supervision = self._claimed, self._supervision
        if claimed.record.source is None and not claimed.request.submitted:
            read = partial(read_while_waiting, claimed, supervision.caller.environment)
            with suppress(Overdue):
                deadline = Deadline(SOURCE_SECONDS, waiting_for="git status")
                await off_loop_unless(lambda: supervision.breach, supervision.wakeup, deadline, read)

    def _announce(self, wait: Wait | None) -> None:
        sentence = describe(wait) if wait else None
        self._claimed.live.publish_wait(wait, sentence, time.time() + self._seconds_left if wait else None)
        self._supervision.announcer.waiting(self._entry.id, wait, self._seconds_left)
        if wait and not self._has_waited:
            self._claimed.events.note("waiting", what=sentence)
            self._has_waited = True

    def _attempt(self) -> Decision:
        self._queue.restore(self._claimed.run)
        reading = Reading(self._queue, self._supervision.enclosure.headroom)
        self._seconds_left = seconds_left(self._entry, reading)
        decision = self._decide(reading)
        if isinstance(decision, Wait) and decision.kind is WaitKind.MEMORY:
            with suppress(OSError, Overdue):
                end_idle_daemons(self._claimed.store)
        if isinstance(decision, Wait) and self._seconds_left <= 0:
            decision = Refuse(expired(self._entry, reading, describe(decision)))
        if self._supervision.lock and not _keeps_lock(decision):
            self._supervision.lock.release()
        self._mark_place(decision if isinstance(decision, Wait) else None)
        return decision

    def _decide(self, reading: Reading) -> Decision:
        supervision, entry = self._supervision, self._entry
        if wait := self._wait_for_recovery():
            return wait
        if supervision.is_suspended or is_suspended(supervision.keeper):
            return Wait(WaitKind.SUSPENDED)
        if supervision.lock:
            reading.assume_lock(supervision.lock.path, is_free=False)
        decision = decide_without_deadline(entry, reading, is_arriving=not self._has_waited)
        has_lock = _is_next_for_lock(decision) and supervision.lock and self._take(supervision.lock)
        if has_lock or isinstance(decision, Start):
            decision = self._take_turn(reading)
        if isinstance(decision, Wait):
            return self._in_full(decision, reading)
        return decision

    def _take(self, lock: HeavyLock) -> bool:
        """Take the flock, or else stand in the kernel's queue for it."""
        while lock.take(on_free=self._supervision.wakeup_pipe.wake):
            if not lock.reopen_if_replaced():
                return True
        return False

    def _take_turn(self, earlier: Reading) -> Decision:
        """Decide once more, now that no other run can, and mark the run as running."""
        entry, store = self._entry, self._claimed.store
        disks = earlier.disks(entry.request)  # outside the mutex, since a mount can hang
        try:
            with store.admission_mutex(RECHECK_SECONDS):
                reading = earlier.again()
                reading.assume_lock(entry.request.settings.lock_file, is_free=True)
                if not isinstance(decision := decide(entry, reading), Start):
                    return decision
                self._queue.mark_running(entry.id)
                if reading.patience_used(entry.ticket) >= entry.ticket.patience:
                    holds.renew_patience(store, entry.ticket.patience_key, reading.now)
        except (Overdue, OSError) as error:
            return Wait(WaitKind.READING, f"the queue ({explain(error)})")
        assert not isinstance(disks, Unreadable), "such a run does not start"
        self.readings = disks
        for watched, sample in disks:
            if entry.request.submitted:
                holds.lift_disk_holds(store, watched.mount, sample.free)
        return decision

    def _in_full(self, wait: Wait, reading: Reading) -> Wait:
        """With what only a waiting run has the time for: who else holds the lock, and an estimate."""
        if wait.kind is WaitKind.LOCK and not wait.detail:
            lock_file = self._entry.request.settings.lock_file
            reading = reading.again()
            holder = reading.lock_holder(lock_file)
            if holder is None and wait.place == 1:
                holder = wording.unseen_holder(lock_file)
                reading.assume_lock(lock_file, is_free=False)
            wait = wait._replace(detail=holder or "")
        return Estimates(reading).added_to(wait, self._entry)

    def _mark_place(self, wait: Wait | None) -> None:
        """Stand aside for a wait of its own, and join the line again after it."""
        own = wait._replace(starts_in=None) if wait and wait.is_own else None
        if own and own != self._wait:
            self._queue.stand_aside(self._entry.id, own)
        elif not own and (self._wait or not self._has_waited):  # at first, the daemon may have left a marker
            self._queue.rejoin(self._entry.id)
        if (own is None) != (self._wait is None):
            self._queue.wake_all()
        self._wait = own

    def _wait_for_recovery(self) -> Wait | None:
        """A dead run's job may still be going, so that run is recovered before this one starts.

        The process that does it is a child of this one, and has to be gone before the job's tree is watched.
        """
        store = self._claimed.store
        if self._recovery:
            run, child = self._recovery
            if reaper.poll(child) is None:
                return Wait(WaitKind.RECOVERY, behind=run.id)
            self._recovery = None
            self._say_recovered(run)
        for run in map(store.run, self._queue.watched()):
            tried_at = self._recovery_tried_at.get(run.id, -housekeeping.RETRY_SECONDS)
            request = self._queue.request(run.id)
            if request and request.is_remote:  # it holds nothing here
                continue
            if not run.is_alive() and time.monotonic() - tried_at >= housekeeping.RETRY_SECONDS:
                self._recovery_tried_at[run.id] = time.monotonic()
                with suppress(OSError):  # until it is recovered, it keeps what it has reserved
                    self._recovery = run, housekeeping.start_recovery(store, run)
                    return Wait(WaitKind.RECOVERY, behind=run.id)
        return None

    def _say_recovered(self, run: Run) -> None:
        with suppress(Refusal):
            if (record := run.record()).outcome:
                reaped = f"{counted(record.processes.reaped, 'process')} reaped"
                self._supervision.announcer.say(f"Recovered run {run.id}, whose watchers had died: {reaped}.")


def _keeps_lock(decision: Decision) -> bool:
    """Whether the run keeps the flock, or its place in the kernel's queue for it."""
    if not isinstance(decision, Wait):
        return True
    return _is_next_for_lock(decision) or decision.kind is WaitKind.RECOVERY


def _is_next_for_lock(decision: Decision) -> bool:
    return isinstance(decision, Wait) and decision.kind is WaitKind.LOCK and decision.place == 1
