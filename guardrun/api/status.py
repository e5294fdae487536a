"""The unfinished runs and the machine around them. No finished run is opened."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from guardrun.api import history
from guardrun.api.context import Context
from guardrun.guards.memory import Headroom
from guardrun.host import disk
from guardrun.host.lock import other_account_using
from guardrun.model import Failure, Record, RunningTest, State, Tests, Wait, WaitKind, timestamp
from guardrun.scheduler import wording
from guardrun.scheduler.decision import Decision, decide
from guardrun.scheduler.estimates import Estimates
from guardrun.scheduler.reading import Entry, Reading, Unreadable
from guardrun.scheduler.wording import describe
from guardrun.store import presence
from guardrun.store.kept_daemons import KeptDaemon, kept_daemons
from guardrun.store.phase import Phase, phase_of
from guardrun.store.queue import Queue
from guardrun.store.request import Request, lasting_variables
from guardrun.store.run import Damaged, Missing, Run

CHECKED_SOURCES = 20


class Live(NamedTuple):
    """What an unfinished run is doing now. None is what is not known."""

    watched: bool  # False for a run without a keeper: one that is far back in line, or dead
    waiting_for: str | None = None  # `waiting`, as a sentence
    seconds_left: float | None = None  # until its timeout, or while it waits until it gives up
    memory: int | None = None
    cpu_share: float | None = None
    seconds_since_output: float | None = None
    waiting: Wait | None = None
    expected_seconds: float | None = None  # its whole duration, going by the same job's earlier runs
    round: str | None = None  # which of several, and what it is for
    source_changed: tuple[str, ...] = ()  # the first files whose change has cost a queued run its verdict
    # The rest is about the present round, and known only if its runner is heard.
    phase: str | None = None
    tests: Tests | None = None
    failures: tuple[Failure, ...] = ()
    running: tuple[RunningTest, ...] = ()
    planned: int | None = None


class Unfinished(NamedTuple):
    record: Record
    live: Live


class Room(NamedTuple):
    """The free disk space and memory, beside their floors."""

    disks: list[disk.Reading]
    memory: Headroom | None
    memory_floor: int
    problems: list[str]


class Status(NamedTuple):
    """What `guardrun status` shows."""

    as_of: str
    running: list[Unfinished]
    queued: list[Unfinished]
    lock_file: Path
    lock_holder: str | None
    other_account: str | None  # one that uses the same lock, and whose queue cannot be seen
    daemon_running: bool
    paused: list[str]
    room: Room
    damaged: list[str]
    not_listed: int = 0  # queued runs
    kept_daemons: Sequence[KeptDaemon] = ()


class Observer:
    """Tells what unfinished runs are doing, all from one reading of the queue."""

    def __init__(self, queue: Queue) -> None:
        self.reading = Reading(queue)
        self._queue, self._estimates = queue, Estimates(self.reading)
        self._has_daemon = presence.is_running(queue.store)

    def live(self, run: Run, record: Record) -> Live:
        entry, is_watched = self.reading.entry(run.id), run.is_alive()
        live = Live(
            is_watched, expected_seconds=self._estimates.expected_seconds(entry.ticket) if entry else None
        )
        if not is_watched:
            wait = self._wait_of_unwatched(run, record, entry)
            return live._replace(waiting=wait, waiting_for=describe(wait) if wait else "its turn")
        if not (status := run.live_status()):
            return live
        now, so_far = time.time(), run.tests_so_far() if record.state is State.RUNNING else None
        return live._replace(
            **(so_far._asdict() if so_far else {}),
            round=status.round,
            waiting=status.waiting,
            waiting_for=status.waiting_for,
            seconds_left=status.ends_at and round(max(0, status.ends_at - now), 1),
            memory=status.memory,
            cpu_share=status.cpu_share,
            seconds_since_output=status.output_at and round(max(0, now - status.output_at), 1),
        )

    def _wait_of_unwatched(self, run: Run, record: Record, entry: Entry | None) -> Wait | None:
        if entry is None or phase_of(run, record, entry.request, run.journal()) is not Phase.QUEUED:
            return Wait(WaitKind.RECOVERY)
        wait = self._wait_of(entry)
        if self._has_daemon:
            return wait
        return Wait(WaitKind.DAEMON, describe(wait) if wait and wait.is_own else "")

    def wait_of_queued(self, run_id: str) -> Wait | None:
        """For a run that has just been submitted. None if it has had its turn already, or is about to."""
        entry = self.reading.entry(run_id)
        wait = self._wait_of(entry) if entry else None
        # Asked second: by now, the lock or the memory that the run seemed to wait for may be its own.
        return wait if self._queue.is_active(run_id) and run_id not in self._queue.admitted() else None

    def _wait_of(self, entry: Entry) -> Wait | None:
        """What the scheduler would have this run wait for."""
        # The daemon's own word spares a look at each run's disks.
        wait = self._queue.stands_aside_for(entry.id) if self._has_daemon else None
        if wait is None:
            decision = decide(entry, self.reading)
            wait = decision if isinstance(decision, Wait) else None
        return self._estimates.added_to(wait, entry) if wait else None


def status(context: Context, most_queued: int | None = None) -> Status:
    queue, lock_file = context.queue, context.settings.lock_file
    lane, observer = history.lane_asked_for(context, may_open_runs=False), Observer(queue)
    unfinished, damaged = [], []
    active, watched = queue.active(), set(queue.watched())
    if lane:
        active = [run_id for run_id in active if not (ticket := queue.ticket(run_id)) or ticket.lane == lane]
    left_out = (
        {*[run_id for run_id in active if run_id not in watched][most_queued:]} if most_queued else set()
    )
    for run in (context.store.run(run_id) for run_id in active if run_id not in left_out):
        try:
            if (record := run.record()).state is not State.FINISHED and lane in (None, record.lane):
                unfinished.append(Unfinished(record, observer.live(run, record)))
        except Missing:
            pass
        except Damaged as error:
            damaged.append(str(error))
    own_holder = wording.own_holder(queue, lock_file)
    holder = own_holder or observer.reading.lock_holder(lock_file)
    return Status(
        as_of=timestamp(),
        running=[each for each in unfinished if each.record.state is State.RUNNING],
        queued=_with_lost_verdicts(context, [one for one in unfinished if one.record.state is State.QUEUED]),
        lock_file=lock_file,
        lock_holder=holder,
        other_account=None if own_holder else other_account_using(lock_file, is_held=holder is not None),
        daemon_running=presence.is_running(context.store),
        paused=observer.reading.paused,
        room=measure_room(context, observer.reading),
        damaged=damaged,
        not_listed=len(left_out),
        kept_daemons=kept_daemons(context.store),
    )


def _with_lost_verdicts(context: Context, queued: list[Unfinished]) -> list[Unfinished]:
    """Marks those of the first runs in line whose checkout no longer holds what was submitted."""
    if not (first := [one.record.id for one in queued[:CHECKED_SOURCES] if one.record.source]):
        return queued
    from guardrun.api.waiting_source import changes_since_submission

    changed = changes_since_submission(context, first)
    return [
        Unfinished(record, live._replace(source_changed=changed.get(record.id, ())))
        for record, live in queued
    ]


def imagined_request(context: Context) -> Request:
    """A foreground run with the context's settings, for asking what one would meet."""
    cwd, checkout = context.place
    temp_dir = context.environment.get("TMPDIR")
    return Request(
        (),
        cwd,
        checkout,
        context.settings,
        time.time(),
        temp_dir=str(cwd / temp_dir) if temp_dir else None,
        variables=lasting_variables(context.environment),
    )


def measure_room(context: Context, reading: Reading | None = None) -> Room:
    reading, request = reading or Reading(context.queue), imagined_request(context)
    disks, memory = reading.disks(request), reading.headroom(request)
    problems = []
    if isinstance(disks, Unreadable):
        problems.append(f"The free space is unknown: {disks.problem}.")
    if isinstance(memory, Unreadable):
        problems.append(f"The free memory is unknown: {memory.problem}.")
    return Room(
        disks=[] if isinstance(disks, Unreadable) else disks,
        memory=None if isinstance(memory, Unreadable) else memory,
        memory_floor=context.settings.memory_floor,
        problems=problems,
    )


def check(context: Context) -> tuple[Room, Decision]:
    """The room, and what a run would be told now. A wait for the lock or for slots does not count."""
    reading = Reading(context.queue)
    entry = Entry.unqueued(imagined_request(context))
    out_of_line = entry._replace(ticket=entry.ticket._replace(line=None))
    return measure_room(context, reading), decide(out_of_line, reading, is_arriving=True)
