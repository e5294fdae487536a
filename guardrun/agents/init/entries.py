"""The hook's and the MCP server's entries in a host's settings. An entry that is there already stays."""

import json
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any, TypeVar

from guardrun.agents.hosts import CODEX, GEMINI, Host
from guardrun.agents.init.draft import Draft, with_paragraph
from guardrun.errors import Refusal

# A host gives a server few variables. These lead to the JDK, the ssh agent, systemd and the shell's own
# queue.
PASSED_VARIABLES = (
    "JAVA_HOME",
    "SSH_AUTH_SOCK",
    "XDG_RUNTIME_DIR",
    "DBUS_SESSION_BUS_ADDRESS",
    "XDG_CONFIG_HOME",
    "XDG_STATE_HOME",
    "GUARDRUN_STATE_DIR",
    "GUARDRUN_LOCK_FILE",
    "GUARDRUN_LANE",
)
_Part = TypeVar("_Part", dict[str, Any], list[Any])


def add_hook(draft: Draft, host: Host) -> None:
    command = f"guardrun hook {host.name}"
    with _edited_json(draft, host.hooks_file) as settings:
        events: dict[str, Any] = _part(settings, "hooks", {}, host.hooks_file)
        entries: list[Any] = _part(events, host.hook_event, [], host.hooks_file)
        if command not in json.dumps(entries):
            # The file is shared, and must not hinder a teammate who has no guardrun or an older one.
            hook = {"type": "command", "command": f"{command} || true", "timeout": host.hook_timeout}
            entries.append({"matcher": "|".join(host.shell_tools), "hooks": [hook]})


def add_server(draft: Draft, host: Host) -> None:
    if host is CODEX:
        _add_server_to_toml(draft, host.mcp_file)
        return
    # Claude Code wants a default for a variable that may be unset. The server drops those that were.
    env = {name: f"${name}" if host is GEMINI else f"${{{name}:-}}" for name in PASSED_VARIABLES}
    with _edited_json(draft, host.mcp_file) as settings:
        servers: dict[str, Any] = _part(settings, "mcpServers", {}, host.mcp_file)
        servers.setdefault("guardrun", {"command": "guardrun", "args": ["mcp"], "env": env})


def _add_server_to_toml(draft: Draft, name: str) -> None:
    text = draft.read(name)
    if "guardrun" in _part(parsed_toml(text, name), "mcp_servers", {}, name):
        return
    table = (
        "[mcp_servers.guardrun]\n"
        'command = "guardrun"\n'
        'args = ["mcp"]\n'
        f"env_vars = {json.dumps(PASSED_VARIABLES)}\n"
    )
    text = with_paragraph(text, table)
    try:
        tomllib.loads(text)
    except ValueError:
        raise Refusal(
            f"{name} has mcp_servers as an inline table, to which init cannot add. "
            "Write each server as a [mcp_servers.NAME] table, and run init again."
        ) from None
    draft.write(name, text)


def parsed_toml(text: str, name: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise Refusal(f"{name} is not valid TOML: {error}. Correct it, and run init again.") from None


@contextmanager
def _edited_json(draft: Draft, name: str) -> Iterator[dict[str, Any]]:
    """The file's object, to change in place. If it does change, it is written with the indent that it had."""
    text = draft.read(name)
    try:
        settings = json.loads(text, object_pairs_hook=_without_repeats) if text.strip() else {}
    except (ValueError, RecursionError) as error:
        raise Refusal(
            f"{name} is not plain JSON, so init cannot add to it without loss: {error}. "
            "Correct that, or take out its comments, and run init again."
        ) from None
    if not isinstance(settings, dict):
        raise Refusal(f"{name} does not hold a JSON object. Correct it, and run init again.")
    before = deepcopy(settings)
    yield settings
    if settings != before:
        indent = re.search(r"^[ \t]+", text, re.MULTILINE)
        draft.write(name, json.dumps(settings, indent=indent[0] if indent else 2, ensure_ascii=False) + "\n")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"the key {key!r} stands twice in one object")
        table[key] = value
    return table


def _part(parent: dict[str, Any], key: str, empty: _Part, name: str) -> _Part:
    part = parent.setdefault(key, empty)
    if not isinstance(part, type(empty)):
        expected = "a list" if isinstance(empty, list) else "a table of names and values"
        raise Refusal(f"{name}: {key} should be {expected}. Correct it, and run init again.")
    return part
