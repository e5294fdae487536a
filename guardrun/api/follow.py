"""Follows runs to their end from outside, and sees to it that something is going to end them."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from functools import cache

from guardrun.api.context import Context
from guardrun.daemon import control
from guardrun.ending import housekeeping
from guardrun.errors import Refusal
from guardrun.host.caller import ends_background_processes
from guardrun.host.deadline import Deadline
from guardrun.host.lock import is_held_by_ancestor
from guardrun.scheduler.decision import seconds_left
from guardrun.scheduler.reading import Reading
from guardrun.store import presence
from guardrun.store.nesting import enclosing_runs
from guardrun.store.run import Run

LOOK_SECONDS = 1
SLACK_SECONDS = 900  # for a run's preparations, its stop and its reports


def until_over(context: Context, runs: Sequence[Run], seconds: float | None) -> Iterator[Sequence[Run]]:
    """Yield the runs that are not over, again and again, until none is left or the time is up.

    Without `seconds`, the time is up a while after the runs' own deadlines.
    """
    for run in runs:
        context.queue.restore(run)
    deadline = Deadline(
        _own_deadlines(context, runs) if seconds is None else seconds, waiting_for="the runs to end"
    )
    helpers = _Helpers(context)
    pending = deque(runs)
    for _ in deadline.ticks(longest_pause=0.1):
        while pending and context.queue.is_over(pending[0]) and not context.queue.restore(pending[0]):
            pending.popleft()
        helpers.start_those_needed(pending)
        yield pending
        if not pending:
            return


def _own_deadlines(context: Context, runs: Sequence[Run]) -> float:
    reading = Reading(context.queue)
    entries = [entry for run in runs if context.queue.is_active(run.id) and (entry := reading.entry(run.id))]
    ends = (max(0, seconds_left(entry, reading)) + entry.request.settings.timeout for entry in entries)
    return max(ends, default=0) + SLACK_SECONDS


class _Helpers:
    """Starts housekeeping for a run that has died or expired, and a daemon if the last one has died.

    It waits for neither, so the follower keeps its own deadline.
    """

    def __init__(self, context: Context) -> None:
        self._context = context
        self._next_look = 0.0
        self._has_said_why_not = False

    def start_those_needed(self, pending: Sequence[Run]) -> None:
        if not pending or time.monotonic() < self._next_look:
            return
        context, reading = self._context, Reading(self._context.queue)
        unwatched = [run for run in pending if not run.is_alive() and context.queue.is_active(run.id)]
        pause: float = LOOK_SECONDS
        if due := next((run for run in unwatched if housekeeping.due_to_end(run, reading)), None):
            housekeeping.start(context.store, context.environment, due)
            pause = housekeeping.RETRY_SECONDS
        elif unwatched and self._start_daemon():
            pause = housekeeping.RETRY_SECONDS
        self._next_look = time.monotonic() + pause

    def _start_daemon(self) -> bool:
        """True if that was tried."""
        store, environment = self._context.store, self._context.environment
        if (
            control.is_fit(store)
            or presence.was_stopped_on_purpose(store)
            or ends_background_processes(environment)
        ):
            return False
        try:
            control.start(store, environment, {}, wait=False)
        except (Refusal, OSError) as problem:
            if not self._has_said_why_not:
                self._context.remark(str(problem))
            self._has_said_why_not = True
        return True


def refuse_deadlock(context: Context, runs: Sequence[Run]) -> None:
    """Refuse to wait for a run that the job around this process keeps from starting or ending."""
    queue = context.queue
    enclosing = enclosing_runs(queue)
    held_locks = {request.settings.lock_file for _, request in enclosing if request.is_heavy}
    held_slots = sum(request.slots for _, request in enclosing)
    is_held_above = cache(lambda lock_file: lock_file in held_locks or is_held_by_ancestor(lock_file))
    needed, seen = [run.id for run in runs], {run.id for run in runs}
    for run_id in needed:
        if not queue.is_active(run_id) or not (request := queue.request(run_id)):
            continue
        if run_id in (run.id for run, _ in enclosing):
            raise Refusal(f"This is inside run {run_id}, which cannot end while it waits for itself.")
        lacks_lock = request.is_heavy and is_held_above(request.settings.lock_file)
        lacks_slots = request.slots and request.slots + held_slots > request.settings.slot_capacity
        if lacks_lock or lacks_slots:
            what = "the heavy lock, which is" if lacks_lock else "slots that are"
            raise Refusal(
                f"Run {run_id} needs {what} held by the job that this is inside, so it could never start. "
                "Use `guardrun run` here, or wait outside."
            )
        needed += [earlier for earlier in request.after if earlier not in seen]
        seen.update(request.after)
