"""Other versions of a snapshot's source, each a git tree like the snapshot itself: a base, or a mutant."""

from contextlib import suppress

from guardrun.checkout.freezing import Freezer, Index
from guardrun.checkout.git import Git, GitError
from guardrun.checkout.repository import Repository, Upstream
from guardrun.config.settings import Settings
from guardrun.errors import Refusal
from guardrun.store.snapshots import Frozen, Snapshot


class Variants:
    """The `Sources` of an experiment. Use it while the repository is being written."""

    def __init__(self, repository: Repository, git: Git, snapshot: Snapshot, settings: Settings) -> None:
        self._repository, self._git, self._snapshot, self._settings = repository, git, snapshot, settings
        self._freezer, self._tested = Freezer(repository, git), snapshot.tested
        self.commits: list[str] = []

    def merge_base(self, revision: str, flag: str) -> Frozen:
        base = self._merge_base(revision, flag)
        return self._frozen(self._freezer.commit(base), Frozen("", base))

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

    def _frozen(self, tree: str, like: Frozen) -> Frozen:
        self.commits.append(self._repository.commit(tree, like.head))
        return like._replace(commit=self.commits[-1])

    def _merge_base(self, revision: str, flag: str) -> str:
        other = commit_named(self._git, revision, flag)
        try:
            base = self._git.text("merge-base", self._tested.head or "HEAD", other)
        except GitError:
            raise Refusal(
                f"{flag} {revision}: it shares no commit with your source. In a shallow clone, run "
                "`git fetch --unshallow`"
            ) from None
        if not self._repository.git.attempt("cat-file", "-e", base).succeeded:
            self._repository.copy_without_history(Upstream.of(self._git), [base])
        return base


def commit_named(git: Git, revision: str, flag: str) -> str:
    if not revision.startswith("-"):
        with suppress(GitError):
            named = git.text("rev-parse", "--verify", revision)  # in two steps, for a form such as :/text
            return git.text("rev-parse", "--verify", f"{named}^{{commit}}")
    raise Refusal(f"{flag} {revision}: there is no such commit in {git.folder}. Check it, or fetch it")
