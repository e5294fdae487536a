"""Verify, by recorded identity, that your lane has nothing alive, queued or locked. Exit 1 names what
there is. Nothing is signalled."""

import argparse

from guardrun.api.audit import audit
from guardrun.cli import flags
from guardrun.cli.console import emit, emit_json
from guardrun.cli.context import open_context
from guardrun.model import Exit
from guardrun.words import plain

EXAMPLE = "guardrun cancel --all && guardrun audit"


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_json(parser)
    flags.add_settings(parser)


def main(arguments: argparse.Namespace) -> int:
    lane, findings, hints = audit(open_context(arguments, lenient=True))
    if arguments.json:
        emit_json({"lane": lane, "clean": not findings, "findings": findings, "hints": hints})
    else:
        emit(*map(plain, [*hints, *(findings or [f"Lane {lane} has nothing alive, queued or locked."])]))
    return Exit.FAILED if findings else Exit.OK
