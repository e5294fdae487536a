"""Runs inside a guarded job."""

from contextlib import suppress

from guardrun import codec
from guardrun.config.settings import Settings
from guardrun.host.identity import lineage
from guardrun.host.lock import is_held_by_ancestor
from guardrun.model import Breach, Ending, JobExit, Reason, Verdict
from guardrun.store.files import remove
from guardrun.store.queue import Queue
from guardrun.store.request import Request
from guardrun.store.run import Run

_INNER_STOPS = "inner-stop"


def enclosing_runs(queue: Queue) -> list[tuple[Run, Request]]:
    """Innermost first. Descent decides: a variable can be copied."""
    running = {}
    for run, request in queue.running():
        if status := run.live_status():
            running[status.watcher] = run, request
    ancestors = (process.identity for process in lineage()) if running else ()
    return [running[identity] for identity in ancestors if identity in running]


def has_the_turn(settings: Settings, enclosing: list[tuple[Run, Request]]) -> bool:
    """Whether a new run is part of one around it, and so must not wait for the lock or for slots."""
    if any(request.slots for _, request in enclosing):
        return True
    if not settings.lock or (settings.slots and enclosing):
        return bool(enclosing)
    is_inside_heavy_run = any(
        request.is_heavy and request.settings.lock_file == settings.lock_file for _, request in enclosing
    )
    return is_inside_heavy_run or is_held_by_ancestor(settings.lock_file)


def tell_outer_run(outer: Run, run_id: str, ending: Ending) -> None:
    """Tell the outer run how this one ended, in case its job passes on this one's exit code."""
    if ending.verdict is Verdict.NONE and ending.reason is not Reason.START_FAILED:
        how = f"as {ending.reason}" if ending.reason else "without a verdict"
        cause = f"the job exited as run {run_id} inside it did, which ended {how}"
    else:
        cause = ""  # nothing stopped it, so from now on this exit code means what it says
    breach = Breach(ending.reason, cause, f"See `guardrun show {run_id}`", ending.exit_code)
    with suppress(OSError), open(outer / _INNER_STOPS, "ab") as file:
        file.write(codec.line(breach))


def take_inner_stop(run: Run, job: JobExit) -> Breach | None:
    """What stopped the last run inside this round's job that ended with the job's own exit code."""
    try:
        lines = (run / _INNER_STOPS).read_bytes().splitlines()
    except OSError:
        return None
    remove(run / _INNER_STOPS)
    for line in reversed(lines):
        with suppress(ValueError):
            if (breach := codec.loads(Breach, line)).exit_code == job.status:
                return breach if breach.cause else None
    return None


def enclosing_ids(queue: Queue, request: Request) -> list[str]:
    """The run whose job started this one, the run whose job started that, and so on."""
    ids: list[str] = []
    inner: Request | None = request
    while inner and inner.inside and inner.inside not in ids:
        ids.append(inner.inside)
        inner = queue.request(inner.inside)
    return ids
