"""The directory that a Slurm login host shares with the nodes, and its retention."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from guardrun import codec
from guardrun.checkout.pruning import LONGEST_IDLE_DAYS, PRUNE_SECONDS
from guardrun.checkout.repository import Repository
from guardrun.config.home import home_or_stand_in
from guardrun.config.units import DAY
from guardrun.errors import Refusal
from guardrun.executor.remote.messages import Order
from guardrun.host.deadline import Deadline, Overdue
from guardrun.host.folders import remove_tree
from guardrun.store.far import JobFolder, Note, forget_key, job_folders, old_keys
from guardrun.store.snapshots import in_trash, is_taking_snapshots, repository_names, to_trash
from guardrun.store.state import Store


def open_spool(setting: str, environment: Mapping[str, str]) -> Store:
    """Each account has a private folder in it, laid out like a state directory."""
    top = home_or_stand_in(environment) / setting[2:] if setting.startswith("~/") else Path(setting)
    return Store(top / f"guardrun-{os.getuid()}")


def remove_job(spool: Store, folder: JobFolder) -> None:
    """In one step, so that a copy of the job that starts late finds nothing to claim."""
    remove_tree(to_trash(spool.path, folder.path))


def tidy(spool: Store, environment: Mapping[str, str]) -> None:
    """Remove what nobody has come back for, and the source that no job needs. What fails can wait."""
    with suppress(OSError, Overdue, Refusal, ValueError):
        for folder in in_trash(spool.path):
            remove_tree(folder)
        for key in old_keys(spool):
            remove_job(spool, JobFolder(spool, key.text))
            forget_key(spool, key)
        deadline = Deadline(PRUNE_SECONDS, waiting_for="git gc")
        for name in repository_names(spool.path):
            repository = Repository(spool.path, name, environment, deadline)
            if repository.seconds_unpruned() > DAY:
                with repository.writing(patience=0):
                    _prune(spool, repository)


def _prune(spool: Store, repository: Repository) -> None:
    # In this order: a snapshot is either still being delivered, or its order is stored.
    if is_taking_snapshots(spool.path):
        return
    texts = filter(None, (folder.read(Note.ORDER) for folder in job_folders(spool)))
    snapshots = filter(None, (codec.loads(Order, text).request.snapshot for text in texts))
    # A job borrows the branches too, as they were when it began, so nothing goes while there is one.
    if any(snapshot.repository == repository.name for snapshot in snapshots):
        return
    repository.prune((), LONGEST_IDLE_DAYS * DAY)
