"""The runs that were in one checkout at the same time, and so may have written each other's reports.

A run that begins tells each that is running, and notes it in turn. Both are marked as running before they
look, so of two that begin at once, at least one sees the other.
"""

from collections.abc import Iterator
from contextlib import suppress

from guardrun.store.queue import Queue
from guardrun.store.request import Request
from guardrun.store.run import Run
from guardrun.store.state import is_id

_FILE = "neighbours"


def meet_neighbours(queue: Queue, run: Run, request: Request) -> None:
    if not _counts(request):
        return
    for other, theirs in queue.running():
        if other.id != run.id and _counts(theirs) and theirs.checkout == request.checkout:
            for one, two in ((run, other), (other, run)):
                with suppress(OSError), open(one / _FILE, "a") as file:
                    file.write(f"{two.id}\n")


def _counts(request: Request) -> bool:
    """A run inside another is a part of that one's job, and a snapshot's job has its directory to itself."""
    return not (request.settings.light or request.inside or request.snapshot)


def neighbours_of(queue: Queue, run: Run) -> Iterator[tuple[Run, Request]]:
    with suppress(OSError):
        for run_id in filter(is_id, sorted(set((run / _FILE).read_text(errors="replace").split()))):
            if request := queue.request(run_id):
                yield queue.store.run(run_id), request
