"""What the guards cost, and how fast they act."""

import os
import struct
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

from benchmarks.measuring import MIB, Rows, core_shares, mib, ms, pss, seconds_of, wait_for
from benchmarks.tools import Guardrun, Tool


@contextmanager
def sleepers(tool: Tool, count: int, *, guarded: bool = True) -> Iterator[subprocess.Popen[bytes]]:
    """A shell with that many children, which end when it is told to."""
    (ready := tool.folder / "ready").unlink(missing_ok=True)
    job = ("bash", "-c", f"for _ in $(seq {count}); do sleep 59 & done; touch ready; wait")
    process = tool.start(*tool.running(*job) if guarded else job, process_group=0)
    wait_for(ready.exists)
    try:
        yield process
    finally:
        if process.poll() is None:
            os.killpg(process.pid, 15)
        process.wait(60)


def cost_of_watching(guardrun: Guardrun, processes: int) -> tuple[float, int]:
    """The watchers' share of a core, and their memory."""
    with sleepers(guardrun, 2000, guarded=False), sleepers(guardrun, processes - 1):
        time.sleep(5)
        pids = guardrun.json("show")["pids"]
        watchers = [pids["keeper"], pids["supervisor"]]
        return core_shares([watchers], 25)[0], pss(watchers)


def watching(tools: list[Tool]) -> Rows:
    guardrun = tools[0]
    assert isinstance(guardrun, Guardrun)
    for processes, target in ((2, "0.5%"), (50, "1%")):
        share, memory = cost_of_watching(guardrun, processes)
        yield f"Watching {processes} idle processes among 2,000, share of a core", target, [f"{share:.2%}"]
    yield "Keeper and supervisor, PSS", "40 MiB", [mib(memory)]


def floor_reaction(tools: list[Tool]) -> Rows:
    guardrun, readings = tools[0], []
    writer = (sys.executable, str(Path(__file__).with_name("writer.py")), "small/file", "512", "progress")
    run = guardrun.running("--watch", "small", "--disk-floor", "1g", *writer)
    mount = 'mkdir -p small && mount -t tmpfs -o size=1536m small small && exec "$@"'
    unshare = ("unshare", "-Urm" if os.geteuid() else "-m")
    for _ in range(9):
        if guardrun.start(*unshare, "sh", "-c", mount, "-", *run).wait(60) != 75:
            yield "Floor crossed to first signal", "100 ms", ["skipped: no private tmpfs can be had"]
            return
        readings.append(struct.unpack("dq", (guardrun.folder / "progress").read_bytes()))
    delays, overshoots = zip(*readings, strict=True)
    yield "Floor crossed to first signal", "100 ms", [f"{ms(median(delays))}; worst {ms(max(delays))}"]
    yield "The overshoot", "", [f"{median(overshoots) // MIB} MiB; worst {max(overshoots) // MIB} MiB"]


def seconds_to_stop(tool: Tool, count: int) -> float:
    with sleepers(tool, count) as run:
        time.sleep(1)
        run.terminate()
        return seconds_of(run.wait)


def stopping(tools: list[Tool]) -> Rows:
    few, many = (median(seconds_to_stop(tools[0], count) for _ in range(5)) for count in (100, 1000))
    yield "Stopping 100 and 1,000 processes", "500 ms; linear", [f"{ms(few)}, {ms(many)}"]
