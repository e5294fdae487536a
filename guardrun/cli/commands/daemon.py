"""The dispatcher of submitted runs. It owns no job, so stopping it leaves running jobs guarded.
`run` serves in the foreground, `status` exits 1 if none is up, and `install` writes a systemd service."""

import argparse
import os

from guardrun.api import daemon
from guardrun.api.context import Context
from guardrun.cli import flags
from guardrun.cli.console import emit, emit_json
from guardrun.cli.context import open_context
from guardrun.errors import Refusal
from guardrun.model import Exit
from guardrun.store import presence
from guardrun.store.presence import Presence
from guardrun.views.text import utc
from guardrun.words import plain

EXAMPLE = "guardrun daemon install && guardrun daemon start"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("action", choices=("run", "start", "stop", "status", "install"))
    flags.add_json(parser)
    flags.add_settings(parser, ("state_dir", "keep_days", "keep_size"))


def main(arguments: argparse.Namespace) -> int:
    context = open_context(arguments, lenient=arguments.action in ("stop", "status"))
    remarks = _act(arguments.action, context)
    found, is_running = presence.read(context.store), presence.is_running(context.store)
    if arguments.json:
        emit_json(
            {
                "running": is_running,
                "pid": found.identity.pid if found and not found.identity.is_foreign else None,
                "state_dir": context.store.path,
                "remarks": remarks,
                "since": found.since if found else None,
                "under_systemd": found.under_systemd if found else None,
            }
        )
    elif arguments.action == "stop" and remarks and not is_running:
        emit(*remarks)
    else:
        emit(*map(plain, [*remarks, _describe(found, is_running=is_running)]))
    return Exit.FAILED if arguments.action == "status" and not is_running else Exit.OK


def _act(action: str, context: Context) -> list[str]:
    """Returns what there is to say about it."""
    if action == "install":
        return daemon.install(context)
    if action == "stop" and daemon.stop(context):
        return ["Stopped the daemon. Running jobs stay guarded."]
    if action == "start":
        daemon.start(context)
    if action == "run":
        from guardrun.daemon.service import serve

        os.environ.update(daemon.own_settings(context))
        if not serve(context.store):
            raise Refusal(f"{context.store.path} has a daemon already. `guardrun daemon stop` stops it.")
    return []


def _describe(found: Presence | None, *, is_running: bool) -> str:
    if found is None:
        return "The daemon is running." if is_running else "No daemon is running."
    how = "running under systemd" if found.under_systemd else "running"
    return f"The daemon is {how} as process {found.identity.pid}, since {utc(found.since)} UTC."
