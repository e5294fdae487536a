"""Turns a checkout's files, or one of its commits, into a tree in guardrun's own repository.

What git would leave out goes in too: the files of submodules and nested repositories, edits hidden by
assume-unchanged or skip-worktree, and the real content behind a filter such as Git LFS.
"""

import codecs
import os
import re
import stat
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from guardrun.checkout.git import Git, GitError, terminated
from guardrun.checkout.repository import Repository
from guardrun.checkout.source import Status, read_status
from guardrun.config.checkouts import is_checkout
from guardrun.config.units import MIB, size
from guardrun.errors import Refusal
from guardrun.words import counted, listed

LARGEST_UNTRACKED = 50 * MIB
UNTRACKED_TOGETHER = 500 * MIB
MOST_UNTRACKED = 20_000
READ_ATTEMPTS = 3

_SECRET_FILE = re.compile(
    r"\.env(rc|\.(?!example|sample|template|dist).+)?|.+\.env|id_(rsa|dsa|ecdsa|ed25519)(_sk)?"
    r"|.+\.(pem|key|p12|pfx|jks|keystore|kdbx|tfvars|tfstate)|\.(netrc|npmrc|pypirc|pgpass|git-credentials)"
    r"|\.?(credentials|secrets?)(\.(json|ya?ml|toml|properties))?|service[-_]?account.*\.json",
    re.IGNORECASE,
)

# In `ls-files --stage -v`, assume-unchanged is a small letter, and skip-worktree is S.
_HIDDEN_ENTRY = re.compile(r"\0[a-zS] 1[02]\d+ \w+ \d\t([^\0]+)")
_SPARSE_FOLDER = re.compile(r"\0S 040000 \w+ \d\t([^\0]+)")
_SUBMODULE_ENTRY = re.compile(r"\0\w 160000 \w+ \d\t([^\0]+)")
_SUBMODULE_IN_TREE = re.compile(r"\x00160000 commit (\w+)\t([^\0]+)")


def check_untracked(status: Status) -> None:
    """Refuse what would fill the state directory, before any of it is read."""
    remedy = "Delete it, or have git ignore it and name it in snapshot_link if the job needs it."
    sizes: dict[str, int] = {}
    for name in status.untracked[: MOST_UNTRACKED + 1]:
        with suppress(OSError):
            sizes[name] = (status.folder / name).lstat().st_size
    largest = max(sizes, key=sizes.__getitem__, default=None)
    if largest and sizes[largest] > LARGEST_UNTRACKED:
        raise Refusal(
            f"the untracked file {status.folder / largest} has {size(sizes[largest])}, and the limit for one "
            f"is {size(LARGEST_UNTRACKED)}. {remedy}"
        )
    if len(status.untracked) > MOST_UNTRACKED or sum(sizes.values()) > UNTRACKED_TOGETHER:
        tops = [name.partition("/")[0] for name in status.untracked]
        fullest = max(set(tops), key=tops.count)
        raise Refusal(
            f"there are {counted(len(tops), 'untracked file')}, many of them in {status.folder / fullest}, "
            f"and the limit is {MOST_UNTRACKED:,} files or {size(UNTRACKED_TOGETHER)}. {remedy}"
        )


def check_no_secret_travels(untracked: Iterable[Path]) -> None:
    """For a remote run. A tracked file is no secret, and an ignored one stays here."""
    for path in untracked:
        files = path.rglob("*") if path.is_dir() else [path]  # a folder is a repository of its own
        if found := next((file for file in files if _SECRET_FILE.fullmatch(file.name)), None):
            raise Refusal(
                f"the untracked file {found} is named like a secret, and would go to the far machine. "
                f"Have git "
                "ignore it, or `git add` it if it is none"
            )


class Index:
    """A tree in the making."""

    def __init__(self, repository: Repository, start: str | None) -> None:
        self._git = repository.git.with_index(repository.scratch / os.urandom(6).hex())
        self._git.run("read-tree", start or "--empty")

    def remove(self, names: Iterable[str], within: Path) -> None:
        self._update(within, names, "--force-remove")

    def add_from_disk(self, names: Sequence[str], within: Path) -> None:
        """A file that has gone meanwhile is removed."""
        for attempt in range(1, READ_ATTEMPTS + 1):
            try:
                self._update(within, names, "--add", "--remove", "--replace")
                return
            except GitError as error:
                # git gives up, and leaves the index as it was, if a file goes or shrinks just as it is read.
                if attempt == READ_ATTEMPTS or "Unable to process path" not in str(error):
                    raise

    def _update(self, within: Path, names: Iterable[str], *options: str) -> None:
        if listing := terminated(names):
            self._git.with_files_in(within).run("update-index", *options, "-z", "--stdin", input=listing)

    def put(self, entries: Iterable[str]) -> None:
        """Each is "MODE ID<tab>PATH", where the mode 0 removes the path."""
        self._git.run("update-index", "-z", "--index-info", input=terminated(entries))

    def apply(self, patch: bytes) -> None:
        """`git diff` leaves out the CRs that git converts, and an editor may add one to each line."""
        patch = patch.removeprefix(codecs.BOM_UTF8)
        with_lf = patch.replace(b"\r\n", b"\n")
        with_crlf = re.sub(
            rb"(?m)^(?!(?:---|\+\+\+) (?:\"?[ab]/|/dev/null))([-+ ].*)\n(?!\\)", rb"\1\r\n", with_lf
        )
        options = "apply", "--cached", "--whitespace=nowarn"
        if not any(self._git.attempt(*options, input=form).succeeded for form in (patch, with_lf, with_crlf)):
            self._git.run(*options, input=with_lf)

    def graft(self, trees: Mapping[str, str], within: Path) -> None:
        self.remove(trees, within)
        for name, tree in trees.items():
            self._git.run("read-tree", "-i", f"--prefix={name}/", tree)

    def write(self) -> str:
        return self._git.text("write-tree")


class _Differences(NamedTuple):
    """Where the disk may differ from the head."""

    files: set[str]  # to be read
    gone: set[str]  # deleted, or no longer a file
    folders: set[str]  # each may be a repository of its own


class Freezer:
    """Freezes one repository of the user's. Its submodules each get a freezer of their own."""

    def __init__(self, repository: Repository, git: Git) -> None:
        self._repository, self._git, self._folder = repository, git, git.folder

    def files(self, status: Status) -> str:
        """The tree of what is on disk. The head's own tree must have been copied."""
        differences, index = self._git.deadline.side_by_side(
            lambda: self._differences(status),
            lambda: Index(self._repository, status.head and self._tree_of(status.head)),
        )
        index.remove(sorted(differences.gone), self._folder)
        index.add_from_disk(sorted(differences.files), self._folder)
        nested = filter(self._is_nested, differences.folders)
        index.graft({name: self._inner(name)._nested_files() for name in nested}, self._folder)
        return index.write()

    def _differences(self, status: Status) -> _Differences:
        listing = "\0" + self._list_index("--stage", "-v")
        deleted = {change.path for change in status.changes if "D" in (change.staged, change.unstaged)}
        differing = {change.path for change in status.changes}.union(_HIDDEN_ENTRY.findall(listing))
        differing.update(self._filtered())
        if left_out := _SPARSE_FOLDER.findall(listing):
            differing.update(self._git.entries("ls-tree", "-r", "--name-only", "-z", "HEAD", "--", *left_out))
        differing = (differing - deleted).union(name.rstrip("/") for name in status.untracked)
        files = {name for name in differing if _is_file(self._folder / name)}
        folders = (differing - files).union(_SUBMODULE_ENTRY.findall(listing))
        return _Differences(files, deleted | (differing - files), folders)

    def commit(self, commit: str) -> str:
        """The tree of what a checkout of the commit would hold. Its own tree must have been copied."""
        index = Index(self._repository, self._tree_of(commit))
        index.add_from_disk(self._filtered_in(commit), self._folder)
        listing = "\0" + os.fsdecode(self._git.run("ls-tree", "-r", "-z", commit))
        # A submodule that the user has not checked out stays an empty folder, as it is in the checkout.
        nested = {
            name: self._inner(name)._submodule_at(pinned)
            for pinned, name in _SUBMODULE_IN_TREE.findall(listing)
            if self._is_checked_out(name, commit)
        }
        index.graft(nested, self._folder)
        return index.write()

    def _list_index(self, *arguments: str) -> str:
        # To list a sparse index in full, git would write trees to the user's repository.
        is_sparse = self._git.attempt("config", "--bool", "index.sparse").output == b"true\n"
        options = ["-z", "--sparse"] if is_sparse else ["-z"]
        return os.fsdecode(self._git.run("ls-files", *options, *arguments))

    def _tree_of(self, commit: str) -> str:
        return self._git.text("rev-parse", f"{commit}^{{tree}}")

    def _inner(self, name: str) -> "Freezer":
        return Freezer(self._repository, self._git._replace(folder=self._folder / name))

    def _is_nested(self, name: str) -> bool:
        return not (self._folder / name).is_symlink() and is_checkout(self._folder / name)

    def _is_checked_out(self, name: str, commit: str) -> bool:
        if self._is_nested(name):
            return True
        if (self._folder / name).is_dir() and not any((self._folder / name).iterdir()):
            return False
        raise Refusal(
            f"{commit[:10]} has a submodule at {self._folder / name}, and the checkout has none there to "
            "take its files from. Test that commit in a checkout of its own."
        )

    def _nested_files(self) -> str:
        status = read_status(self._git)
        check_untracked(status)
        if status.head:
            self._repository.copy_tree(self._folder, self._tree_of(status.head))
        return self.files(status)

    def _submodule_at(self, commit: str) -> str:
        if not self._git.attempt("cat-file", "-e", commit).succeeded:
            raise Refusal(
                f"the submodule {self._folder} lacks the commit {commit[:10]}. Run `git fetch` in it."
            )
        self._repository.copy_tree(self._folder, self._tree_of(commit))
        return self.commit(commit)

    def _filter_patterns(self) -> list[str]:
        """Pathspecs for the files of which git stores something else than what is on disk."""
        found = self._git.attempt("config", "--name-only", "--get-regexp", r"^filter\..*\.(smudge|process)$")
        drivers = set(re.findall(r"^filter\.([\w.-]+)\.\w+$", os.fsdecode(found.output), re.MULTILINE))
        return [f":(attr:filter={driver})" for driver in drivers]

    def _filtered(self) -> list[str]:
        patterns = self._filter_patterns()
        return self._list_index("--", *patterns).split("\0")[:-1] if patterns else []

    def _filtered_in(self, commit: str) -> Sequence[str]:
        """The commit's filtered files, whose real content only the checkout has."""
        if not (patterns := self._filter_patterns()):
            return ()
        # From the commit to the disk, so that A marks a file that the commit does not have.
        rows = self._git.entries("diff", "--no-renames", "--name-status", "-z", commit, "--", *patterns)
        differences = dict(zip(rows[1::2], rows[::2], strict=True))
        if lacking := [name for name, letter in differences.items() if letter != "A"]:
            raise Refusal(
                f"the checkout does not hold {listed(lacking, 3)} as of {commit[:10]}, and only a git filter "
                "such as Git LFS could make that version. Test that commit in a checkout of its own."
            )
        return [name for name in self._filtered() if name not in differences]


def _is_file(path: Path) -> bool:
    """Something that git can store: not a folder, FIFO or socket."""
    try:
        mode = path.lstat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return False
    return stat.S_ISREG(mode) or stat.S_ISLNK(mode)
