"""From an empty tree to a final record. The supervisor and whoever succeeds it finish a run the same way."""

from collections.abc import Callable
from functools import partial

from guardrun.checkout.changes import is_bound_to_its_source
from guardrun.errors import explain
from guardrun.executor.local.sources import read_again
from guardrun.host.deadline import Deadline, Overdue
from guardrun.host.folders import remove_tree
from guardrun.model import Outcome, Round
from guardrun.results.verdict import in_doubt, without_verdict
from guardrun.store.claimed import ClaimedRun
from guardrun.store.nesting import tell_outer_run

CLEAN_UP_SECONDS = 120
FINISH_SECONDS = 360


def finish(claimed: ClaimedRun, ending: Round, release_lock: Callable[[], object]) -> bool:
    """Give up the turn, and write the final record. False if the record could not be written."""
    _remove_private_tmp(claimed)
    has_run = ending.outcome is not Outcome.NOT_STARTED
    has_source = claimed.record.source or claimed.settings.exact_head  # a record may have lost it
    if has_run and has_source and not claimed.asked.is_remote:  # a far run checks its own source
        # The next run need not wait for git, unless the verdict depends on the answer.
        if not claimed.settings.exact_head:
            claimed.give_up_turn()
            release_lock()
            claimed.queue.wake_all()
        ending = _check_source(claimed, ending)
    if not has_run and not claimed.run.has_started_a_process():
        claimed.processes_counted(claimed.record.processes._replace(proven_empty=True))
    claimed.finished(ending, has_run=has_run)
    if claimed.request.inside:
        tell_outer_run(claimed.store.run(claimed.request.inside), claimed.run.id, ending)
    if is_saved := claimed.save():
        claimed.leave()
    else:  # it stays unfinished, to be finished from its journal, but holds nobody up
        claimed.note(f"The record could not be saved in {claimed.run.path}.")
        claimed.queue.step_back(claimed.run.id)
    release_lock()
    claimed.queue.wake_all()
    claimed.events.note("finished", outcome=ending.outcome, reason=ending.reason, message=ending.message)
    return is_saved


def _remove_private_tmp(claimed: ClaimedRun) -> None:
    if folder := claimed.journal.private_tmp:
        try:
            Deadline(CLEAN_UP_SECONDS, waiting_for="its removal").call_on_files(partial(remove_tree, folder))
        except (OSError, Overdue) as error:
            claimed.note(f"The temporary directory {folder} is still there: {explain(error)}.")


def _check_source(claimed: ClaimedRun, ending: Round) -> Round:
    change, source = read_again(claimed), claimed.record.source
    changed = source.changed_during_run if source else None
    if changed:
        claimed.note("Tracked files, or the git head, changed during the run.")
    if claimed.settings.exact_head and changed is not False:
        problem = "changed during the run" if changed else "could not be checked after the run"
        return without_verdict(ending, f"exact_head is set, and the source {problem}")
    if change and is_bound_to_its_source(claimed.asked, has_tests=ending.tests is not None):
        return in_doubt(ending, f"{change.cause}. {change.remedy}")
    return ending
