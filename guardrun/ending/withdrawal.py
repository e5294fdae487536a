"""Cancels runs that have never had their turn. They have no job to stop, and there may be thousands."""

from collections.abc import Sequence
from contextlib import suppress

from guardrun.ending.cancellation import CANCEL_REQUESTED
from guardrun.ending.retention import count_finished
from guardrun.errors import Refusal
from guardrun.model import Processes, Record
from guardrun.store import batches
from guardrun.store.claimed import ClaimedRun
from guardrun.store.phase import Phase
from guardrun.store.queue import Queue
from guardrun.store.run import Run


def withdraw(queue: Queue, runs: Sequence[Run]) -> dict[str, Record]:
    """Returns the final records of those that were only queued. The others are left as they are."""
    open_batches, ending = batches.still_open(queue.store), CANCEL_REQUESTED.ending(started=False)

    def withdrawn(run: Run) -> Record | None:
        with suppress(Refusal, OSError):
            request = queue.request(run.id)
            if not request or request.is_of_a_later_release or request.batch in open_batches:
                return None
            if not (claim := run.claim()):
                return None
            with claim:
                claimed = ClaimedRun(queue.store, run, claim, request, run.unmasked_record())
                if claimed.phase is Phase.QUEUED:
                    claimed.processes_counted(Processes(proven_empty=True))
                    claimed.finished(ending)
                    if claimed.save():
                        claimed.leave()
                        return claimed.masked_record
        return None

    records = {record.id: record for record in map(withdrawn, runs) if record}
    if records:
        queue.wake_all()
        count_finished(
            queue.store, [(run, records[run.id], queue.request(run.id)) for run in runs if run.id in records]
        )
    return records
