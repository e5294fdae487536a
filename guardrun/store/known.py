"""The finished runs of each command in each checkout, so that `guardrun verdict` need open no other."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from guardrun.config.variables import fingerprint_of
from guardrun.model import Record, Verdict, epoch
from guardrun.store.files import remove_older_than, write_all
from guardrun.store.request import JobKey, Request
from guardrun.store.run import Run
from guardrun.store.source_history import read_history
from guardrun.store.state import Store

LARGEST_FILE = 1 << 20  # the one before it is kept too
FORGOTTEN_AFTER = 90 * 86400


class PastRun(NamedTuple):
    run: str
    verdict: str
    began: float
    ended: float
    files: str  # the key of those that it has tested. Empty if its verdict is not that of the whole job.
    outputs: Sequence[str]
    environment: str | None


def _file(store: Store, checkout: Path, job: JobKey) -> Path:
    return store / "known" / fingerprint_of(str(checkout), job.suite.signature)


def note_finished(store: Store, run: Run, request: Request, record: Record) -> None:
    if not record.started_at or not record.finished_at:
        return
    history = read_history(run)
    state = history and (history.accepted if request.snapshot else history.left)
    is_whole = not (request.selection or request.shard or request.ref or request.is_remote or record.prove)
    counts = is_whole and record.verdict is not Verdict.NONE and not request.goes_by_exit_code
    files = state.files if state and counts and not request.settings.allow_changes else ""
    period = epoch(record.started_at), epoch(record.finished_at)
    known = PastRun(
        run.id, record.verdict, *period, files, state.outputs if state else (), request.environment
    )
    with suppress(OSError):
        (path := _file(store, request.checkout, request.job_key)).parent.mkdir(0o700, exist_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600), "ab", 0) as file:
            write_all(file.fileno(), b"\n" + json.dumps(known).encode())
            if file.tell() > LARGEST_FILE:
                path.replace(f"{path}.1")


def runs_of(store: Store, checkout: Path, job: JobKey) -> list[PastRun]:
    """The oldest comes first."""
    found, path = [], _file(store, checkout, job)
    for one in (Path(f"{path}.1"), path):
        with suppress(FileNotFoundError):
            for line in one.read_text(errors="replace").split("\n")[1:]:
                try:
                    found.append(PastRun(*json.loads(line)))
                except (ValueError, TypeError):  # a crash has cut it short
                    continue
    return found


def forget_old(store: Store) -> None:
    remove_older_than(FORGOTTEN_AFTER, store / "known")
