"""Finishes a run whose supervisor cannot: for its keeper, or for anybody once both are dead."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from guardrun.config.settings import Settings
from guardrun.ending.finish import finish
from guardrun.ending.retention import count_finished
from guardrun.errors import Refusal
from guardrun.executor.local.observing import Witness
from guardrun.executor.local.rounds import Rounds
from guardrun.executor.local.stop import LISTED_PROCESSES, longest_stop, stop_signal, stop_tree, tally
from guardrun.experiments.steps import Step
from guardrun.host.cgroup import JobCgroup
from guardrun.host.identity import boot_id
from guardrun.host.survey import carrying
from guardrun.host.tree import Tree
from guardrun.model import Breach, Ending, ProcessName, Reason, Record, epoch
from guardrun.store import accepting, batches
from guardrun.store.claimed import ClaimedRun
from guardrun.store.events import Events
from guardrun.store.files import Claim
from guardrun.store.ledger import Ledger
from guardrun.store.phase import Answer, Event, Phase
from guardrun.store.queue import Queue
from guardrun.store.request import Request
from guardrun.store.run import Damaged, Missing, Run
from guardrun.store.state import Store


def lost(cause: str) -> Breach:
    return Breach(Reason.SUPERVISOR_LOST, cause, "Run it again")


def take_over(
    claimed: ClaimedRun,
    tree: Tree,
    why: Breach,
    release_lock: Callable[[], object] = lambda: None,
    in_a_hurry: Callable[[], bool] = lambda: False,
) -> None:
    """Stop what is left of the job, and finish from the journal. `why` counts only if that has no ending."""
    journal, settings = claimed.journal, claimed.settings
    claimed.events.note("taken_over", cause=why.cause)
    has_exited = journal.job.status is not None and journal.breach is None
    if not has_exited:
        claimed.stop_begins()
    stopped = stop_tree(tree, stop_signal(settings), settings.grace, linger=has_exited, in_a_hurry=in_a_hurry)
    entries = Ledger(claimed.run).read()
    unknown = [ProcessName(identity.pid, name) for identity, name in entries.items() if identity.is_foreign]
    processes = tally(claimed.record.processes, stopped, after_own_exit=has_exited)
    was_another_boot = bool(entries) and all(identity.boot_id != boot_id() for identity in entries)
    processes = processes._replace(
        recorded=max(processes.recorded, len({(identity.pid, identity.start_ticks) for identity in entries})),
        remaining=(*processes.remaining, *unknown)[:LISTED_PROCESSES],
        proven_empty=was_another_boot or (processes.proven_empty and not unknown),
    )
    claimed.processes_counted(processes)
    if unknown:
        claimed.note("Its processes are in another PID namespace, so they were neither seen nor signalled.")
    if entries and not processes.proven_empty:
        _note_lookalikes(claimed)

    if claimed.record.remote and (journal.far_key or journal.round):
        stop_far_side(claimed)
        finish(claimed, why.ending(started=True), release_lock)
        return
    try:
        ending = _judged(claimed, why, has_exited=has_exited)
    except Exception:
        # Each further attempt might fail in the same way, and every other run waits for this one.
        claimed.events.failure("not_judged")
        claimed.note(f"Its results could not be judged: see {claimed.run.events_file}.")
        ending = None
    finish(claimed, ending or why.ending(started=journal.round > 0), release_lock)


def _judged(claimed: ClaimedRun, why: Breach, *, has_exited: bool) -> Ending | None:
    """None if its request is lost, or an earlier round, since the last must not stand for the whole."""
    journal = claimed.journal
    if claimed.is_request_lost or journal.round > len(claimed.record.rounds or ()) + 1:
        return None
    rounds = Rounds(claimed)
    if journal.round > len(rounds.played):
        if not has_exited:
            claimed.stopped_by(journal.breach or why)
        written_by = journal.job_ended_at and journal.job_ended_at + longest_stop(claimed.settings)
        if written_by and journal.released_at:
            written_by = min(written_by, journal.released_at)
        rounds.close_round(rounds.next_step() or Step(journal.role), Witness(latest_write=written_by))
    cut_short_by = why if rounds.has_begun else journal.breach or why
    return rounds.conclude(cut_short_by if rounds.next_step() else None)


def stop_far_side(claimed: ClaimedRun) -> None:
    """Cancel a remote run by its key, and put in the record whether its stop was confirmed."""
    from guardrun.executor.remote.stopping import stop_far_run

    key, asked = claimed.journal.far_key, claimed.asked
    is_confirmed = False
    if key and asked.is_remote:  # or else the journal or the request is damaged
        is_confirmed = stop_far_run(asked.settings, claimed.environment, key)
    claimed.far_stop_settled(is_confirmed=is_confirmed)


def _note_lookalikes(claimed: ClaimedRun) -> None:
    suspects = [process for process, value in carrying("GUARDRUN_RUN_ID") if value == claimed.run.id]
    if suspects:
        names = ", ".join(f"{process.pid} ({process.name})" for process in suspects[:LISTED_PROCESSES])
        claimed.note(f"Left alone, since they were never recorded, though they carry this run's id: {names}.")


def settle(store: Store, run: Run, unstarted_because: Breach | None = None) -> Record | None:
    """Finish a run that nobody watches. A submitted one that is fit to wait is finished only for a reason.

    Returns the final record, if this call wrote it.
    """
    queue = Queue(store)
    if run.later_release():
        return None
    try:
        claim = run.claim()
    except FileNotFoundError:  # its directory has been deleted
        queue.leave(run.id)
        return None
    if claim is None:
        return None
    with claim:
        try:
            claimed = resume(store, run, claim)
        except Missing:
            accepting.discard(store, run)
            return None
        except Damaged as damaged:
            _give_up_on(store, run, damaged)
            return None
        answer = claimed.answer_to(Event.CANCELLED if unstarted_because else Event.WATCHERS_GONE)
        if answer is Answer.LEAVE:
            claimed.leave()
            return None
        if answer is Answer.REQUEUE:
            queue.step_back(run.id)
            return None
        why = claimed.journal.breach
        if claimed.phase is not Phase.ADMITTED:
            why = why or unstarted_because
        take_over(claimed, _recorded_tree(claimed), why or _how_it_was_lost(claimed))
    queue.wake_all()
    count_finished(store, [(run, claimed.record, queue.request(run.id))])
    return claimed.masked_record


def resume(store: Store, run: Run, claim: Claim) -> ClaimedRun:
    """Read a claimed run. Of one that has started, either the record or the request is enough."""
    request = record = None
    with suppress(Refusal):
        request = run.request()
    journal = run.journal()
    has_begun = (journal and journal.admitted) or run.has_started_a_process()
    try:
        record = run.unmasked_record()
    except Refusal:
        if not has_begun:
            raise
    if request and batches.is_abandoned(store, request):
        raise Missing("Its batch was never queued whole.")
    is_request_lost = request is None
    request = request or _request_like(record, store)
    claimed = ClaimedRun(store, run, claim, request, record or request.first_record(run.id))
    if record is None:
        claimed.note("The record was damaged, and has been rebuilt from the journal.")
    if is_request_lost:
        claimed.is_request_lost = True
        claimed.stopped_by(lost(f"{run.request_file} is damaged"))
    return claimed


def _request_like(record: Record | None, store: Store) -> Request:
    lane, cwd = (record.lane, Path(record.cwd)) if record else ("default", Path("/"))
    return Request(
        command=record.command if record else (),
        cwd=cwd,
        checkout=cwd,
        settings=Settings(lane=lane, state_dir=store.path),
        queued_at=epoch(record.queued_at) if record else 0,
    )


def _recorded_tree(claimed: ClaimedRun) -> Tree:
    ledger = Ledger(claimed.run)
    entries = ledger.read()
    is_here = any(identity.boot_id == boot_id() and not identity.is_foreign for identity in entries)
    cgroup = claimed.journal.job_cgroup
    is_its_own = cgroup is not None and cgroup.parent.name.startswith(f"guardrun-{claimed.run.id}-")
    return Tree(ledger.record, entries, JobCgroup(cgroup) if cgroup and is_here and is_its_own else None)


def _how_it_was_lost(claimed: ClaimedRun) -> Breach:
    status = claimed.run.live_status()
    if status and status.watcher.boot_id != boot_id():
        return lost("the machine was restarted")
    return lost("guardrun's keeper and supervisor both died")


def _give_up_on(store: Store, run: Run, damaged: Damaged) -> None:
    run.forget_environment()
    run.remove_working_files()
    Queue(store).leave(run.id)
    Events(store.events_file).note("set_aside", run=run.id, problem=str(damaged))
