"""Say what is known of a command on the files that are here now, and run nothing. It exits with 0 if a
whole run has passed on them and none has failed, with 1 if one has failed, and otherwise with 65."""

import argparse

from guardrun.api.verdict import known_verdict
from guardrun.cli import flags
from guardrun.cli.console import emit_for_reading, emit_json
from guardrun.cli.context import open_context
from guardrun.model import Exit, Verdict
from guardrun.words import plain

EXAMPLE = "guardrun verdict -- scripts/test.bash || guardrun run -- scripts/test.bash"

_EXIT_CODES = {Verdict.PASS: Exit.OK, Verdict.FAIL: Exit.FAILED, Verdict.NONE: Exit.NO_EVIDENCE}


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_json(parser)
    flags.add_settings(parser)
    flags.add_command(parser)


def main(arguments: argparse.Namespace) -> int:
    answer = known_verdict(open_context(arguments), flags.typed_command(arguments))
    if arguments.json:
        emit_json(answer.record)
    else:
        emit_for_reading(f"verdict={answer.verdict} {plain(answer.message)}")
    return _EXIT_CODES[answer.verdict]
