"""Accepts runs. Once `accept` returns, the run is neither lost nor run twice."""

import errno
import hashlib
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

from guardrun import codec
from guardrun.errors import REFUSED, Refusal, explain
from guardrun.host import moments
from guardrun.host.folders import remove_tree
from guardrun.host.secrets import Secrets
from guardrun.model import Exit, Record
from guardrun.store.files import (
    Claim,
    FixedFile,
    mutex,
    remove,
    sync_folder,
    write_file,
)
from guardrun.store.queue import Queue
from guardrun.store.request import Request
from guardrun.store.run import VARIABLES_FILE, Journal, Missing, Run
from guardrun.store.state import Store
from guardrun.store.ticket import Ticket


class Accepted(NamedTuple):
    run: Run
    record: Record
    claim: Claim


@contextmanager
def storing(store: Store) -> Iterator[None]:
    try:
        store.create()
        yield
    except OSError as error:
        is_full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        remedy = "Free some space there, or set state_dir" if is_full else "Fix that, or set state_dir"
        raise Refusal(
            f"Cannot write to the state directory {store.path}: {explain(error)}. {remedy}.",
            Exit.LIMIT if is_full else REFUSED,
        ) from None


def accept(store: Store, request: Request, record: Record, files: Mapping[str, bytes]) -> Accepted:
    """Store a run under a new id, which goes into `record`. The caller holds the run's claim."""
    # A foreground run dies with the machine anyway, and is synced when it ends.
    sync = request.submitted
    run = store.new_run()
    record = record._replace(id=run.id)
    try:
        claim = run.claim()
        assert claim, "nobody else knows of this run yet"
        FixedFile(Journal, claim.descriptor).write(Journal(), sync=sync)
        for name, data in {**files, "request.json": codec.dumps(request).encode()}.items():
            (run / name).parent.mkdir(exist_ok=True)
            write_file(run / name, data, sync=sync)
        run.reserve_space(record)
        if request.key is not None:
            _link_key(store, request, run)
        Queue(store).enter(run.id, Ticket.of(request, moments.now()))
        for folder in (store / "runs", run.path.parent, store / "active") if sync else ():
            sync_folder(folder)
        with _going_on(store, request.continues, run) if request.continues else nullcontext():
            run.save(record, sync=sync)
    except (OSError, Refusal):
        discard(store, run)
        raise
    return Accepted(run, record, claim)


def discard(store: Store, run: Run) -> None:
    """Remove a run that was never acknowledged."""
    remove(run / "run.json")
    Queue(store).leave(run.id)
    with suppress(OSError):
        remove_tree(run.path)


def key_digest(lane: str, key: str) -> str:
    """A file name for the `--key` of a run or a batch, which may be any text."""
    return hashlib.sha256(os.fsencode(f"{lane}\0{key}")).hexdigest()[:32]


def key_path(store: Store, lane: str, key: str) -> Path:
    return store / "keys" / key_digest(lane, key)


def _link_key(store: Store, request: Request, run: Run) -> None:
    # Before the record: a crash in between leaves a key to nothing, and never a run without its key.
    link = key_path(store, request.settings.lane, request.key or "")
    remove(link)
    link.symlink_to(run.id)
    sync_folder(link.parent)


@contextmanager
def keyed(store: Store, request: Request) -> Iterator[Run | None]:
    """The run that has this request's key. If there is none, nobody else makes one during the block."""
    if request.key is None:
        yield None
        return
    with mutex(store / "locks/keys"):
        existing = None
        with suppress(FileNotFoundError, Missing):
            run = store.run(os.readlink(key_path(store, request.settings.lane, request.key)))
            existing = run if run.record() else None
        yield existing


@contextmanager
def _going_on(store: Store, earlier_id: str, run: Run) -> Iterator[None]:
    """Of several callers, one goes on. A link to a run that was never acknowledged counts for nothing."""
    earlier = store.run(earlier_id)
    with mutex(store / "locks/continuing"):
        if (other := earlier.continued_by()) and store.run(other).record_file.exists():
            raise Refusal(f"Run {other} has gone on with run {earlier_id}. Name that one.")
        earlier.continue_with(run.id)
        yield
    remove(earlier / VARIABLES_FILE)


def environment_file(environment: Mapping[str, str]) -> dict[str, bytes]:
    """For `accept`: the caller's environment, for a run whose keeper is another process."""
    return {"environment.json": codec.dumps(dict(environment)).encode()}


def secrets_file(secrets: Secrets) -> dict[str, bytes]:
    """For `accept`."""
    return {"secrets.json": codec.line(secrets.names)} if secrets.names else {}


def remove_finished(store: Store, run: Run, record: Record | None) -> None:
    """Delete a run for good, with its key."""
    if record and record.key is not None:
        link = key_path(store, record.lane, record.key)
        with mutex(store / "locks/keys"), suppress(FileNotFoundError):
            if os.readlink(link) == run.id:
                link.unlink()
    remove(run.record_file)  # first, so that half a run is never shown as a whole one
    with suppress(OSError):
        remove_tree(run.path)
    with suppress(OSError):
        run.path.parent.rmdir()
