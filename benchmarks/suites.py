"""What it costs to hear a suite's tests, and what that gains."""

import shutil
import sys
import time
from functools import partial
from pathlib import Path
from statistics import median

import psutil

from benchmarks.measuring import MIB, Rows, interleaved, mib, ms, seconds_of, wait_for
from benchmarks.tools import Guardrun, Tool

PYTEST = (sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider")
JAVA_PROJECT = Path(__file__).parents[1] / "tests/tools/projects/java"
MAVEN = ("mvn", "--offline", "-Dmaven.repo.local=/usr/share/maven-repo", "-Pjunit5", "test")


def with_tests(tools: list[Tool], label: str, source: str, files: int = 1) -> Guardrun:
    """Each file has the same source, and its own number in FILE."""
    guardrun = Guardrun(tools[0].folder.parent, label)
    (guardrun.folder / ".gitignore").write_text("/.cache/\n/.local/\n__pycache__\ntarget\n*.mark\n")
    for number in range(files):
        text = f"import os, pathlib, time, pytest\nFILE = {number}\n{source}"
        (guardrun.folder / f"test_{number:03}.py").write_text(text)
    return guardrun


def probes(tools: list[Tool]) -> Rows:
    def added(guardrun: Guardrun, command: tuple[str, ...]) -> list[str]:
        runs = [
            partial(guardrun.call, *guardrun.running(flag, *command)) for flag in ("--probes", "--no-probes")
        ]
        heard, unheard = interleaved(runs, 7)
        return [f"{heard / unheard - 1:+.1%} on {ms(unheard)}"]

    guardrun = with_tests(
        tools, "probes", "@pytest.mark.parametrize('n', range(10_000))\ndef test_a(n): pass"
    )
    yield "The probe, on 10,000 trivial pytest tests", "10%", added(guardrun, PYTEST)
    if shutil.which("mvn") and Path("/usr/share/maven-repo/org/junit/jupiter").exists():
        shutil.copytree(
            JAVA_PROJECT, guardrun.folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".git*")
        )
        (folder := guardrun.folder / "src/test/java").mkdir(parents=True)
        methods = "".join(f"@org.junit.jupiter.api.Test void t{number}() {{}}\n" for number in range(20))
        for number in range(50):
            (folder / f"A{number}Test.java").write_text(f"class A{number}Test {{ {methods} }}")
        yield "The probe, on 1,000 trivial tests under Maven", "5%", added(guardrun, MAVEN)


def live_view(tools: list[Tool]) -> Rows:
    guardrun = Guardrun(tools[0].folder.parent, "live")
    event = """echo '{"event": "ended", "test": "t'$n'", "status": "passed"}' >>$GUARDRUN_EVENTS"""
    job = guardrun.start(
        *guardrun.running("bash", "-c", f"for n in {{1..9}}; do sleep 1.13; touch $n; {event}; done; sleep 2")
    )

    def has_passed(count: int) -> bool:
        return any(
            (run["live"]["tests"] or {}).get("passed") == count for run in guardrun.json("status")["running"]
        )

    delays = []
    for number in range(1, 10):
        wait_for((mark := guardrun.folder / str(number)).exists)
        wait_for(partial(has_passed, number))
        delays.append(time.time() - mark.stat().st_mtime)
    job.wait(60)
    yield (
        "From a test's end until `status` has shown it",
        "1,000 ms",
        [f"{ms(median(delays))}; worst {ms(max(delays))}"],
    )


def many_events(tools: list[Tool]) -> Rows:
    guardrun = Guardrun(tools[0].folder.parent, "events")
    cells = []
    for tests in (1, 100, 100_000):
        line = '{"event": "ended", "test": "shop.CartTest.case%d", "status": "passed"}\n'
        (guardrun.folder / "events").write_text(
            "".join(line % (n % tests) for n in range(1 if tests == 1 else 100_000))
        )
        job = guardrun.start(*guardrun.running("sh", "-c", "cat events >>$GUARDRUN_EVENTS; sleep 4"))
        wait_for(lambda: [run for run in guardrun.json("status")["running"] if run["live"]["tests"]])
        time.sleep(2)
        supervisor = psutil.Process(guardrun.json("status")["running"][0]["pids"]["supervisor"])
        cells.append(f"{supervisor.memory_info().rss / MIB:.0f} MiB")
        job.wait(60)
    yield (
        "The supervisor's memory after 1 event, and 100,000 about 100 and 100,000 tests",
        "",
        [", ".join(cells)],
    )

    flood = """cat events events events >>$GUARDRUN_EVENTS
        trap "date +%s.%N >stopped" TERM; date +%s.%N >began; sleep 9 & wait"""
    guardrun.start(*guardrun.running("--timeout", "1s", "sh", "-c", flood)).wait(60)
    began, stopped = (float((guardrun.folder / name).read_text()) for name in ("began", "stopped"))
    yield (
        "How late a `timeout` of 1 s stops a job, while 300,000 events are read",
        "",
        [ms(max(0, stopped - began - 1))],
    )


def long_suite(tools: list[Tool]) -> Rows:
    """Of 100 tests in 20 files, which take 0.2 s each."""
    source = """@pytest.mark.parametrize('n', range(5 * FILE, 5 * FILE + 5))
def test_a(n):
    pathlib.Path(f'{n}.mark').touch(); time.sleep(0.2); assert n != int(os.environ.get('BAD', -1))"""
    guardrun = with_tests(tools, "long", source, files=20)

    def seconds_to_exit(*command: object) -> float:
        return seconds_of(lambda: guardrun.start(*command).wait())

    fast, whole = (
        seconds_to_exit("env", "BAD=10", *guardrun.running(*flags, *PYTEST))
        for flags in (["--fail-fast"], [])
    )
    yield (
        "To the failure of the 11th of 100 tests: with `--fail-fast`, and at the end",
        "",
        [f"{ms(fast)}, {ms(whole)}"],
    )

    (guardrun.folder / "90.mark").unlink()
    job = guardrun.start(*guardrun.running(*PYTEST))
    wait_for((guardrun.folder / "90.mark").exists)
    job.terminate()
    job.wait(60)
    first = (guardrun.folder / "89.mark").stat().st_mtime
    rest = seconds_of(partial(guardrun.call, guardrun.program, "rerun", "--unfinished"))
    if (guardrun.folder / "89.mark").stat().st_mtime != first or guardrun.json("show")["tests"][
        "passed"
    ] != 100:
        raise RuntimeError("--unfinished repeated or lost a test")
    again = seconds_of(partial(guardrun.call, guardrun.program, "rerun"))
    yield (
        "To a verdict after a stop at nine tenths: with `--unfinished`, and anew",
        "",
        [f"{ms(rest)}, {ms(again)}"],
    )


def shards(tools: list[Tool]) -> Rows:
    def sharded(guardrun: Guardrun) -> None:
        flags = "--shards", "4", "--slots", "1", "--slot-capacity", "4", "--memory-reserve", "64m"
        batch = guardrun.output_of(*guardrun.queueing(*flags, *PYTEST)).strip()
        guardrun.call(guardrun.program, "wait", batch)

    uneven = "def test_a(): time.sleep(0.1 + FILE * FILE / 400)"
    with with_tests(tools, "shards", uneven, files=40) as guardrun:
        whole = seconds_of(partial(guardrun.call, *guardrun.running(*PYTEST)))
        in_four = seconds_of(partial(sharded, guardrun))
    yield "Files of uneven length in four shards", "0.33 ×", [f"{in_four / whole:.2f} × {ms(whole)}"]


def many_shards(tools: list[Tool]) -> Rows:
    """With a runner that costs next to nothing, so that guardrun's own share shows."""
    with Guardrun(tools[0].folder.parent, "many-shards") as guardrun:
        runner = sys.executable, str(Path(__file__).with_name("large_suite.py"))

        def cost(*words: object) -> list[str]:
            before = _disk_use(guardrun.state)
            began, peak = time.perf_counter(), 0
            job = guardrun.start(*words)
            while job.poll() is None:
                peak = max(peak, _largest_watcher(guardrun))
                time.sleep(0.5)
            seconds, disk = time.perf_counter() - began, _disk_use(guardrun.state) - before
            return [f"{seconds:.0f} s, {mib(peak)}, {mib(disk)}"]

        costs = "time, the largest process, disk"
        yield f"100,000 tests in one run: {costs}", "", cost(*guardrun.running(*runner))
        submit = '"$0" wait "$("$0" submit --shards 50 --slots 1 --memory-reserve 64m "$@")"'
        yield f"In 50 shards: {costs}", "", cost("sh", "-c", submit, guardrun.program, *runner)
        if guardrun.json("show", guardrun.json("show")["batch"])["tests"]["passed"] != 100_000:
            raise RuntimeError("the shards did not run every test once")
        cells = cost("env", "POLLUTE=1", *guardrun.running("--triage", *runner))
        if [finding["polluters"] for finding in guardrun.json("show")["triage"]] != [["f123.t45"]]:
            raise RuntimeError("triage did not find the polluter")
        yield f"With a triage that finds one polluter: {costs}", "", cells


def _disk_use(folder: Path) -> int:
    return sum(path.lstat().st_blocks * 512 for path in folder.rglob("*"))


def _largest_watcher(guardrun: Guardrun) -> int:
    """The resident size of the largest process of guardrun's own that works for this folder."""
    found = psutil.process_iter(["environ", "memory_info"])
    own = (one.info for one in found if (one.info["environ"] or {}).get("HOME") == str(guardrun.folder))
    return max((one["memory_info"].rss for one in own if "GUARDRUN_RUN_ID" not in one["environ"]), default=0)
