"""Which test runners a command is expected to start, and why one of those may not have been heard."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from guardrun.model import Runner
from guardrun.tools import tool_called
from guardrun.tools.junit import JAR
from guardrun.tools.probing import SOURCES, asks_whether_set
from guardrun.tools.scripts import Lookahead

_RUNS_NO_TESTS = {
    "echo",
    "printf",
    "which",
    "command",
    "type",
    "grep",
    "rm",
    "cd",
    "ls",
    "mkdir",
    "install",
    "add",
}
_ONLY_ASKS = {"--version", "--help"}


class KnownRunner(NamedTuple):
    call: str  # a pattern for its words
    name: str
    way_in: str = ""  # the variable that brings its probe
    also: tuple[str, ...] = ()  # the names under which it is heard, beside its own
    report: str = ""  # for one that has no probe: how it writes a report


_ON_THE_JVM = ("JUnit", "TestNG")
_KNOWN = (
    KnownRunner(r"py\.?test", "pytest", "PYTHONPATH"),
    KnownRunner(r"-m unittest|(manage\.py|django-admin|-m django) test", "unittest", "PYTHONPATH"),
    KnownRunner(r"mvn[wd]?", "Maven", "MAVEN_OPTS", _ON_THE_JVM),
    KnownRunner(r"gradlew?", "Gradle", "GRADLE_OPTS", _ON_THE_JVM),
    KnownRunner(r"cargo", "cargo", "CARGO_TARGET_*_RUNNER", ("nextest",)),
    KnownRunner(r"go|gotestsum", "go", "GOFLAGS"),
    KnownRunner(r"node", "node", "NODE_OPTIONS"),
    KnownRunner(r"jest", "jest", "NODE_OPTIONS"),
    KnownRunner(r"vitest", "vitest", "NODE_OPTIONS"),
    KnownRunner(r"_?mocha", "mocha", report="--reporter xunit --reporter-option output=FILE.xml"),
    KnownRunner(r"ava", "ava", report="--tap, through a converter such as tap-xunit"),
    KnownRunner(r"bats", "bats", report="--report-formatter junit"),
    KnownRunner(r"ctest", "ctest", report="--output-junit FILE.xml"),
)


def expected_in(ahead: Lookahead) -> list[KnownRunner]:
    return [*dict.fromkeys(known for call in ahead.calls for known in _started_by(call))]


def _started_by(call: Sequence[str]) -> Iterator[KnownRunner]:
    words = [os.path.basename(word) for word in call]
    if (not _RUNS_NO_TESTS.isdisjoint(words[:4]) and not {"mvn", "mvnw"} & {*words}) or _ONLY_ASKS & {*words}:
        return
    for place, word in enumerate(words):
        known = next(
            (one for one in _KNOWN if re.match(rf"({one.call})( |$)", " ".join(words[place:]))), None
        )
        if known and (not (tool := tool_called(word)) or tool.starts_tests(word, call[place + 1 :])):
            yield known
            return


def runners_of(
    told: Sequence[Runner], ahead: Lookahead, callers: Mapping[str, str], *, probes: bool
) -> tuple[Runner, ...]:
    """Returns those that have told of themselves, and then the others that were expected."""
    advice = {one.name: _why_unheard(one, ahead, callers, probes) for one in _KNOWN if one.report}
    names = {one.name for one in told}
    return (
        *(one._replace(why=advice.get(one.name, one.why)) if one.why else one for one in told),
        *(
            Runner(one.name, False, why=_why_unheard(one, ahead, callers, probes))
            for one in expected_in(ahead)
            if names.isdisjoint((one.name, *one.also))
        ),
    )


def _why_unheard(known: KnownRunner, ahead: Lookahead, callers: Mapping[str, str], probes: bool) -> str:
    if known.report:
        return f"it has no probe, and writes a report with {known.report}"
    if not probes:
        return "probes are off, or the path of state_dir cannot hold them"
    if not callers.get(known.way_in) and asks_whether_set(ahead.text, known.way_in):
        return f"a script gives {known.way_in} a default, which the probe would have displaced"
    if known.also == _ON_THE_JVM and not (SOURCES / JAR).exists():
        return "guardrun was installed without a JDK"
    return f"it started no test, or did not get guardrun's {known.way_in}"
