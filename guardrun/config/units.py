"""Sizes, durations and times, as people write and read them."""

import re
import time
from datetime import datetime, timedelta

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
MINUTE, HOUR, DAY = 60.0, 3600.0, 86400.0
LONGEST_DURATION = 3650 * DAY
LONGEST_TEXT = 64

_NUMBER = r"[0-9]+(?:\.[0-9]+)?"
_PREFIXES = "kmgtp"
_SECONDS_IN = {
    name: seconds
    for names, seconds in (
        ("ms", 0.001),
        ("s sec secs second seconds", 1.0),
        ("m min mins minute minutes", MINUTE),
        ("h hr hrs hour hours", HOUR),
        ("d day days", DAY),
    )
    for name in names.split()
}


def parse_size(text: str) -> int:
    """Binary, as in -Xmx and df -h. A bare number is refused: 10 could mean bytes or GiB."""
    cleaned = text.strip().lower()
    if cleaned == "0":
        return 0
    match = re.fullmatch(rf"({_NUMBER})\s*(?:([{_PREFIXES}])(?:i|ib|b)?|b)", cleaned)
    if not match or len(cleaned) > LONGEST_TEXT:
        raise ValueError("a size with a unit, such as 768m or 1.5GiB")
    whole, _, fraction = match[1].partition(".")
    shift = 10 * (_PREFIXES.index(match[2]) + 1) if match[2] else 0
    return int((int(whole + fraction) << shift) // 10 ** len(fraction))


def parse_duration(text: str) -> float:
    cleaned = text.strip().lower()
    if re.fullmatch(_NUMBER, cleaned):
        cleaned += "s"
    part = rf"({_NUMBER})\s*([a-z]+)\s*"
    well_formed = len(cleaned) <= LONGEST_TEXT and re.fullmatch(f"(?:{part})+", cleaned)
    parts = re.findall(part, cleaned) if well_formed else []
    if not parts or any(unit not in _SECONDS_IN for _, unit in parts):
        raise ValueError("a duration such as 90s, 5m or 1h30m")
    seconds = sum(float(number) * _SECONDS_IN[unit] for number, unit in parts)
    if seconds > LONGEST_DURATION:
        raise ValueError("a duration of at most ten years")
    return seconds


def parse_time(text: str, *, past: bool = False, now: float | None = None) -> float:
    """A clock time, ISO 8601 or a duration, counted forward from now, or back if `past`."""
    now = time.time() if now is None else now
    sign = -1 if past else 1
    text = text.strip()
    try:
        if re.fullmatch(r"\d\d?:\d\d(:\d\d)?", text):
            clock = datetime.strptime(f"{text}:00" if text.count(":") == 1 else text, "%H:%M:%S").time()
            today = datetime.combine(datetime.fromtimestamp(now), clock)
            # Days are added to the naive local time, so that 07:00 stays 07:00 across a clock change.
            is_today = (today.timestamp() - now) * sign > 0
            return (today if is_today else today + timedelta(days=sign)).timestamp()
        if re.match(r"\d{4}-|\d{8}T", text):
            return datetime.fromisoformat(text).timestamp()
        return now + sign * parse_duration(text)
    except (ValueError, OverflowError):
        raise ValueError("a time such as 07:00 or 2026-01-05T07:00, or a duration such as 8h") from None


def size(count: int) -> str:
    power = min((max(abs(count), 1).bit_length() - 1) // 10, len(_PREFIXES))
    unit = f"{_PREFIXES[power - 1].upper()}iB" if power else "B"
    return f"{count / (1 << 10 * power):.1f}".removesuffix(".0") + f" {unit}"


def sizes_apart(reading: int, limit: int) -> tuple[str, str]:
    """Two sizes, with enough digits that "10 GiB is below 10 GiB" is never printed."""
    if reading != limit and size(reading) == size(limit):
        return f"{reading // KIB:,} KiB", size(limit)
    return size(reading), size(limit)


def duration(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.2g}s"
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    parts = [(hours, "h"), (minutes, "m"), (0 if hours else rest, "s")]
    return "".join(f"{amount}{unit}" for amount, unit in parts if amount)


def local_time(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(seconds))
