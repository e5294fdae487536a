"""What a request knows of its snapshot, and where snapshots and workspaces are kept.

snapshots/NAME.git               a bare repository for each of the user's, with a copy of its history
snapshots/NAME.git/ignored/      copies of the ignored files, with a list of them for each snapshot
workspaces/LANE/KEY-N/NAME/      the files that a job sees; NAME is that of the checkout
workspaces/LANE/KEY-N/.guardrun/ who has the workspace, and what is in it
trash/                           what is being deleted
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from enum import StrEnum
from pathlib import Path
from typing import BinaryIO, NamedTuple

from guardrun.host.deadline import Deadline
from guardrun.model import Source
from guardrun.store.files import MUTEX_SECONDS, mutex, names_in

REUSE_SECONDS = 300  # a batch holds the lock while it stores all of its jobs


class Nested(NamedTuple):
    """A submodule, or another repository inside the checkout."""

    path: str
    head: str
    branch: str | None = None
    config: dict[str, str] = {}  # noqa: RUF012 (never changed in place)


class Frozen(NamedTuple):
    """One version of the source, as commits in a snapshot repository."""

    commit: str  # holds the files, those of submodules included; its parents are the heads
    head: str | None = None  # what HEAD is in the workspace
    branch: str | None = None
    added: tuple[str, ...] = ()  # the paths whose changes the user has staged
    shown: tuple[str, ...] | None = None  # if the user's index hides files, as a sparse one does: the edits
    nested: tuple[Nested, ...] = ()


class WorkspaceKind(StrEnum):
    """Which of a run's workspaces a round is in.

    Build output that one side leaves could decide another's tests.
    """

    OWN = ""
    BASE = "-base"
    COLD = "-cold"


class Snapshot(NamedTuple):
    """All that a turn needs in order to check the source out. It does not need the checkout itself."""

    repository: str  # a name for `repository_folder`
    source: Source  # for the record
    tested: Frozen
    others: tuple[str, ...] = ()  # the commits of the other sources that its experiment has
    git_config: dict[str, str] = {}  # noqa: RUF012 (the checkout's, for the job's git)
    ignored: str = ""  # the checkout's ignore rules that are in no .gitignore
    inputs: tuple[str, ...] = ()  # the ignored paths that every local workspace gets, whatever its source
    copies: str | None = None  # names the list of the ignored files that were stored with it
    products: tuple[str, ...] = ()  # the first paths among those that only its own source gets
    left_out: tuple[str, ...] = ()  # the first ignored paths that no workspace gets
    signature: str = ""  # of the ignored files that its own source gets
    notes: tuple[str, ...] = ()  # for the record

    @property
    def commits(self) -> list[str]:
        return [self.tested.commit, *self.others]

    def lacking(self, *, with_products: bool) -> tuple[str, ...]:
        """Returns the first ignored paths of the checkout that a workspace does not get."""
        return self.left_out if with_products else tuple(sorted((*self.left_out, *self.products)))


def repositories_folder(state_dir: Path) -> Path:
    return state_dir / "snapshots"


def repository_folder(state_dir: Path, name: str) -> Path:
    return repositories_folder(state_dir) / f"{name}.git"


def repository_names(state_dir: Path) -> list[str]:
    return [name.removesuffix(".git") for name in names_in(repositories_folder(state_dir))]


def repository_lock(state_dir: Path, name: str) -> Path:
    """Held by whoever writes to the repository."""
    return state_dir / "locks" / f"snapshots-{name}"


@contextmanager
def taking_snapshots(state_dir: Path) -> Iterator[None]:
    """For as long as there may be a snapshot that no stored request names yet."""
    with open(state_dir / "locks/taking-snapshots", "a+b") as file:
        Deadline(MUTEX_SECONDS, waiting_for=f"the lock {file.name}").wait(lambda: _lock(file, fcntl.LOCK_SH))
        yield


def is_taking_snapshots(state_dir: Path) -> bool:
    with open(state_dir / "locks/taking-snapshots", "a+b") as file:
        return not _lock(file, fcntl.LOCK_EX)


def _lock(file: BinaryIO, kind: int) -> bool:
    try:
        fcntl.flock(file, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def workspaces_folder(state_dir: Path) -> Path:
    return state_dir / "workspaces"


def to_trash(state_dir: Path, folder: Path) -> Path:
    """One rename, so that a crash during the deletion leaves no half of the folder where a run would look."""
    (state_dir / "trash").mkdir(0o700, exist_ok=True)
    moved = state_dir / "trash" / os.urandom(6).hex()
    with suppress(FileNotFoundError):
        folder.rename(moved)
    return moved


def in_trash(state_dir: Path) -> list[Path]:
    return [state_dir / "trash" / name for name in names_in(state_dir / "trash")]


def reusing(state_dir: Path) -> AbstractContextManager[None]:
    """Held from the search for a run to reuse until a new one is stored, so that only one is."""
    return mutex(state_dir / "locks/reuse", REUSE_SECONDS)
