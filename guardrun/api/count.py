"""Judges test reports that no run of guardrun has written."""

from collections.abc import Sequence
from typing import NamedTuple

from guardrun.api.context import Context
from guardrun.errors import Refusal
from guardrun.model import (
    Doubt,
    Failure,
    JobExit,
    Tests,
    Verdict,
)
from guardrun.results.judge import judge
from guardrun.results.observed import Observed
from guardrun.results.reports import read_named
from guardrun.results.rules import failures_held
from guardrun.store.request import Request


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
