"""A run's ticket: what the order of the queue depends on."""

from typing import NamedTuple

from guardrun.host.moments import Moment
from guardrun.store.request import Request

SLOT_LINE = "slots"


class Ticket(NamedTuple):
    """A small part of a request, kept in the run's marker so that a long queue is cheap to sort."""

    lane: str
    line: str | None  # what it stands in line for: a lock file's path, `SLOT_LINE`, or nothing
    slots: int
    priority: str
    patience: float
    queued: Moment
    at: float | None
    submitted: bool
    job_signature: str
    rounds: int

    @classmethod
    def of(cls, request: Request, queued: Moment) -> "Ticket":
        settings = request.settings
        line = None
        if request.slots:
            line = SLOT_LINE
        elif request.is_heavy:
            line = str(settings.lock_file)
        return cls(
            lane=settings.lane,
            line=line,
            slots=request.slots,
            priority=settings.priority,
            patience=settings.patience,
            queued=queued,
            at=request.at,
            submitted=request.submitted,
            job_signature=request.job_key.signature,
            rounds=request.experiment.rounds,
        )

    @property
    def patience_key(self) -> str:
        return f"{self.priority} {self.line}"

    def seconds_waited(self, now: Moment) -> float:
        """The time before its `--at` is not waiting, so until then this is below zero."""
        since_queued = now.seconds_since(self.queued)
        return since_queued if self.at is None else min(since_queued, now.wall - self.at)
