"""What the wall clock cannot tell: a span across one of its steps, and a file's time to within a tick."""

import time
from typing import NamedTuple

from guardrun.host.identity import boot_id

CLOCK_GRAIN = 0.01  # a file's times come from a clock that lags by up to one of the kernel's ticks


class Moment(NamedTuple):
    """A time by two clocks. The uptime can be compared only within one boot."""

    wall: float
    boot_id: str = ""
    uptime: float = 0.0

    def seconds_since(self, earlier: "Moment") -> float:
        if self.boot_id and self.boot_id == earlier.boot_id:
            return self.uptime - earlier.uptime
        return self.wall - earlier.wall


def now() -> Moment:
    return Moment(time.time(), boot_id(), time.clock_gettime(time.CLOCK_BOOTTIME))
