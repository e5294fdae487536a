"""Which of a stored run's rounds tested its own source."""

from collections.abc import Sequence
from typing import NamedTuple

from guardrun.model import Outcome, Record, Role, Round, Verdict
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


def completed_rounds(record: Record) -> list[OwnRound]:
    """Those with tests that can be believed. One that failed while its job was being stopped says nothing."""
    return [
        one
        for one in own_rounds(record)
        if one.ending.tests
        and (one.ending.outcome is Outcome.COMPLETED or one.ending.verdict is Verdict.FAIL)
    ]
