"""Whose report is it? One that another run or worktree may have written is no evidence for this run."""

import os
import re
from collections.abc import Collection, Iterable
from math import inf
from pathlib import Path
from typing import NamedTuple

from guardrun.config.checkouts import is_linked_worktree
from guardrun.model import epoch
from guardrun.results.finding import AUTO_CPU_SECONDS, discover_reports, find_reports
from guardrun.results.reading import Files
from guardrun.store.request import Request
from guardrun.store.run import Run
from guardrun.tools import USUAL_SUITES
from guardrun.tools.commands import tools_in, words_of

CLOCK_SLACK = 0.05  # file times come from a coarse clock


class Authorship(NamedTuple):
    others: set[Path]  # certainly not this run's
    disputed: dict[Path, str]  # each with the run that may have written it


def judge_authorship(files: Files, request: Request, neighbours: Iterable[tuple[Run, Request]]) -> Authorship:
    found = Authorship({*_in_nested_worktrees(files, request.checkout)}, {})
    for run, theirs in neighbours if files else ():
        journal = run.journal()
        if not journal or not journal.started_at:
            continue
        began, ended = epoch(journal.started_at) - CLOCK_SLACK, journal.job_ended_at or inf
        possible = _could_write(theirs)
        for path, status in files.items():
            is_theirs, is_mine = _is_named(path, theirs), _is_named(path, request)
            if not began <= status.st_mtime <= ended + CLOCK_SLACK or (is_mine and not is_theirs):
                continue
            if is_theirs and not is_mine:
                found.others.add(path)
            elif is_theirs or path in possible:
                found.disputed[path] = run.id
    return found._replace(
        disputed={path: run for path, run in found.disputed.items() if path not in found.others}
    )


def _is_named(path: Path, request: Request) -> bool:
    spellings = "|".join(map(re.escape, (str(path), os.path.relpath(path, request.cwd))))
    return any(re.search(rf"(?<![\w./-])(\./)?({spellings})(?![\w./-])", word) for word in request.command)


def _could_write(request: Request) -> Collection[Path]:
    if request.settings.report:
        return find_reports(request).files
    names_a_script = any(word.endswith(USUAL_SUITES[0]) for word in words_of(request.command))
    is_a_build = names_a_script or any(tool.report_folders for tool in tools_in(request.command))
    return discover_reports(request, AUTO_CPU_SECONDS).files if is_a_build else ()


def _in_nested_worktrees(files: Iterable[Path], checkout: Path) -> list[Path]:
    folders = {parent for path in files for parent in path.parents if checkout in parent.parents}
    worktrees = set(filter(is_linked_worktree, folders))
    return [path for path in files if not worktrees.isdisjoint(path.parents)] if worktrees else []
