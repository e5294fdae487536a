"""Which results of an earlier run can be believed. Whatever draws a conclusion from one asks here."""

from typing import NamedTuple

from guardrun.model import Belief, Ending, Record, Role, Round
from guardrun.results.parts import OF_THE_SUITE, whole, with_part
from guardrun.results.table import Status, Table
from guardrun.results.table_files import load_table
from guardrun.store.state import Store


def believed(table: Table, ending: Ending) -> Table:
    """Leaves out the results that the round's doubts have cost."""
    if ending.belief is Belief.ALL:
        return table
    return table.with_results(
        test for test in table.results if ending.belief is Belief.PASSES and test.status <= Status.passed
    )


def rounds_of(record: Record, *roles: Role) -> list[Round]:
    """Returns its rounds with these roles. A run without rounds is the one round on its own source."""
    rounds = record.rounds or ([Round(record.ending, 1)] if record.ending else [])
    return [one for one in rounds if one.role in roles]


class Results(NamedTuple):
    """One round on a run's own source, with what is believed of it."""

    record: Record
    round: Round

    def table(self, store: Store, *, whole: bool = False) -> Table:
        return believed(
            load_table(store.run(self.record.id), self.round.number, whole=whole), self.round.ending
        )

    @property
    def failing(self) -> list[str]:
        """The names of the first tests that failed or were flaky."""
        return [one.test for one in self.round.failures] if self.round.ending.belief is Belief.ALL else []


def believed_rounds(record: Record) -> list[Results]:
    """Returns those that have believed results. A report that was written during a stop says nothing."""
    return [
        Results(record, one)
        for one in rounds_of(record, Role.OWN)
        if one.tests and one.ending.belief and (not one.ending.was_stopped or one.tests.unfinished)
    ]


def believed_hangs(record: Record) -> list[str]:
    rounds = (one for one in rounds_of(record, Role.OWN) if one.ending.belief is Belief.ALL)
    return [hung.test for one in rounds for hung in one.hung]


def believed_tables(store: Store, record: Record) -> list[Table]:
    """One for each round on its own source, or one for all if they are the parts of a suite."""
    if is_in_parts(record):
        return [believed(suite_table(store, record), record.ending)] if record.ending else []
    return [one.table(store, whole=True) for one in believed_rounds(record)]


def is_in_parts(record: Record) -> bool:
    return bool(record.parts or rounds_of(record, Role.EARLIER))


def suite_table(store: Store, record: Record) -> Table:
    """All that a run knows of its suite, believed or not: what it has taken over, and where each test ran."""
    run, numbers = store.run(record.id), [one.number for one in rounds_of(record, *OF_THE_SUITE)]
    return whole([with_part(load_table(run, number, whole=True), number, run.id) for number in numbers])
