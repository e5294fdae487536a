"""Retention for snapshots: removes old workspaces, and the objects that no unfinished run needs."""

import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from guardrun.checkout.caches import Cache, clean_workspaces
from guardrun.checkout.git import Git
from guardrun.checkout.ignored_copies import Copies
from guardrun.checkout.repository import Repository, Upstream
from guardrun.config.checkouts import is_checkout
from guardrun.config.units import DAY
from guardrun.errors import Refusal
from guardrun.host.deadline import Deadline, Overdue
from guardrun.host.folders import disk_usage, remove_tree
from guardrun.model import Verdict, epoch
from guardrun.store.queue import Queue
from guardrun.store.request import Request
from guardrun.store.snapshots import in_trash, is_taking_snapshots, repository_names
from guardrun.store.state import Store
from guardrun.store.workspaces import Workspace, all_workspaces

LONGEST_IDLE_DAYS = 7
MOST_OLD_LISTINGS = 10  # of ignored files, for runs that have ended
PRUNE_SECONDS = 240  # less than a snapshot waits for the repository
KeepDays = Mapping[str, int]  # by lane


def is_pruning_due(store: Store, keep_days: KeepDays) -> bool:
    """Quick, and starts no process."""
    return bool(
        in_trash(store.path) or _old_workspaces(store, keep_days) or _due_repositories(store, keep_days)
    )


def prune_snapshots(store: Store, keep_days: KeepDays) -> None:
    """It can take minutes. What fails is left for the next time."""
    queue = Queue(store)
    with suppress(OSError, Overdue):
        clean_workspaces(queue, _old_workspaces(store, keep_days), apply=True)
    for repository in _due_repositories(store, keep_days):
        with suppress(OSError, Overdue, Refusal), repository.writing(patience=0):
            _prune(repository, queue, _longest_idle(keep_days))
    for folder in in_trash(store.path):
        with suppress(OSError):
            remove_tree(folder)


def _longest_idle(keep_days: KeepDays, lane: str | None = None) -> float:
    """Without a lane, for what the lanes share: the longest that any of them asks for."""
    wanted = [days for name, days in keep_days.items() if lane in (None, name)]
    return min(max(wanted, default=LONGEST_IDLE_DAYS), LONGEST_IDLE_DAYS) * DAY


def _old_workspaces(store: Store, keep_days: KeepDays) -> list[Workspace]:
    return [
        workspace
        for workspace in all_workspaces(store)
        if time.time() - workspace.last_taken() >= _longest_idle(keep_days, workspace.lane)
        and not workspace.user()
    ]


def _due_repositories(store: Store, keep_days: KeepDays) -> list[Repository]:
    """Each is looked at once a day, since that rewrites its packs."""
    deadline = Deadline(PRUNE_SECONDS, waiting_for="git gc")
    repositories = (
        Repository(store.path, name, os.environ, deadline) for name in repository_names(store.path)
    )
    return [one for one in repositories if one.seconds_unpruned() >= min(DAY, _longest_idle(keep_days))]


def _prune(repository: Repository, queue: Queue, longest_idle: float) -> bool:
    """False if a snapshot is being taken, and so nothing can go."""
    # In this order: a snapshot is either still being taken, or its request is stored.
    if is_taking_snapshots(queue.store.path):
        return False
    active = [*map(queue.request, queue.active())]
    unsettled = [*_unsettled(queue.store, time.time() - longest_idle)]
    due, recent = (
        [
            one.snapshot
            for one in requests
            if one and one.snapshot and one.snapshot.repository == repository.name
        ]
        for requests in (active, unsettled)
    )
    listings = [*dict.fromkeys(filter(None, (one.copies for one in recent)))][:MOST_OLD_LISTINGS]
    Copies(repository.path).remove_all_but({*listings, *filter(None, (one.copies for one in due))})
    repository.prune({commit for one in (*due, *recent) for commit in one.commits}, longest_idle)
    return True


def _unsettled(store: Store, since: float) -> Iterator[Request]:
    """Of the runs that `rerun` may need the source of: those that can be continued, and recent failures."""
    for run in store.runs(newest_first=True):
        with suppress(Refusal):
            record = run.record()
            if epoch(record.queued_at) < time.time() - (LONGEST_IDLE_DAYS + 1) * DAY:
                return
            is_recent = record.finished_at and epoch(record.finished_at) > since
            if record.can_continue or (is_recent and record.verdict is not Verdict.PASS):
                yield run.request()


def clean_snapshots(
    queue: Queue, checkout: Path, environment: Mapping[str, str], *, apply: bool
) -> list[Cache]:
    """Measure the checkout's snapshots, and with `apply` delete those that no unfinished run needs."""
    state_dir, deadline = queue.store.path, Deadline(PRUNE_SECONDS, waiting_for="git gc")
    if not repository_names(state_dir) or not is_checkout(checkout):
        return []
    origin = Upstream.of(Git.in_checkout(checkout, environment, deadline))
    repository = Repository(state_dir, origin.name, environment, deadline)
    if not repository.path.exists():
        return []
    cache = Cache(repository.path, disk_usage(repository.path))
    if not apply:
        return [cache]
    with repository.writing(PRUNE_SECONDS):
        if not _prune(repository, queue, longest_idle=0):
            return [cache._replace(kept_because="a snapshot is being taken")]
    return [cache._replace(size=max(0, cache.size - disk_usage(repository.path)), removed=True)]
