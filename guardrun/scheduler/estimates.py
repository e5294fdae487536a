"""How long a run will take, and when it will start, going by the earlier runs of the same jobs."""

from collections.abc import Iterable, Iterator
from heapq import heapify, heappop, heappush
from typing import NamedTuple

from guardrun.model import Wait, WaitKind, epoch
from guardrun.scheduler.reading import Entry, Reading
from guardrun.store import durations
from guardrun.store.ticket import SLOT_LINE, Ticket


class Demand(NamedTuple):
    """What a run takes of a line's capacity, and for how much longer. None if its job has no history."""

    seconds: float | None
    width: int = 1


def start_times(
    running: Iterable[Demand], waiting: Iterable[Demand], capacity: int
) -> Iterator[float | None]:
    """Seconds until each waiting run starts. None where that depends on a run of unknown length."""
    unknown = float("inf")
    ends = [(unknown if demand.seconds is None else demand.seconds, demand.width) for demand in running]
    heapify(ends)
    free, clock = capacity - sum(width for _, width in ends), 0.0
    for demand in waiting:
        while free < demand.width and ends:
            end, width = heappop(ends)
            clock, free = max(clock, end), free + width
        yield None if clock == unknown else clock
        heappush(ends, (unknown if demand.seconds is None else clock + demand.seconds, demand.width))
        free -= demand.width


class Estimates:
    """The estimates that go with one reading. There is none where a job has no history."""

    def __init__(self, reading: Reading) -> None:
        self._reading, self._store = reading, reading.queue.store
        self._round_seconds: dict[str, float | None] = {}
        self._starts: dict[str, dict[str, float | None]] = {}

    def expected_seconds(self, ticket: Ticket) -> float | None:
        """The run's whole duration, from the median of its job's latest rounds."""
        job = ticket.job_signature
        if job not in self._round_seconds:
            latest = sorted(durations.recall(self._store, job))
            self._round_seconds[job] = latest[len(latest) // 2] if latest else None
        seconds = self._round_seconds[job]
        return None if seconds is None else round(seconds * ticket.rounds, 1)

    def added_to(self, wait: Wait, entry: Entry) -> Wait:
        """The same wait, with `starts_in` where that can be told."""
        if wait.kind is WaitKind.AT and entry.request.at:
            return wait._replace(starts_in=round(max(0, entry.request.at - self._reading.now.wall), 1))
        name = entry.ticket.line
        if wait.place is None or name is None:
            return wait
        if name not in self._starts:
            self._starts[name] = self._play_out(name, entry)
        seconds = self._starts[name].get(entry.id)
        return wait._replace(starts_in=None if seconds is None else round(seconds, 1))

    def _play_out(self, name: str, asker: Entry) -> dict[str, float | None]:
        reading, settings = self._reading, asker.request.settings
        running = [self._remaining(run_id, ticket) for run_id, ticket in reading.holders(name).items()]
        if name != SLOT_LINE and not running and reading.lock_holder(settings.lock_file) is not None:
            return {}  # nothing is known of another's job
        tickets = {
            run_id: ticket for *_, run_id in reading.line(name) if (ticket := reading.queue.ticket(run_id))
        }
        waiting = (Demand(self.expected_seconds(ticket), ticket.slots or 1) for ticket in tickets.values())
        capacity = settings.slot_capacity if name == SLOT_LINE else 1
        return dict(zip(tickets, start_times(running, waiting, capacity), strict=True))

    def _remaining(self, run_id: str, ticket: Ticket) -> Demand:
        seconds = self.expected_seconds(ticket)
        journal = self._store.run(run_id).journal()
        if seconds is not None and journal and journal.started_at:
            seconds = max(0, seconds - (self._reading.now.wall - epoch(journal.started_at)))
        return Demand(seconds, ticket.slots or 1)
