"""Stop runs of your own lane, and return once their processes are gone and their lock is free."""

import argparse

from guardrun.api import control
from guardrun.cli import flags
from guardrun.cli.console import emit, emit_json, say
from guardrun.cli.context import open_context
from guardrun.errors import Refusal
from guardrun.views.facts import facts_of
from guardrun.words import plain

EXAMPLE = "guardrun cancel last\nguardrun cancel --all --lane shop"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", metavar="RUN", nargs="*", help=f"{flags.RUN_MEANING}; or a batch's id")
    parser.add_argument("--all", action="store_true", help="every unfinished run of your lane")
    flags.add_json(parser)
    flags.add_settings(parser)


def main(arguments: argparse.Namespace) -> int:
    if arguments.all == bool(arguments.runs):
        raise Refusal("Name the runs to cancel, or give --all for your whole lane, but not both.")
    context = open_context(arguments, lenient=True)
    runs = (
        control.unfinished_runs(context) if arguments.all else control.runs_to_cancel(context, arguments.runs)
    )
    records = control.cancel(context, runs)
    if arguments.json:
        emit_json(records)
    else:
        emit(*(plain(facts_of(record).last_line) for record in records))
    if not runs:
        say(f"Lane {context.settings.lane} has no unfinished runs.")
    return 0
