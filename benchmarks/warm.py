"""guardrun beside the user's own command, after a small edit and with warm caches."""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from functools import partial
from itertools import count
from pathlib import Path

from benchmarks.measuring import Row, Rows, in_turns, interleaved, ms, seconds_of
from benchmarks.scaling import multiply
from benchmarks.suites import JAVA_PROJECT, MAVEN, PYTEST
from benchmarks.tools import PROJECT, Guardrun, Missing, Tool, installed

TIMES = 3
TESTS, SECONDS_EACH = 40, 0.2
TOOLS = PROJECT / "build/tools"  # as `make test-tools` fills it
_VERSIONS = count()


class Project(Guardrun):
    """A checkout in which each measured command finds one file changed. VERSION stands for the change."""

    def __init__(self, tools: list[Tool], label: str, files: dict[str, str], edited: str) -> None:
        super().__init__(tools[0].folder.parent, label)
        self._edited, self._text = self.folder / edited, files[edited]
        (home := self.folder.with_name(f"{label}-home")).mkdir()
        self.environment["HOME"] = str(home)
        self.environment["PATH"] += f":{TOOLS}/go/bin:{TOOLS}/gradle/bin:{TOOLS}/rust/bin"
        self.environment["RUSTUP_HOME"] = os.environ.get("RUSTUP_HOME", str(Path.home() / ".rustup"))
        self.state = home / ".local/state/guardrun"
        ignored = "__pycache__\ntarget\nbuild\n.gradle\nnode_modules\nCargo.lock\n"
        for name, text in (files | {".gitignore": ignored}).items():
            (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        self.call("sh", "-c", "git add . && git -c user.name=b -c user.email=b@b commit -m files")

    def has(self, program: str) -> bool:
        is_there = bool(shutil.which(program, path=self.environment["PATH"]))
        if not is_there:
            print(f"Skipped {self.folder.name}: there is no {program}.", file=sys.stderr)
        return is_there

    def after_an_edit(self, command: Sequence[str]) -> float:
        self._edited.write_text(self._text.replace("VERSION", str(next(_VERSIONS))))
        return seconds_of(partial(self.call, *command))

    def beside_bare(
        self, title: str, target: str, bare: Sequence[str], *ways: str, times: int = TIMES
    ) -> Row:
        """Each way is the flags of one guarded command."""
        commands = [bare, *(self.running(*way.split(), "--", *bare) for way in ways)]
        in_turns(commands, self.after_an_edit, 1)
        plain, *guarded = in_turns(commands, self.after_an_edit, times)
        return title, target, [f"{', '.join(f'{one / plain:.2f}' for one in guarded)} × {ms(plain)}"]

    def plain_and_in_a_snapshot(self, tool: str, bare: Sequence[str]) -> Rows:
        if self.has(bare[0]):
            title = f"{tool} after an edit, beside bare: plain, and in a snapshot"
            yield self.beside_bare(title, "1.05, 1.1 ×", bare, "", "--snapshot")


def go_after_an_edit(tools: list[Tool]) -> Rows:
    files = {"go.mod": "module example.org/shop\ngo 1.21\n"}
    for number in range(30):
        files[f"p{number}/code.go"] = 'package p\nfunc Price() string { return "VERSION" }\n'
        files[f"p{number}/code_test.go"] = """package p\nimport ("testing"; "time")
            func TestPrice(t *testing.T) { time.Sleep(500 * time.Millisecond); t.Log(Price()) }"""
    if (project := Project(tools, "go", files, "p0/code.go")).has("go"):
        title = "`go test ./...` after an edit of one package in 30, beside bare"
        yield project.beside_bare(title, "1.5 ×", ["go", "test", "./..."], "", times=7)


def _java(tools: list[Tool], label: str, milliseconds_each: int) -> Project:
    files = {
        name: (JAVA_PROJECT / name).read_text() for name in ("pom.xml", "build.gradle", "settings.gradle")
    }
    files["gradle.properties"] = "framework=junit5\n"
    files[edited := "src/main/java/Price.java"] = 'class Price { static String of() { return "VERSION"; } }'
    test = f"void t() throws Exception {{ Thread.sleep({milliseconds_each}); Price.of(); }}"
    for number in range(TESTS):
        files[f"src/test/java/A{number}Test.java"] = (
            f"class A{number}Test {{ @org.junit.jupiter.api.Test {test} }}"
        )
    return Project(tools, label, files, edited)


def gradle_after_an_edit(tools: list[Tool]) -> Rows:
    if (project := _java(tools, "gradle", 10)).has("gradle"):
        project.environment["GRADLE_USER_HOME"] = f"{project.environment['HOME']}/.gradle"
        title = "`gradle test` after an edit, with `keep_daemon`, beside bare with its daemon"
        try:
            yield project.beside_bare(
                title, "1.3 ×", ["gradle", "--offline", "test"], "--keep-daemon 2m", times=9
            )
        finally:
            project.call("gradle", "--stop")
            project.call(project.program, "reap")


def maven_after_an_edit(tools: list[Tool]) -> Rows:
    # Debian's Surefire idles for 10 s after a JVM that it has forked.
    yield from _java(tools, "maven", 150).plain_and_in_a_snapshot("Maven", [*MAVEN, "-DforkCount=0"])


def pytest_after_an_edit(tools: list[Tool]) -> Rows:
    test = f"import time, price\ndef test_a(): time.sleep({SECONDS_EACH * 1.2})\n"
    files = {f"test_{number}.py": test for number in range(TESTS)} | {"price.py": "PRICE = 'VERSION'"}
    yield from Project(tools, "pytest", files, "price.py").plain_and_in_a_snapshot("pytest", PYTEST)


def cargo_after_an_edit(tools: list[Tool]) -> Rows:
    pause = f"std::thread::sleep(std::time::Duration::from_secs_f64({SECONDS_EACH * 2}))"
    tests = "".join(f"#[test] fn t{number}() {{ {pause} }}\n" for number in range(TESTS))
    files = {
        "Cargo.toml": '[package]\nname = "shop"\nversion = "0.1.0"\nedition = "2021"\n',
        "src/lib.rs": f'pub const PRICE: &str = "VERSION";\n{tests}',
    }
    command = ["cargo", "test", "--offline", "--", "--test-threads=2"]
    yield from Project(tools, "cargo", files, "src/lib.rs").plain_and_in_a_snapshot("cargo", command)


def jest_after_an_edit(tools: list[Tool]) -> Rows:
    try:
        modules = installed("jest/node_modules", ["npm", "install", "--prefix", "jest", "jest@29.7.0"])
    except Missing as why:
        print(f"Skipped jest: {why}.", file=sys.stderr)
        return
    test = (
        f"require('./price'); it('a', () => new Promise((done) => setTimeout(done, {SECONDS_EACH * 1000})))"
    )
    files = {f"{number}.test.js": test for number in range(TESTS)}
    files |= {"price.js": "exports.price = 'VERSION'", "package.json": '{"scripts": {"test": "jest"}}'}
    project = Project(tools, "jest", files, "price.js")
    subprocess.run(["cp", "--archive", modules, project.folder], check=True)
    yield from project.plain_and_in_a_snapshot("jest", ["npm", "test"])


def known_verdict(tools: list[Tool]) -> Rows:
    files = {f"src/{number // 50}/{number}.py": f"# {number}\n" * 100 for number in range(5000)}
    project = Project(tools, "verdict", files, "src/0/0.py")
    project.call(*project.running("true"))
    multiply(project, 2000, whole=True)
    commands = [project.program, "verdict", "--", "true"], [project.program, "status"], ["git", "status"]
    verdict, *others = interleaved([partial(project.call, *command) for command in commands], 15)
    title = "`verdict` among 5,000 files and 2,000 runs, beside `status` and `git status` together"
    yield title, "1.5 ×", [f"{verdict / sum(others):.2f} × {ms(sum(others))}"]
