"""Explain one run: what ended it, what it used, and what became of its processes."""

import argparse

from guardrun.api.context import Context
from guardrun.api.status import Observer, Unfinished
from guardrun.api.suites import find_whole
from guardrun.cli import flags
from guardrun.cli.console import emit, emit_for_reading, emit_json
from guardrun.cli.context import open_context
from guardrun.views.status import entry_json

EXAMPLE = "guardrun show last\nguardrun show last --test shippingIsFree"


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_run(parser)
    meaning = "print this test's whole failure and output; give its tool's id, or the end of its name"
    parser.add_argument("--test", metavar="NAME", help=meaning)
    flags.add_json(parser)
    flags.add_settings(parser)


def main(arguments: argparse.Namespace) -> int:
    context = open_context(arguments, lenient=True)
    if arguments.test is not None:
        _show_test(context, arguments.run, arguments.test, as_json=arguments.json)
        return 0
    run, record = find_whole(context, arguments.run)
    live = None if record.outcome else Observer(context.queue).live(run, run.record())
    if arguments.json:
        emit_json(entry_json(Unfinished(record, live)) if live else record)
    else:
        from guardrun.views.explanation import explain_run

        emit_for_reading(*explain_run(run, record, live))
    return 0


def _show_test(context: Context, reference: str, name: str, *, as_json: bool) -> None:
    from guardrun.api.failures import failures_of
    from guardrun.views.failures import whole_failure_lines

    found = failures_of(context, reference, name)
    if as_json:
        emit_json([one.failure._asdict() | {"round": one.round, "traces": one.traces} for one in found])
    else:
        emit(*whole_failure_lines(found))
