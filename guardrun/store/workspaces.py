"""Which run has which workspace. `store.snapshots` shows the layout."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from itertools import count, takewhile
from pathlib import Path

from guardrun.host.folders import mount_within
from guardrun.store.files import mutex, names_in, remove
from guardrun.store.queue import Queue
from guardrun.store.request import Request
from guardrun.store.snapshots import WorkspaceKind, to_trash, workspaces_folder
from guardrun.store.state import Store

_NOTES = ".guardrun"


class Workspace:
    """A lasting directory in which a lane's snapshots are checked out, for one run at a time.

    It belongs to its last owner for as long as that run is unfinished. A lock would not do: it is free once
    both watchers are dead, while their job may still be writing here.
    """

    def __init__(self, store: Store, path: Path) -> None:
        self._store, self.path = store, path
        self._folder = path.parent
        self._owner_link = self._folder / _NOTES / "owner"
        self.index = self._folder / _NOTES / "index"  # git's, of the files that were checked out
        self.whole_marker = self._folder / _NOTES / "complete"  # there unless a checkout was cut short
        self.links_list = self._folder / _NOTES / "links"
        self.inputs_list = self._folder / _NOTES / "inputs"
        self.nested_list = self._folder / _NOTES / "nested"
        self.copies_list = self._folder / _NOTES / "copies"
        self.aside = self._folder / _NOTES / "aside"  # what jobs have left, while it must not serve

    @property
    def lane(self) -> str:
        return self._folder.parent.name

    @property
    def kind(self) -> WorkspaceKind:
        return next(
            (kind for kind in WorkspaceKind if kind and self._folder.name.endswith(kind)), WorkspaceKind.OWN
        )

    def user(self) -> str | None:
        """The unfinished run that has it."""
        with suppress(FileNotFoundError):
            if Queue(self._store).is_active(owner := os.readlink(self._owner_link)):
                return owner
        return None

    def is_being_left(self) -> bool:
        """Its run has given up its turn, and only checks whether the job has changed the source."""
        if (user := self.user()) is None:
            return False
        run = self._store.run(user)
        journal = run.journal()
        return journal is not None and journal.released_at is not None and run.is_alive()

    def last_taken(self) -> float:
        try:
            return self._owner_link.lstat().st_mtime
        except FileNotFoundError:
            return 0.0

    def give_to(self, run_id: str) -> None:
        self._owner_link.parent.mkdir(0o700, parents=True, exist_ok=True)
        remove(self._owner_link)
        self._owner_link.symlink_to(run_id)

    def discard_files(self) -> Path:
        """For its owner: start from nothing. Returns where the files went, to be deleted."""
        remove(self.whole_marker, self.index, self.index.with_suffix(".lock"))
        remove(self.links_list, self.inputs_list, self.nested_list, self.copies_list)
        to_trash(self._store.path, self.aside)
        return to_trash(self._store.path, self.path)

    def discard_if_idle(self) -> Path | None:
        """Returns where it went, to be deleted."""
        with _handing_out(self._store):
            if self.user():
                return None
            trash = to_trash(self._store.path, self._folder)
            with suppress(OSError):
                self._folder.parent.rmdir()
        return trash


def take_workspace(
    store: Store, request: Request, run_id: str, kind: WorkspaceKind = WorkspaceKind.OWN
) -> Workspace:
    """The lane's first free one for this checkout. git would delete through a mount that a job has left."""
    possible = possible_workspaces(store, request.settings.lane, request.checkout)
    with _handing_out(store):
        free = (one for one in possible if one.kind is kind and not one.user())
        workspace = next(one for one in free if not mount_within(one.path))
        workspace.give_to(run_id)
    return workspace


def is_a_workspace_being_left(store: Store, request: Request, kind: WorkspaceKind) -> bool:
    """Whether one that comes before the first free one is about to be free, and so is worth waiting for."""
    possible = possible_workspaces(store, request.settings.lane, request.checkout)
    taken = takewhile(Workspace.user, (one for one in possible if one.kind is kind))
    return any(one.is_being_left() for one in taken)


def possible_workspaces(store: Store, lane: str, checkout: Path) -> Iterator[Workspace]:
    """Endless, in the order in which they are taken."""
    key = hashlib.sha256(bytes(checkout)).hexdigest()[:6]
    # The checkout's own name, which Gradle and others take for that of the project.
    name = checkout.name or "root"
    for number in count(1):
        for suffix in WorkspaceKind:
            yield Workspace(store, _top(store.path) / lane / f"{key}-{number}{suffix}" / name)


def all_workspaces(store: Store) -> list[Workspace]:
    top = _top(store.path)
    found = []
    for lane in names_in(top):
        for folder in (top / lane / name for name in names_in(top / lane)):
            checkout_name = next((name for name in names_in(folder) if name != _NOTES), "empty")
            found.append(Workspace(store, folder / checkout_name))
    return sorted(found, key=lambda workspace: workspace.path)


def environments_beside(workspace: Path) -> Path:
    """Holds its copies of the virtual environments that lie outside the checkout."""
    return workspace.parent / _NOTES / "environments"


def is_in_a_workspace(state_dir: Path, path: Path) -> bool:
    return path.is_relative_to(_top(state_dir))


def _top(state_dir: Path) -> Path:
    """The real path, which is what a job's getcwd gives, and so what its caches are named after."""
    return Path(os.path.realpath(workspaces_folder(state_dir)))


def _handing_out(store: Store) -> AbstractContextManager[None]:
    return mutex(store / "locks/workspaces")
