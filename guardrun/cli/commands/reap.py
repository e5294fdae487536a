"""Recover runs whose keeper and supervisor have both died: stop their recorded processes, and finish
their records. Queued runs that can no longer start are finished too, and idle build daemons are ended."""

import argparse

from guardrun.api import control
from guardrun.cli import flags
from guardrun.cli.console import emit, emit_json
from guardrun.cli.context import open_context
from guardrun.views.announcer import closing_lines
from guardrun.words import counted, plain

EXAMPLE = "guardrun reap"


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_json(parser)
    flags.add_settings(parser)


def main(arguments: argparse.Namespace) -> int:
    context = open_context(arguments, lenient=True)
    records, daemons = control.reap(context), control.end_kept_daemons(context)
    if arguments.json:
        emit_json(records)
        return 0
    for record in records:
        emit(*map(plain, closing_lines(record)))
    reaped = sum(record.processes.reaped for record in records)
    emit(f"{counted(len(records), 'run')} recovered, {counted(reaped, 'process')} reaped.")
    if daemons:
        emit(f"{counted(daemons, 'kept daemon')} ended.")
    return 0
