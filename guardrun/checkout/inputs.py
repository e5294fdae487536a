"""What a snapshot's job gets beside its source: its variables, and the ignored files that it needs.

A workspace has copies of those files, so that the job cannot spoil the user's.
"""

import hashlib
import os
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from guardrun.checkout.other_checkouts import OtherCheckouts
from guardrun.checkout.virtualenvs import is_virtual_environment, make_workspace_venv, version_of_environment
from guardrun.config.units import MIB
from guardrun.host.folders import SCRATCH, folder_signature, remove_any
from guardrun.store.request import Request
from guardrun.tools import all_tools
from guardrun.words import regex

LARGEST_SETTINGS = MIB
_SETTINGS = (".env", ".env.*", "*.env", ".envrc", "*.local.*", ".tool-versions", ".python-version")
# These differ from shell to shell, or from one agent's session to the next.
_OF_THE_SHELL = regex(
    r"_|SHLVL|(OLD)?PWD|COLUMNS|LINES|PS[0-4]|PROMPT_COMMAND|HIST\w+|(COLOR)?TERM\w*|TMUX\w*|STY|WINDOW(ID)?"
    r"|SSH_\w+|GPG_TTY|XDG_SESSION_\w+|XDG_VTNR|DBUS_SESSION_BUS_ADDRESS|(WAYLAND_)?DISPLAY|XAUTHORITY"
    r"|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID|\w+_(SESSION|THREAD|WINDOW|PANE)_ID|VSCODE_\w+"
    r"|(CLAUDE|CODEX|GEMINI|GUARDRUN)_\w+|\w+_CURRENT_TEST"
)


def inputs_among(ignored: Iterable[str], request: Request) -> tuple[str, ...]:
    """`ignored` is git's list, in which a folder ends in a slash."""
    of_tools = [pattern for tool in all_tools() for pattern in tool.ignored_inputs]
    found = []
    for name in (name.removesuffix("/pyvenv.cfg").rstrip("/") for name in ignored):
        path = request.checkout / name
        if any(Path(name).is_relative_to(link) for link in request.settings.snapshot_link):
            continue
        if not os.access(path, os.R_OK):  # such as a container's data, which no job of this account can read
            continue
        if path.is_dir():
            is_input = path.name in of_tools or is_virtual_environment(path)
        else:
            is_named = any(fnmatchcase(path.name, pattern) for pattern in (*_SETTINGS, *of_tools))
            is_input = is_named and path.is_file() and path.stat().st_size <= LARGEST_SETTINGS
        found += [name] * is_input
    return tuple(found)


def fingerprint_of_inputs(request: Request, environment: Mapping[str, str]) -> str:
    """Stands for the very files that its workspace gets, and for its variables."""
    variables = sorted(item for item in environment.items() if not _OF_THE_SHELL.fullmatch(item[0]))
    names = (*request.settings.snapshot_link, *(request.snapshot.inputs if request.snapshot else ()))
    files = [*map(_version, (request.checkout / name for name in names))]
    return hashlib.sha256(
        ascii((request.snapshot and request.snapshot.tested.commit, variables, files)).encode()
    ).hexdigest()[:16]


def _version(path: Path) -> str:
    return version_of_environment(path) if is_virtual_environment(path) else folder_signature(path)


def renew_input(
    original: Path, copy: Path, others: OtherCheckouts, make_room: Callable[[int], object]
) -> None:
    """`make_room` raises if there is none."""
    if is_virtual_environment(original):
        return make_workspace_venv(original, copy, others)
    top = os.path.realpath(original)
    due = [*_differences(top, str(copy), os.lstat(top))]
    make_room(sum(status.st_blocks * 512 for _, _, status in due))
    for source, target, status in due:
        if stat.S_ISDIR(status.st_mode):
            os.makedirs(target)
        elif stat.S_ISREG(status.st_mode):
            shutil.copy2(source, target)
        elif stat.S_ISLNK(status.st_mode):
            leads_to = os.path.normpath(os.path.join(os.path.dirname(source), os.readlink(source)))
            if leads_to.startswith(f"{top}/"):
                os.symlink(os.path.relpath(leads_to, os.path.dirname(source)), target)
            else:
                os.symlink(others.moved_source(leads_to), target)
            os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)
    return None


def _differences(
    source: str, target: str, status: os.stat_result, *, is_new: bool = False
) -> Iterator[tuple[str, str, os.stat_result]]:
    """What is to be copied, each folder before its content. It removes what is in the way, or has gone."""
    present = None
    if not is_new:
        with suppress(FileNotFoundError):
            present = os.lstat(target)
    if present is None or _likeness(present) != _likeness(status):
        is_new = True
        if present:
            remove_any(Path(target))
        yield source, target, status
    if stat.S_ISDIR(status.st_mode):
        names = set(os.listdir(source)).difference(SCRATCH)
        for name in () if is_new else set(os.listdir(target)).difference(names, SCRATCH):
            remove_any(Path(target, name))
        for name in names:
            inner = f"{source}/{name}"
            yield from _differences(inner, f"{target}/{name}", os.lstat(inner), is_new=is_new)


def _likeness(status: os.stat_result) -> tuple[int, ...]:
    if stat.S_ISDIR(status.st_mode):
        return ()
    return status.st_mode, status.st_mtime_ns, 0 if stat.S_ISLNK(status.st_mode) else status.st_size
