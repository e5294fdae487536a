"""What a snapshot costs in a large checkout, and what `tests` costs over a long history."""

import os
import time
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median

from benchmarks.measuring import Rows, interleaved, ms, seconds_of
from benchmarks.scaling import multiply
from benchmarks.tools import PROGRAM, Guardrun, Tool

FILES, CHANGED = 20_000, 12
RUNS, TESTS = 200, 5000
TIMES = 9
IGNORED, IGNORED_BYTES = 5000, 100 << 20


class LargeCheckout(Guardrun):
    """Each measured command finds `CHANGED` files with content that no snapshot has seen."""

    def __init__(self, parent: Path, label: str = "", program: Path = PROGRAM) -> None:
        super().__init__(parent, label, program)
        self._versions = count()
        self._files = [self.folder / f"src/{number // 50}/File{number}.java" for number in range(FILES)]
        for path in self._files:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(f"// {path.name}\n" * 100)
        (self.folder / ".gitignore").write_text("/*\n!/src\n")
        for number in range(IGNORED):
            (path := self.folder / f"generated/{number // 50}/{number}.bin").parent.mkdir(
                parents=True, exist_ok=True
            )
            path.write_bytes(os.urandom(IGNORED_BYTES // IGNORED))
        commit = "git -c gc.auto=0 -c user.name=b -c user.email=b@b commit -m files"
        self.call("sh", "-c", f"git add . && {commit} && git gc && sync && git status")

    def edit(self) -> None:
        version = next(self._versions)
        for path in self._files[:: FILES // CHANGED][:CHANGED]:
            path.write_text(f"// version {version}\n")

    def seconds_to_submit(self, *flags: str) -> float:
        self.edit()
        return seconds_of(partial(self.call, *self.queueing(*flags, "--at", "1h", "true")))

    def seconds_to_start(self, *flags: str) -> float:
        """From `resume` to the job's first instruction, for a run that was queued before."""
        self.edit()
        self.call(self.program, "pause")
        run_id = self.output_of(*self.queueing(*flags, "date", "+%s.%N")).decode().strip()
        resumed_at = time.time()
        self.call(self.program, "resume")
        self.call(self.program, "wait", run_id)
        return float(self.output_of(self.program, "logs", run_id)) - resumed_at


def added_by_a_snapshot(seconds_with: Callable[..., float]) -> float:
    return median(seconds_with("--snapshot") - seconds_with() for _ in range(TIMES))


def snapshots(tools: list[Tool]) -> Rows:
    with LargeCheckout(tools[0].folder.parent) as checkout:
        checkout.daemon()
        first_submit = checkout.seconds_to_submit("--snapshot")
        first_start = checkout.seconds_to_start("--snapshot")
        to_submit = added_by_a_snapshot(checkout.seconds_to_submit)
        to_start = added_by_a_snapshot(checkout.seconds_to_start)
    title = f"What `--snapshot` adds to `submit`, with {CHANGED} of {FILES:,} files changed"
    yield title, "300 ms", [ms(to_submit)]
    yield "What it adds to the job's start, in a warm workspace", "700 ms", [ms(to_start)]
    yield (
        "That checkout's first `submit --snapshot`, and first start",
        "",
        [f"{ms(first_submit)}, {ms(first_start)}"],
    )


def tests_history(tools: list[Tool]) -> Rows:
    guardrun = Guardrun(tools[0].folder.parent, "test-history")
    with open(guardrun.folder / "made", "w") as file:
        file.write("<testsuite>")
        for number in range(TESTS):
            # Only with failures does `tests` have flaky ones to look for.
            failure = '<failure message="wrong"/>' if number % 100 == 0 else ""
            names = f'classname="org.example.shop.Cart{number // 20}Test" name="addsUpTheTotal{number}"'
            file.write(f'<testcase {names} time="{number / 1000}">{failure}</testcase>')
        file.write("</testsuite>")
    guardrun.start(*guardrun.running("--report", "report.xml", "cp", "made", "report.xml")).wait(60)
    multiply(guardrun, RUNS - 1, whole=True)
    if [test["runs"] for test in guardrun.json("tests")] != [RUNS] * TESTS:
        raise RuntimeError("`tests` did not count every run of every test")
    [seconds] = interleaved([partial(guardrun.call, guardrun.program, "tests")], 5)
    yield f"`tests` over {RUNS} runs of {TESTS:,} tests", "2,000 ms", [ms(seconds)]


def ignored_inputs(tools: list[Tool]) -> Rows:
    guardrun = Guardrun(tools[0].folder.parent, "inputs")
    (guardrun.folder / ".gitignore").write_text("/.cache/\n/.local/\nnode_modules\n")
    run = partial(guardrun.call, *guardrun.running("--snapshot", "true"))
    [without] = interleaved([run], 3)
    for number in range(50_000):
        (path := guardrun.folder / f"node_modules/p{number // 100}/lib{number % 5}/{number}.js").parent.mkdir(
            parents=True, exist_ok=True
        )
        path.write_text("// code\n" * 200)
    first = seconds_of(run)
    [warm] = interleaved([run], 3)
    yield (
        "What a `node_modules` of 50,000 files adds to a snapshot: first, and warm",
        "",
        [f"{ms(first - without)}, {ms(warm - without)}"],
    )
