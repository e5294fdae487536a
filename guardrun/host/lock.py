"""The heavy lock: a plain flock(2) that flock(1) users and other accounts share."""

import errno
import fcntl
import os
import pwd
import stat
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from guardrun.errors import Refusal, explain
from guardrun.host import lock
from guardrun.host.identity import Process, lineage, namespace, read_proc, read_process
from guardrun.host.threads import threads

MOST_DELETED_FILES = 16  # a job that deletes the lock file in a loop must not use up the descriptors
_OPEN_FLAGS = os.O_NOFOLLOW | os.O_NONBLOCK
_OPEN_TRIES = 20
_FIRST_PID_NAMESPACE = "pid:[4026531836]"  # the kernel gives it this number on every machine


def open_lock_file(path: Path) -> int:
    """Never written, truncated or unlinked: it may be another account's."""
    try:
        descriptor = _create_or_open(path)
    except OSError as error:
        problem = f"{path} is a symbolic link" if path.is_symlink() else explain(error)
        raise Refusal(f"Cannot open the lock file: {problem}. Fix that, or set lock_file.") from None
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise Refusal(f"The lock file {path} is not a regular file. Remove it, or set lock_file.")
    return descriptor


def _create_or_open(path: Path) -> int:
    # With fs.protected_regular, a plain O_CREAT is refused on another account's file in /tmp.
    for _ in range(_OPEN_TRIES):
        with suppress(FileExistsError):
            created = os.open(path, _OPEN_FLAGS | os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o644)
            os.fchmod(created, 0o644)
            return created
        with suppress(FileNotFoundError):  # it was there a moment ago, and has been deleted since
            return _open_existing(path)
    raise Refusal(f"Something keeps deleting the lock file {path}. Stop that, or set lock_file.")


def _open_existing(path: Path) -> int:
    try:
        return os.open(path, _OPEN_FLAGS | os.O_RDWR)  # NFS locks only what is open for writing
    except FileNotFoundError:
        raise
    except OSError:
        return os.open(path, _OPEN_FLAGS | os.O_RDONLY)


class HeavyLock:
    """One run's hold on the lock file, or its place in the kernel's line for it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.descriptor = open_lock_file(path)
        self._guard = threading.RLock()
        self._wanted = False
        self._queued: set[int] = set()  # descriptors on which a thread is blocked
        self._deleted: list[int] = []  # descriptors of lock files that were deleted during the turn

    def take(self, on_free: Callable[[], object]) -> bool:
        """Take the lock, or queue for it in the kernel and have `on_free` called when that succeeds."""
        with self._guard:
            self._wanted = True
            if self._try_lock():
                return True
            if self.descriptor not in self._queued:
                # One that polled would never get a turn between blocked flock(1) waiters.
                threads.start(partial(self._block, self.descriptor, on_free))
                self._queued.add(self.descriptor)
        return False

    def _try_lock(self) -> bool:
        try:
            fcntl.flock(self.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        except OSError as error:
            if error.errno == errno.EBADF:
                problem = "on NFS, that takes the right to write to it. Run `chmod a+w` on it as its owner"
            else:
                problem = f"{error.strerror}. Mount its filesystem with locking"
            raise Refusal(f"Cannot lock {self.path}: {problem}, or set lock_file.") from None
        return True

    def _block(self, descriptor: int, on_free: Callable[[], object]) -> None:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        with self._guard, suppress(OSError):
            self._queued.discard(descriptor)
            if not self._wanted or descriptor not in (self.descriptor, *self._deleted):
                fcntl.flock(descriptor, fcntl.LOCK_UN)
        on_free()

    def release(self) -> None:
        """Closing would not do: the other watcher shares the description, and may be stopped."""
        with self._guard:
            self._wanted = False
            for descriptor in (self.descriptor, *self._deleted):
                with suppress(OSError):  # a filesystem that cannot unlock has not locked either
                    fcntl.flock(descriptor, fcntl.LOCK_UN)

    def reopen_if_replaced(self) -> bool:
        """For a waiter: a lock on a file that somebody has deleted excludes nobody."""
        if not self._is_replaced():
            return False
        self.release()
        self.descriptor = open_lock_file(self.path)
        return True

    def take_again_if_replaced(self) -> bool | None:
        """For the holder: whether it got the new file at once, or None if the file is still the same.

        It keeps the deleted file locked too, since others may be waiting on that one.
        """
        if not self._is_replaced():
            return None
        descriptor = open_lock_file(self.path)
        with self._guard:
            if not self._wanted:  # the turn has ended meanwhile
                os.close(descriptor)
                return None
            self._deleted.append(self.descriptor)
            self.descriptor = descriptor
            if len(self._deleted) > MOST_DELETED_FILES and self._deleted[-1] not in self._queued:
                os.close(self._deleted.pop())
            return self.take(on_free=lambda: None)

    def _is_replaced(self) -> bool:
        try:
            return not os.path.samestat(os.fstat(self.descriptor), self.path.lstat())
        except OSError as error:
            return error.errno in (errno.ENOENT, errno.ESTALE)


def is_held(path: Path) -> bool:
    """Whether anybody has the lock, shared or not. Trying to take it would make another's `flock -n` fail."""
    with suppress(OSError):
        file = path.stat()
        if _takers(file):
            return True
        # In a container, /proc/locks leaves out a lock whose taker has exited, as flock(1) does in
        # `exec 9>LOCK; flock 9`.
        if namespace("pid") != _FIRST_PID_NAMESPACE:
            return any(_locks_of(int(pid), file) for pid in os.listdir("/proc") if pid.isdigit())
    return False


def holder(path: Path) -> Process | None:
    """The process that took the lock, where /proc/locks tells and it is still there."""
    with suppress(OSError):
        return next(filter(None, map(read_process, _takers(path.stat()))), None)
    return None


def is_held_by_ancestor(path: Path) -> bool:
    """For a run that is about to ask for the lock, since it takes a free one for an instant."""
    with suppress(OSError):
        if _can_be_shared(path):  # reading /proc/locks would cost each run 7 ms
            return False
        file = path.stat()
        ancestors = [process.pid for process in lineage()]
        # After `exec 9>LOCK; flock 9` the taker is gone, and only the descriptor shows who holds the lock.
        if any(b"WRITE" in lock for pid in ancestors for lock in _locks_of(pid, file)):
            return True
        return any(pid in ancestors for pid in _takers(file, exclusive=True))
    return False


def _can_be_shared(path: Path) -> bool:
    descriptor = os.open(path, _OPEN_FLAGS | os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    finally:
        os.close(descriptor)
    return True


def _takers(file: os.stat_result, *, exclusive: bool = False) -> list[int]:
    """The processes that /proc/locks names for this file. A waiter's row has an arrow, and is left out."""
    device = f"{os.major(file.st_dev):02x}:{os.minor(file.st_dev):02x}:".encode()
    takers = []
    for row in map(bytes.split, read_proc("locks").splitlines()):
        kind, mode, pid, inode = row[1], row[3], row[4], row[5]
        if kind != b"FLOCK" or not inode.endswith(b":%d" % file.st_ino) or (exclusive and mode != b"WRITE"):
            continue
        # On btrfs and overlayfs, stat and /proc/locks name different devices.
        if inode.startswith(device) or _descriptors_on(int(pid), file) or not read_process(int(pid)):
            takers.append(int(pid))
    return takers


def _locks_of(pid: int, file: os.stat_result) -> list[bytes]:
    """The kernel's description of each of a process's descriptors that has a flock on this file."""
    found = []
    for descriptor in _descriptors_on(pid, file):
        with suppress(OSError):
            if b"FLOCK" in (details := read_proc(f"{pid}/fdinfo/{descriptor}")):
                found.append(details)
    return found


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


def other_account_using(lock_file: Path, *, is_held: bool) -> str | None:
    """The name of another account that holds the lock, or else that made its file."""
    owners = []
    with suppress(OSError):
        if is_held and (holder := lock.holder(lock_file)):
            owners.append(os.stat(f"/proc/{holder.pid}").st_uid)
        owners.append(lock_file.stat().st_uid)
    return next((_name_of(uid) for uid in owners if uid != os.geteuid()), None)


def _name_of(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"uid {uid}"
