"""Rows of one suite that share a name: the attempts of one test, or different tests?

Taking two tests for a retry turns a failure into a pass. So a retry is believed only of a writer that is
known to write one that way, and any other failure that a namesake's pass follows is put in doubt.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from guardrun.results.dialects.writers import Writer
from guardrun.results.table import Origin, Result, Status
from guardrun.words import regex

MOST_TRACES = 5
_DELIBERATE_SKIP = regex("Skip|Assumption|Aborted")
_JUNIT4 = "org.junit.runners."  # which has no display names
# TestNG's invocationCount and @Factory, and JUnit 5's @RepeatedTest, give several tests one method's name.
_REPEATS_A_METHOD = ("org.testng.", "TestTemplate")


class Suite:
    """The rows of one suite, and what its header says of them."""

    def __init__(self, name: str, writer: Writer) -> None:
        self.name, self.writer = name, writer
        self.tests_in_header = 0
        self.first_rows: dict[str, Result] = {}
        self.later_rows: dict[str, list[Result]] = {}


class SuiteTests(NamedTuple):
    tests: list[Result]
    ambiguous: list[str]  # the tests that are flaky by one reading, and failed by the other


def tests_of_suite(suite: Suite, writer: Writer, repeated_rows: str) -> SuiteTests:
    """A suite's tests. `repeated_rows` is the setting of that name."""
    if not suite.later_rows:
        return SuiteTests(list(suite.first_rows.values()), [])
    groups = list(_groups(suite))
    if writer is Writer.PYTEST:
        groups = [_without_teardowns(rows) for rows in groups]
    if repeated_rows == "tests":
        return SuiteTests([row for rows in groups for row in rows], [])

    is_told = repeated_rows == "retries"
    if writer is Writer.PYTEST:
        copies = 1 if is_told else _pytest_copies(groups, suite.tests_in_header)
        tests = [test for rows in groups for test in _pytest_tests(rows, copies)]
        is_sure = is_told or copies != 1
    elif is_told or (writer is Writer.UNKNOWN and suite.tests_in_header == len(groups)):
        tests = [reduce(retried, _without_skipped_attempts(rows, writer)) for rows in groups]
        is_sure = is_told
    else:
        return _resolve_by_writer(groups, writer)
    return SuiteTests(tests, [] if is_sure else [rows[0].name for rows in groups if _hides_a_failure(rows)])


def _groups(suite: Suite) -> Iterator[list[Result]]:
    for name, first in suite.first_rows.items():
        by_origin: dict[Origin, list[Result]] = {}
        for row in (first, *suite.later_rows.get(name, ())):
            by_origin.setdefault(row.origin, []).append(row)
        yield from by_origin.values()


def _hides_a_failure(rows: list[Result]) -> bool:
    return any(row.status.is_failure for row in rows) and not reduce(retried, rows).status.is_failure


def retried(earlier: Result, later: Result) -> Result:
    """One test's result, given the row of another attempt."""
    if later.status is Status.skipped:
        return earlier
    if earlier.status is Status.skipped:
        return later
    merged = combined(earlier, later)
    if earlier.status >= Status.flaky:
        merged = merged._replace(extra_attempts=merged.extra_attempts + 1)
    if earlier.status.is_failure and not later.status.is_failure:
        return merged._replace(status=Status.flaky)
    return merged


def combined(earlier: Result, later: Result) -> Result:
    """Two rows of one test: the worse status, and the message of the first that went wrong."""
    first = earlier if earlier.status >= Status.flaky else later
    traces = tuple(dict.fromkeys((*earlier.detail.traces, *later.detail.traces)))[:MOST_TRACES]
    return first._replace(
        status=max(earlier.status, later.status),
        extra_attempts=earlier.extra_attempts + later.extra_attempts,
        seconds=later.seconds,
        detail=first.detail._replace(traces=traces),
    )


def _resolve_by_writer(groups: list[list[Result]], writer: Writer) -> SuiteTests:
    resolved = SuiteTests([], [])
    for rows in groups:
        chains = _attempts(_without_skipped_attempts(rows, writer), writer)
        resolved.tests.extend(reduce(retried, chain) for chain in chains)
        if any(map(_hides_a_failure, chains)) and not _is_known_retry(rows, chains, writer):
            resolved.ambiguous.append(rows[0].name)
    return resolved


def _attempts(rows: list[Result], writer: Writer) -> list[list[Result]]:
    """Split namesakes into tests, each with the rows that may be its attempts. Nothing retries a pass."""
    if writer not in (Writer.GRADLE, Writer.GOTESTSUM, Writer.UNKNOWN):
        return [[row] for row in rows]
    chains = [[rows[0]]]
    for row in rows[1:]:
        if chains[-1][-1].status.is_failure and row.status is not Status.skipped:
            chains[-1].append(row)
        else:
            chains.append([row])
    return chains


def _without_skipped_attempts(rows: list[Result], writer: Writer) -> list[Result]:
    """TestNG writes a failed attempt as a skipped row, and then the last attempt."""
    kept: list[Result] = []
    attempts: list[Result] = []
    for row in rows:
        if _may_be_testng_attempt(row, writer):
            attempts.append(row)
        elif attempts and row.status is not Status.skipped:
            last = row._replace(detail=attempts[0].detail) if row.status is Status.passed else row
            kept.append(_after_failures(last, len(attempts), attempts[0].message))
            attempts = []
        else:
            kept.append(row)
    return kept + attempts


def _may_be_testng_attempt(row: Result, writer: Writer) -> bool:
    """Gradle keeps the exception of a skipped row. The others leave no way to tell."""
    if row.status is not Status.skipped or _DELIBERATE_SKIP.search(row.detail.type):
        return False
    return writer in (Writer.TESTNG, Writer.SUREFIRE) or (writer is Writer.GRADLE and bool(row.detail.type))


def _is_known_retry(rows: list[Result], chains: list[list[Result]], writer: Writer) -> bool:
    if writer is Writer.GRADLE:
        return len(chains) == 1 and _has_a_unique_name(rows[0])
    return writer is Writer.GOTESTSUM


def _has_a_unique_name(failure: Result) -> bool:
    """Only a method's name is unique. JUnit 5 names a parameterised row `[1] true`, or anything."""
    name, trace = failure.method, failure.detail.first_trace
    if name.startswith("[") or any(sign in trace for sign in _REPEATS_A_METHOD):
        return False
    if name.endswith("()") or _JUNIT4 in trace:
        return True
    if "\tat " in trace:
        return f".{name.partition('[')[0]}(" in trace
    return name.isidentifier() and name[0].islower() and name not in ("true", "false", "null")


def _without_teardowns(rows: list[Result]) -> list[Result]:
    """pytest gives an error in the teardown of a failed test a row of its own."""
    kept = rows[:1]
    for row in rows[1:]:
        if row.status is Status.errored and kept[-1].status is Status.failed:
            kept[-1] = combined(kept[-1], row)
        else:
            kept.append(row)
    return kept


def _pytest_copies(groups: Sequence[list[Result]], tests_in_header: int) -> int | None:
    """How often each test was run on purpose, as by `--dist each`. None if no row is a rerun.

    The header leaves out reruns. But it counts subtests, which have no rows, so it can only set a limit.
    """
    if tests_in_header == sum(map(len, groups)):
        return None
    most = min(min(map(len, groups)), tests_in_header // len(groups))
    return next((copies for copies in range(most, 1, -1) if tests_in_header % copies == 0), 1)


def _pytest_tests(rows: list[Result], copies: int | None) -> list[Result]:
    """pytest-rerunfailures writes a failed attempt as a bare row, which looks like a pass."""
    if copies is None:
        return rows
    reruns, kept = 0, []
    for row in rows:
        if row.status is Status.passed and reruns < len(rows) - copies and row is not rows[-1]:
            reruns += 1
        else:
            kept.append(row)
    if copies == 1:
        kept = [reduce(retried, kept)]
    kept.sort(key=lambda row: row.status is Status.passed)  # whose reruns they were is not known
    return [*kept[:-1], _after_failures(kept[-1], reruns)]


def _after_failures(last: Result, failures: int, message: str = "") -> Result:
    """The last attempt of a test whose earlier ones were not written as failures."""
    if failures and last.status is Status.passed:
        last = last._replace(status=Status.flaky, message=message or "failed on an earlier attempt")
    return last._replace(extra_attempts=last.extra_attempts + failures)
