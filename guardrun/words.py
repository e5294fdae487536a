"""Counts, lists and other people's lines, as a sentence has them, and the patterns that read such lines."""

import re
from collections.abc import Sequence
from typing import Any, AnyStr, cast

_TERMINAL_SEQUENCE = r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[()][0-9A-Z]|[@-_=>])"
_UNPRINTABLE = "[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"


class _Pattern:
    def __init__(self, text: Any, flags: int) -> None:
        self._source = text, flags

    def __getattr__(self, name: str) -> object:
        self.__dict__[name] = found = getattr(re.compile(*self._source), name)
        return found


def regex(text: AnyStr, flags: int = 0) -> re.Pattern[AnyStr]:
    """Compiled when it is first used. A run loads fifty, and most runs use three."""
    return cast(re.Pattern[AnyStr], _Pattern(text, flags))


def plain(text: str) -> str:
    """Returns it as one line, with control characters spelled out."""
    return text if text.isprintable() else re.sub(_UNPRINTABLE, lambda match: ascii(match[0])[1:-1], text)


def uncoloured(text: str) -> str:
    return re.sub(_TERMINAL_SEQUENCE, "", text)


def counted(count: int, noun: str) -> str:
    plural = "es" if noun.endswith("s") else "s"
    return f"{count:,} {noun}{'' if count == 1 else plural}"


def listed(names: Sequence[str], most: int) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def shortened(text: str, width: int) -> str:
    return text if len(text) <= width else text[: max(0, width - 1)] + "…"


def sentence(cause: str, remedy: str = "") -> str:
    return f"{cause[:1].upper()}{cause[1:]}." + (f" {remedy}." if remedy else "")
