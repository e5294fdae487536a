"""Each round's tests, kept with the run for `compare`, `tests` and `show --test`.

results/round-N.json has a list of names under each status. Under "details" it has, for each status, lists
of the same length with the rest. Lists of plain values are what JSON loads fastest.
"""

import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from guardrun import codec
from guardrun.config.units import MIB
from guardrun.host.folders import disk_usage
from guardrun.model import Failure
from guardrun.results.rows import Origin, Result, Status, method_of
from guardrun.results.traces import describe
from guardrun.store.files import remove, write_file
from guardrun.store.results import failures_file, tests_file
from guardrun.store.run import Run

RESULTS_PER_RUN = 128 * MIB
MOST_TRACED = 10_000


class StoredTest(NamedTuple):
    """A test of a round. What its report did not say is empty, or None. Two can have one name."""

    name: str
    status: Status
    classname: str = ""
    method: str = ""
    seconds: float | None = None
    file: str = ""
    suite: str = ""


class Columns(NamedTuple):
    """A round's tests of one status, as lists of equal length."""

    names: list[str]
    seconds: list[float | None]
    origins: list[Origin]


class TracedFailure(NamedTuple):
    failure: Failure
    traces: tuple[str, ...]


def save_tests(run: Run, number: int, results: Iterable[Result]) -> None:
    """Raises an OSError if they cannot be kept."""
    by_status: dict[Status, list[Result]] = {}
    for result in results:
        by_status.setdefault(result.status, []).append(result)
    places: dict[Origin, int] = {}
    content: dict[str, object] = {}
    details = {}
    for status, tests in by_status.items():
        content[status.name] = [test.name for test in tests]
        details[status.name] = {
            "seconds": [test.seconds for test in tests],
            "origins": [places.setdefault(test.origin, len(places)) for test in tests],
        }
    content |= {"details": details, "origins": list(places)}

    if disk_usage(run.results_folder) >= RESULTS_PER_RUN:
        raise OSError("the run's earlier rounds have used the room for them")
    run.results_folder.mkdir(exist_ok=True)
    write_file(tests_file(run, number), json.dumps(content, separators=(",", ":")).encode())
    worst_first = [status for status in reversed(Status) if status >= Status.flaky]
    bad = [test for status in worst_first for test in by_status.get(status, ())]
    _save_failures(failures_file(run, number), run.secrets().masked_in(bad[:MOST_TRACED]))


def _save_failures(path: Path, tests: Sequence[Result]) -> None:
    if not tests:
        return
    failures = [TracedFailure(describe(test), test.detail.traces) for test in tests]
    try:
        write_file(path, codec.line(failures))
    except OSError:
        remove(path)  # the record lists the failures too, and only their traces are lost


def load_columns(run: Run, number: int, *, whole: bool = False) -> dict[Status, Columns] | None:
    """None if the round stored no tests, or the file is damaged. `whole` leaves the secrets in."""
    try:
        stored = tests_file(run, number).read_bytes()
        content = json.loads(stored if whole else run.secrets().masked_bytes(stored))
        origins = [Origin(*origin) for origin in content.get("origins", ())]
        return {status: _columns(content, status, origins) for status in Status if status.name in content}
    except (OSError, ValueError, AttributeError, TypeError, LookupError, RecursionError):
        return None


def _columns(content: Any, status: Status, origins: list[Origin]) -> Columns:
    names = content[status.name]
    if type(names) is not list or not set(map(type, names)) <= {str}:
        raise TypeError("not a list of names")
    if "details" not in content:  # format 1 stored only the names
        return Columns(names, [None] * len(names), [Origin()] * len(names))
    details = content["details"][status.name]
    if not len(names) == len(details["seconds"]) == len(details["origins"]):
        raise ValueError("lists of different lengths")
    return Columns(names, details["seconds"], [*map(origins.__getitem__, details["origins"])])


def load_tests(run: Run, number: int, *, whole: bool = False) -> list[StoredTest] | None:
    """None if the round stored no tests, or the file is damaged."""
    if (by_status := load_columns(run, number, whole=whole)) is None:
        return None
    return [
        StoredTest(name, status, classname, method_of(name, classname), seconds, file, suite)
        for status, columns in by_status.items()
        for name, seconds, (classname, file, suite) in zip(*columns, strict=True)
    ]


def passed_and_failed(run: Run, number: int) -> tuple[set[str], set[str]]:
    """The names of a round's tests. A flaky one is in both sets."""
    by_status = load_columns(run, number) or {}

    def names(*statuses: Status) -> set[str]:
        return {name for status in statuses if status in by_status for name in by_status[status].names}

    return names(Status.passed, Status.flaky), names(Status.failed, Status.errored, Status.flaky)


def load_failures(run: Run, number: int) -> tuple[TracedFailure, ...]:
    """The round's failed and flaky tests, with their traces."""
    with suppress(OSError, ValueError):
        return codec.loads(tuple[TracedFailure, ...], failures_file(run, number).read_bytes())
    return ()
