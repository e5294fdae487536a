"""Real Maven, Gradle, pytest and node: guardrun's counts are the tool's own, and its verdict is true."""

import re
import shlex

import pytest
from box import PASSED, ending
from real_projects import (
    gradle_project,
    maven_project,
    needs_gradle,
    needs_maven,
    needs_node,
    node_project,
    pytest_project,
)

AUTO = ("--report", "auto")
HANG = ("--stall", "3s")
FRAMEWORKS = ("junit4", "junit5", "testng")


def run(box, command, *flags):
    return box.run(shlex.join(command), *flags)


def counts(record, *names):
    return tuple(record["tests"][name] for name in names)


def failure(record, name):
    [found] = [one for one in record["failures"] if name in one["test"]]
    return found["type"], found["cause"], found["where"]


def last_figures(pattern, output):
    return tuple(int(figure or 0) for figure in re.findall(pattern, output)[-1])


def assert_counts_are_mavens(box, record):
    summary = r"Tests run: (\d+), Failures: (\d+), Errors: (\d+), Skipped: (\d+)(?:, Flakes: (\d+))?\n"
    total, *others = last_figures(summary, box.last.out)
    assert counts(record, "passed", "failed", "errored", "skipped", "flaky") == (total - sum(others), *others)


def gradles_counts(box):
    return last_figures(r"Summary: (\d+) passed, (\d+) failed, (\d+) skipped", box.last.out)


def assert_counts_are_pytests(box, record):
    said = {
        word: int(figure) for figure, word in re.findall(r"(\d+) (\w+?)s?\b", box.last.out.splitlines()[-1])
    }
    passed, flaky, *others = counts(
        record, "passed", "flaky", "failed", "errored", "skipped", "extra_attempts"
    )
    assert (passed + flaky, *others) == tuple(
        said.get(word, 0) for word in ("passed", "failed", "error", "skipped", "rerun")
    )


def assert_counts_are_nodes(box, record):
    said = {word: int(figure) for word, figure in re.findall(r"^# (\w+) (\d+)$", box.last.out, re.MULTILINE)}
    expected = (said["pass"], said["fail"], said["skipped"] + said["todo"], 0)
    assert counts(record, "passed", "failed", "skipped", "flaky") == expected


def assert_the_hung_test_is_named(box, record):
    assert ending(record) == "interrupted stalled none 124"
    [hung] = record["hung"]
    assert (hung["test"].removesuffix("()"), hung["where"]) == ("shop.HangTest.drains", "HangTest.java:10")
    assert f"{hung['test']} was still running at HangTest.java:10" in box.last.err


def assert_a_compile_error_is_no_verdict(box, command):
    cart = "src/main/java/shop/Cart.java"
    box.write(cart, box.read(cart).replace("? 0 : 5;", "? 0 : 5"))
    record = run(box, command, *AUTO)

    assert (ending(record), record["tests"]) == ("completed none 1", None)
    assert "Its build failed: Cart.java:" in record["message"]
    assert "report" not in record["message"]
    last_output = box.guardrun("show").out.partition("Last output")[2]
    assert "Cart.java" in last_output and "[Help 1] http" not in last_output


@needs_maven
def test_maven_passes_with_a_rerun_and_needs_no_set_up(box):
    record = run(box, [*maven_project(box, "junit4", "cart", "flaky"), "-Dsurefire.rerunFailingTestsCount=1"])

    assert (ending(record), record["evidence"], record["tests"]["flaky"]) == (PASSED, "events", 1)
    assert_counts_are_mavens(box, record)


@needs_maven
def test_mavens_failures_are_explained_without_its_boilerplate(box):
    record = run(box, maven_project(box, "junit5", "cart", "broken", "shared"), *AUTO)

    assert ending(record) == "completed fail 1"
    assert_counts_are_mavens(box, record)
    cause = "java.io.IOException: torn page 7"
    assert failure(record, "restores") == ("java.lang.IllegalStateException", cause, "BrokenTest.java:15")
    assert "[Help 1]" not in box.guardrun("show").out
    assert f"Caused by: {cause}" in box.guardrun("show", "--test", "restores").out


@needs_maven
def test_testngs_rows_with_one_name_are_told_from_its_retry_among_all_its_files(box):
    command = [*maven_project(box, "testng", "cart", "shared", "flaky"), "-Dmaven.test.failure.ignore"]
    record = run(box, command, "--report", "target/surefire-reports/**/*.xml")

    assert (ending(record), record["job"]["exit_code"]) == ("completed fail 1", 0)
    assert [note for note in record["notes"] if "for a CPU" not in note] == []  # other tests run beside it
    # Surefire's summary takes a data provider's rows for one test. TestNG's own does not.
    summary = box.read("target/surefire-reports/testng-results.xml")
    passed, failed, retried = (
        int(re.search(f' {word}="(.)"', summary)[1]) for word in ("passed", "failed", "skipped")
    )
    assert counts(record, "passed", "flaky", "failed") == (passed - retried, retried, failed) == (4, 1, 1)


@needs_maven
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_hang_under_maven(box, framework):
    assert_the_hung_test_is_named(box, run(box, maven_project(box, framework, "hang"), *HANG))


@needs_maven
def test_a_compile_error_under_maven(box):
    assert_a_compile_error_is_no_verdict(box, maven_project(box, "junit4", "cart"))


@needs_gradle
def test_a_round_that_gradle_takes_from_its_cache_has_no_verdict(box):
    command = gradle_project(box, "junit4", "cart")
    cache = "buildCache { local { directory = file('.gradle/cached') } }\n"
    box.write("settings.gradle", box.read("settings.gradle") + cache)
    script = f"rm -rf build; {shlex.join(command)} --build-cache"
    record = box.run(script, *AUTO)
    assert (ending(record), record["notes"]) == (PASSED, [])
    assert counts(record, "passed", "failed", "skipped") == gradles_counts(box) == (2, 0, 1)

    assert ending(box.run(script, *AUTO)) == PASSED  # the probe has the tests run
    box.run(script, "--no-probes")
    record = box.run(script, *AUTO, "--no-probes", "--repeat", "2")
    assert ":test FROM-CACHE" in box.last.out
    assert [one["verdict"] for one in record["rounds"]] == ["none"]
    assert ending(record) == "completed none 65"
    assert "--rerun" in record["message"]


@needs_gradle
def test_gradles_parameterised_rows_are_no_pass_when_its_exit_code_is_lost(box):
    script = shlex.join(gradle_project(box, "junit5", "cart", "shared")) + " | cat"
    assert ending(box.run(script, *AUTO)) == "completed fail 1"
    record = box.run(script, *AUTO, "--no-probes")
    said = gradles_counts(box)

    assert ending(record) == "completed none 65"
    assert "repeated_rows" in record["message"]
    told = box.json("count", "--repeated-rows", "tests", "build/test-results")
    assert (told["verdict"], counts(told, "passed", "failed", "skipped")) == ("fail", said)


@needs_gradle
def test_gradles_failures_and_a_retry(box):
    record = run(box, gradle_project(box, "testng", "cart", "broken", "flaky"), *AUTO)
    passed, failed, retried = gradles_counts(box)  # it calls a failed attempt skipped

    assert ending(record) == "completed fail 1"
    assert counts(record, "passed", "flaky", "failed") == (passed - retried, retried, failed) == (2, 1, 2)
    assert failure(record, "restores")[1:] == ("java.io.IOException: torn page 7", "Cart.java:15")


@needs_gradle
@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_a_hang_under_gradle(box, framework):
    assert_the_hung_test_is_named(box, run(box, gradle_project(box, framework, "hang"), *HANG))


@needs_gradle
def test_a_compile_error_under_gradle(box):
    assert_a_compile_error_is_no_verdict(box, gradle_project(box, "junit4", "cart"))


def test_pytest_passes_with_a_rerun_under_any_suite_name(box):
    command = [*pytest_project(box, "cart", "flaky"), "--reruns=1", "-o", "junit_suite_name=shop"]
    record = run(box, command)

    assert (ending(record), record["evidence"], record["tests"]["flaky"]) == (PASSED, "events", 1)
    assert_counts_are_pytests(box, record)


def test_pytests_failures(box):
    record = run(box, [*pytest_project(box, "cart", "broken"), "--reruns=1"], *AUTO)

    assert ending(record) == "completed fail 1"
    assert_counts_are_pytests(box, record)
    assert failure(record, "wrong") == ("AssertionError", None, "test_broken.py:5")
    assert failure(record, "restores") == ("RuntimeError", "OSError: torn page 7", "shop.py:13")


def test_pytest_on_each_worker_shares_names_and_is_not_flaky(box):
    record = run(box, [*pytest_project(box, "cart"), "-n2", "--dist=each"], *AUTO, "--fail-on-flaky")

    assert (ending(record), record["tests"]["passed"]) == (PASSED, 4)
    assert_counts_are_pytests(box, record)


def test_a_suite_that_pytest_abandons_is_no_pass(box):
    command = pytest_project(box, "cart")
    box.write("test_database.py", "import pytest\ndef test_it(): pytest.exit('no database', 0)\n")
    record = run(box, command, *AUTO)

    assert (ending(record), record["tests"]["passed"]) == ("completed none 65", 2)


def test_eleven_modules_that_pytest_cannot_import_do_not_hide_a_failure(box):
    command = [*pytest_project(box, "broken"), "--continue-on-collection-errors"]
    for number in range(11):
        box.write(f"test_a{number}.py", "import absent\n")
    box.write("test_syntax.py", "def (\n")
    record = run(box, command, *AUTO)

    assert_counts_are_pytests(box, record)
    lines = box.last.err.splitlines()
    assert len(lines) == 5
    assert "test_wrong failed: assert 5 == 7" in lines[0]
    assert "11 tests (test_a0, test_a1, test_a10, …) errored" in lines[2]
    assert "No module named 'absent'" in lines[2]
    assert "SyntaxError" in lines[3] and "test_syntax.py:1" in lines[3]


@pytest.mark.parametrize("options", [[], ["-n1"]], ids=["alone", "xdist"])
def test_a_hang_under_pytest(box, options):
    record = run(box, [*pytest_project(box, "hang"), *options], *HANG)

    assert record["hung"] == [{"test": "test_hang.TestFeed.test_drains", "where": "test_hang.py:6"}]


@needs_node
def test_node_passes_with_a_todo_that_fails(box):
    record = run(box, node_project(box, "cart"), *AUTO)

    assert ending(record) == PASSED
    assert_counts_are_nodes(box, record)


@needs_node
def test_nodes_failures_stand_beside_passes_of_the_same_name(box):
    command = node_project(box, "cart", "broken", "shared")
    box.write("syntax.test.js", "function (")
    record = box.run(f"{shlex.join(command)} | cat", *AUTO)

    assert (ending(record), record["tests"]["failed"]) == ("completed fail 1", 4)
    assert_counts_are_nodes(box, record)
    assert failure(record, "wrong") == ("AssertionError", None, "broken.test.js:4")
    assert "torn page 7" in failure(record, "restores")[1]


@needs_node
def test_a_node_test_that_fails_after_its_subtests_is_no_pass(box):
    parent = "async (t) => { await t.test('child', () => {}); throw Error('no') }"
    box.write("parent.test.js", f"require('node:test').test('parent', {parent})")

    script = f"{shlex.join(node_project(box))} | cat"

    assert ending(box.run(script, *AUTO)) == "completed fail 1"
    assert ending(box.run(script, *AUTO, "--no-probes")) == "completed none 65"


@needs_node
def test_a_hang_under_node_without_the_probe_is_said_to_be_unknown(box):
    record = run(box, node_project(box, "hang"), *HANG, "--no-probes")
    assert (ending(record), record["hung"]) == ("interrupted stalled none 124", [])
    assert "Which test was running is not known." in box.last.err
