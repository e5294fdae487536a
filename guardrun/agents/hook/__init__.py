"""The pre-tool hook, which runs before every shell call of an agent.

Nearly every call is left alone, and this module decides so from the text, with no import that Python and
json do not bring already. Only a command that mentions a suite or a kill is parsed.
"""

import json
import os
import re

HOST_NAMES = ("claude", "codex", "gemini")
LONGEST_COMMAND = 256 * 1024
# Every built-in suite and every way to kill has one of these in its name.
_TELLING_WORDS = ("kill", "mvn", "gradle", "test.bash")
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
    configured = _configured_words(cwd, env)
    unquoted = script.translate(_WITHOUT_QUOTES)
    if not any(word in unquoted for word in (*_TELLING_WORDS, *configured)):
        return None

    from guardrun.agents.hook.review import objection
    from guardrun.agents.hook.suites import Suites
    from guardrun.agents.hosts import HOSTS, denial

    host = HOSTS[host_name]
    # Codex shows its edits of files to hooks as a command too.
    if call.get("tool_name", host.shell_tools[0]) not in host.shell_tools:
        return None
    reason = objection(script, cwd, host, Suites(cwd, env, is_configured=bool(configured)))
    return denial(host, reason) if reason else None


def _configured_words(cwd: str, env: dict[str, str]) -> list[str]:
    """Words of which a command must hold one to match `guarded_commands`; every command holds "".

    Reading the settings properly would take longer than all the rest, so this errs towards too many.
    """
    if env.get("GUARDRUN_GUARDED_COMMANDS"):
        return [""]
    words = []
    for text in _settings_texts(cwd, env):
        for rest in text.split("guarded_commands")[1:]:
            value = re.split(r"\n\w+ *=", rest)[0]
            for program in re.findall(r"""["'] *([^"'\s,\]]+)""", value):
                before_wildcards = re.split(r"[*?[]", os.path.basename(program))[0]
                words.append(before_wildcards)
    return words


def _settings_texts(cwd: str, env: dict[str, str]) -> list[str]:
    """At least the files that config.layers reads, found without its imports."""
    config_home = env.get("XDG_CONFIG_HOME", "")
    if not os.path.isabs(config_home):
        config_home = os.path.join(env.get("HOME") or os.path.expanduser("~"), ".config")
    paths = ["/etc/guardrun/config.toml", f"{config_home}/guardrun/config.toml"]
    folders = cwd.split("/")
    paths += ["/".join([*folders[:depth], "guardrun.toml"]) for depth in range(1, len(folders) + 1)]
    texts = []
    for path in paths:
        if os.path.isfile(path) and os.access(path, os.R_OK):
            with open(path, encoding="utf-8", errors="replace") as file:
                texts.append(file.read(1 << 20))
    return texts
