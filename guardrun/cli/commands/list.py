"""List recent runs, newest first."""

import argparse
from itertools import islice

from guardrun.api import history
from guardrun.cli import flags
from guardrun.cli.console import emit_for_reading, emit_json, say
from guardrun.cli.context import open_context
from guardrun.config import kinds
from guardrun.model import Record, Verdict
from guardrun.views.text import ending, seconds_run, source_changes, span, table, title, utc

EXAMPLE = "guardrun list --lane shop --limit 5"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--limit",
        type=flags.typed(kinds.count(1)),
        default=50,
        metavar="N",
        help="at most this many (default: 50)",
    )
    parser.add_argument(
        "--all", action="store_const", const=None, dest="limit", help="every run that is kept"
    )
    parser.add_argument(
        "--verdict", type=Verdict, choices=list(Verdict), help="only finished runs with this verdict"
    )
    parser.add_argument("--name", help="only runs with this name")
    flags.add_json(parser)
    flags.add_lane_filter(parser)


def main(arguments: argparse.Namespace) -> int:
    context = open_context(arguments, lenient=True)
    found = history.recent(context, verdict=arguments.verdict, name=arguments.name)
    records = [*islice(found, arguments.limit)]
    if arguments.json:
        emit_json(records)
    elif records:
        heading = "RUN", "QUEUED (UTC)", "LANE", "RESULT", "TOOK", "JOB"
        emit_for_reading(*table([heading, *map(_row, records)]), may_wrap=False)
    else:
        is_filtered = arguments.verdict or arguments.name or "lane" in context.flags
        say("No run matches." if is_filtered else "There are no runs yet.")
    return 0


def _row(record: Record) -> tuple[str, ...]:
    result = ending(record)
    if changed := source_changes(record.source):
        result += f" ({'; '.join(changed)})"
    return record.id, utc(record.queued_at), record.lane, result, span(seconds_run(record)), title(record)
