"""JUnit XML in its many dialects. Rows are counted and headers never are, since those count attempts."""

from dataclasses import dataclass

from guardrun.results.rows import LONGEST_MESSAGE, LONGEST_NAME, Result, Results, Status, first_line

ROOTS = ("testsuites", "testsuite")
_STATUS_OF = {
    "error": Status.errored,
    "failure": Status.failed,
    "skipped": Status.skipped,
    "flakyFailure": Status.flaky,
    "flakyError": Status.flaky,
}
_ATTEMPTS = ("flakyFailure", "flakyError", "rerunFailure", "rerunError")
_WITHIN_A_ROW = (Status.passed, Status.flaky, Status.skipped, Status.failed, Status.errored)


@dataclass
class _Row:
    key: tuple[str, ...]
    name: str
    depth: int
    status: Status = Status.passed
    message: str = ""
    extra_attempts: int = 0


class JunitReader:
    def __init__(self) -> None:
        self._results: Results = {}
        self._suites: list[str] = []
        self._row: _Row | None = None
        self._depth = 0
        self._ends_bare: set[tuple[str, ...]] = set()
        self._wants_text = False

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        if self._row:
            if self._depth == self._row.depth + 1:
                self._mark(self._row, tag, attributes)
        elif tag == "testsuite":
            self._suites.append(attributes.get("name", "")[:LONGEST_NAME])
        elif tag == "testcase":
            owner, name, file = (attributes.get(part, "") for part in ("classname", "name", "file"))
            title = name if not owner or name.startswith(f"{owner}.") or name == owner else f"{owner}.{name}"
            self._row = _Row((*self._suites, owner, name, file), title[:LONGEST_NAME], self._depth)
            if attributes.get("status") == "disabled":
                self._row.status = Status.skipped
        elif tag == "error" and self._suites:  # the suite itself broke
            self._row = _Row((*self._suites, "", "", ""), self._suites[-1] or "(suite)", self._depth)
            self._mark(self._row, tag, attributes)

    def _mark(self, row: _Row, tag: str, attributes: dict[str, str]) -> None:
        row.extra_attempts += tag in _ATTEMPTS
        status = _STATUS_OF.get(tag, Status.passed)
        if _WITHIN_A_ROW.index(status) > _WITHIN_A_ROW.index(row.status):
            row.status, row.message = status, attributes.get("message", "").strip()
            self._wants_text = not row.message

    def text(self, text: str) -> None:
        if self._wants_text and self._row:
            self._row.message = (self._row.message + text).lstrip()
            self._wants_text = len(self._row.message) < LONGEST_MESSAGE

    def end(self, tag: str) -> None:
        self._wants_text = False
        if self._row and self._depth == self._row.depth:
            self._add(self._row)
            self._row = None
        elif tag == "testsuite" and not self._row:
            self._suites.pop()
        self._depth -= 1

    def _add(self, row: _Row) -> None:
        result = Result(row.name, row.status, first_line(row.message), row.extra_attempts)
        earlier = self._results.get(row.key)
        is_pytest = self._suites[-1:] == ["pytest"]
        if earlier and row.key in self._ends_bare:
            # pytest-rerunfailures writes a failed attempt as a row that looks like a pass.
            self._ends_bare.remove(row.key)
            earlier = Result(row.name, Status.failed, "failed on an earlier attempt", earlier.extra_attempts)
            result = _after(earlier, result, is_retry=True)
        elif earlier:
            # In pytest, a failure and then an error are one attempt and its teardown.
            result = _after(earlier, result, is_retry=earlier.status >= Status.flaky and not is_pytest)
        if is_pytest and row.status is Status.passed:
            self._ends_bare.add(row.key)
        self._results[row.key] = result

    def results(self) -> Results:
        return self._results


def _after(earlier: Result, later: Result, *, is_retry: bool) -> Result:
    """One test's result, given another row for it."""
    if later.status is Status.skipped:
        return earlier
    attempts = earlier.extra_attempts + later.extra_attempts + is_retry
    if earlier.status.is_failure and not later.status.is_failure:
        return earlier._replace(status=Status.flaky, extra_attempts=attempts)
    return max(later, earlier, key=lambda result: result.status)._replace(extra_attempts=attempts)
