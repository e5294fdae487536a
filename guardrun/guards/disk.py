"""The disk floor."""

from typing import NamedTuple

from guardrun.config.settings import Settings
from guardrun.config.units import GIB, size, sizes_apart
from guardrun.model import Breach, Reason

FASTEST_WRITER = 4 * GIB  # bytes a second
FASTEST_CREATOR = 200_000  # files a second


class DiskSample(NamedTuple):
    mount: str
    free: int
    total: int
    free_inodes: int | None  # None where the filesystem does not count them


class Floor(NamedTuple):
    space: int
    inodes: int
    margin: int = 0
    need: int = 0


def full_floor(settings: Settings) -> Floor:
    return Floor(settings.disk_floor, settings.inode_floor, settings.disk_margin, settings.disk_need)


def side_floor(settings: Settings) -> Floor:
    """For the filesystems that any job may touch: /, home, temp and state."""
    return Floor(settings.disk_floor // 10, settings.inode_floor // 10, settings.disk_margin // 10)


def check_floor(sample: DiskSample, floor: Floor) -> Breach | None:
    """Exactly at the floor is allowed; a byte less is not."""
    if sample.free < floor.space:
        free, limit = sizes_apart(sample.free, floor.space)
        wanted = floor.space + max(floor.margin, floor.need)
        return Breach(
            Reason.DISK_FLOOR,
            cause=f"{sample.mount} has {free} free, below the {limit} floor",
            remedy=f"Free {size(wanted - sample.free)} there, or lower disk_floor",
            urgent=sample.free < floor.space * 0.9,
        )
    if sample.free_inodes is not None and sample.free_inodes < floor.inodes:
        return Breach(
            Reason.DISK_FLOOR,
            cause=f"{sample.mount} has {sample.free_inodes:,} free inodes, below the {floor.inodes:,} floor",
            remedy="Delete files there, or lower inode_floor",
            urgent=sample.free_inodes < floor.inodes * 0.9,
        )
    return None


def check_room(sample: DiskSample, floor: Floor, *, after_stop: bool = False) -> Breach | None:
    """Whether a run may start. After a disk stop the margin is needed too, or the next run ends alike."""
    name, extra = "disk_need", floor.need
    if after_stop and floor.margin > floor.need:
        name, extra = "disk_margin", floor.margin
    if (breach := check_floor(sample, floor)) or sample.free >= floor.space + extra:
        return breach
    return Breach(
        Reason.DISK_FLOOR,
        cause=f"{sample.mount} has {size(sample.free)} free, "
        f"less than the {size(floor.space)} floor plus {size(extra)} of {name}",
        remedy=f"Free {size(floor.space + extra - sample.free)} there, or lower {name}",
    )


def is_near_floor(sample: DiskSample, floor: Floor) -> bool:
    return sample.free < floor.space + floor.margin


def unreadable(problem: str) -> Breach:
    return Breach(Reason.DISK_FLOOR, f"the free space is unknown ({problem})", "Check that filesystem")


def seconds_to_next_sample(sample: DiskSample, floor: Floor) -> float:
    """No longer than the fastest job would need to reach the floor."""
    seconds = (sample.free - floor.space) / FASTEST_WRITER
    if sample.free_inodes is not None:
        seconds = min(seconds, (sample.free_inodes - floor.inodes) / FASTEST_CREATOR)
    return min(max(seconds, 0.01), 1.0)
