"""Finds runs: by id, by name, by batch, and by lane."""

from collections.abc import Iterable, Iterator
from contextlib import suppress

from guardrun.api.context import Context
from guardrun.errors import Refusal
from guardrun.model import Record, Verdict
from guardrun.store import batches, lanes
from guardrun.store.run import Missing, Run
from guardrun.store.state import Store, is_id
from guardrun.words import counted, listed

LAST = "last"
_HASH_DIGITS = set("0123456789abcdef")


def find(context: Context, reference: str) -> Run:
    """The one run that an id, a name or `last` means."""
    runs = find_all(context, [reference])
    if len(runs) > 1:
        ids = listed([run.id for run in runs], 5)
        raise Refusal(f"{reference} is a batch of {counted(len(runs), 'run')}. Name one of them: {ids}.")
    return runs[0]


def find_all(context: Context, references: Iterable[str]) -> list[Run]:
    """The runs that these mean. A batch's id means all of its runs."""
    return [run for reference in references for run in _meant_by(context, reference)]


def with_whole_batches(context: Context, references: Iterable[str]) -> list[str]:
    """Has `last` mean the newest run's batch, if it has one: the last job says little of a night."""
    return [(find(context, one).record().batch or one) if one == LAST else one for one in references]


def missing_members(context: Context, references: Iterable[str]) -> list[str]:
    """The runs of these batches that retention has removed. Any of them may have failed."""
    members = (run for reference in references for run in batches.members_of(context.store, reference))
    return [run.id for run in members if not run.path.is_dir()]


def _meant_by(context: Context, reference: str) -> list[Run]:
    store, lane = context.store, context.settings.lane
    if is_id(reference) and store.run(reference).path.is_dir():
        return [store.run(reference)]
    if runs := batches.runs_of(store, reference):
        if gone := missing_members(context, [reference]):
            context.remark(f"Batch {reference} is not whole: {listed(gone, 5)} had to go. Raise keep_size.")
        return [last_part(store, run) if _is_shard(run) else run for run in runs]
    for record in store.records(lane, on_damaged=lambda _: None):
        if reference in (LAST, record.name):
            return [store.run(record.id)]
    if reference == LAST:
        raise Missing(f"Lane {lane} has no runs yet. Add --lane, or give an id from `guardrun list`.")
    raise Missing(
        f"There is no run or batch {reference!r}, and no run of lane {lane} has that name. "
        "`guardrun list` shows the runs that are kept."
    )


def last_part(store: Store, run: Run) -> Run:
    """The run that `rerun --unfinished` has last made of it, or else itself."""
    while (later := run.continued_by()) and later > run.id and store.run(later).record_file.exists():
        run = store.run(later)
    return run


def _is_shard(run: Run) -> bool:
    with suppress(Refusal):
        return bool(run.continued_by() and run.record().shard)
    return False


def recent(context: Context, *, verdict: Verdict | None = None, name: str | None = None) -> Iterator[Record]:
    """Newest first, of every lane unless one was asked for. A run has a verdict only once it is finished."""
    for record in context.store.records(lane_asked_for(context), lambda error: context.remark(str(error))):
        has_verdict = verdict is None or (record.outcome is not None and record.verdict is verdict)
        if has_verdict and name in (None, record.name):
            yield record


def lane_asked_for(context: Context, *, may_open_runs: bool = True) -> str | None:
    """The lane that `--lane` names, for a command that only looks. None if there is no such flag.

    A checkout's lane can be named without its hash, if no other lane fits as well.
    """
    if context.flags.get("lane") is None:
        return None
    asked, known = context.settings.lane, _known_lanes(context, may_open_runs=may_open_runs)
    if asked in known:
        return asked
    matches = sorted(lane for lane in known if _without_hash(lane) == asked)
    if len(matches) == 1:
        context.remark(f"Lane {asked} is taken to mean {matches[0]}.")
        return matches[0]
    if matches:
        context.remark(f"No lane is named {asked}. Name one of these in full: {listed(matches, 10)}.")
    else:
        others = f" These have runs: {listed(sorted(known), 10)}." if known else ""
        context.remark(f"No run of a lane named {asked} is known.{others}")
    return asked


def _known_lanes(context: Context, *, may_open_runs: bool) -> set[str]:
    store, queue = context.store, context.queue
    known = {ticket.lane for ticket in map(queue.ticket, queue.active()) if ticket}
    totals = lanes.read(store)
    known.update(totals.lanes if totals else ())
    # The totals can miss a lane: those of an earlier release's runs are only counted by housekeeping.
    if may_open_runs and context.settings.lane not in known:
        known.update(record.lane for record in store.records(None, on_damaged=lambda _: None))
    return known - {""}


def _without_hash(lane: str) -> str:
    name, _, digits = lane.rpartition("-")
    return name if len(digits) == 6 and _HASH_DIGITS.issuperset(digits) else lane
