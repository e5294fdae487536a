"""git's index, as guardrun uses it to make a tree."""

import codecs
import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from guardrun.checkout.git import GitError, terminated
from guardrun.checkout.repository import Repository
from guardrun.store.files import replace_file

READ_ATTEMPTS = 3


class Index:
    """A tree in the making."""

    def __init__(self, repository: Repository, file: Path) -> None:
        self._git, self.file = repository.git.with_index(file), file

    @classmethod
    def of_tree(cls, repository: Repository, tree: str) -> "Index":
        index = cls(repository, repository.scratch / os.urandom(6).hex())
        index._git.run("read-tree", tree)
        return index

    @classmethod
    def of_folder(cls, repository: Repository, folder: Path) -> "Index":
        """It lasts, and remembers the times of the files that it has read."""
        repository.indexes.mkdir(exist_ok=True)
        return cls(repository, repository.indexes / hashlib.sha256(bytes(folder)).hexdigest()[:16])

    def version(self) -> str:
        with suppress(FileNotFoundError):
            return ascii(((status := self.file.stat()).st_ino, status.st_ctime_ns))
        return ""

    def names(self) -> set[str]:
        return set(self._git.entries("ls-files", "-z"))

    def touched(self, within: Path) -> set[str]:
        """Those that may no longer be as they were read."""
        return set(self._git.with_files_in(within).entries("diff-files", "--name-only", "-z"))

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
        patch = patch.removeprefix(codecs.BOM_UTF8).removesuffix(b"\n") + b"\n"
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


class IndexUpdate(NamedTuple):
    """One update of a folder's lasting index."""

    folder: Path
    changed: set[str]  # since the update before
    of: Index
    version_before: str

    def times_from(self, oldest: int) -> dict[str, int]:
        """The answer is kept beside the index, so that the next one need only look at what has changed."""
        files = self.of.names()  # less those that went while they were read
        note, times, due = self.of.file.with_suffix(".times"), {}, files
        with suppress(FileNotFoundError, ValueError):
            version, bound, earlier = json.loads(note.read_bytes())
            if version == self.version_before and bound <= oldest:
                times, due = earlier, self.changed
        for name in due:
            with suppress(OSError):
                times[name] = os.lstat(f"{self.folder}/{name}").st_mtime_ns
        times = {name: modified for name, modified in times.items() if modified >= oldest and name in files}
        replace_file(note, json.dumps((self.of.version(), oldest, times)).encode(), sync=False)
        return times
