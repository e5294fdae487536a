"""Sorts a checkout's ignored files by what a workspace gets of them."""

import hashlib
import json
import math
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from guardrun.checkout.git import Git
from guardrun.checkout.source import SUBMODULE_ENTRY, GitStatus, read_status
from guardrun.checkout.virtualenvs import is_virtual_environment, version_of_environment
from guardrun.config.checkouts import is_checkout
from guardrun.config.settings import Settings
from guardrun.config.units import KIB, MIB
from guardrun.host.folders import folder_signature, last_change
from guardrun.tools import all_tools, builder_of

MOST_COPIED = 256 * MIB
SMALLEST_FILE = 4 * KIB  # what one takes on a disk, which also limits their number
LARGEST_SETTINGS = MIB
LONGEST_NAME = 2000  # so that it is still a valid path in a workspace
_SETTINGS = (".env", ".env.*", "*.env", ".envrc", "*.local.*", ".tool-versions", ".python-version")
# A folder with one of these is another checkout, or has its own path written all over it.
_TIED_TO_ITS_PATH = frozenset((".git", "CMakeCache.txt", "meson-private", "conda-meta"))

Files = dict[str, os.stat_result]  # by path, each folder before its content


class Ignored(NamedTuple):
    files: Files  # what is copied
    inputs: list[str]  # for any source: the small settings among those, and the installed packages
    products: list[str]  # the tops of the rest, which may have been made from the user's source
    left_out: list[str]

    def signature(self, checkout: Path, settings: Settings) -> str:
        """Changes when a file does that a workspace would get."""
        copied = [
            (name, status.st_mode, status.st_size, status.st_mtime_ns)
            for name, status in self.files.items()
            if not stat.S_ISDIR(status.st_mode)
        ]
        shared = (
            checkout / name for name in (*settings.snapshot_link, *self.inputs) if name not in self.files
        )
        versions = [
            version_of_environment(one) if is_virtual_environment(one) else folder_signature(one)
            for one in shared
        ]
        return hashlib.sha256(json.dumps((copied, versions)).encode()).hexdigest()[:16]


def ignored_in(git: Git, status: GitStatus, settings: Settings) -> Ignored:
    """`status` must have been read with the ignored paths."""
    sorter = _Sorter(git.folder, settings)
    tops = sorted({*_tops(git, status)})
    # A build in the source's own folders leaves its mark beside its files.
    tied = tuple(
        top.removesuffix("CMakeCache.txt") for top in tops if os.path.basename(top) == "CMakeCache.txt"
    )
    units = {top: unit for top in tops if (unit := sorter.files_of(top, is_tied=top.startswith(tied)))}
    sizes = {top: sum(map(_room_for, unit.values())) for top, unit in units.items()}
    total = sum(sizes.values())
    for top in sorted(sizes, key=lambda top: -sizes[top]):
        if total > MOST_COPIED:
            total -= sizes[top]
            del units[top]
            sorter.left_out.append(top)
    files = {name: status for unit in units.values() for name, status in unit.items()}
    products = [top for top in units if top not in sorter.inputs]
    return Ignored(files, sorter.inputs, products, sorted(sorter.left_out))


def ignored_changes(
    ignored: Ignored, top: Path, settings: Settings, earlier: Iterable[str], since: float
) -> dict[str, float]:
    """Returns what has changed since then of all that a snapshot would take, each with when it did.

    It goes by the files' own times, so that no run has to look at them all when it ends.
    """
    times = {name: one.st_ctime for name, one in ignored.files.items() if not stat.S_ISDIR(one.st_mode)}
    # A folder's time tells of a file that has gone. Python's cache comes and goes with each use.
    times |= {
        name: one.st_ctime
        for name, one in ignored.files.items()
        if name not in times and not (top / name / "__pycache__").exists()
    }
    times |= {
        name: last_change(top / name)
        for name in (*ignored.inputs, *settings.snapshot_link)
        if name not in times
    }
    for name in (name for name in earlier if not os.path.lexists(top / name)):
        folders = (top / one for one in (Path(name), *Path(name).parents[:-1]))
        if not any(builder_of(one) or one in settings.caches for one in folders):
            times[name] = math.inf
    return {name: changed for name, changed in times.items() if changed > since}


def _tops(git: Git, status: GitStatus) -> Iterator[str]:
    """Yields the outermost ignored paths, also in submodules, and empty folders, which git cannot hold."""
    # Many a tool has its folder ignore itself.
    marks = (name.removesuffix(".gitignore") for name in status.ignored if name.endswith("/.gitignore"))
    whole = tuple(folder for folder in marks if f"\t{folder}" not in status.listing)
    whole = tuple(folder for folder in whole if not any(name.startswith(folder) for name in status.untracked))
    yield from {
        next((top for top in whole if name.startswith(top)), name).rstrip("/") for name in status.ignored
    }
    folders = git.entries("ls-files", "-z", "--others", "--directory", "--exclude-standard")
    yield from (name[:-1] for name in folders if name.endswith("/") and not _has_entries(git.folder / name))
    submodules = (name for _, name in SUBMODULE_ENTRY.findall(status.listing))
    for name in (*submodules, *(name[:-1] for name in status.untracked if name.endswith("/"))):
        if not (git.folder / name).is_symlink() and is_checkout(git.folder / name):
            inner = git._replace(folder=git.folder / name)
            yield from (f"{name}/{top}" for top in _tops(inner, read_status(inner, with_ignored=True)))


def _has_entries(folder: Path) -> bool:
    with suppress(OSError):
        return bool(os.listdir(folder))
    return True


def _room_for(status: os.stat_result) -> int:
    return max(status.st_size, SMALLEST_FILE)


class _Sorter:
    def __init__(self, checkout: Path, settings: Settings) -> None:
        self._checkout, self._device, self._account = checkout, checkout.stat().st_dev, os.geteuid()
        self._input_names = [pattern for tool in all_tools() for pattern in tool.ignored_inputs]
        state = os.path.relpath(os.path.realpath(settings.state_dir), checkout)
        self._passed_over = {state, *map(os.path.normpath, settings.snapshot_link)}
        self._caches = {os.path.relpath(cache, checkout) for cache in settings.caches}
        self.inputs: list[str] = []
        self.left_out: list[str] = []

    def files_of(self, top: str, *, is_tied: bool) -> Files:
        """Notes what it passes over. It stops at the limit, since a folder may have millions of files."""
        found: Files = {}
        pending, size = [top], 0
        while pending and size <= MOST_COPIED:
            name = pending.pop()
            try:
                if status := self._visit(name, pending, is_top=name == top, is_tied=is_tied):
                    found[name] = status
                    size += _room_for(status)
            except FileNotFoundError:
                pass
            except OSError:
                self.left_out.append(name)
        return found

    def _visit(self, name: str, pending: list[str], *, is_top: bool, is_tied: bool) -> os.stat_result | None:
        """Returns the status of what is to be copied, and adds a folder's content to `pending`."""
        status = os.lstat(path := f"{self._checkout}/{name}")
        is_folder = stat.S_ISDIR(status.st_mode)
        if name in self._passed_over or name.endswith("__pycache__"):
            return None
        if name in self._caches or (is_folder and builder_of(self._checkout / name)):
            self.left_out.append(name)
            return None
        if (is_top or is_folder) and self._is_input(self._checkout / name, status):
            self.inputs.append(name)
            return None if os.path.isdir(path) else status
        entries = os.listdir(path) if is_folder and status.st_dev == self._device else []
        if is_tied or not self._can_be_copied(name, status) or not _TIED_TO_ITS_PATH.isdisjoint(entries):
            self.left_out.append(name)
            return None
        pending += (f"{name}/{entry}" for entry in sorted(entries, reverse=True))
        return status

    def _is_input(self, path: Path, status: os.stat_result) -> bool:
        if stat.S_ISDIR(status.st_mode) or (stat.S_ISLNK(status.st_mode) and path.is_dir()):
            is_input = path.name in self._input_names or is_virtual_environment(path)
        else:
            is_named = any(fnmatchcase(path.name, pattern) for pattern in (*_SETTINGS, *self._input_names))
            is_input = is_named and status.st_size <= LARGEST_SETTINGS and path.is_file()
        return is_input and os.access(path, os.R_OK)

    def _can_be_copied(self, name: str, status: os.stat_result) -> bool:
        if len(name) > LONGEST_NAME:
            return False
        if stat.S_ISREG(status.st_mode):
            is_own = status.st_uid == self._account and status.st_mode & stat.S_IRUSR
            return bool(is_own) or os.access(f"{self._checkout}/{name}", os.R_OK)
        return stat.S_ISLNK(status.st_mode) or (
            stat.S_ISDIR(status.st_mode) and status.st_dev == self._device
        )
