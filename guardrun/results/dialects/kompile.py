"""The XML of kompile, a Kotlin test runner."""

from collections.abc import Callable

from guardrun.results.dialects.rows import (
    LONGEST_NAME,
    Allowance,
    BadReport,
    Report,
    TraceText,
    check_depth,
    duration_in,
    first_line,
)
from guardrun.results.table import Detail, Origin, Result, Status

ROOT = "tests"
_TRACES = ("stacktrace", "error")
_Key = tuple[str, str]  # a file and a name


class KompileReader:
    """Takes an XML parser's events. It calls `listen` to say whether it has a use for text."""

    def __init__(
        self, allowance: Allowance | None = None, listen: Callable[[bool], None] = lambda _: None
    ) -> None:
        self._allowance, self._listen = allowance or Allowance(), listen
        self._rows: dict[_Key, list[Result]] = {}
        self._histories: dict[_Key, list[list[bool]]] = {}
        self._broken_builds: list[Result] = []
        self._open: list[dict[str, str]] = []  # the attributes of the rows, rules and histories not yet ended
        self._trace = TraceText()
        self._wants_text = False
        self._depth = 0

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        check_depth(self._depth)
        self._allowance.rows -= 1
        if tag in ("test", "buildrule", "attempt-history"):
            self._open.append(attributes)
            self._trace = TraceText()
        elif tag == "testcase":
            raise BadReport("it has JUnit's rows under kompile's root element, <tests>")
        if tag == "attempt-history":
            self._histories.setdefault(_key(attributes), []).append([])
        elif tag == "attempt" and self._open:
            histories = self._histories.setdefault(_key(self._open[-1]), [[]])
            histories[-1].append(attributes.get("success") == "true")
        self._want_text(tag in _TRACES)

    def _want_text(self, is_wanted: bool) -> None:
        self._wants_text = is_wanted
        self._listen(is_wanted)

    def text(self, text: str) -> None:
        if self._wants_text:
            self._trace.add(text)

    def end(self, tag: str) -> None:
        self._depth -= 1
        self._want_text(False)
        if tag == "test":
            attributes = self._open.pop()
            self._rows.setdefault(_key(attributes), []).append(self._result(attributes, _status(attributes)))
        elif tag == "buildrule":
            self._end_build(self._open.pop())
        elif tag == "attempt-history":
            self._open.pop()
            self._trace = TraceText()
        elif tag in _TRACES and not self._open:
            self._end_build({"name": "(build)"})

    def _end_build(self, attributes: dict[str, str]) -> None:
        # A rule that was not needed has an empty <error>.
        if (result := self._result(attributes, Status.build_failures)).message:
            self._broken_builds.append(result)

    def _result(self, attributes: dict[str, str], status: Status) -> Result:
        trace, self._trace = self._trace.whole(), TraceText()
        file, name = (part[:LONGEST_NAME] for part in _key(attributes))
        milliseconds = duration_in(attributes.get("time"))
        seconds = None if milliseconds is None else milliseconds / 1000
        origin = Origin(classname=name.rpartition(".")[0], file=file)
        return Result(
            name, status, first_line(trace), 0, origin, seconds, Detail("", self._allowance.keep(trace))
        )

    def report(self) -> Report:
        tests = []
        for key in self._rows | self._histories:
            histories = [attempts for attempts in self._histories.get(key, ()) if attempts]
            rows = self._rows.get(key)
            if not rows:
                rows = [Result(key[1][:LONGEST_NAME], Status.failed)] * len(histories)
            tests += _with_histories(rows, histories)
        return Report(self._broken_builds + tests)


def _key(attributes: dict[str, str]) -> _Key:
    return attributes.get("file", ""), attributes.get("name", "")


def _status(attributes: dict[str, str]) -> Status:
    if attributes.get("filtered-out") == "true":
        return Status.filtered
    # Until a history shows an attempt, a failed row is a test that never got to run.
    return Status.passed if attributes.get("success") == "true" else Status.preparation_failed


def _with_histories(rows: list[Result], histories: list[list[bool]]) -> list[Result]:
    """Where tests share a name, a history that ends well must not be given to the row that failed."""
    rows = sorted(rows, key=lambda row: (not row.status.is_failure, row.status))  # failed, filtered, passed
    ended_badly = [attempts for attempts in histories if not attempts[-1]]
    ended_well = [attempts for attempts in histories if attempts[-1]]
    places = range(len(rows))
    for place, attempts in zip(reversed(places), ended_well, strict=False):
        rows[place] = rows[place]._replace(status=Status.flaky, extra_attempts=len(attempts) - 1)
    for place, attempts in zip(places, ended_badly, strict=False):
        rows[place] = rows[place]._replace(status=Status.failed, extra_attempts=len(attempts) - 1)
    return rows
