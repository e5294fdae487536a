"""What a run was asked to do. It is stored once, and never changes."""

from pathlib import Path
from typing import NamedTuple

from guardrun.config.settings import Settings
from guardrun.model import SCHEMA, Record, State, timestamp

PROOF_ROUNDS = 3
MUTANT_ROUND = 2


class Request(NamedTuple):
    """Times are seconds since the epoch."""

    command: tuple[str, ...]
    cwd: Path
    checkout: Path
    settings: Settings
    queued_at: float
    umask: int = 0o022
    temp_dir: str | None = None
    name: str | None = None
    submitted: bool = False
    nested: bool = False  # it has the turn already
    inside: str | None = None  # the run whose job started it
    fresh: bool = False
    repeat: int | None = None
    spinners: int = 0
    keep_going: bool = False
    prove: bool = False
    expect_fail: str | None = None
    key: str | None = None
    after: tuple[str, ...] = ()
    at: float | None = None
    until: float | None = None
    batch: str | None = None

    @property
    def is_heavy(self) -> bool:
        return self.settings.lock and not self.nested

    @property
    def has_rounds(self) -> bool:
        return self.prove or self.repeat is not None

    @property
    def rounds(self) -> int:
        return PROOF_ROUNDS if self.prove else self.repeat or 1

    @property
    def expires_at(self) -> float:
        """When the run stops waiting. The time before its `--at` is not waiting."""
        patience = max(self.queued_at, self.at or 0) + self.settings.queue_timeout
        return min(patience, self.until or patience)

    def first_record(self, run_id: str) -> Record:
        return Record(
            schema=SCHEMA,
            id=run_id,
            lane=self.settings.lane,
            name=self.name,
            command=self.command,
            cwd=str(self.cwd),
            state=State.QUEUED,
            queued_at=timestamp(self.queued_at),
            rounds=() if self.has_rounds else None,
            prove=self.prove,
            heavy=self.is_heavy,
            submitted=self.submitted,
            nested=self.nested,
            key=self.key,
            memory_limit=self.settings.memory,
        )
