"""Show who holds the lock, what is running, what each queued run waits for, and the headroom."""

import argparse
import time
from contextlib import suppress
from functools import cache

from guardrun.api.context import Context
from guardrun.api.status import status
from guardrun.cli import flags
from guardrun.cli.console import emit, emit_for_reading, emit_json
from guardrun.cli.context import open_context
from guardrun.errors import Refusal
from guardrun.views.status import status_json, status_lines

EXAMPLE = "guardrun status --watch"
LISTED_QUEUED = 100  # of those that are far back in line
REFRESH_SECONDS = 1
PLAIN_REFRESH_SECONDS = 10


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--watch", action="store_true", help="keep it up to date, until Ctrl-C")
    flags.add_json(parser)
    flags.add_lane_filter(parser, ("state_dir", "lock_file", "disk_floor", "memory_floor", "cgroup_path"))


def main(arguments: argparse.Namespace) -> int:
    if arguments.watch and arguments.json:
        raise Refusal(
            "--json prints one value, so it cannot go with --watch. Call `status --json` in a loop."
        )
    context = open_context(arguments, lenient=True)
    if arguments.watch:
        with suppress(KeyboardInterrupt):
            _watch(context)
    elif arguments.json:
        emit_json(status_json(status(context)))
    else:
        emit_for_reading(*status_lines(status(context, LISTED_QUEUED)))
    return 0


def _watch(context: Context) -> None:
    from rich.console import Console
    from rich.live import Live

    from guardrun.views.live import screen

    console = Console()
    context.remark = cache(context.remark)  # each remark once, and not at every refresh
    while not console.is_terminal or console.is_dumb_terminal:
        overview = status(context, LISTED_QUEUED)
        emit(f"As of {overview.as_of}", *status_lines(overview), "")
        time.sleep(PLAIN_REFRESH_SECONDS)
    with Live(console=console, screen=True, auto_refresh=False) as live:
        while True:
            live.update(screen(context.store, status(context, LISTED_QUEUED), console.height), refresh=True)
            time.sleep(REFRESH_SECONDS)
