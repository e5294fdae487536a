"""Each round's tests, kept with the run for `compare`, `tests` and `show --test`.

results/round-N.json has a list of names under each status. Under "details" it has, for each status, lists
of the same length with the rest. Lists of plain values are what JSON loads fastest.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from guardrun import codec
from guardrun.config.units import MIB
from guardrun.host.folders import disk_usage
from guardrun.model import Failure
from guardrun.results.dialects.traces import describe
from guardrun.results.table import Detail, Origin, Result, Status, Table
from guardrun.store import released
from guardrun.store.files import remove, write_file
from guardrun.store.run import Run, failures_file, tests_file

RESULTS_PER_RUN = 128 * MIB
MOST_TRACED = 10_000


class TracedFailure(NamedTuple):
    failure: Failure
    traces: tuple[str, ...]


def save_table(run: Run, number: int, table: Table) -> None:
    """Raises an OSError if it cannot be kept."""
    by_status: dict[Status, list[Result]] = {}
    for result in table.results:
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
    content |= {"details": details, "origins": list(places), "fail_on_flaky": table.fail_on_flaky}
    if disk_usage(run.results_folder) >= RESULTS_PER_RUN:
        raise OSError("the run's earlier rounds have used the room for them")
    run.results_folder.mkdir(exist_ok=True)
    write_file(tests_file(run, number), json.dumps(content, separators=(",", ":")).encode())
    bad = [table.results[place] for place in _places_of_failures(table.results)]
    _save_failures(failures_file(run, number), run.secrets().masked_in(bad))


def _places_of_failures(results: Sequence[Result]) -> list[int]:
    """In the order in which their traces are kept: the worst first."""
    places = [
        place for place, one in enumerate(results) if Status.flaky <= one.status <= Status.build_failures
    ]
    return sorted(places, key=lambda place: -results[place].status)[:MOST_TRACED]


def _save_failures(path: Path, tests: Sequence[Result]) -> None:
    if not tests:
        return
    failures = [TracedFailure(describe(test), test.detail.traces) for test in tests]
    try:
        write_file(path, codec.line(failures))
    except OSError:
        remove(path)  # the record lists the failures too, and only their traces are lost


def load_table(run: Run, number: int, *, whole: bool = False) -> Table:
    """Empty if the round stored none, or the file is damaged.

    A `whole` one is for selecting and comparing tests: it has their failures, and the secrets in their names.
    """
    try:
        stored = tests_file(run, number).read_bytes()
        content = released.table(
            json.loads(stored if whole else run.secrets().masked_bytes(stored)), run.request_file
        )
        origins = [Origin(*origin) for origin in content["origins"]]
        results = [
            one for status in Status if status.name in content for one in _results(content, status, origins)
        ]
    except (OSError, ValueError, AttributeError, TypeError, LookupError, RecursionError):
        return Table()
    if whole:
        for place, (failure, traces) in zip(
            _places_of_failures(results), load_failures(run, number), strict=False
        ):
            results[place] = results[place]._replace(
                message=failure.message, detail=Detail(failure.type or "", traces)
            )
    return Table(results, fail_on_flaky=content["fail_on_flaky"])


def _results(content: Any, status: Status, origins: list[Origin]) -> list[Result]:
    names, details, no_detail = content[status.name], content["details"][status.name], Detail()
    if type(names) is not list or not set(map(type, names)) <= {str}:
        raise TypeError("not a list of names")
    # Not Result(…), which takes three times as long, and `tests` loads a million.
    return [
        tuple.__new__(Result, (name, status, "", 0, origins[origin], seconds, no_detail))
        for name, seconds, origin in zip(names, details["seconds"], details["origins"], strict=True)
    ]


def load_failures(run: Run, number: int) -> tuple[TracedFailure, ...]:
    """The round's failed and flaky tests, with their traces."""
    with suppress(OSError, ValueError):
        return codec.loads(tuple[TracedFailure, ...], failures_file(run, number).read_bytes())
    return ()
