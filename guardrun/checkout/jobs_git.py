"""Makes the .git that a job sees in a workspace, so that its git says what it would in the checkout.

The job may do anything to that. So it is made anew for each checkout, and guardrun never goes by it.
"""

import os
import re
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from guardrun.checkout.git import Git, create_git_dir, object_format_of, terminated
from guardrun.checkout.repository import USERS_REFS, Repository
from guardrun.host.folders import remove_any
from guardrun.store.snapshots import Frozen, Snapshot

_OWN_CONFIG = {"core.bare": "false", "gc.auto": "0"}


class JobsGit:
    def __init__(self, repository: Repository, top: Path, snapshot: Snapshot, frozen: Frozen) -> None:
        self._repository, self._top, self._snapshot, self._frozen = repository, top, snapshot, frozen

    def create(self, given: Iterable[str]) -> None:
        """`given` are paths that it is to ignore. A rule such as node_modules/ would not cover a link."""
        self._create(
            self._top, self._frozen.head, self._frozen.branch, self._snapshot.git_config, *USERS_REFS
        )
        rules = ("/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", name) for name in given)
        (self._top / ".git/info/exclude").write_bytes(
            os.fsencode("\n".join([self._snapshot.ignored, *rules, ""]))
        )

    def fill(self, own_index: Path, moved_links: Iterable[str]) -> None:
        """Gives it the head's index, so that `git status` shows the user's edits. The files must be there."""
        frozen, git = self._frozen, self._git_in(self._top)
        for one in frozen.nested:
            if os.path.realpath(folder := self._top / one.path) == str(folder) and folder.is_dir():
                self._create(folder, one.head, one.branch, one.config, "refs/none")
                self._git_in(folder).run("read-tree", one.head)
                self._git_in(folder).attempt("update-index", "-q", "--refresh")
        # From a copy, with its time, so that git need not read the files that have not been edited.
        shutil.copy2(own_index, self._top / ".git/index")
        git.run("read-tree", *(("--reset", frozen.head) if frozen.head else ("--empty",)))
        repositories = {one.path for one in frozen.nested}
        staged = [name for name in frozen.added if name in repositories or not (self._top / name).is_dir()]
        if staged:
            git.run(
                "update-index", "--add", "--remove", "--replace", "-z", "--stdin", input=terminated(staged)
            )
        hidden = {*moved_links}
        if hidden or frozen.shown is not None:
            changed = set(git.entries("ls-files", "--modified", "-z"))
            hidden = changed & hidden if frozen.shown is None else changed.difference(frozen.shown)
            git.run("update-index", "--skip-worktree", "-z", "--stdin", input=terminated(hidden))

    def _create(
        self, folder: Path, head: str | None, branch: str | None, config: Mapping[str, str], *refs: str
    ) -> None:
        remove_any(git_dir := folder / ".git")
        create_git_dir(git_dir, {**_OWN_CONFIG, **config}, object_format_of(self._frozen.commit))
        self._repository.share_with(git_dir, *refs)
        if branch and head:
            (tip := git_dir / "refs/heads" / branch).parent.mkdir(parents=True, exist_ok=True)
            tip.write_text(f"{head}\n")
        (git_dir / "HEAD").write_bytes(os.fsencode(f"ref: refs/heads/{branch}\n" if branch else f"{head}\n"))

    def _git_in(self, folder: Path) -> Git:
        own = self._repository.git
        return Git.in_own(folder / ".git", own.environment, own.deadline).with_files_in(folder)
