"""Words for a run's source, and for what a comparison or a proof has shown."""

from collections.abc import Mapping

from guardrun.model import Comparison, Record, Source
from guardrun.views.findings import changed_test_files, part_lines, trial_lines
from guardrun.words import counted, listed

SHOWN_TESTS = 20
NAMED_TESTS = 10


def changes(source: Source | None) -> list[str]:
    """Why a verdict may not be about the source that its user had in mind. Mostly empty."""
    if source is None:
        return []
    found = []
    if source.changed_since_submission:
        found.append("source changed since submission")
    elif source.untracked_changed:
        found.append("untracked files changed since submission")
    if source.changed_during_run:
        found.append("source changed during the run")
    return found


def source_summary(source: Source) -> str:
    """As in "3fa9c1e07b on mine, dirty, snapshot"."""
    commit = (source.head or "no commit")[:10]
    parts = [f"{commit} on {source.branch}" if source.branch else commit]
    if source.dirty:
        parts.append("dirty")
    if source.untracked:
        parts.append("with untracked files")
    if source.snapshot:
        parts.append("snapshot")
    return ", ".join([*parts, *changes(source)])


def verdict_details(record: Record) -> list[str]:
    """For the brackets on the verdict line."""
    details = changes(record.source)
    if comparison := record.comparison:
        details.append(f"{len(comparison.new):,} new, {len(comparison.also_on_base):,} also on the base")
        if comparison.differs:
            details[-1] += f", of which {len(comparison.differs):,} in another way"
        if comparison.unfinished:
            details[-1] += ", of those that ran"
    if record.parts:
        details.append(f"in {counted(len(record.parts), 'part')}")
    if record.shard and record.shard.of > 1:
        details.append(f"shard {record.shard.number} of {record.shard.of}")
    if record.continues:
        details.append(f"continues {record.continues}")
    if record.rerun_of:
        details.append(f"rerun of {record.rerun_of}")
    return details


def rate_lines(comparison: Comparison | None, most: int = SHOWN_TESTS) -> list[str]:
    """With --repeat, how often each test failed on either side."""
    if comparison is None:
        return []
    lines = []
    for test, failures, runs, base_failures, base_runs in comparison.rates[:most]:
        here = f"failed {failures:,} of {runs:,} times here" if runs else "did not run here"
        there = f"{base_failures:,} of {base_runs:,}" if base_runs else "did not run"
        lines.append(f"{test} {here}, and {there} on {comparison.base_name}")
    if len(comparison.rates) > most:
        lines.append(f"… and {len(comparison.rates) - most:,} more")
    return lines


def comparison_lists(comparison: Comparison) -> dict[str, tuple[str, ...]]:
    """Those that are not empty, under their headings."""
    lists = {
        "New": comparison.new,
        "On base": comparison.also_on_base,
        "Differs": comparison.differs,
        "Fixed": comparison.fixed,
        "Not run": comparison.not_run,
    }
    return {heading: tests for heading, tests in lists.items() if tests}


def source_facts(record: Record) -> list[tuple[str, str]]:
    """Labelled lines for `show` and for a hand-off."""
    facts = []
    if source := record.source:
        facts.append(("Source", source_summary(source)))
        if source.workspace:
            facts.append(("Workspace", source.workspace))
    if record.rerun_of:
        facts.append(("Rerun of", f"{record.rerun_of}, whose verdict stands"))
    if comparison := record.comparison:
        facts += [
            (label, listed(tests, SHOWN_TESTS)) for label, tests in comparison_lists(comparison).items()
        ]
        facts += [("Rates", line) for line in rate_lines(comparison)]
    if record.continues:
        facts.append(("Continues", record.continues))
    facts += [("Parts", line) for line in part_lines(record)]
    facts += [("Mutants", line) for line in trial_lines(record)]
    facts += [
        ("Test files", f"{kind}: {listed(names, SHOWN_TESTS)}")
        for kind, names in changed_test_files(record).items()
    ]
    if record.proof and record.proof.red:
        facts.append(("Went red", listed(record.proof.red, SHOWN_TESTS)))
    return facts


def novelty_lines(record: Record, failing_since: Mapping[str, str | None]) -> list[str]:
    """For the morning report: which failures are new, and which were known."""
    on_base = record.comparison.also_on_base if record.comparison else ()
    differs = record.comparison.differs if record.comparison else ()
    groups: dict[str, list[str]] = {"New": [], "Known": []}
    for test, since in sorted(failing_since.items()):
        if test in differs:
            groups["New"].append(f"{test} (it fails in another way on the base)")
        elif since:
            groups["Known"].append(f"{test} (since run {since})")
        elif test in on_base:
            groups["Known"].append(f"{test} (on the base too)")
        else:
            groups["New"].append(test)
    return [f"{heading}: {listed(tests, NAMED_TESTS)}." for heading, tests in groups.items() if tests]
