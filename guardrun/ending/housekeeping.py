"""The work on runs that have no keeper: recovery, hooks and retention.

It can take minutes, and runs other lanes' commands. So it is done by a process of its own, `guardrun internal
tidy`, which others start and may wait for under their own deadlines.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from guardrun.ending.cancellation import CANCEL_REQUESTED
from guardrun.ending.launching import launch, launch_apart
from guardrun.errors import Refusal
from guardrun.host.installation import service_environment
from guardrun.host.reaper import Child
from guardrun.model import Breach, Record
from guardrun.scheduler.decision import Refuse, decide, may_be_refused
from guardrun.scheduler.reading import Reading
from guardrun.store import batches
from guardrun.store.events import Events
from guardrun.store.phase import Answer, Event, answer, phase_of
from guardrun.store.queue import Queue
from guardrun.store.run import Run
from guardrun.store.state import Store

RETRY_SECONDS = 5  # before a caller starts housekeeping again for the same run


class Due(NamedTuple):
    """A run without a keeper is over but for its record."""

    because: Breach | None = None  # for one that was only waiting, and could have gone on


def start(store: Store, callers_environment: Mapping[str, str], run: Run | None = None) -> None:
    """Have all of it done, without waiting. That run is seen to first, and is not removed."""
    with suppress(OSError):  # the next command, or the daemon, tries again
        launch_apart(store, service_environment(callers_environment), "tidy", *([run.id] if run else []))


def start_and_keep(store: Store, callers_environment: Mapping[str, str]) -> Child:
    """Have all of it done, by a child whose end can be waited for."""
    return launch(store, service_environment(callers_environment), "tidy")


def start_recovery(store: Store, run: Run) -> Child:
    """Have one run recovered, by a child that does nothing else."""
    return launch(store, service_environment(os.environ), "recover", run.id)


def due_to_end(run: Run, reading: Reading) -> Due | None:
    """Says whether a run without a keeper is to be finished now."""
    if run.later_release():
        return None
    entry = reading.entry(run.id)
    if entry is None or batches.is_abandoned(reading.queue.store, entry.request):
        return Due()
    try:
        phase = phase_of(run, run.record(), entry.request, run.journal())
    except Refusal:
        return Due()
    is_cancelled = run.is_asked_to_cancel()
    if answer(phase, Event.WATCHERS_GONE) is not Answer.REQUEUE:
        return Due(CANCEL_REQUESTED if is_cancelled else None)
    if is_cancelled:
        return Due(CANCEL_REQUESTED)
    if may_be_refused(entry, reading) and isinstance(decision := decide(entry, reading), Refuse):
        return Due(decision.breach)
    return None


def end_unwatched(queue: Queue, run_ids: Iterable[str] | None = None) -> Iterator[Record]:
    """Finish the dead, the damaged and the refused, among all unfinished runs unless some are named."""
    from guardrun.ending.recovery import settle

    watched = set(queue.watched())
    reading = Reading(queue)
    for run_id in sorted({*queue.active(), *watched}) if run_ids is None else run_ids:
        run = queue.store.run(run_id)
        if run.is_alive() or not (run_id in watched or queue.is_active(run_id)):
            continue
        due = due_to_end(run, reading)
        if (due or run_id in watched) and (record := settle(queue.store, run, due.because if due else None)):
            reading = Reading(queue)  # its ending may be the reason to refuse the next
            yield record


def do_all(store: Store, environment: Mapping[str, str], first: Run | None) -> bool:
    """The life of the housekeeping process. False if a run's final record could not be written."""
    from guardrun.ending.hooks import run_unclaimed_hooks
    from guardrun.ending.retention import remove_old_runs

    queue = Queue(store)
    ended = [*end_unwatched(queue, [first.id] if first else []), *end_unwatched(queue)]
    for problem in run_unclaimed_hooks(store):
        Events(store.events_file).note("hook_failed", problem=problem)
    remove_old_runs(store, environment, spared={record.id for record in ended} | {first.id if first else ""})
    return not any(queue.is_active(record.id) for record in ended)
