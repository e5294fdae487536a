"""Removes finished runs that are too old or too many, each by the limits of its own lane.

Running totals keep the cost flat, however many runs are kept.
"""

import time
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from guardrun.checkout.pruning import is_pruning_due, prune_snapshots
from guardrun.config.settings import DECLARED, flag_for, variable_for
from guardrun.config.units import DAY
from guardrun.errors import Refusal
from guardrun.host.deadline import Deadline, Overdue
from guardrun.host.folders import disk_usage
from guardrun.model import Record, epoch
from guardrun.store import accepting, batches, durations, hooks, known, lanes, log
from guardrun.store.lanes import Lane, Limits, Totals
from guardrun.store.queue import Queue
from guardrun.store.request import Request
from guardrun.store.run import Run
from guardrun.store.state import Store

RECOUNT_SECONDS = DAY  # the totals drift after a crash, or when somebody deletes runs by hand
SWEEP_SECONDS = 120
# For this long, a directory without a record may be a run that is being accepted, and somebody may still be
# about to read the lane's newest run.
FRESH_SECONDS = 60
TRIMMED = "Its log and its kept files were removed, to stay within keep_size."
NO_LANE = ""  # of a run whose record is missing or damaged
_DEFAULTS = Limits(DECLARED["keep_days"].default, DECLARED["keep_size"].default)


def count_finished(store: Store, runs: Sequence[tuple[Run, Record, Request | None]]) -> bool:
    """Add each run to its lane's total. True if `remove_old_runs` now has something to do."""
    added = [(record.lane, _lane_of_one(run, record, request)) for run, record, request in runs]
    with suppress(OSError, Overdue), lanes.changing(store) as totals:
        if totals is None:
            is_only_run = len([*islice(store.runs(newest_first=True), 2)]) == 1
            totals = Totals({}, counted_at=time.time() if is_only_run else 0)
        for name, lane in added:
            totals.lanes[name] = _joined(totals.lanes.get(name), lane)
        lanes.write(store, totals)
        has_old_runs = any(_is_over_limit(name, totals.lanes) for name in totals.lanes)
        return has_old_runs or _needs_recount(totals) or is_pruning_due(store, _keep_days(totals.lanes))
    return False


def remove_old_runs(store: Store, environment: Mapping[str, str], spared: Collection[str] = ()) -> None:
    """`environment` says where the user's config files are. If one is broken, nothing is removed."""
    with suppress(OSError, Overdue, Refusal), lanes.sweeping(store, SWEEP_SECONDS):
        totals = lanes.read(store)
        if totals is None or _needs_recount(totals):
            totals = _recount(store)
        before = _with_limits_in_force(totals.lanes, environment)
        trimmed, postponed = _trim(store, before, spared)
        after = _resized(_sweep(store, _resized(trimmed, postponed, -1), spared), postponed, +1)
        with lanes.changing(store) as now:
            lanes.write(store, _with_changes(now or totals, before, after))
        prune_snapshots(store, _keep_days(before))


def _keep_days(all_lanes: Mapping[str, Lane]) -> dict[str, int]:
    return {name: lane.limits.keep_days for name, lane in all_lanes.items()}


def _lane_of_one(run: Run, record: Record | None, request: Request | None) -> Lane:
    limits, typed = _DEFAULTS, []
    if request:
        limits = Limits(request.settings.keep_days, request.settings.keep_size)
        typed = [
            name
            for name in Limits._fields
            if request.origins.get(name) in (flag_for(name), variable_for(name))
        ]
    return Lane(disk_usage(run.path), run.id, _ended_at(run, record), run.id, limits, typed=tuple(typed))


def _joined(lane: Lane | None, added: Lane) -> Lane:
    if lane is None:
        return added
    newer = max(lane, added, key=lambda each: each.newest)
    return newer._replace(
        size=lane.size + added.size,
        oldest=min(lane.oldest, added.oldest),
        trimmed_until=min(lane.trimmed_until, added.oldest),
        oldest_ended_at=min(lane.oldest_ended_at, added.oldest_ended_at),
    )


def _needs_recount(totals: Totals) -> bool:
    return not 0 <= time.time() - totals.counted_at < RECOUNT_SECONDS


def _is_over_limit(name: str, all_lanes: Mapping[str, Lane]) -> bool:
    lane = all_lanes[name]
    return _is_too_large(name, all_lanes) or time.time() - lane.oldest_ended_at > lane.limits.keep_days * DAY


def _is_too_large(name: str, all_lanes: Mapping[str, Lane]) -> bool:
    """Lanes with the same keep_size share it, so one lane's own limit never costs another its runs."""
    keep_size = all_lanes[name].limits.keep_size
    return sum(lane.size for lane in all_lanes.values() if lane.limits.keep_size == keep_size) > keep_size


def _recount(store: Store) -> Totals:
    """Measure every finished run, and see to what only needs doing now and then."""
    queue = Queue(store)
    counted: dict[str, Lane] = {}
    for run in store.runs(newest_first=True):
        record = _record_of(run)
        if queue.is_active(run.id) or (record and record.outcome is None and queue.restore(run)):
            continue
        name = record.lane if record else NO_LANE
        request = None if name in counted else queue.request(run.id)
        counted[name] = _joined(counted.get(name), _lane_of_one(run, record, request))
    with lanes.changing(store):
        lanes.write(store, totals := Totals(counted, time.time()))
    durations.forget_old(store)
    known.forget_old(store)
    batches.forget_emptied(store)
    return totals


def _with_limits_in_force(all_lanes: Mapping[str, Lane], environment: Mapping[str, str]) -> dict[str, Lane]:
    """A lane has its newest run's limits, unless the config files set them now and no flag did then."""
    from guardrun.config.configuration import Configuration

    configuration = Configuration(Path("/"), environment, {})
    in_force = {}
    for name, lane in all_lanes.items():
        settings, origins = configuration.resolve(lambda _: 1 << 40, lane=name or None)
        configured = {
            limit: getattr(settings, limit)
            for limit in Limits._fields
            if origins[limit] != "default" and limit not in lane.typed
        }
        in_force[name] = lane._replace(limits=lane.limits._replace(**configured))
    return in_force


def _trim(
    store: Store, before: Mapping[str, Lane], spared: Collection[str]
) -> tuple[dict[str, Lane], Counter[str]]:
    """Remove logs and kept files, oldest first, until no lane is too large. A record is worth far more.

    Also returns, by lane, the size of those that can only go later. No record has to make room for them.
    """
    postponed: Counter[str] = Counter()
    queue, deadline = Queue(store), Deadline(SWEEP_SECONDS, waiting_for="old logs to be removed")
    after = dict(before)
    if not (due := {name for name in after if _is_too_large(name, after)}):
        return after, postponed
    for run in store.runs(newest_first=False, from_id=min(after[name].trimmed_until for name in due)):
        if not (due := {name for name in due if _is_too_large(name, after)}) or not deadline.left:
            break
        record = _record_of(run)
        if not record or not record.outcome or record.lane not in due or not queue.is_over(run):
            continue
        lane = after[record.lane]
        if run.id in spared or hooks.is_due(store, run) or _is_fresh(run, record, lane):
            postponed[record.lane] += run.bulk_size()
            continue
        size = disk_usage(run.path)
        had_a_log = log.end_of(run) > 0
        run.remove_bulk()
        if had_a_log:
            with suppress(OSError):
                run.save(record._replace(notes=(*record.notes, TRIMMED)), sync=False)
        freed, until = size - disk_usage(run.path), lane.trimmed_until if postponed[record.lane] else run.id
        after[record.lane] = lane._replace(size=max(0, lane.size - freed), trimmed_until=until)
    return after, postponed


def _resized(all_lanes: Mapping[str, Lane], sizes: Counter[str], sign: int) -> dict[str, Lane]:
    return {name: lane._replace(size=lane.size + sign * sizes[name]) for name, lane in all_lanes.items()}


def _is_fresh(run: Run, record: Record | None, lane: Lane) -> bool:
    return time.time() - _ended_at(run, record) < FRESH_SECONDS and (record is None or run.id >= lane.newest)


def _sweep(store: Store, before: Mapping[str, Lane], spared: Collection[str]) -> dict[str, Lane]:
    """Remove runs, oldest first, until no lane is over its limits. Returns the lanes that still have any."""
    queue, deadline = Queue(store), Deadline(SWEEP_SECONDS, waiting_for="old runs to be removed")
    after = dict(before)
    due = {name for name in after if _is_over_limit(name, after)}
    if not due:
        return after
    awaited = {
        run_id for request in map(queue.request, queue.active()) if request for run_id in request.after
    }
    first_kept: dict[str, tuple[str, float]] = {}
    for run in store.runs(newest_first=False, from_id=min(after[name].oldest for name in due)):
        if not due or not deadline.left:
            break
        # In this order: a run that is being accepted is alive before it is active.
        if run.is_alive() or queue.is_active(run.id) or queue.restore(run):
            continue
        record = _record_of(run)
        name, ended_at = record.lane if record else NO_LANE, _ended_at(run, record)
        if name not in due:
            continue
        after[name] = after[name]._replace(oldest=run.id, oldest_ended_at=ended_at)
        is_fresh = _is_fresh(run, record, before[name])
        if not _is_over_limit(name, after):
            due.remove(name)
        elif run.id in spared or run.id in awaited or is_fresh or hooks.is_due(store, run):
            first_kept.setdefault(name, (run.id, ended_at))
        else:
            after[name] = after[name]._replace(size=max(0, after[name].size - disk_usage(run.path)))
            accepting.remove_finished(store, run, record)
    else:
        after = {name: lane for name, lane in after.items() if name not in due or name in first_kept}
    for name, (run_id, ended_at) in first_kept.items():
        after[name] = after[name]._replace(oldest=run_id, oldest_ended_at=ended_at)
    return after


def _with_changes(totals: Totals, before: Mapping[str, Lane], after: Mapping[str, Lane]) -> Totals:
    """The totals with a sweep's results in them. Other runs may have finished while it went on."""
    changed = dict(totals.lanes)
    for name in before.keys() & changed.keys():
        now, swept = changed.pop(name), after.get(name)
        if now.newest != before[name].newest:
            removed = before[name].size - (swept.size if swept else 0)
            changed[name] = now._replace(size=max(0, now.size - removed))
        elif swept:
            changed[name] = swept
    return totals._replace(lanes=changed)


def _record_of(run: Run) -> Record | None:
    with suppress(Refusal):
        return run.unmasked_record()
    return None


def _ended_at(run: Run, record: Record | None) -> float:
    if record and record.finished_at:
        return epoch(record.finished_at)
    with suppress(OSError):
        return run.path.stat().st_mtime
    return time.time()
