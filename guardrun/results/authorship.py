"""Whose report is it? One that another run or worktree may have written is no evidence for this run."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from math import inf
from pathlib import Path
from typing import NamedTuple

from guardrun.config.checkouts import is_linked_worktree
from guardrun.model import epoch
from guardrun.store.request import Request
from guardrun.store.run import Run

CLOCK_SLACK = 0.05  # file times come from a coarse clock

Files = Mapping[Path, os.stat_result]


class Authorship(NamedTuple):
    own: Files
    disputed: dict[Path, str]  # each with the run that may have written it


def authorship(
    files: Files,
    request: Request,
    neighbours: Iterable[tuple[Run, Request]],
    could_write: Callable[[Request], Collection[Path]],
) -> Authorship:
    """Sorts the files that were written during a round. Those that are certainly another's are left out."""
    others, disputed = {*_in_nested_worktrees(files, request.checkout)}, {}
    for run, theirs in neighbours if files else ():
        journal = run.journal()
        if not journal or not journal.started_at:
            continue
        began, ended = epoch(journal.started_at) - CLOCK_SLACK, journal.job_ended_at or inf
        possible = could_write(theirs)
        for path, status in files.items():
            is_theirs, is_mine = _is_named(path, theirs), _is_named(path, request)
            if not began <= status.st_mtime <= ended + CLOCK_SLACK or (is_mine and not is_theirs):
                continue
            if is_theirs and not is_mine:
                others.add(path)
            elif is_theirs or path in possible:
                disputed[path] = run.id
    return Authorship(
        {path: status for path, status in files.items() if path not in others and path not in disputed},
        {path: run for path, run in disputed.items() if path not in others},
    )


def _is_named(path: Path, request: Request) -> bool:
    spellings = "|".join(map(re.escape, (str(path), os.path.relpath(path, request.cwd))))
    return any(re.search(rf"(?<![\w./-])(\./)?({spellings})(?![\w./-])", word) for word in request.command)


def _in_nested_worktrees(files: Iterable[Path], checkout: Path) -> list[Path]:
    folders = {parent for path in files for parent in path.parents if checkout in parent.parents}
    worktrees = set(filter(is_linked_worktree, folders))
    return [path for path in files if not worktrees.isdisjoint(path.parents)] if worktrees else []
