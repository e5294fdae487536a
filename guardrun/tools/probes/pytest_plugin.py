"""Hears and selects pytest's tests. Under xdist, the workers do both."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Any

import pytest

from .telling import Teller, scope_of

_ONLY_LISTS = (
    "collectonly",
    "setuponly",
    "setupplan",
    "showfixtures",
    "show_fixtures_per_test",
    "help",
    "markers",
)
_FROM_BEST = ("passed", "skipped", "errored", "failed")


def harmless(hook: Callable[..., None]) -> Any:
    """With a pytest that the probe does not understand, the tests go on unheard."""

    @wraps(hook)
    def guarded(*arguments: Any, **named: Any) -> None:
        with suppress(Exception):
            hook(*arguments, **named)

    return guarded


@harmless
def pytest_configure(config: Any) -> None:
    from_controller = getattr(config, "workerinput", {}).get("guardrun")
    if teller := Teller.taken_from(os.environ if from_controller is None else from_controller):
        config.pluginmanager.register(Probe(config, teller), "guardrun")


class Probe:
    def __init__(self, config: Any, teller: Teller) -> None:
        self._config, self._teller = config, teller
        self._worker = getattr(config, "workerinput", {}).get("workerid")
        self._is_idle = any(getattr(config.option, name, False) for name in _ONLY_LISTS)
        self._root = scope_of(str(getattr(config, "rootpath", None) or config.rootdir))
        self._has_workers = False
        self._attempts: dict[str, int] = {}
        self._endings: dict[str, dict[str, Any]] = {}  # of the tests that are running
        if not self._worker:
            teller.tell("runner", "pytest", idle=self._is_idle)

    def _tell(self, event: str, node: str, **more: Any) -> None:
        if not self._is_idle:
            self._teller.tell(event, self._root + node, **more)

    def _names(self, node: str) -> dict[str, str]:
        """As pytest's own report has them."""
        path, bracket, parameters = node.partition("[")
        file, *inner = path.split("::")
        parts = [re.sub(r"\.py$", "", file.replace("/", ".")), *inner]
        name, group = ".".join(parts) + bracket + parameters, ".".join(parts[:-1])
        return {"name": name, "group": group, "fixture": self._root + file}

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        self._has_workers = True
        node.workerinput["guardrun"] = dict(self._teller.variables)

    @pytest.hookimpl(hookwrapper=True, tryfirst=True)
    def pytest_collection_modifyitems(self, config: Any, items: list[Any]) -> Any:
        yield  # after every other plugin has had its say
        self._plan_and_select(config, items)

    @harmless
    def _plan_and_select(self, config: Any, items: list[Any]) -> None:
        teller = self._teller
        if self._worker in (None, "gw0"):
            for item in items:
                self._tell("planned", item.nodeid, **self._names(item.nodeid))
        if not teller.is_selecting:
            return
        # A case that is known only by its place may be another one in this process.
        numbered = {self._root + item.nodeid.partition("[")[0] for item in items if _is_numbered(item)}
        for test, place in [*(teller.only or {}).items()]:
            if teller.only and (whole := test.partition("[")[0]) in numbered:
                teller.only.setdefault(whole, place)
        wanted = [item for item in items if teller.wants(*(self._root + one for one in _ids_of(item)))]
        kept = set(map(id, wanted))
        config.hook.pytest_deselected(items=[item for item in items if id(item) not in kept])
        if places := teller.only:  # a plugin may have shuffled them anew
            wanted.sort(key=lambda item: _place_of([self._root + one for one in _ids_of(item)], places))
        items[:] = wanted

    @harmless
    def pytest_collectreport(self, report: Any) -> None:
        if not report.passed and not self._worker:
            ending = _failure(report, "errored") if report.failed else {"status": "skipped"}
            if report.failed or self._teller.wants(self._root + report.nodeid):
                self._tell("ended", report.nodeid or ".", **self._names(report.nodeid), **ending)

    @harmless
    def pytest_runtest_logstart(self, nodeid: str) -> None:
        if not self._has_workers:
            self._endings[nodeid] = {"status": "passed", "seconds": 0}
            names = self._names(nodeid) if self._worker else {}  # the plan may not have been told yet
            self._tell("started", nodeid, attempt=self._attempts.get(nodeid, 1), **names)

    @harmless
    def pytest_runtest_logreport(self, report: Any) -> None:
        if self._has_workers and report.when == "???":  # its worker has crashed
            self._tell("ended", report.nodeid, **_failure(report, "errored"))
        if report.when == "call" and report.nodeid in self._attempts and report.nodeid not in self._endings:
            self.pytest_runtest_logstart(report.nodeid)  # some plugins announce no retry
        if not (ending := self._endings.get(report.nodeid)):
            return
        is_retried = report.outcome not in ("passed", "failed", "skipped")  # each plugin has its own word
        ending["seconds"] = round(ending["seconds"] + report.duration, 4)
        if report.outcome == "passed":
            return
        is_skipped = report.skipped and not hasattr(report, "context")  # a subtest has a context
        found: dict[str, Any] = {"status": "skipped" if is_skipped else "passed"}
        if is_skipped and "NOTRUN" not in getattr(report, "wasxfail", "NOTRUN"):
            found["expected_failure"] = True
        if report.failed or is_retried:
            found = _failure(report, "failed" if report.when == "call" else "errored")
        if _FROM_BEST.index(found["status"]) > _FROM_BEST.index(ending["status"]):
            ending.update(found)
        if is_retried:
            self._end(report.nodeid)
            self._attempts[report.nodeid] = self._attempts.get(report.nodeid, 1) + 1

    @harmless
    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        self._end(nodeid)

    def _end(self, node: str) -> None:
        if ending := self._endings.pop(node, None):
            self._tell("ended", node, **ending)

    @harmless
    def pytest_sessionfinish(self, session: Any) -> None:
        if self._teller.is_selecting and session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            session.exitstatus = pytest.ExitCode.OK  # the selected tests may be another call's

    def pytest_unconfigure(self) -> None:
        self._teller.close()
        os.environ.update(self._teller.variables)  # for the next session in this process


def _ids_of(item: Any) -> list[str]:
    """Its own, and then those of all that holds it."""
    return [item.nodeid, item.nodeid.partition("[")[0], *(node.nodeid for node in item.listchain()[-2::-1])]


def _place_of(ids: list[str], places: dict[str, int]) -> int:
    """A file that is chosen whole keeps its own order."""
    return next((places[one] for one in reversed(ids) if one in places), len(places))


def _is_numbered(item: Any) -> bool:
    """pytest numbers a case whose value it cannot name, or whose name is taken."""
    values = getattr(getattr(item, "callspec", None), "params", {})
    named = [str(value) for value in values.values() if isinstance(value, (str, int, float))]
    parts = item.nodeid.partition("[")[2].rstrip("]").split("-")
    return any(part[-1:].isdigit() and part not in named for part in parts)


def _failure(report: Any, status: str) -> dict[str, Any]:
    trace = report.longreprtext
    crash = getattr(report.longrepr, "reprcrash", None)
    said = re.findall(r"(?m)^E   +(.+)", trace)[-1:] or trace.strip().splitlines()[-1:] or [""]
    output = "\n".join(f"{title}:\n{text}" for title, text in report.sections)
    return {
        "status": status,
        "message": crash.message if crash else said[0],
        "trace": trace,
        "output": output,
    }
