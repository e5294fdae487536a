"""Reads runs for the tools. Each function blocks, and so is called on a thread."""

import logging
from typing import NamedTuple

from guardrun.agents.mcp import results
from guardrun.agents.mcp.results import OUTPUT_BYTES, SHORT_OUTPUT_BYTES, LogPage, QueueResult, RunResult
from guardrun.api import grep, history, logs, status
from guardrun.api.client import Client
from guardrun.api.context import Context
from guardrun.api.failures import failures_of
from guardrun.api.suites import find_whole
from guardrun.model import Record
from guardrun.store import batches, log
from guardrun.store.run import Run
from guardrun.views.brief import clues_of, fitted
from guardrun.views.failures import whole_failure_lines
from guardrun.views.text import without_colours


def run_as_it_is(client: Client, reference: str, test: str | None = None) -> RunResult:
    context = _context(client)
    run, record = find_whole(context, reference)
    live = None if record.outcome else status.Observer(context.queue).live(run, run.record())
    clues = clues_of(run, record)
    if test is None:
        output = fitted("\n".join(clues.output), SHORT_OUTPUT_BYTES)
    else:
        output = fitted("\n".join(whole_failure_lines(failures_of(context, reference, test))), OUTPUT_BYTES)
    return results.run_result(record, live, clues, output)


def awaited_id(client: Client, reference: str) -> str:
    """Returns the id of a run or of a batch, which unlike `last` or a name stays the same during a wait."""
    context = _context(client)
    [meant] = history.with_whole_batches(context, [reference])
    return meant if batches.runs_of(context.store, meant) else history.find(context, meant).id


class _Part(NamedTuple):
    """A part of a log, masked."""

    text: str
    end: int
    is_cut: bool


def log_page(client: Client, reference: str, tail: int, regex: str | None, cursor: int | None) -> LogPage:
    """Without a cursor, the last lines, or the first matches."""
    run = find_whole(_context(client), reference)[0]
    record = run.record()
    if regex is not None:
        part = _matches(run, regex, cursor or 0)
    elif cursor is not None:
        part = _page(run, record, cursor)
    else:
        part = _last_lines(run, record, tail)
    output = "\n".join(without_colours(line.rstrip("\r")) for line in part.text.split("\n"))
    return LogPage(
        id=record.id,
        state=record.state,
        verdict=record.verdict,
        job_output=fitted(output, OUTPUT_BYTES),  # spelling out control characters can make it longer
        is_cut=part.is_cut or len(output.encode()) > OUTPUT_BYTES,
        cursor=part.end,
    )


def _matches(run: Run, regex: str, start: int) -> _Part:
    matches = grep.grep(run, regex, start, OUTPUT_BYTES)
    is_cut = matches.cursor < log.end_of(run) or matches.dropped > 0
    text = run.secrets().masked_bytes(matches.lines).decode(errors="replace")
    return _Part(text, matches.cursor, is_cut)


def _page(run: Run, record: Record, start: int) -> _Part:
    page = logs.page(logs.LogReader(run, start, OUTPUT_BYTES), was_over=record.outcome is not None)
    text = log.masked_part(run, start, page.cursor).decode(errors="replace")
    return _Part(text, page.cursor, is_cut=page.cursor < log.end_of(run) or page.dropped > 0)


def _last_lines(run: Run, record: Record, count: int) -> _Part:
    wanted, earliest = log.start_of_last_lines(run, count), log.end_of(run) - OUTPUT_BYTES
    if wanted < earliest:
        return _page(run, record, earliest)._replace(is_cut=True)
    return _page(run, record, wanted)


def queue_as_it_is(client: Client) -> QueueResult:
    context = _context(client)
    return results.queue_result(status.status(context, results.MOST_RUNS), context.settings.lane)


def _context(client: Client) -> Context:
    return Context(client.cwd, client.env, {}, remark=logging.getLogger("guardrun").warning, lenient=True)
