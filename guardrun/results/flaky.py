"""Tests that both passed and failed on one source and in one job, within a run or across runs."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable
from typing import NamedTuple

from guardrun.codec import JobText
from guardrun.model import Record, lists_every_failure
from guardrun.results.believed import Results, believed_rounds
from guardrun.results.table import Table
from guardrun.store.state import Store


class FlakyTest(NamedTuple):
    """A test, and the runs in which it passed and failed on one source."""

    test: JobText
    head: str | None
    passed_in: list[str]
    failed_in: list[str]


def find_flaky(store: Store, records: Iterable[Record]) -> list[FlakyTest]:
    rounds = [one for record in records for one in believed_rounds(record)]
    search = FlakySearch(store, rounds)
    for one in rounds:
        if search.needs_passes_of(one):
            search.note_passes(one, one.table(store))
    return search.found()


class FlakySearch:
    """Starts from the rounds' failures, and is then shown their passes, which take far longer to load."""

    def __init__(self, store: Store, rounds: Iterable[Results]) -> None:
        self._suspects: dict[Hashable, dict[str, FlakyTest]] = defaultdict(dict)
        for one in rounds:
            suspects = self._suspects_in(one)
            head = one.record.source.head if one.record.source else None
            for test in _failed_at_least_once(store, one):
                if test not in suspects:
                    suspects[test] = FlakyTest(test, head, [], [])
                _add_run(suspects[test].failed_in, one)

    def _suspects_in(self, one: Results) -> dict[str, FlakyTest]:
        """The tests that have failed on this round's source and in its job."""
        return self._suspects[_conditions(one)]

    def needs_passes_of(self, one: Results) -> bool:
        failed = {failure.test for failure in one.round.failures if failure.status != "flaky"}
        return not failed.issuperset(self._suspects_in(one))

    def note_passes(self, one: Results, table: Table) -> None:
        for test, suspect in self._suspects_in(one).items():
            if test in table.passed or test in table.flaky:
                _add_run(suspect.passed_in, one)

    def found(self) -> list[FlakyTest]:
        groups = (sorted(suspects.values()) for suspects in self._suspects.values())
        return [suspect for group in groups for suspect in group if suspect.passed_in]


def _conditions(one: Results) -> Hashable:
    """Equal for rounds that ran the same job on the same files."""
    record, source = one.record, one.record.source
    if source is None:
        return record.id
    if source.changed_during_run:
        return record.id, one.round.number
    # A workspace may lack ignored files, so a test may rightly pass in the checkout and fail there.
    return source.key, source.snapshot, record.job_signature


def _failed_at_least_once(store: Store, one: Results) -> Collection[str]:
    """It goes by the record, unless there are more than that lists."""
    if lists_every_failure(one.round.tests, one.round.failures):
        return one.failing
    table = one.table(store)
    return table.failed | table.flaky


def _add_run(run_ids: list[str], one: Results) -> None:
    """A run's rounds come one after the other, and it is named once."""
    if run_ids[-1:] != [one.record.id]:
        run_ids.append(one.record.id)
