"""guardrun's own lines on stderr. A thread writes them, so that a blocked stderr holds up no guard."""

import threading
import time
from collections import deque
from contextlib import suppress

from guardrun.config.units import duration
from guardrun.host.deadline import Deadline
from guardrun.host.threads import threads
from guardrun.model import Outcome, Record, Wait
from guardrun.scheduler.wording import describe
from guardrun.store.files import write_all
from guardrun.views.facts import Facts, facts_of
from guardrun.views.progress import waiting_in_brief
from guardrun.views.terminal import is_terminal, shown_on, width_of
from guardrun.words import listed, plain, shortened

SHOWN_FAILURES = 10
FLUSH_SECONDS = 5
REMINDER_SECONDS = 300
CHANGE_SECONDS = 5
_ERASE_LINE = "\r\x1b[K"


def closing_lines(record: Record) -> list[str]:
    """What matters most comes last, where a reader looks first."""
    facts = facts_of(record)
    return [
        *facts.notes,
        *facts.processes,
        *facts.first_failures(SHOWN_FAILURES),
        *facts.summary,
        *facts.message,
        *facts.doubts,
        *stop_lines(record, facts),
        *facts.first_causes(SHOWN_FAILURES),
        facts.last_line,
    ]


def stop_lines(record: Record, facts: Facts) -> list[str]:
    lines = [*facts.hung]
    if facts.cut_off and record.outcome is Outcome.INTERRUPTED:
        lines.append(f"The stop cut off {listed(facts.cut_off, 3)}.")
    if record.reason and record.reason.is_hang:
        lines.append(f"`guardrun show {record.id}` says what it was doing.")
    return [*lines, *facts.going_on]


class StderrAnnouncer:
    """Says what a run waits for and how it ended. On a terminal, it keeps one line up to date meanwhile."""

    def __init__(self, *, quiet: bool = False) -> None:
        self.mid_line = False
        self._quiet = quiet
        self._pending: deque[bytes] = deque()
        self._lock = threading.Lock()
        self._is_writing = self._has_live_line = False
        self._told: tuple[object, float] | None = None

    def say(self, text: str) -> None:
        if not self._quiet:
            self._line(text)

    def waiting(self, run_id: str, wait: Wait | None, seconds_left: float) -> None:
        if wait is None:
            self.end_progress()
            return
        unit = 60 if seconds_left > 600 else 1
        longest = duration(max(1, round(seconds_left / unit)) * unit)
        sentence = f"{run_id} waits up to {longest} for {describe(wait)}."
        self.progress(
            sentence, f"{run_id} {waiting_in_brief(wait)}", news=(wait.kind, wait.place, wait.behind)
        )

    def end_progress(self) -> None:
        if self._has_live_line:
            self._write(_ERASE_LINE)
        self._has_live_line, self._told = False, None

    def progress(self, sentence: str, live: str, *, news: object) -> None:
        """Say `sentence` once. Then keep `live` current on a terminal; elsewhere, repeat now and then.

        That is sooner if `news` has changed.
        """
        if self._quiet:
            return
        now = time.monotonic()
        told, told_at = self._told or (None, now)
        is_due = now - told_at >= (REMINDER_SECONDS if news == told else CHANGE_SECONDS)
        if told is None or (is_due and not is_terminal(2)):
            self._told = news, now
            self._line(sentence)
        elif is_terminal(2):
            self._write(_ERASE_LINE + shortened(plain(f"guardrun: {live}"), width_of(2) - 1))
            self._has_live_line = True

    def tick(self) -> None:
        pass

    def finished(self, record: Record) -> None:
        # Even with --quiet, an exit code that is not the job's own is explained.
        if not self._quiet or (record.exit_code and facts_of(record).message):
            for line in closing_lines(record):
                self._line(line)

    def flush(self) -> None:
        Deadline(FLUSH_SECONDS, waiting_for="stderr's reader").holds_in_time(lambda: not self._is_writing)

    def _line(self, text: str) -> None:
        start = ""
        if self._has_live_line:
            start = _ERASE_LINE
        elif self.mid_line:
            start = "\n"
        self._has_live_line = self.mid_line = False
        self._write(start + shown_on(2, f"guardrun: {plain(text)}") + "\n")

    def _write(self, text: str) -> None:
        with self._lock:
            if text and len(self._pending) < 1000:
                self._pending.append(text.encode())
                if not self._is_writing:
                    with suppress(OSError):  # no thread can be had; the next line tries again
                        threads.start(self._write_pending)
                        self._is_writing = True

    def _write_pending(self) -> None:
        while True:
            with self._lock:
                if not self._pending:
                    self._is_writing = False
                    return
                data = self._pending.popleft()
            with suppress(OSError):
                write_all(2, data)
