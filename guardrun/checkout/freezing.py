"""Turns a checkout's files, or one of its commits, into a tree in guardrun's own repository.

The tree has the bytes and the modes that are on disk, or that checking the commit out here would put there.
So it has the files of submodules and nested repositories too, and none of git's conversions.
"""

import os
import re
import shutil
import stat
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from guardrun.checkout.git import Git, create_git_dir, object_format_of, terminated
from guardrun.checkout.index import Index, IndexUpdate
from guardrun.checkout.repository import Repository, Upstream
from guardrun.checkout.source import HIDDEN_ENTRY, SUBMODULE_ENTRY, GitStatus, read_status
from guardrun.config.checkouts import git_dirs, is_checkout
from guardrun.config.units import MIB, size
from guardrun.errors import Refusal
from guardrun.host.folders import files_under
from guardrun.store.snapshots import Nested
from guardrun.words import counted, listed, regex

LARGEST_UNTRACKED = 50 * MIB
UNTRACKED_TOGETHER = 500 * MIB
MOST_UNTRACKED = 20_000

_SECRET_FILE = regex(
    r"\.env(rc|\.(?!example|sample|template|dist).+)?|.+\.env|id_(rsa|dsa|ecdsa|ed25519)(_sk)?"
    r"|.+\.(pem|key|p12|pfx|jks|keystore|kdbx|tfvars|tfstate)|\.(netrc|npmrc|pypirc|pgpass|git-credentials)"
    r"|\.?(credentials|secrets?)(\.(json|ya?ml|toml|properties))?|service[-_]?account.*\.json",
    re.IGNORECASE,
)

_SPARSE_FOLDER = regex(r"\0S 040000 \w+ \d\t([^\0]+)")
_FILE_ENTRY = regex(r"\0\w 1[02]\d+ \w+ \d\t([^\0]+)")
_FILE_IN_TREE = regex(r"\x00100\d+ blob (\w+)\t([^\0]+)")
_CONVERSIONS = ("eol", "ident", "working-tree-encoding", "filter")
_CONVERSION_SETTINGS = r"^(core\.(autocrlf|eol|attributesfile)|filter\..*\.(smudge|process))$"
_SUBMODULE_IN_TREE = regex(r"\x00160000 commit (\w+)\t([^\0]+)")


def check_untracked(status: GitStatus) -> None:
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
        tops = Counter(name.partition("/")[0] for name in status.untracked)
        [(fullest, _)] = tops.most_common(1)
        raise Refusal(
            f"there are {counted(tops.total(), 'untracked file')}, many of them in "
            f"{status.folder / fullest}, "
            f"and the limit is {MOST_UNTRACKED:,} files or {size(UNTRACKED_TOGETHER)}. {remedy}"
        )


def check_no_secret_travels(untracked: Iterable[Path]) -> None:
    """For a remote run. A tracked file is no secret, and an ignored one stays here."""
    for path in untracked:
        files = files_under(path) if path.is_dir() else [path]  # a folder is a repository of its own
        if found := next((file for file in files if _SECRET_FILE.fullmatch(file.name)), None):
            raise Refusal(
                f"the untracked file {found} is named like a secret, and would go to the far machine. "
                "Have git ignore it, or `git add` it if it is none"
            )


class Freezer:
    """Freezes one repository of the user's. Its submodules each get a freezer of their own."""

    def __init__(self, repository: Repository, git: Git) -> None:
        self._repository, self._git, self._folder = repository, git, git.folder
        # Of the last tree that it has made:
        self.nested: list[Nested] = []
        self._updates: list[tuple[str, IndexUpdate]] = []  # of each repository on the disk, with its folder

    def files(self, status: GitStatus) -> str:
        """The tree of what is on disk. `status` must be a whole one."""
        index = Index.of_folder(self._repository, self._folder)
        files, folders = self._on_disk(status)
        known, touched = self._git.deadline.side_by_side(index.names, lambda: index.touched(self._folder))
        before, changed = index.version(), (files - known) | (files & touched)
        index.remove(sorted(known - files), self._folder)
        index.add_from_disk(sorted(changed), self._folder)
        update = IndexUpdate(self._folder, changed, index, before)
        self._updates, self.nested = [("", update)], []
        nested = {name: self._nested_files(name) for name in sorted(filter(self._is_nested, folders))}
        empty = {
            name: commit
            for commit, name in SUBMODULE_ENTRY.findall(status.listing)
            if name in folders - nested.keys()
        }
        if not nested and not empty:
            return index.write()
        whole = Index.of_tree(self._repository, index.write())
        # A submodule that the user has not checked out stays an empty folder, as it is in the checkout.
        whole.put(
            f"160000 {commit}\t{name}" for name, commit in empty.items() if (self._folder / name).is_dir()
        )
        whole.graft(nested, self._folder)
        return whole.write()

    def times_from(self, oldest: int) -> dict[str, int]:
        """Returns the times of those of the files that are not older than that."""
        found = ((folder, update.times_from(oldest)) for folder, update in self._updates)
        return {folder + name: times[name] for folder, times in found for name in sorted(times)}

    def _on_disk(self, status: GitStatus) -> tuple[set[str], set[str]]:
        """The files, and the other paths, each of which may be a repository of its own."""
        deleted = {change.path for change in status.changes if "D" in (change.staged, change.unstaged)}
        unsure = {change.path for change in status.changes}
        unsure.update(name for *_, name in HIDDEN_ENTRY.findall(status.listing))
        if left_out := _SPARSE_FOLDER.findall(status.listing):
            unsure.update(self._git.entries("ls-tree", "-r", "--name-only", "-z", "HEAD", "--", *left_out))
        unsure = (unsure - deleted).union(name.rstrip("/") for name in status.untracked)
        found = {name for name in unsure if _is_file(self._folder / name)}
        submodules = {name for _, name in SUBMODULE_ENTRY.findall(status.listing)}
        tracked = set(_FILE_ENTRY.findall(status.listing)) - deleted - unsure
        return tracked | found, (unsure | submodules) - found

    def commit(self, commit: str) -> str:
        """The tree of what a checkout of the commit would hold. Its own tree must have been copied."""
        index = Index.of_tree(self._repository, self._tree_of(commit))
        listing = "\0" + os.fsdecode(self._git.run("ls-tree", "-r", "-z", commit))
        self._convert(index, {name: blob for blob, name in _FILE_IN_TREE.findall(listing)}, commit)
        self.nested = []
        nested = {
            name: self._submodule_at(name, pinned)
            for pinned, name in _SUBMODULE_IN_TREE.findall(listing)
            if self._is_checked_out(name, commit)
        }
        index.graft(nested, self._folder)
        return index.write()

    def _convert(self, index: Index, blobs: Mapping[str, str], commit: str) -> None:
        """Give the index each file as the user's git would write it."""
        config = self._git.config(_CONVERSION_SETTINGS)
        own_rules = git_dirs(self._folder)[1] / "info/attributes"
        if not (config or own_rules.exists() or any(name.endswith(".gitattributes") for name in blobs)):
            return
        with TemporaryDirectory(dir=self._repository.scratch) as name:
            git = self._git_like_the_users(Path(name), config, own_rules, commit).with_index(index.file)
            rows = git.entries(
                "check-attr", "--cached", "-z", "--stdin", *_CONVERSIONS, input=terminated(blobs)
            )
            given = [
                row
                for row in zip(rows[::3], rows[1::3], rows[2::3], strict=True)
                if row[2] not in ("unspecified", "unset", "lf")
            ]
            has_crlf = (
                config.get("core.autocrlf", "false").lower() not in ("false", "input")
                or config.get("core.eol") == "crlf"
            )
            converted = [*blobs] if has_crlf else [*{name for name, kind, _ in given if kind != "filter"}]
            git.run("checkout-index", "-z", "--stdin", input=terminated(converted))
            index.add_from_disk(converted, git.folder)
        drivers = {key.split(".", 1)[1].rpartition(".")[0] for key in config if key.startswith("filter.")}
        filtered = {name: blobs[name] for name, kind, value in given if kind == "filter" and value in drivers}
        self._add_filtered(index, filtered, commit)

    def _git_like_the_users(
        self, folder: Path, config: Mapping[str, str], own_rules: Path, commit: str
    ) -> Git:
        """It converts as theirs does, but runs no filter and writes only to this folder."""
        (folder / "files").mkdir()
        create_git_dir(
            folder / "git",
            {key: config[key] for key in config if key.startswith("core.")},
            object_format_of(commit),
        )
        self._repository.share_with(folder / "git", "refs/none")
        (folder / "git/HEAD").write_text(f"{commit}\n")
        with suppress(FileNotFoundError):
            shutil.copyfile(own_rules, folder / "git/info/attributes")
        git = Git.in_own(folder / "git", self._git.environment, self._git.deadline)
        return git.with_files_in(folder / "files")

    def _add_filtered(self, index: Index, blobs: Mapping[str, str], commit: str) -> None:
        """Only the checkout has their real content."""
        present = [name for name in blobs if (self._folder / name).is_file()]
        on_disk = self._git.ids_on_disk(present)
        if lacking := [name for name, blob in blobs.items() if on_disk.get(name) != blob]:
            raise Refusal(
                f"the checkout does not hold {listed(lacking, 3)} as of {commit[:10]}, and only a git filter "
                "such as Git LFS could make that version. Test that commit in a checkout of its own."
            )
        index.add_from_disk(present, self._folder)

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

    def _nested_files(self, name: str) -> str:
        inner = self._inner(name)
        check_untracked(status := read_status(inner._git))
        tree = inner.files(status)
        self._updates += ((f"{name}/{folder}", update) for folder, update in inner._updates)
        self._note_nested(name, inner, status.head, status.branch)
        return tree

    def _submodule_at(self, name: str, commit: str) -> str:
        inner = self._inner(name)
        if not inner._git.has(commit):
            raise Refusal(
                f"the submodule {inner._folder} lacks the commit {commit[:10]}. Run `git fetch` in it."
            )
        self._repository.copy_commit(Upstream.of(inner._git), commit)
        tree = inner.commit(commit)
        self._note_nested(name, inner, commit, None)
        return tree

    def _note_nested(self, name: str, inner: "Freezer", head: str | None, branch: str | None) -> None:
        self.nested += (one._replace(path=f"{name}/{one.path}") for one in inner.nested)
        if head:
            self._repository.copy_commit(Upstream.of(inner._git), head)
            self.nested.append(Nested(name, head, branch, inner._git.config_for_a_job()))


def _is_file(path: Path) -> bool:
    """Something that git can store: not a folder, FIFO or socket."""
    try:
        mode = path.lstat().st_mode
    except (FileNotFoundError, NotADirectoryError):
        return False
    return stat.S_ISREG(mode) or stat.S_ISLNK(mode)
