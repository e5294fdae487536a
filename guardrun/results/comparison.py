"""Whose failure is it? Compares the tests of two runs, or of the two sides of `--against`."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from guardrun.model import Comparison, FailureRate
from guardrun.results.dialects.traces import fail_alike
from guardrun.results.table import Result, Table, aligned
from guardrun.words import counted, listed

NAMED_TESTS = 5
SHOWN_TESTS = 20


class Side(NamedTuple):
    """One side of a comparison: in how many rounds each test ran, and in how many it failed."""

    runs: Counter[str]
    failures: Counter[str]
    is_built: bool  # no round reported a failure to build
    tests: dict[str, Result]  # with a failure of each, if it has one
    unfinished: int

    @classmethod
    def of(cls, tables: Sequence[Table]) -> "Side":
        runs = Counter(key for table in tables for key in table.ran)
        failed = [item for table in tables for item in table.failed.items()]
        tests = {key: test for table in tables for key, test in table.ran.items()} | dict(failed)
        unfinished = min((table.counts.unfinished for table in tables), default=0)
        is_built = all(table.is_built for table in tables)
        return cls(runs, Counter(key for key, _ in failed), is_built, tests, unfinished)


def sides(base: Sequence[Table], mine: Sequence[Table]) -> tuple[Side, Side]:
    """Takes the tables of each side's rounds."""
    tables = aligned([*base, *mine])
    return Side.of(tables[: len(base)]), Side.of(tables[len(base) :])


def compare(base: Side, mine: Side, commit: str | None, base_name: str) -> Comparison:
    tests = base.tests | mine.tests

    def names(keys: Iterable[str]) -> tuple[str, ...]:
        return tuple(sorted(tests[key].name for key in keys))

    new, old = mine.failures.keys() - base.failures.keys(), mine.failures.keys() & base.failures.keys()
    not_run = base.runs.keys() - mine.runs.keys()
    comparison = Comparison(
        base=commit,
        new=names(new),
        also_on_base=names(old),
        fixed=names(base.failures.keys() - mine.failures.keys() - not_run),
        not_run=names(not_run),
        base_name=base_name,
        not_on_base=names(new - base.runs.keys()),
        differs=names(key for key in old if not fail_alike(base.tests[key], mine.tests[key])),
        unfinished=mine.unfinished,
    )
    failing = mine.failures.keys() | base.failures.keys()
    if not any(side.runs[key] > 1 for side in (base, mine) for key in failing):
        return comparison
    rates = (
        FailureRate(tests[key].name, mine.failures[key], mine.runs[key], base.failures[key], base.runs[key])
        for key in failing
    )
    return comparison._replace(rates=tuple(sorted(rates)))


def did_not_build(base: Side, mine: Side) -> bool:
    """Some tools report code that does not load as a failed test, under a name that no real test has."""
    has_only_strange_failures = base.runs == base.failures and not base.runs.keys() & mine.runs.keys()
    return not base.is_built or has_only_strange_failures


def sentence(comparison: Comparison) -> str:
    """As in "2 failures are new: a, b; 1 also fails on main (3fa9c1e): c."."""
    base = with_commit(comparison.base_name or "the base", comparison.base)
    new, old, fixed = comparison.new, comparison.also_on_base, comparison.fixed
    parts = ["No failure is new" if comparison.is_nothing_new else "A failure may be new"]
    if new:
        parts = [f"{counted(len(new), 'failure')} {_verb(new, 'is', 'are')} new: {listed(new, NAMED_TESTS)}"]
    if absent := comparison.not_on_base:
        which = _verb(new, "it", "they") if absent == new else listed(absent, NAMED_TESTS)
        parts[0] += f" ({which} did not run on {comparison.base_name})"
    if old:
        parts.append(f"{len(old):,} also {_verb(old, 'fails', 'fail')} on {base}: {listed(old, NAMED_TESTS)}")
    elif new:
        parts.append(f"none also fails on {base}")
    else:
        parts[0] += f" since {base}"
    if differs := comparison.differs:
        parts.append(f"{listed(differs, NAMED_TESTS)} {_verb(differs, 'fails', 'fail')} in another way there")
    if comparison.unfinished:
        parts.append(f"{counted(comparison.unfinished, 'test')} gave no result here")
    if fixed:
        parts.append(f"{len(fixed):,} that failed there now {_verb(fixed, 'passes', 'pass')}")
    return "; ".join(parts) + "."


def with_commit(name: str, commit: str | None) -> str:
    return name if not commit or commit.startswith(name) else f"{name} ({commit[:7]})"


def _verb(tests: Sequence[str], one: str, several: str) -> str:
    return one if len(tests) == 1 else several


def rate_lines(comparison: Comparison) -> list[str]:
    """Says, for --repeat, how often each test failed on either side."""
    lines = []
    for test, failures, runs, base_failures, base_runs in comparison.rates[:SHOWN_TESTS]:
        here = f"failed {failures:,} of {runs:,} times here" if runs else "did not run here"
        there = f"{base_failures:,} of {base_runs:,}" if base_runs else "did not run"
        lines.append(f"{test} {here}, and {there} on {comparison.base_name}")
    if len(comparison.rates) > SHOWN_TESTS:
        lines.append(f"… and {len(comparison.rates) - SHOWN_TESTS:,} more")
    return lines


def lists_of(comparison: Comparison) -> dict[str, tuple[str, ...]]:
    """Its lists that are not empty, under their headings."""
    lists = {
        "New": comparison.new,
        "On base": comparison.also_on_base,
        "Differs": comparison.differs,
        "Fixed": comparison.fixed,
        "Not run": comparison.not_run,
    }
    return {heading: tests for heading, tests in lists.items() if tests}
