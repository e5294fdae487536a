"""One look at the queue and the machine: all that the decision is made from."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from math import inf
from pathlib import Path
from typing import NamedTuple

from guardrun.errors import Refusal, explain
from guardrun.guards import disk
from guardrun.guards.memory import Headroom, Share
from guardrun.host import disk as filesystems
from guardrun.host import moments
from guardrun.host.cgroup import Enclosure
from guardrun.host.deadline import Overdue
from guardrun.host.identity import is_suspended
from guardrun.host.moments import Moment
from guardrun.model import Verdict
from guardrun.scheduler.wording import outside_holder
from guardrun.store import batches, holds, presence
from guardrun.store.queue import Queue, share_of
from guardrun.store.request import Request
from guardrun.store.ticket import Ticket

Precedence = tuple[int, float, str]  # the lowest goes first; the last is the run's id

_OUT_OF_PATIENCE = 0
_BY_PRIORITY = {"high": 1, "normal": 2, "low": 3}


class Unreadable(NamedTuple):
    """In place of a figure that could not be had. It is never taken for a healthy one."""

    problem: str


class Entry(NamedTuple):
    """A run as the scheduler sees it."""

    id: str
    request: Request
    ticket: Ticket

    @classmethod
    def unqueued(cls, request: Request) -> "Entry":
        """A run as it would be if it arrived now. Its id sorts after every real one."""
        return cls("~", request, Ticket.of(request, moments.now()))


class Reading:
    """The state of the queue, the disks and the memory at one moment.

    Each part is read when it is first asked for, and then stays as it was. Make a new one to look again.
    """

    def __init__(self, queue: Queue, headroom: Callable[[], Headroom] | None = None) -> None:
        """`headroom` is for a process that has left the cgroup which its request names."""
        self.queue, self.now = queue, moments.now()
        self._store, self._own_headroom = queue.store, headroom
        self._verdicts: dict[str, Verdict | None] = {}
        self._disks: dict[object, list[filesystems.Reading] | Unreadable] = {}
        self._headrooms: dict[Path | None, Headroom | Unreadable] = {}
        self._lock_holders: dict[Path, str | None] = {}

    def entry(self, run_id: str) -> Entry | None:
        """None if the run's request cannot be read."""
        request, ticket = self.queue.request(run_id), self.queue.ticket(run_id)
        return Entry(run_id, request, ticket) if request and ticket else None

    @cached_property
    def paused(self) -> list[str]:
        return holds.paused(self._store)

    @cached_property
    def open_batches(self) -> set[str]:
        return batches.still_open(self._store)

    def holders(self, name: str) -> dict[str, Ticket]:
        """The runs that have this lock, or slots."""
        return {run_id: ticket for run_id, ticket in self._admitted.items() if ticket.line == name}

    @cached_property
    def _admitted(self) -> dict[str, Ticket]:
        """Even those whose watchers are dead or whose request is damaged, since their jobs may well go on."""
        return {run_id: ticket for run_id in self.queue.admitted() if (ticket := self.queue.ticket(run_id))}

    @cached_property
    def shares(self) -> list[Share]:
        return self.queue.shares(besides="")

    @cached_property
    def waiting_for_memory(self) -> list[tuple[Precedence, Share]]:
        found = []
        for run in map(self._store.run, self.queue.watched()):
            status, entry = run.live_status(), self.entry(run.id)
            if status and status.short_of_memory and entry and not is_suspended(status.watcher):
                found.append((self.rank(run.id, entry.ticket), share_of(run.id, entry.request)))
        return sorted(found)

    def rank(self, run_id: str, ticket: Ticket) -> Precedence:
        """A run that has waited for its `patience` is no longer overtaken. Ids sort by arrival."""
        if (waited := self.patience_used(ticket)) >= ticket.patience:
            return _OUT_OF_PATIENCE, -waited, run_id
        return _BY_PRIORITY.get(ticket.priority, _BY_PRIORITY["normal"]), 0, run_id

    def patience_used(self, ticket: Ticket) -> float:
        """It counts anew from the start of the last run with that priority that has lost its patience."""
        renewed = self.patience_renewals.get(ticket.patience_key)
        return min(ticket.seconds_waited(self.now), self.now.seconds_since(renewed) if renewed else inf)

    @cached_property
    def patience_renewals(self) -> dict[str, Moment]:
        return holds.patience_renewals(self._store)

    def line(self, name: str) -> Sequence[Precedence]:
        """In order, the runs that could take this lock, or slots, if it were their turn."""
        return self._lines.get(name, ())

    @cached_property
    def _lines(self) -> dict[str, list[Precedence]]:
        queue = self.queue
        # In this order, a run that is leaving is seen as running or not at all, and never as waiting.
        out_of_line = {*queue.admitted(), *queue.standing_aside()}
        watched = set(queue.watched())
        lines: dict[str, list[Precedence]] = {}
        for run_id in queue.active():
            if run_id in out_of_line or not (ticket := queue.ticket(run_id)) or ticket.line is None:
                continue
            if self._could_take_turn(run_id, ticket, has_had_keeper=run_id in watched):
                lines.setdefault(ticket.line, []).append(self.rank(run_id, ticket))
        return {name: sorted(line) for name, line in lines.items()}

    def _could_take_turn(self, run_id: str, ticket: Ticket, *, has_had_keeper: bool) -> bool:
        if has_had_keeper or not ticket.submitted:
            run = self._store.run(run_id)
            if run.is_alive():
                status = run.live_status()
                return status is None or not is_suspended(status.watcher)
        return ticket.submitted and self.has_dispatcher

    @cached_property
    def has_dispatcher(self) -> bool:
        return presence.is_dispatching(self._store)

    def verdict(self, run_id: str) -> Verdict | None:
        """None while the run is unfinished."""
        if run_id not in self._verdicts:
            self._verdicts[run_id] = self._read_verdict(run_id)
        return self._verdicts[run_id]

    def _read_verdict(self, run_id: str) -> Verdict | None:
        if self.queue.is_active(run_id) or self.queue.restore(self._store.run(run_id)):
            return None
        with suppress(Refusal):
            return self._store.run(run_id).record().verdict
        return Verdict.NONE

    def disks(self, request: Request) -> list[filesystems.Reading] | Unreadable:
        if request.is_remote:  # the far machine keeps its own floors
            return []
        settings = request.settings
        key = (
            request.disk_folder,
            request.temp_dir,
            settings.watch,
            settings.caches,
            disk.full_floor(settings),
        )
        if key not in self._disks:
            try:
                self._disks[key] = filesystems.survey(
                    settings, request.disk_folder, request.temp_dir, request.variables
                )
            except (OSError, Overdue) as error:
                self._disks[key] = Unreadable(explain(error))
        return self._disks[key]

    def is_disk_held(self, mount: str) -> bool:
        return holds.is_disk_held(self._store, mount)

    def headroom(self, request: Request) -> Headroom | Unreadable:
        path = request.settings.cgroup_path
        if path not in self._headrooms:
            try:
                self._headrooms[path] = (self._own_headroom or Enclosure.around_me(path).headroom)()
            except (OSError, ValueError, Refusal) as error:
                self._headrooms[path] = Unreadable(explain(error).rstrip("."))
        return self._headrooms[path]

    def lock_holder(self, lock_file: Path) -> str | None:
        """Who has the flock, or None if it is free. Ask only if no run of this queue holds it."""
        if lock_file not in self._lock_holders:
            self._lock_holders[lock_file] = outside_holder(lock_file)
        return self._lock_holders[lock_file]

    def assume_lock(self, lock_file: Path, *, is_free: bool) -> None:
        """For one who will try the flock itself, or does not care about it, and so need not look."""
        self._lock_holders[lock_file] = None if is_free else ""

    def again(self) -> "Reading":
        """A new look at all but the disks, which can be slow to answer."""
        reading = Reading(self.queue, self._own_headroom)
        reading._disks = self._disks
        return reading
