"""Costs of finding and reading test reports."""

import sys
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import iterparse

from benchmarks.measuring import MIB, Rows, added_time, interleaved, ms
from benchmarks.tools import Guardrun, Tool
from guardrun.config.settings import Settings
from guardrun.results.reports import read_files

_READ_ALONE = """import sys, pathlib
from guardrun.config.settings import Settings
from guardrun.results.reports import read_files
path = pathlib.Path(sys.argv[1])
assert read_files({path: path.stat()}, path.parent, Settings()).table.counts.ran
print(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1])"""


def _read(paths: list[Path]) -> None:
    read_files({path: path.stat() for path in paths}, paths[0].parent, Settings())


def _iterparse(path: Path) -> None:
    for _, element in iterparse(path):
        element.clear()


def _peak_memory(guardrun: Guardrun, path: Path) -> str:
    return f"{int(guardrun.output_of(sys.executable, '-c', _READ_ALONE, str(path))) >> 10} MiB"


def _rows(count: int, inside: str = "") -> str:
    row = '<testcase classname="shop.Cart{}Test" name="test{}" time="0.012">{}</testcase>\n'
    return "".join(row.format(number // 50, number, inside) for number in range(count))


def discovery(tools: list[Tool]) -> Rows:
    layouts = {
        "100 Maven modules with 2,000 old reports": "module{0}/src/main/java/package{1}/File{2}.java",
        "2,000 plain folders": "part{0}/folder{1}/file{2}",
    }
    for number, (title, layout) in enumerate(layouts.items()):
        guardrun = Guardrun(tools[0].folder.parent, f"discovery{number}")
        (guardrun.folder / ".git/info/exclude").write_text("*\n")  # or git's time would drown the search's
        for file in range(20_000):
            path = guardrun.folder / layout.format(file // 200, file // 10 % 20, file % 10)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        for module in guardrun.folder.glob("module*"):
            (module / "pom.xml").touch()
            (reports := module / "target/surefire-reports").mkdir(parents=True)
            for report in range(20):
                (reports / f"TEST-{report}.xml").touch()
        runs = [partial(guardrun.call, *guardrun.running(*flags, "true")) for flags in ([], ["--no-report"])]
        added = added_time(*runs, pairs=80)
        yield f"Looking for reports among 20,000 files in {title}", "50 ms", [ms(added)]


def reading(tools: list[Tool]) -> Rows:
    guardrun = Guardrun(tools[0].folder.parent, "reading")
    path = guardrun.folder / "report.xml"
    for title, inside in (
        ("1 KB of output each", f"<system-out>{'x' * 1024}</system-out>"),
        ("no output", ""),
    ):
        path.write_text(f"<testsuite>{_rows(100_000, inside)}</testsuite>")
        ours, bare = interleaved([partial(_read, [path]), partial(_iterparse, path)], 5)
        measured = f"{ms(ours)}, {ours / bare:.1f} ×, {_peak_memory(guardrun, path)}"
        yield f"Reading 100,000 tests with {title}", "3 × a bare `iterparse`", [measured]


def reading_odd_reports(tools: list[Tool]) -> Rows:
    guardrun = Guardrun(tools[0].folder.parent, "odd-reports")
    path = guardrun.folder / "report.xml"
    times = []
    for length in (10 * MIB, 100 * MIB):
        failure = f'<failure message="{"x" * length}"/>'
        path.write_text(f"<testsuite>{_rows(1, failure)}</testsuite>")
        times += interleaved([partial(_read, [path])], 3)
    measured = f"{ms(times[0])}, {ms(times[1])}, {_peak_memory(guardrun, path)}"
    yield "Reading one attribute of 10 MiB and of 100 MiB", "10 × the first", [measured]

    peaks = []
    for depth in (1, 98):
        path.write_text('<testsuite name="s">' * depth + _rows(135_000) + "</testsuite>" * depth)
        peaks.append(_peak_memory(guardrun, path))
    yield "Memory for a 10 MiB report, flat and nested 98 deep", "the same", [", ".join(peaks)]

    for number in range(20_001):
        (guardrun.folder / f"{number}.xml").write_text(f"<testsuite>{_rows(1)}</testsuite>")
    [seconds] = interleaved([lambda: _read([*guardrun.folder.glob("[0-9]*.xml")])], 3)
    yield "Listing and refusing 20,001 reports", "none is read", [ms(seconds)]
