"""Show each test's history in your lane: its runs, failures, hangs, usual duration and last pass. Those that
have failed or hung come first."""

import argparse
from collections.abc import Sequence

from guardrun.api.tests import lane_tests
from guardrun.cli import flags
from guardrun.cli.console import emit, emit_json, say
from guardrun.cli.context import open_context
from guardrun.config import kinds, units
from guardrun.results.history import TestHistory
from guardrun.views.text import table, utc

EXAMPLE = "guardrun tests CartTest\nguardrun tests --slowest --limit 10"
SHOWN_TESTS = 50


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("pattern", metavar="PATTERN", nargs="?", help="a part of the name; * is any text")
    order = parser.add_mutually_exclusive_group()
    order.add_argument("--slowest", action="store_true", help="those that usually take longest first")
    order.add_argument("--flakiest", action="store_true", help="only flaky tests, the worst first")
    parser.add_argument(
        "--limit",
        type=flags.typed(kinds.count(1)),
        metavar="N",
        help=f"at most this many (default: {SHOWN_TESTS}, or all with --json)",
    )
    parser.add_argument(
        "--since",
        type=flags.typed(kinds.PAST_TIME),
        default=0,
        metavar="TIME",
        help="only runs that ended after this: 18:00, ISO 8601, or a duration before now",
    )
    flags.add_json(parser)
    flags.add_settings(parser)


def main(arguments: argparse.Namespace) -> int:
    context = open_context(arguments, lenient=True)
    tests = _in_order(lane_tests(context, arguments.pattern, arguments.since), arguments)
    if arguments.json:
        emit_json(tests[: arguments.limit])
    elif tests:
        shown = tests[: arguments.limit or SHOWN_TESTS]
        heading = "RUNS", "FAILED", "FLAKY", "HUNG", "USUALLY", "LAST PASS (UTC)", "TEST"
        emit(*table([heading, *map(_row, shown)]))
        if len(shown) < len(tests):
            say(f"These are {len(shown):,} of {len(tests):,} tests. Give a pattern, or raise --limit.")
    else:
        which = "a flaky test" if arguments.flakiest else "a test"
        matching = f" that matches {arguments.pattern!r}" if arguments.pattern else ""
        say(f"No report of lane {context.settings.lane} names {which}{matching}.")
    return 0


def _in_order(tests: Sequence[TestHistory], arguments: argparse.Namespace) -> list[TestHistory]:
    if arguments.slowest:
        return sorted(tests, key=lambda test: -(test.usual_seconds or 0))
    if arguments.flakiest:
        return sorted((test for test in tests if test.flaky), key=lambda test: (-test.flaky, test.runs))
    return sorted(tests, key=lambda test: -(test.failures + test.hangs))


def _row(test: TestHistory) -> tuple[str, ...]:
    numbers = (f"{number:,}" for number in (test.runs, test.failures, test.flaky, test.hangs))
    usually = "-" if test.usual_seconds is None else units.duration(test.usual_seconds)
    return *numbers, usually, utc(test.last_pass_at), test.test
