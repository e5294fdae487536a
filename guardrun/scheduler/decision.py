"""The one decision: may this run start now, must it wait, or can it never start?

It is pure. It looks at nothing but its `Reading`, and changes nothing.
"""

from bisect import bisect_left
from collections.abc import Iterable
from typing import NamedTuple

from guardrun.config.units import duration, local_time
from guardrun.errors import REFUSED
from guardrun.guards import disk, memory
from guardrun.model import Breach, Reason, Verdict, Wait, WaitKind
from guardrun.scheduler.reading import Entry, Reading, Unreadable
from guardrun.scheduler.wording import describe, name_run
from guardrun.store.holds import ALL_LANES
from guardrun.store.queue import reserves_memory, share_of
from guardrun.store.ticket import SLOT_LINE, Ticket
from guardrun.words import counted


class Start(NamedTuple):
    """It may start now."""


class Refuse(NamedTuple):
    """It will never start."""

    breach: Breach


Decision = Start | Wait | Refuse


def decide(entry: Entry, reading: Reading, *, is_arriving: bool = False) -> Decision:
    """`is_arriving` is for a run's first look, when it is also told what is not worth waiting in line for."""
    decision = decide_without_deadline(entry, reading, is_arriving=is_arriving)
    if isinstance(decision, Refuse):
        return decision
    wait = decision if isinstance(decision, Wait) else None
    if _is_too_late(entry, reading, must_wait=wait is not None):
        return Refuse(expired(entry, reading, describe(wait) if wait else "its turn"))
    return decision


def decide_without_deadline(entry: Entry, reading: Reading, *, is_arriving: bool) -> Decision:
    """For a run that has yet to try the lock, and so must not give up on it: it may be free."""
    breach = _failed_dependency(entry, reading)
    if is_arriving:
        breach = breach or hopeless(entry, reading)
    obstacle = breach or _first_obstacle(entry, reading)
    if isinstance(obstacle, Breach):
        return Refuse(obstacle)
    return Start() if obstacle is None else obstacle


def may_be_refused(entry: Entry, reading: Reading) -> bool:
    """A quick test for the many runs far back in line: if it is false, `decide` has them wait on."""
    return seconds_left(entry, reading) <= 0 or _failed_dependency(entry, reading) is not None


def seconds_left(entry: Entry, reading: Reading) -> float:
    """Until the run gives up waiting."""
    by_timeout = entry.request.settings.queue_timeout - entry.ticket.seconds_waited(reading.now)
    until = entry.request.until
    return min(by_timeout, until - reading.now.wall) if until else by_timeout


def expired(entry: Entry, reading: Reading, waiting_for: str) -> Breach:
    until = entry.request.until
    if until and reading.now.wall >= until:
        return past_until(until, waiting_for)
    return past_queue_timeout(entry.request.settings.queue_timeout, waiting_for)


def past_queue_timeout(seconds: float, waiting_for: str) -> Breach:
    cause = f"gave up after {duration(seconds)} of waiting for {waiting_for}"
    return Breach(Reason.QUEUE_TIMEOUT, cause, "Run it again later, or raise queue_timeout")


def past_until(until: float, waiting_for: str) -> Breach:
    cause = f"its --until, {local_time(until)}, came while it waited for {waiting_for}"
    return Breach(Reason.QUEUE_TIMEOUT, cause, "Queue it again with more time")


def _is_too_late(entry: Entry, reading: Reading, *, must_wait: bool) -> bool:
    request = entry.request
    if request.until and reading.now.wall >= request.until:
        return True
    # However short its queue_timeout, a foreground run that need not wait has not waited too long.
    return seconds_left(entry, reading) <= 0 and (must_wait or request.submitted)


def _failed_dependency(entry: Entry, reading: Reading) -> Breach | None:
    for awaited in entry.request.after:
        if (verdict := reading.verdict(awaited)) not in (None, Verdict.PASS):
            cause = f"it was to follow run {awaited}, which did not pass (verdict={verdict})"
            return Breach(Reason.DEPENDENCY_FAILED, cause, f"See `guardrun show {awaited}`")
    return None


def hopeless(entry: Entry, reading: Reading) -> Breach | None:
    """What even an idle machine could not give the run, and a full disk under one in the foreground."""
    request, settings = entry.request, entry.request.settings
    if request.slots > settings.slot_capacity:
        cause = f"it asks for {counted(request.slots, 'slot')}, and slot_capacity is {settings.slot_capacity}"
        return Breach(None, cause, "Ask for fewer, or raise slot_capacity", REFUSED)
    if not request.submitted and (breach := _disk_breach(entry, reading)):
        return breach
    if not reserves_memory(request):
        return None
    headroom = reading.headroom(request)
    if isinstance(headroom, Unreadable):
        return memory.unreadable(headroom.problem)
    return memory.check_possible(share_of(entry.id, request), headroom, settings.lane_memory)


def _first_obstacle(entry: Entry, reading: Reading) -> Wait | Breach | None:
    """Its own waits come first, since a run that has one holds nobody up."""
    return (
        own_wait(entry, reading)
        or _wait_in_line(entry, reading)
        or _disk_breach(entry, reading)
        or _wait_for_memory(entry, reading)
    )


def own_wait(entry: Entry, reading: Reading) -> Wait | None:
    """Unlike the others, this takes no look at the whole queue."""
    return _wait_of_a_submitted_run(entry, reading) or _wait_for_lane(entry, reading)


def _wait_of_a_submitted_run(entry: Entry, reading: Reading) -> Wait | None:
    request = entry.request
    if not request.submitted:
        return None
    if request.batch and request.batch in reading.open_batches:
        return Wait(WaitKind.BATCH)
    for lane in (ALL_LANES, request.settings.lane):
        if lane in reading.paused:
            return Wait(WaitKind.PAUSED, lane)
    if request.at and reading.now.wall < request.at:
        return Wait(WaitKind.AT, local_time(request.at))
    for awaited in request.after:
        if reading.verdict(awaited) is None:
            return Wait(WaitKind.AFTER, behind=awaited)
    if breach := _disk_breach(entry, reading):
        return Wait(WaitKind.DISK, f"{breach.cause}. {breach.remedy}")
    return None


def _disk_breach(entry: Entry, reading: Reading) -> Breach | None:
    disks = reading.disks(entry.request)
    if isinstance(disks, Unreadable):
        return disk.unreadable(disks.problem)
    for watched, sample in disks:
        after_stop = entry.request.submitted and reading.is_disk_held(watched.mount)
        if breach := disk.check_room(sample, watched.floor, after_stop=after_stop):
            return pointing_to_clean(breach)
    return None


def pointing_to_clean(breach: Breach) -> Breach:
    hint = "`guardrun clean --all-lanes` lists every lane's caches and workspaces"
    return breach._replace(remedy=f"{breach.remedy}. {hint}")


def _wait_for_lane(entry: Entry, reading: Reading) -> Wait | None:
    limit = entry.request.settings.lane_memory
    if limit is None or not reserves_memory(entry.request):
        return None
    shortage = memory.lane_shortage(share_of(entry.id, entry.request), reading.shares, limit)
    return Wait(WaitKind.LANE_MEMORY, shortage) if shortage else None


def _wait_in_line(entry: Entry, reading: Reading) -> Wait | None:
    """Only the first in a line may start, so that a wide run is not starved by narrow ones."""
    name = entry.ticket.line
    if name is None:
        return None
    line = reading.line(name)
    ahead = bisect_left(line, reading.rank(entry.id, entry.ticket))
    holders = reading.holders(name)
    first_holder = next(iter(holders), None)
    if name == SLOT_LINE:
        kind, in_the_way = WaitKind.SLOTS, _slots_in_the_way(entry, holders.values(), is_first=ahead == 0)
    elif first_holder:
        kind, in_the_way = WaitKind.LOCK, name_run(reading.queue, first_holder)
    else:
        kind, in_the_way = WaitKind.LOCK, reading.lock_holder(entry.request.settings.lock_file)
    if ahead:
        return Wait(kind, in_the_way or "", place=ahead + 1, behind=line[ahead - 1][-1])
    if in_the_way is not None:
        return Wait(kind, in_the_way, place=1, behind=first_holder)
    return None


def _slots_in_the_way(entry: Entry, holders: Iterable[Ticket], *, is_first: bool) -> str | None:
    capacity, wanted = entry.request.settings.slot_capacity, entry.ticket.slots
    free = max(0, capacity - sum(holder.slots for holder in holders))
    if is_first and wanted <= free:
        return None
    return f"{counted(wanted, 'slot')}, with {free} of {capacity} free"


def _wait_for_memory(entry: Entry, reading: Reading) -> Wait | None:
    if not reserves_memory(entry.request):
        return None
    headroom = reading.headroom(entry.request)
    if isinstance(headroom, Unreadable):
        return Wait(WaitKind.READING, f"the free memory ({headroom.problem})")
    own_rank = reading.rank(entry.id, entry.ticket)
    earlier = [share for other_rank, share in reading.waiting_for_memory if other_rank < own_rank]
    shortage = memory.shortage(share_of(entry.id, entry.request), reading.shares, earlier, headroom)
    return Wait(WaitKind.MEMORY, shortage) if shortage else None
