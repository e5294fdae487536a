"""Words for a wait, as the end of the sentence "It waits for …", and for whoever holds the lock.

This is here and not in `views`, since the record of a run that gave up says what it was waiting for.
"""

import shlex
from contextlib import suppress
from pathlib import Path

from guardrun.config.units import duration
from guardrun.errors import Refusal
from guardrun.host import lock
from guardrun.model import Wait, WaitKind
from guardrun.store.holds import ALL_LANES
from guardrun.store.queue import Queue
from guardrun.words import shortened


def describe(wait: Wait) -> str:
    estimate = "" if wait.starts_in is None else f"; {starts_in(wait.starts_in)}"
    return _subject(wait) + _place(wait) + estimate


def about(seconds: float) -> str:
    """An estimate, no more exact than it can be."""
    unit = 1 if seconds < 90 else 60
    return f"about {duration(max(1, round(seconds / unit)) * unit)}"


def starts_in(seconds: float) -> str:
    return f"estimated to start in {about(seconds)}" if seconds >= 1 else "estimated to start any moment"


def _subject(wait: Wait) -> str:
    match wait.kind:
        case WaitKind.LOCK:
            return f"the heavy lock, held by {wait.detail}" if wait.detail else "the heavy lock"
        case WaitKind.SLOTS | WaitKind.MEMORY | WaitKind.LANE_MEMORY | WaitKind.REMOTE:
            return wait.detail
        case WaitKind.DISK:
            return f"disk space: {wait.detail}"
        case WaitKind.AFTER:
            return f"run {wait.behind} to pass"
        case WaitKind.AT:
            return f"{wait.detail}, its --at"
        case WaitKind.PAUSED:
            lanes = "--all-lanes" if wait.detail == ALL_LANES else f"--lane {wait.detail}"
            return f"`guardrun resume {lanes}`"
        case WaitKind.BATCH:
            return "the rest of its batch to be queued"
        case WaitKind.SUSPENDED:
            return "its own process, which is suspended"
        case WaitKind.RECOVERY if wait.behind:
            return f"the recovery of run {wait.behind}"
        case WaitKind.RECOVERY:
            return "recovery, since its watchers are dead (`guardrun reap`)"
        case WaitKind.DAEMON:
            return "the daemon (`guardrun daemon start`)" + (
                f", and for {wait.detail}" if wait.detail else ""
            )
        case WaitKind.KEEPER:
            return f"a keeper: {wait.detail}"
        case WaitKind.READING:
            return f"a reading of {wait.detail}"


def _place(wait: Wait) -> str:
    if wait.place is None:
        return ""
    return "; next in line" if wait.place == 1 else f"; number {wait.place} in line, behind run {wait.behind}"


def name_run(queue: Queue, run_id: str) -> str:
    with suppress(Refusal):
        if request := queue.request(run_id):
            command = shlex.join(map(queue.store.run(run_id).secrets().masked, request.command))
            return f"run {run_id} (lane {request.settings.lane}: {request.name or shortened(command, 60)})"
    return f"run {run_id}"


def unseen_holder(lock_file: Path) -> str:
    return f"a process that cannot be seen from here ({lock_file})"


def outside_holder(lock_file: Path) -> str | None:
    """The process that has the flock, or None if nobody has."""
    if not lock.is_held(lock_file):
        return None
    if process := lock.holder(lock_file):
        return f"process {process.pid} ({process.name})"  # its arguments may hold anybody's secret
    return unseen_holder(lock_file)


def own_holder(queue: Queue, lock_file: Path) -> str | None:
    """The run of this queue that has the flock, if one has."""
    for run, request in queue.running():
        if request.is_heavy and request.settings.lock_file == lock_file and run.is_alive():
            return name_run(queue, run.id)
    return None
