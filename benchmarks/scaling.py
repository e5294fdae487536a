"""Costs against the size of the history and of the queue."""

import json
import os
import shutil
from contextlib import ExitStack
from functools import partial

import psutil

from benchmarks.measuring import Rows, cpu_seconds, in_turns, interleaved, ms, seconds_of, wait_for
from benchmarks.tools import Guardrun, Tool
from guardrun.model import epoch, timestamp
from guardrun.store.state import Store, id_at, milliseconds_of


def multiply(guardrun: Guardrun, copies: int, *, whole: bool) -> None:
    """Copy the last run, as if one had ended every 20 seconds."""
    store, record = Store(guardrun.state), guardrun.json("show")
    for number in range(1, copies + 1):
        run = store.run(id_at(milliseconds_of(record["id"]) - 20_000 * number))
        shutil.copytree(store.run(record["id"]).path, run.path) if whole else run.path.mkdir(parents=True)
        moments = ("queued_at", "started_at", "finished_at")
        earlier = {name: timestamp(epoch(record[name]) - 20 * number) for name in moments}
        (run / "run.json").write_text(json.dumps(record | earlier | {"id": run.id}))


def cell(times: list[float]) -> list[str]:
    return [", ".join(map(ms, times))]


def history(tools: list[Tool]) -> Rows:
    stores = [Guardrun(tools[0].folder.parent, f"history-{size}") for size in range(3)]
    for guardrun, size in zip(stores, (0, 10_000, 100_000), strict=True):
        guardrun.call(*guardrun.running("true"))
        multiply(guardrun, size, whole=False)
    os.sync()
    commands = {
        "status": "$0 status",
        "run -- true": "$0 run true",
        "daemon start": "$0 daemon start && $0 daemon stop",
    }
    for name, script in commands.items():
        times = interleaved([partial(each.call, "sh", "-c", script, each.program) for each in stores], 15)
        title = f"`{name}`{' and `stop`' * ('stop' in script)} with 1, 10,000 and 100,000 finished runs"
        yield title, "1.2 × the first", cell(times)


def queue(tools: list[Tool]) -> Rows:
    def dispatch(guardrun: Guardrun) -> float:
        """From `resume` to the start of the first job, which pauses the lane again."""
        (started := guardrun.folder / "started").unlink(missing_ok=True)
        seconds = seconds_of(partial(guardrun.call, guardrun.program, "resume"))
        seconds += seconds_of(partial(wait_for, started.exists))
        wait_for(lambda: not os.listdir(guardrun.state / "bells")[1:])
        return seconds

    with ExitStack() as stack:
        queues = [stack.enter_context(Guardrun(tools[0].folder.parent, f"queue-{size}")) for size in range(3)]
        for guardrun, size in zip(queues, (10, 200, 2000), strict=True):
            job = f'[[job]]\ncommand = "touch started; {guardrun.program} pause"\n'
            (guardrun.folder / "batch.toml").write_text(job * size)
            guardrun.call(guardrun.program, "pause")
            guardrun.call(guardrun.program, "batch", "batch.toml")
        dispatches = in_turns(queues, dispatch, 7)
        submits = interleaved([partial(each.call, *each.queueing("true")) for each in queues], 9)
        idle = Guardrun(tools[0].folder.parent, "queue-none")
        none, *statuses = interleaved(
            [partial(each.call, each.program, "status") for each in (idle, *queues)], 9
        )
    yield "`submit` with 10, 200 and 2,000 queued", "2 × the first", cell(submits)
    yield "`resume` to the first job's start, the same", "2 × the first", cell(dispatches)
    yield "`status`, the same", "", cell(statuses)
    yield "`status` with 2,000 queued, beside none", "3 ×", [f"{statuses[-1] / none:.1f} ×"]


def daemons_cpu(tools: list[Tool]) -> Rows:
    """While 40 jobs go through the head of the queue."""
    costs = []
    for size in (50, 500, 5000):
        with Guardrun(tools[0].folder.parent, f"daemon-{size}") as guardrun:
            (guardrun.folder / "batch.toml").write_text('[[job]]\ncommand = "echo >>done"\n' * size)
            guardrun.call(guardrun.program, "batch", "batch.toml")
            daemon, done = psutil.Process(guardrun.daemon()), guardrun.folder / "done"
            wait_for(lambda done=done: done.exists() and done.stat().st_size >= 8)
            first, before = done.stat().st_size, cpu_seconds([daemon.pid])
            wait_for(lambda done=done, first=first: done.stat().st_size >= first + 40)
            costs.append((cpu_seconds([daemon.pid]) - before) / 40)
            guardrun.call(guardrun.program, "cancel", "--all")
    yield "The daemon's CPU for each job, with 50, 500 and 5,000 queued", "1.5 × the first", cell(costs)


def seconds_to_cancel(guardrun: Guardrun, runs: int) -> float:
    (guardrun.folder / "batch.toml").write_text('[[job]]\ncommand = "true"\n' * runs)
    guardrun.call(guardrun.program, "batch", "batch.toml", "--at", "1h")
    return seconds_of(partial(guardrun.call, guardrun.program, "cancel", "--all"))


def cancelling(tools: list[Tool]) -> Rows:
    times = []
    for size in (500, 5000):
        with Guardrun(tools[0].folder.parent, f"cancel-{size}") as guardrun:
            times.append(seconds_to_cancel(guardrun, size))
    yield "`cancel --all` of 500 and 5,000 runs", "12 × the first", cell(times)


def write_report(guardrun: Guardrun, tests: int) -> list[str]:
    """Returns the words of a run that produces it."""
    with open(guardrun.folder / "made", "w") as file:
        file.write("<testsuite>")
        for number in range(tests):
            failure = '<failure message="wrong"/>' * (number % 100 == 0)
            file.write(f'<testcase classname="T{number // 20}" name="t{number}">{failure}</testcase>')
        file.write("</testsuite>")
    return ["--report", "report.xml", "sh", "-c", "seq 1000; sleep 2; cp made report.xml"]


def report(tools: list[Tool]) -> Rows:
    guardrun = Guardrun(tools[0].folder.parent, "report")
    guardrun.start(*guardrun.running(*write_report(guardrun, 300))).wait(60)
    multiply(guardrun, 999, whole=True)
    forms = ("text", "markdown", "html")
    times = interleaved(
        [partial(guardrun.call, guardrun.program, "report", "--format", form) for form in forms], 5
    )
    yield "`report` of 1,000 failed runs as text, Markdown and HTML", "2,000 ms", cell(times)
