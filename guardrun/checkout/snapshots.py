"""Freezes the source that a request is to test. Nothing is written to the checkout or to its .git."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from stat import S_ISREG
from typing import Any, TypeVar

from guardrun import codec
from guardrun.checkout.files_key import with_key
from guardrun.checkout.freezing import Freezer, check_no_secret_travels, check_untracked
from guardrun.checkout.git import Git, GitError
from guardrun.checkout.ignored import Ignored, ignored_in
from guardrun.checkout.ignored_copies import Copies, Listing, Version
from guardrun.checkout.repository import Repository, Upstream, check_floor
from guardrun.checkout.source import (
    HIDDEN_ENTRY,
    SUBMODULE_ENTRY,
    GitStatus,
    read_status,
    source_at,
    state_of,
)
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
from guardrun.tools import builder_of
from guardrun.words import counted, listed

T = TypeVar("T")

SNAPSHOT_SECONDS = 300
MOST_NAMED = 200  # ignored paths, in a request
MOST_SHOWN = 20  # of those, in a record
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
        paths = request.settings.test_paths, request.settings.snapshot_link, request.settings.caches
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
        snapshot, derived = self._derived[design]
        return self._as_seen_by(request, snapshot), derived

    def _as_seen_by(self, request: Request, snapshot: Snapshot) -> Snapshot:
        """Says what its workspace will lack, and refuses a job that would start there."""
        lacking = snapshot.lacking(with_products=request.may_have_products)
        start = request.cwd.relative_to(request.checkout)
        for name in snapshot.lacking(with_products=request.may_have_products and not snapshot.others):
            if start.is_relative_to(name):
                raise Refusal(
                    f"The job would start in {request.cwd}, and a workspace gets no copy of the ignored "
                    f"{name}. Start it elsewhere, name that folder in snapshot_link, or take no snapshot."
                )
        shown = [name for name in lacking if not builder_of(request.checkout / name)]
        return snapshot._replace(source=snapshot.source._replace(left_out=tuple(shown[:MOST_SHOWN])))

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
        self._freezer, self._copies = Freezer(self._repository, self._git), Copies(self._repository.path)
        self.state: CheckoutState | None = None
        self._notes: list[str] = []

    def take(self, own: Snapshot | None, derive: Callable[[Variants], T]) -> tuple[Snapshot, T]:
        repository = self._repository
        with repository.writing(SNAPSHOT_SECONDS), repository.undoing_on_failure():
            if own and not (repository.git.has(own.tested.commit) and self._copies.has(own.copies)):
                raise Refusal("that run's source is no longer kept. Run the whole suite again")
            own = own or self._own_source()
            variants = Variants(repository, self._git, own, self._request.settings)
            derived = derive(variants)
            self._check_floor()
        return own._replace(others=tuple(variants.commits)), derived

    def _own_source(self) -> Snapshot:
        self._check_links()
        on_disk = read_status(self._git, self._store.path, with_ignored=True)
        source, status = self._read_source(on_disk)
        self._check_floor(self._room_needed(status))
        is_first = not (self._repository.path / "HEAD").exists()
        self._repository.prepare(self._origin.object_format)
        tree, ignored = self._git.deadline.side_by_side(
            lambda: self._tree_of(source, status, is_first=is_first), lambda: self._ignored(on_disk)
        )
        like = Frozen("", source.head, source.branch, nested=tuple(self._freezer.nested))
        draft = Snapshot(self._repository.name, source._replace(snapshot=True, tree=tree), like)
        tested, snapshot = self._git.deadline.side_by_side(
            lambda: self._repository.commit(tree, _with_index(like, status) if status else like),
            lambda: self._with_settings(self._with_ignored(draft, *ignored)),
        )
        return snapshot._replace(tested=tested, notes=tuple(self._notes))

    def _tree_of(self, source: Source, status: GitStatus | None, *, is_first: bool) -> str:
        copy = partial(self._copy, [source.head] if source.head else [])
        # Side by side, a first snapshot would store each file twice, and two fetches could meet.
        if status and not is_first and not SUBMODULE_ENTRY.search(status.listing):
            return self._git.deadline.side_by_side(partial(self._freezer.files, status), copy)[0]
        copy()
        return self._freezer.files(status) if status else self._freezer.commit(str(source.head))

    def _ignored(self, status: GitStatus) -> tuple[Ignored, dict[str, Version]]:
        ignored = ignored_in(self._git, status, self._request.settings)
        if self._request.is_remote:
            return Ignored({}, [], [], sorted((*ignored.inputs, *ignored.products, *ignored.left_out))), {}
        if self._request.ref:
            ignored = ignored._replace(
                files={name: ignored.files[name] for name in ignored.inputs if name in ignored.files}
            )
        return ignored, self._copies.store(self._git.folder, ignored.files, self._check_floor)

    def _with_ignored(self, snapshot: Snapshot, ignored: Ignored, versions: dict[str, Version]) -> Snapshot:
        products = [
            one[2] for name, one in versions.items() if S_ISREG(one[0]) and name not in ignored.inputs
        ]
        times = self._freezer.times_from(min(products)) if products else {}
        self._repository.note_growth(self._copies.added)
        return snapshot._replace(
            inputs=tuple(ignored.inputs),
            copies=self._copies.save(Listing(versions, times)) if versions else None,
            products=_first(ignored.products, self._request),
            left_out=_first(ignored.left_out, self._request),
            signature=ignored.signature(self._git.folder, self._request.settings),
        )

    def _room_needed(self, status: GitStatus | None) -> int:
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

    def _read_source(self, status: GitStatus) -> tuple[Source, GitStatus | None]:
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
        self.state = with_key(status, state_of(self._git, status))._replace(ignored=())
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
        config = self._git.config_for_a_job()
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


def _first(names: Sequence[str], request: Request) -> tuple[str, ...]:
    """Folders come first, since a job may start in one."""
    return tuple(
        sorted(sorted(names, key=lambda name: not os.path.isdir(f"{request.checkout}/{name}"))[:MOST_NAMED])
    )


def _with_index(frozen: Frozen, status: GitStatus) -> Frozen:
    """Adds what the user's index has beside the head."""
    staged = tuple(one.path for one in status.changes if one.staged != "." or one.unstaged == "A")
    hidden = {name for *_, name in HIDDEN_ENTRY.findall(status.listing)}
    shown = tuple(one.path for one in status.changes if one.path not in hidden)
    return frozen._replace(added=staged, shown=shown if hidden or "\0S " in status.listing else None)


def _rules_in(path: Path) -> str:
    text = os.fsdecode(path.read_bytes()) if path.is_file() else ""
    return "\n".join(line for line in text.removeprefix("\ufeff").splitlines() if not line.startswith("#"))
