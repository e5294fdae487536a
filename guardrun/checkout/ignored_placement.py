"""Puts a snapshot's ignored files in a workspace, with times that make a build do what it would at home.

A build goes by which file is newer. So the files stand in the same order as in the checkout. And one that has
changed is newer than all that earlier jobs have left here, whatever its time in the checkout.
"""

import json
import os
import stat
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cache
from pathlib import Path

from guardrun.checkout.ignored_copies import Copies, Listing, Version
from guardrun.host.folders import remove_any
from guardrun.store.files import replace_file
from guardrun.store.workspaces import Workspace

Stamp = tuple[int, int]  # when a copy was modified and changed, as it was left


class Placement:
    def __init__(self, workspace: Workspace, wanted: Listing) -> None:
        self._top, self._note, self._wanted = workspace.path, workspace.copies_list, wanted
        self._before = Listing()
        self._stamps: dict[str, Stamp] = {}
        with suppress(FileNotFoundError):
            listing, self._stamps = json.loads(self._note.read_bytes())
            self._before = Listing.of(listing)
        self.names = wanted.files.keys()
        self.intact = set(filter(self._is_intact, self._before.files))  # copies that no job has touched

    @property
    def folders(self) -> set[str]:
        return {name for name in self.intact if stat.S_ISDIR(self._before.files[name][0])}

    def _is_intact(self, name: str) -> bool:
        try:
            status = os.lstat(f"{self._top}/{name}")
        except OSError:
            return False
        if stat.S_ISDIR(self._before.files[name][0]):
            return stat.S_ISDIR(status.st_mode)
        return name in self._stamps and self._stamps[name][1] == status.st_ctime_ns

    def remove_unwanted(self) -> None:
        for name in sorted(self.intact - self.names, reverse=True):
            self.intact.remove(name)
            if not self._is_intact(name):  # git has put a file of the source there
                continue
            if not stat.S_ISDIR(self._before.files[name][0]):
                os.unlink(self._top / name)
            elif not os.listdir(self._top / name):
                os.rmdir(self._top / name)

    def place(
        self,
        copies: Copies,
        kept: Collection[str],
        moved: Callable[[str, str], str],
        make_room: Callable[[int], object],
    ) -> list[str]:
        """`kept` are paths that stay as they are. Returns the files of the source that got a new time."""
        began, before, files = time.time_ns(), self._before.files, self._wanted.files
        if kept:
            below = tuple(f"{name}/" for name in kept)
            files = {
                name: one for name, one in files.items() if name not in kept and not name.startswith(below)
            }
        due = {name: one for name, one in files.items() if name not in self.intact or before[name] != one}
        listing = Listing(files, self._wanted.times)
        if not due and listing == self._before:
            return []
        make_room(sum(size for _, size, _, _ in due.values()))
        is_usable = cache(self._make_folder)
        for name, version in due.items():
            if is_usable(os.path.dirname(name)):
                self._write(name, version, copies, moved)
        times = {
            name: self._stamps[name][0]
            for name in due
            if before.get(name) == due[name] and name in self._stamps
        }
        times |= _new_times(self._before, listing, began, time.time_ns())
        for name in {*times, *due}:
            if is_usable(os.path.dirname(name)):
                self._stamp(name, times.get(name))
        stamps = {name: self._stamps[name] for name in files if name in self._stamps}
        replace_file(self._note, json.dumps((listing, stamps)).encode(), sync=False)
        return [name for name in times if name in listing.times]

    def _make_folder(self, name: str) -> bool:
        """False if a file is in the way, or a link, which could lead into the user's checkout."""
        if os.path.realpath(folder := self._top / name) != str(folder):
            return False
        with suppress(FileExistsError, NotADirectoryError):
            folder.mkdir(parents=True, exist_ok=True)
        return folder.is_dir()

    def _write(self, name: str, version: Version, copies: Copies, moved: Callable[[str, str], str]) -> None:
        mode, path = version[0], f"{self._top}/{name}"
        is_folder = os.path.isdir(path) and not os.path.islink(path) if stat.S_ISDIR(mode) else False
        if not is_folder and os.path.lexists(path):
            remove_any(Path(path))
        if stat.S_ISDIR(mode):
            os.makedirs(path, exist_ok=True)
            os.chmod(path, stat.S_IMODE(mode) | stat.S_IRWXU)
        elif stat.S_ISLNK(mode):
            os.symlink(moved(name, version[-1]), path)
        else:
            copies.copy_out(version, path)

    def _stamp(self, name: str, modified: int | None) -> None:
        with suppress(FileNotFoundError):
            if modified is not None:
                os.utime(f"{self._top}/{name}", ns=(modified, modified), follow_symlinks=False)
            status = os.lstat(f"{self._top}/{name}")
            self._stamps[name] = status.st_mtime_ns, status.st_ctime_ns


def _new_times(before: Listing, now: Listing, first: int, last: int) -> dict[str, int]:
    """Spreads the oldest file that has changed, and all that are newer, over that period in their order."""
    copies = {name: version[2] for name, version in now.files.items() if stat.S_ISREG(version[0])}
    changed = [modified for name, modified in copies.items() if before.files.get(name) != now.files[name]]
    changed += [modified for name, modified in now.times.items() if before.times.get(name) != modified]
    if not changed:
        return {}
    oldest = min(changed)
    late = {name: modified for name, modified in (copies | now.times).items() if modified >= oldest}
    ranks = {modified: rank for rank, modified in enumerate(sorted({*late.values()}), 1)}
    return {name: first + (last - first) * ranks[modified] // len(ranks) for name, modified in late.items()}
