"""Puts the probes where a job can load them, and adds each to its tool."""

import hashlib
import os
import re
import shlex
import shutil
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from guardrun.store.files import draft_for
from guardrun.store.request import Request
from guardrun.store.state import probes_folder
from guardrun.tools import all_tools, tool_called
from guardrun.tools.commands import ends_in_a_script
from guardrun.tools.tool import Probing
from guardrun.words import regex

SOURCES = Path(__file__).with_name("probes")
KEPT_SECONDS = 30 * 86400  # of an earlier version's probes, which a running job may still need
_ENTRY_POINT = {
    "METADATA": "Metadata-Version: 2.1\nName: guardrun-probe\nVersion: 1\n",
    "entry_points.txt": "[pytest11]\nguardrun_probe = guardrun_probe.entry\n",
}
_WRAPPERS = ("env", "nice", "time", "timeout", "bash", "sh", "xvfb-run")
_PROGRAM_IN_A_SCRIPT = regex(r"(?:^|[;&|(\n])\s*(?:\w+=\S*\s+)*([\w./-]+)(?=\s)")


def can_hold_probes(state_dir: Path) -> bool:
    """The tools split their variables in ways that no quoting survives."""
    return re.fullmatch(r"[\w./@+-]+", str(state_dir)) is not None


def probed(
    request: Request, environment: Mapping[str, str], *, selects: bool
) -> tuple[tuple[str, ...], list[dict[str, str]]]:
    """The command, and what each tool adds to its variables."""
    if not can_hold_probes(request.settings.state_dir):
        return request.command, []
    try:
        folder = _installed(request.settings.state_dir)
        can_execute = not os.statvfs(folder).f_flag & os.ST_NOEXEC
    except OSError:
        return request.command, []
    must_run_anew = selects or request.has_rounds or bool(request.settings.report)
    has_others = "GUARDRUN_OTHER_CHECKOUTS" in environment
    probing = Probing(folder, environment, request.cwd, must_run_anew, selects, has_others, can_execute)
    of_tools = [tool.probe_variables(probing) for tool in all_tools()]
    return _with_arguments(request.command, probing), [
        {"GUARDRUN_CHECKOUT": str(request.checkout)},
        *of_tools,
    ]


def _with_arguments(command: tuple[str, ...], probing: Probing) -> tuple[str, ...]:
    def arguments_for(program: str) -> list[str]:
        return tool.probe_arguments(probing) if (tool := tool_called(program)) else []

    if ends_in_a_script(command):
        script = _PROGRAM_IN_A_SCRIPT.sub(
            lambda found: " ".join([found[0], *arguments_for(found[1])]), command[-1]
        )
        return *command[:-1], script
    # The first word, or the first after a wrapper. In `ls gradle`, the name is no program's.
    place = next((place for place, word in enumerate(command) if tool_called(word)), 0)
    if place and os.path.basename(command[0]) not in _WRAPPERS:
        return command
    return *command[: place + 1], *arguments_for(command[place]), *command[place + 1 :]


def _installed(state_dir: Path) -> Path:
    """A copy, which an upgrade leaves alone. Its path stays the same, since tools key their caches by it."""
    files = {path.name: path.stat() for path in sorted(SOURCES.iterdir()) if path.is_file()}
    version = sys.executable, [(name, status.st_size, status.st_mtime_ns) for name, status in files.items()]
    folder = probes_folder(state_dir) / hashlib.sha256(ascii(version).encode()).hexdigest()[:12]
    if not folder.exists():
        _remove_unused(folder.parent)
        draft = draft_for(folder)
        try:
            _fill(draft, folder, [*files])
            with suppress(OSError):  # another run was quicker
                draft.rename(folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
    os.utime(folder)
    return folder


def _fill(draft: Path, folder: Path, names: list[str]) -> None:
    package, details = draft / "python/guardrun_probe", draft / "python/guardrun_probe-1.dist-info"
    package.mkdir(parents=True)
    details.mkdir()
    (draft / "python/redirecting").mkdir()
    shutil.copyfile(SOURCES / "sitecustomize.py", draft / "python/redirecting/sitecustomize.py")
    for name, text in _ENTRY_POINT.items():
        (details / name).write_text(text)
    python = f"{shlex.quote(sys.executable)} -I -S {folder}/python/guardrun_probe"
    for name in names:
        if name.endswith(".sh"):
            (draft / name).write_text((SOURCES / name).read_text().replace("@PROBE@", python))
            (draft / name).chmod(0o755)
        else:
            shutil.copyfile(SOURCES / name, (package if name.endswith(".py") else draft) / name)


def _remove_unused(probes: Path) -> None:
    for folder in probes.glob("*"):
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > KEPT_SECONDS:
                shutil.rmtree(folder)
