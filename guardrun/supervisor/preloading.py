"""Imports the watchers' code ahead of need, in a process that would otherwise only wait for git."""

import gc
from importlib import import_module

from guardrun.host.deadline import Call, Deadline

IMPORT_SECONDS = 60
# Each is imported again where it is used, and that is where a failure is reported.
OF_A_LOCAL_RUN = (
    "guardrun.supervisor.keeper",
    "guardrun.supervisor.supervisor",
    "ctypes",
)
OF_A_REMOTE_RUN = (*OF_A_LOCAL_RUN, "guardrun.executor.remote.turn")


class Preloading:
    """Imports on a thread. Call `finish` before a fork, or the child would get a module half made."""

    def __init__(self, modules: tuple[str, ...]) -> None:
        gc.freeze()  # as the keeper will; otherwise these imports set off a collection that finds nothing
        self._call = Call(lambda: [import_module(name) for name in modules])
        self._call.start()

    def finish(self) -> None:
        Deadline(IMPORT_SECONDS, waiting_for="guardrun's own code to load").wait_ended(self._call)
