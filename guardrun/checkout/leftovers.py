"""Decides which of the files that earlier jobs have left in a workspace the next job may find there.

The checkout has none of them, so each is a way to pass on what an older source has made. What must not serve
is moved aside, so that the command that has made it is warm when it comes again.
"""

import hashlib
import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from guardrun import codec
from guardrun.host.folders import remove_any
from guardrun.store.files import replace_file
from guardrun.store.workspaces import Workspace
from guardrun.tools import builder_of
from guardrun.tools.tool import Tool

MOST_MAKERS = 4  # whose files are kept aside


class NextJob(NamedTuple):
    """The job that is about to start."""

    key: str  # the same for the same command
    run: str
    awaited: Collection[str]  # the runs that it has waited for
    tools: Collection[Tool]  # those that it is expected to use
    given: Collection[str]  # the ignored files that it gets from the checkout


class _Ledger(NamedTuple):
    runs: dict[str, str] = {}  # noqa: RUF012 (the last run of each key; the one that came last is last)
    present: dict[str, str] = {}  # noqa: RUF012 (each path, with the key of the job that has left it)
    aside: tuple[tuple[str, str], ...] = ()  # the same, the newest last


def left_among(
    untracked: Iterable[str], top: Path, given: Collection[str], folders: Collection[str]
) -> Iterator[str]:
    """Yields the outermost paths that jobs have made.

    They have not made `given`, but may have added to `folders`.
    """
    around = set(folders)
    for folder in {name.rpartition("/")[0] for name in given}:
        around.update(map(str, (Path(folder), *Path(folder).parents)))
    pending = [name.rstrip("/") for name in untracked]
    for name in pending:
        if name in given and name not in folders:
            continue
        if name not in around:
            yield name
        elif not (top / name).is_symlink() and (top / name).is_dir():
            pending += (f"{name}/{entry}" for entry in os.listdir(top / name))


class Leftovers:
    def __init__(self, workspace: Workspace, job: NextJob) -> None:
        self._top, self._aside, self._job = workspace.path, workspace.aside, job
        self._ledger = _Ledger()
        with suppress(FileNotFoundError, ValueError):
            self._ledger = codec.loads(_Ledger, (self._aside / "ledger").read_bytes())
        self._present: dict[str, str] = {}
        self._set_aside = dict.fromkeys(self._ledger.aside)

    def forget_all(self, found: Iterable[str]) -> None:
        for path in (*(self._top / name for name in found), self._aside):
            remove_any(path)
        self._ledger, self._set_aside = _Ledger(), {}

    def set_aside(self, found: Iterable[str]) -> None:
        self._aside.mkdir(0o700, exist_ok=True)
        last = next(reversed(self._ledger.runs), "")
        for name in found:
            if self._serves(name, maker := self._ledger.present.get(name, last)):
                self._present[name] = maker
            else:
                self._drop(name, maker)
                (self._top / name).rename(self._place_of(name, maker))
                self._set_aside[name, maker] = None

    def bring_back(self, copies: Collection[str]) -> list[str]:
        """Returns the paths that come before the checkout's. Only for those does one of `copies` make way."""
        for name, maker in reversed([*self._set_aside]):
            path = self._top / name
            has_its_folder = os.path.realpath(path.parent) == str(path.parent) and path.parent.is_dir()
            may_replace = self._is_awaited(maker) and name in copies and not path.is_dir()
            is_free = name not in self._present and (may_replace or not os.path.lexists(path))
            if has_its_folder and is_free and self._serves(name, maker):
                remove_any(path)
                self._place_of(name, maker).rename(path)
                del self._set_aside[name, maker]
                self._present[name] = maker
        self._save()
        return [name for name, maker in self._present.items() if self._is_awaited(maker)]

    def _serves(self, name: str, maker: str) -> bool:
        if self._is_awaited(maker):
            return True
        is_own = maker == self._job.key or builder_of(self._top / name) in self._job.tools
        return is_own and name not in self._job.given

    def _is_awaited(self, maker: str) -> bool:
        return self._ledger.runs.get(maker) in self._job.awaited

    def _save(self) -> None:
        key = self._job.key
        recent = [
            maker for maker in dict.fromkeys(maker for _, maker in reversed(self._set_aside)) if maker != key
        ]
        # What this command once left, and has not got back, must not pass for the work of this run.
        for name, maker in [one for one in self._set_aside if one[1] not in recent[:MOST_MAKERS]]:
            self._drop(name, maker)
        makers = {*self._present.values(), *recent[:MOST_MAKERS]} - {key}
        runs = {maker: run for maker, run in self._ledger.runs.items() if maker in makers}
        ledger = _Ledger(runs | {key: self._job.run}, self._present, tuple(self._set_aside))
        replace_file(self._aside / "ledger", codec.line(ledger), sync=False)

    def _drop(self, name: str, maker: str) -> None:
        self._set_aside.pop((name, maker), None)
        remove_any(self._place_of(name, maker))

    def _place_of(self, name: str, maker: str) -> Path:
        return self._aside / hashlib.sha256(ascii((name, maker)).encode()).hexdigest()[:24]
