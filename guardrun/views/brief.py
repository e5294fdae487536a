"""The lines of `run --brief`: a sign of life now and then, and a summary that a model can afford to read."""

import os
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from guardrun.config.units import size
from guardrun.errors import Refusal
from guardrun.host.threads import threads
from guardrun.model import Comparison, Failure, Outcome, Record, Role, Verdict
from guardrun.results.believed import rounds_of
from guardrun.results.dialects.traces import difference
from guardrun.results.table_files import load_failures
from guardrun.store import log
from guardrun.store.run import Run
from guardrun.views.announcer import StderrAnnouncer
from guardrun.views.facts import facts_of
from guardrun.views.failures import failure_lines, has_failed_test, last_output, lines_of_failures
from guardrun.views.progress import tests_bar, tests_in_brief
from guardrun.views.text import seconds_run, seconds_waited, span
from guardrun.words import plain

SIGN_OF_LIFE_SECONDS = 90  # two minutes are promised: Gemini CLI kills a call after five silent ones
SUMMARY_BYTES = 1900  # 2 KB, with room for a line that says what the run waited for
_REMARK_BYTES = 150
_MESSAGE_BYTES = 700
TAIL_LINES = 60
DIFFERENCE_LINES = 4
LINE_BYTES = 300
_PREFIX_BYTES = len("guardrun: \n")


class Clues(NamedTuple):
    """A run's failed and flaky tests, and what the job last printed if no test explains its ending."""

    new: tuple[Failure, ...] = ()  # they do not fail on the base
    known: tuple[Failure, ...] = ()  # they fail on the base too
    uncompared: tuple[Failure, ...] = ()
    output: tuple[str, ...] = ()
    traces: Mapping[str, Sequence[str]] = {}  # by the test's name

    def difference_of(self, failure: Failure) -> list[str]:
        """What its assertion shows beyond the first line."""
        lines = (line for trace in self.traces.get(failure.test, ())[:1] for line in difference(trace))
        return [f"    {line}" for line in lines if line not in failure.message][:DIFFERENCE_LINES]


def clues_of(run: Run, record: Record) -> Clues:
    if record.outcome is None:
        return Clues()
    stored = [traced for one in rounds_of(record, Role.OWN) for traced in load_failures(run, one.number)]
    traces = {traced.failure.test: traced.traces for traced in stored}
    if record.comparison is None:
        return Clues(uncompared=record.failures, output=_telling_output(run, record), traces=traces)
    # The record lists only the first failures, and a new one may not be among them.
    failures = {failure.test: failure for failure in record.failures}
    for traced in stored:
        failures.setdefault(traced.failure.test, traced.failure)
    new = tuple(
        failures.pop(test)
        for test in (*record.comparison.new, *record.comparison.differs)
        if test in failures
    )
    known = tuple(failures.pop(test) for test in record.comparison.also_on_base if test in failures)
    return Clues(new, known, uncompared=tuple(failures.values()), traces=traces)


def _telling_output(run: Run, record: Record) -> tuple[str, ...]:
    if record.verdict is Verdict.PASS or has_failed_test(record):
        return ()
    if any(one.role in (Role.BASE, Role.TRIAGE) for one in record.rounds or ()):
        return ()  # the log ends with the base's output
    try:
        return tuple(last_output(run, TAIL_LINES))
    except OSError:
        return ()


class Budget:
    """The bytes that are left for guardrun's lines on stderr."""

    def __init__(self, total: int) -> None:
        self._left = total

    def take(self, lines: Iterable[str], longest: int = LINE_BYTES) -> list[str]:
        """The first lines, for as long as they fit."""
        taken = []
        for whole in lines:
            line = fitted_line(whole, longest)
            cost = len(line.encode()) + _PREFIX_BYTES
            if cost > self._left:
                break
            self._left -= cost
            taken.append(line)
        return taken


def fitted_line(text: str, most_bytes: int = LINE_BYTES) -> str:
    return fitted(plain(text), most_bytes)


def fitted(text: str, most_bytes: int) -> str:
    """Without its middle, if it is too long: a failure ends with its place, and a message with the remedy."""
    data = text.encode()
    if len(data) <= most_bytes:
        return text
    gap = " … "
    tail = most_bytes // 3
    head = most_bytes - tail - len(gap.encode())
    return data[:head].decode(errors="ignore") + gap + data[-tail:].decode(errors="ignore")


class BriefAnnouncer(StderrAnnouncer):
    """For a run whose output goes only to its log."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self._run = run
        self._next_sign_at = time.monotonic() + SIGN_OF_LIFE_SECONDS
        self._is_over = False
        self._order = threading.Lock()  # keeps a late sign of life from following the summary

    def tick(self) -> None:
        """The job's output is not on the terminal, so a line there can be kept up to date."""
        if os.isatty(2) and (so_far := self._run.tests_so_far()):
            line = " ".join(filter(None, (tests_bar(so_far), self._run.id, tests_in_brief(so_far))))
            self.progress(f"{self._run.id} has started.", line, news="tests")
        if time.monotonic() >= self._next_sign_at:
            with suppress(OSError):  # no thread can be had; the next tick tries again
                threads.start(self._give_sign_of_life)
                self._next_sign_at = time.monotonic() + SIGN_OF_LIFE_SECONDS

    def finished(self, record: Record) -> None:
        with self._order:
            self._is_over = True
        for line in summary_lines(record, clues_of(self._run, record)):
            self.say(line)

    def _give_sign_of_life(self) -> None:
        try:
            line = _sign_of_life(self._run)
        except (Refusal, OSError):
            line = f"{self._run.id} goes on."
        with self._order:
            if not self._is_over:
                self.say(line)


def _sign_of_life(run: Run) -> str:
    record, status = run.record(), run.live_status()
    if record.started_at is None:
        what = status.waiting_for if status and status.waiting_for else "its turn"
        return f"{record.id} has waited {span(round(seconds_waited(record)))} for {what}."
    output = "no output yet"
    if status and status.output_at:
        silence = span(round(max(0, time.time() - status.output_at)))
        output = f"{size(log.end_of(run))} of output, the last {silence} ago"
    heard = f": {tests_in_brief(so_far)}" if (so_far := run.tests_so_far()) else ""
    return f"{record.id} has run for {span(round(seconds_run(record) or 0))}, with {output}{heard}."


def summary_lines(record: Record, clues: Clues) -> list[str]:
    """At most SUMMARY_BYTES as they are printed. What matters most comes last, and gets its room first."""
    room = Budget(SUMMARY_BYTES)
    facts = facts_of(record)
    verdict = room.take([facts.last_line])
    message = room.take(facts.message, _MESSAGE_BYTES)
    causes = room.take(facts.first_causes(3))
    next_step = room.take([*facts.going_on, *_next_step(record)])
    hung = room.take(facts.hung[:3])
    remarks = room.take([*facts.doubts, *facts.processes, *facts.notes][:2], _REMARK_BYTES)
    failures = _failures_that_fit(record, clues, room)
    tail = room.take(f"| {line}" for line in reversed(clues.output))[::-1]
    return [*tail, *remarks, *failures, *hung, *message, *next_step, *causes, *verdict]


def _failures_that_fit(record: Record, clues: Clues, room: Budget) -> list[str]:
    """Each cause has its line before any has its difference."""
    if record.comparison:
        lines = _compared_failure_lines(record.comparison, clues)
    else:
        lines = failure_lines(record, clues.difference_of)
    if not lines:
        return []
    more = room.take([f"… and more: see `guardrun show {record.id}`"])  # first, so that it has its room
    by_need = sorted(range(len(lines)), key=lambda place: lines[place].startswith(" "))
    shown = dict(zip(by_need, room.take(lines[place] for place in by_need), strict=False))
    return [shown[place] for place in sorted(shown)] + more * (len(shown) < len(lines))


def _compared_failure_lines(comparison: Comparison, clues: Clues) -> list[str]:
    """The new failures first."""
    base = comparison.base_name or "the base"
    groups = {"New: ": clues.new, f"Also on {base}: ": clues.known, "": clues.uncompared}
    return [
        line if line.startswith(" ") else label + line
        for label, failures in groups.items()
        for line in lines_of_failures(
            [(None, failure) for failure in failures], clues.difference_of, are_all=True
        )
    ]


def _next_step(record: Record) -> list[str]:
    if record.verdict is Verdict.PASS or record.outcome is Outcome.NOT_STARTED:
        return []
    logs = f"`guardrun logs {record.id} --tail 100` has the job's output."
    if has_failed_test(record):
        return [f"`guardrun show {record.id} --test NAME` has a whole failure, and {logs}"]
    if record.verdict is Verdict.NONE:
        return [f"This says nothing about the code. `guardrun show {record.id}` has more, and {logs}"]
    return [logs]
