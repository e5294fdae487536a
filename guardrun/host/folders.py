"""Searches, measures and removes directory trees, never through a symbolic link."""

import glob
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from guardrun.host.mounts import mounts


def expand(pattern: str, root: Path) -> Iterator[Path]:
    """As bash's globstar does. Python's own ** follows links, and two that form loops keep it for ever."""
    parts = Path(pattern).parts
    if "**" not in parts:
        yield from (root / name for name in glob.iglob(pattern, root_dir=root))
        return
    stars = parts.index("**")
    for top in expand(str(Path(*parts[:stars])), root):
        for folder, subfolders, _ in os.walk(top):
            subfolders[:] = [name for name in subfolders if not name.startswith(".")]
            yield from expand("/".join(parts[stars + 1 :]) or "*", Path(folder))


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
