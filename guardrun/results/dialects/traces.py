"""A failure's type, root cause and place, from the stack trace of a JVM, of Python or of node."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain, islice, zip_longest
from pathlib import PureWindowsPath
from typing import NamedTuple

from guardrun.model import Failure
from guardrun.results.dialects.rows import LONGEST_MESSAGE, first_line
from guardrun.results.table import Result, Status
from guardrun.words import regex

LONGEST_LINE = 1000
_JVM_LIBRARIES = (
    *("java.", "javax.", "jdk.", "sun.", "com.sun.", "kotlin.", "kotlinx.", "scala.", "groovy."),
    *("org.codehaus.", "junit.", "org.junit.", "org.opentest4j.", "org.testng.", "org.hamcrest."),
    *("org.assertj.", "org.mockito.", "io.mockk.", "io.kotest.", "org.scalatest.", "org.spockframework."),
    *("org.gradle.", "worker.org.gradle.", "org.apache.maven.", "org.apache.tools.", "com.google.common."),
)
_LIBRARY_FILE = regex(
    r"(?:site|dist)-packages/|/lib/python3|node_modules|^node:|^internal/|^<|^/usr/(?:lib|include)/"
)
_HIDDEN_CLASS = regex(r"/\d\w*")  # the address in the name of a lambda's class
_JVM_PLACE = regex(r"[^/:]+\.\w+(?::\d+)?")
_PYTHON_PLACE = regex(r'(\S[^:]*\.py):(\d+):(?: |$)|\s*(?:E\s+)?File "([^"]+)", line (\d+)')
_PYTHON_CHAIN = regex("^(?:The above exception was the direct cause|During handling of the above)", re.M)
_PYTHON_TYPE = regex(r"\S[^:]*\.py:\d+: ([A-Z]\w*)")
_OTHER_PLACE = regex(
    r"(?:^|[\s(])(?:file://|[A-Z]:)?((?:node:)?[^\s():]+\.(?:[cm]?[jt]sx?|go|r[sb]|c|cc|[ch]pp|h|kts?)):(\d+)"
)
_EXCEPTION = regex(r"\[?([\w$.]*(?:Error|Exception|Failure|Throwable))(?::| \[|$)")
_CAUSE = regex(r"(?:Caused by:|\s+\[cause\]:) (.+)")
_NODE_WRAPPER = regex(r"  cause: (.+)")  # node wraps what a test threw in an error of its own
_NODE_WRAPPER_TYPE = "testCodeFailure"
_DIFFERENCE = regex(r"(?i)[-+] |(?:expected|received|actual|left|right|want|got|obtained|but was) *:|.+ != ")
_INCIDENTAL = regex(r"/\S*/|\b(0x)?[0-9a-f-]*\d[0-9a-f-]*\b|\d+")


class JvmFrame(NamedTuple):
    classname: str
    method: str
    where: str | None  # as File.java:7

    @property
    def is_library(self) -> bool:
        return self.classname.startswith(_JVM_LIBRARIES)


def jvm_frame(line: str) -> JvmFrame | None:
    """A line of a stack trace, or of a thread dump."""
    line = line.strip()
    if not line.startswith("at ") or not line.endswith(")"):
        return None
    function, _, place = line[3:-1].rpartition("(")
    # A module or a class loader can stand before the class in a trace, and before the file in a dump.
    classname, _, method = _HIDDEN_CLASS.sub("", function).rpartition("/")[2].rpartition(".")
    place = place.rpartition("/")[2]
    if not classname or function.endswith(" "):  # node has a space before the bracket
        return None
    return JvmFrame(classname, method, place if _JVM_PLACE.fullmatch(place) else None)


def file_and_line(path: str, line: str) -> str:
    return f"{PureWindowsPath(path).name}:{line}"  # which takes either kind of slash


def describe(result: Result) -> Failure:
    trace = result.detail.first_trace
    lines = [line[:LONGEST_LINE] for line in trace.splitlines()]
    if "\tat " not in trace and any(_PYTHON_PLACE.match(line) or line.startswith("E   ") for line in lines):
        kind, cause, where = _describe_python(trace)
    else:
        kind, cause = _exception_type(lines), _innermost_cause(lines)
        where = _jvm_place(lines, result.origin.classname) or _other_place(lines)
    declared = result.detail.type.rstrip(": ")
    if declared not in ("", _NODE_WRAPPER_TYPE) and (not kind or _EXCEPTION.match(declared)):
        kind = declared
    cause = first_line(cause or "")
    if cause in result.message:
        cause = None
    return Failure(result.name, result.status.name, result.message, kind, cause, where, result.origin.part)


def _exception_type(lines: Sequence[str]) -> str | None:
    thrown = [found[1] for line in lines if (found := _NODE_WRAPPER.match(line))]
    return next((found[1] for line in (*thrown, *lines[:2]) if (found := _EXCEPTION.match(line))), None)


def _innermost_cause(lines: Sequence[str]) -> str | None:
    return next((found[1] for line in reversed(lines) if (found := _CAUSE.match(line))), None)


def _jvm_place(lines: Sequence[str], test_class: str) -> str | None:
    """No list of libraries is complete, so a frame in the test's own top package is preferred."""
    frames = [frame for line in lines if (frame := jvm_frame(line)) and frame.where]
    top_package = ".".join(test_class.split(".")[:-1][:2])
    unknown = [frame for frame in frames if not frame.is_library]
    if top_package:
        own = [frame for frame in unknown if frame.classname.startswith(f"{top_package}.")]
    else:
        own = [frame for frame in unknown if "." not in frame.classname]
    in_test = [frame for frame in frames if frame.classname == test_class]
    return next((frame.where for frame in (*own, *in_test, *unknown)), None)


def _other_place(lines: Sequence[str]) -> str | None:
    for line in lines:
        found = None if jvm_frame(line) else _OTHER_PLACE.search(line)
        if found and not _LIBRARY_FILE.search(found[1]):
            return file_and_line(found[1], found[2])
    return None


def _describe_python(trace: str) -> tuple[str | None, str | None, str | None]:
    """Python prints the innermost exception first, and the innermost frame last."""
    exceptions = [[line[:LONGEST_LINE] for line in part.splitlines()] for part in _PYTHON_CHAIN.split(trace)]
    thrown = _python_exception(exceptions[-1])
    kinds = [found[1] for line in exceptions[-1] if (found := _PYTHON_TYPE.fullmatch(line))]
    kind = kinds[-1] if kinds else _exception_type([thrown or ""])
    places = (found for line in reversed(exceptions[-1]) if (found := _PYTHON_PLACE.match(line)))
    files = ((found[1] or found[3], found[2] or found[4]) for found in places)
    where = next((file_and_line(path, line) for path, line in files if not _LIBRARY_FILE.search(path)), None)
    return kind, _python_exception(exceptions[0]), where


def _python_exception(lines: Sequence[str]) -> str | None:
    """The line that names the exception. pytest marks it, and what goes with it, with an E."""
    marked = [line[1:].strip() for line in lines if line.startswith("E   ")]
    named = [line for line in marked or lines if _EXCEPTION.match(line)]
    return next(iter(named or marked), None)


def difference(trace: str) -> list[str]:
    """The lines in which an assertion shows how two values differ."""
    lines = [line[:LONGEST_LINE] for line in trace.splitlines()]
    explained = [line[1:] for line in lines if line.startswith("E   ")]  # pytest's other lines are source
    return [line for line in map(str.strip, explained or lines) if _DIFFERENCE.match(line)]


def likeness(failure: Failure) -> tuple[str, ...]:
    """Equal for failures that have one reason. One that gives no reason is like no other."""
    reason = failure.cause or failure.message
    if "[" in failure.test and failure.status == "failed" and failure.where and not failure.cause:
        # The cases of one test that fail at one line have one cause, whatever values they print.
        reason = f"{failure.test.partition('[')[0]} {failure.where}"
    return (failure.status, failure.type or "", reason) if reason else (failure.status, failure.test)


def fail_alike(one: Result, other: Result) -> bool:
    """Whether two failures of a test have one message, but for numbers and the folders of paths."""
    shorter, longer = sorted(
        (_INCIDENTAL.sub("", _whole_words(test.message)) for test in (one, other)), key=len
    )
    is_cut = LONGEST_MESSAGE in (len(one.message), len(other.message))
    return longer.startswith(shorter) if is_cut else longer == shorter


def _whole_words(message: str) -> str:
    return message.rpartition(" ")[0] if len(message) == LONGEST_MESSAGE else message


def most_telling(results: Iterable[Result], most: int) -> tuple[Failure, ...]:
    """One failure of each reason, then a second of each, and so on. Flaky tests come last."""
    groups: dict[tuple[str, ...], list[Failure]] = {}
    flaky: list[Failure] = []
    # A failed assertion says more than an error, which often comes from the set-up.
    bad = (result for result in results if result.status.has_failed_an_attempt)
    for result in sorted(bad, key=lambda result: result.status is Status.errored):
        if result.status.is_failure:
            failure = describe(result)
            group = groups.setdefault(likeness(failure), [])
            if len(group) < most:
                group.append(failure)
        elif len(flaky) < most:
            flaky.append(describe(result))
    in_turn = chain.from_iterable(zip_longest(*islice(groups.values(), most)))
    return (*filter(None, in_turn), *flaky)[:most]
