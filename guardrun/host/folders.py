"""Measures and removes directory trees, never through a symbolic link."""

import hashlib
import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

from guardrun.host.mounts import mounts

SCRATCH = ("__pycache__", ".cache", ".vite", ".vite-temp")  # written by each use of what is around them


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
