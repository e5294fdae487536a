"""Memory: a run's own limit, its lane's, the floor of the machine, and who may start."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from guardrun.config.units import GIB, size, sizes_apart
from guardrun.model import Breach, Reason

FASTEST_GROWTH = 2 * GIB  # bytes a second
LIMIT_REMEDY = "Raise memory, or run fewer tests at once"
LANE_REMEDY = "Raise lane_memory, or run less at once in this lane"


class Headroom(NamedTuple):
    """The tightest of the host and the enclosing cgroups."""

    free: int
    total: int  # the lowest limit among them
    cgroup: str | None  # None for the host

    @property
    def place(self) -> str:
        return f"cgroup {self.cgroup}" if self.cgroup else "the host"


class Share(NamedTuple):
    """One run's stake in the machine's memory."""

    run_id: str
    lane: str
    reserve: int
    floor: int
    used: int = 0
    cgroup: str = ""
    stopping: bool = False

    def is_within(self, headroom: Headroom) -> bool:
        return headroom.cgroup is None or f"{self.cgroup}/".startswith(f"{headroom.cgroup}/")


def check_limit(used: int, limit: int) -> Breach | None:
    if used <= limit:
        return None
    reading, most = sizes_apart(used, limit)
    return Breach(
        Reason.MEMORY_LIMIT,
        cause=f"the job's processes used {reading} of memory, above the {most} limit",
        remedy=LIMIT_REMEDY,
        urgent=used > limit * 1.1,
    )


def check_floor(mine: Share, others: Sequence[Share], headroom: Headroom) -> Breach | None:
    """Under the floor one run yields, so that the kernel need not pick a victim among strangers."""
    sharing = [mine, *(share for share in others if share.is_within(headroom))]
    able_to_help = [share for share in sharing if 0 < share.floor - headroom.free <= share.used]
    if any(share.stopping for share in sharing[1:]) or _greediest(able_to_help) is not mine:
        return None
    free, floor = sizes_apart(headroom.free, mine.floor)
    return Breach(
        Reason.MEMORY_FLOOR,
        cause=f"{headroom.place} had {free} of memory left, below the {floor} floor, "
        f"and this run used {size(mine.used)} with {size(mine.reserve)} reserved",
        remedy="Run again when the machine is less busy, or raise memory_reserve to what the run needs",
        urgent=headroom.free < mine.floor * 0.9,
    )


def check_lane(mine: Share, others: Sequence[Share], limit: int) -> Breach | None:
    lane = [mine, *(share for share in others if share.lane == mine.lane)]
    used = sum(share.used for share in lane)
    able_to_help = [share for share in lane if share.used >= used - limit] or lane
    if used <= limit or any(share.stopping for share in lane[1:]) or _greediest(able_to_help) is not mine:
        return None
    reading, most = sizes_apart(used, limit)
    return Breach(
        Reason.MEMORY_LIMIT,
        cause=f"lane {mine.lane} used {reading} of memory, above its {most} limit, "
        f"and this run used {size(mine.used)} of that",
        remedy=LANE_REMEDY,
        urgent=used > limit * 1.1,
    )


def _greediest(shares: Iterable[Share]) -> Share | None:
    return max(shares, key=lambda share: (share.used - share.reserve, share.run_id), default=None)


def check_possible(mine: Share, headroom: Headroom, lane_limit: int | None) -> Breach | None:
    """A reserve that could not fit even on an idle machine."""
    if lane_limit is not None and mine.reserve > lane_limit:
        cause = f"memory_reserve ({size(mine.reserve)}) can never fit in lane_memory ({size(lane_limit)})"
        return Breach(Reason.MEMORY_LIMIT, cause, "Lower memory_reserve, or raise lane_memory")
    if mine.reserve + mine.floor > headroom.total:
        cause = (
            f"memory_reserve ({size(mine.reserve)}) above memory_floor ({size(mine.floor)}) "
            f"can never fit in the {size(headroom.total)} of memory that there is"
        )
        return Breach(Reason.MEMORY_FLOOR, cause, "Lower one of them")
    return None


def lane_shortage(mine: Share, running: Sequence[Share], limit: int | None) -> str | None:
    taken = sum(max(share.reserve, share.used) for share in running if share.lane == mine.lane)
    if limit is None or taken + mine.reserve <= limit:
        return None
    return f"{size(mine.reserve)} of memory in lane {mine.lane}, whose runs fill its {size(limit)}"


def shortage(
    mine: Share, running: Sequence[Share], earlier: Sequence[Share], headroom: Headroom
) -> str | None:
    """What a run must wait for, if anything. `earlier` runs came first, and wait for memory alone."""
    sharing = [share for share in running if share.is_within(headroom)]
    promised = sum(max(0, share.reserve - share.used) for share in sharing)
    if mine.reserve:
        spare = headroom.free - promised - sum(share.reserve for share in earlier) - mine.floor
    else:
        spare = headroom.free - mine.floor
    if spare < mine.reserve:
        return (
            f"{size(mine.reserve)} of memory above the {size(mine.floor)} floor "
            f"({headroom.place} has {size(headroom.free)} left, {size(max(spare, 0))} of it to spare)"
        )
    # Light runs reserve nothing, so a stream of them could keep an earlier run out for ever.
    lightly_used = sum(share.used for share in sharing if not share.reserve)
    for first in earlier:
        if 0 < first.reserve + first.floor + promised - headroom.free <= lightly_used:
            return f"run {first.run_id}, which came first and needs the memory that light runs use"
    return None


def unreadable(problem: str) -> Breach:
    return Breach(Reason.MEMORY_FLOOR, f"the free memory is unknown ({problem})", "Check cgroup_path")


def seconds_to_next_sample(room: int) -> float:
    return min(max(room / FASTEST_GROWTH, 0.1), 1.0)
