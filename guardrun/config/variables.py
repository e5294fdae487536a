"""Which of a caller's variables can decide what a job does."""

import hashlib
from collections.abc import Mapping

# By their exact names, since a project's own may be called HISTORY_LIMIT or GEMINI_MODEL.
_OF_THE_SHELL = """
    _ SHLVL PWD OLDPWD COLUMNS LINES PS0 PS1 PS2 PS3 PS4 PROMPT_COMMAND HISTCONTROL HISTFILE HISTFILESIZE
    HISTIGNORE HISTSIZE HISTTIMEFORMAT TERM COLORTERM TERM_PROGRAM TERM_PROGRAM_VERSION TERM_SESSION_ID
    TMUX TMUX_PANE STY WINDOW WINDOWID ITERM_SESSION_ID KITTY_WINDOW_ID KITTY_PID WEZTERM_PANE WT_SESSION
    ALACRITTY_WINDOW_ID GNOME_TERMINAL_SCREEN GNOME_TERMINAL_SERVICE ZELLIJ_PANE_ID
    SSH_AGENT_PID SSH_AUTH_SOCK SSH_CLIENT SSH_CONNECTION SSH_TTY GPG_TTY DISPLAY WAYLAND_DISPLAY XAUTHORITY
    XDG_SESSION_ID XDG_SESSION_CLASS XDG_SESSION_TYPE XDG_VTNR DBUS_SESSION_BUS_ADDRESS
    INVOCATION_ID JOURNAL_STREAM SYSTEMD_EXEC_PID
    VSCODE_GIT_ASKPASS_EXTRA_ARGS VSCODE_GIT_ASKPASS_MAIN VSCODE_GIT_ASKPASS_NODE VSCODE_GIT_IPC_HANDLE
    VSCODE_IPC_HOOK_CLI VSCODE_INJECTION GIT_ASKPASS
"""
_OF_AN_AGENT = """
    CLAUDECODE CLAUDE_CODE_ENTRYPOINT CLAUDE_CODE_SESSION_ID CLAUDE_CODE_SSE_PORT CLAUDE_ENV_FILE
    CLAUDE_PROJECT_DIR CLAUDE_SESSION_ID CODEX_CI CODEX_MANAGED_BY_NPM CODEX_SANDBOX
    CODEX_SANDBOX_NETWORK_DISABLED CODEX_SESSION_ID CODEX_THREAD_ID GEMINI_CLI GEMINI_CLI_NO_RELAUNCH
    GEMINI_CWD GEMINI_PROJECT_DIR GEMINI_SESSION_ID
"""
_OF_A_HOOK = """
    GIT_AUTHOR_DATE GIT_AUTHOR_EMAIL GIT_AUTHOR_NAME GIT_COMMON_DIR GIT_CONFIG_PARAMETERS GIT_DIR GIT_EDITOR
    GIT_EXEC_PATH GIT_INDEX_FILE GIT_PREFIX GIT_REFLOG_ACTION GIT_WORK_TREE
    PRE_COMMIT PRE_COMMIT_COMMIT_MSG_SOURCE PRE_COMMIT_FROM_REF PRE_COMMIT_HOME PRE_COMMIT_LOCAL_BRANCH
    PRE_COMMIT_ORIGIN PRE_COMMIT_REMOTE_BRANCH PRE_COMMIT_REMOTE_NAME PRE_COMMIT_REMOTE_URL PRE_COMMIT_SOURCE
    PRE_COMMIT_TO_REF
"""
_MAY_DIFFER = frozenset(f"{_OF_THE_SHELL} {_OF_AN_AGENT} {_OF_A_HOOK}".split())


def deciding_variables(environment: Mapping[str, str]) -> dict[str, str]:
    """guardrun's own are left out too, since those are compared as settings."""
    found = {
        name: value
        for name, value in sorted(environment.items())
        if name not in _MAY_DIFFER and not name.startswith("GUARDRUN_")
    }
    if "PATH" in found and (of_git := environment.get("GIT_EXEC_PATH")):
        while found["PATH"].startswith(f"{of_git}:"):
            found["PATH"] = found["PATH"].removeprefix(f"{of_git}:")
    return found


def fingerprint_of(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:16]


def marks_of(variables: Mapping[str, str]) -> dict[str, int]:
    """A byte for each: enough to say which one has probably changed, and too little to give a secret away."""
    return {name: hashlib.sha256(ascii(value).encode()).digest()[0] for name, value in variables.items()}
