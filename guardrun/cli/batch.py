"""Queue the [[job]] tables of a TOML file. The file is checked whole first, and all are queued or none."""

import argparse
from functools import cache
from pathlib import Path

from guardrun.cli import flags
from guardrun.cli.console import emit, emit_json, say
from guardrun.cli.context import Context, memory_total
from guardrun.config import kinds, layers
from guardrun.config.options import OPTIONS
from guardrun.config.resolve import Place, resolve
from guardrun.config.validation import validated
from guardrun.errors import Refusal

EXAMPLE = "guardrun batch night.toml --until 07:00"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] FILE"
    parser.add_argument("file", type=Path, metavar="FILE")
    for name in ("at", "until"):
        parser.add_argument(
            f"--{name}", type=flags.typed(kinds.TIME), metavar="TIME", help=OPTIONS[name].meaning
        )
    flags.add_json(parser)
    flags.add_all_settings(parser)


def main(arguments: argparse.Namespace) -> int:

    from guardrun.cli import requests, submission
    from guardrun.daemon.batch import read_batch
    from guardrun.daemon.control import check_reachable
    from guardrun.results.provenance import read_source
    from guardrun.store import intake
    from guardrun.supervisor.readiness import Readiness
    from guardrun.views.text import table, title

    caller = submission.capture_caller()
    context = Context(arguments, submitted=True)
    store = context.store
    check_reachable(store)
    jobs = read_batch(arguments.file, context.place.cwd)
    files_of = cache(lambda checkout: layers.from_files(checkout, context.config_file))
    source_of = cache(read_source)
    places = [Place(job.cwd, layers.find_checkout(job.cwd)) for job in jobs]
    stacks = [
        [*files_of(place.checkout), *context.given_layers, *job.layers]
        for job, place in zip(jobs, places, strict=True)
    ]
    validated(
        [layer for stack in stacks for layer in stack]
    )  # all at once, which takes one loader and not many
    planned = []
    for job, place, stack in zip(jobs, places, stacks, strict=True):
        try:
            settings, _ = resolve(validated(stack), place, memory_total, submitted=True)
            options = dict(job.options)
            for name, stricter in (("at", max), ("until", min)):
                options[name] = stricter(
                    filter(None, (options.get(name), getattr(arguments, name))), default=None
                )
            request = requests.build(job.command, place, settings, caller, options, submitted=True)
            submission.check_can_start(request, source_of(place.checkout))
        except Refusal as refusal:
            raise Refusal(f"{job.place}: {refusal}", refusal.exit_code) from None
        planned.append(request)

    ids: dict[str | None, str] = {}
    records = []
    with intake.storing(store), intake.staged_batch(store) as batch:
        for job, request in zip(jobs, planned, strict=True):
            request = request._replace(batch=batch, after=tuple(ids[name] for name in job.after))
            records.append(
                submission.store_run(context.queue, request, source_of(request.checkout), caller, {})
            )
            ids[request.name] = records[-1].id
    if arguments.json:
        emit_json(records)
    else:
        emit(*table((record.id, record.lane, title(record)) for record in records))
    if hold := Readiness(context.queue).hold(records[0].id, planned[0]):
        say(f"{records[0].id} waits for {hold}.")
    submission.wake_daemon(context)
    return 0
