"""The git repository in which guardrun keeps the snapshots of one of the user's.

It holds copies. Objects that were borrowed or hard-linked would be cheaper, but git touches a borrowed object
whenever it would have written the same one, and the user's `git gc` can take it from under a queued run.
"""

import hashlib
import os
import shutil
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from guardrun.checkout.git import Git, GitError, create_git_dir
from guardrun.config.units import MIB, size
from guardrun.errors import Refusal
from guardrun.host import disk
from guardrun.host.deadline import Deadline
from guardrun.host.folders import remove_tree
from guardrun.model import Exit
from guardrun.store.files import mutex, remove, replace_file
from guardrun.store.snapshots import Frozen, repository_folder, repository_lock, to_trash

LARGEST_HISTORY = 512 * MIB
MOST_GROWTH = 1024 * MIB
USERS_REFS = ("refs/heads", "refs/remotes", "refs/tags")  # mirrored at each snapshot
PINS = "refs/snapshots"  # one for each commit that a request may name

_CONFIG = {
    "core.bare": "true",
    # A power cut must not lose an accepted run's source, or leave an empty file that passes for an object.
    "core.fsync": "committed",
    "core.fsyncMethod": "batch",
    "fetch.recurseSubmodules": "false",
    "gc.auto": "0",
    "gc.writeCommitGraph": "false",
    "maintenance.auto": "false",
    "protocol.version": "2",  # the first in which any object may be asked for
    "repack.writeBitmaps": "false",
    "user.name": "guardrun",
    "user.email": "guardrun@localhost",
}
# Files are stored and checked out byte for byte, and so no filter of the user's has to run.
_ATTRIBUTES = b"* -text -filter -ident -working-tree-encoding\n"
# The user's own git has accepted the repository by then, with settings that git keeps from upload-pack.
_UPLOAD_PACK = "--upload-pack=git -c 'safe.directory=*' upload-pack"
_FIXED_DATE = "@0 +0000"  # so that the same files on the same head give the same commit


class Upstream(NamedTuple):
    """The user's repository. The linked worktrees of one have the same."""

    git_dir: Path
    object_format: str

    @classmethod
    def of(cls, git: Git) -> "Upstream":
        answer = git.text("rev-parse", "--git-common-dir", "--show-object-format")
        git_dir, _, object_format = answer.rpartition("\n")
        if object_format.startswith("-"):  # an old git repeats an option that it does not know
            raise GitError(git.too_old() or f"git does not know {object_format}")
        return cls(Path(os.path.realpath(git.folder / git_dir)), object_format)

    @property
    def name(self) -> str:
        return hashlib.sha256(bytes(self.git_dir) + self.object_format.encode()).hexdigest()[:12]

    def can_be_copied(self) -> bool:
        """Whether its whole history is here, unlike a partial clone's, and small enough."""
        return not self.is_partial() and self._packed_size() <= LARGEST_HISTORY

    def is_partial(self) -> bool:
        return any(self.git_dir.glob("objects/pack/*.promisor"))

    def history_size(self) -> int:
        """Of what a first snapshot copies, as far as that is known."""
        return self._packed_size() if self.can_be_copied() else 0

    def _packed_size(self) -> int:
        return sum(pack.stat().st_size for pack in self.git_dir.glob("objects/pack/*.pack"))


class Repository:
    """A bare repository under the state directory. It is changed only inside `writing`."""

    def __init__(
        self, state_dir: Path, name: str, environment: Mapping[str, str], deadline: Deadline
    ) -> None:
        self.name, self.path = name, repository_folder(state_dir, name)
        self._state_dir = state_dir
        self.git = Git.in_own(self.path, environment, deadline)
        self.scratch = self.path / "scratch"  # indexes in the making
        self.indexes = self.path / "indexes"  # one for each checkout, so that only changed files are read
        self.used_marker, self.pruned_marker = self.path / "last-used", self.path / "last-pruned"
        self._lock = repository_lock(state_dir, name)

    @contextmanager
    def writing(self, patience: float) -> Iterator[None]:
        with mutex(self._lock, patience):
            # The scratch folder stays if a writer dies or fails, and so may the locks of its git.
            if self.scratch.exists():
                remove(*self.scratch.iterdir(), *self.path.glob("*.lock"), *self.path.glob("refs/**/*.lock"))
                remove_tree(self.indexes)
            self.scratch.mkdir(0o700, parents=True, exist_ok=True)
            yield
            if self.scratch.exists():
                remove(*self.scratch.iterdir())
                self.scratch.rmdir()

    def prepare(self, object_format: str) -> None:
        if not (self.path / "HEAD").exists():
            create_git_dir(self.path, _CONFIG, object_format)
            replace_file(self.path / "config", (self.path / "config").read_bytes())  # now synced
            self.pruned_marker.touch()
            replace_file(self.path / "HEAD", b"ref: refs/guardrun/none\n")
        attributes = self.path / "info/attributes"
        if not attributes.exists() or attributes.read_bytes() != _ATTRIBUTES:
            replace_file(attributes, _ATTRIBUTES)
        self.used_marker.touch()

    @contextmanager
    def undoing_on_failure(self) -> Iterator[None]:
        """Inside `writing`. If the block fails, the objects and refs that it has added go again."""
        if not (self.path / "HEAD").exists():
            undo: Callable[[], object] = partial(remove_tree, self.path)
        else:
            undo = partial(self._go_back_to, self._stored_files(), self._saved_refs())
        try:
            yield
        except BaseException:
            with suppress(OSError):
                undo()
            raise

    def _stored_files(self) -> set[str]:
        walks = (os.walk(self.path / part) for part in ("objects", "refs", "ignored"))
        return {f"{folder}/{name}" for walk in walks for folder, _, names in walk for name in names}

    def _saved_refs(self) -> dict[Path, bytes]:
        """Those that a fetch overwrites."""
        loose = (path for prefix in USERS_REFS for path in (self.path / prefix).rglob("*"))
        return {path: path.read_bytes() for path in (*loose, self.path / "shallow") if path.is_file()}

    def _go_back_to(self, files: set[str], refs: Mapping[Path, bytes]) -> None:
        """Without git, which needs room on a disk that may be full."""
        remove(*map(Path, self._stored_files() - files), *self.scratch.iterdir())
        for path, content in refs.items():
            if path.is_file() and path.read_bytes() != content:
                replace_file(path, content)

    def note_growth(self, added: int) -> None:
        """Has it pruned soon if much has been added since the last time. The marker's size keeps count."""
        marker = self.pruned_marker
        with suppress(FileNotFoundError):
            status = marker.stat()
            os.truncate(marker, count := status.st_size + added // MIB)
            os.utime(marker, ns=(0, 0 if count * MIB > MOST_GROWTH else status.st_mtime_ns))

    def seconds_unpruned(self) -> float:
        return _age(self.pruned_marker)

    def prune(self, needed: Collection[str], longest_idle: float) -> None:
        """Delete the other snapshots or, if none is needed and it has been idle for so long, all of it."""
        if needed or _age(self.used_marker) < longest_idle:
            self._release_all_but(needed)
        else:  # moved away whole, so that no later snapshot builds on a part of it
            remove_tree(to_trash(self._state_dir, self.path))

    def copy_history(self, origin: Upstream, commits: Collection[str]) -> None:
        """These commits, and the user's branches and tags with all that leads to them."""
        mirrored = [f"+{refs}/*:{refs}/*" for refs in USERS_REFS]
        self._fetch(origin.git_dir, "--prune", "--update-shallow", *mirrored, *commits)

    def copy_without_history(self, origin: Upstream, commits: Collection[str]) -> None:
        try:
            self._fetch(origin.git_dir, "--depth=1", *commits)
        except GitError:
            if not origin.is_partial():
                raise
            raise Refusal(
                f"this is a partial clone, and lacks files of {min(commits)[:10]}. Get them with "
                "`git fetch --refetch --no-filter`, or by checking that commit out once"
            ) from None

    def copy_commit(self, origin: Upstream, commit: str) -> None:
        """One of a submodule, with its history if that can be had."""
        if self.git.has(commit):
            return
        if origin.can_be_copied() and not (origin.git_dir / "shallow").exists():
            self._fetch(origin.git_dir, commit)
        else:
            self.copy_without_history(origin, [commit])

    def _fetch(self, origin: Path, *arguments: str) -> None:
        self.git.run("fetch", "--quiet", "--no-tags", _UPLOAD_PACK, str(origin), *arguments)

    def share_with(self, git_dir: Path, *ref_prefixes: str) -> None:
        """Give a new repository these refs, or else all, and every object, without copying one."""
        (git_dir / "objects/info/alternates").write_bytes(bytes(self.path / "objects") + b"\n")
        refs = self.git.run("for-each-ref", "--format=%(objectname) %(refname)", *ref_prefixes)
        (git_dir / "packed-refs").write_bytes(refs)
        with suppress(FileNotFoundError):
            shutil.copyfile(self.path / "shallow", git_dir / "shallow")

    def commit(self, tree: str, like: Frozen) -> Frozen:
        """Makes one that stays until `prune` leaves it out.

        Its parents keep the submodules' commits with it.
        """
        dated = self.git.with_variables(GIT_AUTHOR_DATE=_FIXED_DATE, GIT_COMMITTER_DATE=_FIXED_DATE)
        heads = dict.fromkeys(filter(None, (like.head, *(one.head for one in like.nested))))
        parents = [word for head in heads for word in ("-p", head)]
        commit = dated.text("commit-tree", "-m", "Snapshot", *parents, tree)
        self.git.run("update-ref", f"{PINS}/{commit}", commit)
        return like._replace(commit=commit)

    def _release_all_but(self, commits: Collection[str]) -> None:
        """Delete the other snapshots, and the objects that only they needed."""
        pins = (line.split() for line in self.git.text("for-each-ref", PINS).splitlines())
        unneeded = "".join(f"delete {ref}\n" for commit, _, ref in pins if commit not in commits)
        self.git.run("update-ref", "--stdin", input=unneeded.encode())
        replace_file(self.pruned_marker, b"", sync=False)
        remove_tree(self.indexes)  # they may name objects that are about to go
        self.git.run("gc", "--quiet", "--force", "--prune=now")


def _age(marker: Path) -> float:
    try:
        return max(0.0, time.time() - marker.stat().st_mtime)
    except OSError:
        return time.time()


def check_floor(folder: Path, floor: int, needed: int) -> None:
    """Before this much is written. As for a job, a filesystem that is smaller than the floor has none."""
    sample = disk.sample(folder, mount="")
    if sample.total > floor > sample.free - needed:
        raise BelowFloor(
            f"it would leave {size(max(0, sample.free - needed))} free at {folder}, below the {size(floor)} "
            "floor. Free some space there, as with `guardrun clean --apply`",
            Exit.LIMIT,
        )


class BelowFloor(Refusal):
    pass
