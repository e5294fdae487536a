"""From an empty tree to a final record. The supervisor and whoever succeeds it finish a run the same way."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from guardrun.errors import explain
from guardrun.host.deadline import Deadline, Overdue
from guardrun.host.folders import remove_tree
from guardrun.model import Breach, Round, State, timestamp
from guardrun.results import mutation, reports, verdict
from guardrun.results.provenance import read_source
from guardrun.store.files import remove, write_file
from guardrun.store.request import MUTANT_ROUND
from guardrun.supervisor.nesting import INNER_STOP, tell_outer_run
from guardrun.supervisor.tenure import Tenure
from guardrun.words import counted

REPORT_SECONDS = 120
CLEAN_UP_SECONDS = 120
FINISH_SECONDS = 360
FAILURES_PER_ROUND = 10
_ONLY_WHILE_UNFINISHED = ("environment.json", "reserve", "pulse", "cancel", "existing.json", INNER_STOP)


def close_round(tenure: Tenure, crash_logs: Sequence[str] = (), written_by: float | None = None) -> Round:
    """Judge the round in the journal, whose processes are gone."""
    run, request, journal = tenure.run, tenure.request, tenure.journal
    try:
        findings = Deadline(REPORT_SECONDS, waiting_for="the reports to be read").call(
            lambda: reports.collect(run, request, journal.round, crash_logs, written_by)
        )
    except (Overdue, OSError, ValueError, TypeError) as error:
        findings = reports.Findings(problems=(f"the reports cannot be read: {explain(error)}",))
    if findings.stale:
        tenure.note(f"Ignored {counted(findings.stale, 'stale report')} that the job did not write.")
    for note in (*findings.notes, *(f"{problem}." for problem in findings.problems)):
        tenure.note(note)
    ending = verdict.judge_round(journal.job, journal.breach, findings, request.settings)
    ending = ending._replace(number=journal.round)
    if request.prove and journal.round == MUTANT_ROUND:
        passed_before, _ = reports.passed_and_failed(run, 1)
        passed, failed = reports.passed_and_failed(run, MUTANT_ROUND)
        ending = verdict.judge_mutant(ending, sorted((passed_before & failed) - passed), request)
    if request.has_rounds:
        brief = ending._replace(failures=ending.failures[:FAILURES_PER_ROUND])
        tenure.amend(rounds=(*(tenure.record.rounds or ()), brief))
    tenure.events.note("round_ended", round=ending.number, verdict=ending.verdict, exit_code=ending.exit_code)
    return ending


def restore_patched_files(tenure: Tenure) -> list[str]:
    try:
        problems = mutation.restore(tenure.run, tenure.request.checkout)
    except (OSError, ValueError, KeyError, TypeError) as error:
        problems = [f"the patch was not taken back ({explain(error)}); see {tenure.run / 'mutation'}"]
    for problem in problems:
        tenure.note(f"{problem}.")
    return problems


def finish(
    tenure: Tenure, rounds: Sequence[Round], breach: Breach | None, release_lock: Callable[[], object]
) -> bool:
    """Write the final record, then give up the turn. False if the record could not be written."""
    restore_patched_files(tenure)
    _remove_temporary_folders(tenure)
    ending = _check_source(tenure, verdict.conclude(rounds, breach, tenure.request), bool(rounds))
    if tenure.record.pids.job is None and not rounds and not (tenure.run / "ledger").exists():
        tenure.amend(processes=tenure.record.processes._replace(proven_empty=True))
    tenure.amend(
        state=State.FINISHED,
        outcome=ending.outcome,
        reason=ending.reason,
        verdict=ending.verdict,
        exit_code=int(ending.exit_code),
        message=ending.message,
        job=ending.job,
        tests=ending.tests,
        failures=ending.failures,
        started_at=tenure.journal.started_at if rounds else None,
        finished_at=timestamp(),
    )
    if tenure.request.inside:
        tell_outer_run(tenure.store.run(tenure.request.inside), tenure.run.id, ending)
    if tenure.settings.on_finish:
        with suppress(OSError):
            write_file(tenure.store / "hooks" / tenure.run.id, b"")
    if is_saved := tenure.save():
        leave(tenure)
    else:  # it stays unfinished, to be finished from its journal, but holds nobody up
        tenure.note(f"The record could not be saved in {tenure.run.path}.")
        tenure.queue.step_back(tenure.run.id)
    release_lock()
    tenure.queue.ring_all()
    tenure.events.note("finished", outcome=ending.outcome, reason=ending.reason, message=ending.message)
    return is_saved


def leave(tenure: Tenure) -> None:
    remove(*(tenure.run / name for name in _ONLY_WHILE_UNFINISHED))
    tenure.queue.leave(tenure.run.id)


def _remove_temporary_folders(tenure: Tenure) -> None:
    for folder in (tenure.journal.private_tmp, tenure.run / "scratch"):
        if folder is None or not folder.exists():
            continue
        try:
            Deadline(CLEAN_UP_SECONDS, waiting_for="its removal").call(partial(remove_tree, folder))
        except (OSError, Overdue) as error:
            tenure.note(f"The temporary directory {folder} is still there: {explain(error)}.")


def _check_source(tenure: Tenure, ending: Round, has_run: bool) -> Round:
    before = tenure.record.source
    if not has_run or before is None:
        return ending
    after = read_source(tenure.request.checkout)
    changed = after.fingerprint != before.fingerprint if after else None
    tenure.amend(source=before._replace(changed_during_run=changed))
    if changed:
        tenure.note("Tracked files, or the git head, changed during the run.")
    if tenure.settings.exact_head and changed is not False:
        problem = "changed during the run" if changed else "could not be checked after the run"
        return verdict.without_verdict(ending, f"exact_head is set, and the source {problem}")
    return ending
