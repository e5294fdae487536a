"""Chosen runs, with all that a reviewer needs in order to believe them: `report RUN…`."""

import html
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from guardrun.model import Record, timestamp
from guardrun.results.flaky import find_flaky
from guardrun.store.run import Run
from guardrun.store.state import Store
from guardrun.views.digest import Digest, Item
from guardrun.views.facts import Facts, facts_of
from guardrun.views.report_markdown import proof_table
from guardrun.views.text import counts, labelled, seconds_run, seconds_waited, span, utc
from guardrun.words import counted

SHOWN_FAILURES = 10


def render(runs: Sequence[tuple[Run, Record]], form: str) -> str:
    """`form` is text, markdown or html."""
    blocks = [_block(run, record) for run, record in runs]
    if form == "markdown":
        return "\n".join(
            _markdown(*block) + proof_table(record) for block, (_, record) in zip(blocks, runs, strict=True)
        )
    if form == "html":
        sections = (
            f"<h2>{html.escape(top)}</h2>\n<pre>{html.escape(lines)}</pre>\n" for top, lines in blocks
        )
        return f'<!doctype html>\n<meta charset="utf-8">\n<title>Hand-off</title>\n{"".join(sections)}'
    return "\n".join(f"{headline}\n{lines}" for headline, lines in blocks)


def as_json(store: Store, runs: Sequence[tuple[Run, Record]]) -> dict[str, Any]:
    """With the fields of a report on a period, which here begins with the first of these runs."""
    records = [record for _, record in runs]
    items = [Item(run, record, None) for run, record in runs]
    since = min(record.queued_at for record in records)
    found = find_flaky(store, [run.unmasked_record() for run, record in runs if run.id == record.id])
    flaky = [*map(store.secrets_of(run.id for run, _ in runs).masked_in, found)]
    fields = Digest(timestamp(), since, None, items, flaky, []).as_json()
    del fields["failing_since"]  # that takes the runs between these too
    return fields


def _markdown(headline: str, lines: str) -> str:
    """In a code block, nothing that a test or a user wrote is markup, and @Test notifies nobody."""
    fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", lines))])
    return f"### {headline}\n\n{fence}\n{lines}{fence}\n"


def _block(run: Run, record: Record) -> tuple[str, str]:
    """Returns its headline and its body."""
    facts = facts_of(record)
    return f"Run {record.id}: {facts.result}", "".join(
        f"{line}\n" for line in labelled(_labelled_facts(run, record, facts))
    )


def _labelled_facts(run: Run, record: Record, facts: Facts) -> Iterator[tuple[str, str]]:
    yield from (("Cause", line) for line in facts.first_causes(SHOWN_FAILURES))
    if record.name:
        yield "Name", record.name
    yield "Command", shlex.join(record.command)
    yield "Directory", record.cwd
    if record.source and record.source.head:
        yield "Commit", record.source.head
    yield from facts.details
    yield "Time", _times(record)
    if record.tests:
        yield "Tests", f"{counts(record.tests)}; {_first_attempts(record)}"
    yield from (("Tests", line) for line in facts.first_failures(SHOWN_FAILURES))
    yield from (("Result", line) for line in (*facts.message, *facts.doubts))
    yield from (("Note", note) for note in facts.notes)
    yield from (("Processes", line) for line in (*_processes(record), *facts.processes))
    yield "Evidence", f"{run.path} (`guardrun export {run.id}` packs it)"


def _times(record: Record) -> str:
    waited = f"waited {span(seconds_waited(record))}"
    if record.started_at is None:
        return f"queued {utc(record.queued_at)} UTC, {waited}"
    end = f" to {utc(record.finished_at)}" if record.finished_at else ""
    return f"{utc(record.started_at)}{end} UTC; ran {span(seconds_run(record))}, {waited}"


def _first_attempts(record: Record) -> str:
    assert record.tests
    return f"{record.tests.passed:,} of {record.tests.ran:,} passed on the first attempt"


def _processes(record: Record) -> Iterator[str]:
    processes = record.processes
    if record.outcome and processes.recorded and not processes.remaining:
        if processes.recorded == 1:
            yield "the 1 recorded process is gone"
        else:
            yield f"all {counted(processes.recorded, 'recorded process')} are gone"
