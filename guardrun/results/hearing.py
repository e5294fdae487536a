"""Reads the events that a job appends to GUARDRUN_EVENTS into a table, as they come."""

import errno
import json
import os
import stat
import threading
from collections import Counter
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from guardrun.config.units import KIB, MIB, size
from guardrun.errors import explain
from guardrun.model import Runner, RunningTest, TestsSoFar
from guardrun.results.dialects.rows import LONGEST_NAME, MOST_ROWS, Allowance, TraceText, first_line
from guardrun.results.dialects.traces import describe
from guardrun.results.table import Detail, Origin, Result, Status, counts_of
from guardrun.tools.selection import Selection
from guardrun.words import uncoloured

LARGEST_STREAM = 256 * MIB
LONGEST_EVENT = 256 * KIB
PIECE = 256 * KIB
EVENT_LOST = 0o700  # a runner says so with the mode of the file, which takes no room on the disk
SHOWN_SO_FAR = 10
LONG_SECONDS = 60
MOST_RUNNERS = 20
_PLAIN_FILE = os.O_NONBLOCK | os.O_NOFOLLOW  # the job may have put a FIFO or a link in its place
_ENDINGS = {status.name: status for status in (Status.passed, Status.failed, Status.errored, Status.skipped)}
_KINDS = {
    "event": str,
    "test": str,
    "name": str,
    "group": str,
    "fixture": str,
    "message": str,
    "trace": str,
    "output": str,
    "why": str,
    "attempt": int,
}

Event = dict[str, Any]


class Heard(NamedTuple):
    """What a round's events say beside its tests."""

    has_tests: bool = True
    is_idle: bool = False  # its runners were asked only to list or to build, or to allow no tests
    problem: str | None = None
    stops: bool = False  # after a failure, its tool leaves out tests that it has not told of


class Attempt(NamedTuple):
    since: float
    number: int


class Hearing:
    """One round's events so far. Threads may share it. A bad event is a `problem`, and ends nothing."""

    def __init__(self, path: Path, selection: Selection | None, now: Callable[[], float] = lambda: 0) -> None:
        self._path, self._now, self._began = path, now, now()
        self._is_due = selection.test_for_ids() if selection else lambda test, unit: True
        self._lock = threading.Lock()
        self._offset, self._open_line = 0, b""
        self._allowance = Allowance()
        self._results: dict[str, Result] = {}
        self._statuses: Counter[Status] = Counter()
        self._failing: dict[str, None] = {}
        self._owed: Counter[str] = Counter()  # how often each was planned, less how often it has ended
        self._extra_attempts = 0
        self._has_plan = self._has_begun = False
        self._running: dict[str, Attempt] = {}
        self._announced: dict[str, Runner] = {}
        self._has_more: bool | None = None
        # Whether a test that is new in one of these will run depends on the runner.
        self._whole_units, self._has_new_tests = set(selection.only_units if selection else ()), False
        self.are_idle: bool | None = None  # each was asked only to list or the like; None if none has spoken
        self.stops = False
        self.problem: str | None = None
        self.first_failure: str | None = None  # the name of the first test to fail an attempt
        self.foreign_code: str | None = None  # a file of another checkout that the job has loaded
        self.lingering: set[str] | None = None  # the ids of those that had run for long when it was stopped
        self.has_repeats = False  # the command has one of the tests that were left out twice

    @property
    def is_heard(self) -> bool:
        return bool(self._results) or self.are_idle is not None

    @property
    def runners(self) -> list[Runner]:
        announced = [*self._announced.values()]
        if self._results and not any(one.heard for one in announced):
            announced.append(Runner("the project's own", True, True))
        return announced

    @property
    def selects(self) -> bool:
        return all(one.selects for one in self.runners if one.heard)

    @property
    def has_more(self) -> bool:
        """Whether it may have had tests that it has not told of."""
        return self._has_new_tests or (not self._has_plan if self._has_more is None else self._has_more)

    def catch_up(self, until: int | None = None, most: int = LARGEST_STREAM) -> bool:
        """Read at most this many more bytes. Returns whether there were any."""
        with self._lock:
            before = self._offset
            try:
                self._read(min(LARGEST_STREAM if until is None else until, LARGEST_STREAM, before + most))
            except FileNotFoundError:
                self._complain("its file of events was deleted" if self._offset else None)
            except OSError as error:
                self._complain(f"its events cannot be read: {explain(error)}")
            return self._offset > before

    def _read(self, end: int) -> None:
        with open(os.open(self._path, os.O_RDWR | _PLAIN_FILE), "rb", 0) as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode) or status.st_size < self._offset:
                return self._complain("its file of events was replaced or emptied")
            if stat.S_IMODE(status.st_mode) == EVENT_LOST:
                self._complain("its runner could not write one of its events")
            if status.st_size > LARGEST_STREAM:
                self._complain(f"its events take more than {size(LARGEST_STREAM)}")
                os.ftruncate(file.fileno(), LARGEST_STREAM + 1)  # or an endless stream would fill the disk
            end = min(end, status.st_size)
            while piece := os.pread(file.fileno(), max(0, min(PIECE, end - self._offset)), self._offset):
                self._offset += len(piece)
                self.hear(piece)
        return None

    def hear(self, piece: bytes) -> None:
        *lines, self._open_line = (self._open_line + piece).split(b"\n")
        self._open_line = self._open_line[: LONGEST_EVENT + 1]
        for line in lines:
            self._hear_line(line)

    def end(self) -> None:
        """The job has ended by itself, so a last line that lacks its newline will get no more."""
        self.hear(b"\n")
        # A full disk mostly leaves a torn line, but it may also cut the stream between two.
        try:
            with open(os.open(self._path, os.O_WRONLY | os.O_APPEND | _PLAIN_FILE), "wb", 0) as file:
                file.write(b"\n")
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                self._complain("the disk had no room for more of its events")

    def _hear_line(self, line: bytes) -> None:
        if not line.strip():
            return
        try:
            self._take(_event_in(line))
        except (ValueError, RecursionError) as error:
            self._complain(f"one of its events is damaged ({str(error)[:100]}): {line[:80]!r}")

    def _complain(self, problem: str | None) -> None:
        self.problem = self.problem or problem

    def _take(self, event: Event) -> None:
        test = event["test"]
        match event["event"]:
            case "planned":
                self._planned(test, event)
            case "started":
                self._has_begun = True
                self._put(self._last(test, event))
                self._running[test] = Attempt(self._now(), event.get("attempt", 1))
            case "ended":
                self._ended(test, event)
            case "left":  # it is neither running nor due, and has no result that its runner can tell
                self._running.pop(test, None)
                self._owed.pop(test, None)
                self._forget(test)
            case "runner":
                self._announce(test[:LONGEST_NAME], event)
            case "loaded":
                self.foreign_code = self.foreign_code or test
            case other:
                raise ValueError(f"there is no event {other!r}")

    def _announce(self, name: str, event: Event) -> None:
        before, why = self._announced.get(name), event.get("why")
        selects = not why and bool(event.get("selects", True)) and (not before or before.selects)
        if not (before and before.why) and (before or len(self._announced) < MOST_RUNNERS):
            self._announced[name] = Runner(name, not why, selects, why and why[:LONGEST_NAME])
        if not why:
            self.are_idle = self.are_idle is not False and bool(event.get("idle"))
            self.stops = self.stops or bool(event.get("stops"))
            self._has_more = bool(event["more"]) if "more" in event else None

    def _planned(self, test: str, event: Event) -> None:
        self._has_plan = True
        if self._is_due(test, _origin(event).unit):
            if test not in self._results:
                self._put(_result(event, Status.planned))
            self._owed[test] += 1
        elif test in self._results:
            self.has_repeats = True
        else:
            self._put(_result(event, Status.left_out))
            self._has_new_tests = self._has_new_tests or _origin(event).unit in self._whole_units

    def _last(self, test: str, event: Event) -> Result:
        """What is known of a test that is running. It moves to the end, which keeps them in order."""
        known = self._results.get(test)
        if known and known.status > Status.planned:
            return known
        self._forget(test)
        return known._replace(status=Status.planned) if known else _result(event, Status.planned)

    def _ended(self, test: str, event: Event) -> None:
        if (status := _ENDINGS.get(str(event.get("status")))) is None:
            raise ValueError("its status is not passed, failed, errored or skipped")
        if status is Status.skipped and event.get("expected_failure"):
            status = Status.failed_as_expected
        self._has_begun = True
        attempt, before = self._running.pop(test, None), self._last(test, event)
        seconds = event.get("seconds")
        if type(seconds) not in (int, float) or not 0 <= event["seconds"] < 1e9:
            seconds = round(self._now() - attempt.since, 3) if attempt else None
        now = before._replace(status=status, seconds=seconds)
        if status.is_failure:
            self.first_failure = self.first_failure or now.name
            now = self._with_failure(now, event)
        if event.get("attempt", attempt.number if attempt else 1) > 1 and before.status.is_failure:
            retried = now if status.is_failure else before._replace(status=Status.flaky)
            retried = before if status < Status.passed else retried
            self._put(retried._replace(extra_attempts=before.extra_attempts + 1))
            return
        if test in self._owed:
            self._owed[test] -= 1
        self._put(now if (status, bool(now.message)) >= (before.status, bool(before.message)) else before)

    def _with_failure(self, result: Result, event: Event) -> Result:
        trace, output = TraceText(), TraceText()
        trace.add(event.get("trace") or event.get("message", ""))
        output.add(event.get("output", ""))
        traces = self._allowance.keep(trace.whole()) + self._allowance.keep(output.whole())
        message = first_line(uncoloured(event.get("message", "")))
        return result._replace(message=message, detail=Detail("", traces))

    def _put(self, result: Result) -> None:
        if before := self._results.get(result.id):
            self._count(before, -1)
        elif len(self._results) >= MOST_ROWS:
            raise ValueError(f"there are more than {MOST_ROWS:,} tests")
        self._results[result.id] = result
        self._count(result, 1)

    def _forget(self, test: str) -> None:
        if before := self._results.pop(test, None):
            self._count(before, -1)

    def _count(self, result: Result, change: int) -> None:
        self._statuses[result.status] += change
        self._extra_attempts += change * result.extra_attempts
        if result.status.is_failure and len(self._failing) < SHOWN_SO_FAR:
            self._failing[result.id] = None

    def running_for(self, seconds: float) -> dict[str, str]:
        """The names of the tests that have run for at least this long, by their ids."""
        with self._lock:
            late = (test for test, one in self._running.items() if self._now() - one.since >= seconds)
            return {test: self._results[test].name for test in late}

    def note_stop(self) -> None:
        """A test that has only just begun is not what has kept the job."""
        self.lingering = set(self.running_for(min(LONG_SECONDS, (self._now() - self._began) / 4)))

    def restart_clocks(self) -> None:
        """For a job that was suspended."""
        with self._lock:
            self._running = {test: one._replace(since=self._now()) for test, one in self._running.items()}

    def so_far(self) -> TestsSoFar | None:
        with self._lock:
            if not self.is_heard:
                return None
            failing = (self._results.get(test) for test in self._failing)
            return TestsSoFar(
                "testing" if self._has_begun else "preparing",
                counts_of(self._statuses, self._extra_attempts),
                tuple(describe(one) for one in failing if one and one.status >= Status.flaky),
                tuple(
                    RunningTest(self._results[test].name, round(self._now() - since, 1), number)
                    for test, (since, number) in islice(self._running.items(), SHOWN_SO_FAR)
                ),
                len(self._results) - self._statuses[Status.left_out] if self._has_plan else None,
            )

    def results(self, status_of_running: Callable[[str], Status]) -> list[Result]:
        """A failure stands, even if its retry was cut off. A pass does not, if the test is due again."""

        def final(result: Result) -> Result:
            if result.status.is_failure:
                return result
            if result.id in self._running:
                return result._replace(status=status_of_running(result.id))
            return result._replace(status=Status.planned) if self._owed[result.id] > 0 else result

        with self._lock:
            return [*map(final, self._results.values())]


def _event_in(line: bytes) -> Event:
    if len(line) > LONGEST_EVENT:
        raise ValueError(f"it is longer than {size(LONGEST_EVENT)}")
    parsed = json.loads(line)
    if not isinstance(parsed, dict):
        raise ValueError("it is no JSON object")
    event = {name: value for name, value in parsed.items() if value is not None}
    if "event" not in event or not event.get("test"):
        raise ValueError("it lacks its event or its test")
    for name, value in event.items():
        if name in _KINDS and type(value) is not _KINDS[name]:
            raise ValueError(f"its {name} has the wrong type")
    return event


def _origin(event: Event) -> Origin:
    return Origin(event.get("group", "")[:LONGEST_NAME], fixture=event.get("fixture"))


def _result(event: Event, status: Status) -> Result:
    name = event.get("name") or event["test"]
    return Result(name[:LONGEST_NAME], status, origin=_origin(event), id=event["test"])
