"""A run's readings over time, for the report's charts."""

import json
from contextlib import suppress
from typing import NamedTuple

from guardrun.store.run import Run

SHORTEST_GAP = 1.0
POINTS_PER_E_FOLD = 150  # the gap grows with the run's age, so that twelve hours make a thousand lines


class Sample(NamedTuple):
    at: float
    memory: int | None  # the highest since the sample before
    disk_free: int | None  # the lowest, on the filesystem that is nearest to its floor
    disk_floor: int | None


class SampleWriter:
    def __init__(self, run: Run) -> None:
        self._path = run / "samples"
        self._first: float | None = None
        self._written_at = 0.0
        self._pending: Sample | None = None

    def add(self, sample: Sample) -> None:
        if earlier := self._pending:
            memories = [value for value in (sample.memory, earlier.memory) if value is not None]
            frees = [value for value in (sample.disk_free, earlier.disk_free) if value is not None]
            sample = sample._replace(memory=max(memories, default=None), disk_free=min(frees, default=None))
        self._pending = sample
        self._first = self._first or sample.at
        if sample.at - self._written_at >= max(SHORTEST_GAP, (sample.at - self._first) / POINTS_PER_E_FOLD):
            self.flush()

    def flush(self) -> None:
        if sample := self._pending:
            self._pending, self._written_at = None, sample.at
            with suppress(OSError), open(self._path, "a") as file:
                file.write(json.dumps([round(sample.at, 2), *sample[1:]]) + "\n")


def read_samples(run: Run, most: int) -> list[Sample]:
    """At most about `most`, evenly spread, with the last among them."""
    samples = []
    with suppress(OSError):
        lines = (run / "samples").read_bytes().splitlines()
        for line in lines[:: -(len(lines) // most + 1)][::-1]:
            with suppress(ValueError):
                match json.loads(line):
                    case [float(at), int() | None as memory, int() | None as free, int() | None as floor]:
                        samples.append(Sample(at, memory, free, floor))
    return samples
