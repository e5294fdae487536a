"""The one table of tests. It alone says which have passed, failed, were flaky or hung."""

from collections import Counter
from collections.abc import Iterable
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from guardrun.model import Tests


class Status(IntEnum):
    """From best to worst. The names are the counts of `Tests`."""

    filtered = 0
    skipped = 1
    passed = 2
    flaky = 3
    preparation_failed = 4
    failed = 5
    errored = 6
    build_failures = 7
    hung = 8

    @property
    def is_failure(self) -> bool:
        return Status.flaky < self <= Status.build_failures


class Origin(NamedTuple):
    """Where a test belongs. What the report does not say is empty."""

    classname: str = ""
    file: str = ""
    suite: str = ""


class Detail(NamedTuple):
    """What a report says of a failure, beside its message."""

    type: str = ""
    traces: tuple[str, ...] = ()  # of the failure, and then of others in the same test

    @property
    def first_trace(self) -> str:
        return self.traces[0] if self.traces else ""


class Result(NamedTuple):
    """One test, or one row of a report until the rows of its attempts are merged."""

    name: str  # for people; two tests can share one
    status: Status
    message: str = ""
    extra_attempts: int = 0
    origin: Origin = Origin()
    seconds: float | None = None
    detail: Detail = Detail()

    @property
    def method(self) -> str:
        return self.name.removeprefix(f"{self.origin.classname}.") if self.origin.classname else self.name


class Table:
    """A round's tests. Of those that cannot be told apart, the worst stands for all."""

    def __init__(self, results: Iterable[Result] = (), *, fail_on_flaky: bool = False) -> None:
        self.results, self.fail_on_flaky = list(results), fail_on_flaky

    @cached_property
    def worst(self) -> dict[str, Result]:
        found: dict[str, Result] = {}
        for result in self.results:
            if found.setdefault(result.name, result).status < result.status:
                found[result.name] = result
        return found

    @cached_property
    def failed(self) -> dict[str, Result]:
        return self._with(*self._failing)

    @cached_property
    def passed(self) -> dict[str, Result]:
        """Those that passed on a retry too, unless that counts as a failure."""
        return self._with(*{Status.passed, Status.flaky} - self._failing)

    @cached_property
    def flaky(self) -> dict[str, Result]:
        return self._with(Status.flaky)

    @cached_property
    def hung(self) -> dict[str, Result]:
        return self._with(Status.hung)

    @property
    def ran(self) -> dict[str, Result]:
        return self.passed | self.failed

    @property
    def failures(self) -> int:
        """Unlike `failed`, this counts each of the tests that share a name."""
        return sum(self._statuses[status] for status in self._failing)

    @property
    def is_built(self) -> bool:
        return not self._statuses[Status.build_failures]

    @cached_property
    def counts(self) -> Tests:
        counts = {
            status.name: count for status, count in self._statuses.items() if status.name in Tests._fields
        }
        return Tests(
            **counts, extra_attempts=sum(result.extra_attempts for result in self.results), partial=False
        )

    @cached_property
    def _failing(self) -> set[Status]:
        return {
            status
            for status in Status
            if status.is_failure or (self.fail_on_flaky and status is Status.flaky)
        }

    @cached_property
    def _statuses(self) -> Counter[Status]:
        return Counter(result.status for result in self.results)

    def _with(self, *statuses: Status) -> dict[str, Result]:
        return {key: result for key, result in self.worst.items() if result.status in statuses}


def is_named(test: str, wanted: str) -> bool:
    """The whole name or its last parts, with or without parameters."""
    wanted = _dotted(wanted)
    forms = (test, test.partition("(")[0], test.partition("[")[0])
    return any(form == wanted or form.endswith(f".{wanted}") for form in map(_dotted, forms))


def _dotted(name: str) -> str:
    return name.replace("::", ".").replace("#", ".")
