"""Questions about the tests of several runs: how two runs differ, and what each test has done."""

import re
from fnmatch import translate

from guardrun.api import history
from guardrun.api.context import Context
from guardrun.errors import Refusal
from guardrun.model import (
    Belief,
    Comparison,
    Exit,
    Record,
    Verdict,
    epoch,
)
from guardrun.results.believed import believed_tables
from guardrun.results.comparison import compare, did_not_build, sides
from guardrun.results.history import TestHistory, histories
from guardrun.results.table import Table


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
