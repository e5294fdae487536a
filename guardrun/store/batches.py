"""Batches: runs that are queued at one stroke, and can be named together.

locks/batch-ID  the gate: while it is there, none of the batch's runs counts as accepted
batches/ID      the ids of its runs
batches/key-…   a link to the batch that has this lane and key
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from guardrun.errors import Refusal
from guardrun.store.accepting import key_digest
from guardrun.store.files import Claim, is_claimed, mutex, names_in, remove, sync_folder, write_file
from guardrun.store.request import Request
from guardrun.store.run import Run
from guardrun.store.state import Store, is_id

KEY_SECONDS = 300  # for another command that is queueing a large batch under the same key
_BATCH_ID = re.compile("[0-9a-f]{12}")


class OpenBatch:
    """A batch whose runs are being accepted."""

    def __init__(self) -> None:
        self.id = os.urandom(6).hex()
        self.run_ids: list[str] = []


def _gate(store: Store, batch: str) -> Path:
    return store / "locks" / f"batch-{batch}"


def _key_link(store: Store, lane: str, key: str) -> Path:
    return store / "batches" / f"key-{key_digest(lane, key)}"


@contextmanager
def staged(store: Store, lane: str, key: str | None) -> Iterator[OpenBatch]:
    """The batch's runs count only once the block has ended well, all at one stroke."""
    batch = OpenBatch()
    gate = _gate(store, batch.id)
    claim = Claim.attempt(gate)
    assert claim, "the name is new"
    with claim:
        os.write(claim.descriptor, b"\n")  # or a cleaner of empty files could open the gate
        sync_folder(gate.parent)
        yield batch
        (store / "batches").mkdir(0o700, exist_ok=True)
        write_file(store / "batches" / batch.id, "\n".join(batch.run_ids).encode(), sync=True)
        if key is not None:
            remove(link := _key_link(store, lane, key))
            link.symlink_to(batch.id)
        sync_folder(store / "batches")
        gate.unlink()
        sync_folder(gate.parent)


@contextmanager
def keyed(store: Store, lane: str, key: str | None) -> Iterator[list[Run]]:
    """The runs of the batch that has this key. If there is none, nobody else makes one during the block."""
    if key is None:
        yield []
        return
    link = _key_link(store, lane, key)
    with mutex(store / "locks/batch_keys", KEY_SECONDS):
        batch = os.readlink(link) if link.is_symlink() else ""
        kept = runs_of(store, batch)
        if kept and len(kept) < len(members_of(store, batch)):
            raise Refusal(f"That key belongs to batch {batch}, some of whose runs are gone. Use another key.")
        yield kept


def runs_of(store: Store, batch: str) -> list[Run]:
    """Those that are still kept. Empty if there is no such batch."""
    return [run for run in members_of(store, batch) if run.path.is_dir()]


def members_of(store: Store, batch: str) -> list[Run]:
    """With those that retention has removed."""
    if not _BATCH_ID.fullmatch(batch) or _gate(store, batch).exists():
        return []
    with suppress(FileNotFoundError):
        run_ids = (store / "batches" / batch).read_text(errors="replace").split()
        return [*map(store.run, filter(is_id, run_ids))]
    return []


def still_open(store: Store) -> set[str]:
    return {name.removeprefix("batch-") for name in names_in(store / "locks") if name.startswith("batch-")}


def is_abandoned(store: Store, request: Request) -> bool:
    """Whether the run is part of a batch whose command died before it had queued the rest."""
    if request.batch is None:
        return False
    # The gate goes before its claim does, so it is looked at second.
    return not is_claimed(_gate(store, request.batch)) and _gate(store, request.batch).exists()


def forget_emptied(store: Store) -> None:
    """Remove the batches, and their keys, whose runs have all been removed."""
    with mutex(store / "locks/batch_keys"):
        for path in (store / "batches" / name for name in names_in(store / "batches")):
            batch = os.readlink(path) if path.is_symlink() else path.name
            if not is_claimed(_gate(store, batch)) and not runs_of(store, batch):
                remove(path)
