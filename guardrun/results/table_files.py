"""Each round's tests, kept with the run for `compare`, `tests` and `show --test`.

results/round-N.json has a list of names under each status. Under "details" it has, for each status, lists
of the same length with the rest. Lists of plain values are what JSON loads fastest.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from guardrun import codec
from guardrun.codec import JobText
from guardrun.config.units import MIB
from guardrun.host.folders import disk_usage
from guardrun.model import Failure
from guardrun.results.dialects.traces import describe
from guardrun.results.table import Detail, Origin, Result, Status, Table
from guardrun.store import released
from guardrun.store.files import write_file
from guardrun.store.run import Run, failures_file, stored_rounds, tests_file

RESULTS_PER_RUN = 128 * MIB
MOST_TRACED = 10_000
# Any other error, such as a lack of descriptors, says nothing about the file.
_NOT_KEPT = (FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError, ValueError)


class TracedFailure(NamedTuple):
    failure: Failure
    traces: tuple[JobText, ...]


def save_table(run: Run, number: int, table: Table) -> None:
    """Raises an OSError if it cannot be kept."""
    if disk_usage(run.results_folder) >= RESULTS_PER_RUN:
        raise OSError("the run's earlier rounds have used the room for them")
    run.results_folder.mkdir(exist_ok=True)
    tests, failures = encoded(table)
    if failures:  # first, so that a table that can be loaded is whole
        write_file(failures_file(run, number), failures)
    write_file(tests_file(run, number), tests)


def encoded(table: Table) -> tuple[bytes, bytes]:
    """The content of its file of tests, and of its file of failures."""
    by_status: dict[Status, dict[int, Result]] = {}
    for place, result in enumerate(table.results):
        by_status.setdefault(result.status, {})[place] = result
    origins: dict[Origin, int] = {}
    content: dict[str, object] = {}
    details: dict[str, dict[str, Sequence[object]]] = {}
    for status, tests in by_status.items():
        content[status.name] = [test.name for test in tests.values()]
        details[status.name] = {
            "seconds": [test.seconds for test in tests.values()],
            "origins": [origins.setdefault(test.origin, len(origins)) for test in tests.values()],
            "places": [*tests],
        }
        optional: dict[str, Sequence[object]] = {
            "ids": [test.id for test in tests.values()],
            "retries": [test.extra_attempts for test in tests.values()],
        }
        details[status.name] |= {name: column for name, column in optional.items() if any(column)}
    content |= {"details": details, "origins": list(origins)}
    content |= {
        "fail_on_flaky": table.fail_on_flaky,
        "selects": table.selects,
        "more": table.has_more,
        "cut": sorted(table.cut_units),
    }
    bad = (table.results[place] for place in _places_of_failures(table.results))
    failures = [TracedFailure(describe(test), test.detail.traces) for test in bad]
    return json.dumps(content, separators=(",", ":")).encode(), codec.line(failures) if failures else b""


def masked_files(run: Run) -> Iterator[tuple[Path, bytes]]:
    """Yields each of the run's files of tests and of failures, with its content as that may leave."""
    secrets = run.secrets()
    for number in stored_rounds(run):
        table = load_table(run, number, whole=True)
        masked = Table(
            map(secrets.masked_in, table.results), fail_on_flaky=table.fail_on_flaky, selects=table.selects
        )
        contents = encoded(masked)
        files = zip((tests_file(run, number), failures_file(run, number)), contents, strict=True)
        yield from ((path, content) for path, content in files if content)


def _places_of_failures(results: Sequence[Result]) -> list[int]:
    """In the order in which their traces are kept: the worst first."""
    places = [place for place, one in enumerate(results) if one.status.has_failed_an_attempt]
    return sorted(places, key=lambda place: -results[place].status)[:MOST_TRACED]


def load_table(run: Run, number: int, *, whole: bool = False) -> Table:
    """Empty if the round stored none, or the file is damaged.

    A `whole` one is for selecting and comparing tests: it has their order and their failures.
    Neither kind is masked.
    """
    try:
        content = released.table(json.loads(tests_file(run, number).read_bytes()), run.request_file)
        origins = [Origin(*origin) for origin in content["origins"]]
        results = [
            one for status in Status if status.name in content for one in _results(content, status, origins)
        ]
        if whole:
            places = [
                p for status in Status for p in content["details"].get(status.name, {}).get("places", ())
            ]
            results = _with_failures(results, _stored_failures(run, number))
            results = [one for _, one in sorted(zip(places, results, strict=True))] if places else results
    except (*_NOT_KEPT, AttributeError, TypeError, LookupError, RecursionError):
        return Table()
    selects, has_more = content.get("selects", False), content.get("more", True)
    return Table(
        results,
        fail_on_flaky=content["fail_on_flaky"],
        selects=selects,
        has_more=has_more,
        cut_units=content.get("cut"),
    )


def _with_failures(results: list[Result], failures: Sequence[TracedFailure]) -> list[Result]:
    for place, (failure, traces) in zip(_places_of_failures(results), failures, strict=False):
        results[place] = results[place]._replace(
            message=failure.message, detail=Detail(failure.type or "", traces)
        )
    return results


def _results(content: Any, status: Status, origins: list[Origin]) -> list[Result]:
    names, details = content[status.name], content["details"][status.name]
    if type(names) is not list or not set(map(type, names)) <= {str}:
        raise TypeError("not a list of names")
    ids, retries = details.get("ids", [""] * len(names)), details.get("retries", [0] * len(names))
    statuses, messages, no_details = ([value] * len(names) for value in (status, "", Detail()))
    places = map(origins.__getitem__, details["origins"])
    rows = zip(names, statuses, messages, retries, places, details["seconds"], no_details, ids, strict=True)
    # Not Result(…), which takes five times as long, and `tests` loads a million.
    return [*map(partial(tuple.__new__, Result), rows)]


def load_failures(run: Run, number: int) -> tuple[TracedFailure, ...]:
    """Returns the round's failed and flaky tests with their traces, as they may be shown."""
    return tuple(map(run.secrets().masked_in, _stored_failures(run, number)))


def _stored_failures(run: Run, number: int) -> tuple[TracedFailure, ...]:
    with suppress(*_NOT_KEPT):
        return codec.loads(tuple[TracedFailure, ...], failures_file(run, number).read_bytes())
    return ()


def mask_failures(run: Run) -> None:
    """Masks them for good, before they go to a machine that does not know this one's secrets."""
    for number in stored_rounds(run) if run.secrets().names else ():
        if (failures := load_failures(run, number)) != _stored_failures(run, number):
            write_file(failures_file(run, number), codec.line(failures))
