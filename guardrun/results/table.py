"""The one table of tests. It alone says which have passed, failed, were flaky or hung."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from enum import IntEnum
from functools import cached_property
from operator import attrgetter
from typing import Any, NamedTuple

from guardrun.codec import JobText
from guardrun.model import Tests
from guardrun.tools.tool import Chosen
from guardrun.words import regex


class Status(IntEnum):
    """Of two results for one test, the later in this list stands. Most are counts of `Tests`."""

    left_out = -3  # by guardrun's own selection
    planned = -2
    cut_off = -1  # by a stop that was not its fault
    filtered = 0
    skipped = 1
    failed_as_expected = 2  # it is counted as skipped, as its tool's report has it, but it has run
    passed = 3
    flaky = 4
    preparation_failed = 5
    failed = 6
    errored = 7
    build_failures = 8
    hung = 9
    crashed = 10  # its runner ended in the middle of it

    @property
    def is_unfinished(self) -> bool:
        return self in (Status.planned, Status.cut_off, Status.hung, Status.crashed)

    @property
    def has_failed_an_attempt(self) -> bool:
        return Status.flaky <= self <= Status.build_failures

    @property
    def is_failure(self) -> bool:
        return Status.flaky < self <= Status.build_failures


class Origin(NamedTuple):
    """Where a test belongs. What the report does not say is empty."""

    classname: JobText = ""
    file: JobText = ""
    suite: JobText = ""
    fixture: JobText | None = None  # its unit, if that is not its class
    run: str = ""  # in a suite of several parts, the one that it ran in
    round: int = 0

    @property
    def unit(self) -> str:
        """What its runner sets up once, for it and for other tests. Empty if it stands alone."""
        return self.classname if self.fixture is None else self.fixture

    @property
    def part(self) -> str | None:
        return part_name(self.run or None, self.round) if self.round else None


def part_name(run: str | None, number: int) -> str:
    return f"run {run}, round {number}" if run else f"round {number}"


class Detail(NamedTuple):
    """What a report says of a failure, beside its message."""

    type: JobText = ""
    traces: tuple[JobText, ...] = ()  # of the failure, of others in the same test, and what it printed

    @property
    def first_trace(self) -> str:
        return self.traces[0] if self.traces else ""


class Result(NamedTuple):
    """One test, or one row of a report until the rows of its attempts are merged."""

    name: JobText  # for people; two tests can share one
    status: Status
    message: JobText = ""
    extra_attempts: int = 0
    origin: Origin = Origin()
    seconds: float | None = None
    detail: Detail = Detail()
    id: JobText = ""  # its runner's, if that was heard

    @property
    def is_outstanding(self) -> bool:
        """Whether it is due and may still be run: unlike one that hung, it has not had its chance."""
        return Status.planned <= self.status <= Status.cut_off

    @property
    def unit(self) -> str:
        """What a suite is never cut within."""
        return self.origin.unit or self.id or self.name

    @property
    def method(self) -> str:
        return Chosen(self.name, self.origin.classname).method


class Table:
    """A round's tests, in the order in which they ran.

    They go by their names, which last from one tool and release to the next, unless it is `by_id`.
    Of those that cannot be told apart, the worst stands for all.
    """

    def __init__(
        self,
        results: Iterable[Result] = (),
        *,
        fail_on_flaky: bool = False,
        selects: bool = False,
        has_more: bool = False,
        cut_units: Collection[str] | None = None,
        by_id: bool = False,
    ) -> None:
        self.results, self.fail_on_flaky, self._is_by_id = list(results), fail_on_flaky, by_id
        self.selects = selects  # its runner takes a selection of ids
        self.has_more = has_more  # its runner may have had tests that it has not told of
        self._cut_units = cut_units  # for one that is made of parts

    def with_results(self, results: Iterable[Result]) -> "Table":
        return Table(
            results,
            fail_on_flaky=self.fail_on_flaky,
            selects=self.selects,
            has_more=self.has_more,
            cut_units=self._cut_units,
        )

    @property
    def cut_units(self) -> set[str]:
        """Those that may have more tests than are known, since its runner ended in them."""
        if self._cut_units is not None or not self.has_more:
            return set(self._cut_units or ())
        begun = [test for test in self.results if test.status > Status.planned]
        return {
            test.origin.unit for test in [one for one in begun if one.status.is_unfinished] or begun[-1:]
        } - {""}

    @property
    def takes_ids(self) -> bool:
        """Whether every one of its tests can be selected, or left out, by its id."""
        return self.selects and bool(self.results) and all(test.id for test in self.results)

    @property
    def outstanding(self) -> list[Result]:
        return [test for test in self.results if test.is_outstanding]

    def chosen(self, test: Result) -> Chosen:
        return Chosen(test.name, test.origin.classname, test.id if self.selects else "")

    @cached_property
    def by_id(self) -> "Table":
        return Table(self.results, fail_on_flaky=self.fail_on_flaky, selects=self.selects, by_id=True)

    @cached_property
    def worst(self) -> dict[str, Result]:
        keys = [(self._is_by_id and result.id) or result.name for result in self.results]
        found = dict(zip(keys, self.results, strict=True))
        if len(found) < len(keys):
            for key, result in zip(reversed(keys), reversed(self.results), strict=True):
                if result.status >= found[key].status:
                    found[key] = result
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

    @cached_property
    def crashed(self) -> dict[str, Result]:
        return self._with(Status.crashed)

    @property
    def cut_off(self) -> list[str]:
        """The names of those that had started, and have no result."""
        return [one.name for one in self.results if one.status.is_unfinished and one.status > Status.planned]

    @cached_property
    def ran(self) -> dict[str, Result]:
        return self.passed | self.failed

    @property
    def number_run(self) -> int:
        return self.counts.ran + self._statuses[Status.failed_as_expected]

    @property
    def failures(self) -> int:
        """Unlike `failed`, this counts each of the tests that share a name."""
        return sum(self._statuses[status] for status in self._failing)

    @property
    def is_built(self) -> bool:
        return not self._statuses[Status.build_failures]

    @cached_property
    def counts(self) -> Tests:
        return counts_of(self._statuses, sum(result.extra_attempts for result in self.results))

    @cached_property
    def _failing(self) -> set[Status]:
        return {
            status
            for status in Status
            if status.is_failure or (self.fail_on_flaky and status is Status.flaky)
        }

    @cached_property
    def _statuses(self) -> Counter[Status]:
        return Counter(map(attrgetter("status"), self.results))

    def _with(self, *statuses: Status) -> dict[str, Result]:
        if not (wanted := self._statuses.keys() & statuses):
            return {}
        return {key: result for key, result in self.worst.items() if result.status in wanted}


def counts_of(statuses: Mapping[Status, int], extra_attempts: int) -> Tests:
    counts: dict[str, Any] = {
        status.name: n for status, n in statuses.items() if status.name in Tests._fields
    }
    counts["skipped"] = statuses.get(Status.skipped, 0) + statuses.get(Status.failed_as_expected, 0)
    unfinished = sum(count for status, count in statuses.items() if status.is_unfinished)
    return Tests(**counts, extra_attempts=extra_attempts, unfinished=unfinished)


def aligned(tables: Sequence[Table]) -> list[Table]:
    """So that one key means one test in all of them: by id, if each of them was heard."""
    are_heard = all(any(one.id for one in table.results) for table in tables if table.results)
    return [table.by_id if are_heard else table for table in tables]


_SEPARATOR = regex(r"(?:\.py)?::|#| > | \u203a |/")  # as the tools print their ids


def is_named(test: str, wanted: str) -> bool:
    """The whole name or its last parts, with or without parameters."""
    wanted = _dotted(wanted)
    forms = (test, test.partition("(")[0], test.partition("[")[0])
    return any(form == wanted or form.endswith(f".{wanted}") for form in map(_dotted, forms))


def _dotted(name: str) -> str:
    return _SEPARATOR.sub(".", name)
