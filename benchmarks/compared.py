"""What the peers can do too. The first tool is always guardrun."""

import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import count
from statistics import median
from typing import Any

from benchmarks.measuring import Rows, core_shares, in_turns, interleaved, mib, ms, pss, wait_for
from benchmarks.tools import PROGRAM, Tool

JOBS_IN_LINE = 12
# As guardrun does, this keeps structlog from importing rich.
ONLY_THE_LIBRARIES = (
    "import sys; sys.modules['rich'] = None; import anyio, filelock, psutil, structlog; "
    "anyio.run(anyio.sleep, 0)"
)


def start_up(tools: list[Tool]) -> Rows:
    guardrun, changes = tools[0], count(1000)

    def after_a_change() -> None:
        # A variable, since a flag is checked without pydantic.
        guardrun.call("env", f"GUARDRUN_STALL={next(changes)}s", *guardrun.running("true"))

    actions = [partial(tool.call, *tool.running("true")) for tool in tools]
    only_the_libraries = partial(guardrun.call, sys.executable, "-c", ONLY_THE_LIBRARIES)
    *usual, changed, libraries = interleaved([*actions, after_a_change, only_the_libraries], 15)
    yield "`run -- true`", "", [*map(ms, usual)]
    yield "The same, beside Python with only the libraries", "1.2 ×", [f"{usual[0] / libraries:.2f} ×"]
    yield "The same, just after a settings change", "", [ms(changed)]
    yield "Python with only the libraries and a loop", "", [ms(libraries)]
    yield from job_start(tools)


def job_start(tools: list[Tool]) -> Rows:
    def until_first_act(tool: Tool) -> float:
        began = time.time()
        tool.call(*tool.running("sh", "-c", f"date +%s.%N >{tool.folder}/started"))
        return float((tool.folder / "started").read_text()) - began

    cells = [*map(ms, in_turns(tools, until_first_act, 15))]
    yield "From the command to the job's first act", "", cells


def status(tools: list[Tool]) -> Rows:
    commands = (PROGRAM, "status", "--json"), (sys.executable, "-c", "pass")
    ours, bare = interleaved([partial(tools[0].call, *command) for command in commands], 30)
    yield "`status --json`", f"5 × bare Python ({ms(bare)})", [ms(ours)]


def hand_off(
    tool: Tool, command_for: Callable[..., list[Any]], job_seconds: float, jobs: int = JOBS_IN_LINE
) -> float:
    """The median time from one job's last act to the next job's first."""
    (stamps := tool.folder / "stamps").write_text("")
    clients = []
    # The first lasts until the rest are in line. Theirs vary, or they could keep step with a tool that polls.
    for seconds in (0.4 * jobs, *(job_seconds + 0.137 * number % 0.3 for number in range(1, jobs))):
        job = f"date +%s%N >>{stamps}; sleep {seconds}; date +%s%N >>{stamps}"
        clients.append(tool.start(*command_for("sh", "-c", job)))
        wait_for(stamps.read_text)
    while len(times := stamps.read_text().split()) < 2 * jobs:
        time.sleep(0.5)
    for client in clients:
        client.wait(60)
    return median(int(start) - int(end) for end, start in zip(times[1::2], times[2::2], strict=False)) / 1e9


def foreground_hand_off(tools: list[Tool]) -> Rows:
    cells = [ms(hand_off(tool, tool.running, 0.23)) for tool in tools]
    yield "Hand-off between foreground waiters", "", cells


def queued_hand_off(tools: list[Tool]) -> Rows:
    cells = [ms(hand_off(tool, tool.queueing, 1)) if tool.can_queue else "" for tool in tools]
    yield "Hand-off between submitted runs of 1 s", "", cells


def output(tools: list[Tool]) -> Rows:
    job = ("head", "-c", "1G", "/dev/zero")

    def into_a_pipe(tool: Tool, *command: Any) -> None:
        tool.call("bash", "-c", '"$@" | cat >/dev/null', "-", *command)
        tool.forget()

    actions = [partial(into_a_pipe, tool, *tool.running(*job)) for tool in tools]
    relayed = ("sh", "-c", '"$@" | cat', "-", *job)
    actions += [partial(into_a_pipe, tools[0], *command) for command in (job, relayed)]
    *times, bare, through_cat = interleaved(actions, 5)
    yield "1 GiB of output", "", [*map(ms, times)]
    yield "The same through a bare pipe", "", [ms(bare)]
    yield "The same with `cat` in guardrun's place", "", [ms(through_cat)]


def idle_daemon(tools: list[Tool]) -> Rows:
    daemons = [[tool.daemon()] if tool.can_queue else [] for tool in tools]
    time.sleep(3)
    shares = zip(daemons, core_shares(daemons, 30), strict=True)
    yield "Idle daemon, share of a core", "0.05%", [f"{share:.3%}" if pids else "" for pids, share in shares]
    yield "Idle daemon, PSS", "", [mib(pss(pids)) if pids else "" for pids in daemons]
