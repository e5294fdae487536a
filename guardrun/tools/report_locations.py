"""Where build tools put their reports: in the files that a command names, and in their usual folders."""

import glob
import os
import re
import time
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import inf
from pathlib import Path
from typing import NamedTuple

from guardrun.tools import all_tools
from guardrun.tools.commands import tools_in, with_values_apart, words_of

LEVELS_BETWEEN_MODULES = 3
_JUNIT_OPTIONS = (
    "--junitfile",
    "--log-junit",
    *(name for tool in all_tools() for name in tool.report_options),
)
# What these name is a report only if it ends in .xml.
_OUTPUT_OPTIONS = (
    *("--log", "--junit", "--xml", "--test-reporter-destination", "--gtest_output"),
    *("--outputFile", "--outputFile.junit", "--reporter-outfile"),
)
_BUILD_FILES = frozenset(name for tool in all_tools() if tool.report_folders for name in tool.build_files)
_USUAL_PLACES = [place.split("/", 2) for tool in all_tools() for place in tool.report_folders]
_OUTPUT_FOLDERS = {output for output, _, _ in _USUAL_PLACES}


class Discovered(NamedTuple):
    patterns: list[str]
    is_complete: bool


def named_by_command(command: Sequence[str]) -> list[str]:
    """Patterns for the files that the command's own options tell it to write."""
    return [*map(glob.escape, _named_files(command))]


def surely_written_by(command: Sequence[str]) -> list[str]:
    """The named files that the command cannot skip or put elsewhere, as far as its text shows."""
    branches_or_moves = r"\|\||(^|[\s;&(])(cd|pushd|if|case)\s|^(-C|--chdir|--directory)\b"
    if any(re.search(branches_or_moves, word) for word in command):
        return []
    return [
        name for name in _named_files(command) if not re.search(r"[$`*?{]|^(stdout|stderr|/dev/.*)$", name)
    ]


def _named_files(command: Sequence[str]) -> list[str]:
    words = with_values_apart(words_of(command))
    files, pairs = [], [*pairwise(words)]
    for option, value in pairs:
        if option == "--output-junit":  # ctest's, which takes it from there
            files.append(os.path.join(dict(pairs).get("--test-dir", ""), value))
        elif option in _JUNIT_OPTIONS or (option in _OUTPUT_OPTIONS and value.lower().endswith(".xml")):
            files.append(value.removeprefix("xml:"))
    return [file for file in dict.fromkeys(files) if file]


def how_to_ask_for_a_report(command: Sequence[str]) -> str | None:
    """For a tool that writes one only on request, if the command makes no such request."""
    if named_by_command(command):
        return None
    return next((tool.how_to_get_a_report for tool in tools_in(command) if tool.how_to_get_a_report), None)


def in_usual_folders(root: Path, cpu_seconds: float, written_since: float = -inf) -> Discovered:
    """Search for modules, the nearest first. CPU time is the limit, so a busy machine finds as much.

    `written_since` passes over the folders that hold only older reports, of which there can be thousands.
    """
    give_up_at = time.thread_time() + cpu_seconds
    patterns: list[str] = []
    pending = deque([(str(root), LEVELS_BETWEEN_MODULES, False)])
    while pending and time.thread_time() < give_up_at:
        folder, levels_left, is_in_a_build = pending.popleft()
        try:
            with os.scandir(folder) as listing:
                is_folder = {entry.name: entry.is_dir(follow_symlinks=False) for entry in listing}
        except OSError:
            continue
        if ".git" in is_folder and not is_in_a_build and folder != str(root):
            continue  # another checkout, whose reports are somebody else's
        if not _BUILD_FILES.isdisjoint(is_folder):
            levels_left, is_in_a_build = LEVELS_BETWEEN_MODULES, True
        for output in _OUTPUT_FOLDERS & is_folder.keys():
            patterns += _report_folders(folder, output, written_since)
        if levels_left:
            names = sorted(name for name in is_folder if is_folder[name] and _may_hold_a_module(folder, name))
            pending += ((f"{folder}/{name}", levels_left - 1, is_in_a_build) for name in names)
    return Discovered(patterns, is_complete=not pending)


def _report_folders(module: str, output: str, written_since: float) -> Iterator[str]:
    for _, name, reports in (place for place in _USUAL_PLACES if place[0] == output):
        folder = f"{module}/{output}/{name}"
        try:
            is_wanted = _has_xml(folder, written_since)
        except (FileNotFoundError, NotADirectoryError) as error:
            is_wanted = error.filename != folder  # a broken link in it may lie beside reports
        except OSError:
            is_wanted = True  # the search for its reports will tell of the error
        if is_wanted:
            yield f"{glob.escape(folder)}/{reports}"


def _has_xml(folder: str, written_since: float) -> bool:
    pending = [folder]
    while pending:
        with os.scandir(pending.pop()) as listing:
            for entry in listing:
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                elif entry.name.endswith(".xml") and entry.stat().st_mtime >= written_since:
                    return True
    return False


def _may_hold_a_module(parent: str, name: str) -> bool:
    if name.startswith(".") or name in ("node_modules", "__pycache__", *_OUTPUT_FOLDERS):
        return False
    return not (name in ("main", "test") and parent.endswith("/src"))
