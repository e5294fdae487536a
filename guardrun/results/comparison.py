"""Whose failure is it? Compares the tests of two runs, or of the two sides of `--against`."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from guardrun.model import Comparison, FailureRate
from guardrun.results.table import Table
from guardrun.words import counted, listed

NAMED_TESTS = 5


class Side(NamedTuple):
    """One side of a comparison: in how many rounds each test ran, and in how many it failed."""

    runs: Counter[str]
    failures: Counter[str]
    is_built: bool = True  # no round reported a failure to build

    @classmethod
    def of(cls, tables: Sequence[Table]) -> "Side":
        runs = Counter(key for table in tables for key in table.ran)
        failures = Counter(key for table in tables for key in table.failed)
        return cls(runs, failures, all(table.is_built for table in tables))


def sides(base: Sequence[Table], mine: Sequence[Table]) -> tuple[Side, Side]:
    """Of each side's rounds."""
    return Side.of(base), Side.of(mine)


def compare(base: Side, mine: Side, commit: str | None, base_name: str) -> Comparison:
    new = sorted(mine.failures.keys() - base.failures.keys())
    not_run = base.runs.keys() - mine.runs.keys()
    comparison = Comparison(
        base=commit,
        new=tuple(new),
        also_on_base=tuple(sorted(mine.failures.keys() & base.failures.keys())),
        fixed=tuple(sorted(base.failures.keys() - mine.failures.keys() - not_run)),
        not_run=tuple(sorted(not_run)),
        base_name=base_name,
        not_on_base=tuple(test for test in new if test not in base.runs),
    )
    failing = sorted(mine.failures.keys() | base.failures.keys())
    if not any(side.runs[test] > 1 for side in (base, mine) for test in failing):
        return comparison
    rates = (
        FailureRate(test, mine.failures[test], mine.runs[test], base.failures[test], base.runs[test])
        for test in failing
    )
    return comparison._replace(rates=tuple(rates))


def did_not_build(base: Side, mine: Side) -> bool:
    """Some tools report code that does not load as a failed test, under a name that no real test has."""
    has_only_strange_failures = base.runs == base.failures and not base.runs.keys() & mine.runs.keys()
    return not base.is_built or has_only_strange_failures


def sentence(comparison: Comparison) -> str:
    """As in "2 failures are new: a, b; 1 also fails on main (3fa9c1e): c."."""
    base = with_commit(comparison.base_name or "the base", comparison.base)
    new, old, fixed = comparison.new, comparison.also_on_base, comparison.fixed
    parts = ["No failure is new"]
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
    if fixed:
        parts.append(f"{len(fixed):,} that failed there now {_verb(fixed, 'passes', 'pass')}")
    return "; ".join(parts) + "."


def with_commit(name: str, commit: str | None) -> str:
    return name if not commit or commit.startswith(name) else f"{name} ({commit[:7]})"


def _verb(tests: Sequence[str], one: str, several: str) -> str:
    return one if len(tests) == 1 else several
