"""The processes that guardrun starts for itself. Not for users.

A daemon of an earlier release starts today's code with `keep`, `tidy` and `--scope`, so those must stay.
"""

import argparse
import os
from pathlib import Path

from guardrun.host.deadline import Deadline
from guardrun.store import presence
from guardrun.store.state import Store

EXAMPLE = "guardrun internal keep STATE RUN"
DAEMON_SECONDS = 60


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("task", choices=("daemon", "keep", "tidy", "recover", "stand-in", "mind"))
    parser.add_argument("state", type=Path)
    parser.add_argument("run", nargs="?")
    parser.add_argument("--scope", action="store_true", help="leave the daemon's systemd service")
    parser.add_argument("--claim", type=int, help="the run's claim, as an inherited descriptor")
    parser.add_argument("--detach", action="store_true", help="go on in a child, and exit")


def main(arguments: argparse.Namespace) -> int:
    os.chdir("/")  # the caller's directory may be deleted, or on a mount that hangs
    store = Store(arguments.state)
    if arguments.detach and (child := os.fork()):
        if arguments.task == "daemon":  # the caller takes this exit to mean that the daemon is up, or dead
            deadline = Deadline(DAEMON_SECONDS, waiting_for="the daemon to start")
            deadline.holds_in_time(lambda: presence.read(store) or os.waitpid(child, os.WNOHANG)[0])
        return 0
    if arguments.detach:
        os.setsid()
    if arguments.task == "keep":
        from guardrun.supervisor.submitted import keep_stored_run

        return keep_stored_run(store, store.run(arguments.run), arguments.claim, needs_scope=arguments.scope)
    if arguments.task == "stand-in":
        from guardrun.supervisor.sentinel import stand_in

        stand_in(store, store.run(arguments.run))
        return 0
    if arguments.task == "mind":
        from guardrun.executor.local.build_daemon import mind
        from guardrun.store.kept_daemons import DaemonPlace

        mind(DaemonPlace(store, arguments.run))
        return 0
    if arguments.task == "daemon":
        from guardrun.daemon.service import serve

        serve(store)
        return 0

    from guardrun.ending import housekeeping
    from guardrun.store.queue import Queue

    if arguments.task == "recover":
        list(housekeeping.end_unwatched(Queue(store), [arguments.run]))
        return 0
    # After a failure, the daemon waits longer before it tries again.
    return 0 if housekeeping.do_all(store, os.environ, arguments.run and store.run(arguments.run)) else 1
