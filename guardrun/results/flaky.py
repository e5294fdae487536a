"""Tests that both passed and failed on one source, within a run or across runs."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from guardrun.model import Outcome, Record, Round, Tests
from guardrun.results.reports import passed_and_failed
from guardrun.store.request import MUTANT_ROUND
from guardrun.store.state import Store


class FlakyTest(NamedTuple):
    test: str
    head: str | None
    passed_in: list[str]
    failed_in: list[str]


class _Evidence(NamedTuple):
    record: Record
    round: int
    tests: Tests


def find_flaky(store: Store, records: Iterable[Record]) -> list[FlakyTest]:
    by_source: dict[str, list[_Evidence]] = {}
    for record in records:
        # The fingerprint covers uncommitted edits, so a test that somebody fixed in between is not flaky.
        source = record.source
        key = source.fingerprint if source and not source.changed_during_run else record.id
        by_source.setdefault(key, []).extend(_evidence(record))
    return [test for rounds in by_source.values() for test in _flaky_among(store, rounds)]


def _evidence(record: Record) -> Iterator[_Evidence]:
    """A test that failed while its job was being stopped, or under a patch, says nothing."""
    endings: Sequence[Round | Record] = record.rounds or [record]
    for number, one in enumerate(endings, 1):
        if one.tests and one.outcome is Outcome.COMPLETED and not (record.prove and number == MUTANT_ROUND):
            yield _Evidence(record, number, one.tests)


def _flaky_among(store: Store, rounds: list[_Evidence]) -> list[FlakyTest]:
    failed_in: dict[str, dict[str, None]] = {}
    passed_in: dict[str, dict[str, None]] = {}
    for record, number, tests in rounds:
        if tests.failed or tests.errored or tests.flaky:
            for test in passed_and_failed(store.run(record.id), number)[1]:
                failed_in.setdefault(test, {})[record.id] = None
    for record, number, _ in rounds if failed_in else ():
        for test in passed_and_failed(store.run(record.id), number)[0].intersection(failed_in):
            passed_in.setdefault(test, {})[record.id] = None
    source = rounds[0].record.source if rounds else None
    head = source.head if source else None
    return [FlakyTest(test, head, [*runs], [*failed_in[test]]) for test, runs in sorted(passed_in.items())]
