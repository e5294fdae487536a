"""A key for the files of a checkout, which is the same whichever of them are committed or staged."""

import hashlib
import os
import stat
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from guardrun.checkout.git import object_format_of
from guardrun.checkout.source import MOST_UNTRACKED_READ, GitStatus, Period
from guardrun.host.folders import last_change
from guardrun.store.source_history import CODE_FILE, CheckoutState

LARGEST_READ = 8 << 20
MOST_OUTPUTS = 200


class FilesKey:
    """Each file stands in it with the mode and the id that git would give it."""

    def __init__(self, status: GitStatus, state: CheckoutState) -> None:
        self._top, self._hash = status.folder, object_format_of(status.head or "0" * 40)
        rows = (row.partition("\t") for row in status.listing.split("\0") if row)
        self._files = {name: entry[2:-2] for entry, _, name in rows}
        for change in status.changes:
            if change.is_submodule:
                self._files[change.path] = self._files.get(change.path, "") + state.edits.get(change.path, "")
            elif change.unstaged != ".":
                self._files[change.path] = self._entry_for(change.path, may_read=True)
        are_few = len(state.untracked) <= MOST_UNTRACKED_READ
        self._files |= {name: self._entry_for(name, may_read=are_few) for name in state.untracked}

    def without(self, left_out: Collection[str] = ()) -> str:
        rows = sorted(
            f"{name}\0{entry}" for name, entry in self._files.items() if entry and name not in left_out
        )
        return hashlib.sha256(os.fsencode("\0".join(rows))).hexdigest()[:20]

    def _entry_for(self, name: str, *, may_read: bool) -> str:
        """Empty if it is gone."""
        with suppress(FileNotFoundError, NotADirectoryError):
            status = (path := self._top / name).lstat()
            if stat.S_ISLNK(status.st_mode):
                return f"120000 {self._blob(os.fsencode(os.readlink(path)))}"
            if not (
                stat.S_ISREG(status.st_mode)
                and may_read
                and status.st_size <= LARGEST_READ
                and os.access(path, os.R_OK)
            ):
                return str(last_change(path))
            return f"100{755 if status.st_mode & stat.S_IXUSR else 644} {self._blob(path.read_bytes())}"
        return ""

    def _blob(self, content: bytes) -> str:
        return hashlib.new(self._hash, b"blob %d\0%s" % (len(content), content)).hexdigest()


def with_key(status: GitStatus, state: CheckoutState, job_ran: Period | None = None) -> CheckoutState:
    """It gets none if code has appeared meanwhile, which the user may have written and no test has seen."""
    outputs = [
        name for name in state.untracked if job_ran and _is_written_since(status.folder / name, job_ran[0])
    ]
    if len(outputs) > MOST_OUTPUTS or any(map(CODE_FILE.search, outputs)):
        return state
    if job_ran:  # an ignored file that the job has written is no input, and may go
        inputs = (name for name in state.ignored if not _is_written_since(status.folder / name, job_ran[0]))
        state = state._replace(ignored=tuple(inputs))
    return state._replace(files=FilesKey(status, state).without(set(outputs)), outputs=tuple(outputs))


def _is_written_since(path: Path, moment: float) -> bool:
    with suppress(OSError):
        status = path.lstat()
        return status.st_ctime >= moment and not stat.S_ISDIR(status.st_mode)
    return False
