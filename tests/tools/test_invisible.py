"""Bare and guarded, a job exits with the same code and prints the same, and the counts are its tool's own.

Each case uses the very setting that a probe needs, or the tool's retries, filters, coverage or workers.
"""

# ruff: noqa: E501 (the tables have a row for each case)

import re
import shlex
import sys

import pytest
from box import TOOLS
from real_projects import OTHER, gradle_project, maven_project, needs_gradle, needs_maven, needs_node
from suites_to_hear import (
    cargo_suite,
    go_suite,
    jvm_suite,
    needs_cargo,
    needs_go,
    npm_suite,
    pytest_suite,
    unittest_suite,
)

# Each finds how many tests have passed in a tool's output. Its matches are added up.
PASSED_IN = {
    "pytest": lambda text: numbers(r"(\d+) passed", text),
    "unittest": lambda text: (
        numbers(r"Ran (\d+)", text) - numbers(r"(?:failures|errors|skipped|successes)=(\d+)", text)
    ),
    "cargo": lambda text: numbers(r"(\d+) passed;", text),
    "go": lambda text: text.count("--- PASS"),
    "node": lambda text: numbers(r"[#\u2139] pass (\d+)", text),
    "js": lambda text: (
        numbers(r"Tests:? .*?(\d+) passed", text) + numbers(r"Tests .*?(\d+) expected fail", text)
    ),
    "maven": lambda text: sum(
        int(n[0]) - sum(map(int, n[1:]))
        for n in re.findall(
            r"run: (\d+), Failures: (\d+), Errors: (\d+), Skipped: (\d+)(?:, Flakes: \d+)?\n", text
        )
    ),
    "gradle": lambda text: numbers(r"Summary: (\d+) passed", text),
}
# Such as "850ms", "1 second", "1m 2s", "1 minute, 2.5 seconds" and "a second". nox leaves out a short one.
_DURATION = r"(?:(?:[\d.]+|\ba) ?(?:m?s|m|min|sec|(?:second|minute)s?)\b,? ?)+"
_VARYING = re.compile(
    rf"( in |took )?{_DURATION}|\(\d+\)|\d+:\d+:\d+|duration_ms.*|\"(Time|Elapsed)\":[^,}}]*|0x\w+|go-build\d+|[/]tmp/\S+|Run ID.*|pid=\d+"
)
# Gradle names a task once more, without its result, if the task's output has waited for two seconds, and jest
# remarks on an exit that takes one.
_OF_THE_MOMENT = re.compile(
    r"guardrun:|Picked up JAVA_TOOL|\s+at |Time:|\s+Duration|> Task :\S+$|Jest did not exit|.*--detectOpenHandles|\s*$"
)


def numbers(pattern, text):
    return sum(map(int, re.findall(pattern, text)))


def check(box, script, tool, is_heard=True):
    def steady(done):
        lines = (done.out + done.err).splitlines()
        return done.code, sorted(
            _VARYING.sub("", line).rstrip(" ()") for line in lines if not _OF_THE_MOMENT.match(line)
        )

    bare = box.shell(script)
    record = box.run(script, "--quiet", "--jvm-mode", "observe")

    assert steady(box.last) == steady(bare), set(steady(box.last)[1]) ^ set(steady(bare)[1])
    assert any(one["heard"] for one in record["runners"]) is is_heard
    if is_heard:
        assert (
            record["tests"]["passed"] + record["tests"]["flaky"] == PASSED_IN[tool](bare.out + bare.err) > 0
        )
        assert not record["tests"]["unfinished"]


def cases(table):
    return pytest.mark.parametrize(("files", "script"), table.values(), ids=table)


def write(box, files):
    for name, text in files.items():
        box.write(name, text)


SHOWS_ITS_WORLD = "import sys, importlib.metadata as m\ndef test_world(): print(sys.path, sorted(d.name for d in m.distributions()))"
FLAKY = "tries = []\ndef test_flaky(): tries.append(1); assert len(tries) > 1"
PYTHON = TOOLS / "python-other/bin/python" if OTHER else sys.executable
SHOWS_ITS_PROCESS = """#[test] fn a() {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:\\t")).unwrap();
    println!("ignores {:b}", u64::from_str_radix(ignored, 16).unwrap() & 0x7fff_ffff); // the rest are libc's
    println!("{} open files", std::fs::read_dir("/proc/self/fd").unwrap().count());
}"""
# fmt: off
PYTEST = {
    "its path and packages": ({"test_world.py": SHOWS_ITS_WORLD}, "PYTHON -m pip freeze; PYTEST -s"),
    "an added path":         ({"lib/test_a.py": "import top\ndef test_a(): pass", "top.py": ""}, "PYTHONPATH=lib:$PYTHONPATH PYTHON -c 'import sys; print(sys.path)'; PYTEST lib"),
    "a filter":              ({}, "PYTEST -k 'adds or later'"),
    "no autoload":           ({}, "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 PYTEST"),
    "reruns":                ({"test_flaky.py": FLAKY}, "PYTEST --reruns 1"),
    "a retry of its own":    ({"test_flaky.py": FLAKY, "conftest.py": """import pytest
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item, call):
    report = (yield).get_result()
    if report.failed and "flaky" in item.name:
        report.outcome = "retried"; item.ihook.pytest_runtest_logreport(report=report); report.outcome, report.longrepr = "passed", None
def pytest_report_teststatus(report): return ("retried", "R", "RETRY") if report.outcome == "retried" else None"""}, "PYTEST"),
    "workers":               ({}, "FIXED=1 PYTEST -n2 | tail -1"),
    "coverage":              ({}, "PYTEST --cov=."),
    "tox":                   ({"tox.ini": f"[tox]\nenvlist = a,b\n[testenv]\nskip_install = true\nallowlist_externals = *\nsetenv = PYTHONPATH=src\ncommands = {PYTHON} -m pytest -q --tb=no"}, "tox -q"),
    "nox":                   ({"noxfile.py": f"import nox\n@nox.session(python=False)\ndef tests(s): s.run('{PYTHON}', '-m', 'pytest', '-q')"}, "nox"),
}
CASES_OF_UNITTEST = """import unittest
class Odd(unittest.TestCase):
    @unittest.expectedFailure
    def test_known(self): self.fail()
    def test_parts(self):
        for number in 1, 2:
            with self.subTest(number): self.assertEqual(number, 1)
class Unready(unittest.TestCase):
    @classmethod
    def tearDownClass(cls): pass
    def test_a(self): pass
"""
DJANGO = {"settings.py": "SECRET_KEY = 'x'", "test_more.py": "import django.test as t\nclass More(t.SimpleTestCase):\n    def test_a(self): pass"}
UNITTEST = {
    "subtests":              ({"test_odd.py": CASES_OF_UNITTEST}, "PYTHON -m unittest -v -b"),
    "a broken module":       ({"test_torn.py": "import missing"}, "PYTHON -m unittest"),
    "a filter":              ({}, "PYTHON -m unittest -k adds"),
    "coverage":              ({}, "FIXED=1 PYTHON -m coverage run -m unittest; PYTHON -m coverage report"),
    "Django":                (DJANGO, "PYTHON -m django test --settings=settings"),
    "Django's workers":      (DJANGO, "FIXED=1 PYTHON -m django test --settings=settings --parallel 2 2>&1 | tail -4"),
}
NODE = {
    "coverage":              ({}, "node --test --experimental-test-coverage"),
    "a filter in a suite":   ({}, "node --test --test-name-pattern='adds|later'"),
    "its own options":       ({"first.cjs": "globalThis.first = 1"}, "NODE_OPTIONS=\"$NODE_OPTIONS -r ./first.cjs\" node --test"),
    "an expected failure":   ({"a.test.js": "require('node:test')('a', { expectFailure: true }, () => { throw 1 })"}, "node --test"),
}
JS = {
    "jest for an agent":     ({}, "CLAUDECODE=1 AI_AGENT=1 npx jest"),
    "jest's own reporters":  ({}, "npx jest --reporters=summary"),
    "jest's retries":        ({"a.test.js": "jest.retryTimes(1); let n = 0; it('a', () => { if (!n++) throw 1 })"}, "FIXED=1 npx jest --coverage -i 2>&1 | grep -v '^PASS'"),
    "vitest's retries":      ({"a.test.js": "it.fails('a', () => { throw 1 }); let n = 0; it('b', () => { if (!n++) throw 1 })"}, "FIXED=1 npx vitest run --globals --retry=1 --no-color | tail -6"),
    "vitest's filter":       ({}, "npx vitest run --globals -t adds --no-color"),
}
CARGO = {
    "a hyphen":              ({"tests/a.rs": '#[test] fn a() { std::env::var("MY-TOOL").unwrap(); }'}, "env MY-TOOL=1 cargo test --no-fail-fast"),
    "another platform's runner": ({".cargo/config.toml": "[target.'cfg(not(unix))']\nrunner = 'false'"}, "cargo test"),
    "the newer layout":      ({}, "RUSTC_BOOTSTRAP=1 cargo -Zbuild-dir-new-layout test"),
    "a filter":              ({}, "cargo test adds -- --nocapture"),
    "its signals and files": ({"tests/a.rs": SHOWS_ITS_PROCESS}, "cargo test --test a -- --nocapture"),
}
GO = {
    "an open line":          ({"a_test.go": 'package shop\nimport ("fmt"; "testing")\nfunc TestA(t *testing.T) { fmt.Print("50%") }'}, "go test -count=1 -v"),
    "coverage":              ({"a.go": "package shop\nfunc A() {}"}, "FIXED=1 go test -count=1 -v -coverprofile=c.out; cat c.out"),
    "JSON":                  ({}, "go test -count=1 -json -run 'adds|breaks'"),
    "its own flags":         ({}, 'GOFLAGS="$GOFLAGS -v" go test -count=1 -shuffle=1 ./...'),
}
# fmt: on


def with_python(script):
    return re.sub(
        r"\bPYTHON\b", str(PYTHON), re.sub(r"\bPYTEST\b", "PYTHON -m pytest -q -p no:cacheprovider", script)
    )


@cases(PYTEST)
def test_pytest(box, files, script):
    pytest_suite(box)
    write(box, files)
    check(box, with_python(script), "pytest")


@cases(UNITTEST)
def test_unittest(box, files, script):
    unittest_suite(box)
    write(box, files)
    check(box, with_python(script), "unittest")


@pytest.mark.parametrize(
    "default", ["export PYTHONPATH ?= src", "export PYTHONPATH := $(shell echo $${PYTHONPATH:-src})"]
)
def test_a_probe_stays_out_where_it_would_displace_a_default(box, default):
    write(
        box,
        {
            "Makefile": f"{default}\ntest:\n\t@{with_python('PYTEST')}",
            "src/shop.py": "",
            "test_a.py": "import shop\ndef test_a(): pass",
        },
    )
    check(box, "make", "pytest", is_heard=False)

    assert "default" in box.json("show")["runners"][0]["why"]


@needs_node
@cases(NODE)
def test_node(box, files, script):
    npm_suite(box, "node --test")
    write(box, files)
    check(box, script, "node")


@needs_node
@cases(JS)
def test_jest_and_vitest(box, files, script):
    npm_suite(box, "jest")
    write(box, files)
    check(box, script, "js")


@needs_cargo
@cases(CARGO)
def test_cargo(box, files, script):
    cargo_suite(box)
    write(box, files)
    box.shell(script)  # which builds it
    check(box, script, "cargo")


@needs_cargo
@pytest.mark.parametrize(
    ("file", "script"),
    [("own.toml", "cargo --config own.toml test"), ("src/.cargo/config.toml", "cd src; cargo test")],
)
def test_cargo_keeps_a_runner_of_its_own(box, file, script):
    cargo_suite(box)
    box.write(file, """[target.'cfg(all(unix, target_os = "linux"))']\nrunner = "env FIXED=1" """)
    assert (box.shell(script).code, box.run(script)["exit_code"]) == (0, 0)
    assert "runner of its own" in box.json("show")["runners"][0]["why"]


@needs_go
@cases(GO)
def test_go(box, files, script):
    go_suite(box)
    write(box, files)
    check(box, script, "go")


SHOWS_ITS_JVM = """public class WorldTest { @%s public void world() {
    System.out.println(System.getProperty("own") + getClass().getResource("/rates") + System.getProperty("java.class.path").split(":").length);
} }"""
ANNOTATIONS = {
    "junit4": "org.junit.Test",
    "junit5": "org.junit.jupiter.api.Test",
    "testng": "org.testng.annotations.Test",
}


@needs_maven
@pytest.mark.parametrize(("framework", "forks"), [("junit4", True), *((name, False) for name in ANNOTATIONS)])
def test_maven(box, framework, forks):
    command = jvm_suite(box, maven_project, framework, forks=forks)
    own = "<additionalClasspathElements><one>extra</one></additionalClasspathElements><argLine>-Down=1</argLine>"
    pom = box.read("pom.xml").replace(
        "2.22.3</version>", f"2.22.3</version><configuration>{own}</configuration>"
    )
    write(
        box,
        {
            "pom.xml": pom,
            "extra/rates": "",
            "src/test/java/WorldTest.java": SHOWS_ITS_JVM % ANNOTATIONS[framework],
        },
    )
    check(box, f"rm -rf target; {shlex.join(command)} -Dsurefire.rerunFailingTestsCount=0", "maven")


@needs_gradle
@pytest.mark.parametrize(
    ("framework", "option"),
    [("junit4", ""), ("testng", ""), ("junit5", "-Dorg.gradle.unsafe.isolated-projects=true" * (not OTHER))],
)
def test_gradle_behind_a_script(box, framework, option):
    command = jvm_suite(box, gradle_project, framework)
    own = "\ntest { jvmArgs '-Down=1'; testLogging.showStandardStreams = true }"
    write(
        box,
        {
            "build.gradle": box.read("build.gradle") + own,
            "src/test/java/WorldTest.java": SHOWS_ITS_JVM % ANNOTATIONS[framework],
        },
    )
    box.write("ci.sh", f"rm -rf build .gradle; {shlex.join(command)} --no-daemon {option}")
    check(box, "bash ci.sh", "gradle")
