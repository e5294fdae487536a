"""Time: the deadlines, and the watchdog for a job that has stopped making progress."""

import re
import zlib
from collections.abc import Mapping
from typing import NamedTuple

from guardrun.config.settings import IDLE_SHARE, Settings
from guardrun.config.units import duration, local_time
from guardrun.model import Breach, Exit, Reason
from guardrun.words import listed

LONGEST_NOTICE = 4096
MOST_HUNG = 100  # the journal has little room


class Progress(NamedTuple):
    """When a job was last seen working, and the CPU time that it had used by then."""

    at: float
    cpu: float


class Speech(NamedTuple):
    """When a stream last said something that was not an idle notice."""

    last_line_at: float = 0.0
    open_line: bytes = b""
    open_line_at: float = 0.0  # stays 0 for a line that has turned out to be a notice

    @property
    def at(self) -> float:
        return max(self.last_line_at, self.open_line_at)


def hear(speech: Speech, chunk: bytes, notice: re.Pattern[str] | None, now: float) -> Speech:
    """A notice may arrive in pieces, so an unfinished line counts only until it is known to be one."""

    def is_news(line: bytes) -> bool:
        return bool(line.strip()) and not (notice and notice.search(line.decode(errors="replace")))

    if notice is None:
        return Speech(now)
    # A progress bar ends its lines with a carriage return.
    *lines, rest = (speech.open_line + chunk[-LONGEST_NOTICE:]).replace(b"\r", b"\n").split(b"\n")
    if len(chunk) > LONGEST_NOTICE and lines:
        del lines[0]  # cut anywhere, perhaps in a notice
    if len(rest) > LONGEST_NOTICE:
        lines, rest = [*lines, rest], b""
    last_line_at = now if any(map(is_news, lines)) else speech.last_line_at
    return Speech(last_line_at, rest, now if is_news(rest) else 0.0)


def advance(progress: Progress, now: float, cpu: float, output_at: float, stall: float) -> Progress:
    if cpu - progress.cpu >= IDLE_SHARE * stall:
        return Progress(now, cpu)
    return Progress(output_at, cpu) if output_at > progress.at else progress


def check_stall(progress: Progress, now: float, stall: float) -> Breach | None:
    if now - progress.at < stall:
        return None
    cause = f"the job printed nothing and used under {IDLE_SHARE:.0%} of a core for {duration(stall)}"
    return _hung(Reason.STALLED, cause, "stall")


def check_silence(output_at: float, now: float, silence: float | None) -> Breach | None:
    if silence is None or now - output_at < silence:
        return None
    return _hung(Reason.STALLED, f"the job printed nothing for {duration(silence)}", "silence")


def check_timeout(turn_seconds: float, settings: Settings) -> Breach | None:
    if turn_seconds < settings.timeout:
        return None
    return _hung(Reason.TIMEOUT, f"the job was still running after {duration(settings.timeout)}", "timeout")


def check_round_timeout(round_seconds: float, settings: Settings) -> Breach | None:
    if settings.round_timeout is None or round_seconds < settings.round_timeout:
        return None
    cause = f"the round was still running after {duration(settings.round_timeout)}"
    return _hung(Reason.TIMEOUT, cause, "round_timeout")


def check_tests(late: Mapping[str, str], first_failure: str | None, settings: Settings) -> Breach | None:
    """`late` has the names of the tests that are over test_timeout, by their ids."""
    if settings.fail_fast and first_failure:
        return Breach(Reason.FIRST_FAILURE, f"{first_failure} failed, and fail_fast is set", "", Exit.FAILED)
    if not late or not settings.test_timeout:
        return None
    cause = f"{listed([*late.values()], 3)} ran for more than {duration(settings.test_timeout)}"
    return _hung(Reason.TIMEOUT, cause, "test_timeout")._replace(hung=tuple(map(checksum, late))[:MOST_HUNG])


def checksum(test: str) -> int:
    return zlib.crc32(ascii(test).encode())


def check_until(wall_clock: float, until: float | None) -> Breach | None:
    if until is None or wall_clock < until:
        return None
    cause = f"the job was still running at {local_time(until)}, its --until"
    return Breach(Reason.TIMEOUT, cause, "Run it again with more time", Exit.OUT_OF_TIME)


def _hung(reason: Reason, cause: str, setting: str) -> Breach:
    return Breach(reason, cause, f"Find the hang, or raise {setting}", Exit.OUT_OF_TIME)
