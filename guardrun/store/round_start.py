"""How things stood just before a round, so that what the round writes can be told from what was there."""

import json
import os
import time
from collections.abc import Collection, Mapping
from contextlib import suppress
from math import inf
from pathlib import Path
from typing import NamedTuple

from guardrun import codec
from guardrun.host.moments import CLOCK_GRAIN
from guardrun.store import log, released
from guardrun.store.files import remove, write_file
from guardrun.store.run import Run

SETTLING_SECONDS = 2 * CLOCK_GRAIN

Signature = tuple[int, int, int]


class RoundStart(NamedTuple):
    time: float | None = None
    log_offset: int = 0
    files: tuple[tuple[int, ...], ...] = ()  # the signatures of the reports and artifacts that were there
    earliest_write: float = 0.0  # the time that the filesystem gave a file just then
    latest_write: float | None = None  # for a dead run, in whose directory others may have written since

    def written_since(self, files: Mapping[Path, os.stat_result]) -> dict[Path, os.stat_result]:
        before, latest = set(self.files), self.latest_write or inf
        return {
            path: one
            for path, one in files.items()
            if signature(one) not in before and one.st_mtime <= latest
        }


def signature(status: os.stat_result) -> Signature:
    """It leaves out the name, so that an old report is still old after a rename."""
    return status.st_ino, status.st_size, status.st_mtime_ns


def note_round_start(run: Run, existing: Collection[os.stat_result]) -> None:
    if any(abs(time.time() - status.st_mtime) < SETTLING_SECONDS for status in existing):
        time.sleep(SETTLING_SECONDS)  # or a rewrite of the same size could get the same time
    start = RoundStart(time.time(), log.end_of(run), tuple(map(signature, existing)))
    try:
        write_file(run / "existing.json", codec.line(start))
    except OSError:
        remove(run / "existing.json")
        if existing:
            raise


def round_start(run: Run) -> RoundStart:
    """Returns that of the latest round."""
    with suppress(FileNotFoundError), open(run / "existing.json", "rb") as file:
        start = codec.decode(RoundStart, released.round_start(json.load(file)))
        written_at = os.fstat(file.fileno()).st_mtime
        return start._replace(earliest_write=max(written_at, (start.time or 0) - SETTLING_SECONDS))
    return RoundStart()
