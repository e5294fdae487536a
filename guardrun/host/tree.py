"""The processes of a run: found by descent, recorded, and only then signalled."""

import os
import signal
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache

from guardrun.host.cgroup import JobCgroup
from guardrun.host.deadline import Deadline
from guardrun.host.identity import Identity, Process, find, myself, read_proc, read_process, send
from guardrun.host.reaper import Child, become_subreaper, reaper
from guardrun.host.survey import every_process

Recorder = Callable[[list[Process], list[Process]], None]  # gets the new processes, and all that are alive
HIDDEN = -1  # in place of the start time of a child that cannot be read


class Tree:
    """A tree seen from outside: the processes that are known, and whatever descends from them."""

    def __init__(
        self, record: Recorder | None = None, known: Iterable[Identity] = (), cgroup: JobCgroup | None = None
    ) -> None:
        self.cgroup = cgroup
        self.recorded = 0
        self._record = record
        self._known = {process.pid: process for identity in known if (process := find(identity))}
        self._lock = threading.Lock()

    def walk(self) -> list[Process]:
        """The live members, parents first. Each has been recorded by the time that it is returned."""
        with self._lock:
            children_of = _children_lister()
            alive = {pid: now for pid, then in self._known.items() if (now := _again(then))}
            new = [process for process in self._roots(children_of, alive) if not process.is_dead]
            alive |= {process.pid: process for process in new}
            pending = list(alive.values())
            for parent in pending:
                unseen = filter(None, (read_process(pid) for pid in children_of(parent) if pid not in alive))
                born = [child for child in unseen if child.parent == parent.pid and not child.is_dead]
                # If the parent's PID has changed hands since it was read, these are a stranger's children.
                if born and _again(parent):
                    alive |= {child.pid: child for child in born}
                    new += born
                    pending += born
            self._known = alive
            self.recorded += len(new)
            if new and self._record:
                self._record(new, pending)
        # A job may start guardrun, which may then be the one to recover that job's run.
        return [process for process in pending if process.pid != os.getpid()]

    def _roots(self, children_of: Callable[[Process], list[int]], alive: dict[int, Process]) -> list[Process]:
        if self.cgroup is None:
            return []
        unseen = [process for pid in self.cgroup.members() - alive.keys() if (process := read_process(pid))]
        members = self.cgroup.members() if unseen else set()  # again, in case a PID was reused in between
        return [process for process in unseen if process.pid in members]

    def is_proven_empty(self) -> bool:
        return self.cgroup is not None and self.cgroup.is_empty() and not self.walk()

    def is_empty(self) -> bool:
        return not self.walk()

    def signal_all(self, *signums: int) -> list[Process]:
        members = self.walk()
        for process in members:
            for signum in signums:
                self.signal(process, signum)
        return members

    def signal(self, member: Process, signum: int) -> None:
        send(member.identity, signum)

    def freeze(self, deadline: Deadline) -> None:
        """STOP the members until a walk finds none that could still fork."""
        signalled: set[Identity] = set()
        settled = False
        for _ in deadline.ticks():
            members = self.walk()
            if settled and signalled.issuperset(process.identity for process in members):
                return
            signalled.update(process.identity for process in members)
            settled = True
            for process in members:
                was_moving = not process.is_stopped and send(process.identity, signal.SIGSTOP)
                # One in D state stays there until its vfork child runs, and forks nothing meanwhile.
                if was_moving and process.state != "D":
                    settled = False


class OwnTree(Tree):
    """Everything below this process, which adopts orphans and so can prove the tree empty.

    Children that this process has already (`cmd & exec guardrun …`) are spared, with what they orphan.

    A child that cannot be read is a member all the same: hidepid hides ssh-agent, and without a free
    descriptor nothing can be read. Whatever such a child has started becomes a child in turn when it dies.
    """

    def __init__(self, record: Recorder | None = None, cgroup: JobCgroup | None = None) -> None:
        super().__init__(record, cgroup=cgroup)
        self._adopts = become_subreaper()
        self._me = myself()
        self._let_go: set[int] = set()
        self.has_adopted = False
        self._children_file = _own_children_file(self._me.pid)
        earlier = {pid: read_process(pid) for pid in _children_lister()(self._me)}
        self._strangers = Tree(known=[process.identity for process in earlier.values() if process])
        self._hidden_strangers = {pid for pid, process in earlier.items() if not process}
        self._has_strangers = bool(self._hidden_strangers) or not self._strangers.is_empty()

    def adopt(self, identities: Iterable[Identity]) -> None:
        """Takes in processes that were recorded elsewhere, and do not descend from this one."""
        with self._lock:
            found = {
                one.pid: one for one in filter(None, map(find, identities)) if one.pid not in self._known
            }
            self._known |= found
            self.has_adopted = self.has_adopted or bool(found)
            if found and self._record:
                self._record([*found.values()], [*self._known.values()])

    def let_go(self, top: Process, ancestor: int) -> None:
        """From now on it is no member, and nor are those below it, or its one ancestor."""
        family = {process.pid for process in Tree(known=[top.identity]).walk()}
        with self._lock:
            self._let_go = {top.pid}
            self._known = {
                pid: one for pid, one in self._known.items() if pid not in family and pid != ancestor
            }

    def walk(self) -> list[Process]:
        try:
            members = super().walk()
        except (OSError, MemoryError):
            return list(map(self._hidden, self._children()))
        return members + self.hidden_children(besides=members)

    def hidden_children(self, besides: Iterable[Process]) -> list[Process]:
        known = {process.pid for process in besides}
        return [self._hidden(pid) for pid in self._children() if pid not in known and _is_hidden(pid)]

    def _children(self) -> list[int]:
        """Finding them takes no new descriptor."""
        pids = {*reaper.awaited(), *_read_again(self._children_file)}
        return [pid for pid in pids if not self._is_stranger(pid)]

    def _hidden(self, pid: int) -> Process:
        return Process(pid, HIDDEN, "(hidden)", "?", self._me.pid, session=0, threads=1, cpu_seconds=0, rss=0)

    def is_spared(self, pid: int) -> bool:
        """Whether this child is one that no stop may end."""
        return pid in self._let_go

    def _is_stranger(self, pid: int) -> bool:
        if self.is_spared(pid):
            return True
        if not self._has_strangers:
            return False
        with suppress(OSError):
            is_known = pid in self._hidden_strangers or pid in self._strangers._known
            return is_known or os.getsid(pid) == self._me.session
        return True

    def signal(self, member: Process, signum: int) -> None:
        if member.start_ticks != HIDDEN:
            with suppress(OSError):  # no descriptor is free
                super().signal(member, signum)
                return
        reaper.signal_child(member.pid, signum)

    def note_strangers(self) -> None:
        """Follow the spared processes, so that one that starts a session of its own is still known."""
        if self._has_strangers:
            with suppress(OSError):
                self._strangers.walk()

    def _roots(self, children_of: Callable[[Process], list[int]], alive: dict[int, Process]) -> list[Process]:
        reaper.reap()
        pids = children_of(self._me._replace(threads=2))  # helper threads may have come since it was read
        children = [process for pid in pids if pid not in alive and (process := read_process(pid))]
        children = [
            process
            for process in children
            if process.parent == self._me.pid and not self.is_spared(process.pid)
        ]
        if self._has_strangers:
            spared = {process.pid for process in self._strangers.walk()}
            children = [p for p in children if p.pid not in spared and p.session != self._me.session]
        return children + super()._roots(children_of, alive | {process.pid: process for process in children})

    def is_proven_empty(self) -> bool:
        # A child that has ended is listed until it is collected, so no fork and exit can slip between.
        is_childless = reaper.reap() or bool(
            self._let_go and {*_children_lister()(self._me._replace(threads=2))} == self._let_go
        )
        is_proven = self._adopts and is_childless and (self.cgroup is None or self.cgroup.is_empty())
        return is_proven and not (self.has_adopted and self.walk())

    def is_empty(self) -> bool:
        # A walk can miss a process that forks and exits fast, so only the kernel's word counts, if it
        # can be had.
        return self.is_proven_empty() or ((self._has_strangers or not self._adopts) and not self.walk())


def kill_helper(child: Child) -> None:
    """Kill a child that has not ended yet with all its descendants, and collect it."""
    process = read_process(child.pid)
    # Not yet reaped after the reading, so the reading was of the child, and not of a PID's next owner.
    if process and reaper.poll(child) is None:
        tree = Tree(known=[process.identity])
        tree.freeze(Deadline(1, waiting_for="a helper to freeze"))
        tree.signal_all(signal.SIGKILL)
    Deadline(1, waiting_for="a helper to exit").holds_in_time(lambda: reaper.poll(child))


def _again(process: Process) -> Process | None:
    now = read_process(process.pid)
    return now if now and now.start_ticks == process.start_ticks and not now.is_dead else None


def _is_hidden(child: int) -> bool:
    try:
        if read_process(child):
            return False
    except (OSError, MemoryError):
        pass
    return reaper.signal_child(child, 0)  # or else it has just been collected


@cache
def _own_children_file(pid: int) -> int | None:
    """Kept open. Orphans become children of the first thread."""
    return os.open(f"/proc/{pid}/task/{pid}/children", os.O_RDONLY) if has_children_file() else None


def _read_again(children_file: int | None) -> list[int]:
    if children_file is None:
        return []
    listing = b""
    with suppress(OSError):
        while piece := os.pread(children_file, 65536, len(listing)):
            listing += piece
    return list(map(int, listing.split()))


@cache
def has_children_file() -> bool:
    return os.path.exists("/proc/thread-self/children")


def _children_lister() -> Callable[[Process], list[int]]:
    if has_children_file():
        return _listed_children
    by_parent: dict[int, list[int]] = {}
    for process in every_process():
        by_parent.setdefault(process.parent, []).append(process.pid)
    return lambda parent: by_parent.get(parent.pid, [])


def _listed_children(parent: Process) -> list[int]:
    pids: list[int] = []
    with suppress(FileNotFoundError, ProcessLookupError, PermissionError):
        # A child is listed under the thread that forked it.
        for thread in os.listdir(f"/proc/{parent.pid}/task") if parent.threads > 1 else [parent.pid]:
            with suppress(FileNotFoundError, ProcessLookupError):
                pids += map(int, read_proc(f"{parent.pid}/task/{thread}/children").split())
    return list(dict.fromkeys(pids))
