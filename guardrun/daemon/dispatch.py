"""One look at the queue: which submitted runs get a keeper now, and whether housekeeping is due."""

import time
from collections import deque
from collections.abc import Callable
from itertools import chain
from math import inf

from guardrun.errors import explain
from guardrun.host.reaper import Child
from guardrun.model import Wait, WaitKind
from guardrun.scheduler import decision
from guardrun.scheduler.decision import may_be_refused, seconds_left
from guardrun.scheduler.reading import Entry, Reading
from guardrun.store import batches, hooks
from guardrun.store.events import Events
from guardrun.store.queue import Queue

WATCHFUL_SECONDS = 2.0  # nothing wakes the daemon when a keeper dies or a disk is freed
IDLE_SECONDS = 60.0  # a suspend or a new clock setting must not make `--at` late for long
RETENTION_SECONDS = 3600.0
SHORT_QUEUE = 20  # it is surveyed at each look
REST_PER_SURVEY = 300  # of a longer one, in that survey's own CPU time
LONGEST_REST = 15.0
ARRIVAL_SECONDS = 2.0  # from the making of a run's folder until it is in the queue
FAILURES_BEFORE_STANDING_ASIDE = 3

Launcher = Callable[..., Child]


class _Attempts:
    """A helper process that may have to be started again, but not in a tight loop."""

    def __init__(self) -> None:
        self.child: Child | None = None
        self.failures = 0
        self.next_at = 0.0

    @property
    def is_running(self) -> bool:
        return self.child is not None and self.child.exit is None

    def seconds_to_wait(self) -> float:
        if self.child and self.child.exit:
            self.ended(failed=self.child.exit.status != 0)
        return self.next_at - time.monotonic()

    def ended(self, *, failed: bool) -> None:
        self.child, self.failures = None, self.failures + 1 if failed else 0
        self.next_at = time.monotonic() + min(0.2 * 2 ** min(self.failures, 10), IDLE_SECONDS)


class Dispatcher:
    """Starts a keeper for the submitted run that is next in each line. The keeper waits for the turn."""

    def __init__(self, queue: Queue, launch: Launcher, events: Events) -> None:
        self._queue, self._store, self._launch, self._events = queue, queue.store, launch, events
        self._keepers: dict[str, _Attempts] = {}
        self._housekeeping = _Attempts()
        self._own_waits: dict[str, Wait | None] = {}
        self._unfinished: set[str] = set()
        self._retention_at = time.monotonic() + IDLE_SECONDS
        self._next_look = IDLE_SECONDS
        self._lines: dict[object, deque[Entry]] = {}  # in order, as of the last survey
        self._waiting: dict[str, Entry] = {}
        self._to_end: list[str] = []
        self._patience_renewals: object = {}
        self._survey_at = self._first_expiry = self._last_arrival = 0.0

    def step(self) -> float:
        """Take one look. Returns the seconds until the next, unless the daemon is woken first."""
        queue, store, reading = self._queue, self._store, Reading(self._queue)
        self._next_look = IDLE_SECONDS
        arrival = store.last_arrival() if self._unfinished else 0.0
        has_news = arrival != self._last_arrival or abs(time.time() - arrival) < ARRIVAL_SECONDS
        has_news = has_news or reading.patience_renewals != self._patience_renewals
        if has_news or time.monotonic() >= min(self._survey_at, self._first_expiry):
            self._last_arrival, self._patience_renewals = arrival, reading.patience_renewals
            self._survey(reading)
        else:
            self._look_again_in(self._survey_at - time.monotonic())
        self._look_again_in(self._first_expiry - time.monotonic())
        watched = set(queue.watched())
        if watched or self._to_end:
            self._look_again_in(WATCHFUL_SECONDS)
        self._serve(reading, watched)

        unended = filter(queue.is_active, self._to_end)
        has_dead_run = not all(store.run(run_id).is_alive() for run_id in chain(watched, unended))
        if has_dead_run or hooks.unclaimed(store) or time.monotonic() >= self._retention_at:
            self._start_housekeeping()
        return max(self._next_look, 0.01)

    def _survey(self, reading: Reading) -> None:
        """Put the whole queue in order. Until a run arrives, only the heads of its lines need a look."""
        began, active = time.process_time(), self._active_runs()
        watched, admitted = set(self._queue.watched()), set(self._queue.admitted())
        self._forget_all_but({*active, *watched})
        self._lines, self._waiting, self._to_end, self._first_expiry = {}, {}, [], inf
        for run_id in (run_id for run_id in active if run_id not in admitted):
            entry = reading.entry(run_id)
            if (not entry or entry.request.is_of_a_later_release) and self._leaves_alone(run_id, watched):
                continue
            if entry and (run_id in watched or self._waits_on(entry, reading)):
                self._waiting[run_id] = entry
            else:
                self._to_end.append(run_id)
        for entry in sorted(self._waiting.values(), key=lambda one: reading.rank(one.id, one.ticket)):
            self._lines.setdefault(_line(entry), deque()).append(entry)
        rest = min(REST_PER_SURVEY * (time.process_time() - began), LONGEST_REST)
        self._survey_at = time.monotonic() + (rest if len(active) > SHORT_QUEUE else 0)

    def _serve(self, reading: Reading, watched: set[str]) -> None:
        queue = self._queue
        admitted, aside = set(queue.admitted()), set(queue.standing_aside())
        served: set[object] = set()
        for name, line in self._lines.items():
            while line and (line[0].id in admitted or not queue.is_active(line[0].id)):
                line.popleft()
            for entry in line:
                if name in served:
                    break
                if entry.id in watched and entry.id not in aside | admitted:
                    served.add(name)
                elif entry.id not in watched and queue.is_active(entry.id):
                    self._consider(entry, reading, served, stood_aside=entry.id in aside)
                    aside.discard(entry.id)
        for run_id in sorted(aside - watched):  # it may be due to rejoin, further back
            if (other := self._waiting.get(run_id)) and _line(other) in served:
                self._consider(other, reading, served, stood_aside=True)

    def _active_runs(self) -> list[str]:
        """With those put back whose markers a cleaner has removed since the last look."""
        active = self._queue.active()
        gone = map(self._store.run, self._unfinished.difference(active))
        return sorted([*active, *(run.id for run in gone if self._queue.restore(run))])

    def _leaves_alone(self, run_id: str, watched: set[str]) -> bool:
        """A later release's run waits for a daemon of that release, and holds nobody up meanwhile."""
        if (release := self._store.run(run_id).later_release()) and run_id not in watched:
            self._queue.stand_aside(
                run_id, Wait(WaitKind.KEEPER, f"it needs the daemon of guardrun {release}")
            )
        return release is not None

    def _waits_on(self, entry: Entry, reading: Reading) -> bool:
        """Whether a run without a keeper is still to be started. If not, it is housekeeping's."""
        request = entry.request
        is_abandoned = request.batch in reading.open_batches and batches.is_abandoned(self._store, request)
        if not request.submitted or is_abandoned or may_be_refused(entry, reading):
            return False
        self._first_expiry = min(self._first_expiry, time.monotonic() + seconds_left(entry, reading))
        return True

    def _consider(self, entry: Entry, reading: Reading, served: set[object], *, stood_aside: bool) -> None:
        attempts = self._keepers.get(entry.id) or _Attempts()
        if attempts.is_running:
            served.add(_line(entry))
            return
        own_wait = decision.own_wait(entry, reading)
        delay = attempts.seconds_to_wait()
        if not own_wait and delay > 0:
            self._look_again_in(delay)
            if attempts.failures >= FAILURES_BEFORE_STANDING_ASIDE:
                own_wait = Wait(
                    WaitKind.KEEPER, f"{attempts.failures} have failed (see {self._store.daemon_log})"
                )
        if own_wait:
            self._stand_aside(entry, own_wait, reading, stood_aside=stood_aside)
            return
        if stood_aside:
            self._queue.rejoin(entry.id)
        if _line(entry) not in served:
            served.add(_line(entry))
            if self._store.run(entry.id).is_alive():  # `submit` has not let go of it yet
                self._look_again_in(0.1)
            elif delay <= 0:
                self._keepers[entry.id] = attempts
                self._start(attempts, "keep", entry.id)

    def _stand_aside(self, entry: Entry, wait: Wait, reading: Reading, *, stood_aside: bool) -> None:
        if not stood_aside or wait != self._own_waits.get(entry.id):
            self._queue.stand_aside(entry.id, wait)
            self._own_waits[entry.id] = wait
        if wait.kind is WaitKind.AT and entry.request.at:
            self._look_again_in(entry.request.at - reading.now.wall)
        elif wait.kind is not WaitKind.PAUSED:  # `resume` wakes the daemon
            self._look_again_in(WATCHFUL_SECONDS)

    def _start_housekeeping(self) -> None:
        if self._housekeeping.is_running:
            return
        if (delay := self._housekeeping.seconds_to_wait()) > 0:
            self._look_again_in(delay)
            return
        self._retention_at = time.monotonic() + RETENTION_SECONDS
        self._start(self._housekeeping, "tidy")

    def _start(self, attempts: _Attempts, task: str, *arguments: str) -> None:
        try:
            attempts.child = self._launch(task, *arguments)
            self._events.note("started", task=task, arguments=arguments, pid=attempts.child.pid)
        except OSError as error:
            attempts.ended(failed=True)
            self._events.note("not_started", task=task, arguments=arguments, error=explain(error))
            self._look_again_in(WATCHFUL_SECONDS)

    def _look_again_in(self, seconds: float) -> None:
        self._next_look = min(self._next_look, seconds)

    def _forget_all_but(self, unfinished: set[str]) -> None:
        self._queue.forget_all_but(unfinished)
        self._keepers = {run_id: each for run_id, each in self._keepers.items() if run_id in unfinished}
        self._own_waits = {run_id: wait for run_id, wait in self._own_waits.items() if run_id in unfinished}
        self._unfinished = unfinished


def _line(entry: Entry) -> object:
    """Runs in one line wait for the same thing, so only the first of them needs a process."""
    return entry.ticket.line or entry.request.settings.memory_reserve
