"""Patterns of files, as the settings have them: ** is any depth of folders, and !PATTERN leaves files out."""

import errno
import fnmatch
import glob
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from guardrun.errors import explain

MOST_FILES = 20_000


def expand(
    pattern: str, root: Path, on_error: Callable[[OSError], object] = lambda _: None
) -> Iterator[Path]:
    """As bash's globstar does. Python's own ** follows links, and two that form loops keep it for ever.

    `on_error` hears of each folder that is there and cannot be searched.
    """
    parts = Path(pattern).parts
    if parts[-1:] == ("**",):
        parts += ("*",)
    pending = [(root, parts)]
    while pending:
        path, parts = pending.pop()
        try:
            if not parts:
                path.lstat()
                yield path
            elif not glob.has_magic(parts[0]):
                pending.append((path / parts[0], parts[1:]))
            else:
                pending += reversed(_steps(path, parts))
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG):
                on_error(error)


def _steps(folder: Path, parts: tuple[str, ...]) -> list[tuple[Path, tuple[str, ...]]]:
    """Where a pattern whose first part has a wildcard leads from a folder, and what is left of it there."""
    first, rest = parts[0], parts[1:]
    with os.scandir(folder) as listing:
        entries = [entry for entry in listing if first.startswith(".") or not entry.name.startswith(".")]
    if first == "**":
        subfolders = sorted(entry.name for entry in entries if entry.is_dir(follow_symlinks=False))
        return [(folder, rest), *((folder / name, parts) for name in subfolders)]
    return [(folder / name, rest) for name in sorted(fnmatch.filter((e.name for e in entries), first))]


def split_patterns(patterns: Sequence[str]) -> tuple[list[str], list[str]]:
    """Returns those that add files, and those that leave files out."""
    exclusions = [pattern[1:] for pattern in patterns if pattern.startswith("!")]
    return [pattern for pattern in patterns if not pattern.startswith("!")], exclusions


def is_among(path: Path, patterns: Sequence[str], cwd: Path) -> bool:
    """Whether the patterns stand for this file, or for a folder that holds it. It need not exist."""

    def is_matched(by: Sequence[str]) -> bool:
        return any(_leads_to(normal(cwd / os.path.expanduser(one)).parts, path.parts) for one in by)

    wanted, left_out = split_patterns(patterns)
    return is_matched(wanted) and not is_matched(left_out)


def _leads_to(pattern: Sequence[str], names: Sequence[str]) -> bool:
    if not pattern or not names:
        return not pattern
    if pattern[0] == "**":
        return any(_leads_to(pattern[1:], names[depth:]) for depth in range(len(names)))
    is_match = names[0] == pattern[0] or fnmatch.fnmatchcase(names[0], pattern[0])
    return is_match and _leads_to(pattern[1:], names[1:])


def normal(path: Path) -> Path:
    return Path(os.path.normpath(path))


def shown(path: Path, cwd: Path) -> Path:
    return path.relative_to(cwd) if path.is_relative_to(cwd) else path


class Search:
    """The files that patterns match, each once whatever its names. It stops at one more than MOST_FILES."""

    def __init__(self, cwd: Path, exclusions: Iterable[str] = ()) -> None:
        self._cwd = cwd
        self._found: dict[tuple[int, int], tuple[Path, os.stat_result]] = {}
        self._excluded = {
            normal(path) for pattern in exclusions for path in self._expand(pattern.removesuffix("/**"))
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
        for path in map(normal, self._expand(pattern, self._cannot_search)):
            if not self._is_excluded(path):
                yield path
                if with_contents and not pattern.endswith("**"):
                    yield from expand("**", path)

    def _expand(self, pattern: str, on_error: Callable[[OSError], object] = lambda _: None) -> Iterator[Path]:
        return expand(os.path.expanduser(pattern), self._cwd, on_error)

    def _is_excluded(self, path: Path) -> bool:
        return bool(self._excluded) and not self._excluded.isdisjoint((path, *path.parents))

    def _cannot_search(self, error: OSError) -> None:
        path = normal(Path(error.filename or self._cwd))
        if not self._is_excluded(path):
            self.problems.append(
                f"{shown(path, self._cwd)} cannot be read: {error.strerror or explain(error)}"
            )
