"""Rows that share a name: a retry, or different tests?"""

from collections import Counter
from itertools import chain
from random import Random

import pytest
from dialects import (
    ERROR,
    FAILURE,
    SKIPPED,
    by_pytest,
    by_testng,
    failure_with,
    gotestsum,
    gradle,
    jest,
    mocha,
    node,
    nonzero,
    read,
    row,
    surefire,
    unknown,
    vitest,
)
from made_up import verdict_of

from guardrun.results.table import Table

FLAKY = {"flaky": 1, "extra_attempts": 1}
BOTH = {"passed": 1, "failed": 1}
TESTNG_ATTEMPT = '<skipped type="java.lang.AssertionError" message="not yet"/>'


def fails_then_passes(name="a", failure=FAILURE):
    return row(name, failure), row(name)


@pytest.mark.parametrize("dialect", [node, jest, vitest, mocha, surefire, by_testng, by_pytest])
def test_these_writers_never_write_a_retry_as_a_failed_row(tmp_path, dialect):
    findings = read(tmp_path, dialect(*fails_then_passes()))

    assert (nonzero(findings), findings.oddities) == (BOTH, ())


@pytest.mark.parametrize(
    "xml",
    [
        gotestsum(*fails_then_passes()),
        gradle(*fails_then_passes("pays()")),
        gradle(*fails_then_passes("pays", failure_with("E\n\tat C.pays(C.java:3)"))),
        gradle(*fails_then_passes("pays in full", failure_with("E\n\tat C.pays in full(C.kt:3)"))),
        gradle(*fails_then_passes("pays[0]", failure_with("E\n\tat org.junit.runners.Suite.run(S.java:3)"))),
        gradle(row("a", TESTNG_ATTEMPT), row("a")),
        by_testng(row("a", SKIPPED), row("a")),
        surefire(row("a", SKIPPED), row("a")),
        by_pytest(row("a"), row("a"), tests=1, name="any"),
    ],
)
def test_a_real_retry_is_flaky(tmp_path, xml):
    findings = read(tmp_path, xml)

    assert (nonzero(findings), findings.oddities) == (FLAKY, ())


@pytest.mark.parametrize(
    "xml",
    [
        unknown(*fails_then_passes()),
        unknown(*fails_then_passes(), tests=1),
        gradle(*fails_then_passes("[1] true")),
        gradle(*fails_then_passes("[1] run()")),
        gradle(*fails_then_passes("true")),
        gradle(*fails_then_passes("mysql", failure_with("E\n\tat C.connects(C.java:3)"))),
        gradle(*fails_then_passes("pays(int)", failure_with("E\n\tat C.pays(C.java:3)"))),
        gradle(*fails_then_passes("pays", failure_with("E\n\tat C.pays(C.java:3)\n\tat org.testng.T.run()"))),
        gradle(
            *fails_then_passes("pays()", failure_with("E\n\tat org.junit.T.interceptTestTemplateMethod()"))
        ),
    ],
)
def test_two_readings_are_a_doubt_until_repeated_rows_chooses(tmp_path, xml):
    findings = read(tmp_path, xml)
    assert nonzero(findings) == FLAKY
    assert "repeated_rows" in findings.oddities[0].remedy

    for choice, expected in (("retries", FLAKY), ("tests", BOTH)):
        findings = read(tmp_path, xml, repeated_rows=choice)
        assert (nonzero(findings), findings.oddities) == (expected, ())


@pytest.mark.parametrize(
    ("xml", "expected"),
    [
        (unknown(row("a"), row("a"), tests=1), {"passed": 1}),
        (unknown(row("a", FAILURE, file="x"), row("a", file="y")), BOTH),
        (unknown(row("a" * 600 + "x", FAILURE), row("a" * 600 + "y")), BOTH),
        (gradle(row("[1] 1"), row("[1] 1")), {"passed": 2}),
        (gradle(row("a", SKIPPED), row("a")), {"passed": 1, "skipped": 1}),
        (
            gradle(row("a", '<skipped type="org.testng.SkipException"/>'), row("a")),
            {"passed": 1, "skipped": 1},
        ),
        (by_testng(row("a", SKIPPED), row("a", SKIPPED)), {"skipped": 2}),
        (by_testng(row("a", SKIPPED), row("a", FAILURE)), {"failed": 1, "extra_attempts": 1}),
        (by_pytest(row("a"), row("a")), {"passed": 2}),
        (
            by_pytest(row("a"), row("a", FAILURE), row("a", ERROR), tests=1),
            {"errored": 1, "extra_attempts": 1},
        ),
        (by_pytest(row("a"), row("a"), row("a"), tests=2), {"passed": 1} | FLAKY),
        (by_pytest(row("a"), row("a"), row("with subtests"), tests=6), {"passed": 1} | FLAKY),
    ],
)
def test_other_namesakes(tmp_path, xml, expected):
    findings = read(tmp_path, xml)

    assert (nonzero(findings), findings.oddities) == (expected, ())


def test_namesakes_in_two_files_are_two_tests_and_never_a_retry(tmp_path):
    failing, passing = gradle(row("pays()", FAILURE)), gradle(row("pays()"))

    assert nonzero(read(tmp_path, passing, passing)) == {"passed": 2}
    assert nonzero(read(tmp_path, failing, passing)) == BOTH
    assert nonzero(read(tmp_path, failing, passing, repeated_rows="retries")) == {"failed": 1}


@pytest.mark.parametrize(
    ("rerun_file", "rerun_suite", "expected"),
    [("outer.xml", "C", FLAKY), ("other.xml", "D", BOTH), ("module/outer.xml", "C", BOTH)],
)
def test_surefires_rerun_in_a_nested_class_spans_two_files(tmp_path, rerun_file, rerun_suite, expected):
    first = surefire(row("a", FAILURE, "C$Inner"), name="C$Inner")
    rerun = surefire(row("a", "", "C$Inner"), name=rerun_suite)

    assert nonzero(read(tmp_path, first, **{rerun_file: rerun})) == expected


def test_testngs_copies_of_surefires_report_are_not_counted_again(tmp_path):
    copy = {"junitreports/C.xml": by_testng(row("a"))}

    assert nonzero(read(tmp_path, surefire(row("a")), **copy)) == {"passed": 1}
    assert nonzero(read(tmp_path, surefire(row("b")), **copy)) == {"passed": 2}


# Each of these writes a suite of tests, which are pairs of a name and the attempts' results.


def plain_rows(tests):
    return [
        row(name, {"pass": "", "fail": FAILURE, "skip": SKIPPED}[one]) for name, all_ in tests for one in all_
    ]


def without_retries(dialect):
    return lambda tests: dialect(*plain_rows(tests))


def in_surefire(tests):
    def inside(attempts):
        if attempts[-1] == "fail":
            return FAILURE + "<rerunFailure/>" * (len(attempts) - 1)
        return SKIPPED if attempts == ["skip"] else "<flakyFailure/>" * (len(attempts) - 1)

    failed_attempts = sum(attempts.count("fail") for _, attempts in tests)
    return surefire(*(row(name, inside(attempts)) for name, attempts in tests), failures=failed_attempts)


def in_gradle(tests):
    """The retries follow all first attempts."""
    rounds = ([(name, attempts[number : number + 1]) for name, attempts in tests] for number in range(3))
    return gradle(*plain_rows(chain.from_iterable(rounds)))


def in_gotestsum(tests):
    return gotestsum(*sorted(plain_rows(tests), key=lambda written: FAILURE not in written))


def in_pytest(tests):
    bare = [(name, ["pass"] * (len(attempts) - 1) + attempts[-1:]) for name, attempts in tests]
    return by_pytest(*plain_rows(bare), tests=len(tests))


def in_testng(tests):
    skipped = [(name, ["skip"] * (len(attempts) - 1) + attempts[-1:]) for name, attempts in tests]
    return by_testng(*plain_rows(skipped))


def in_kompile(tests):
    parts = []
    for name, attempts in tests:
        success, filtered = str(attempts[-1] != "fail").lower(), str(attempts == ["skip"]).lower()
        parts.append(f'<test name="{name}" success="{success}" filtered-out="{filtered}"/>')
        if "fail" in attempts:
            history = "".join(f'<attempt success="{str(one == "pass").lower()}"/>' for one in attempts)
            parts.append(f'<attempt-history name="{name}">{history}</attempt-history>')
    return f"<tests>{''.join(parts)}</tests>"


ONCE = [["pass"]] * 4 + [["fail"], ["skip"]]
RETRIED = [*ONCE, ["fail", "pass"], ["fail", "fail", "pass"], ["fail", "fail"]]


def unique(random):
    return [f"t{number}()" for number in range(random.randint(1, 6))]


def shared(random):
    return random.choices(["[1] a", "[2] b", "works too"], k=random.randint(1, 6))


def on_each_worker(random):
    return unique(random) * 2


# How it writes, what can become of a test, which names it has, and whether its counts can be known.
DIALECTS = {
    "node": (without_retries(node), ONCE, shared, True),
    "jest": (without_retries(jest), ONCE, shared, True),
    "vitest": (without_retries(vitest), ONCE, shared, True),
    "mocha": (without_retries(mocha), ONCE, shared, True),
    "unknown": (without_retries(unknown), RETRIED, shared, False),
    "surefire": (in_surefire, RETRIED, unique, True),
    "surefire, shared names": (in_surefire, RETRIED, shared, False),
    "gradle": (in_gradle, RETRIED, unique, True),
    "gradle, shared names": (in_gradle, RETRIED, shared, False),
    "gotestsum": (in_gotestsum, RETRIED, unique, True),
    "pytest": (in_pytest, RETRIED, unique, True),
    "pytest --dist each": (in_pytest, RETRIED, on_each_worker, False),
    "testng": (in_testng, RETRIED, unique, True),
    "testng, shared names": (in_testng, RETRIED, shared, False),
    "kompile": (in_kompile, RETRIED, unique, True),
    "kompile, shared names": (in_kompile, RETRIED, shared, False),
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_no_suite_with_a_failed_test_ever_passes(tmp_path, dialect):
    write, fates, names, is_exact = DIALECTS[dialect]
    random = Random(dialect)
    for _ in range(60):
        tests = [(name, random.choice(fates)) for name in names(random)]
        findings = read(tmp_path, write(tests))
        found = findings.table.counts

        true = Counter((attempts[-1], len(attempts) > 1) for _, attempts in tests)
        failed, flaky = true["fail", False] + true["fail", True], true["pass", True]
        assert not findings.problems
        if failed:
            assert verdict_of(findings) != "pass", tests
        if flaky:
            strict = Table(findings.table.results, fail_on_flaky=True)
            assert verdict_of(findings._replace(table=strict)) != "pass", tests
        assert found.passed + found.flaky <= true["pass", False] + flaky, tests
        if is_exact:
            assert (found.passed, found.flaky, found.failed) == (true["pass", False], flaky, failed), tests
            assert not findings.oddities, tests
