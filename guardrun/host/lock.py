"""The heavy lock: a plain flock(2) that flock(1) users and other accounts share."""

import fcntl
import os
import stat
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from guardrun.errors import Refusal, explain
from guardrun.host.identity import Process, lineage, read_proc, read_process


def open_lock_file(path: Path) -> int:
    """Read-only and never truncated or unlinked: it may be another account's."""
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    try:
        # With fs.protected_regular, a plain O_CREAT is refused on another account's file in /tmp.
        with suppress(FileExistsError):
            created = os.open(path, flags | os.O_CREAT | os.O_EXCL, 0o644)
            os.fchmod(created, 0o644)
            return created
        descriptor = os.open(path, flags)
    except OSError as error:
        problem = f"{path} is a symbolic link" if path.is_symlink() else explain(error)
        raise Refusal(f"Cannot open the lock file: {problem}. Fix that, or set lock_file.") from None
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise Refusal(f"The lock file {path} is not a regular file. Remove it, or set lock_file.")
    return descriptor


class HeavyLock:
    def __init__(self, path: Path) -> None:
        from filelock import lock_descriptor, unlock_descriptor

        self.path = path
        self.descriptor = open_lock_file(path)
        self._lock, self._unlock = lock_descriptor, unlock_descriptor
        self._guard = threading.Lock()
        self._wanted = False
        self._queued: set[int] = set()  # descriptors on which a thread is blocked

    def take(self, on_free: Callable[[], object]) -> bool:
        """Take the lock, or queue for it in the kernel and have `on_free` called when that succeeds."""
        with self._guard:
            self._wanted = True
            if self._lock(self.descriptor, blocking=False):
                return True
            if self.descriptor not in self._queued:
                # filelock polls, and a poller never gets a turn between blocked flock(1) waiters.
                self._queued.add(self.descriptor)
                threading.Thread(target=self._block, args=(self.descriptor, on_free), daemon=True).start()
        return False

    def _block(self, descriptor: int, on_free: Callable[[], object]) -> None:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        with self._guard:
            self._queued.discard(descriptor)
            if not self._wanted or descriptor != self.descriptor:
                self._unlock(descriptor)
        on_free()

    def release(self) -> None:
        """Closing would not do: the other watcher shares the description, and may be stopped."""
        with self._guard:
            self._wanted = False
            self._unlock(self.descriptor)

    def reopen_if_replaced(self) -> bool:
        """A lock on a file that somebody has deleted excludes nobody."""
        with suppress(FileNotFoundError):
            if os.path.samestat(os.fstat(self.descriptor), self.path.lstat()):
                return False
        self.release()
        self.descriptor = open_lock_file(self.path)
        return True


def is_held(path: Path) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False


def holder(path: Path) -> Process | None:
    """The process that took the lock, where /proc/locks tells and it is still there."""
    with suppress(OSError):
        status = path.stat()
        device = f"{os.major(status.st_dev):02x}:{os.minor(status.st_dev):02x}:".encode()
        rows = [row for row in map(bytes.split, read_proc("locks").splitlines()) if row[1] == b"FLOCK"]
        rows = [row for row in rows if row[5].endswith(b":%d" % status.st_ino)]
        for row in rows:
            # On btrfs and overlayfs, stat and /proc/locks name different devices.
            if row[5].startswith(device) or _descriptors_on(int(row[4]), status):
                return read_process(int(row[4]))
    return None


def is_held_by_ancestor(path: Path) -> bool:
    if not is_held(path):
        return False
    ancestors = [process.pid for process in lineage()]
    with suppress(OSError):
        status = path.stat()
        # After `exec 9>LOCK; flock 9` the taker is gone, and only the descriptor shows who holds the lock.
        for pid in ancestors:
            for descriptor in _descriptors_on(pid, status):
                if b"FLOCK" in (details := read_proc(f"{pid}/fdinfo/{descriptor}")) and b"WRITE" in details:
                    return True
    taker = holder(path)
    return taker is not None and taker.pid in ancestors


def withhold_from_children(path: Path) -> None:
    """Under `flock LOCK guardrun …` the caller's lock is inherited. The job must not inherit it in turn."""
    with suppress(OSError):
        for descriptor in _descriptors_on(os.getpid(), path.stat()):
            if descriptor > 2:
                os.set_inheritable(descriptor, False)


def _descriptors_on(pid: int, file: os.stat_result) -> list[int]:
    found = []
    with suppress(OSError):
        for name in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                if os.path.samestat(os.stat(f"/proc/{pid}/fd/{name}"), file):
                    found.append(int(name))
    return found
