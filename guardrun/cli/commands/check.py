"""Exit 0 if a heavy run has the disk space and the memory to start now, and 75 if not."""

import argparse

from guardrun.api.status import check
from guardrun.cli import flags
from guardrun.cli.console import emit, emit_json
from guardrun.cli.context import open_context
from guardrun.model import Exit, Wait
from guardrun.scheduler.decision import Refuse
from guardrun.scheduler.wording import describe
from guardrun.views.status import room_json, room_lines
from guardrun.views.text import table
from guardrun.words import plain

EXAMPLE = 'guardrun check --disk-need 5G && git clone "$url"'


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_json(parser)
    flags.add_all_settings(parser)


def main(arguments: argparse.Namespace) -> int:
    room, decision = check(open_context(arguments))
    obstacles = []
    if isinstance(decision, Refuse):
        obstacles.append(f"A run would be refused: {decision.breach.cause}. {decision.breach.remedy}.")
    elif isinstance(decision, Wait):
        obstacles.append(f"A run would wait for {describe(decision)}.")
    if arguments.json:
        emit_json({"ok": not obstacles, "obstacles": obstacles, **room_json(room)})
    else:
        emit(*table(room_lines(room)), *map(plain, obstacles or ["There is room for a heavy run."]))
    return Exit.LIMIT if obstacles else Exit.OK
