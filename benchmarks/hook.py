"""What the hook adds to each shell call of a coding agent."""

import json
import subprocess
import sys
from functools import partial
from pathlib import Path

from benchmarks.measuring import Rows, interleaved, ms
from benchmarks.tools import Guardrun, Tool

CALLS = (
    # The measure, its target in bare starts, the command, and whether the hook denies it.
    ("The hook, on a command that it leaves alone", 2, "git status --short && ls -la src", False),
    ("The hook, on a command that it parses", 5, "git log -- scripts/test.bash | head", False),
    ("The hook, on a suite that it denies", 5, "cd shop && timeout 45m ./gradlew test | tail", True),
)


def ask(guardrun: Guardrun, folder: Path, command: str, is_denied: bool) -> None:
    call = {"cwd": str(folder), "tool_name": "Bash", "tool_input": {"command": command}}
    process = guardrun.start(
        guardrun.program, "hook", "claude", stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    if bool(process.communicate(json.dumps(call).encode())[0]) != is_denied:
        raise RuntimeError(f"the hook misjudged {command}")


def hook(tools: list[Tool]) -> Rows:
    guardrun = tools[0]
    assert isinstance(guardrun, Guardrun)
    (configured := guardrun.folder / "configured").mkdir()
    (configured / "guardrun.toml").write_text('guarded_commands = ["pytest", "scripts/test.bash", "gradle"]')
    actions = [partial(guardrun.call, sys.executable, "-c", "pass")]
    for _, _, command, is_denied in CALLS:
        actions += [
            partial(ask, guardrun, folder, command, is_denied) for folder in (guardrun.folder, configured)
        ]
    bare, *times = interleaved(actions, 30)
    for (title, starts, _, _), usual, with_setting in zip(CALLS, times[::2], times[1::2], strict=True):
        cell = f"{ms(usual)}; {ms(with_setting)} with `guarded_commands` set"
        yield title, f"{starts} × bare Python ({ms(bare)})", [cell]
