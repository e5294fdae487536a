"""Other versions of a snapshot's source, each a git tree like the snapshot itself: a base, or a mutant."""

from contextlib import suppress

from guardrun.checkout.freezing import Freezer
from guardrun.checkout.git import Git, GitError
from guardrun.checkout.index import Index
from guardrun.checkout.repository import Repository, Upstream
from guardrun.config.settings import Settings
from guardrun.errors import Refusal
from guardrun.model import TestChanges
from guardrun.store.snapshots import Frozen, Snapshot

MOST_COMMITS = 5000


class Variants:
    """The `Sources` of an experiment. Use it while the repository is being written."""

    def __init__(self, repository: Repository, git: Git, snapshot: Snapshot, settings: Settings) -> None:
        self._repository, self._git, self._snapshot, self._settings = repository, git, snapshot, settings
        self._freezer, self._tested = Freezer(repository, git), snapshot.tested
        self.commits: dict[str, None] = {}

    def merge_base(self, revision: str, flag: str) -> Frozen:
        base = self._merge_base(revision, flag)
        return self._checked_out(base)

    def with_old_code(self, revision: str) -> Frozen:
        base = self._merge_base(revision, "--fail-first")
        tests = [f":(exclude,glob){pattern}" for pattern in self._settings.test_paths]
        old = self._freezer.commit(base)
        rows = self._repository.git.entries("diff-tree", "-r", "-z", self._tested.commit, old, "--", *tests)
        if not rows:
            raise Refusal(
                f"--fail-first {revision}: nothing but tests has changed since {base[:10]}, so there is no "
                "fix to take back. Name a commit from before the fix, or narrow test_paths"
            )
        entries = []
        for difference, name in zip(rows[::2], rows[1::2], strict=True):
            _, mode, _, blob, _ = difference.split()
            entries.append(f"{mode} {blob}\t{name}")
        index = Index.of_tree(self._repository, self._tested.commit)
        index.put(sorted(entries))  # removals first, in case a file takes the place of a folder
        return self._frozen(index.write(), self._tested)

    def patched(self, name: str, patch: bytes) -> Frozen:
        index = Index.of_tree(self._repository, self._tested.commit)
        try:
            index.apply(patch)
        except GitError as error:
            raise Refusal(
                f"--prove {name}: the patch does not apply ({error}). Make it with `git diff`"
            ) from None
        return self._frozen(index.write(), self._tested)

    def test_changes(self, base: Frozen) -> TestChanges:
        tests = [f":(glob){pattern}" for pattern in self._settings.test_paths]
        options = "-r", "-z", "--name-status", "--no-renames"
        rows = self._repository.git.entries(
            "diff-tree", *options, base.commit, self._tested.commit, "--", *tests
        )
        changes = [*zip(rows[::2], rows[1::2], strict=True)] if tests else []
        return TestChanges(
            *(tuple(name for letter, name in changes if letter in letters) for letters in ("A", "MT", "D"))
        )

    def commits_since(self, base: Frozen) -> tuple[Frozen, ...]:
        options = "--first-parent", "--reverse", f"--max-count={MOST_COMMITS + 1}"
        commits = self._git.text("rev-list", *options, f"{base.head}..{self._tested.head}").split()
        if len(commits) > MOST_COMMITS:
            raise Refusal(f"--triage searches at most {MOST_COMMITS:,} commits. Give --against a later one")
        if not (origin := Upstream.of(self._git)).can_be_copied() and commits:
            self._repository.copy_without_history(origin, commits)
        # Freezing each takes several calls of git, and changes nothing without submodules or conversions.
        trees = self._repository.git.text("rev-parse", f"{base.commit}^{{tree}}", f"{base.head}^{{tree}}")
        is_plain = len(set(trees.split())) == 1 and not (self._git.folder / ".gitmodules").exists()
        if is_plain and origin.can_be_copied():
            return tuple(Frozen(one, one) for one in commits)
        return tuple(map(self._checked_out, commits))

    def _checked_out(self, commit: str) -> Frozen:
        tree = self._freezer.commit(commit)
        return self._frozen(tree, Frozen("", commit, nested=tuple(self._freezer.nested)))

    def _frozen(self, tree: str, like: Frozen) -> Frozen:
        frozen = self._repository.commit(tree, like)
        self.commits[frozen.commit] = None
        return frozen

    def _merge_base(self, revision: str, flag: str) -> str:
        other = commit_named(self._git, revision, flag)
        try:
            base = self._git.text("merge-base", self._tested.head or "HEAD", other)
        except GitError:
            raise Refusal(
                f"{flag} {revision}: it shares no commit with your source. In a shallow clone, run "
                "`git fetch --unshallow`"
            ) from None
        if not self._repository.git.has(base):
            self._repository.copy_without_history(Upstream.of(self._git), [base])
        return base


def commit_named(git: Git, revision: str, flag: str) -> str:
    if not revision.startswith("-"):
        with suppress(GitError):
            named = git.text("rev-parse", "--verify", revision)  # in two steps, for a form such as :/text
            return git.text("rev-parse", "--verify", f"{named}^{{commit}}")
    raise Refusal(f"{flag} {revision}: there is no such commit in {git.folder}. Check it, or fetch it")
