"""The few ways in which the store writes and locks a file."""

import errno
import fcntl
import os
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Generic, TypeVar

from guardrun import codec
from guardrun.host import libc
from guardrun.host.deadline import Deadline

T = TypeVar("T")
MUTEX_SECONDS = 20
FIXED_BYTES = 4096


def write_all(descriptor: int, data: bytes | memoryview) -> None:
    view = memoryview(data)
    while view:
        view = view[os.write(descriptor, view) :]


def write_file(path: Path, data: bytes, *, sync: bool = False, mode: int | None = None) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    try:
        if mode is not None:
            os.fchmod(descriptor, mode)
        write_all(descriptor, data)
        if sync:
            os.fsync(descriptor)
    finally:
        os.close(descriptor)


def write_marker(path: Path, content: bytes = b"\n") -> None:
    """Make a file whose being there is what counts.

    Cleaners of temp and cache folders remove empty files and empty folders. So a marker has some content
    wherever the disk has room for it, and its folder is made again if that is gone.
    """
    path.parent.mkdir(0o700, exist_ok=True)
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    try:
        with suppress(OSError):
            write_all(descriptor, content)
    finally:
        os.close(descriptor)


def create_with_room(path: Path) -> None:
    """Empty, but with its first block. A full disk then leaves a torn line in it, and not just nothing."""
    with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb", 0) as file:
        try:
            libc.allocate(file.fileno(), FIXED_BYTES)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):  # some filesystems just cannot allocate
                error.filename = str(path)
                raise


def draft_for(path: Path) -> Path:
    return path.with_name(f".{path.name[:50]}.{os.urandom(4).hex()}")


def replace_file(path: Path, data: bytes, *, sync: bool = True, mode: int | None = None) -> None:
    """A reader, or a crash, finds the old content or the new, never a part."""
    draft = draft_for(path)
    try:
        write_file(draft, data, sync=sync, mode=mode)
        draft.replace(path)
    except OSError as error:
        remove(draft)
        error.filename = str(path)
        raise
    if sync:
        sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def remove(*paths: Path) -> None:
    for path in paths:
        with suppress(OSError):
            path.unlink()


def names_in(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except (FileNotFoundError, NotADirectoryError):
        return []


def remove_older_than(seconds: float, folder: Path) -> None:
    for name in names_in(folder):
        with suppress(OSError):
            if time.time() - (folder / name).stat().st_mtime > seconds:
                (folder / name).unlink()


def _whole_file(kind: int) -> bytes:
    return struct.pack("hhqqi4x", kind, os.SEEK_SET, 0, 0, 0)


class Claim:
    """A lock that says "alive" for as long as any process that shares it is.

    It is an open file description lock: like a flock it survives a fork, but it can be tested without
    being taken, so looking at a run never makes a claim on it fail.
    """

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    @classmethod
    def attempt(cls, path: Path) -> "Claim | None":
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            fcntl.fcntl(descriptor, fcntl.F_OFD_SETLK, _whole_file(fcntl.F_WRLCK))
        except (BlockingIOError, PermissionError):
            os.close(descriptor)
            return None
        return cls(descriptor)

    def release(self) -> None:
        """Let go, also on behalf of a process that shares the claim."""
        fcntl.fcntl(self.descriptor, fcntl.F_OFD_SETLK, _whole_file(fcntl.F_UNLCK))

    def __enter__(self) -> "Claim":
        return self

    def __exit__(self, *_: object) -> None:
        self.release()
        os.close(self.descriptor)


def is_claimed(path: Path) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except (FileNotFoundError, NotADirectoryError):
        return False
    try:
        answer = fcntl.fcntl(descriptor, fcntl.F_OFD_GETLK, _whole_file(fcntl.F_WRLCK))
    finally:
        os.close(descriptor)
    return bool(struct.unpack_from("h", answer)[0] != fcntl.F_UNLCK)


@contextmanager
def mutex(path: Path, seconds: float = MUTEX_SECONDS) -> Iterator[None]:
    path.parent.mkdir(0o700, exist_ok=True)
    with Deadline(seconds, waiting_for=f"the lock {path}").wait(lambda: Claim.attempt(path)):
        yield


class FixedFile(Generic[T]):
    """One small value, overwritten in place. Once it has been written, a full disk cannot refuse it."""

    def __init__(self, kind: type[T], descriptor: int) -> None:
        self._kind, self._descriptor = kind, descriptor

    def write(self, value: T, *, sync: bool = False) -> None:
        line = codec.line(value).ljust(FIXED_BYTES, b"\n")
        written = 0
        while written < len(line):
            written += os.pwrite(self._descriptor, line[written:], written)
        if sync:
            os.fdatasync(self._descriptor)

    def read(self) -> T | None:
        for _ in range(3):  # a read can overlap a write
            with suppress(ValueError, OSError):
                line = os.pread(self._descriptor, 16 * FIXED_BYTES, 0).partition(b"\n")[0]
                return codec.loads(self._kind, line)
        return None


def read_fixed(kind: type[T], path: Path) -> T | None:
    with suppress(OSError), open(path, "rb", 0) as file:
        return FixedFile(kind, file.fileno()).read()
    return None
