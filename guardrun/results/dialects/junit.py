"""JUnit XML in its many dialects. Rows are counted, and a header can only put them in doubt."""

from collections.abc import Callable
from dataclasses import dataclass

from guardrun.results.dialects.retries import MOST_TRACES, Suite, tests_of_suite
from guardrun.results.dialects.rows import (
    LONGEST_NAME,
    Allowance,
    Oddity,
    Report,
    TraceText,
    check_depth,
    count_in,
    duration_in,
    first_line,
)
from guardrun.results.dialects.writers import Writer, writer_of_comment, writer_of_header, writer_of_property
from guardrun.results.table import Detail, Origin, Result, Status
from guardrun.words import counted

ROOTS = ("testsuites", "testsuite")
_OUTPUT = ("system-out", "system-err")
_NO_DETAIL = Detail()
_FAILING = frozenset(status for status in Status if status.is_failure)  # asked of every row, so made once


@dataclass(slots=True)
class _Row:
    """A row whose end has not been read yet."""

    attributes: dict[str, str]
    depth: int
    status: Status = Status.passed
    message: str = ""
    detail: Detail = _NO_DETAIL
    extra_attempts: int = 0
    is_todo: bool = False


@dataclass(slots=True)
class _Header:
    """An open suite or root, and the reader's counts when it began."""

    suite: Suite
    depth: int
    failures: int
    failures_seen: int
    failed_rows: int


class JunitReader:
    """Takes an XML parser's events. It calls `listen` to say whether it has a use for text."""

    def __init__(
        self,
        repeated_rows: str = "auto",
        allowance: Allowance | None = None,
        listen: Callable[[bool], None] = lambda _: None,
    ) -> None:
        self._repeated_rows, self._allowance, self._listen = repeated_rows, allowance or Allowance(), listen
        self._suites: dict[tuple[Suite | None, str], Suite] = {}  # by parent and name
        self._headers: list[_Header] = []
        self._rows: list[_Row] = []
        self._origin = Origin()
        self._depth = 0
        self._output_depth = 0  # of the open <system-out>, in which nothing counts
        self._output: TraceText | None = None  # of a row that has failed
        self._trace: TraceText | None = None
        self._trace_depth = 0
        self._failures_seen = 0  # failed attempts included, as a header counts them
        self._failed_rows = 0
        self._oddities: dict[str, Oddity] = {}  # the first of each kind
        self._comments: dict[str, int] = {}  # node's totals
        self._writer = Writer.UNKNOWN
        self._timestamp = ""

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        check_depth(self._depth)
        if self._output_depth:
            return
        if tag == "testcase":
            self._rows.append(_Row(attributes, self._depth))
        elif tag in _OUTPUT:
            self._output_depth = self._depth
            if self._rows and self._rows[-1].detail.traces and not self._trace:
                self._output = TraceText()
                self._listen(True)
        elif tag in FAILURES:
            self._start_failure(tag, attributes)
        elif tag in SKIPS and self._rows:
            self._start_skip(self._rows[-1], attributes)
        elif tag in ROOTS:
            self._start_suite(tag, attributes)
        elif tag == "property" and self._headers:
            suite = self._headers[-1].suite
            suite.writer = suite.writer or writer_of_property(attributes.get("name", ""))

    def text(self, text: str) -> None:
        if wanted := self._output if self._output_depth else self._trace:
            wanted.add(text)

    def comment(self, text: str) -> None:
        self._writer = self._writer or writer_of_comment(text.strip())
        word, _, number = text.strip().partition(" ")
        if word in ("pass", "fail", "cancelled"):
            self._comments[word] = count_in(number)

    def end(self, tag: str) -> None:
        depth = self._depth
        self._depth -= 1
        if self._output_depth:
            if depth == self._output_depth:
                self._output_depth = 0
                if self._output:
                    printed, self._output = self._output.whole(), None
                    self._end_trace(self._rows[-1], f"Captured {tag}:\n{printed}" if printed else "")
            return
        if self._trace and depth == self._trace_depth:
            self._end_trace(self._rows[-1], self._trace.whole())
        if self._rows and depth == self._rows[-1].depth:
            self._end_row(self._rows.pop())
        elif self._headers and depth == self._headers[-1].depth:
            self._end_suite(self._headers.pop())

    def _start_suite(self, tag: str, attributes: dict[str, str]) -> None:
        parent = self._headers[-1].suite if self._headers else None
        name = attributes.get("name", "")[:LONGEST_NAME]
        inherited = parent.writer if parent else Writer.UNKNOWN
        writer = writer_of_header(attributes, is_root=not parent) or inherited
        suite = self._suites.setdefault((parent, name), Suite(name, writer))
        suite.tests_in_header += count_in(attributes.get("tests"))
        failures = count_in(attributes.get("failures")) + count_in(attributes.get("errors"))
        self._headers.append(_Header(suite, self._depth, failures, self._failures_seen, self._failed_rows))
        self._allowance.rows -= 1
        if tag == "testsuite":
            self._timestamp = self._timestamp or attributes.get("timestamp", "")

    def _end_suite(self, header: _Header) -> None:
        unexplained = header.failures - (self._failures_seen - header.failures_seen)
        if unexplained > 0 and self._failed_rows == header.failed_rows:
            self._doubt_header(f"the header of {header.suite.name or 'a suite'}", unexplained)

    def _doubt_header(self, header: str, failures: int) -> None:
        cause = f"{header} counts {counted(failures, 'failure')} that no row shows"
        self._oddities.setdefault("header", Oddity(cause, "Something broke outside the tests: read the log"))

    def _start_failure(self, tag: str, attributes: dict[str, str]) -> None:
        self._failures_seen += 1
        if not self._rows:  # the suite itself broke
            self._rows.append(_Row({"name": self._headers[-1].suite.name or "(suite)"}, self._depth))
        row = self._rows[-1]
        if tag in ATTEMPTS:
            row.extra_attempts += 1
        if not row.is_todo:
            self._mark(row, FAILURES[tag], attributes)

    def _start_skip(self, row: _Row, attributes: dict[str, str]) -> None:
        if attributes.get("type") == "todo":  # node runs it, and ignores its failure
            row.is_todo, row.status = True, Status.skipped
        elif ctest_could_not_start(row.attributes, attributes.get("message", "")):
            self._mark(row, Status.failed, attributes)
        elif not row.status.is_failure:
            self._mark(row, Status.skipped, attributes)

    def _mark(self, row: _Row, status: Status, attributes: dict[str, str]) -> None:
        message = attributes.get("message", "")
        if RANKS[status] > RANKS[row.status]:
            if not row.status.is_failure:
                row.message = first_line(message)
                row.detail = Detail(attributes.get("type", "")[:LONGEST_NAME])
            row.status = status
        if self._trace is None and status is not Status.skipped:
            self._trace, self._trace_depth = TraceText(fallback=message), self._depth
            self._listen(True)

    def _end_trace(self, row: _Row, trace: str) -> None:
        self._trace = None
        self._listen(False)
        row.message = row.message or first_line(trace)
        if trace not in row.detail.traces and len(row.detail.traces) < MOST_TRACES:
            row.detail = row.detail._replace(traces=row.detail.traces + self._allowance.keep(trace))

    def _end_row(self, row: _Row) -> None:
        attributes, suite = row.attributes, self._headers[-1].suite
        if "status" in attributes or "result" in attributes:
            self._apply_status_words(row)
        if row.status in _FAILING:
            self._failed_rows += 1
        elif "name" not in attributes:
            cause = "a row has no name, as when pytest.exit() abandons the tests"
            self._oddities.setdefault("name", Oddity(cause, "Read the log"))
            return

        classname, file = attributes.get("classname", ""), attributes.get("file", "")
        if self._origin[:3] != (classname, file, suite.name):  # neighbours share one, which saves memory
            self._origin = Origin(classname[:LONGEST_NAME], file[:LONGEST_NAME], suite.name)
        name = attributes.get("name", "")
        if classname and name != classname and not name.startswith(f"{classname}."):
            name = f"{classname}.{name}"
        seconds = duration_in(attributes.get("time"))
        if row.status is Status.skipped and row.detail.type == "pytest.xfail" and "NOTRUN" not in row.message:
            row.status = Status.failed_as_expected
        result = Result(
            name[:LONGEST_NAME],
            row.status,
            row.message,
            row.extra_attempts,
            self._origin,
            seconds,
            row.detail,
        )
        if suite.first_rows.setdefault(name, result) is not result:
            suite.later_rows.setdefault(name, []).append(result)
        self._allowance.rows -= 1

    def _apply_status_words(self, row: _Row) -> None:
        for word in filter(None, (row.attributes.get("status"), row.attributes.get("result"))):
            status = status_of_word(word)
            if status is None and RANKS[row.status] < RANKS[Status.skipped]:
                row.status = Status.skipped
                name = row.attributes.get("name", "a row")[:LONGEST_NAME]
                cause = f'{name} has the unknown status "{word[:40]}"'
                self._oddities.setdefault("status", Oddity(cause, "Have the tool write plain JUnit XML"))
            elif status and not row.status.is_failure and RANKS[status] > RANKS[row.status]:
                row.status = status
                if status.is_failure:
                    self._failures_seen += 1

    def report(self) -> Report:
        tests: list[Result] = []
        for suite in self._suites.values():
            resolved = tests_of_suite(suite, suite.writer or self._writer, self._repeated_rows)
            tests += resolved.tests
            if resolved.ambiguous:
                name = resolved.ambiguous[0]
                cause = f"rows named {name} fail and then pass, and may be a retry or two tests"
                self._oddities.setdefault("rows", Oddity(cause, "Set repeated_rows to retries or tests"))
        if self._writer is Writer.JAVASCRIPT:
            tests = self._checked_against_nodes_totals(tests)
        writer = next((suite.writer for suite in self._suites.values() if suite.writer), self._writer)
        return Report(tests, list(self._oddities.values()), writer, self._timestamp)

    def _checked_against_nodes_totals(self, tests: list[Result]) -> list[Result]:
        """node writes no row for a test that has subtests, and a passing row for an empty suite."""
        failures = self._comments.get("fail", 0) + self._comments.get("cancelled", 0)
        if failures and not self._failed_rows:
            self._doubt_header("node's summary", failures)
        if self._comments.get("pass") == 0:
            return [test for test in tests if test.status is not Status.passed]
        return tests


# The child elements that tell of a failure, and the least that each makes of its row.
FAILURES = {
    "failure": Status.failed,
    "error": Status.errored,
    "flakyFailure": Status.flaky,
    "flakyError": Status.flaky,
    "rerunFailure": Status.failed,
    "rerunError": Status.failed,
}
ATTEMPTS = ("flakyFailure", "flakyError", "rerunFailure", "rerunError")
SKIPS = ("skipped", "ignored")
# Within one row, a skip outranks the pass that a bare row stands for.
RANKS = {Status.passed: 0, Status.flaky: 1, Status.skipped: 2, Status.failed: 3, Status.errored: 4}

_WORDS = {
    Status.passed: "run passed pass success successful succeeded ok completed",
    Status.flaky: "flaky",
    Status.skipped: "notrun disabled ignored skipped skip suppressed pending untested todo",
    Status.failed: "failed fail failure",
    Status.errored: "error errored",
}
_STATUS_OF_WORD = {word: status for status, words in _WORDS.items() for word in words.split()}


def status_of_word(word: str) -> Status | None:
    """For a `status` or `result` attribute. None is a word that guardrun does not know."""
    return _STATUS_OF_WORD.get(word.strip().lower())


def ctest_could_not_start(row: dict[str, str], why_skipped: str) -> bool:
    """ctest fails a test whose program, file or fixture is missing, but writes it as skipped."""
    if why_skipped.startswith("Unable to find executable"):
        return True
    is_ctest = row.get("status") == "notrun" and row.get("classname") == row.get("name")
    return is_ctest and bool(why_skipped) and not why_skipped.startswith(("SKIP_", "Disabled"))
