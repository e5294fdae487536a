"""Keeps a job away from the code in the repository's other checkouts.

To a job in a workspace, the user's own checkout is one of those. The probes do their part inside the tools.
"""

import os
import re
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import chain
from pathlib import Path

from guardrun.checkout.git import GitError, ask_git
from guardrun.config.checkouts import worktrees_beside
from guardrun.config.variables import fingerprint_of
from guardrun.host.identity import Process, arguments, environment, find
from guardrun.store.request import Request, moved_text
from guardrun.store.workspaces import environments_beside
from guardrun.tools import all_tools
from guardrun.tools.scripts import read_ahead
from guardrun.tools.tool import PYTHON_FOLDER
from guardrun.words import regex

_SEARCH_PATHS = ("PYTHONPATH", "CLASSPATH", "NODE_PATH")
_OF_PROGRAMS = ("PATH", "VIRTUAL_ENV")
# A git hook exports these, and they would send the job's git to the user's repository.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
_OF_THE_ACCOUNT = regex(r"HOME|OLDPWD|TMPDIR|XDG_\w+|SSH_\w+|GUARDRUN_\w+|_")
_ABSOLUTE_PATH = regex(r"""(?<![\w.~$}/)*-])/[^\s'"`:;,|&<>()$*?]+""")
_IMPORT_POINTERS = ("*.pth", "*.egg-link", "__editable__*.py")


class OtherCheckouts:
    """The tree that a round tests, among the other checkouts of its repository."""

    def __init__(
        self,
        asked: Request,
        workspace: Path | None,
        variables: Mapping[str, str],
        *,
        has_products: bool = False,
    ) -> None:
        self._has_products = has_products
        self._asked, self._workspace, self._variables = asked, workspace, variables
        self.tree = workspace or asked.checkout
        self.checkouts = [*([asked.checkout] if workspace else []), *worktrees_beside(asked.checkout)]
        self._inspected: set[tuple[int, int, str]] = set()

    @cached_property
    def _environments(self) -> dict[str, Path]:
        """The checkout's virtual environments that lie outside it, by the variables that select them."""
        if not self._workspace:
            return {}
        asked, programs = self._asked, read_ahead(self._asked.command, self._asked.cwd).programs
        found = (tool.environments(self._variables, asked.cwd, programs).items() for tool in all_tools())
        return {
            name: folder
            for name, folder in chain(*found)
            if self._owner(Path(os.path.realpath(folder))) != asked.checkout
            # One that is merely active may be any other project's.
            if name != "VIRTUAL_ENV" or name not in self._variables or self._is_the_checkouts(folder)
        }

    def _is_the_checkouts(self, environment: Path) -> bool:
        return any(self._owner(Path(target)) for target in _editable_targets(environment))

    @cached_property
    def own_environments(self) -> dict[Path, Path]:
        """Returns the workspace's own for each of those."""
        own = environments_beside(self.tree)
        return {one: own / fingerprint_of(str(one)) / one.name for one in self._environments.values()}

    def _owner(self, real: Path) -> Path | None:
        """The other checkout that holds it. A worktree, or a workspace, may lie inside another."""
        holders = [top for top in (self.tree, *self.checkouts) if real.is_relative_to(top)]
        owner = max(holders, key=lambda top: len(top.parts), default=None)
        return None if owner == self.tree else owner

    def moved_source(self, path: str) -> str:
        """For a link's target. It need not be in this tree, and what is missing there must stay missing."""
        owner = self._owner(real := Path(os.path.realpath(path)))
        return str(self.tree / real.relative_to(owner)) if owner else path

    def moved_link(self, name: str, target: str) -> str:
        """Returns what the link at this path of the tree is to say, so that it leads where it did at home."""
        leads_to = os.path.normpath(os.path.join(os.path.dirname(name), target))
        if not leads_to.startswith(("/", "../")) and leads_to != "..":
            return target
        at_home = os.path.normpath(self._asked.checkout / leads_to)
        # Not through its last link, which may lead out of the checkout again.
        folder, last = os.path.split(at_home)
        moved = (
            self.moved_source(at_home)
            if not os.path.islink(at_home)
            else os.path.join(self.moved_source(folder), last)
        )
        return moved if moved != at_home or (target[0] != "/" and os.path.lexists(at_home)) else target

    def moved(self, text: str, *, is_program: bool = False) -> str:
        """An absolute path, in this tree if it leads into another checkout."""
        if not text.startswith("/"):
            return text
        for original, own in self.own_environments.items():
            if Path(text).is_relative_to(original):
                return str(own / Path(text).relative_to(original))
        # Not through the last link, which leads from a virtual environment to its Python.
        real = Path(os.path.realpath(text if os.path.isdir(text) else os.path.dirname(text)))
        real = real if os.path.isdir(text) else real / os.path.basename(text)
        if (owner := self._owner(real)) is None:
            return text
        if self._workspace and owner != self._asked.checkout and not is_program:
            return text  # a sibling's file, which the user has named on purpose
        here = self.tree / real.relative_to(owner)
        if not os.path.lexists(here) and self._is_installed(real, owner, is_program):
            return text
        return f"{here}/" if text.endswith("/") else str(here)

    def _is_installed(self, path: Path, owner: Path, is_program: bool) -> bool:
        """Tools that git ignores are only in that checkout, and are used from there."""
        if not is_program:
            return any(
                os.path.isdir(folder / "conda-meta")
                for folder in path.parents
                if folder.is_relative_to(owner)
            )
        with suppress(GitError):
            return bool(ask_git(owner, self._variables, "check-ignore", str(path))) or not path.exists()
        return True

    def command(self) -> tuple[str, ...]:
        """Without a snapshot, a command that names another checkout means that one."""
        if not self._workspace:
            return self._asked.command
        program, *rest = self._asked.command
        return self.moved(program, is_program=True), *map(self._moved_within, rest)

    def _moved_within(self, word: str) -> str:
        whole = word.partition("=")[2] if word.startswith("-") else word
        if whole.startswith("/") and os.path.lexists(whole):  # it may have spaces
            return word.removesuffix(whole) + self.moved(whole, is_program=_is_program(whole))
        if " " in str(self._asked.checkout):
            word = moved_text(word, self._asked.checkout, self.tree)
        return _ABSOLUTE_PATH.sub(lambda found: self.moved(found[0], is_program=_is_program(found[0])), word)

    def environment(self) -> dict[str, str]:
        variables, workspace = dict(self._variables), self._workspace
        for name in ("GUARDRUN_OTHER_CHECKOUTS", "GUARDRUN_SNAPSHOT_OF"):  # an outer run's
            variables.pop(name, None)
        if not self.checkouts:
            return variables
        for name, value in variables.items():
            if name in _SEARCH_PATHS or (workspace and name in _OF_PROGRAMS):
                variables[name] = ":".join(self.moved(entry, is_program=True) for entry in value.split(":"))
            elif workspace and str(self._asked.checkout) in value and not _OF_THE_ACCOUNT.fullmatch(name):
                variables[name] = self._moved_within(value)
        variables |= {name: str(self.own_environments[folder]) for name, folder in self._environments.items()}
        cwd = self.tree / self._asked.cwd.relative_to(self._asked.checkout)
        for tool in all_tools():
            variables |= tool.own_output(self._variables, cwd, workspace)
        if workspace:
            variables = {
                name: value for name, value in variables.items() if name not in _REPOSITORY_VARIABLES
            }
            variables["PWD"] = str(cwd)
        if self._has_products:
            variables["GUARDRUN_SNAPSHOT_OF"] = str(self._asked.checkout)
        return variables | {"GUARDRUN_OTHER_CHECKOUTS": "\n".join(map(str, self.checkouts))}

    def events(self, processes: Sequence[Process]) -> Iterator[dict[str, object]]:
        """Of the job's processes that have got to another checkout's code in a way that no probe sees."""
        for process in processes if self.checkouts else ():
            with suppress(OSError):
                paths = [*self._reached_by(process)]
                # Asked last: if its PID has changed hands since the sample, those are a stranger's paths.
                if paths and find(process.identity):
                    for path in paths:
                        yield {"event": "loaded", "test": path}

    def _reached_by(self, process: Process) -> Iterator[str]:
        cwd = Path(os.readlink(f"/proc/{process.pid}/cwd"))
        if self._workspace and self._owner(cwd) and not process.name.startswith("git"):
            yield str(cwd)
        if (key := (process.pid, process.start_ticks, process.name)) not in self._inspected:
            self._inspected.add(key)
            yield from self._unredirected(process, cwd)

    def _unredirected(self, process: Process, cwd: Path) -> Iterator[str]:
        """The editable installs of a Python that runs without the probe, and that nothing else shadows."""
        words, variables = arguments(process.pid), environment(process.pid)
        is_python = words and re.fullmatch(r"python[\d.]*", os.path.basename(words[0]))
        if not is_python or "guardrun" in words[1:4]:
            return
        is_isolated = bool({"-I", "-E"}.intersection(words[1:3]))
        folders = [] if is_isolated else variables.get("PYTHONPATH", "").split(":")
        if "-S" in words[1:3] or any(folder.endswith(f"/{PYTHON_FOLDER}") for folder in folders):
            return
        first = {os.path.realpath(cwd / folder) for folder in folders if folder or "-m" in words[1:3]}
        program = cwd / words[0] if "/" in words[0] else shutil.which(words[0], path=variables.get("PATH"))
        for target in _editable_targets(Path(program or "/").parent.parent):
            here = Path(self.moved(target, is_program=True))
            if str(here) != target and first.isdisjoint((str(here), str(here.parent))):
                yield target


def _is_program(path: str) -> bool:
    """Also for an installation, such as a JDK."""
    return (os.path.isfile(path) and os.access(path, os.X_OK)) or os.path.isdir(f"{path}/bin")


def _editable_targets(prefix: Path) -> Iterator[str]:
    if any(prefix.glob("lib/python*/site-packages/guardrun_redirecting.py")):
        return  # a workspace's own, which redirects them
    for pattern in _IMPORT_POINTERS:
        for pointer in prefix.glob(f"lib/python*/site-packages/{pattern}"):
            for target in _ABSOLUTE_PATH.findall(os.fsdecode(pointer.read_bytes())):
                if not target.endswith("/site-packages"):
                    yield target
