"""Says how far a run has come, and how it ended."""

import time
from contextlib import suppress

from guardrun.errors import Refusal
from guardrun.executor.remote.messages import PIECE_BYTES, FarProgress, FarResult, Readings
from guardrun.far.engine import Standing
from guardrun.model import Outcome, Record, epoch
from guardrun.store import log
from guardrun.store.run import LiveStatus, Run


def progress_of(standing: Standing, cursor: int) -> tuple[FarProgress, bytes]:
    """`standing` was taken first, so a run that is over has no output still to come."""
    progress = FarProgress(
        cursor, standing.is_over, standing.host, None, standing.job_id, standing.waiting_for
    )
    if (run := standing.run) is None:
        return progress, b""
    offset, output = _output(run, cursor)
    journal, status = run.journal(), None if standing.is_over else run.live_status()
    progress = progress._replace(
        offset=offset,
        is_over=standing.is_over and (not output or offset + len(output) >= log.end_of(run)),
        run_id=run.id,
        waiting_for=status.waiting_for if status else None,
        readings=_readings(status) if status else None,
        tests=run.tests_so_far(),
    )
    if journal and journal.started_at and journal.round:
        progress = progress._replace(seconds_since_start=time.time() - epoch(journal.started_at))
    return progress, output


def _output(run: Run, cursor: int) -> tuple[int, bytes]:
    """The next stretch that has no gap, and where it begins."""
    start, output = cursor, b""
    for offset, piece in log.read(run, cursor):
        if not output:
            start = offset
        if offset != start + len(output) or len(output) >= PIECE_BYTES:
            break
        output += piece
    return start, output


def _readings(status: LiveStatus) -> Readings | None:
    if status.memory is None or status.ends_at is None:
        return None
    now = time.time()
    quiet = None if status.output_at is None else now - status.output_at
    return Readings(status.memory, status.cpu_share or 0, quiet, status.ends_at - now)


def final_record(run: Run | None) -> Record | None:
    with suppress(Refusal):
        if run and (record := run.record()).outcome:
            return record
    return None


def result_of(standing: Standing) -> FarResult:
    if (record := final_record(standing.run)) is None:
        return FarResult(None, standing.interruption, standing.may_have_run, standing.is_known_gone)
    has_run = record.outcome is not Outcome.NOT_STARTED
    return FarResult(record, standing.interruption, has_run, stop_confirmed=not record.processes.remaining)
