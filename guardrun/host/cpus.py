"""How long a job has waited for a CPU, and how busy the CPUs have been."""

import os
from collections.abc import Collection, Sequence
from contextlib import suppress

from guardrun.host.identity import TICKS_PER_SECOND, Process, read_proc

_IDLE_FIELDS = (4, 5)  # of a line of /proc/stat


class CpuWaits:
    """Adds up the waits of a job's threads. What one waits after the last look at it is not counted."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._last: dict[tuple[int, int], tuple[float, dict[str, int]]] = {}

    def look(self, processes: Sequence[Process], *, only_from_now: bool = False) -> None:
        last, self._last = self._last, {}
        for process in processes:
            key = process.pid, process.start_ticks
            cpu, before = last.get(key, (-1.0, {}))
            has_slept = cpu == process.cpu_seconds and process.state != "R"
            now = before if has_slept else _waits_of(process)
            self._last[key] = process.cpu_seconds, now
            if not only_from_now:
                nanoseconds = sum(max(0, wait - before.get(thread, 0)) for thread, wait in now.items())
                self.seconds += nanoseconds / 1e9


def _waits_of(process: Process) -> dict[str, int]:
    waits = {}
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{process.pid}/task") if process.threads > 1 else [str(process.pid)]:
            with suppress(OSError, IndexError):
                waits[thread] = int(read_proc(f"{process.pid}/task/{thread}/schedstat").split()[1])
    return waits


def busy_seconds(cpus: Collection[int]) -> float:
    """Since the machine was started."""
    names = {b"cpu%d" % number for number in cpus}
    with suppress(OSError):
        rows = (row for row in map(bytes.split, read_proc("stat").splitlines()) if row and row[0] in names)
        return (
            sum(int(row[at]) for row in rows for at in range(1, 9) if at not in _IDLE_FIELDS)
            / TICKS_PER_SECOND
        )
    return 0.0
