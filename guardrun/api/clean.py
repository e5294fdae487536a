"""Lists caches and workspaces, or deletes a lane's idle ones."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from guardrun.api.context import Context
from guardrun.api.status import measure_room
from guardrun.checkout import caches
from guardrun.checkout.caches import CLEAN_SECONDS, Cache
from guardrun.checkout.pruning import clean_snapshots
from guardrun.config.settings import Settings
from guardrun.errors import Refusal
from guardrun.host.deadline import Deadline
from guardrun.host.disk import mount_of
from guardrun.store.nesting import enclosing_runs
from guardrun.store.request import Request, moved_cache
from guardrun.store.state import Store
from guardrun.store.workspaces import all_workspaces, possible_workspaces

MOST_WORKSPACES = 128  # of one checkout, whose caches are looked for


class Prospect(NamedTuple):
    """A filesystem's free space, now and once the idle caches on it are deleted."""

    mount: str
    free: int
    free_after: int
    floor: int


class LaneFiles(NamedTuple):
    """What one lane has on disk besides its runs."""

    lane: str
    caches: list[Cache]
    workspaces: list[Cache]
    snapshots: Sequence[Cache] = ()  # the repository with those of this checkout

    @property
    def all(self) -> list[Cache]:
        return [*self.caches, *self.workspaces, *self.snapshots]

    @property
    def idle(self) -> list[Cache]:
        return [one for one in self.all if one.exists and not one.kept_because and not one.removed]


class Cleaning(NamedTuple):
    """`others` are only looked at, and only on request."""

    own: LaneFiles
    others: list[LaneFiles]
    disks: list[Prospect]


def clean(context: Context, *, apply: bool, all_lanes: bool = False) -> Cleaning:
    def look() -> tuple[LaneFiles, list[LaneFiles]]:
        others = _of_other_lanes(context) if all_lanes else []
        return _of_own_lane(context, apply=apply), others

    own, others = Deadline(CLEAN_SECONDS, waiting_for="the caches").call(look)
    disks = []
    for watched, sample in measure_room(context).disks:
        if any(mount_of(one.path) == watched.mount for one in own.all):
            gain = sum(one.size for one in own.idle if mount_of(one.path) == watched.mount)
            disks.append(Prospect(watched.mount, sample.free, sample.free + gain, watched.floor.space))
    return Cleaning(own, others, disks)


def _of_own_lane(context: Context, *, apply: bool) -> LaneFiles:
    queue, settings, checkout = context.queue, context.settings, context.place.checkout
    caches.check_caches(settings, checkout, context.environment)
    workspaces = [one for one in all_workspaces(context.store) if one.lane == settings.lane]
    paths = [*settings.caches, *_caches_of_workspaces(context.store, settings, checkout)]
    spared = [run.id for run, _ in enclosing_runs(queue)]
    return LaneFiles(
        settings.lane,
        caches.clean(queue, paths, context.environment, apply=apply, spared_runs=spared),
        caches.clean_workspaces(queue, workspaces, apply=apply),
        clean_snapshots(queue, checkout, context.environment, apply=apply),
    )


def _caches_of_workspaces(store: Store, settings: Settings, checkout: Path) -> list[Path]:
    """Those that are named after one of the checkout's workspaces, which may itself be gone by now."""
    outside = [cache for cache in settings.caches if not cache.is_relative_to(checkout)]
    workspaces = islice(possible_workspaces(store, settings.lane, checkout), MOST_WORKSPACES)
    moved = (moved_cache(cache, checkout, workspace.path) for workspace in workspaces for cache in outside)
    return [cache for cache in moved if cache.exists()]


def _of_other_lanes(context: Context) -> list[LaneFiles]:
    """A lane's caches are those that its runs have named, as far as the runs are kept."""
    store, queue = context.store, context.queue
    named: dict[tuple[str, Path, tuple[Path, ...]], Request] = {}
    for run in store.runs(newest_first=True):
        with suppress(Refusal):
            request = run.request()
            named.setdefault((request.settings.lane, request.checkout, request.settings.caches), request)
    paths: dict[str, list[Path]] = defaultdict(list)
    for (lane, checkout, listed), request in named.items():
        paths[lane] += [cache for cache in listed if cache.exists()]
        paths[lane] += _caches_of_workspaces(store, request.settings, checkout)
    workspaces = all_workspaces(store)
    return [
        LaneFiles(
            lane,
            caches.clean(queue, paths[lane], context.environment, apply=False),
            caches.clean_workspaces(queue, [one for one in workspaces if one.lane == lane], apply=False),
        )
        for lane in sorted({*paths, *(one.lane for one in workspaces)} - {context.settings.lane})
    ]
