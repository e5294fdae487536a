"""Whether this process runs inside a guarded job. Descent decides: a variable can be copied."""

from guardrun.config.settings import Settings
from guardrun.host.identity import lineage
from guardrun.host.lock import is_held_by_ancestor
from guardrun.store.queue import Queue
from guardrun.store.request import Request
from guardrun.store.run import Run


def enclosing_runs(queue: Queue) -> list[tuple[Run, Request]]:
    """Innermost first."""
    running = {pulse.watcher: (run, request) for run, request in queue.running() if (pulse := run.pulse())}
    ancestors = (process.identity for process in lineage()) if running else ()
    return [running[identity] for identity in ancestors if identity in running]


def has_the_turn(settings: Settings, enclosing: list[tuple[Run, Request]]) -> bool:
    if not settings.lock:
        return bool(enclosing)
    is_inside_heavy_run = any(
        request.is_heavy and request.settings.lock_file == settings.lock_file for _, request in enclosing
    )
    return is_inside_heavy_run or is_held_by_ancestor(settings.lock_file)
