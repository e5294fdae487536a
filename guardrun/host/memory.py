"""How much memory a job holds that the kernel could not take back: its own pages, and its files in memory."""

import os
import stat
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from guardrun.config.units import MIB
from guardrun.host import libc
from guardrun.host.cgroup import parse_counters
from guardrun.host.folders import walk
from guardrun.host.identity import Process, living_thread, read_proc
from guardrun.host.moments import CLOCK_GRAIN
from guardrun.host.mounts import mounts

SMALL_PROCESS = 32 * MIB  # not worth a second reading
_NAMELESS = ("/memfd:", "/SYSV", "/dev/zero")  # how /proc shows shared memory that is on no mount
_Found = dict[tuple[int, int], tuple[str, int]]  # the path and size of each file, by device and inode


def resident_memory(process: Process) -> int:
    """A cheap figure that is never too low: RSS, less the pages of files on a disk where those may matter."""
    if process.rss > SMALL_PROCESS:
        with suppress(OSError, KeyError):
            status = parse_counters(read_proc(f"{living_thread(process)}/status").replace(b"\t", b" "))
            return (status["RssAnon"] + status["RssShmem"]) << 10
    return process.rss


def proportional_memory(processes: Iterable[Process], counted_files: Collection[str] = ()) -> int:
    """PSS, so pages that forks share count once. It costs 15 ms a GiB, so it only confirms a high RSS.

    It leaves out the pages of files on a disk, which the kernel can drop, and those of `counted_files`.
    """
    import psutil

    places, total = _Places(), 0
    for process in processes:
        try:
            for mapped in psutil.Process(living_thread(process)).memory_maps():
                path = _without_deleted(mapped.path)
                is_shared_memory = places.is_in_memory(path) and path not in counted_files
                total += mapped.pss if is_shared_memory else min(mapped.pss, mapped.anonymous)
        except psutil.NoSuchProcess:
            pass
        except (psutil.Error, OSError):
            total += process.rss
    return total


def shared_memory_on_host() -> int:
    """The size of all files in memory, whoever's they are."""
    return parse_counters(read_proc("meminfo")).get("Shmem", 0) << 10


class FilesInMemory(NamedTuple):
    size: int = 0
    paths: frozenset[str] = frozenset()


class MemoryFileFinder:
    """Finds a job's files in memory, whose pages are in nobody's RSS unless they are mapped.

    The kernel does not say whose such a file is. It is taken to be the job's if the job holds it open and it
    has no name, if the job was seen writing it and it is newer than the run, or if it is in the private temp
    folder.
    """

    def __init__(self) -> None:
        self._began = time.time() - 2 * CLOCK_GRAIN
        self._written: dict[tuple[int, int], str] = {}  # their paths, for after they are closed

    def find(self, processes: Iterable[Process], private_tmp: Path | None) -> FilesInMemory:
        places = _Places()
        inherited = {_key(file) for _, _, file in _open_files(os.getpid(), places)}
        found: _Found = {}
        for process in processes:
            for link, path, file in _open_files(living_thread(process), places):
                if _key(file) in inherited:
                    continue
                if file.st_nlink == 0:
                    found[_key(file)] = path, file.st_blocks * 512
                elif self._is_being_made(link):
                    self._written[_key(file)] = path
        found |= self._written_files()
        if private_tmp and places.is_in_memory(folder := os.path.realpath(private_tmp)):
            found |= _files_under(folder)
        size = sum(size for _, size in found.values())
        return FilesInMemory(size, frozenset(path for path, _ in found.values()))

    def _is_being_made(self, link: str) -> bool:
        with suppress(OSError):
            is_writing = os.lstat(link).st_mode & stat.S_IWUSR  # the link's mode is the descriptor's
            return bool(is_writing) and (libc.birth_time(link) or 0) >= self._began
        return False

    def _written_files(self) -> _Found:
        found = {}
        for key, path in self._written.items():
            with suppress(OSError):
                if _key(file := os.lstat(path)) == key:
                    found[key] = path, file.st_blocks * 512
        self._written = {key: path for key, (path, _) in found.items()}
        return found


class _Places:
    """Tells from a path alone whether a file is in memory. A look at the file could hang with its mount."""

    def __init__(self) -> None:
        self._kinds = {str(mount.point): mount.kind for mount in mounts()}

    def is_in_memory(self, path: str) -> bool:
        if path.startswith(_NAMELESS):
            return True
        if not path.startswith("/"):
            return False
        while path not in self._kinds and path != os.path.dirname(path):
            path = os.path.dirname(path)
        return self._kinds.get(path) in ("tmpfs", "ramfs")


def _open_files(pid: int, places: _Places) -> Iterator[tuple[str, str, os.stat_result]]:
    """Each regular file in memory that a process has open: its link in /proc, its path and its status."""
    with suppress(OSError):
        for number in os.listdir(f"/proc/{pid}/fd"):
            with suppress(OSError):
                path = _without_deleted(os.readlink(link := f"/proc/{pid}/fd/{number}"))
                if places.is_in_memory(path) and stat.S_ISREG((file := os.stat(link)).st_mode):
                    yield link, path, file


def _files_under(folder: str) -> _Found:
    found = {}
    with suppress(OSError):
        for one in walk(os.path.realpath(folder)):
            for entry in one.files:
                with suppress(OSError):
                    file = entry.stat(follow_symlinks=False)
                    found[_key(file)] = "/".join([*one.names, entry.name]), file.st_blocks * 512
    return found


def _key(file: os.stat_result) -> tuple[int, int]:
    return file.st_dev, file.st_ino


def _without_deleted(path: str) -> str:
    return path.removesuffix(" (deleted)")
