"""The pre-tool hook, which runs before every shell call of an agent.

Nearly every call is left alone, and this module decides so from the text and the settings. Only a command
that mentions a suite or a kill is parsed.
"""

import json
import os
import re

from guardrun.agents.hook.patterns import guarded_commands
from guardrun.tools import PROGRAMS, USUAL_SUITES, usual_name

HOST_NAMES = ("claude", "codex", "gemini")
LONGEST_COMMAND = 256 * 1024
_WITHOUT_QUOTES = str.maketrans("", "", "\"'\\")


def main(host_name: str) -> int:
    """Always 0: a hook that fails must not block the call."""
    try:
        with open(0, "rb", closefd=False) as stdin:
            call = json.load(stdin)
        if answer := answer_to(call, host_name, dict(os.environ)):
            print(json.dumps(answer), flush=True)
    except Exception as error:
        os.write(2, f"guardrun: The hook failed, and lets the call pass: {error!a:.200}\n".encode())
    return 0


def answer_to(call: dict[str, object], host_name: str, env: dict[str, str]) -> dict[str, object] | None:
    """The denial of a tool call, or None to leave it alone."""
    tool_input = call.get("tool_input")
    if not isinstance(tool_input, dict):
        return None
    script = tool_input.get("command")
    if not isinstance(script, str) or len(script) > LONGEST_COMMAND:
        return None
    cwd = os.path.abspath(os.path.join(str(call.get("cwd", "")), tool_input.get("dir_path") or ""))
    patterns = guarded_commands(cwd, env) or USUAL_SUITES
    unquoted = script.translate(_WITHOUT_QUOTES)
    if not any(word in unquoted for word in ("kill", *_telling_words(patterns))):
        return None

    from guardrun.agents.hook.review import objection
    from guardrun.agents.hook.suites import Suites
    from guardrun.agents.hosts import HOSTS, denial

    host = HOSTS[host_name]
    # Codex shows its edits of files to hooks as a command too.
    if call.get("tool_name", host.shell_tools[0]) not in host.shell_tools:
        return None
    reason = objection(script, cwd, host, Suites(cwd, env, patterns))
    return denial(host, reason) if reason else None


def _telling_words(patterns: tuple[str, ...]) -> list[str]:
    """A command that matches a pattern holds one of these."""
    words: list[str] = []
    for pattern in patterns:
        program = usual_name(pattern.split()[0].strip("\"'"))
        words += next((names for names in PROGRAMS.values() if program in names), ())
        words.append(re.split(r"[*?[]", program)[0])
    return words
