"""Walks, measures and removes directory trees, never through a symbolic link."""

import fcntl
import hashlib
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from guardrun.host.mounts import mounts

_AS_A_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
_FICLONE = 0x40049409
SCRATCH = ("__pycache__", ".vite", ".vite-temp")  # written by each use of what is around them
_CACHES = (*SCRATCH, ".cache")


class Folder(NamedTuple):
    """One folder of a walk. It is good only until the next."""

    descriptor: int
    names: Sequence[str]  # those that lead to it, the top's path first
    files: list[os.DirEntry[str]]  # all that is no folder
    subfolders: list[str]  # the walk leaves out those that are taken from this list

    @property
    def path(self) -> Path:
        return Path(*self.names)


def walk(
    top: Path | str, on_leaving: Callable[[int, str], object] = lambda parent, name: None
) -> Iterator[Folder]:
    """Yields each folder that can be read, before those in it.

    A job may leave any depth of them. So this needs no recursion, no long path, and only one descriptor.
    """
    try:
        here = os.open(top, _AS_A_FOLDER)
    except OSError:
        return
    names = [str(top)]
    pending: list[list[str]] = []  # for each level, the folders that are still to be entered
    above: list[os.stat_result] = []
    try:
        while True:
            with os.scandir(here) as listing:
                entries = [(entry.is_dir(follow_symlinks=False), entry) for entry in listing]
            pending.append([entry.name for is_folder, entry in entries if is_folder])
            yield Folder(here, names, [entry for is_folder, entry in entries if not is_folder], pending[-1])
            while not (below := _open_next(here, pending[-1])):
                if not above:
                    return
                here = _in_place_of(here, os.open("..", _AS_A_FOLDER, dir_fd=here))
                if not os.path.samestat(os.fstat(here), above.pop()):
                    raise OSError(f"a folder in {top} was moved meanwhile")
                pending.pop()
                on_leaving(here, names.pop())
            above.append(os.fstat(here))
            here = _in_place_of(here, below[0])
            names.append(below[1])
    finally:
        os.close(here)


def _open_next(parent: int, names: list[str]) -> tuple[int, str] | None:
    while names:
        with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            # Without the right to search it, there would be no way back up.
            os.stat(f"{(name := names.pop())}/.", dir_fd=parent)
            return os.open(name, _AS_A_FOLDER, dir_fd=parent), name
    return None


def _in_place_of(old: int, new: int) -> int:
    os.close(old)
    return new


def files_under(top: Path) -> list[Path]:
    """Returns the regular files, in order."""
    return sorted(
        one.path / file.name for one in walk(top) for file in one.files if file.is_file(follow_symlinks=False)
    )


def disk_usage(top: Path) -> int:
    blocks = 0
    with suppress(OSError):
        for folder in walk(top):
            blocks += os.fstat(folder.descriptor).st_blocks
            for file in folder.files:
                with suppress(OSError):
                    blocks += file.stat(follow_symlinks=False).st_blocks
    return blocks * 512


def mount_within(folder: Path) -> Path | None:
    """Asks the mount table, since a bind mount has the same device number as what is around it."""
    real = Path(os.path.realpath(folder))
    return next((mount.point for mount in mounts() if mount.point.is_relative_to(real)), None)


def remove_tree(folder: Path) -> None:
    if not os.path.lexists(folder):
        return
    if mount := mount_within(folder):
        raise OSError(f"{mount} is a mount point")
    if folder.is_symlink():
        raise OSError(f"{folder} is a symbolic link")
    _open_up(folder)
    for one in walk(folder, on_leaving=lambda parent, name: os.rmdir(name, dir_fd=parent)):
        for file in one.files:
            with suppress(FileNotFoundError):
                os.unlink(file.name, dir_fd=one.descriptor)
        for name in one.subfolders:
            _open_up(name, one.descriptor)
    folder.rmdir()


def _open_up(folder: Path | str, parent: int | None = None) -> None:
    """Go and Bazel make their caches read-only."""
    with suppress(OSError):  # its removal says what is wrong
        mode = os.stat(folder, dir_fd=parent, follow_symlinks=False).st_mode
        if stat.S_ISDIR(mode) and ~mode & stat.S_IRWXU:
            os.chmod(folder, mode | stat.S_IRWXU, dir_fd=parent)


def folder_signature(path: Path) -> str:
    """Changes when the file does, or any file in the folder.

    It goes by their times, and passes over caches.
    """
    digest = hashlib.sha256()
    pending = [os.path.realpath(path)]
    for name in pending:
        with suppress(OSError):
            status = os.lstat(name)
            if stat.S_ISDIR(status.st_mode):
                entries = set(os.listdir(name)).difference(_CACHES)
                pending += (f"{name}/{entry}" for entry in sorted(entries))
            else:
                digest.update(os.fsencode(f"{name}\0{status.st_size} {status.st_mtime_ns} {status.st_mode}"))
    return digest.hexdigest()


def last_change(path: Path) -> float:
    """Returns when a file last changed, or any file in a folder, but for its caches."""
    times = [0.0]
    with suppress(OSError):
        if not path.is_dir():
            times.append(path.stat().st_ctime)
        for folder in walk(os.path.realpath(path)):
            folder.subfolders[:] = set(folder.subfolders).difference(_CACHES)
            times.append(max((file.stat(follow_symlinks=False).st_ctime for file in folder.files), default=0))
    return max(times)


def copy_file(source: Path | str, target: Path | str, mode: int) -> None:
    """Makes a new file, which shares its blocks with the source where the filesystem can do that."""
    with open(source, "rb", 0) as original, open(target, "xb", 0) as copy:
        os.fchmod(copy.fileno(), stat.S_IMODE(mode))
        try:
            fcntl.ioctl(copy, _FICLONE, original.fileno())
        except OSError:
            while os.sendfile(copy.fileno(), original.fileno(), None, 1 << 30):
                pass


def remove_any(path: Path) -> None:
    """A file, a link or a whole folder."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
    else:
        remove_tree(path)
