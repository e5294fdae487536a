"""What `init` leaves to the user: all that lies outside the checkout, or would widen a permission."""

import json
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

from guardrun.agents import HOW_TO_INSTALL_MCP
from guardrun.agents.hosts import CODEX, Host
from guardrun.checkout.git import ask_git
from guardrun.config.checkouts import is_checkout
from guardrun.config.home import home_of
from guardrun.config.settings import Settings
from guardrun.config.units import parse_size, size
from guardrun.tools.tool import REPORT_FILE, Setup, text_of

_HEAP = re.compile(r"""(?:-Xmx|maxHeapSize\s*=?\s*["'])([0-9]{1,9}[kmg])\b""", re.IGNORECASE)
_COMMENT = re.compile(r"<!--.*?-->|^\s*(?:#|//)[^\n]*", re.DOTALL | re.MULTILINE)


def for_builds(
    builds: Sequence[Setup], checkout: Path, settings: Settings, env: Mapping[str, str]
) -> list[str]:
    steps = []
    if not builds and not settings.report:
        steps.append("Set report and guarded_commands in guardrun.toml.")
    writes_a_report = any(REPORT_FILE in word for build in builds for word in build.suite)
    if writes_a_report and is_checkout(checkout) and not ask_git(checkout, env, "check-ignore", REPORT_FILE):
        steps.append(f"Add {REPORT_FILE} to .gitignore.")
    heaps = [
        (parse_size(heap), path)
        for build in builds
        for path in build.heap_files
        for heap in _HEAP.findall(_COMMENT.sub("", text_of(path)))
    ]
    if heaps and settings.jvm_mode == "default":
        heap, path = max(heaps)
        if heap > settings.jvm_max_heap:
            steps.append(
                f"{path.relative_to(checkout)} asks for a heap of {size(heap)}, and one above "
                f'{size(settings.jvm_max_heap)} stops a run. To lower it instead, set jvm_mode = "clamp" in '
                "~/.config/guardrun/config.toml. It is not in guardrun.toml, since it needs a native agent "
                "that a teammate's installation may lack."
            )
    return steps


def for_host(
    host: Host, builds: Mapping[str, Setup], settings: Settings, env: Mapping[str, str]
) -> list[str]:
    steps = [host.how_to_enable]
    if host is CODEX:
        steps += _for_codex_sandbox(builds, settings, env)
    return steps


def _for_codex_sandbox(builds: Mapping[str, Setup], settings: Settings, env: Mapping[str, str]) -> list[str]:
    folders = [str(settings.state_dir)]
    if not settings.lock_file.is_relative_to("/tmp"):
        folders.append(str(settings.lock_file.parent))
    home = str(home_of(env))
    folders += [build.shared_folder.replace("~", home) for build in builds.values() if build.shared_folder]
    folders = list(dict.fromkeys(folders))
    steps = [
        "Runs in Codex's sandbox must write outside the checkout. Create the folders for that:\n"
        f"    mkdir -p -m 700 {shlex.join(folders)}\n"
        "Then allow them in ~/.codex/config.toml:\n"
        "    [sandbox_workspace_write]\n"
        f"    writable_roots = {json.dumps(folders, ensure_ascii=False)}\n"
        "An agent that can write to the state directory can queue jobs for a daemon outside its sandbox."
    ]
    steps += [
        f"{title} needs sockets, which Codex's sandbox forbids. Codex will ask to run it through the "
        "MCP server, outside the sandbox: approve that if you agree."
        for title, build in builds.items()
        if build.needs_sockets
    ]
    return steps


def for_installation(env: Mapping[str, str]) -> list[str]:
    steps = []
    if not shutil.which("guardrun", path=env.get("PATH")):
        steps.append(
            "Put guardrun on your PATH. Until then the hook does nothing, and the server cannot start."
        )
    if not find_spec("mcp"):
        steps.append(HOW_TO_INSTALL_MCP)
    return steps
