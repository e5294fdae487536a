"""The report for a terminal."""

from guardrun.views.digest import COLUMNS, Digest, flaky_evidence, one_for_each_cause
from guardrun.views.text import counts, ending, table, title
from guardrun.words import plain

SHOWN_FAILURES = 5


def render(digest: Digest) -> str:
    lines = [digest.headline, digest.scope]
    for heading, items in digest.sections.items():
        lines += ["", f"{heading} ({len(items):,})"]
        for item in one_for_each_cause(items):
            record = item.record
            lines.append(f"  {record.id}  {record.lane}  {title(record)}  [{ending(record)}]")
            details = [*item.remarks, counts(record.tests), *item.facts.first_failures(SHOWN_FAILURES)]
            lines += [f"      {detail}" for detail in details if detail]
    if digest.flaky:
        lines += ["", f"Flaky tests ({len(digest.flaky):,})"]
        lines += [f"  {flaky.test}: {flaky_evidence(flaky)}" for flaky in digest.flaky]
    if digest.damaged:
        lines += ["", "Damaged records", *(f"  {problem}" for problem in digest.damaged)]
    if digest.items:
        rows = [[column.upper() for column in COLUMNS], *(item.row for item in digest.items)]
        lines += ["", "All runs (times in UTC)", *table(rows, indent="  ")]
    return "".join(f"{plain(line)}\n" for line in lines)
