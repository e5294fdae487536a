"""What a snapshot's job gets beside its source."""

import hashlib
import re
from collections.abc import Mapping

from guardrun.host.folders import folder_signature
from guardrun.store.request import Request

# These differ from shell to shell, or from one agent's session to the next.
_OF_THE_SHELL = re.compile(
    r"_|SHLVL|(OLD)?PWD|COLUMNS|LINES|PS[0-4]|PROMPT_COMMAND|HIST\w+|(COLOR)?TERM\w*|TMUX\w*|STY|WINDOW(ID)?"
    r"|SSH_\w+|GPG_TTY|XDG_SESSION_\w+|XDG_VTNR|DBUS_SESSION_BUS_ADDRESS|(WAYLAND_)?DISPLAY|XAUTHORITY"
    r"|INVOCATION_ID|JOURNAL_STREAM|SYSTEMD_EXEC_PID|\w+_(SESSION|THREAD|WINDOW|PANE)_ID|VSCODE_\w+"
    r"|(CLAUDE|CODEX|GEMINI|GUARDRUN)_\w+|\w+_CURRENT_TEST"
)


def inputs_of(request: Request, environment: Mapping[str, str]) -> str:
    """A fingerprint of what a snapshot's job gets beside its source: its variables, and ignored files."""
    variables = sorted(item for item in environment.items() if not _OF_THE_SHELL.fullmatch(item[0]))
    files = [*map(folder_signature, (request.checkout / name for name in request.settings.snapshot_link))]
    return hashlib.sha256(ascii((variables, files)).encode()).hexdigest()[:16]
