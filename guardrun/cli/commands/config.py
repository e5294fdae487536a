"""Print each setting as a run would have it here, and where it came from."""

import argparse
import json

from guardrun.cli import flags
from guardrun.cli.console import emit, emit_json
from guardrun.cli.context import open_context
from guardrun.config.settings import DECLARED, FIRST_SETTINGS
from guardrun.words import plain

EXAMPLE = "guardrun config --lane shop"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--schema", action="store_true", help="print the JSON Schema of a config file, for editors"
    )
    flags.add_json(parser)
    flags.add_all_settings(parser)


def main(arguments: argparse.Namespace) -> int:
    if arguments.schema:
        from guardrun.config.loader import json_schema

        emit(json.dumps(json_schema(), indent=2))
        return 0
    context = open_context(arguments)
    values, origins = context.settings._asdict(), context.origins
    if arguments.json:
        emit_json({name: {"value": value, "origin": origins[name]} for name, value in values.items()})
    else:
        first = [name for name in values if name in FIRST_SETTINGS or origins[name] != "default"]
        rest = [name for name in values if name not in first]
        for heading, names in (
            ("# Those that matter most, and those that are set", first),
            ("\n# The rest", rest),
        ):
            emit(heading)
            for name in names:
                emit(plain(f"{name:<16} {DECLARED[name].kind.show(values[name]):<28} ({origins[name]})"))
    return 0
