"""A shell that does nothing until both watchers are dead. Then it keeps the lock, and has the run recovered.

`pkill -f guardrun` and `pkill python` take both watchers at once. This one's command line matches neither.
"""

import os
import shlex
import signal
from contextlib import suppress

from guardrun.ending import housekeeping
from guardrun.executor.local.stop import longest_stop
from guardrun.host.deadline import Deadline
from guardrun.host.installation import own_command, service_environment
from guardrun.host.lock import HeavyLock
from guardrun.host.reaper import reaper
from guardrun.host.spawn import inherited_descriptors, posix_spawn
from guardrun.host.tree import OwnTree
from guardrun.store.claimed import ClaimedRun
from guardrun.store.queue import Queue
from guardrun.store.run import Run
from guardrun.store.state import Store

# Its input ends without a line only if every process that could have written one has died.
_SCRIPT = 'read -r line && exit; for attempt in 1 2 3 4 5; do eval "$RECOVER" && exit; done'
_LOCK_DESCRIPTOR = 3
EXIT_SECONDS = 1
RECOVERY_SECONDS = 600  # beside the stop, for the reports and the record


class Sentinel:
    """The keeper's child. Make it before the fork, so that either watcher can dismiss it."""

    def __init__(self, claimed: ClaimedRun, lock: HeavyLock | None) -> None:
        recover = [*own_command(), "internal", "stand-in", str(claimed.store.path), claimed.run.id]
        environment = service_environment(os.environ) | {"RECOVER": shlex.join(recover)}
        listening, self._line = os.pipe()
        actions: list[tuple[object, ...]] = [(os.POSIX_SPAWN_DUP2, listening, 0)]
        actions += [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
        actions += [(os.POSIX_SPAWN_CLOSE, descriptor) for descriptor in inherited_descriptors()]
        if lock:
            actions.append((os.POSIX_SPAWN_DUP2, lock.descriptor, _LOCK_DESCRIPTOR))
        try:
            self.child = reaper.start(lambda: posix_spawn(["/bin/sh", "-c", _SCRIPT], environment, actions))
        finally:
            os.close(listening)

    def dismiss(self) -> None:
        with suppress(OSError):
            os.write(self._line, b"\n")

    def see_gone(self) -> None:
        """For the keeper, whose child it is."""
        if reaper.poll(self.child) is None:
            reaper.signal_child(self.child.pid, signal.SIGKILL)
            Deadline(EXIT_SECONDS, waiting_for="the sentinel").holds_in_time(lambda: reaper.poll(self.child))


class TreeBesideSentinel(OwnTree):
    """The keeper's tree.

    The sentinel stays until the job is gone, and then gives way to the kernel's proof.
    """

    sentinel: Sentinel | None = None

    def is_spared(self, pid: int) -> bool:
        return (
            self.sentinel is not None and self.sentinel.child.exit is None and pid == self.sentinel.child.pid
        )

    def is_proven_empty(self) -> bool:
        if self.sentinel and not self.walk():
            self.sentinel.see_gone()
        return super().is_proven_empty()


def stand_in(store: Store, run: Run) -> None:
    """What the sentinel starts.

    It returns, and so frees the lock, once the job is gone, whoever stopped it.
    """
    queue = Queue(store)
    request = queue.request(run.id)
    seconds = RECOVERY_SECONDS + (longest_stop(request.settings) if request else 0)
    deadline = Deadline(seconds, waiting_for="the recovery")
    for _ in deadline.ticks(longest_pause=0.1):
        if list(housekeeping.end_unwatched(queue, [run.id])):
            housekeeping.start(store, os.environ, run)  # for its hook
            return
        # A run that had not had its turn has no job, and may by now be another keeper's.
        is_yet_to_start = not run.has_started_a_process() and deadline.left < seconds - EXIT_SECONDS
        if run.id not in queue.watched() or is_yet_to_start:
            return
