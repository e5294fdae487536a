"""Which of a stored run's rounds tested its own source."""

from collections.abc import Sequence
from typing import NamedTuple

from guardrun.model import Outcome, Record, Role, Round, Verdict
from guardrun.results.parts import OF_THE_SUITE, whole, with_part
from guardrun.results.table import Table
from guardrun.results.table_files import load_table
from guardrun.store.state import Store


class OwnRound(NamedTuple):
    record: Record
    number: int
    ending: Round | Record

    def table(self, store: Store, *, whole: bool = False) -> Table:
        return load_table(store.run(self.record.id), self.number, whole=whole)


def own_rounds(record: Record) -> Sequence[OwnRound]:
    if not record.rounds:
        return [OwnRound(record, 1, record)]
    return [OwnRound(record, one.number, one) for one in record.rounds if one.role is Role.OWN]


def suite_table(store: Store, record: Record) -> Table:
    """All that a run knows of its suite, with what it has taken over, and where each test ran."""
    numbers = [one.number for one in record.rounds if one.role in OF_THE_SUITE] if record.rounds else [1]
    run = store.run(record.id)
    return whole([with_part(load_table(run, number, whole=True), number, run.id) for number in numbers])


def tables_of(store: Store, record: Record, rounds: Sequence[OwnRound]) -> list[Table]:
    """One for each of these rounds, or one for all if they are the parts of a suite."""
    if record.parts or any(one.role is Role.EARLIER for one in record.rounds or ()):
        return [suite_table(store, record)]
    return [one.table(store, whole=True) for one in rounds]


def completed_rounds(record: Record) -> list[OwnRound]:
    """Those with tests that can be believed. A report that was written during a stop says nothing."""
    return [
        one
        for one in own_rounds(record)
        if one.ending.tests
        and (
            one.ending.outcome is Outcome.COMPLETED
            or one.ending.verdict is Verdict.FAIL
            or one.ending.tests.unfinished
        )
    ]
