"""Questions about tests: how two runs differ, what each test has done, why one failed, what a report says."""

import re
from collections.abc import Sequence
from fnmatch import translate
from typing import NamedTuple

from guardrun.api import history
from guardrun.api.context import Context
from guardrun.api.suites import find_whole, suite_of
from guardrun.errors import Refusal, suggestion
from guardrun.model import (
    Belief,
    Comparison,
    Doubt,
    Exit,
    Failure,
    JobExit,
    Record,
    Role,
    Tests,
    Verdict,
    epoch,
)
from guardrun.results.believed import believed_tables
from guardrun.results.comparison import compare, did_not_build, sides
from guardrun.results.history import TestHistory, histories
from guardrun.results.judge import judge
from guardrun.results.observed import Observed
from guardrun.results.parts import whole, with_part
from guardrun.results.reports import read_named
from guardrun.results.rules import failures_held
from guardrun.results.table import Status, Table, is_named
from guardrun.results.table_files import TracedFailure, load_failures, load_table
from guardrun.store.request import Request


def compare_runs(context: Context, base_reference: str, reference: str) -> Comparison:
    """Raises a Refusal with the code 65 if either run has no verdict or no tests."""
    base_run, run = history.find(context, base_reference), history.find(context, reference)
    base_record = base_run.record()
    base, mine = sides(_tables(context, base_record), _tables(context, run.record()))
    if did_not_build(base, mine):
        raise Refusal(f"Run {base_run.id} did not build, or ran none of these tests.", Exit.NO_EVIDENCE)
    commit = base_record.source.head if base_record.source else None
    comparison = compare(base, mine, commit, f"run {base_run.id}")
    return (base_run.secrets() | run.secrets()).masked_in(comparison)


def _tables(context: Context, record: Record) -> list[Table]:
    if record.verdict is Verdict.NONE:
        why = "has no verdict" if record.outcome else f"is still {record.state}"
        raise Refusal(f"Run {record.id} {why}, so there is nothing to compare.", Exit.NO_EVIDENCE)
    if doubts := [doubt for doubt in record.doubts or () if doubt.kind.belief is not Belief.ALL]:
        raise Refusal(f"The results of run {record.id} are in doubt: {doubts[0].cause}.", Exit.NO_EVIDENCE)
    tables = believed_tables(context.store, record)
    if not any(table.ran for table in tables):
        raise Refusal(
            f"No report of run {record.id} names a test. Set report, and run it again.", Exit.NO_EVIDENCE
        )
    return tables


def lane_tests(context: Context, pattern: str | None = None, since: float = 0) -> list[TestHistory]:
    """Sorted by name. The pattern is a part of the name in either case, in which * stands for any text."""
    records = context.store.records(
        context.settings.lane, lambda error: context.remark(str(error)), masked=False
    )
    finished = [record for record in records if record.finished_at and epoch(record.finished_at) >= since]
    # Brackets are common in names, so they are not a glob's.
    wanted = re.compile(translate(f"*{(pattern or '').replace('[', '[[]')}*"), re.IGNORECASE)
    secrets = context.store.secrets_of(record.id for record in finished)
    tests = map(secrets.masked_in, histories(context.store, finished[::-1]))
    return [test for test in tests if wanted.match(test.test)]


MOST_SHOWN = 20
MOST_SUGGESTED_FROM = 1000


class WholeFailure(NamedTuple):
    round: int | None  # if the run has several
    failure: Failure
    traces: tuple[str, ...]


def failures_of(context: Context, reference: str, name: str) -> list[WholeFailure]:
    """Returns the failures of the tests that the name stands for: by their whole name, its last parts, or
    else any part.
    """
    run, record = find_whole(context, reference)
    name = run.secrets().masked(name)  # it is looked up among the names that are shown
    if record.id != run.id:  # a batch of shards
        tests = [*map(run.secrets().masked_in, suite_of(context.store, record.id)[1].results)]
        matching = [test for test in tests if is_named(test.name, name)] or [
            test for test in tests if name in test.name
        ]
        if matching:
            run = history.last_part(
                context.store, context.store.run(max(matching, key=lambda test: test.status).origin.run)
            )
        record = run.record()
    own = [one for one in record.rounds or () if one.role is not Role.TRIAGE]
    rounds = {one.number: one.failures for one in own} or {1: record.failures}
    failures = [
        WholeFailure(number if record.rounds else None, *traced)
        for number, listed in rounds.items()
        # An earlier release kept only what the record lists.
        for traced in load_failures(run, number) or [TracedFailure(failure, ()) for failure in listed]
    ]
    if named := [one for one in failures if is_named(one.failure.test, name)]:
        return named[:MOST_SHOWN]
    tables = [
        with_part(load_table(run, number), number) if record.parts else load_table(run, number)
        for number in rounds
    ]
    for test in map(run.secrets().masked_in, whole(tables).results):
        if name == test.id and (named := [one for one in failures if one.failure.test == test.name]):
            return named[:MOST_SHOWN]
        if is_named(test.name, name) and test.status is not Status.left_out:
            if test.status.is_failure:
                raise Refusal(f"In run {run.id}, {test.name} has no stored failure.")
            part = f", in {test.origin.part}" if test.origin.part else ""
            raise Refusal(f"In run {run.id}, {test.name} did not fail: it is {test.status.name}{part}.")
    if similar := [one for one in failures if name in one.failure.test]:
        return similar[:MOST_SHOWN]
    names = {one.failure.test for one in failures[:MOST_SUGGESTED_FROM]}
    names |= {full.rpartition(".")[2] for full in names}
    hint = suggestion(name, names) or f" `guardrun show {run.id}` lists those that did."
    raise Refusal(f"No test named {name} failed in run {run.id}.{hint}")


class Count(NamedTuple):
    """What some reports say. `message` is why they are no pass."""

    verdict: Verdict
    exit_code: int
    message: str | None
    doubts: tuple[Doubt, ...] | None
    tests: Tests | None
    failures: tuple[Failure, ...]


def count(context: Context, names: Sequence[str]) -> Count:
    """Each name is a file, a folder of XML files, a pattern, or a !pattern to leave out."""
    cwd, checkout = context.place
    if all(name.startswith("!") for name in names):
        raise Refusal("Name at least one report, beside what is to be left out.")
    # As if a job had written them, and exited with 0.
    request = Request((), cwd, checkout, context.settings._replace(report=tuple(names), light=False), 0)
    reports = read_named(names, cwd, request.settings)
    seen = Observed(request, JobExit(0), table=reports.table, reports=reports)
    ending, message = judge(seen), None
    if ending.verdict is Verdict.FAIL:
        message = f"No pass: {failures_held(seen)}."
    elif ending.doubts:
        message = f"No pass: {ending.doubts[0].cause}. {ending.doubts[0].remedy}."
    return Count(ending.verdict, int(ending.exit_code), message, ending.doubts, ending.tests, ending.failures)
