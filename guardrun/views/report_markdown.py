"""The report for a pull request or a hand-off note."""

import html
import re
from collections.abc import Iterable

from guardrun.model import Record
from guardrun.views.digest import COLUMNS, Digest, flaky_evidence, one_for_each_cause
from guardrun.views.text import counts, ending, title
from guardrun.words import listed, plain

SHOWN_FAILURES = 10
_MENTIONS = re.compile(r"((?<![A-Za-z0-9])@[\w/@-]+)")
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![^\W_])_|_(?![^\W_])|^[#+=-](?=.)")


def _prose(text: str) -> str:
    """A mention goes into a code span, where it notifies nobody. No backslash stops one."""
    parts = _MENTIONS.split(plain(text))
    parts[::2] = [_MARKUP.sub(r"\\\g<0>", html.escape(part, quote=False)) for part in parts[::2]]
    parts[1::2] = [f"`{mentions}`" for mentions in parts[1::2]]
    return "".join(parts)


def _code(text: str) -> str:
    """For what a test wrote: outside a code span, @Test would notify whoever has that account."""
    text = plain(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if len(fence) > 1 else f"`{text}`"


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(_prose, cells))} |"


def proof_table(record: Record) -> str:
    """A row for each mutant. Empty if the run has none."""
    if not record.proof or not record.proof.mutants:
        return ""
    lines = ["", "| Mutant | Result | Red rounds | Red tests | Assertion |", "|" + " --- |" * 5]
    for trial in record.proof.mutants:
        texts = trial.name, listed(trial.red, SHOWN_FAILURES), trial.assertion
        name, tests, assertion = (_code(text).replace("|", r"\|") if text else "" for text in texts)
        lines.append(
            f"| {name} | {trial.result} | {trial.red_rounds} of {trial.rounds} | {tests} | {assertion} |"
        )
    return "".join(f"{line}\n" for line in lines)


def render(digest: Digest) -> str:
    lines = [f"## {digest.headline}", "", _prose(digest.scope)]
    for heading, items in digest.sections.items():
        lines += ["", f"### {heading} ({len(items):,})", ""]
        for item in one_for_each_cause(items):
            record = item.record
            name = _prose(f"{title(record)} ({record.lane})")
            lines.append(f"- `{record.id}` {name}: **{ending(record)}**")
            lines += [f"  - {_prose(remark)}" for remark in (*item.remarks, counts(record.tests)) if remark]
            lines += [f"  - {_code(line)}" for line in item.facts.first_failures(SHOWN_FAILURES)]
    if digest.flaky:
        lines += ["", f"### Flaky tests ({len(digest.flaky):,})", ""]
        lines += [f"- {_code(flaky.test)}: {_prose(flaky_evidence(flaky))}" for flaky in digest.flaky]
    if digest.damaged:
        lines += ["", "### Damaged records", "", *(f"- {_prose(problem)}" for problem in digest.damaged)]
    if digest.items:
        lines += ["", "### All runs (times in UTC)", "", _row(COLUMNS), "|" + " --- |" * len(COLUMNS)]
        lines += [_row(item.row) for item in digest.items]
    return "".join(f"{line}\n" for line in lines)
