"""What one of `doctor`'s checks has found."""

from enum import StrEnum
from typing import NamedTuple


class Health(StrEnum):
    OK = "ok"
    ENFORCED = "enforced"
    SAMPLED = "sampled"
    UNAVAILABLE = "unavailable"
    BROKEN = "broken"


class Finding(NamedTuple):
    subject: str
    health: Health
    why: str
    fix: str | None = None
