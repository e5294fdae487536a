"""What every report format is read into."""

from collections.abc import Sequence
from math import inf
from typing import NamedTuple

from guardrun.results.table import Result
from guardrun.words import regex

LONGEST_MESSAGE = 200
LONGEST_NAME = 500
LONGEST_TRACE = 64_000
ALL_TRACES = 16_000_000  # characters, in one round
MOST_ROWS = 1_000_000
DEEPEST_NESTING = 100
# What is left of a terminal's colour code in XML, which cannot hold its first character.
_COLOUR = regex("(?:\ufffd|#x1B)\\[[0-9;]{0,30}m")


class BadReport(Exception):
    """Why a file is no evidence."""


class Oddity(NamedTuple):
    """Something in a report that leaves its counts uncertain."""

    cause: str
    remedy: str


class Report(NamedTuple):
    """What one file says."""

    results: Sequence[Result] = ()
    oddities: Sequence[Oddity] = ()
    writer: str = ""  # a `Writer`, if it is known
    timestamp: str = ""  # of its first suite, as it was written
    summarised_failures: int | None = None  # set for a file that only sums up the reports beside it


class Allowance:
    """How much more the reports of one round may put in memory."""

    def __init__(self) -> None:
        self.rows = MOST_ROWS
        self.characters = ALL_TRACES

    def check_rows(self) -> None:
        if self.rows < 0:
            raise BadReport(f"the reports have more than {MOST_ROWS:,} rows")

    def keep(self, trace: str) -> tuple[str, ...]:
        """The trace, or nothing once there is no room for it."""
        if not trace or len(trace) > self.characters:
            return ()
        self.characters -= len(trace)
        return (trace,)


class TraceText:
    """Gathers a trace from its pieces. A long one loses its middle, since the root cause is at one end."""

    def __init__(self, fallback: str = "") -> None:
        self._fallback = fallback
        self._pieces: list[str] = []
        self._length = 0

    def add(self, piece: str) -> None:
        if not self._length:
            piece = piece.lstrip()
        if piece:
            self._pieces.append(piece)
            self._length += len(piece)
        if self._length > 2 * LONGEST_TRACE:  # shortening it for each piece would copy it for each
            text = self._shortened()
            self._pieces, self._length = [text], len(text)

    def _shortened(self) -> str:
        text, half = "".join(self._pieces), LONGEST_TRACE // 2
        return f"{text[:half]}\n[…]\n{text[-half:]}" if len(text) > LONGEST_TRACE else text

    def whole(self) -> str:
        return _COLOUR.sub("", self._shortened() or self._fallback[:LONGEST_TRACE]).strip()


def first_line(text: str) -> str:
    line = text.strip().partition("\n")[0]
    return _COLOUR.sub("", line[:LONGEST_TRACE]).strip()[:LONGEST_MESSAGE]


def duration_in(text: str | None) -> float | None:
    """A report's figure for a duration, unless it is missing or makes no sense."""
    try:
        number = float(text or "")
    except ValueError:
        return None
    return number if 0 <= number < inf else None


def count_in(text: str | None) -> int:
    """A header's figure, or 0."""
    return int(duration_in(text) or 0)


def check_depth(depth: int) -> None:
    if depth > DEEPEST_NESTING:
        raise BadReport(f"its elements are nested more than {DEEPEST_NESTING} deep")
