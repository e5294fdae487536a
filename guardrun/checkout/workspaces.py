"""Checks a snapshot out in a workspace, so that a job finds there what it would in the checkout."""

import json
import os
import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from guardrun.checkout.changes import awaited_by, is_document, is_output
from guardrun.checkout.git import GitError, terminated
from guardrun.checkout.ignored_copies import Copies, Listing
from guardrun.checkout.ignored_placement import Placement
from guardrun.checkout.jobs_git import JobsGit
from guardrun.checkout.leftovers import Leftovers, NextJob, left_among
from guardrun.checkout.other_checkouts import OtherCheckouts
from guardrun.checkout.packages import copy_packages
from guardrun.checkout.repository import Repository, check_floor
from guardrun.checkout.virtualenvs import is_virtual_environment
from guardrun.config.variables import fingerprint_of
from guardrun.errors import Refusal
from guardrun.host.deadline import Deadline
from guardrun.host.folders import mount_within, remove_any, remove_tree
from guardrun.host.moments import CLOCK_GRAIN
from guardrun.store.files import remove, replace_file
from guardrun.store.request import Request
from guardrun.store.snapshots import Frozen
from guardrun.store.state import Store
from guardrun.store.workspaces import Workspace
from guardrun.tools.scripts import read_ahead
from guardrun.tools.tool import OWN_OUTPUT
from guardrun.words import regex

CHECK_OUT_SECONDS = 600
MOST_PATHSPECS = 100
_LONGEST_WAIT = 1 + 2 * CLOCK_GRAIN
_LINK_ENTRY = regex(r"\x00120000 \w+ \d\t([^\0]+)")


def has_products(request: Request, frozen: Frozen) -> bool:
    """Whether a round gets all of the ignored files. Most were made from the user's own source."""
    return request.may_have_products and request.snapshot is not None and frozen == request.snapshot.tested


class SnapshotCheckout:
    """A request's snapshot in one workspace. It goes by an index that the job does not see."""

    def __init__(
        self, workspace: Workspace, request: Request, environment: Mapping[str, str], deadline: Deadline
    ) -> None:
        assert request.snapshot
        self._workspace, self._request, self._snapshot = workspace, request, request.snapshot
        self._path = workspace.path
        self._repository = Repository(
            request.settings.state_dir, self._snapshot.repository, environment, deadline
        )
        self._git = self._repository.git.with_files_in(self._path).with_index(workspace.index)
        self._copies = Copies(self._repository.path)
        self._other_checkouts = OtherCheckouts(request, self._path, environment)

    def check_out(self, frozen: Frozen, *, is_cold: bool = False) -> str | None:
        """Returns a file whose absence has cost the workspace its build output."""
        if not self._repository.git.has(frozen.commit):
            raise Refusal(f"its snapshot is no longer in {self._repository.path}. Run it again")
        if mount := mount_within(self._path):
            raise Refusal(f"the job has left a mount at {mount}, and git would delete through it. Unmount it")
        # Whatever was cut short, or has submodules that a job fetched, may hold files of another source.
        if (
            self._workspace.whole_marker.exists()
            and not (self._path / ".git/modules").exists()
            and not is_cold
        ):
            wait_for_a_later_second([self._workspace.whole_marker])
            with suppress(GitError, OSError, ValueError):  # such as a folder that the last job made read-only
                return self._update(frozen)
        if not self._git.deadline.left:
            raise self._git.deadline.overdue()
        with suppress(OSError):  # retention tries again
            remove_tree(self._workspace.discard_files())
        return self._update(frozen)

    def has_changed(self) -> bool:
        """Whether a file that was checked out is no longer as it was."""
        # This is quick, since it goes by the files' times and looks at them side by side.
        if self._git.attempt("diff-files", "--quiet", "--ignore-submodules=dirty").succeeded:
            return False
        names = self._git.entries("ls-files", "--modified", "-z")
        return any(not is_output(self._path, name) for name in names)

    def _update(self, frozen: Frozen) -> str | None:
        side_by_side, settings = self._git.deadline.side_by_side, self._request.settings
        remove(self._workspace.whole_marker)
        linked = [name for name in settings.snapshot_link if (self._request.checkout / name).exists()]
        self._renew_list(self._workspace.links_list, linked)
        self._renew_list(self._workspace.nested_list, [f"{one.path}/.git" for one in frozen.nested])
        self._renew_list(self._workspace.inputs_list, self._snapshot.inputs, keep=True)
        jobs_git = JobsGit(self._repository, self._path, self._snapshot, frozen)
        _, gone = side_by_side(
            lambda: jobs_git.create((*settings.snapshot_link, *self._snapshot.inputs, OWN_OUTPUT)),
            lambda: self._file_that_goes(frozen),
        )
        _, placement = side_by_side(
            lambda: self._git.run("read-tree", "--reset", "-u", frozen.commit),
            lambda: Placement(self._workspace, self._listing_for(frozen)),
        )
        untracked, index = side_by_side(
            lambda: self._git.entries("ls-files", "--others", "--directory", "-z"),
            lambda: "\0" + self._git.text("ls-files", "-z", "--stage"),
        )
        links = self._move_links(_LINK_ENTRY.findall(index))
        kept = self._sort_leftovers(untracked, placement, frozen, is_all_stale=bool(gone))
        # Other source may track what the user's ignores.
        tracked = [name for name in self._snapshot.inputs if f"\t{name}\0" in index or f"\t{name}/" in index]
        if touched := placement.place(
            self._copies, [*kept, *tracked], self._other_checkouts.moved_link, self._make_room
        ):
            self._git.run("update-index", "--info-only", "-z", "--stdin", input=terminated(touched))
        written_at = time.time()
        side_by_side(
            lambda: jobs_git.fill(self._workspace.index, links),
            lambda: self._copy_packages(placement.names, tracked),
        )
        self._make_links(linked)
        self._request.in_workspace(self._path).cwd.mkdir(parents=True, exist_ok=True)
        self._workspace.whole_marker.touch()
        os.utime(self._workspace.whole_marker, (written_at, written_at))
        return gone

    def _listing_for(self, frozen: Frozen) -> Listing:
        listing = self._copies.load(self._snapshot.copies)
        if has_products(self._request, frozen):
            return listing
        return Listing({name: listing.files[name] for name in self._snapshot.inputs if name in listing.files})

    def _file_that_goes(self, frozen: Frozen) -> str | None:
        """Many a build leaves what it has made of a file that is gone, and goes on using that."""
        if not self._workspace.index.exists():
            return None
        options = "--cached", "--name-only", "--no-renames", "--diff-filter=AT", "-z"
        gone = self._git.entries("diff-index", *options, frozen.commit)
        return next(
            (name for name in gone if not is_output(self._path, name) and not is_document(name)), None
        )

    def _only_ignored(self, names: list[str]) -> list[str]:
        """Deletes the others."""
        if names:
            where = [f":(literal){name}" for name in names] if len(names) <= MOST_PATHSPECS else []
            self._git.run(
                "-c", f"core.excludesFile={self._path}/.git/info/exclude", "clean", "-ffdq", "--", *where
            )
        return [name for name in names if os.path.lexists(self._path / name)]

    def _move_links(self, names: Iterable[str]) -> list[str]:
        """Returns the tracked links that had to be changed."""
        moved = []
        for name in names:
            target = os.readlink(link := self._path / name)
            if (here := self._other_checkouts.moved_link(name, target)) != target:
                link.unlink()
                link.symlink_to(here)
                os.utime(link, (1, 1), follow_symlinks=False)  # or git would look for its object
                moved.append(name)
        if moved:
            self._git.run("update-index", "--info-only", "-z", "--stdin", input=terminated(moved))
        return moved

    def _sort_leftovers(
        self, untracked: list[str], placement: Placement, frozen: Frozen, *, is_all_stale: bool
    ) -> list[str]:
        """Returns the paths at which the work of an awaited run comes before the checkout's files."""
        request, here = self._request, self._request.in_workspace(self._path)
        # What a job has made of the user's products must not reach other source.
        key = fingerprint_of(
            request.job_key.suite, has_products(request, frozen) and bool(self._snapshot.products)
        )
        awaited = [run.id for run in awaited_by(Store(request.settings.state_dir), request)]
        tools = read_ahead(request.command, here.cwd).tools
        leftovers = Leftovers(
            self._workspace, NextJob(key, self._workspace.user() or "", awaited, tools, placement.names)
        )
        exempt = {name for name in self._snapshot.inputs if name not in placement.names}
        if not is_all_stale:
            caches = (cache for cache in here.settings.caches if cache.is_relative_to(self._path))
            exempt |= {OWN_OUTPUT, *(str(cache.relative_to(self._path)) for cache in caches)}
        found = [*left_among(untracked, self._path, placement.intact | exempt, placement.folders - exempt)]
        found = self._only_ignored(found)
        if is_all_stale:
            leftovers.forget_all(found)
        leftovers.set_aside([] if is_all_stale else found)
        placement.remove_unwanted()
        return leftovers.bring_back(placement.intact)

    def _copy_packages(self, copied: Collection[str], tracked: Collection[str]) -> None:
        """Each time, since the last job may have spoilt them. Without the checkout, they stay as they are."""
        checkout = self._request.checkout
        names = [name for name in self._snapshot.inputs if name not in copied and name not in tracked]
        for name in names:
            if (
                self._is_inside(copy := self._path / name)
                and (checkout / name).exists()
                and copy.parent.is_dir()
            ):
                copy_packages(checkout / name, copy, self._other_checkouts, self._make_room)
        for original, own in self._other_checkouts.own_environments.items():
            if is_virtual_environment(original):
                copy_packages(original, own, self._other_checkouts, self._make_room)

    def _make_room(self, needed: int) -> None:
        if needed:
            check_floor(self._path, self._request.settings.disk_floor, needed)

    def _renew_list(self, listing: Path, names: Collection[str], *, keep: bool = False) -> None:
        """Removes what the last checkout has made at the paths of a list, and notes those of this one."""
        earlier = json.loads(listing.read_bytes()) if listing.exists() else []
        for name in earlier:
            if not (keep and name in names) and self._is_inside(self._path / name):
                remove_any(self._path / name)
        if earlier != [*names]:
            replace_file(listing, json.dumps([*names]).encode(), sync=False)

    def _make_links(self, names: Iterable[str]) -> None:
        for name in names:
            link = self._path / name
            if not self._is_inside(link):
                raise Refusal(f"snapshot_link: {name} lies behind a symbolic link. Link only the outer path")
            link.parent.mkdir(parents=True, exist_ok=True)
            remove_any(link)
            link.symlink_to(self._request.checkout / name)

    def _is_inside(self, path: Path) -> bool:
        """Not reached through a link, which could lead into the user's checkout."""
        return os.path.realpath(path.parent) == str(path.parent)


def wait_for_a_later_second(paths: Iterable[Path]) -> None:
    """Python's bytecode cache, among others, tells the versions of a file apart by size and whole seconds."""
    newest = max((path.stat().st_mtime for path in paths if path.exists()), default=0)
    rest = int(newest) + _LONGEST_WAIT - time.time()
    if 0 < rest <= _LONGEST_WAIT:  # a time in the future is not waited for
        time.sleep(rest)
