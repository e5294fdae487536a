"""The one stop, for every ending: a timeout, a clean exit, a takeover and a recovery alike."""

import signal
import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from guardrun.config.settings import Settings
from guardrun.host.deadline import Deadline
from guardrun.host.identity import Process
from guardrun.host.tree import OwnTree, Tree
from guardrun.model import Processes, ProcessName

LINGER_SECONDS = 1
FREEZE_SECONDS = 5
KILL_SECONDS = 10
LISTED_PROCESSES = 20


class Stopped(NamedTuple):
    signalled: list[Process]
    remaining: list[Process]
    proven_empty: bool


def longest_stop(settings: Settings) -> float:
    return LINGER_SECONDS + settings.grace + FREEZE_SECONDS + KILL_SECONDS


def stop_signal(settings: Settings) -> int:
    return signal.Signals[f"SIG{settings.stop_signal}"]


class Stop:
    """The steps of a stop. They need no thread, no new process and no import, which a job could deny them.

    Whoever makes the stop sleeps through each of `pauses()`, and then reads `result()`.
    """

    def __init__(
        self, tree: Tree, signum: int, grace: float, *, linger: bool, in_a_hurry: Callable[[], bool]
    ) -> None:
        self._tree, self._signum, self._grace = tree, signum, grace
        self._lingers, self._in_a_hurry = linger, in_a_hurry
        self._signalled: dict[tuple[int, int], Process] = {}

    def pauses(self) -> Iterator[float]:
        if self._lingers:  # after the job's own exit, `> >(tee log)` may still be writing
            yield from self._wait_empty(Deadline(LINGER_SECONDS, waiting_for="the job's last processes"))
        if not self._tree.is_empty():
            yield from self._ask()
        if not self._tree.is_empty():
            yield from self._kill()

    def _wait_empty(self, deadline: Deadline) -> Iterator[float]:
        for pause in deadline.pauses():
            if self._in_a_hurry() or self._tree.is_empty():
                return
            yield pause

    def _ask(self) -> Iterator[float]:
        # Only once, so that what an EXIT trap starts may finish.
        self._signal(self._tree.walk(), self._signum, signal.SIGCONT)
        for pause in self._wait_empty(Deadline(self._grace, waiting_for="the job's processes to stop")):
            yield pause
            if isinstance(self._tree, OwnTree):
                # One that is hidden can only be found, and asked, once its parent has gone.
                found = self._tree.hidden_children(besides=self._signalled.values())
                self._signal(found, self._signum, signal.SIGCONT)

    def _kill(self) -> Iterator[float]:
        if not isinstance(self._tree, OwnTree) or self._tree.has_adopted:
            # From outside, the child of a killed process goes to init and is lost from sight.
            self._tree.freeze(Deadline(FREEZE_SECONDS, waiting_for="the job's processes to freeze"))
        for pause in Deadline(KILL_SECONDS, waiting_for="killed processes to go").pauses(0.005):
            self._signal(self._tree.walk(), signal.SIGKILL)
            if self._tree.is_empty():
                return
            yield pause

    def _signal(self, processes: list[Process], *signums: int) -> None:
        for process in processes:
            self._signalled[process.pid, process.start_ticks] = process
            for signum in signums:
                self._tree.signal(process, signum)

    def result(self) -> Stopped:
        proven_empty = self._tree.is_proven_empty()
        remaining = [] if proven_empty else self._tree.walk()
        return Stopped(list(self._signalled.values()), remaining, proven_empty)


def stop_tree(
    tree: Tree, signum: int, grace: float, *, linger: bool, in_a_hurry: Callable[[], bool] = lambda: False
) -> Stopped:
    stop = Stop(tree, signum, grace, linger=linger, in_a_hurry=in_a_hurry)
    for pause in stop.pauses():
        time.sleep(pause)
    return stop.result()


def tally(processes: Processes, stopped: Stopped, *, after_own_exit: bool) -> Processes:
    survivors = {process.pid for process in stopped.remaining}
    reaped = [process for process in stopped.signalled if process.pid not in survivors]
    left_behind = processes.left_behind + (named(stopped.signalled) if after_own_exit else ())
    return processes._replace(
        reaped=processes.reaped + len(reaped),
        remaining=named(stopped.remaining),
        proven_empty=stopped.proven_empty,
        left_behind=left_behind[:LISTED_PROCESSES],
    )


def named(processes: Iterable[Process]) -> tuple[ProcessName, ...]:
    return tuple(ProcessName(process.pid, process.name) for process in processes)[:LISTED_PROCESSES]
