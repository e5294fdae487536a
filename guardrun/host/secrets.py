"""Finds the values of secret-looking variables, and masks them in what leaves guardrun."""

import io
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TypeVar

from guardrun import codec
from guardrun.words import regex

T = TypeVar("T")

SHORTEST_SECRET = 6  # a shorter value is a switch, such as `true`, and would match all over
PIECE = 12  # any so many bytes in a row of a secret are one too
MARGIN = 2 * PIECE  # so much around a part of a text shows what has to be masked in that part
LARGEST_ENV_FILE = 1 << 20
_CHUNK = 1 << 20
_ELLIPSES = (b"...", "…".encode(), rb"\u2026")
_ENV_FILE = regex(r"\.env(\..+)?|.+\.env")
_SECRET_NAME = regex(
    r"TOKEN|SECRET|PASSW|PASSPHRASE|CREDENTIAL|APIKEY|COOKIE|.PWD|KEY$"
    r"|(?:^|_)(?:KEY|PASS|AUTH|AUTHORIZATION|PAT|DSN)(?:_|$)",
    re.IGNORECASE,
)
_NO_SECRET = regex(r"^OLDPWD$|^GIT_CONFIG_KEY_|_(?:FILE|PATH|DIR|SOCK)$", re.IGNORECASE)
_PASSWORD_IN_URL = regex(r"://[^/:@\s]*:([^/@\s]+)@")

Span = tuple[int, int, str]  # where a secret starts and ends, and that secret


class Secrets:
    """Some secrets, each with the name of its variable."""

    def __init__(self, names: Mapping[str, str]) -> None:
        self.names = dict(names)  # by value

    def __or__(self, other: "Secrets") -> "Secrets":
        return Secrets(self.names | other.names) if other.names.keys() - self.names.keys() else self

    @classmethod
    def among(cls, *environments: Mapping[str, str]) -> "Secrets":
        variables = sorted({variable for environment in environments for variable in environment.items()})
        found = {_secret_in(name, value): name for name, value in variables}
        return cls({value: name for value, name in found.items() if len(value) >= SHORTEST_SECRET})

    @classmethod
    def in_env_files(cls, checkout: Path) -> "Secrets":
        names = []
        with suppress(OSError):
            names = [*filter(_ENV_FILE.fullmatch, os.listdir(checkout))]
        return cls.among(*(variable for name in names for variable in _variables_in(checkout / name)))

    def masked_in(self, value: T) -> T:
        """Masks the texts in a named tuple that are declared as `JobText`."""
        return codec.with_job_texts(value, self.masked) if self.names else value

    def masked(self, text: str) -> str:
        if not self.names or len(text) < SHORTEST_SECRET:
            return text
        return self.masked_bytes(text.encode(errors="surrogatepass")).decode(errors="surrogatepass")

    def masked_bytes(self, content: bytes, start: int = 0, end: int | None = None) -> bytes:
        """Returns that part of the content. The rest only shows which secrets reach into it."""
        return self._without(self._spans(content), content, start, len(content) if end is None else end)

    def masked_stream(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        content, start = b"", 0
        for chunk in chunks:
            content += chunk
            spans, end = self._spans(content), max(start, len(content) - MARGIN)
            # A secret that may go on in the next chunk waits for that.
            end = next((first for first, last, _ in spans if start <= first < end < last), end)
            yield self._without(spans, content, start, end)
            content, start = content[max(0, end - MARGIN) :], min(end, MARGIN)
        yield self.masked_bytes(content, start)

    def found_in(self, chunks: Iterable[bytes]) -> "Secrets":
        """Returns those of which a part turns up in the stream, which may be JSON."""
        unseen, end = self, b""
        for chunk in chunks:
            content = end + chunk
            seen = {value for _, _, value in unseen._finder.spans(content, cut_marks=(*_ELLIPSES, b'"'))}
            unseen = Secrets({value: name for value, name in unseen.names.items() if value not in seen})
            end = content[-MARGIN:]
        return Secrets({value: name for value, name in self.names.items() if value not in unseen.names})

    @cached_property
    def _finder(self) -> "_Finder":
        return _finder_for(tuple(self.names))

    def _spans(self, content: bytes) -> list[Span]:
        """In order, with those that overlap as one."""
        merged: list[Span] = []
        for first, last, value in sorted(self._finder.spans(content)):
            if merged and first < merged[-1][1]:
                merged[-1] = merged[-1][0], max(last, merged[-1][1]), max(merged[-1][2], value, key=len)
            else:
                merged.append((first, last, value))
        return merged

    def _without(self, spans: Iterable[Span], content: bytes, start: int, end: int) -> bytes:
        parts = []
        for first, last, value in spans:
            if first < end and last > start:
                parts += [content[start:first], f"[masked:{self.names[value]}]".encode(errors="replace")]
                start = last
        return b"".join([*parts, content[start:end]])


class _Finder:
    """Finds secrets in bytes, in a time that hardly grows with their number or their length."""

    def __init__(self, values: Iterable[str]) -> None:
        self._forms = {form: value for value in values for form in _forms_of(value)}
        pieces = {
            form[at : at + PIECE]: value
            for form, value in self._forms.items()
            for at in range(len(form) - PIECE + 1)
        }
        # An indent or a ruled line gives nothing away.
        self._pieces = {piece: value for piece, value in pieces.items() if piece.strip(b" -=")}
        # Wherever a piece lies in a text, it covers eight bytes that start at a multiple of four.
        seeds = {piece[at : at + 8] for piece in self._pieces for at in range(4)}
        self._seeds = {memoryview(seed).cast("Q")[0]: seed for seed in seeds}

    def spans(self, content: bytes, cut_marks: tuple[bytes, ...] = _ELLIPSES) -> Iterator[Span]:
        for first, last, value in (*self._pieces_in(content), *self._short_ones_in(content, cut_marks)):
            while first and content[first] & 0xC0 == 0x80:  # whole characters of UTF-8
                first -= 1
            while last < len(content) and content[last] & 0xC0 == 0x80:
                last += 1
            yield first, last, value

    def _pieces_in(self, content: bytes) -> Iterator[Span]:
        views = (memoryview(content)[offset:] for offset in (0, 4) if self._seeds)
        hits = {word for view in views for word in self._seeds.keys() & view[: len(view) // 8 * 8].cast("Q")}
        places = {at for word in hits for at in _places_of(self._seeds[word], content) if at % 4 == 0}
        for first in (at - back for at in places for back in range(4) if at >= back):
            if value := self._pieces.get(content[first : first + PIECE]):
                yield first, first + PIECE, value

    def _short_ones_in(self, content: bytes, cut_marks: tuple[bytes, ...]) -> Iterator[Span]:
        """Finds a short secret, and the end of a long one that a limit on length has left."""
        for form, value in self._forms.items():
            sizes = range(min(len(form), PIECE - 1), SHORTEST_SECRET - 1, -1)
            for at in _places_of(form[:SHORTEST_SECRET], content):
                end = at + next(size for size in sizes if content.startswith(form[:size], at))
                if end - at == len(form) or end == len(content) or content.startswith(cut_marks, end):
                    yield at, end, value
            for end in (at + SHORTEST_SECRET for at in _places_of(form[-SHORTEST_SECRET:], content)):
                at = end - next(size for size in sizes if content.endswith(form[-size:], 0, end))
                if content.endswith(_ELLIPSES, 0, at):
                    yield at, end, value


_finder_for = lru_cache(32)(_Finder)  # the runs of a long queue mostly have the same secrets


def _places_of(part: bytes, content: bytes) -> Iterator[int]:
    at = -1
    while (at := content.find(part, at + 1)) >= 0:
        yield at


def chunks_of(path: Path) -> Iterator[bytes]:
    with open(path, "rb") as file:
        yield from iter(partial(file.read, _CHUNK), b"")


def _variables_in(file: Path) -> Iterator[dict[str, str]]:
    """Yields each by itself, since a file may set one twice."""
    from dotenv.parser import parse_stream

    with suppress(OSError):
        if file.is_file() and file.stat().st_size <= LARGEST_ENV_FILE:
            text = io.StringIO(file.read_text("utf-8-sig", errors="surrogateescape"))
            yield from ({one.key: one.value} for one in parse_stream(text) if one.key and one.value)


def _secret_in(name: str, value: str) -> str:
    """Returns an empty text if the variable seems to hold none."""
    if _SECRET_NAME.search(name) and not _NO_SECRET.search(name):
        return value
    password = _PASSWORD_IN_URL.search(value)
    return password[1] if password else ""


def _forms_of(secret: str) -> set[bytes]:
    """The secret and each of its lines, also as a URL, Python, JSON and XML would quote it."""
    from urllib.parse import quote, quote_plus, unquote

    raw = os.fsencode(secret)
    in_urls = {quote(raw), quote(raw, safe=""), quote_plus(raw)}
    in_urls |= {re.sub("%..", lambda escape: escape[0].lower(), form) for form in in_urls}
    in_text = secret.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    in_attribute = in_text.replace('"', "&quot;")
    in_xml = {in_text, in_attribute, in_attribute.replace("'", "&apos;")}
    in_strings = {
        repr(secret)[1:-1],
        repr(raw)[2:-1],
        *(json.dumps(secret, ensure_ascii=one)[1:-1] for one in (True, False)),
    }
    lines = map(str.strip, secret.splitlines())
    texts = {secret, unquote(secret), *lines, *in_urls, *in_xml, *in_strings}
    return {raw, *(text.encode(errors="surrogatepass") for text in texts if len(text) >= SHORTEST_SECRET)}
