"""Wait for runs, and exit with the first non-zero code among them. Leaving costs the runs nothing."""

import argparse
import time
from collections.abc import Iterator

from guardrun.api import follow, history
from guardrun.api.context import Context
from guardrun.api.status import Live, Observer
from guardrun.cli import flags
from guardrun.cli.console import emit_json
from guardrun.cli.context import open_context
from guardrun.model import Exit, Record, WaitKind
from guardrun.store.run import Run
from guardrun.views.announcer import StderrAnnouncer
from guardrun.views.failures import latest_line
from guardrun.views.progress import expected_to_remain, progress_bar, waiting_in_brief
from guardrun.views.status import activity, failures_so_far
from guardrun.words import shortened

EXAMPLE = "guardrun wait --for 9m"
REFRESH_SECONDS = 1


def configure(parser: argparse.ArgumentParser) -> None:
    meaning = f"{flags.RUN_MEANING} (the default); or a batch's id"
    parser.add_argument("runs", metavar="RUN", nargs="*", default=["last"], help=meaning)
    flags.add_for(parser)
    parser.add_argument("--brief", action="store_true", help="sum each run up as `run --brief` does")
    flags.add_json(parser)
    flags.add_settings(parser)


def main(arguments: argparse.Namespace) -> int:
    context = open_context(arguments, lenient=True)
    references = history.with_whole_batches(context, arguments.runs)
    runs = history.find_all(context, references)
    for run in runs:
        run.record()  # refuses one that is damaged
    follow.refuse_deadlock(context, runs)
    announcer = StderrAnnouncer()
    told_at = time.monotonic()
    try:
        for pending in follow.until_over(context, runs, arguments.seconds):
            if pending and time.monotonic() - told_at >= REFRESH_SECONDS:
                told_at = time.monotonic()
                _show_progress(announcer, context, pending[0])
    finally:
        announcer.end_progress()
        announcer.flush()

    wholes, observer = [(run, run.record()) for run in runs], Observer(context.queue)
    if arguments.json:
        emit_json([record for _, record in wholes])
    if any(record.shard for _, record in wholes):
        from guardrun.api.suites import all_wholes

        wholes = all_wholes(context, references)
    records = [record for _, record in wholes]
    for run, record in wholes:
        if record.outcome and arguments.brief:
            _sum_up(announcer, run, record)
        elif record.outcome:
            announcer.finished(record)
        else:
            for line in _parting_lines(run, run.record(), observer.live(run, run.record())):
                announcer.say(line)
        announcer.flush()
    if any(record.outcome is None for record in records):
        return Exit.STILL_RUNNING
    if_none_failed = Exit.NO_EVIDENCE if history.missing_members(context, references) else Exit.OK
    return next((record.exit_code for record in records if record.exit_code), if_none_failed)


def _sum_up(announcer: StderrAnnouncer, run: Run, record: Record) -> None:
    from guardrun.views.brief import clues_of, summary_lines

    for line in summary_lines(record, clues_of(run, record)):
        announcer.say(line)


def _show_progress(announcer: StderrAnnouncer, context: Context, run: Run) -> None:
    if (record := run.record()).outcome:
        return
    live = Observer(context.queue).live(run, record)
    wait, doing = live.waiting, activity(record, live)
    bar = progress_bar(record, live)
    line = " ".join(filter(None, (bar, run.id, waiting_in_brief(wait) if wait else doing)))
    # A running job's readings change all the time, and are no news.
    news = run.id, record.state, wait and (wait.kind, wait.place), len(live.failures)
    announcer.progress(f"{run.id} {doing}.", line, news=news)


def _parting_lines(run: Run, record: Record, live: Live) -> Iterator[str]:
    """For a run that is unfinished when the time is up."""
    if live.waiting and live.waiting.kind is WaitKind.DAEMON:
        yield f"{run.id} is still queued, and nothing will start it: it {activity(record, live)}."
    elif live.waiting and live.waiting.kind is WaitKind.RECOVERY and not live.watched:
        yield f"{run.id} is not finished: it {activity(record, live)}."
    else:
        yield f"{run.id} goes on: it {activity(record, live)}."
    yield from failures_so_far(live)
    if record.started_at is None and (expected := expected_to_remain(record, live.expected_seconds)):
        yield f"It is {expected}."
    if said := latest_line(run):
        yield f"Its last output: {shortened(said, 200)}"
