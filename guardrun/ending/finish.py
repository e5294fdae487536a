"""From an empty tree to a final record, and what follows that. Every watcher finishes a run the same way."""

from collections.abc import Callable

from guardrun.ending import housekeeping
from guardrun.ending.hooks import run_hook
from guardrun.ending.retention import count_finished
from guardrun.executor.local.announcer import Announcer
from guardrun.executor.local.environment import remove_private_tmp
from guardrun.host.caller import Caller
from guardrun.model import Ending, Outcome, Record, State, Verdict, epoch
from guardrun.store import durations, hooks, known
from guardrun.store.claimed import ClaimedRun
from guardrun.store.nesting import tell_outer_run

FINISH_SECONDS = 360


def finish(claimed: ClaimedRun, ending: Ending, release_lock: Callable[[], object]) -> bool:
    """Write the final record, and give up the turn. False if the record could not be written."""
    remove_private_tmp(claimed)
    if ending.outcome is Outcome.NOT_STARTED and not claimed.run.has_started_a_process():
        claimed.processes_counted(claimed.record.processes._replace(proven_empty=True))
    claimed.finished(ending)
    if claimed.request.inside:
        tell_outer_run(claimed.store.run(claimed.request.inside), claimed.run.id, ending)
    known.note_finished(claimed.store, claimed.run, claimed.asked, claimed.record)
    if is_saved := claimed.save():
        claimed.leave()
    else:  # it stays unfinished, to be finished from its journal, but holds nobody up
        claimed.note(f"The record could not be saved in {claimed.run.path}.")
        claimed.queue.step_back(claimed.run.id)
    release_lock()
    claimed.queue.wake_all()
    claimed.events.note("finished", outcome=ending.outcome, reason=ending.reason, message=ending.message)
    return is_saved


def wind_up(
    claimed: ClaimedRun,
    caller: Caller,
    announcer: Announcer,
    deliver: Callable[[Record], str | None],
    interrupted: Callable[[], bool] = lambda: False,
) -> None:
    """Hand the record over, run this run's own hook, and say how it ended.

    The keeper does this, or the supervisor if the keeper is dead.
    """
    store, record = claimed.store, claimed.masked_record
    if record.state is State.FINISHED:
        _remember_duration(claimed)
        problems = [deliver(record)]
        if claimed.settings.on_finish:
            problems.append(run_hook(store, record, claimed.settings, caller.environment, interrupted))
        for problem in filter(None, problems):
            announcer.say(problem)
        has_old_runs = count_finished(store, [(claimed.run, record, claimed.request)])
        # Inside another run, housekeeping would be stopped with that run's job. Its keeper will see to it.
        if (has_old_runs or hooks.unclaimed(store)) and not claimed.request.inside:
            housekeeping.start(store, caller.environment, claimed.run)
        announcer.finished(record)
    announcer.flush()


def _remember_duration(claimed: ClaimedRun) -> None:
    """Only a run that reached a verdict says how long its job takes."""
    record = claimed.record
    if record.parts or record.triage:  # their rounds are not the job's usual ones
        return
    if record.verdict is not Verdict.NONE and record.started_at and record.finished_at:
        seconds = epoch(record.finished_at) - epoch(record.started_at)
        rounds = len(record.rounds) if record.rounds else 1
        durations.remember(claimed.store, claimed.request.job_key.signature, max(0, seconds) / rounds)
