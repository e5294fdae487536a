"""Each probe, in its real tool."""

import re
import shlex
import sys
import time

import pytest
from box import PASSED, bash, ending
from real_projects import gradle_project, maven_project, needs_gradle, needs_maven, needs_node
from suites import counts
from suites_to_hear import (
    BY_FILE,
    GO,
    SELECTING,
    SUITES,
    cargo_suite,
    for_each,
    go_suite,
    jvm_suite,
    needs_cargo,
    needs_go,
    npm_suite,
    pytest_suite,
)


def titles(tests):
    return [re.findall("[a-z]+", test if isinstance(test, str) else test["test"])[-1] for test in tests]


@for_each()
def test_a_hang_is_named_and_what_came_before_it_is_kept(box, suite):
    record = box.run(shlex.join(suite(box)), "--test-timeout", "3s", env={"HANG": "1"})

    assert ending(record) == "interrupted timeout none 124"
    assert (counts(record)["passed"], counts(record)["failed"]) == (1, 1)
    assert (titles(record["failures"]), titles(record["hung"])) == (["breaks"], ["hangs"])


@for_each(*SELECTING)
def test_a_rerun_runs_only_what_failed(box, suite):
    first = box.run(shlex.join(suite(box)))
    assert counts(first) == {"passed": 3, "failed": 1, "skipped": 1}
    assert "wrong total" in first["failures"][0]["message"]

    assert counts(box.rerun("--failed")) == {"failed": 1}
    fixed = box.rerun("--failed", env={"FIXED": "1"})
    assert (ending(fixed), counts(fixed)) == (PASSED, {"passed": 1})


@pytest.mark.parametrize(
    ("body", "result", "expected"),
    [
        ("self.fail()", "def addFailure(self, *_): raise TypeError", {"failed": 1}),
        ("raise KeyboardInterrupt", "pass", {"unfinished": 1}),
        ("with self.subTest(): self.skipTest('no')", "pass", {"passed": 1}),
    ],
)
def test_a_test_of_unittest_has_passed_only_if_its_runner_says_so(box, body, result, expected):
    box.write(
        "suite.py",
        f"""import unittest
class Cart(unittest.TestCase):
    def test_pays(self):
        {body}
class Result(unittest.TextTestResult):
    {result}
unittest.main(testRunner=unittest.TextTestRunner(resultclass=Result))""",
    )

    assert counts(box.run(f"{sys.executable} suite.py; exit $?")) == expected


@for_each("nextest")
def test_a_runner_that_only_takes_names(box, suite):
    box.guardrun("run", "--report", "auto", "--", *suite(box))
    assert counts(box.records()[0]) == {"passed": 3, "failed": 1}

    record = box.rerun("--failed", env={"FIXED": "1"})

    assert (ending(record), counts(record)) == (PASSED, {"passed": 1})


@for_each("vitest")
def test_the_events_of_a_large_file_stay_in_order(box, suite):
    command = shlex.join(suite(box))
    box.write("shop.test.js", "for (let n = 0; n < 30000; n++) it(`case ${n}`, () => {})")

    assert counts(box.run(f"{command} >/dev/null")) == {"passed": 30_000}


@for_each(*BY_FILE)
def test_a_runner_that_takes_files_whole(box, suite):
    command = shlex.join(suite(box))
    box.write("tax.test.js", 'it("taxes", () => {})')
    box.commit()
    box.run(command)
    fixed = box.rerun("--failed", env={"FIXED": "1"})
    assert (ending(fixed), counts(fixed)) == (PASSED, {"passed": 4, "skipped": 1})

    record = box.run(command, "--keep-going", "--test-timeout", "2s", env={"HANG": "1", "FIXED": "1"})
    assert (record["verdict"], record["tests"]["passed"], titles(record["hung"])) == ("none", 3, ["hangs"])

    box.env["FIXED"] = "1"
    box.run(command)
    batch = box.guardrun("submit", "--shards", "2", *bash(command)).out.strip()
    assert box.guardrun("wait", batch).code == 0
    assert sorted(part["tests"]["passed"] for part in box.json("show", batch)["parts"]) == [1, 4]


@pytest.mark.parametrize(
    ("name", "option"),
    [
        pytest.param(name, option, marks=SUITES[name][1])
        for name, option in {
            "cargo": "nope",
            "go": "-run nope",
            "jest": "-- -t nope",
            "vitest": "-- -t nope",
        }.items()
    ],
)
def test_a_filter_that_matches_nothing_is_no_pass_the_second_time_either(box, name, option):
    script = f"{shlex.join(SUITES[name][0](box))} {option}"

    assert [ending(box.run(script)) for _ in range(2)] == ["completed none 65"] * 2


@needs_node
def test_nodes_filter_and_a_file_that_does_not_load(box):
    npm_suite(box, "node --test")
    assert ending(box.run("node --test --test-name-pattern=nope")) == "completed none 65"

    box.write("torn.test.mjs", 'import "./missing.js"')
    record = box.run(
        "node --test --test-reporter=junit --test-reporter-destination=out.xml", env={"FIXED": "1"}
    )
    assert (record["tests"]["passed"], len(record["failures"])) == (4, 1)


@pytest.mark.needs("namespaces")
@for_each("cargo", "go")
def test_a_probe_on_a_noexec_mount_is_left_out(box, suite):
    box.mount_small_disk(box.state, "size=64m,noexec")
    record = box.run(shlex.join(suite(box)), env={"FIXED": "1"})

    assert (ending(record), record["evidence"]) == (PASSED, "exit_code")


@needs_node
def test_a_long_name_keeps_the_pass_and_a_probe_out_of_reach_is_no_failure(box):
    box.write("a.test.js", 'require("node:test")("x".repeat(9000), () => {})')
    assert counts(record := box.run("node --test")) == {"passed": 1}
    assert ending(record) == PASSED

    as_in_a_container = "NODE_OPTIONS=${NODE_OPTIONS/=/=/elsewhere} node -p 1"
    assert ending(box.run(as_in_a_container, "--no-probes")) == PASSED
    assert ending(record := box.run(as_in_a_container)) == "completed none 1"
    assert "--no-probes" in record["message"]


def test_pytests_retries_doctests_and_collection_errors(box):
    box.write("shop.py", 'def total():\n    """\n    >>> total()\n    3\n    """\n    return 3\n')
    box.write("test_a.py", "tries = []\ndef test_flaky(): tries.append(1); assert len(tries) > 2")
    command = f"{sys.executable} -m pytest --doctest-modules --reruns 2"
    for more in ("", " -n2", " --junitxml=out.xml"):
        assert counts(box.run(command + more)) == {"passed": 1, "flaky": 1, "extra_attempts": 2}

    box.write("test_b.py", "import missing")
    assert box.run(command)["failures"][0]["message"] == "ModuleNotFoundError: No module named 'missing'"
    box.write("test_b.py", "def test_mended(): pass")
    mended = box.rerun("--failed")
    assert (ending(mended), counts(mended)) == (PASSED, {"passed": 1})


def test_a_crashed_worker_is_a_failure_of_its_test(box):
    box.write("test_a.py", "import os\ndef test_dies(): os.abort()\ndef test_lives(): pass")
    record = box.run(shlex.join([sys.executable, "-m", "pytest", "-n1"]))

    assert (record["verdict"], counts(record)) == ("fail", {"passed": 1, "errored": 1})


def test_pytest_may_only_list_its_tests(box):
    assert (
        ending(box.run(shlex.join(pytest_suite(box, "--collect-only", "-k", "adds")), "--report", "auto"))
        == PASSED
    )


@needs_go
def test_gos_subtests_and_parallel_tests(box):
    source = """package shop
import ("os"; "testing")
func TestCart(t *testing.T) {
    for _, name := range []string{"one (a)", "two"} {
        name := name
        t.Run(name, func(t *testing.T) {
            t.Log("in", name)
            if name != "two" && os.Getenv("FIXED") == "" { t.Error("no") }
        })
    }
}
func TestApart(t *testing.T) { t.Parallel() }
"""
    script = shlex.join(go_suite(box, source))
    box.run(script, "--no-probes")
    plain = box.last.out
    for option in (" -v", " -json", ""):
        assert counts(box.run(script + option)) == {"passed": 2, "failed": 2}
    assert re.sub(r"[\d.]+s", "", box.last.out) == re.sub(r"[\d.]+s", "", plain)
    assert counts(box.rerun("--failed", env={"FIXED": "1"})) == {"passed": 2}

    for _ in range(2):
        assert ending(box.run(script, "--report", "auto", env={"FIXED": "1"})) == PASSED
    box.write("main/main.go", 'package main\nfunc main() { print("ran") }')
    assert (ending(box.run("go vet ./... && go run ./main")), box.last.err[:3]) == (PASSED, "ran")


@needs_go
def test_go_passes_with_a_failing_suite_inside_a_test_and_when_it_only_builds(box):
    source = """package shop
import ("os"; "os/exec"; "testing")
func TestMain(m *testing.M) {
    if code := m.Run(); os.Getenv("DEAF") == "" { os.Exit(code) } else { os.Exit(0) }
}
func TestInner(t *testing.T) { if os.Getenv("INNER") == "" { t.Skip() }; t.Fail() }
func TestOuter(t *testing.T) {
    inner := exec.Command(os.Args[0], "-test.v", "-test.run=Inner")
    inner.Env, inner.Stdout = []string{"INNER=1"}, os.Stdout
    if inner.Run() == nil { t.Fail() }
}
"""
    script = shlex.join(go_suite(box, source))
    for option in ("", " -v", " -run '^$'"):
        assert ending(box.run(script + option)) == PASSED
    assert ending(box.run(f"{script} -v", env={"INNER": "1", "DEAF": "1"})) == "completed none 65"


@needs_go
def test_a_later_part_leaves_out_a_go_test_whole_whatever_its_subtests_are_called(box):
    source = """package shop
import ("fmt"; "os"; "testing")
func TestFiles(t *testing.T) {
    seen := 0
    for n := 0; n < 50; n++ { t.Run(fmt.Sprintf("data/good/(%d).txt", n), func(*testing.T) { seen++ }) }
    if seen != 50 { t.Error("some were left out") }
}
func TestLeaves(t *testing.T) { os.Exit(3) }
func TestLast(t *testing.T) {}
"""
    record = box.run(shlex.join(go_suite(box, source)), "--keep-going")

    assert [counts(one) for one in record["rounds"]] == [{"passed": 51, "unfinished": 1}, {"passed": 1}]


@needs_cargo
def test_cargos_doctests_a_crash_and_a_harness_of_its_own(box):
    source = '/// ```\n/// assert!(std::env::var("FIXED").is_ok());\n/// ```\n'
    source += "pub fn total() {}\n#[test] fn adds() {}"
    script = shlex.join(cargo_suite(box, source=source))
    box.write("tests/own.rs", 'fn main() { println!("ran once"); }')
    box.write("Cargo.toml", box.read("Cargo.toml") + '[[test]]\nname = "own"\nharness = false\n')
    assert counts(box.run(script)) == {"passed": 1, "failed": 1}
    assert box.last.out.count("ran once") == 1
    assert counts(box.rerun("--failed", env={"FIXED": "1"})) == {"passed": 1}

    box.write("src/lib.rs", "#[test] fn leaves() { std::process::exit(0) }\n#[test] fn never() { panic!() }")
    record = box.run(script)
    assert (ending(record), record["cut_off"]) == ("completed none 65", ["shop.leaves"])


@needs_cargo
@pytest.mark.parametrize("edition", ["2021", "2024"])
def test_a_quiet_cargo_is_heard_and_stays_quiet(box, edition):
    kinds = {"": 'assert!(std::env::var("FIXED").is_ok());', "ignore": "", "no_run": "panic!()"}
    doctests = "".join(f"/// ```{kind}\n/// {code}\n/// ```\n" for kind, code in kinds.items())
    script = shlex.join(cargo_suite(box, "test", "-q", "--no-fail-fast"))
    box.write("src/lib.rs", f"{box.read('src/lib.rs')}\n{doctests}pub fn total() {{}}")
    box.write("Cargo.toml", box.read("Cargo.toml").replace("2021", edition))
    box.run(script, "--no-probes")
    plain = box.last.out

    assert counts(box.run(script)) == {"passed": 4, "failed": 2, "skipped": 2}
    assert re.sub(r"[\d.]+|/tmp/\S+", "", box.last.out) == re.sub(r"[\d.]+|/tmp/\S+", "", plain)
    assert ending(box.rerun("--failed", env={"FIXED": "1"})) == PASSED
    assert ending(box.run(f"{script} nope")) == "completed none 65"
    assert counts(box.run(f"{script} --lib -- --include-ignored")) == {"passed": 4, "failed": 1}

    box.write("src/lib.rs", "#[test] fn leaves() { std::process::exit(0) }")
    assert ending(box.run(script)) == "completed none 65"


@needs_cargo
@pytest.mark.parametrize("own", ["", "RUSTDOC=rustdoc"])
def test_each_merged_doctest_keeps_a_process_of_its_own(box, own):
    doctest = "/// ```\n/// shop::STATE.set(1).unwrap();\n/// ```\n"
    state = "pub static STATE: std::sync::OnceLock<u8> = std::sync::OnceLock::new();"
    script = shlex.join(cargo_suite(box, source=doctest * 2 + state))
    box.write("Cargo.toml", box.read("Cargo.toml").replace("2021", "2024"))
    record = box.run(f"{own} {script}", "--expect-tests", "0")

    assert ending(record) == PASSED
    assert "2 passed" in box.last.out
    assert own or counts(record) == {"passed": 2}


@needs_cargo
@pytest.mark.parametrize("runner", [[], ["env", "A=1", "B=2"]])
def test_a_doctest_is_started_by_the_projects_runner_or_by_none(box, runner):
    doctest = '/// ```\n/// assert_eq!(std::env::var("B").is_ok(), %s);\n/// ```\npub fn total() {}'
    script = shlex.join(cargo_suite(box, "test", "--doc", source=doctest % str(bool(runner)).lower()))
    if runner:
        box.write(".cargo/config.toml", f"[target.'cfg(unix)']\nrunner = {runner}")
    record = box.run(script)

    assert (ending(record), counts(record)) == (PASSED, {"passed": 1})


@needs_cargo
def test_cargo_passes_with_a_failing_suite_inside_a_test(box):
    source = """#[test] fn a_outer() {
        let mut inner = std::process::Command::new(std::env::current_exe().unwrap());
        assert!(!inner.arg("b_inner").env("INNER", "1").status().unwrap().success());
    }
    #[test] fn b_inner() { assert!(std::env::var("INNER").is_err()) }"""
    script = shlex.join(cargo_suite(box, source=source))
    for option in ("", " -q"):
        record = box.run(script + option)
        assert (ending(record), counts(record)) == (PASSED, {"passed": 2})


@needs_cargo
def test_output_that_tears_a_rust_tests_line_does_not_make_it_the_one_that_hung(box):
    script = f"{shlex.join(cargo_suite(box))} -- --nocapture"
    box.write("src/lib.rs", box.read("src/lib.rs").replace("fn breaks() {", 'fn breaks() { print!("ok?");'))
    record = box.run(script, "--test-timeout", "3s", env={"HANG": "1"})

    assert (titles(record["failures"]), titles(record["hung"])) == (["breaks"], ["hangs"])
    assert counts(record)["passed"] == 1


NAMED = """package shop; import org.junit.jupiter.api.*; import org.junit.jupiter.params.*;
@DisplayName("The shop") class NamedTest {
    @Test @DisplayName("total is zero (empty cart)")
    void zero() { Assertions.assertNotNull(System.getenv("FIXED")); }
    @Test void steady() {}
    @ParameterizedTest @org.junit.jupiter.params.provider.ValueSource(ints = {1, 2}) void cases(int n) {}
    @Nested class Inner { @Test void nested() {} }
}"""
for_each_jvm_tool = pytest.mark.parametrize(
    "project",
    [pytest.param(maven_project, marks=needs_maven), pytest.param(gradle_project, marks=needs_gradle)],
)


@for_each_jvm_tool
def test_display_names_neither_double_a_test_nor_hide_it_from_a_rerun(box, project):
    script = shlex.join(project(box, "junit5"))
    box.write("src/test/java/shop/NamedTest.java", NAMED)

    assert counts(box.run(script, "--report", "auto")) == {"passed": 4, "failed": 1}
    assert counts(box.rerun("--failed", env={"FIXED": "1"})) == {"passed": 1}
    for _ in range(2):  # neither the part nor the whole is taken to be up to date
        assert counts(box.run(script, "--report", "auto", env={"FIXED": "1"})) == {"passed": 5}


@needs_gradle
def test_gradles_configuration_cache_takes_the_probe(box):
    command = [*jvm_suite(box, gradle_project, "junit5"), "--configuration-cache"]
    box.write("build.gradle", re.sub(r"(?s)afterSuite.*", "}", box.read("build.gradle")))

    for _ in range(2):  # the second build reuses the first one's configuration
        box.guardrun("run", *command)
        record = box.json("show")
        assert (record["evidence"], counts(record)["failed"]) == ("events", 1)
    assert counts(box.rerun("--failed")) == {"failed": 1}


@needs_maven
def test_a_failing_suite_that_a_jvms_test_starts_is_that_tests_own_affair(box):
    inner = ", ".join(f'"{word}"' for word in pytest_suite(box))
    body = f"Assertions.assertEquals(1, new ProcessBuilder({inner}).start().waitFor());"
    box.write(
        "src/test/java/OuterTest.java",
        f"import org.junit.jupiter.api.*; class OuterTest {{ @Test void a() throws Exception {{ {body} }} }}",
    )
    record = box.run(shlex.join(maven_project(box, "junit5")))

    assert (ending(record), counts(record)) == (PASSED, {"passed": 1})


@needs_cargo
def test_two_checkouts_never_share_a_cargo_build_and_a_new_lock_file_costs_no_verdict(box):
    script = shlex.join(cargo_suite(box, source="#[test] fn adds() {}"))
    box.env["CARGO_TARGET_DIR"] = str(box.root / "shared")
    box.commit(**{"Cargo.lock": "version = 3\n"})
    box.shell("git worktree add -q ../second; echo '#[test] fn adds() { panic!() }' >../second/src/lib.rs")

    assert ending(box.run(script)) == PASSED
    assert box.run(script, cwd=box.root / "second")["verdict"] == "fail"


@for_each(*(name for name in SELECTING if not name.startswith("gradle-")))
def test_a_suite_goes_on_after_a_hang_and_is_sharded_with_the_counts_of_one_run(box, suite):
    command = suite(box)
    box.commit()
    whole = box.run(shlex.join(command), env={"FIXED": "1"})
    record = box.run(shlex.join(command), "--keep-going", "--test-timeout", "3s", env={"HANG": "1"})
    assert counts(record) == {"passed": 2, "failed": 1, "skipped": 1, "unfinished": 1}

    box.env["FIXED"] = "1"
    batch = box.guardrun("submit", "--shards", "2", *bash(shlex.join(command))).out.strip()
    assert box.guardrun("wait", batch).code == 0
    assert counts(box.json("show", batch)) == counts(whole)


@needs_maven
def test_a_parameterised_test_goes_on_after_the_case_that_hung(box):
    body = "void cases(int n) throws Exception { if (n == 2) Thread.sleep(50000); }"
    source = "@org.junit.jupiter.params.provider.ValueSource(ints = {1, 2, 3})"
    box.write(
        "src/test/java/CasesTest.java",
        f"class CasesTest {{ @org.junit.jupiter.params.ParameterizedTest {source} {body} }}",
    )
    record = box.run(shlex.join(maven_project(box, "junit5")), "--keep-going", "--test-timeout", "2s")

    assert [counts(one) for one in record["rounds"]] == [{"passed": 1, "unfinished": 1}, {"passed": 2}]


@needs_go
def test_go_shares_its_cache_with_the_bare_command_and_a_part_leaves_nothing_in_it(box):
    script = shlex.join(go_suite(box, f"{GO}// {box.root} {time.time()}"))
    box.run(script)
    assert ending(box.rerun("--failed", env={"FIXED": "1"})) == PASSED
    assert "(cached)" not in box.shell(script, env={"FIXED": "1"}).out

    box.write(
        "tax/tax_test.go", f'package tax // {time.time()}\nimport "testing"\nfunc TestTax(t *testing.T) {{}}'
    )
    record = box.run(script, env={"FIXED": "1"})
    assert (counts(record), record["tests"]["partial"]) == ({"passed": 1}, True)
    assert box.shell(script, env={"FIXED": "1"}).out.count("(cached)") == 2

    box.write("tax/tax_test.go", box.read("tax/tax_test.go").replace("{}", "{ t.Fail() }"))
    assert box.run(script, env={"FIXED": "1"})["verdict"] == "fail"
    assert ending(box.run("go test -c -o built . && head -c4 built | grep -q ELF")) == PASSED


@needs_go
def test_a_selection_keeps_the_users_own_filter_of_go_subtests(box):
    source = """package shop
import "testing"
func cases(t *testing.T) { t.Run("quick", func(*testing.T) {}); t.Run("slow", (*testing.T).Fail) }
func TestA(t *testing.T) { cases(t) }
func TestB(t *testing.T) { cases(t) }"""
    script = f"{shlex.join(go_suite(box, source))} -count=1 -run '/quick'"
    box.commit()
    box.run(script)
    batch = box.guardrun("submit", "--shards", "2", *bash(script)).out.strip()

    assert (box.guardrun("wait", batch).code, counts(box.json("show", batch))) == (0, {"passed": 4})


@needs_gradle
def test_a_suite_class_may_be_left_with_no_test(box):
    script = shlex.join(jvm_suite(box, gradle_project, "junit5"))
    jars = ", ".join(f"'junit-platform-suite-{name}'" for name in ("api", "commons", "engine"))
    box.write("build.gradle", box.read("build.gradle").replace("'opentest4j'", f"'opentest4j', {jars}"))
    suite = "import org.junit.platform.suite.api.*; @Suite @SelectClasses(All.Tax.class) class All"
    box.write(
        "src/test/java/All.java",
        f"{suite} {{ static class Tax {{ @org.junit.jupiter.api.Test void a() {{}} }} }}",
    )
    box.run(script)

    assert ending(box.rerun("--failed", env={"FIXED": "1"})) == PASSED


def test_a_runner_that_is_not_heard_is_named_and_makes_the_counts_partial(box):
    box.write("ci.sh", f"{shlex.join(pytest_suite(box))}\nbats() {{ :; }}\nbats tests")
    record = box.run("bash ci.sh", env={"FIXED": "1"})

    assert [(one["name"], one["heard"], one["selects"]) for one in record["runners"]] == [
        ("pytest", True, True),
        ("bats", False, False),
    ]
    assert record["tests"]["partial"] and "--report-formatter junit" in box.guardrun("show").out
