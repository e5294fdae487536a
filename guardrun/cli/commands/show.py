"""Explain one run: what ended it, what it used, and what became of its processes."""

import argparse

from guardrun.api import history
from guardrun.api.status import Observer, Unfinished
from guardrun.cli import flags
from guardrun.cli.console import emit, emit_json
from guardrun.cli.context import open_context
from guardrun.model import Record
from guardrun.store.run import Run
from guardrun.views.status import entry_json

EXAMPLE = "guardrun show last\nguardrun show last --test shippingIsFree"


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_run(parser)
    meaning = "print this test's whole failure; the last part of its name is enough"
    parser.add_argument("--test", metavar="NAME", help=meaning)
    flags.add_json(parser)
    flags.add_settings(parser)


def main(arguments: argparse.Namespace) -> int:
    context = open_context(arguments, lenient=True)
    run = history.find(context, arguments.run)
    record = run.record()
    if arguments.test is not None:
        _show_test(run, record, arguments.test, as_json=arguments.json)
        return 0
    live = None if record.outcome else Observer(context.queue).live(run, record)
    if arguments.json:
        emit_json(entry_json(Unfinished(record, live)) if live else record)
    else:
        from guardrun.views.explanation import explain_run

        emit(*explain_run(run, record, live))
    return 0


def _show_test(run: Run, record: Record, name: str, *, as_json: bool) -> None:
    from guardrun.api.tests import failures_of
    from guardrun.views.failures import whole_failure_lines

    found = failures_of(run, record, name)
    if as_json:
        emit_json([one.failure._asdict() | {"round": one.round, "traces": one.traces} for one in found])
    else:
        emit(*whole_failure_lines(found))
