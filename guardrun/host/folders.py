"""Searches, measures and removes directory trees, never through a symbolic link."""

import errno
import fnmatch
import glob
import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from guardrun.host.mounts import mounts

SCRATCH = ("__pycache__", ".cache", ".vite", ".vite-temp")  # written by each use of what is around them


def expand(
    pattern: str, root: Path, on_error: Callable[[OSError], object] = lambda _: None
) -> Iterator[Path]:
    """As bash's globstar does. Python's own ** follows links, and two that form loops keep it for ever.

    `on_error` hears of each folder that is there and cannot be searched.
    """
    parts = Path(pattern).parts
    if parts[-1:] == ("**",):
        parts += ("*",)
    pending = [(root, parts)]
    while pending:
        path, parts = pending.pop()
        try:
            if not parts:
                path.lstat()
                yield path
            elif not glob.has_magic(parts[0]):
                pending.append((path / parts[0], parts[1:]))
            else:
                pending += reversed(_steps(path, parts))
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG):
                on_error(error)


def _steps(folder: Path, parts: tuple[str, ...]) -> list[tuple[Path, tuple[str, ...]]]:
    """Where a pattern whose first part has a wildcard leads from a folder, and what is left of it there."""
    first, rest = parts[0], parts[1:]
    with os.scandir(folder) as listing:
        entries = [entry for entry in listing if first.startswith(".") or not entry.name.startswith(".")]
    if first == "**":
        subfolders = sorted(entry.name for entry in entries if entry.is_dir(follow_symlinks=False))
        return [(folder, rest), *((folder / name, parts) for name in subfolders)]
    return [(folder / name, rest) for name in sorted(fnmatch.filter((e.name for e in entries), first))]


def disk_usage(folder: Path) -> int:
    total = 0
    pending = [str(folder)]
    for path in pending:
        with suppress(OSError), os.scandir(path) as entries:
            total += os.lstat(path).st_blocks * 512
            for entry in entries:
                with suppress(OSError):
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(entry.path)
                    else:
                        total += entry.stat(follow_symlinks=False).st_blocks * 512
    return total


def mount_within(folder: Path) -> Path | None:
    """Asks the mount table, since a bind mount has the same device number as what is around it."""
    real = Path(os.path.realpath(folder))
    return next((mount.point for mount in mounts() if mount.point.is_relative_to(real)), None)


def remove_tree(folder: Path) -> None:
    if not os.path.lexists(folder):
        return
    if mount := mount_within(folder):
        raise OSError(f"{mount} is a mount point")
    try:
        shutil.rmtree(folder)
    except PermissionError:
        _make_writable(folder)  # Go and Bazel make their caches read-only
        shutil.rmtree(folder)


def _make_writable(folder: Path) -> None:
    pending = [folder]
    for path in pending:
        if stat.S_ISDIR(mode := path.lstat().st_mode):
            path.chmod(mode | stat.S_IRWXU)
            pending += path.iterdir()


def folder_signature(path: Path) -> str:
    """Changes when the file does, or any file in the folder. Nothing is read, so it goes by their times."""
    digest = hashlib.sha256()
    pending = [os.path.realpath(path)]
    for name in pending:
        with suppress(OSError):
            status = os.lstat(name)
            if stat.S_ISDIR(status.st_mode):
                pending += (f"{name}/{entry}" for entry in sorted(os.listdir(name)) if entry not in SCRATCH)
            else:
                digest.update(os.fsencode(f"{name}\0{status.st_size} {status.st_mtime_ns} {status.st_mode}"))
    return digest.hexdigest()


def remove_any(path: Path) -> None:
    """A file, a link or a whole folder."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
    else:
        remove_tree(path)
