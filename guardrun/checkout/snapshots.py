"""Freezes the source that a request is to test. Nothing is written to the checkout or to its .git."""

import os
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from guardrun.checkout.freezing import Freezer, Index, check_no_secret_travels, check_untracked
from guardrun.checkout.git import Git, GitError
from guardrun.checkout.repository import Origin, Repository
from guardrun.checkout.sharing import check_unpatched
from guardrun.checkout.source import Change, Status, describe, read_status, source_at
from guardrun.config.checkouts import is_checkout
from guardrun.config.home import xdg_home
from guardrun.config.units import MIB, size
from guardrun.errors import REFUSED, Refusal, explain
from guardrun.host import disk
from guardrun.host.deadline import Deadline, Overdue
from guardrun.model import Exit, Source
from guardrun.store.editions import Edition
from guardrun.store.queue import Queue
from guardrun.store.request import Request
from guardrun.store.snapshots import Frozen, Snapshot, taking_snapshots
from guardrun.store.state import Store
from guardrun.words import counted, listed

SNAPSHOT_SECONDS = 300
NEARLY_FULL = MIB  # git frees what it had written before it fails
_WORDS_FOR_A_FULL_DISK = ("No space left", "quota exceeded", "Out of diskspace")
Taken = tuple[Snapshot, Edition | None, list[str]]  # with what the checkout held, and notes for the record


class Snapshots(ExitStack):
    """Takes snapshots, which are safe from retention until the block ends. Store their requests inside it.

    Requests that ask for the same source get the same snapshot, so all the jobs of a batch test one tree.
    """

    def __init__(self, store: Store, environment: Mapping[str, str]) -> None:
        super().__init__()
        self._store, self._environment = store, environment
        self._taken: dict[tuple[object, ...], Taken] = {}

    def take(self, request: Request) -> Taken:
        paths = request.settings.test_paths, request.settings.snapshot_link
        key = request.checkout, request.ref, request.against, request.fail_first, paths, request.is_remote
        if key not in self._taken:
            try:
                self._taken[key] = self._take(request)
            except (Refusal, OSError, Overdue) as error:
                raise self._refusal(error) from None
        return self._taken[key]

    def _refusal(self, error: Exception) -> Refusal:
        message = f"No snapshot was taken: {explain(error).rstrip('.')}."
        if not _is_disk_full(error, self._store.path):
            return Refusal(message, getattr(error, "exit_code", REFUSED))
        remedy = f"The disk of {self._store.path} is full. Free some space there, or set state_dir."
        return Refusal(f"{message} {remedy}", Exit.LIMIT)

    def _take(self, request: Request) -> Taken:
        if not is_checkout(request.checkout):
            raise Refusal(
                f"{request.cwd} is not in a git checkout. Run `git init` there, or take no snapshot"
            )
        if not self._taken:
            self._store.create()
            self.enter_context(taking_snapshots(self._store.path))
        return _Taking(self._store, request, self._environment).take()


class _Taking:
    """One snapshot, while it is being taken."""

    def __init__(self, store: Store, request: Request, environment: Mapping[str, str]) -> None:
        self._store, self._request = store, request
        deadline = Deadline(SNAPSHOT_SECONDS, waiting_for="git")
        self._git = Git.in_checkout(request.checkout, environment, deadline)
        self._origin = Origin.of(self._git)
        self._repository = Repository(store.path, self._origin.name, environment, deadline)
        self._freezer = Freezer(self._repository, self._git)
        self._edition: Edition | None = None
        self._notes: list[str] = []

    def take(self) -> Taken:
        request, repository = self._request, self._repository
        self._check_links()
        with repository.writing(SNAPSHOT_SECONDS), repository.undoing_on_failure():
            source, status = self._read_source()
            self._check_floor(self._room_needed(status))
            base = self._merge_base(source.head)
            repository.prepare(self._origin.object_format)
            self._copy([commit for commit in (source.head, base) if commit])
            if status:
                tree = self._freezer.files(status)
                check_unpatched(Queue(self._store), request)
            else:
                tree = self._freezer.commit(str(source.head))
            added = tuple(change.path for change in status.changes if _is_added(change)) if status else ()
            tested = Frozen(repository.commit(tree, source.head), source.head, source.branch, added)
            snapshot = Snapshot(repository.name, source._replace(snapshot=True, tree=tree), tested)
            if base and request.against:
                commit = repository.commit(self._freezer.commit(base), base)
                snapshot = snapshot._replace(base=Frozen(commit, base))
            elif base:
                commit = repository.commit(self._reverted(tree, base), source.head)
                snapshot = snapshot._replace(reverted=tested._replace(commit=commit))
            self._check_floor()
        return self._with_settings(snapshot), self._edition, self._notes

    def _room_needed(self, status: Status | None) -> int:
        """About what will be written: the edits, and for a first snapshot the history."""
        names = [*(change.path for change in status.changes), *status.untracked] if status else []
        needed = 0 if (self._repository.path / "HEAD").exists() else self._origin.history_size()
        for name in names:
            with suppress(OSError):
                needed += (self._git.folder / name).lstat().st_size
        return needed

    def _check_floor(self, needed: int = 0) -> None:
        """As for a job, a filesystem that is smaller than the floor has none."""
        sample, floor = disk.sample(self._store.path, mount=""), self._request.settings.disk_floor
        if sample.total > floor > sample.free - needed:
            raise Refusal(
                f"it would leave {size(max(0, sample.free - needed))} free at {self._store.path}, below the "
                f"{size(floor)} floor. Free some space there, as with `guardrun clean --apply`",
                Exit.LIMIT,
            )

    def _check_links(self) -> None:
        for name in self._request.settings.snapshot_link:
            if not (self._git.folder / name).exists():
                self._notes.append(f"snapshot_link: the checkout has no {name}, so that was not linked.")
            elif self._git.attempt("check-ignore", "--quiet", "--", name).status == 1:
                raise Refusal(
                    f"snapshot_link: {name} is not ignored by git, so it is part of the source, and a link "
                    "would let later edits in. Add it to .gitignore, or do not link it"
                )

    def _read_source(self) -> tuple[Source, Status | None]:
        """The status is None for --ref, which does not look at the files on disk."""
        if ref := self._request.ref:
            commit = self._commit_named(ref, "--ref")
            full_name = self._git.text("rev-parse", "--symbolic-full-name", ref)
            branch = full_name.removeprefix("refs/heads/") if full_name.startswith("refs/heads/") else None
            return source_at(commit, branch), None
        check_unpatched(Queue(self._store), self._request)
        status = read_status(self._git, self._store.path)
        check_untracked(status)
        if names := status.untracked:
            self._notes.append(
                f"The snapshot holds {counted(len(names), 'untracked file')}: {listed(names, 3)}."
            )
        reading = describe(self._git, status)
        if self._request.is_remote:
            check_no_secret_travels(reading.untracked)
        self._edition = reading.edition
        return reading.source, status

    def _commit_named(self, revision: str, flag: str) -> str:
        if commit := commit_named(self._git, revision):
            return commit
        raise Refusal(
            f"{flag} {revision}: there is no such commit in {self._git.folder}. Check it, or fetch it"
        )

    def _merge_base(self, head: str | None) -> str | None:
        if not (revision := self._request.against or self._request.fail_first):
            return None
        flag = "--against" if self._request.against else "--fail-first"
        other = self._commit_named(revision, flag)
        with suppress(GitError):
            return self._git.text("merge-base", head or "HEAD", other)
        raise Refusal(
            f"{flag} {revision}: it shares no commit with your source. In a shallow clone, run "
            "`git fetch --unshallow`"
        )

    def _copy(self, commits: Sequence[str]) -> None:
        if self._origin.can_be_copied():
            self._repository.copy_history(self._origin, commits)
        elif commits:
            self._repository.copy_without_history(self._origin, commits)
            self._notes.append("The history is partial or very large, so the job sees a clone without it.")

    def _reverted(self, tree: str, base: str) -> str:
        """The tree with everything but the tests taken back to the base."""
        tests = [f":(exclude,glob){pattern}" for pattern in self._request.settings.test_paths]
        rows = self._repository.git.entries(
            "diff-tree", "-r", "-z", tree, self._freezer.commit(base), "--", *tests
        )
        if not rows:
            raise Refusal(
                f"--fail-first {self._request.fail_first}: nothing but tests has changed since "
                f"{base[:10]}, so there is no fix to take back. Name a commit from before the fix, or narrow "
                "test_paths"
            )
        entries = []
        for difference, name in zip(rows[::2], rows[1::2], strict=True):
            _, mode, _, blob, _ = difference.split()
            entries.append(f"{mode} {blob}\t{name}")
        index = Index(self._repository, tree)
        index.put(sorted(entries))  # removals first, in case a file takes the place of a folder
        return index.write()

    def _with_settings(self, snapshot: Snapshot) -> Snapshot:
        """Add what decides how the checkout's files end their lines, and which files are build output."""
        wanted = r"^core\.(autocrlf|eol|excludesfile)$"
        found = os.fsdecode(self._git.attempt("config", "-z", "--path", "--get-regexp", wanted).output)
        config = dict(entry.partition("\n")[::2] for entry in found.split("\0") if entry)
        usual = xdg_home("XDG_CONFIG_HOME", ".config", self._git.environment) / "git/ignore"
        rule_files = (
            self._git.folder / config.pop("core.excludesfile", usual),
            self._origin.git_dir / "info/exclude",
        )
        return snapshot._replace(git_config=config, ignored="\n".join(map(_rules_in, rule_files)))


def commit_named(git: Git, revision: str) -> str | None:
    if not revision.startswith("-"):
        with suppress(GitError):
            named = git.text("rev-parse", "--verify", revision)  # in two steps, for a form such as :/text
            return git.text("rev-parse", "--verify", f"{named}^{{commit}}")
    return None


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
