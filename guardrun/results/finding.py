"""Finds the files that the settings `report` and `artifact` stand for."""

import glob
import os
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from fnmatch import fnmatch
from math import inf
from pathlib import Path

from guardrun.errors import explain
from guardrun.host.folders import expand
from guardrun.results import discovery
from guardrun.results.reading import MOST_FILES, shown
from guardrun.store.request import Request

AUTO = "auto"
AUTO_CPU_SECONDS = 10
CRASH_LOGS = "hs_err_pid*.log"

OnError = Callable[[OSError], object]


class Search:
    """The files that patterns match, each once whatever its names. It stops at one more than MOST_FILES."""

    def __init__(self, cwd: Path, exclusions: Iterable[str] = ()) -> None:
        self._cwd = cwd
        self._found: dict[tuple[int, int], tuple[Path, os.stat_result]] = {}
        self._excluded = {
            _normal(path) for pattern in exclusions for path in self._expand(pattern.removesuffix("/**"))
        }
        self.matches: dict[str, list[Path]] = {}  # of the patterns that the user gave
        self.problems: list[str] = []

    @property
    def files(self) -> dict[Path, os.stat_result]:
        return dict(self._found.values())

    def add(self, pattern: str, *, with_contents: bool = False) -> list[Path]:
        """`with_contents` makes a directory stand for all that is in it."""
        added = []
        for path in self._paths(pattern, with_contents):
            if len(self._found) > MOST_FILES:
                break
            try:
                status = path.stat()
            except FileNotFoundError:  # a broken link
                continue
            except OSError as error:
                self._cannot_search(error)
                continue
            added.append(self._found.setdefault((status.st_dev, status.st_ino), (path, status))[0])
        return added

    def _paths(self, pattern: str, with_contents: bool) -> Iterator[Path]:
        for path in map(_normal, self._expand(pattern, self._cannot_search)):
            if not self._is_excluded(path):
                yield path
                if with_contents and not pattern.endswith("**"):
                    yield from expand("**", path)

    def _expand(self, pattern: str, on_error: OnError = lambda _: None) -> Iterator[Path]:
        return expand(os.path.expanduser(pattern), self._cwd, on_error)

    def _is_excluded(self, path: Path) -> bool:
        return bool(self._excluded) and not self._excluded.isdisjoint((path, *path.parents))

    def _cannot_search(self, error: OSError) -> None:
        path = _normal(Path(error.filename or self._cwd))
        if not self._is_excluded(path):
            self.problems.append(
                f"{shown(path, self._cwd)} cannot be read: {error.strerror or explain(error)}"
            )


def _normal(path: Path) -> Path:
    return Path(os.path.normpath(path))


def is_discovering(request: Request) -> bool:
    """Whether `report` is unset. `--no-report` also leaves it empty, but has an origin."""
    return not request.settings.report and "report" not in request.origins


def find_reports(request: Request) -> Search:
    """Those that `report` names. Exclusions alone leave files out of what `auto` finds."""
    patterns, exclusions = _split(request.settings.report)
    search = Search(request.cwd, exclusions)
    if exclusions and not patterns:
        patterns = [AUTO]
    for pattern in patterns:
        if pattern == AUTO:
            search.matches[pattern] = _discover(search, request, AUTO_CPU_SECONDS)
        else:
            search.matches[pattern] = search.add(pattern)
    return search


def find_named_by_command(request: Request) -> Collection[Path]:
    search = Search(request.cwd)
    for pattern in discovery.named_by_command(request.command):
        search.add(pattern)
    return search.files


def expected_reports(request: Request) -> dict[str, Path]:
    """With `report` set: the files that it or the command names outright, and that a pass therefore needs."""
    patterns, exclusions = _split(request.settings.report)
    names = [pattern for pattern in patterns if pattern != AUTO and not glob.has_magic(pattern)]
    if AUTO in patterns:
        names += discovery.surely_written_by(request.command)
    else:  # one that no pattern matches would not be read
        wanted = [str(request.cwd / pattern).replace("**/", "*") for pattern in patterns]
        for name in discovery.surely_written_by(request.command):
            if any(fnmatch(_normal(request.cwd / name), pattern) for pattern in wanted):
                names.append(name)
    paths = {name: _normal(request.cwd / os.path.expanduser(name)) for name in names}
    left_out = [_normal(request.cwd / pattern) for pattern in exclusions]
    return {name: path for name, path in paths.items() if not any(path.match(str(one)) for one in left_out)}


def find_named(names: Sequence[str], cwd: Path) -> Search:
    """Those that a command line names. There a file's name may look like a pattern, or be a folder."""
    patterns, exclusions = _split(names)
    search = Search(cwd, exclusions)
    for name in patterns:
        if os.path.isdir(cwd / name):
            pattern = f"{glob.escape(name) or '.'}/**/*.xml"
        else:
            pattern = glob.escape(name) if os.path.exists(cwd / name) else name
        search.matches[name] = search.add(pattern)
    return search


def _split(patterns: Sequence[str]) -> tuple[list[str], list[str]]:
    """Those that add files, and those that leave files out."""
    exclusions = [pattern[1:] for pattern in patterns if pattern.startswith("!")]
    return [pattern for pattern in patterns if not pattern.startswith("!")], exclusions


def discover_reports(request: Request, cpu_seconds: float, written_since: float = -inf) -> Search:
    search = Search(request.cwd)
    _discover(search, request, cpu_seconds, written_since)
    if not search.files:
        search.problems.clear()  # nobody asked for reports, and there may be none to miss
    return search


def _discover(
    search: Search, request: Request, cpu_seconds: float, written_since: float = -inf
) -> list[Path]:
    usual = discovery.in_usual_folders(request.cwd, cpu_seconds, written_since)
    if not usual.is_complete:
        search.problems.append("the search for reports ran out of time, so some may be missing")
    patterns = (*discovery.named_by_command(request.command), *usual.patterns)
    return [path for pattern in patterns for path in search.add(pattern)]


def find_artifacts(request: Request, crash_logs: Sequence[str] = ()) -> dict[Path, os.stat_result]:
    search = Search(request.cwd)
    for pattern in (*request.settings.artifact, CRASH_LOGS, *map(glob.escape, crash_logs)):
        search.add(pattern, with_contents=True)
    return search.files
