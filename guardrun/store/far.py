"""What the far side of remote runs keeps: in a builder's state directory, or in a Slurm spool.

far-keys/KEY   a link that is made once, by the run's start or by its cancel, whichever comes first
jobs/KEY/      in a spool: all that the login host and the node tell each other of one job
"""

import os
import re
import time
from contextlib import AbstractContextManager, suppress
from enum import StrEnum
from pathlib import Path

from guardrun.config.units import DAY
from guardrun.errors import Refusal
from guardrun.store.files import mutex, names_in, remove, replace_file, sync_folder
from guardrun.store.state import Store

KEY_DAYS = 30


class Key:
    """A run's name on both sides. It is taken only once, so a start that is late or repeated does nothing."""

    CANCELLED = "cancelled"

    def __init__(self, store: Store, text: str) -> None:
        if not re.fullmatch(r"[a-z0-9-]{1,64}", text):
            raise Refusal(f"{text[:80]!r} is not a key.")
        self.text, self._link = text, _keys_folder(store) / text

    def take(self, holder: str) -> bool:
        self._link.parent.mkdir(0o700, exist_ok=True)
        try:
            self._link.symlink_to(holder)
        except FileExistsError:
            return False
        sync_folder(self._link.parent)
        return True

    def holder(self) -> str | None:
        with suppress(FileNotFoundError):
            return os.readlink(self._link)
        return None

    def age(self) -> float:
        return time.time() - self._link.lstat().st_mtime


def _keys_folder(store: Store) -> Path:
    return store / "far-keys"


def old_keys(store: Store) -> list[Key]:
    """Those that no late start can still name. They are looked for once a day."""
    marker = store / "locks/far-keys-swept"
    with suppress(FileNotFoundError):
        if time.time() - marker.stat().st_mtime < DAY:
            return []
    marker.touch()
    keys = (Key(store, name) for name in names_in(_keys_folder(store)))
    return [key for key in keys if key.age() > KEY_DAYS * DAY]


def forget_key(store: Store, key: Key) -> None:
    remove(_keys_folder(store) / key.text)


class Note(StrEnum):
    """A file in a job's folder."""

    ORDER = "order.json"
    JOB_ID = "job-id"  # sbatch has accepted it
    CANCEL = "cancel"  # the login host asks the node to stop it
    SIGNALLED = "signalled"  # Slurm has signalled the job, and so its tests too
    DONE = "done"
    OUTPUT = "slurm.out"  # of guardrun on the node, not of the job


class JobFolder:
    """One Slurm job's folder in the spool."""

    def __init__(self, spool: Store, key: str) -> None:
        self.path = spool / "jobs" / key
        self.state_dir = self.path / "state"

    def create(self) -> None:
        self.path.mkdir(0o700, parents=True, exist_ok=True)

    def claim(self, claimant: str) -> bool:
        """Only one process ever gets it: a node, to run the job, or the login host, so that none can."""
        try:
            (self.path / "claim").symlink_to(claimant)
        except (FileExistsError, FileNotFoundError):
            return False
        return True

    def claimant(self) -> str | None:
        return os.readlink(self.path / "claim") if "claim" in names_in(self.path) else None

    def notes(self) -> set[str]:
        """From a listing, since NFS remembers for a while that a name was not there."""
        return set(names_in(self.path))

    def write(self, note: Note, content: bytes = b"\n") -> None:
        replace_file(self.path / note, content)

    def read(self, note: Note) -> bytes:
        with suppress(FileNotFoundError):
            return (self.path / note).read_bytes()
        return b""


def job_folders(spool: Store) -> list[JobFolder]:
    return [JobFolder(spool, key) for key in names_in(spool / "jobs")]


def job_list_file(spool: Store) -> Path:
    """The last answer of `squeue`, which all the followers of one spool share."""
    return spool / "squeue.json"


def asking_slurm(spool: Store) -> AbstractContextManager[None]:
    """Raises Overdue at once if another process is asking."""
    return mutex(spool / "locks/squeue", 0)
