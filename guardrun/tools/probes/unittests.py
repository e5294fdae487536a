"""Hears and selects the tests of unittest, and so of Django, whose workers each run suites of their own."""

from __future__ import annotations

import os
import re
import sys
import time
import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any
from unittest import BaseTestSuite

from .telling import Teller, scope_of

_STATUSES = {
    "addSuccess": "passed",
    "addFailure": "failed",
    "addError": "errored",
    "addSkip": "skipped",
    "addExpectedFailure": "skipped",
    "addUnexpectedSuccess": "failed",
}
_HEARD = ("startTest", "stopTest", "addSubTest", *_STATUSES)
_OF_A_FIXTURE = re.compile(r"(setUp|tearDown)(?:Class|Module) \((.+)\)")


@contextmanager
def hearing(suite: Any, result: Any) -> Iterator[None]:
    if not (teller := Teller.taken_from(os.environ)):
        yield
        return
    # The class, since Django pickles the result.
    probe, kind = Probe(teller), type(result)
    own = {name: vars(kind).get(name) for name in _HEARD if hasattr(kind, name)}
    with suppress(Exception):
        probe.plan(suite, result)
    for name in own:
        setattr(
            kind,
            name,
            _with_probe(getattr(kind, name), getattr(probe, name, None) or probe.adding(name), result),
        )
    try:
        yield
    finally:
        for name, method in own.items():
            setattr(kind, name, method) if method else delattr(kind, name)
        teller.close()
        os.environ.update(teller.variables)  # for the next suite in this process


def _with_probe(method: Any, step: Any, result: Any) -> Any:
    def both(self: Any, *values: Any, **named: Any) -> Any:
        try:
            return method(self, *values, **named)
        finally:  # a worker of Django's raises here if it cannot send a failure on
            if self is result:
                with suppress(Exception):
                    step(*values)

    return both


class Probe:
    def __init__(self, teller: Teller) -> None:
        self._teller, self._scope = teller, scope_of(os.getcwd())
        self._seen: Counter[str] = Counter()
        # By each test's identity, since it may be there twice.
        self._due: dict[int, list[dict[str, str]]] = {}
        self._endings: dict[int, dict[str, Any]] = {}  # of those that are running

    def plan(self, suite: Any, result: Any) -> None:
        self._teller.tell("runner", "unittest", more=type(result).__name__ == "RemoteTestResult")
        if not self._keep_wanted(suite) and self._teller.is_selecting:
            result.skipped.append((suite, "no test is selected"))  # or unittest would exit with 5

    def _keep_wanted(self, suite: Any) -> bool:
        wanted = [
            one for one in suite if (self._keep_wanted if isinstance(one, BaseTestSuite) else self._plan)(one)
        ]
        if self._teller.is_selecting:
            suite._tests[:] = wanted
        return bool(wanted)

    def _plan(self, test: Any) -> bool:
        names = self._names(test)
        self._seen[names["test"]] += 1
        if (number := self._seen[names["test"]]) > 1:
            names["test"] += f" #{number}"
        self._teller.tell("planned", **names)
        is_wanted = self._teller.wants(names["test"], self._scope + names["group"], names["fixture"])
        if is_wanted:
            self._due.setdefault(id(test), []).append(names)
        return is_wanted

    def _names(self, test: Any) -> dict[str, str]:
        name, module = test.id(), type(test).__module__
        if module == "unittest.loader":  # it stands for a module that could not be loaded
            name = module = test._testMethodName
        elif not name.startswith(f"{module}."):  # such as a doctest
            module = name.rpartition(".")[0] or name
        script = os.path.splitext(os.path.basename(sys.argv[0]))[0]
        name, module = (re.sub(r"^__main__\b", lambda _: script, one) for one in (name, module))
        group = name.rpartition(".")[0] if name != module else module
        return {"test": self._scope + name, "name": name, "group": group, "fixture": self._scope + module}

    def startTest(self, test: Any) -> None:
        names = due.pop(0) if (due := self._due.get(id(test))) else self._names(test)
        self._endings[id(test)] = {**names, "seconds": _now()}
        self._teller.tell("started", **names)

    def stopTest(self, test: Any) -> None:
        """This is called too when an exception ends the whole suite, and the test then has no result."""
        if "status" in (ending := self._endings.pop(id(test), {})):
            self._teller.tell("ended", **{**ending, "seconds": round(_now() - ending["seconds"], 4)})

    def addSubTest(self, test: Any, _: Any, error: Any) -> None:
        if error:
            self.adding("addFailure" if issubclass(error[0], test.failureException) else "addError")(
                test, error
            )

    def adding(self, method: str) -> Any:
        def add(test: Any, error: Any = None) -> None:
            found: dict[str, Any] = {
                "status": _STATUSES[method],
                "expected_failure": method == "addExpectedFailure",
            }
            if method in ("addFailure", "addError"):
                found["message"] = traceback.format_exception_only(*error[:2])[-1].strip()
                found["trace"] = "".join(traceback.format_exception(*error))
            elif method == "addUnexpectedSuccess":
                found["message"] = "It was expected to fail, and passed."
            if ending := self._endings.get(id(test)):
                ending.update(found if "message" not in ending else {})
            elif fixture := _OF_A_FIXTURE.fullmatch(test.id()):
                self._end_fixture(fixture[2], found, has_begun=fixture[1] == "tearDown")
            elif hasattr(test, "test_case"):  # a skipped subtest is no test, and its test gets no success
                self._endings[id(test.test_case)].setdefault("status", "passed")
            else:
                self.startTest(test)
                self._endings[id(test)].update(found)
                self.stopTest(test)

        return add

    def _end_fixture(self, name: str, found: dict[str, Any], *, has_begun: bool) -> None:
        """A class or a module whose set-up has failed stands for its tests."""
        inside = [one for due in self._due.values() for one in due if one["name"].startswith(f"{name}.")]
        for one in () if has_begun else inside:
            self._teller.tell("left", one["test"])
        unit = inside[0]["fixture"] if inside else self._scope + name
        self._teller.tell("ended", self._scope + name, name=name, fixture=unit, **found)


_now = time.perf_counter  # taken now, since a test may put a mock in its place
