"""From the setting `on` to the command that starts guardrun's far side."""

import shlex
from collections.abc import Sequence
from typing import NamedTuple

from guardrun.config.settings import Settings
from guardrun.executor.remote.messages import VERSION, Address
from guardrun.host.installation import own_command

# No terminal, no prompt, and no forwarded port, which may be taken. A shared connection is used if there is
# one, but none is left behind, since nothing of a run outlives it. The user's options come first, and so win.
_SSH_OPTIONS = (
    "-T",
    "-o",
    "BatchMode=yes",
    "-o",
    "ControlMaster=no",
    "-o",
    "RemoteCommand=none",
    "-o",
    "ClearAllForwardings=yes",
)


class Target(NamedTuple):
    destination: str | None  # [USER@]HOST; None if Slurm's clients are on this machine
    port: str | None
    partition: str | None

    @classmethod
    def parse(cls, on: str) -> "Target":
        """`on` has passed the setting's own check."""
        login, _, partition = on.partition("://")[2].partition("/")
        host, colon, port = login.rpartition(":")
        if not colon or not port.isdigit():
            host, port = login, ""
        return cls(host.replace("[", "").replace("]", "") or None, port or None, partition or None)


def address_of(settings: Settings, key: str) -> Address:
    partition = Target.parse(settings.on).partition
    return Address(key, settings.lane, partition, settings.slurm_spool if partition else None)


def far_command(settings: Settings) -> list[str]:
    """It holds nothing of the job, so the far shell sees none of the user's words."""
    target = Target.parse(settings.on)
    if target.destination is None:
        return [*own_command(), "far", str(VERSION)]
    port = ("-p", target.port) if target.port else ()
    line = shell_line([*settings.remote_command, "far", str(VERSION)])
    return [*settings.ssh_command, *_SSH_OPTIONS, *port, "--", target.destination, line]


def shell_line(words: Sequence[str]) -> str:
    """Quoted, but for a leading ~/, which only the far shell can expand."""
    return " ".join(
        f"~/{shlex.quote(word[2:])}" if word.startswith("~/") else shlex.quote(word) for word in words
    )
