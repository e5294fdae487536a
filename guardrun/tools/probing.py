"""Puts the probes where a job can load them, and adds each to its tool."""

import hashlib
import os
import re
import shutil
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from guardrun.store.files import draft_for
from guardrun.store.request import Request
from guardrun.store.state import probes_folder
from guardrun.tools import all_tools
from guardrun.tools.scripts import read_ahead
from guardrun.tools.tool import NODE_FOLDER, PYTHON_FOLDER, Probing

SOURCES = Path(__file__).with_name("probes")
KEPT_SECONDS = 30 * 86400  # of an earlier version's probes, which a running job may still need
# The ways in which make and the shell give a variable a default, or ask whether it is set.
_ASKS_FOR = (
    r"\bNAME\s*\?=|\$\{NAME:?(-[^}]|[=?])|-[zn] \"?\$+[{(]?NAME\b|-v NAME\b"
    r"|\b(ifn?def|origin) NAME\b|\bifn?eq .*\bNAME\b"
)


def can_hold_probes(state_dir: Path) -> bool:
    """The tools split their variables in ways that no quoting survives."""
    return re.fullmatch(r"[\w./@+-]+", str(state_dir)) is not None


def asks_whether_set(scripts: str, variable: str) -> bool:
    return variable in scripts and re.search(_ASKS_FOR.replace("NAME", variable), scripts) is not None


def probe_variables(
    request: Request, environment: Mapping[str, str], *, selects: bool
) -> list[dict[str, str]]:
    """Returns what each tool adds to the job's variables. A probe that would displace a default stays out."""
    if not can_hold_probes(request.settings.state_dir):
        return []
    try:
        folder = _installed(request.settings.state_dir)
        can_execute = not os.statvfs(folder).f_flag & os.ST_NOEXEC
    except OSError:
        return []
    must_run_anew = selects or request.has_rounds or bool(request.settings.report)
    scripts = read_ahead(request.command, request.cwd).text
    probing = Probing(folder, environment, request.cwd, must_run_anew, selects, scripts, can_execute)
    of_tools = [
        added
        for added in (tool.probe_variables(probing) for tool in all_tools())
        if not any(asks_whether_set(scripts, name) for name in added if not environment.get(name))
    ]
    return [{"GUARDRUN_CHECKOUT": str(request.checkout)}, *of_tools]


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
    places = {".py": draft / PYTHON_FOLDER / "guardrun_probe", ".cjs": draft / NODE_FOLDER}
    for place in places.values():
        place.mkdir(parents=True)
    for name in names:
        shutil.copyfile(SOURCES / name, places.get(Path(name).suffix, draft) / name)
    (places[".py"] / "sitecustomize.py").rename(draft / PYTHON_FOLDER / "sitecustomize.py")
    (draft / "python3").symlink_to(os.path.realpath(sys.executable))  # whose own path may have a space
    for name in ("start", "rustdoc"):
        (draft / name).write_text(f"#!{folder}/python3 -IS\n{(SOURCES / 'start.py').read_text()}")
    for name in ("start", "rustdoc", "go.sh"):
        (draft / name).chmod(0o755)


def _remove_unused(probes: Path) -> None:
    for folder in probes.glob("*"):
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > KEPT_SECONDS:
                shutil.rmtree(folder)
