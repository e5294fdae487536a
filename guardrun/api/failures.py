"""Finds the whole failure of a test in a run, for `show --test`."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from guardrun.api import history
from guardrun.api.context import Context
from guardrun.api.suites import find_whole, suite_of
from guardrun.errors import Refusal, suggestion
from guardrun.model import (
    Failure,
    Record,
    Role,
)
from guardrun.results.parts import whole, with_part
from guardrun.results.table import Status, is_named
from guardrun.results.table_files import TracedFailure, load_failures, load_table
from guardrun.store.run import Run

MOST_SHOWN = 20
MOST_SUGGESTED_FROM = 1000


class WholeFailure(NamedTuple):
    round: int | None  # if the run has several
    failure: Failure
    traces: tuple[str, ...]


def failures_of(context: Context, reference: str, name: str) -> list[WholeFailure]:
    """`name` is a test's whole name, its last parts, its runner's id, or else any part of its name."""
    run, record = find_whole(context, reference)
    name = run.secrets().masked(name)  # it is looked up among the names that are shown
    if record.id != run.id:
        run = _shard_with(name, context, record.id, run)
        record = run.record()
    own = [one for one in record.rounds or () if one.role is not Role.TRIAGE]
    rounds = {one.number: one.failures for one in own} or {1: record.failures}
    failures = [
        WholeFailure(number if record.rounds else None, *traced)
        for number, listed in rounds.items()
        # An earlier release kept only what the record lists.
        for traced in load_failures(run, number) or [TracedFailure(failure, ()) for failure in listed]
    ]
    found = (
        [one for one in failures if is_named(one.failure.test, name)]
        or _found_in_tables(name, run, record, rounds, failures)
        or [one for one in failures if name in one.failure.test]
    )
    if found:
        return found[:MOST_SHOWN]
    names = {one.failure.test for one in failures[:MOST_SUGGESTED_FROM]}
    names |= {full.rpartition(".")[2] for full in names}
    hint = suggestion(name, names) or f" `guardrun show {run.id}` lists those that did."
    raise Refusal(f"No test named {name} failed in run {run.id}.{hint}")


def _shard_with(name: str, context: Context, batch: str, otherwise: Run) -> Run:
    """Returns the shard in which a test of that name has done worst."""
    tests = [*map(otherwise.secrets().masked_in, suite_of(context.store, batch)[1].results)]
    named = [test for test in tests if is_named(test.name, name)]
    if not (matching := named or [test for test in tests if name in test.name]):
        return otherwise
    worst = max(matching, key=lambda test: test.status)
    return history.last_part(context.store, context.store.run(worst.origin.run))


def _found_in_tables(
    name: str, run: Run, record: Record, rounds: Iterable[int], failures: Sequence[WholeFailure]
) -> list[WholeFailure]:
    """Returns the failures of the test with that id. It refuses the name of a test that has none."""
    tables = [
        with_part(load_table(run, number), number) if record.parts else load_table(run, number)
        for number in rounds
    ]
    for test in map(run.secrets().masked_in, whole(tables).results):
        if name == test.id and (named := [one for one in failures if one.failure.test == test.name]):
            return named
        if is_named(test.name, name) and test.status is not Status.left_out:
            if test.status.is_failure:
                raise Refusal(f"In run {run.id}, {test.name} has no stored failure.")
            part = f", in {test.origin.part}" if test.origin.part else ""
            raise Refusal(f"In run {run.id}, {test.name} did not fail: it is {test.status.name}{part}.")
    return []
