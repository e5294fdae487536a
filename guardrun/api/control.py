"""Acts on runs from outside: cancels, pauses, resumes, dumps and recovers them."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from guardrun.api import follow, history
from guardrun.api.context import Context
from guardrun.ending import housekeeping
from guardrun.errors import Refusal
from guardrun.host.deadline import Deadline
from guardrun.host.reaper import reaper
from guardrun.host.tree import Tree
from guardrun.model import Record
from guardrun.scheduler.reading import Reading
from guardrun.store import batches, holds, hooks, presence
from guardrun.store.accepting import storing
from guardrun.store.ledger import Ledger
from guardrun.store.run import Run

STOP_SLACK_SECONDS = 60


def runs_to_cancel(context: Context, references: Sequence[str]) -> list[Run]:
    """Another lane's run is refused. A batch is one thing, in however many lanes its runs are."""
    lane, runs = context.settings.lane, []
    for reference in references:
        if batches.runs_of(context.store, reference):
            runs += history.find_all(context, [reference])
            continue
        run = history.find(context, reference)
        if (owner := _lane_of(context, run)) != lane:
            raise Refusal(
                f"Run {run.id} belongs to lane {owner}, and this is lane {lane}. "
                f"If it is yours, add --lane {owner}."
            )
        runs.append(run)
    return runs


def unfinished_runs(context: Context) -> list[Run]:
    """Those of the context's own lane."""
    runs = []
    for run in map(context.store.run, context.queue.active()):
        with suppress(Refusal):
            if _lane_of(context, run) == context.settings.lane:
                runs.append(run)
    return runs


def _lane_of(context: Context, run: Run) -> str:
    ticket = context.queue.ticket(run.id)
    return ticket.lane if ticket else run.record().lane


def cancel(context: Context, runs: Sequence[Run]) -> list[Record]:
    """Return their final records, once their processes are gone and their lock is free."""
    from guardrun.ending.withdrawal import withdraw

    queue = context.queue
    for run in runs:
        request = queue.request(run.id)
        is_unknown = not request or request.is_of_a_later_release
        if is_unknown and queue.is_active(run.id) and not run.is_alive() and (release := run.later_release()):
            raise Refusal(f"Run {run.id} was queued by guardrun {release}. Cancel it with that, or upgrade.")
    # From the back, so that stopping one run does not let the next one start.
    unfinished = [
        run
        for run in sorted(runs, key=lambda run: run.id, reverse=True)
        if queue.is_active(run.id) or queue.restore(run)
    ]
    for run in set(runs).difference(unfinished):
        _stop_again_if_unconfirmed(context, run)
    withdrawn = withdraw(queue, unfinished)
    unfinished = [run for run in unfinished if run.id not in withdrawn]
    for run in unfinished:
        run.ask_to_cancel()
        queue.wake(run.id)
    if withdrawn and hooks.unclaimed(context.store):
        housekeeping.start(context.store, context.environment, context.store.run(min(withdrawn)))

    grace = max(
        (request.settings.grace for run in unfinished if (request := queue.request(run.id))), default=0
    )
    *_, pending = follow.until_over(
        context, [run for run in runs if run.id not in withdrawn], grace + STOP_SLACK_SECONDS
    )
    if pending:
        run_id = pending[0].id
        raise Refusal(f"Run {run_id} is asked to stop, but has not yet. See `guardrun show {run_id}`.")
    records = []
    for run in runs:
        try:
            records.append(withdrawn.get(run.id) or run.record())
        except Refusal as problem:
            context.remark(str(problem))
    return records


def _stop_again_if_unconfirmed(context: Context, run: Run) -> None:
    """A remote run can be finished here, and still be running there."""
    try:
        remote = run.record().remote
    except Refusal:
        return
    if remote is None or remote.stop_confirmed is not False or not (claim := run.claim()):
        return
    from guardrun.ending import recovery

    with claim:
        claimed = recovery.resume(context.store, run, claim)
        claimed.environment = context.environment
        if claimed.journal.far_key:
            recovery.stop_far_side(claimed)
            claimed.save()


def reap(context: Context) -> list[Record]:
    """Recover every run whose watchers have died, and end those that can no longer start."""
    store, queue = context.store, context.queue
    reading = Reading(queue)
    runs = map(store.run, sorted({*queue.active(), *queue.watched()}))
    due = [run for run in runs if not run.is_alive() and housekeeping.due_to_end(run, reading)]
    if due or hooks.unclaimed(store):
        child = housekeeping.start_and_keep(store, context.environment)
        graces = sum(request.settings.grace for run in due if (request := queue.request(run.id)))
        deadline = Deadline(graces + follow.SLACK_SECONDS, waiting_for="the recovery")
        deadline.holds_in_time(lambda: reaper.poll(child))
    pending = [run for run in due if not queue.is_over(run)]
    for run in pending:
        context.remark(f"Run {run.id} is not recovered yet. See `guardrun show {run.id}`.")
    records = []
    for run in due:
        with suppress(Refusal):
            if (record := run.record()).outcome:
                records.append(record)
    return records


def end_kept_daemons(context: Context) -> int:
    from guardrun.executor.local.build_daemon import end_idle_daemons

    return end_idle_daemons(context.store)


def pause(context: Context, *, all_lanes: bool) -> list[str]:
    """Returns the lanes that are paused now."""
    with storing(context.store):
        holds.pause(context.store, holds.ALL_LANES if all_lanes else context.settings.lane)
    context.queue.wake_all()
    return holds.paused(context.store)


def resume(context: Context, *, all_lanes: bool) -> list[str]:
    """Returns the lanes that are still paused."""
    store, queue = context.store, context.queue
    holds.resume(store, holds.ALL_LANES if all_lanes else context.settings.lane)
    queue.wake_all()
    if not presence.is_running(store) and set(queue.active()).difference(queue.watched()):
        context.remark("No daemon is running. `guardrun daemon start` starts the queued runs.")
    return holds.paused(store)


def dump(run: Run) -> Path:
    """Save the run's process tree and threads, and return their folder. The run goes on."""
    from guardrun.executor.local.dumps import save_dump

    record, ledger = run.record(), Ledger(run)
    if record.remote and record.remote.run_id and not record.outcome:
        where = record.remote.host or record.remote.target
        remedy = f"Use `guardrun dump {record.remote.run_id}` there"
        if record.remote.job_id:
            remedy = "A Slurm job is only dumped when it is stopped for a hang"
        raise Refusal(f"Run {run.id} is on {where}. {remedy}.")
    if record.outcome or not (processes := Tree(ledger.record, ledger.read()).walk()):
        raise Refusal(
            f"Run {run.id} is {record.state}, and has no process that can be seen from here. "
            f"See `guardrun show {run.id}`."
        )
    return save_dump(run, processes, "asked")
