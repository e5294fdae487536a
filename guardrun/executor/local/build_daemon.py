"""`keep_daemon`: takes a kept build daemon into a run's tree, and lets it out again after the job.

The supervisor under which the daemon was born stays behind as its minder. As the daemon's ancestor, it adopts
whatever a later build orphans, and so keeps that in sight of the later run.
"""

import os
import signal
import time
from contextlib import suppress
from typing import NoReturn

from guardrun.config.settings import DECLARED, JVM
from guardrun.config.variables import fingerprint_of
from guardrun.executor.local.stop import stop_tree
from guardrun.host.caller import ProcessLimits
from guardrun.host.deadline import Overdue
from guardrun.host.identity import myself
from guardrun.host.installation import own_command, service_environment
from guardrun.host.reaper import reaper
from guardrun.host.spawn import let_go_of_descriptors
from guardrun.host.tree import OwnTree, Tree
from guardrun.store.claimed import ClaimedRun
from guardrun.store.kept_daemons import DaemonPlace, KeptDaemon, daemon_places
from guardrun.store.state import Store
from guardrun.tools.scripts import read_ahead
from guardrun.tools.tool import Tool

GRACE_SECONDS = 3
LOOK_SECONDS = 1
_JVM_VARIABLES = ("JAVA_HOME", "JAVA_TOOL_OPTIONS", "_JAVA_OPTIONS", "JDK_JAVA_OPTIONS")


class BuildDaemon:
    """One run's use of a kept daemon."""

    def __init__(self, claimed: ClaimedRun, tree: OwnTree) -> None:
        self._claimed, self._tree = claimed, tree
        self._taken: tuple[Tool, DaemonPlace, KeptDaemon] | None = None
        self.to_mind: DaemonPlace | None = None  # if the daemon that is kept is this process's own

    def take(self) -> dict[str, str]:
        """Returns the variables that lead the job to the daemon. Empty if it is to have one of its own."""
        claimed, request = self._claimed, self._claimed.request
        settings, seconds = request.settings, request.settings.keep_daemon
        # Each of these would end it anyway, or gives a job what an older daemon does not have.
        is_unfit = request.inside or request.has_rounds or request.fresh or settings.private_tmp
        if not seconds or is_unfit or not settings.isolate_daemons or settings.jvm_mode == "observe":
            return {}
        for tool in read_ahead(request.command, request.cwd).tools:
            place = DaemonPlace(claimed.store, self._key_for(tool))
            if not (variables := tool.with_kept_daemon(place.registry, seconds)):
                continue
            if self._tree.cgroup:
                claimed.note(
                    "No daemon was kept, since the kernel limits this run. Set cgroup to off to keep one."
                )
            elif self._move_in(tool, place):
                return variables
        return {}

    def _key_for(self, tool: Tool) -> str:
        """A daemon passes on to each build the limits with which it was started."""
        claimed, request = self._claimed, self._claimed.request
        settings = [getattr(request.settings, name) for name, one in DECLARED.items() if one.group == JVM]
        limits = (request.submission and request.submission.limits) or ProcessLimits.of_this_process()
        variables = [*map(claimed.environment.get, _JVM_VARIABLES)]
        cpus = claimed.journal.cpus or sorted(os.sched_getaffinity(0))
        return fingerprint_of(
            tool.title,
            request.settings.lane,
            str(request.checkout),
            settings,
            variables,
            limits,
            cpus,
            request.umask,
        )

    def _move_in(self, tool: Tool, place: DaemonPlace) -> bool:
        _end(place.take_out_if_idle(only_if_due=True))
        with place.changing():
            kept = place.read() or KeptDaemon(tool.title, self._claimed.request.checkout, "")
            if kept.run and place.is_in_use(kept):
                return False
            self._tree.adopt(kept.identities)  # first, so that it is in the ledger before it is this run's
            place.write(kept := kept._replace(run=self._claimed.run.id, until=0))
        self._taken = tool, place, kept
        return True

    def release(self) -> None:
        """After a job that has ended by itself.

        If anything fails here, the daemon is stopped with the rest.
        """
        if not self._taken:
            return
        (tool, place, kept), self._taken = self._taken, None
        with suppress(OSError, Overdue), place.changing():
            pid, members = tool.last_daemon_in(place.registry), self._tree.walk()
            # The file only says which of the run's own processes it is.
            if not (daemon := next((one for one in members if one.pid == pid), None)):
                return
            is_new = daemon.identity != kept.daemon
            minder = myself().identity if is_new else kept.minder
            until = time.time() + (self._claimed.settings.keep_daemon or 0)
            place.write(kept._replace(daemon=daemon.identity, minder=minder, until=until))
            self._tree.let_go(daemon, minder.pid if minder else 0)
            self.to_mind = place if is_new else None


def become_minder(store: Store, place: DaemonPlace) -> NoReturn:
    """It starts anew, to drop the run's memory and descriptors. Its children and its identity stay."""
    for signum in (signal.SIGHUP, signal.SIGTERM):  # it ends when the last of its children does
        signal.signal(signum, signal.SIG_IGN)
    let_go_of_descriptors(but=-1)
    command = [*own_command(), "internal", "mind", str(store.path), place.key]
    os.execve(command[0], command, service_environment(os.environ))


def mind(place: DaemonPlace) -> None:
    """Ends the daemon when its time is up, or when it is no longer the one that is kept."""
    me = myself().identity
    signal.pthread_sigmask(signal.SIG_SETMASK, [signal.SIGCHLD])
    while not reaper.reap():
        with suppress(OSError, Overdue):
            place.take_out_if_idle(only_if_due=True)
            if not (kept := place.read()) or kept.minder != me:
                stop_tree(Tree(known=[me]), signal.SIGTERM, GRACE_SECONDS, linger=False)
        signal.sigtimedwait([signal.SIGCHLD], LOOK_SECONDS)
    with suppress(OSError, Overdue):
        place.take_out_if_idle(only_if_due=True)


def end_idle_daemons(store: Store) -> int:
    """Returns how many were alive."""
    return sum(_end(place.take_out_if_idle()) for place in daemon_places(store))


def _end(kept: KeptDaemon | None) -> bool:
    tree = Tree(known=kept.identities if kept else ())
    return bool(stop_tree(tree, signal.SIGTERM, GRACE_SECONDS, linger=False).signalled)
