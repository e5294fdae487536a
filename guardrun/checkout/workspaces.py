"""Checks a snapshot out in a workspace, keeping the ignored build output that is there and nothing else."""

import json
import os
import re
import shutil
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from guardrun.checkout.changes import is_document, is_output
from guardrun.checkout.git import Git, GitError, create_git_dir, object_format_of, terminated
from guardrun.checkout.inputs import renew_input
from guardrun.checkout.other_checkouts import OtherCheckouts
from guardrun.checkout.repository import USERS_REFS, Repository, check_floor
from guardrun.checkout.source import CLOCK_GRAIN
from guardrun.errors import Refusal
from guardrun.host.deadline import Deadline
from guardrun.host.folders import mount_within, remove_any, remove_tree
from guardrun.store.files import remove, replace_file
from guardrun.store.request import Request
from guardrun.store.snapshots import Frozen
from guardrun.store.workspaces import Workspace
from guardrun.tools.tool import OWN_OUTPUT

CHECK_OUT_SECONDS = 600


class SnapshotCheckout:
    """A request's snapshot in one workspace.

    The job may do anything to the .git that it sees. So that is made anew for each checkout, and guardrun
    goes by an index of its own, which is kept outside.
    """

    def __init__(
        self, workspace: Workspace, request: Request, environment: Mapping[str, str], deadline: Deadline
    ) -> None:
        assert request.snapshot
        self._workspace, self._request, self._snapshot = workspace, request, request.snapshot
        self._path, self._git_dir = workspace.path, workspace.path / ".git"
        self._repository = Repository(
            request.settings.state_dir, self._snapshot.repository, environment, deadline
        )
        self._jobs_git = Git.in_own(self._git_dir, environment, deadline).with_files_in(self._path)
        self._own_git = self._repository.git.with_files_in(self._path).with_index(workspace.index)
        self._other_checkouts = OtherCheckouts(request, self._path, environment)

    def check_out(self, frozen: Frozen, *, is_cold: bool = False) -> str | None:
        """Returns a file whose absence has cost the workspace its build output."""
        if not self._repository.git.has(frozen.commit):
            raise Refusal(f"its snapshot is no longer in {self._repository.path}. Run it again")
        if mount := mount_within(self._path):
            raise Refusal(f"the job has left a mount at {mount}, and git would delete through it. Unmount it")
        # Whatever was cut short, or has submodules that a job fetched, may hold files of another source.
        if self._workspace.whole_marker.exists() and not (self._git_dir / "modules").exists() and not is_cold:
            wait_for_a_later_second([self._workspace.whole_marker])
            with suppress(GitError, OSError):  # such as a folder that the last job made read-only
                return self._update(frozen)
        if not self._own_git.deadline.left:
            raise self._own_git.deadline.overdue()
        with suppress(OSError):  # retention tries again
            remove_tree(self._workspace.discard_files())
        return self._update(frozen)

    def has_changed(self) -> bool:
        """Whether a file that was checked out is no longer as it was."""
        # This is quick, since it goes by the files' times and looks at them side by side.
        if self._own_git.attempt("diff-files", "--quiet", "--ignore-submodules=dirty").succeeded:
            return False
        names = self._own_git.entries("ls-files", "--modified", "-z")
        return any(not is_output(self._path, name) for name in names)

    def _update(self, frozen: Frozen) -> str | None:
        remove(self._workspace.whole_marker)
        self._remove_links()
        _, stale = self._own_git.deadline.side_by_side(
            lambda: self._make_git_dir(frozen), lambda: self._file_that_goes(frozen)
        )
        self._own_git.run("read-tree", "--reset", "-u", frozen.commit)
        written_at = time.time()
        self._own_git.deadline.side_by_side(
            lambda: self._clean(also_output=bool(stale)), lambda: self._make_jobs_index(frozen)
        )
        self._renew_inputs()
        self._make_links()
        self._request.in_workspace(self._path).cwd.mkdir(parents=True, exist_ok=True)
        self._workspace.whole_marker.touch()
        os.utime(self._workspace.whole_marker, (written_at, written_at))
        return stale

    def _file_that_goes(self, frozen: Frozen) -> str | None:
        """Many a build leaves what it has made of a file that is gone, and goes on using that."""
        if not self._workspace.index.exists():
            return None
        options = "--cached", "--name-only", "--no-renames", "--diff-filter=AT", "-z"
        gone = self._own_git.entries("diff-index", *options, frozen.commit)
        return next(
            (name for name in gone if not is_output(self._path, name) and not is_document(name)), None
        )

    def _clean(self, *, also_output: bool) -> None:
        if also_output:
            self._own_git.run(
                "clean", "-ffdxq", *(f"--exclude={_rule_for(name)}" for name in self._snapshot.inputs)
            )
        else:
            self._own_git.run("-c", f"core.excludesFile={self._git_dir}/info/exclude", "clean", "-ffdq")

    def _renew_inputs(self) -> None:
        """Each time, since the last job may have spoilt them. Without the checkout, they stay as they are."""
        checkout, listing, names = self._request.checkout, self._workspace.inputs_list, self._snapshot.inputs
        earlier = json.loads(listing.read_bytes()) if listing.exists() else []
        if not names and not earlier:
            return
        pathspecs = [f":(literal){name}" for name in (*names, *earlier)]
        tracked = self._own_git.entries("ls-files", "-z", "--", *pathspecs)
        for name in {*names, *earlier}:
            copy = self._path / name
            if not self._is_inside(copy) or any(Path(file).is_relative_to(name) for file in tracked):
                continue
            if name not in names:
                remove_any(copy)
            elif (checkout / name).exists() and copy.parent.is_dir():
                renew_input(checkout / name, copy, self._other_checkouts, self._make_room)
        replace_file(listing, json.dumps(names).encode(), sync=False)

    def _make_room(self, needed: int) -> None:
        if needed:
            check_floor(self._path, self._request.settings.disk_floor, needed)

    def _make_git_dir(self, frozen: Frozen) -> None:
        git_dir = self._git_dir
        remove(git_dir)  # if a job has made it a file or a link
        remove_tree(git_dir)
        config = {"core.bare": "false", "gc.auto": "0", **self._snapshot.git_config}
        create_git_dir(git_dir, config, object_format_of(frozen.commit))
        self._repository.lend_to(git_dir, *USERS_REFS)
        # A rule such as node_modules/ is only for folders, and would not cover a link.
        given = (*self._request.settings.snapshot_link, *self._snapshot.inputs, OWN_OUTPUT)
        rules = [self._snapshot.ignored, *map(_rule_for, given), ""]
        (git_dir / "info/exclude").write_bytes(os.fsencode("\n".join(rules)))
        if frozen.branch and frozen.head:
            tip = git_dir / "refs/heads" / frozen.branch
            tip.parent.mkdir(parents=True, exist_ok=True)
            tip.write_text(f"{frozen.head}\n")
        head = f"ref: refs/heads/{frozen.branch}" if frozen.branch else frozen.head
        (git_dir / "HEAD").write_bytes(os.fsencode(f"{head}\n"))

    def _make_jobs_index(self, frozen: Frozen) -> None:
        """The head's, so that the job's `git status` shows the user's edits."""
        # From a copy, with its time, so that git need not read the files that have not been edited.
        shutil.copy2(self._workspace.index, self._git_dir / "index")
        if frozen.head:
            self._jobs_git.run("read-tree", "--reset", frozen.head)
        else:
            self._jobs_git.run("read-tree", "--empty")
        if added := [name for name in frozen.added if not (self._path / name).is_dir()]:
            options = "--add", "--remove", "--replace", "-z", "--stdin"
            self._jobs_git.run("update-index", *options, input=terminated(added))

    def _remove_links(self) -> None:
        with suppress(FileNotFoundError, ValueError):
            for name in json.loads(self._workspace.links_list.read_bytes()):
                if self._is_inside(link := self._path / name) and link.is_symlink():
                    link.unlink()
            remove(self._workspace.links_list)

    def _make_links(self) -> None:
        checkout = self._request.checkout
        names = [name for name in self._request.settings.snapshot_link if (checkout / name).exists()]
        if not names:
            return
        replace_file(self._workspace.links_list, json.dumps(names).encode(), sync=False)
        for name in names:
            link = self._path / name
            if not self._is_inside(link):
                raise Refusal(f"snapshot_link: {name} lies behind a symbolic link. Link only the outer path")
            link.parent.mkdir(parents=True, exist_ok=True)
            remove_any(link)
            link.symlink_to(checkout / name)

    def _is_inside(self, path: Path) -> bool:
        """Not reached through a link, which could lead into the user's checkout."""
        return os.path.realpath(path.parent) == str(path.parent)


def _rule_for(name: str) -> str:
    return "/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", name)


_LONGEST_WAIT = 1 + 2 * CLOCK_GRAIN


def wait_for_a_later_second(paths: Iterable[Path]) -> None:
    """Python's bytecode cache, among others, tells the versions of a file apart by size and whole seconds."""
    newest = max((path.stat().st_mtime for path in paths if path.exists()), default=0)
    rest = int(newest) + _LONGEST_WAIT - time.time()
    if 0 < rest <= _LONGEST_WAIT:  # a time in the future is not waited for
        time.sleep(rest)
