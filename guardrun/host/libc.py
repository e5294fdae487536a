"""System calls that Python lacks. Its builders differ: conda-forge's has no memfd_create and no pidfd."""

import errno
import os
import signal
import struct
from array import array
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

_PIDFD_SEND_SIGNAL, _PIDFD_OPEN = 424, 434
_MFD_CLOEXEC = 1
_FALLOC_FL_KEEP_SIZE = 1
_M_ARENA_MAX = -8
_AT_FDCWD, _STATX_BTIME = -100, 0x800


@cache
def _function(name: str) -> Callable[..., int]:
    import ctypes

    function = getattr(ctypes.CDLL(None, use_errno=True), name, None)
    if function is None:
        raise OSError(errno.ENOSYS, f"this libc has no {name}")
    function.restype = ctypes.c_long if name in ("syscall", "tee") else ctypes.c_int

    def call(*arguments: Any) -> int:
        # As longs: a variadic function would find rubbish in the upper half of an int.
        result = function(*(ctypes.c_long(value) if isinstance(value, int) else value for value in arguments))
        if result < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return int(result)

    return call


def memfd_create(name: str) -> int:
    if hasattr(os, "memfd_create"):
        return os.memfd_create(name)
    return _function("memfd_create")(name.encode(), _MFD_CLOEXEC)


def pidfd_open(pid: int) -> int:
    if hasattr(os, "pidfd_open"):
        return os.pidfd_open(pid)
    return _function("syscall")(_PIDFD_OPEN, pid, 0)


def pidfd_send_signal(pidfd: int, signum: int) -> None:
    if hasattr(signal, "pidfd_send_signal"):
        signal.pidfd_send_signal(pidfd, signum)
    else:
        _function("syscall")(_PIDFD_SEND_SIGNAL, pidfd, signum, 0, 0)


def birth_time(path: str) -> float | None:
    """When a file was made, where the kernel says. For tmpfs that takes Linux 5.18."""
    answer = array("q", bytes(256))  # struct statx
    _function("statx")(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, answer.buffer_info()[0])
    [known] = struct.unpack_from("I", answer)
    seconds, nanoseconds = struct.unpack_from("qI", answer, 80)
    return seconds + nanoseconds / 1e9 if known & _STATX_BTIME else None


def tee(source: int, destination: int, count: int) -> int:
    """Copy from one pipe to another, without waiting and without taking anything out of the first."""
    return _function("tee")(source, destination, count, os.SPLICE_F_NONBLOCK)


def allocate(descriptor: int, size: int) -> None:
    """Unlike posix_fallocate, this leaves the file's length as it is."""
    _function("fallocate")(descriptor, _FALLOC_FL_KEEP_SIZE, 0, size)


def share_one_heap() -> None:
    """glibc sets 64 MiB of addresses aside for each thread, which would soon use up a `ulimit -v`."""
    with suppress(OSError):
        _function("mallopt")(_M_ARENA_MAX, 1)


def prctl(option: int, value: int) -> None:
    _function("prctl")(option, value, 0, 0, 0)
