"""Queue a command with this directory, environment, umask and settings, and print its id. The daemon is
started if none is running."""

import argparse

from guardrun import codec
from guardrun.api.context import Context
from guardrun.api.requests import Draft
from guardrun.api.status import Observer
from guardrun.checkout.changes import is_bound_to_its_source
from guardrun.cli import flags
from guardrun.cli.console import emit, emit_json, say
from guardrun.cli.context import open_context
from guardrun.host import caller
from guardrun.model import Record
from guardrun.scheduler.wording import describe

EXAMPLE = 'id=$(guardrun submit --key nightly -- scripts/test.bash)\nguardrun wait "$id" --for 9m'


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_json(parser)
    flags.add_job(parser, submitted=True)


def main(arguments: argparse.Namespace) -> int:
    context = open_context(arguments, submitted=True)
    draft = Draft(flags.typed_command(arguments), flags.typed_options(arguments))
    return submit_and_print(context, draft, as_json=arguments.json)


def submit_and_print(context: Context, draft: Draft, *, as_json: bool) -> int:
    from guardrun.api.submit import submit

    if draft.options.shards:
        return _submit_shards(context, draft, as_json=as_json)
    record, is_existing = submit(context, caller.capture(), draft)
    if as_json:
        emit_json({**codec.plain(record), "existing": is_existing})
    else:
        emit(record.id)
    if not is_existing:
        for note in record.notes:
            say(note)
        say_what_it_waits_for(context, record)
    elif record.key is not None and record.key == draft.options.key:
        named = f"an existing run, {record.id}, which is {record.state}"
        say(f"Key {record.key!r} names {named}. Nothing new was queued.")
    else:
        how_far = f"verdict={record.verdict}" if record.outcome else record.state
        say(f"Run {record.id} ({how_far}) is of the same job, files and settings. Nothing new was queued.")
    return 0


def _submit_shards(context: Context, draft: Draft, *, as_json: bool) -> int:
    from guardrun.api.shards import submit_shards

    records, is_existing = submit_shards(context, caller.capture(), draft)
    if as_json:
        emit_json(records)
    else:
        emit(str(records[0].batch))
    if is_existing:
        say(f"Key {draft.options.key!r} names an existing batch. Nothing new was queued.")
    else:
        say_what_it_waits_for(context, records[0])
    return 0


def say_what_it_waits_for(context: Context, record: Record) -> None:
    if wait := Observer(context.queue).wait_of_queued(record.id):
        request = context.queue.request(record.id)
        is_bound = (
            request
            and record.source
            and not request.snapshot
            and is_bound_to_its_source(request, has_tests=False)
        )
        advice = " If you go on editing, it gives no verdict: use --snapshot for that." if is_bound else ""
        say(f"{record.id} waits for {describe(wait)}.{advice}")
