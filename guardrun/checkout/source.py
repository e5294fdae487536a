"""Which source a checkout holds, according to `git status`."""

import hashlib
import math
import os
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from guardrun.checkout.git import Git, GitError, object_format_of
from guardrun.config.checkouts import is_checkout
from guardrun.config.units import MIB
from guardrun.host.deadline import Deadline, Overdue
from guardrun.host.moments import CLOCK_GRAIN
from guardrun.model import Source, epoch
from guardrun.store.source_history import CheckoutState
from guardrun.store.state import RUNS_FOLDER
from guardrun.words import regex

GIT_SECONDS = 10
# Beyond these, an untracked file is told from its other versions by its size and time, and is not read.
MOST_UNTRACKED_READ = 2000
LARGEST_UNTRACKED_READ = MIB
MOST_IGNORED_KEPT = 5000
UNREADABLE = (GitError, OSError, Overdue)

_STATUS = (
    "status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames",
    "--untracked-files=all", "--ignore-submodules=none",
)  # fmt: skip
_FIELDS_BEFORE_PATH = {"1": 8, "u": 10}
# In `list_index`, assume-unchanged is a small letter, and skip-worktree is S.
HIDDEN_ENTRY = regex(r"\0([a-zS]) 1[02]\d+ (\w+) \d\t([^\0]+)")
SUBMODULE_ENTRY = regex(r"\0\w 160000 (\w+) \d\t([^\0]+)")
Period = tuple[float, float]  # seconds since the epoch


class Change(NamedTuple):
    """A tracked path that differs from the head."""

    path: str
    staged: str  # git's letter for the index against the head, or "."
    unstaged: str  # the same for the file against the index
    is_submodule: bool
    has_only_untracked: bool  # a submodule with no other change than untracked files


class GitStatus(NamedTuple):
    """One repository's own status. A repository inside it is one entry; an untracked one ends in a slash."""

    folder: Path
    head: str | None
    branch: str | None
    changes: list[Change]
    untracked: list[str]
    ignored: list[str]
    listing: str = ""  # of the index, from `list_index`


def read_status(git: Git, state_dir: Path | None = None, *, with_ignored: bool = False) -> GitStatus:
    """With the edits that assume-unchanged and skip-worktree hide.

    `state_dir` may lie in the checkout, and is never part of its source.
    """
    options = ["--ignored=matching"] if with_ignored else []
    status, listing = git.deadline.side_by_side(
        lambda: _plain_status(git, state_dir, *options), lambda: list_index(git)
    )
    changes = {change.path: change for change in (*_hidden_changes(git, listing), *status.changes)}
    return status._replace(
        changes=[changes[path] for path in sorted(changes, key=os.fsencode)], listing=listing
    )


def _hidden_changes(git: Git, listing: str) -> Iterator[Change]:
    in_index, on_disk = {}, {}
    for tag, blob, name in HIDDEN_ENTRY.findall(listing):
        path = f"{git.folder}/{name}"
        if os.path.islink(path):  # hash-object would follow it
            target = os.readlink(os.fsencode(path))
            content = b"blob %d\0%s" % (len(target), target)
            in_index[name], on_disk[name] = blob, hashlib.new(object_format_of(blob), content).hexdigest()
        elif os.path.isfile(path):
            in_index[name] = blob
        elif tag == "h":  # under skip-worktree, a file is meant to be missing
            yield Change(name, ".", "D", False, False)
    on_disk |= git.ids_on_disk([name for name in in_index if name not in on_disk])
    yield from (Change(name, ".", "M", False, False) for name in in_index if on_disk[name] != in_index[name])


def list_index(git: Git) -> str:
    """As `ls-files --stage -v` has it, with a NUL before each entry too."""
    # To list a sparse index in full, git would write trees to the user's repository. An old git has none.
    listed = git.attempt("ls-files", "-z", "--stage", "-v", "--sparse")
    return "\0" + os.fsdecode(
        listed.output if listed.succeeded else git.run("ls-files", "-z", "--stage", "-v")
    )


def _plain_status(git: Git, state_dir: Path | None, *options: str) -> GitStatus:
    headers, changes, untracked, ignored = {}, [], [], []
    state = _path_within(git.folder, state_dir)
    # git would walk every run that is kept.
    pathspec = [f":(exclude,literal){state / RUNS_FOLDER}"] if state else []
    for entry in git.entries(*_STATUS, *options, "--", *pathspec):
        kind, _, rest = entry.partition(" ")
        if kind == "#":
            name, _, value = rest.partition(" ")
            headers[name] = value
        elif kind == "?":
            untracked.append(rest)
        elif kind == "!":
            ignored.append(rest)
        elif kind in _FIELDS_BEFORE_PATH:
            _, letters, submodule, *_, path = entry.split(" ", _FIELDS_BEFORE_PATH[kind])
            if kind == "u":  # in conflict: the letters are about the two sides of the merge
                letters = "UU"
            has_only_untracked = letters == ".M" and submodule == "S..U"
            changes.append(Change(path, letters[0], letters[1], submodule != "N...", has_only_untracked))
    if state:
        untracked = [name for name in untracked if not name.startswith(f"{state}/")]
    head, branch = headers.get("branch.oid", "(initial)"), headers.get("branch.head", "(detached)")
    return GitStatus(
        git.folder,
        None if head == "(initial)" else head,
        None if branch == "(detached)" else branch,
        changes,
        untracked,
        ignored,
    )


def _path_within(checkout: Path, folder: Path | None) -> Path | None:
    if folder and checkout in (folder := Path(os.path.realpath(folder))).parents:
        return folder.relative_to(checkout)
    return None


def state_of(git: Git, status: GitStatus, job_ran: Period | None = None) -> CheckoutState:
    """Untracked files that were last written while `job_ran` are taken for that job's output."""
    digest = _digest_of(status.head)
    are_few = len(status.untracked) <= MOST_UNTRACKED_READ
    untracked = {name: _version(status.folder / name, may_read=are_few) for name in status.untracked}
    edits = {}
    for change in status.changes:
        path = status.folder / change.path
        if change.is_submodule and is_checkout(path):
            inner_git = git._replace(folder=path)
            inner = state_of(inner_git, read_status(inner_git))
            untracked |= {f"{change.path}/{name}": version for name, version in inner.untracked.items()}
            content = inner.source.fingerprint.encode() if inner.source else b""
        else:
            content = content_hash(path)
        if not change.has_only_untracked:
            edits[change.path] = content.hex()
            digest.update(os.fsencode(change.path) + b"\0" + content)
    source = Source(
        head=status.head,
        dirty=bool(edits),
        fingerprint=digest.hexdigest()[:16],
        branch=status.branch,
        untracked=_untracked_fingerprint(status.folder, untracked, job_ran),
    )
    return CheckoutState(status.head, edits, untracked, source, tuple(status.ignored[:MOST_IGNORED_KEPT]))


def _version(path: Path, *, may_read: bool) -> str:
    """Of an untracked file: its hash, or else its size and time. Empty if it is gone."""
    with suppress(OSError):
        status = path.lstat()
        may_read = may_read and status.st_size <= LARGEST_UNTRACKED_READ and os.access(path, os.R_OK)
        if stat.S_ISREG(status.st_mode) and not may_read:
            return (b"%d %d" % (status.st_size, status.st_mtime_ns)).hex()
        return content_hash(path).hex()
    return ""


def has_version(path: Path, version: str) -> bool:
    """Whether a file that was untracked is still as it was then."""
    return _version(path, may_read=False) == version or content_hash(path).hex() == version


def job_period(started_at: str, finished_at: str | None = None) -> Period:
    return epoch(started_at) - CLOCK_GRAIN, epoch(finished_at) if finished_at else math.inf


def source_at(commit: str, branch: str | None) -> Source:
    """That of a clean checkout of the commit."""
    return Source(commit, False, _digest_of(commit).hexdigest()[:16], branch=branch, untracked="")


def read_checkout(
    checkout: Path,
    environment: Mapping[str, str],
    state_dir: Path | None = None,
    job_ran: Period | None = None,
    add_key: Callable[[GitStatus, CheckoutState, Period | None], CheckoutState] | None = None,
) -> CheckoutState | None:
    """None if it is no git checkout. Raises one of `UNREADABLE` if git fails or the mount hangs."""
    deadline = Deadline(GIT_SECONDS, waiting_for="git status")

    def read() -> CheckoutState | None:
        if not is_checkout(checkout):
            return None
        git = Git.in_checkout(checkout, environment, deadline)
        status = read_status(git, state_dir, with_ignored=job_ran is not None)
        state = state_of(git, status, job_ran)
        return add_key(status, state, job_ran) if add_key else state

    # A little longer, so that a slow git is killed before this gives up on the thread that waits for it.
    return Deadline(GIT_SECONDS + 2, waiting_for=f"the checkout {checkout}").call(read)


def _digest_of(head: str | None) -> "hashlib._Hash":
    return hashlib.sha256((head or "(initial)").encode())


def _untracked_fingerprint(top: Path, untracked: Mapping[str, str], job_ran: Period | None) -> str:
    versions = []
    for name in sorted(untracked, key=Path):
        with suppress(OSError):  # deleted since
            if not job_ran or not job_ran[0] <= (top / name).lstat().st_ctime <= job_ran[1]:
                versions.append(b"/%s\0%s" % (bytes(Path(name)), bytes.fromhex(untracked[name])))
    return hashlib.sha256(b"\0".join(versions)).hexdigest()[:16] if versions else ""


def content_hash(path: Path) -> bytes:
    with suppress(FileNotFoundError):  # deleted just now
        if path.is_symlink():
            return os.fsencode(os.readlink(path))
        if path.is_file():
            with open(path, "rb") as file:
                return hashlib.file_digest(file, "sha256").digest()
    return b""
