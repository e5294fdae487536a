"""Which test a thread dump shows to be running. It names one only where a test runner is seen to call it."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice, takewhile
from typing import NamedTuple

from guardrun.model import HungTest
from guardrun.results.dialects.traces import LONGEST_LINE, JvmFrame, file_and_line, jvm_frame
from guardrun.words import regex

_REFLECTION = (
    "java.lang.reflect.",
    "java.lang.invoke.",
    "jdk.internal.reflect.",
    "sun.reflect.",
    "kotlin.reflect.",
)
_NEAREST_CALLERS = 20
_FRAMEWORKS = ("org.junit.", "junit.", "org.testng.")
# The methods through which a framework calls a test. JUnit 5 and TestNG call set-up code in the same way.
_CALLS_A_TEST = (
    "InvokeMethod.evaluate",
    "TestCase.runTest",
    "MethodInvocation.proceed",
    "ExecutableInvoker.invoke",
)
_TESTNG_CALLS = "MethodInvocationHelper.invokeMethod"
_CALLS_SET_UP = regex("Lifecycle|invoke(?:Before|After|Configuration|DataProvider)")
_TEST_LIKE = regex(r"Test(?![a-rt-z])|(?:^|\.)test(?:s|ing)?(?![a-z])|unittest")
_PYTHON_FRAME = regex(r"    (\S+) \((.+):(\d+)\)")
_PYTHON_CALLS_A_TEST = ("pytest_pyfunc_call", "_callTestMethod")
_PYTHON_CALLS_SET_UP = ("call_fixture_func", "_teardown_yield_fixture", "_callSetUp", "_callTearDown")


class Running(NamedTuple):
    """A function that a test runner has called, and that has not returned."""

    function: HungTest
    is_test: bool  # and not set-up or clean-up code


def running_in_jvm(dump: str) -> list[Running]:
    """From a HotSpot thread dump, whose threads are paragraphs."""
    found = []
    for thread in dump.partition("Found one Java-level deadlock")[0].split('\n"'):
        frames = [frame for line in thread.splitlines() if (frame := jvm_frame(line[:LONGEST_LINE]))]
        if running := _running_in_thread(frames):
            found.append(running)
    return found


def _running_in_thread(frames: list[JvmFrame]) -> Running | None:
    has_framework = any(frame.classname.startswith(_FRAMEWORKS) for frame in frames)
    # The outermost call first: a test may use reflection itself, or even run other tests.
    for called, callers in _reflective_calls(frames):
        function = HungTest(f"{called.classname}.{called.method}", called.where)
        if called.is_library or called.method in ("main", "<init>"):
            continue
        if callers[0].classname.startswith(_FRAMEWORKS):
            return Running(function, _is_called_as_a_test(callers))
        if not has_framework and _is_test_function(called, callers[0]):
            return Running(function, is_test=True)
    return None


def _reflective_calls(frames: list[JvmFrame]) -> Iterator[tuple[JvmFrame, list[JvmFrame]]]:
    """Each method that was called by reflection, with its nearest callers, from the bottom of the stack."""
    callers: list[JvmFrame] = []
    is_reflective = False
    for frame in reversed(frames):
        if frame.classname.startswith(_REFLECTION):
            is_reflective = is_reflective or frame.classname == "java.lang.reflect.Method"
            continue
        if is_reflective and callers:
            yield frame, list(islice(reversed(callers), _NEAREST_CALLERS))
        callers.append(frame)
        is_reflective = False


def _is_called_as_a_test(callers: Sequence[JvmFrame]) -> bool:
    names = [f"{frame.classname.rpartition('.')[2]}.{frame.method}" for frame in callers]
    if any(map(_CALLS_SET_UP.search, names)):
        return False
    return names[0] == _TESTNG_CALLS or any(name in _CALLS_A_TEST for name in names[:5])


def _is_test_function(called: JvmFrame, caller: JvmFrame) -> bool:
    """For a runner that guardrun does not know, such as one that forks a JVM for each test."""
    if caller.is_library or ".gradle" in (called.where or ""):
        return False
    is_script = ".kts:" in (called.where or "")
    return is_script or any(map(_TEST_LIKE.search, (called.classname, called.method, caller.classname)))


class _PythonFrame(NamedTuple):
    function: str  # with its class, from Python 3.11 on
    file: str
    line: str

    @property
    def name(self) -> str:
        return self.function.rpartition(".")[2]

    def as_hung(self) -> HungTest:
        module = self.file.removesuffix(".py").strip("/").replace("/", ".")
        return HungTest(f"{module}.{self.function}", file_and_line(self.file, self.line))


def running_in_python(dump: str) -> list[Running]:
    """From what py-spy prints."""
    found = []
    for thread in dump.split("\nThread "):
        matches = (_PYTHON_FRAME.fullmatch(line[:LONGEST_LINE]) for line in thread.splitlines())
        frames = [_PythonFrame(*match.groups()) for match in matches if match]
        if running := _running_in_python_thread(frames):
            found.append(running)
    return found


def _running_in_python_thread(frames: list[_PythonFrame]) -> Running | None:
    calls = (*_PYTHON_CALLS_A_TEST, *_PYTHON_CALLS_SET_UP)
    inner = list(takewhile(lambda frame: frame.name not in calls, frames))
    if not inner or len(inner) == len(frames):
        return None
    if frames[len(inner)].name in _PYTHON_CALLS_SET_UP:
        return Running(inner[-1].as_hung(), is_test=False)
    # A decorator may stand between the runner and the test. A coroutine that waits is on no stack.
    tests = [frame for frame in inner if frame.name.startswith("test")]
    return Running(tests[-1].as_hung(), is_test=True) if tests else None


def deadlocked_threads(dump: str) -> list[list[str]]:
    """The quoted names of the threads in each deadlock that a JVM has found."""
    sections = dump.split("Found one Java-level deadlock:")[1:]
    return [re.findall(r'^(".*"):$', text.partition("Java stack information")[0], re.M) for text in sections]
