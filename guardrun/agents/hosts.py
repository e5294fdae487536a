"""The programs that host a coding agent, and how they differ."""

from typing import NamedTuple

# Claude Code ends a shell call after two minutes, unless the model asks for more.
WAIT_FLAGS = "--brief --for 100s"


class Host(NamedTuple):
    """A program that gives a model a shell, such as Codex."""

    name: str  # as it is typed after `hook` and `--agent`
    title: str
    instructions_file: str
    hooks_file: str
    mcp_file: str
    how_to_enable: str  # what the user must do after `init`
    hook_event: str = "PreToolUse"
    shell_tools: tuple[str, ...] = ("Bash",)
    hook_timeout: int = 10  # in the host's own unit
    cuts_calls_short: bool = False  # even those that keep printing


CLAUDE = Host(
    "claude",
    "Claude Code",
    # Not CLAUDE.md: creating that would stop Claude Code from reading the project's AGENTS.md.
    instructions_file=".claude/rules/guardrun.md",
    hooks_file=".claude/settings.json",
    mcp_file=".mcp.json",
    how_to_enable="Start Claude Code again, and approve the MCP server when it asks.",
    shell_tools=("Bash", "Monitor"),
    cuts_calls_short=True,
)
CODEX = Host(
    "codex",
    "Codex",
    instructions_file="AGENTS.md",
    hooks_file=".codex/hooks.json",
    mcp_file=".codex/config.toml",
    how_to_enable="Start Codex again, trust this project when it asks, and trust the hook in /hooks.",
)
GEMINI = Host(
    "gemini",
    "Gemini CLI",
    instructions_file="GEMINI.md",
    hooks_file=".gemini/settings.json",
    mcp_file=".gemini/settings.json",
    how_to_enable="Start Gemini CLI again, and trust this folder and its hook when it asks.",
    hook_event="BeforeTool",
    shell_tools=("run_shell_command",),
    hook_timeout=10_000,
)
HOSTS = {host.name: host for host in (CLAUDE, CODEX, GEMINI)}


def denial(host: Host, reason: str) -> dict[str, object]:
    """What a hook prints to stop a tool call, and to tell the model why."""
    if host is GEMINI:
        return {"decision": "deny", "reason": reason}
    return {
        "hookSpecificOutput": {
            "hookEventName": host.hook_event,
            "permissionDecision": "deny",
            "permissionDecisionReason": reason,
        }
    }
