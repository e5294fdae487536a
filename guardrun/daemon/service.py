"""The daemon's process: it sleeps until it is woken or something is due, and then takes one look."""

import gc
import os
import signal
import socket
import time
from contextlib import suppress
from itertools import count

from guardrun.daemon.dispatch import WATCHFUL_SECONDS, Dispatcher
from guardrun.ending.launching import launch
from guardrun.host import installation
from guardrun.host.reaper import Child, reaper
from guardrun.host.signals import CANCELLING, SignalPipe
from guardrun.host.spawn import wait_readable
from guardrun.store import presence
from guardrun.store.accepting import storing
from guardrun.store.events import Events
from guardrun.store.files import Claim
from guardrun.store.queue import Queue
from guardrun.store.state import Store
from guardrun.store.wakeups import DAEMON, WakeupPipe

REST_PER_LOOK = 9  # so the daemon takes a tenth of a core, however often it is woken
LONGEST_REST = 1.0
# Only a full collection frees Python's stock of spare tuples, which would grow by some MiB over a few nights.
LOOKS_PER_COLLECTION = 500


def serve(store: Store) -> bool:
    """Until told to stop. False at once if the state directory has a daemon already."""
    os.chdir("/")
    notifier = Notifier()
    signals = SignalPipe({signal.SIGCHLD, *CANCELLING})
    with storing(store):
        wakeup_pipe = WakeupPipe(store, DAEMON)
        if not (claim := presence.claim(store, installation.current(), under_systemd=notifier.is_service)):
            return False

    def launch_task(task: str, *arguments: str) -> Child:
        scope = ["--scope"] if notifier.is_service else []
        return launch(store, {**os.environ, **installation.import_path()}, task, *arguments, *scope)

    with claim:
        notifier.send("READY=1")
        events = Events(store.events_file)
        events.note("daemon_started", pid=os.getpid())
        dispatcher, looks = Dispatcher(Queue(store), launch_task, events), count(1)
        while not (stopped_by := CANCELLING.intersection(signals.received())) and not _is_deleted(claim):
            wakeup_pipe.clear()
            reaper.reap()
            cpu_before = time.process_time()
            try:
                if wakeup_pipe.is_deleted():
                    deleted, wakeup_pipe = wakeup_pipe, WakeupPipe(store, DAEMON)
                    os.close(deleted.descriptor)
                pause = dispatcher.step()
            except Exception:
                events.failure("look_failed")
                pause = WATCHFUL_SECONDS
            if next(looks) % LOOKS_PER_COLLECTION == 0:
                gc.collect()
            notifier.send("WATCHDOG=1")
            # A look grows with the queue, and each run that leaves a long queue asks for another.
            rest = min(REST_PER_LOOK * (time.process_time() - cpu_before), LONGEST_REST)
            wait_readable([signals.descriptor], rest)
            pause = min(pause, notifier.watchdog_pause) - rest
            wait_readable([wakeup_pipe.descriptor, signals.descriptor], max(0, pause))
        # Any other TERM may be a stray one, after which `wait` should bring the daemon back.
        if signal.SIGINT in stopped_by or (stopped_by and notifier.is_service):
            presence.mark_stopped_on_purpose(store)
        notifier.send("STOPPING=1")
        events.note("daemon_stopped", pid=os.getpid())
    return True


def _is_deleted(claim: Claim) -> bool:
    """Somebody has removed the state directory, and a new one would get a daemon of its own."""
    return os.fstat(claim.descriptor).st_nlink == 0


class Notifier:
    def __init__(self) -> None:
        # Taken out of the environment, so that no keeper or job can speak for the service.
        self._address = os.environ.pop("NOTIFY_SOCKET", "")
        microseconds = os.environ.pop("WATCHDOG_USEC", "")
        os.environ.pop("WATCHDOG_PID", None)
        self.is_service = bool(self._address)
        self.watchdog_pause = int(microseconds) / 3e6 if microseconds.isdigit() else float("inf")

    def send(self, state: str) -> None:
        if self._address:
            address = "\0" + self._address[1:] if self._address.startswith("@") else self._address
            with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
                manager.sendto(state.encode(), socket.MSG_DONTWAIT, address)
