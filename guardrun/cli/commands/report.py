"""Sum up the runs that are unfinished, or that finished lately, with what needs attention first. Given
runs, write a hand-off for those alone: what was tested, the result, and where the evidence is."""

import argparse
from importlib import import_module
from pathlib import Path

from guardrun import codec
from guardrun.api import history
from guardrun.api.context import Context
from guardrun.cli import flags, outputs
from guardrun.cli.console import emit_bytes
from guardrun.cli.context import open_context
from guardrun.config import kinds

EXAMPLE = """guardrun report --since 18:00
guardrun report --output night.html
guardrun report last --format markdown"""
_FORMAT_OF_SUFFIX = {".md": "markdown", ".html": "html", ".htm": "html", ".json": "json"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", metavar="RUN", nargs="*", help=f"{flags.RUN_MEANING}; or a batch's id")
    parser.add_argument(
        "--since",
        type=flags.typed(kinds.PAST_TIME),
        default="24h",
        metavar="TIME",
        help="18:00 (the last one), ISO 8601, or a duration before now (default: 24h)",
    )
    form = parser.add_mutually_exclusive_group()
    form.add_argument(
        "--format", choices=("text", "markdown", "html"), help="default: by the name of --output, else text"
    )
    form.add_argument(
        "--json", action="store_const", const="json", dest="format", help="print one JSON value"
    )
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="write it there, atomically")
    flags.add_lane_filter(parser)


def main(arguments: argparse.Namespace) -> int:
    context = open_context(arguments, lenient=True)
    suffix = arguments.output.suffix.lower() if arguments.output else ""
    form = arguments.format or _FORMAT_OF_SUFFIX.get(suffix, "text")
    if arguments.runs:
        text = _hand_off(context, arguments.runs, form)
    else:
        text = _summary(context, arguments.since, form)
    if arguments.output:
        with outputs.replacing(arguments.output) as file:
            file.write(text.encode())
    else:
        emit_bytes(text.encode())
    return 0


def _summary(context: Context, since: float, form: str) -> str:
    from guardrun.views.digest import gather

    digest = gather(context.queue, since, history.lane_asked_for(context))
    if form == "json":
        return f"{codec.dumps(digest.as_json())}\n"
    return str(import_module(f"guardrun.views.report_{form}").render(digest))


def _hand_off(context: Context, references: list[str], form: str) -> str:
    from guardrun.api.suites import all_wholes
    from guardrun.views import handoff

    references = history.with_whole_batches(context, references)
    runs = {record.id: (run, record) for run, record in all_wholes(context, references)}
    if form == "json":
        return f"{codec.dumps(handoff.as_json(context.store, [*runs.values()]))}\n"
    return handoff.render([*runs.values()], form)
