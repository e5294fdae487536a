"""Keeps copies of a checkout's ignored files with its snapshots. Each version of a file is stored once.

They lie beside git's objects and not among them, so that they are in no pack that goes to another machine.
"""

import hashlib
import json
import os
import stat
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from guardrun.checkout.ignored import Files
from guardrun.errors import Refusal
from guardrun.host.folders import copy_file
from guardrun.host.moments import CLOCK_GRAIN
from guardrun.store.files import names_in, remove, replace_file

# A mode, a size, a time in nanoseconds, and the name of the copy or the target of the link.
Version = tuple[int, int, int, str]


class Listing(NamedTuple):
    """The ignored files of one snapshot."""

    files: dict[str, Version] = {}  # noqa: RUF012 (each folder before its content)
    times: dict[str, int] = {}  # noqa: RUF012 (of the files of the source that are newer than one of those)

    @classmethod
    def of(cls, stored: tuple[dict[str, Version], dict[str, int]]) -> "Listing":
        """From JSON, which has lists for tuples. There are too many entries for the codec's checks."""
        return cls({name: (*version,) for name, version in stored[0].items()}, stored[1])


class Copies:
    """Change them only while their repository is being written."""

    def __init__(self, repository: Path) -> None:
        self._files, self._listings = repository / "ignored/files", repository / "ignored/listings"
        self.added = 0  # bytes

    def store(self, checkout: Path, files: Files, make_room: Callable[[int], object]) -> dict[str, Version]:
        self._files.mkdir(0o700, parents=True, exist_ok=True)
        present, versions, due = set(os.listdir(self._files)), {}, []
        for name, status in files.items():
            if stat.S_ISREG(status.st_mode):
                versions[name] = version = _version_of(status)
                if version[-1] not in present:
                    due.append(name)
            elif stat.S_ISDIR(status.st_mode):
                versions[name] = status.st_mode, 0, 0, ""
            else:
                with suppress(OSError):
                    versions[name] = status.st_mode, 0, 0, os.readlink(checkout / name)
        self.added = sum(files[name].st_size for name in due)
        make_room(self.added)
        for name in due:
            try:
                versions[name] = self._copy(f"{checkout}/{name}")
            except FileNotFoundError:
                del versions[name]
        return versions

    def _copy(self, path: str) -> Version:
        remove(draft := self._files / "draft")
        settled = time.time_ns() - int(CLOCK_GRAIN * 1e9)
        copy_file(path, draft, 0o600)
        mode, size, modified, name = _version_of(status := os.lstat(path))
        if status.st_ctime_ns >= settled:  # it is being written, and its status may not tell the next version
            size, name = draft.stat().st_size, os.urandom(12).hex()
        draft.rename(self._files / name)
        return mode, size, modified, name

    def save(self, listing: Listing) -> str:
        content = json.dumps(listing).encode()
        self._listings.mkdir(0o700, exist_ok=True)
        if not (path := self._listings / hashlib.sha256(content).hexdigest()[:24]).exists():
            replace_file(path, content)
        return path.name

    def has(self, name: str | None) -> bool:
        return not name or (self._listings / name).exists()

    def load(self, name: str | None) -> Listing:
        if not self.has(name):
            raise Refusal("the ignored files of its snapshot are no longer kept. Run it again")
        return Listing.of(json.loads((self._listings / name).read_bytes())) if name else Listing()

    def copy_out(self, version: Version, target: str) -> None:
        """They are not synced, which would take long. One that a power cut has caught is too short."""
        mode, size, _, name = version
        copy_file(source := f"{self._files}/{name}", target, mode)
        if os.lstat(target).st_size != size:
            os.unlink(source)
            raise Refusal(f"the snapshot's copy of {os.path.basename(target)} is damaged. Run it again")

    def remove_all_but(self, listings: Collection[str]) -> None:
        remove(*(self._listings / name for name in names_in(self._listings) if name not in listings))
        needed = {
            version[-1] for name in listings if self.has(name) for version in self.load(name).files.values()
        }
        remove(*(self._files / name for name in names_in(self._files) if name not in needed))


def _version_of(status: os.stat_result) -> Version:
    name = f"{status.st_ino:x}-{status.st_size:x}-{status.st_mtime_ns:x}-{status.st_ctime_ns:x}"
    return status.st_mode, status.st_size, status.st_mtime_ns, name
