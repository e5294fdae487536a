"""Say which failures of RUN are new beside those of BASE, and which are fixed. It exits 1 if one is new, and
65 if either run has no verdict or no tests."""

import argparse

from guardrun.cli import flags
from guardrun.cli.console import emit, emit_json
from guardrun.cli.context import open_context
from guardrun.model import Exit

EXAMPLE = "guardrun compare nightly last"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("base", metavar="BASE", help=flags.RUN_MEANING)
    flags.add_run(parser)
    flags.add_json(parser)
    flags.add_settings(parser)


def main(arguments: argparse.Namespace) -> int:
    from guardrun.api.tests import compare_runs
    from guardrun.results.comparison import SHOWN_TESTS, lists_of, rate_lines, sentence
    from guardrun.words import plain

    comparison = compare_runs(open_context(arguments, lenient=True), arguments.base, arguments.run)
    if arguments.json:
        emit_json(comparison)
    else:
        lines = []
        for heading, tests in lists_of(comparison).items():
            lines += [f"{heading} ({len(tests):,})", *(f"  {test}" for test in tests[:SHOWN_TESTS])]
            if len(tests) > SHOWN_TESTS:
                lines.append("  … and more, which --json has")
        emit(*map(plain, [*lines, *rate_lines(comparison), sentence(comparison)]))
    return Exit.FAILED if comparison.new else Exit.OK
