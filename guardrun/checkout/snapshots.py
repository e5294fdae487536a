"""Freezes the source that a request is to test. Nothing is written to the checkout or to its .git."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from guardrun import codec
from guardrun.checkout.freezing import Freezer, check_no_secret_travels, check_untracked
from guardrun.checkout.git import Git, GitError
from guardrun.checkout.inputs import inputs_among
from guardrun.checkout.repository import Repository, Upstream, check_floor
from guardrun.checkout.source import Change, Status, read_status, source_at, state_of
from guardrun.checkout.variants import Variants, commit_named
from guardrun.config.checkouts import is_checkout
from guardrun.config.home import xdg_home
from guardrun.config.units import MIB
from guardrun.errors import REFUSED, Refusal, explain
from guardrun.host import disk
from guardrun.host.deadline import Deadline, Overdue
from guardrun.model import Exit, Source
from guardrun.store.request import Request
from guardrun.store.snapshots import Frozen, Snapshot, taking_snapshots
from guardrun.store.source_history import CheckoutState
from guardrun.store.state import Store
from guardrun.words import counted, listed

T = TypeVar("T")

SNAPSHOT_SECONDS = 300
NEARLY_FULL = MIB  # git frees what it had written before it fails
_WORDS_FOR_A_FULL_DISK = ("No space left", "quota exceeded", "Out of diskspace")


class Snapshots(ExitStack):
    """Takes snapshots, which are safe from retention until the block ends. Store their requests inside it.

    Requests that ask for the same source get the same snapshot, so all the jobs of a batch test one tree.
    """

    def __init__(self, store: Store, environment: Mapping[str, str]) -> None:
        super().__init__()
        self._store, self._environment = store, environment
        self._taken: dict[tuple[object, ...], Snapshot] = {}
        self._derived: dict[tuple[object, ...], tuple[Snapshot, Any]] = {}
        self.states: dict[str, CheckoutState] = {}  # by a snapshot's commit: what the checkout held then

    def take(self, request: Request, derive: Callable[[Variants], T]) -> tuple[Snapshot, T]:
        """`derive` makes the other sources of the request's experiment. One that has a snapshot keeps it."""
        paths = request.settings.test_paths, request.settings.snapshot_link
        key = request.checkout, request.ref, paths, request.is_remote
        design = key, codec.dumps(request.experiment)
        if design not in self._derived:
            try:
                taking = self._begin(request)
                self._derived[design] = taking.take(request.snapshot or self._taken.get(key), derive)
            except (Refusal, OSError, Overdue) as error:
                raise self._refusal(error) from None
            snapshot = self._taken.setdefault(key, self._derived[design][0])
            if taking.state:
                self.states[snapshot.tested.commit] = taking.state
        return self._derived[design]

    def _refusal(self, error: Exception) -> Refusal:
        message = f"No snapshot was taken: {explain(error).rstrip('.')}."
        if not _is_disk_full(error, self._store.path):
            return Refusal(message, getattr(error, "exit_code", REFUSED))
        remedy = f"The disk of {self._store.path} is full. Free some space there, or set state_dir."
        return Refusal(f"{message} {remedy}", Exit.LIMIT)

    def _begin(self, request: Request) -> "_Taking":
        if not is_checkout(request.checkout):
            raise Refusal(
                f"{request.cwd} is not in a git checkout. Run `git init` there, or take no snapshot"
            )
        if not self._taken:
            self._store.create()
            self.enter_context(taking_snapshots(self._store.path))
        return _Taking(self._store, request, self._environment)


class _Taking:
    """One snapshot, while it is being taken."""

    def __init__(self, store: Store, request: Request, environment: Mapping[str, str]) -> None:
        self._store, self._request = store, request
        deadline = Deadline(SNAPSHOT_SECONDS, waiting_for="git")
        self._git = Git.in_checkout(request.checkout, environment, deadline)
        self._origin = Upstream.of(self._git)
        self._repository = Repository(store.path, self._origin.name, environment, deadline)
        self._freezer = Freezer(self._repository, self._git)
        self.state: CheckoutState | None = None
        self._notes: list[str] = []

    def take(self, own: Snapshot | None, derive: Callable[[Variants], T]) -> tuple[Snapshot, T]:
        repository = self._repository
        with repository.writing(SNAPSHOT_SECONDS), repository.undoing_on_failure():
            if own and not repository.git.has(own.tested.commit):
                raise Refusal("that run's source is no longer kept. Run the whole suite again")
            own = own or self._own_source()
            variants = Variants(repository, self._git, own, self._request.settings)
            derived = derive(variants)
            self._check_floor()
        return own._replace(others=tuple(variants.commits)), derived

    def _own_source(self) -> Snapshot:
        self._check_links()
        on_disk = read_status(self._git, self._store.path, "--ignored=matching")
        source, status = self._read_source(on_disk)
        self._check_floor(self._room_needed(status))
        is_first = not (self._repository.path / "HEAD").exists()
        self._repository.prepare(self._origin.object_format)
        copy = partial(self._copy, [source.head] if source.head else [])
        if status and not is_first:
            tree, _ = self._git.deadline.side_by_side(partial(self._freezer.files, status), copy)
        else:  # or each file would be stored twice
            copy()
            tree = self._freezer.files(status) if status else self._freezer.commit(str(source.head))
        added = tuple(change.path for change in status.changes if _is_added(change)) if status else ()
        tested = Frozen(self._repository.commit(tree, source.head), source.head, source.branch, added)
        snapshot = Snapshot(self._repository.name, source._replace(snapshot=True, tree=tree), tested)
        snapshot = snapshot._replace(inputs=inputs_among(on_disk.ignored, self._request))
        return self._with_settings(snapshot)._replace(notes=tuple(self._notes))

    def _room_needed(self, status: Status | None) -> int:
        """About what will be written: the edits, and for a first snapshot the history."""
        names = [*(change.path for change in status.changes), *status.untracked] if status else []
        needed = 0 if (self._repository.path / "HEAD").exists() else self._origin.history_size()
        for name in names:
            with suppress(OSError):
                needed += (self._git.folder / name).lstat().st_size
        return needed

    def _check_floor(self, needed: int = 0) -> None:
        check_floor(self._store.path, self._request.settings.disk_floor, needed)

    def _check_links(self) -> None:
        for name in self._request.settings.snapshot_link:
            if not (self._git.folder / name).exists():
                self._notes.append(f"snapshot_link: the checkout has no {name}, so that was not linked.")
            elif self._git.attempt("check-ignore", "--quiet", "--", name).status == 1:
                raise Refusal(
                    f"snapshot_link: {name} is not ignored by git, so it is part of the source, and a link "
                    "would let later edits in. Add it to .gitignore, or do not link it"
                )

    def _read_source(self, status: Status) -> tuple[Source, Status | None]:
        """The status is None for --ref, which does not take the files on disk."""
        if ref := self._request.ref:
            commit = commit_named(self._git, ref, "--ref")
            full_name = self._git.text("rev-parse", "--symbolic-full-name", ref)
            branch = full_name.removeprefix("refs/heads/") if full_name.startswith("refs/heads/") else None
            return source_at(commit, branch), None
        check_untracked(status)
        if names := status.untracked:
            self._notes.append(
                f"The snapshot holds {counted(len(names), 'untracked file')}: {listed(names, 3)}."
            )
        self.state = state_of(self._git, status)
        assert self.state.source
        if self._request.is_remote:
            check_no_secret_travels(self._git.folder / name for name in self.state.untracked)
        return self.state.source, status

    def _copy(self, commits: Sequence[str]) -> None:
        if self._origin.can_be_copied():
            self._repository.copy_history(self._origin, commits)
        elif commits:
            self._repository.copy_without_history(self._origin, commits)
            self._notes.append("The history is partial or very large, so the job sees a clone without it.")

    def _with_settings(self, snapshot: Snapshot) -> Snapshot:
        """Add what the job's git needs in order to see the same edits, and which files are build output."""
        config = self._git.config(r"^core\.(autocrlf|eol|filemode|excludesfile)$")
        usual = xdg_home("XDG_CONFIG_HOME", ".config", self._git.environment) / "git/ignore"
        rule_files = (
            self._git.folder / config.pop("core.excludesfile", usual),
            self._origin.git_dir / "info/exclude",
        )
        return snapshot._replace(git_config=config, ignored="\n".join(map(_rules_in, rule_files)))


def _is_disk_full(error: Exception, state_dir: Path) -> bool:
    if any(words in explain(error) for words in _WORDS_FOR_A_FULL_DISK):
        return True
    # Of a ref, git says only that it "couldn't write" it.
    with suppress(OSError):
        return isinstance(error, GitError) and disk.sample(state_dir, mount="").free < NEARLY_FULL
    return False


def _is_added(change: Change) -> bool:
    return "A" in (change.staged, change.unstaged) and not change.is_submodule


def _rules_in(path: Path) -> str:
    text = os.fsdecode(path.read_bytes()) if path.is_file() else ""
    return "\n".join(line for line in text.removeprefix("\ufeff").splitlines() if not line.startswith("#"))
