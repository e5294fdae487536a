"""Judge JUnit or kompile XML from anywhere, such as CI's, as a run's own reports would be judged.
Exits 0 for a pass, 1 for a failure, and 65 if the reports support neither."""

import argparse

from guardrun.api.count import count
from guardrun.cli import flags
from guardrun.cli.console import emit_for_reading, emit_json
from guardrun.cli.context import open_context
from guardrun.model import lists_every_failure

EXAMPLE = "guardrun count ci/results.xml\nguardrun count --expect-tests 900 artifacts/"


def configure(parser: argparse.ArgumentParser) -> None:
    meaning = "a report, a folder of them, a pattern, or !PATTERN to leave files out"
    parser.add_argument("files", metavar="FILE", nargs="+", help=meaning)
    flags.add_json(parser)
    flags.add_settings(parser, ("expect_tests", "fail_on_flaky", "repeated_rows"))


def main(arguments: argparse.Namespace) -> int:
    from guardrun.views.failures import lines_of_failures
    from guardrun.views.text import counts
    from guardrun.words import plain

    found = count(open_context(arguments), arguments.files)
    if arguments.json:
        emit_json(found)
        return found.exit_code
    are_all = lists_every_failure(found.tests, found.failures)
    lines = lines_of_failures([(None, failure) for failure in found.failures], are_all=are_all)
    if found.message:
        lines.append(found.message)
    lines.append(f"verdict={found.verdict}" + (f" ({counts(found.tests)})" if found.tests else ""))
    emit_for_reading(*map(plain, lines))
    return found.exit_code
