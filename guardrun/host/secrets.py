"""Finds the values of secret-looking variables, and masks them wherever they turn up."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, cast

from guardrun.words import regex

T = TypeVar("T")

SHORTEST_SECRET = 6  # a shorter value is a switch, such as `true`, and would match all over
_CHUNK = 1 << 20
_SECRET_NAME = regex(
    r"TOKEN|SECRET|PASSW|PASSPHRASE|CREDENTIAL|APIKEY|COOKIE|.PWD|KEY$"
    r"|(?:^|_)(?:KEY|PASS|AUTH|AUTHORIZATION|PAT|DSN)(?:_|$)",
    re.IGNORECASE,
)
_NO_SECRET = regex(r"^OLDPWD$|^GIT_CONFIG_KEY_|_(?:FILE|PATH|DIR|SOCK)$", re.IGNORECASE)
_PASSWORD_IN_URL = regex(r"://[^/:@\s]*:([^/@\s]+)@")
# guardrun finds things by these fields, and a password such as "postgres" may well be a part of one.
_NEVER_MASKED = frozenset(("id", "lane", "cwd", "key", "batch", "source", "remote", "usage", "status"))


class Secrets:
    """Some secrets, each with the name of its variable."""

    def __init__(self, names: Mapping[str, str]) -> None:
        self.names = dict(names)  # by value
        masks = {form: f"[masked:{name}]" for value, name in names.items() for form in _spellings(value)}
        # The longest first, since one may hold another.
        self._masks = {form: masks[form] for form in sorted(masks, key=len, reverse=True)}

    @classmethod
    def among(cls, *environments: Mapping[str, str]) -> "Secrets":
        variables = sorted({variable for environment in environments for variable in environment.items()})
        found = {_secret_in(name, value): name for name, value in variables}
        return cls({value: name for value, name in found.items() if len(value) >= SHORTEST_SECRET})

    def masked(self, text: str) -> str:
        """A text that was cut to a length may end in the first part of a secret. That is masked too."""
        for form, mask in self._masks.items():
            text = text.replace(form, mask)
            start = text.rfind(form[:SHORTEST_SECRET])
            if start >= 0 and form.startswith(text[start:].removesuffix("…")):
                text = text[:start] + mask
        return text

    def masked_in(self, value: T) -> T:
        """The same for every text in a record, or in any other nest of tuples, lists and dictionaries."""
        return cast(T, self._masked_in(value)) if self._masks else value

    def _masked_in(self, value: Any) -> Any:
        if isinstance(value, str):
            return value if isinstance(value, Enum) else self.masked(value)
        if hasattr(value, "_fields"):
            texts = {name: item for name, item in value._asdict().items() if name not in _NEVER_MASKED}
            return value._replace(**self._masked_in(texts))
        if isinstance(value, dict):
            return {name: self._masked_in(item) for name, item in value.items()}
        return type(value)(map(self._masked_in, value)) if isinstance(value, tuple | list) else value

    def masked_bytes(self, content: bytes) -> bytes:
        for form, mask in self._masks.items():
            content = content.replace(os.fsencode(form), os.fsencode(mask))
        return content

    def masked_stream(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        held_back = b""  # a secret may begin in one chunk and end in the next
        for chunk in chunks:
            content = self.masked_bytes(held_back + chunk)
            cut = max(0, len(content) - self._longest)
            yield content[:cut]
            held_back = content[cut:]
        yield held_back

    def found_in(self, chunks: Iterable[bytes]) -> "Secrets":
        """Those that turn up in the stream."""
        unseen = {value: [*map(os.fsencode, _spellings(value))] for value in self.names}
        end = b""
        for chunk in chunks:
            content = end + chunk
            unseen = {value: forms for value, forms in unseen.items() if not any(f in content for f in forms)}
            end = content[-self._longest :]
        return Secrets({value: name for value, name in self.names.items() if value not in unseen})

    @property
    def _longest(self) -> int:
        return max((len(os.fsencode(form)) for form in self._masks), default=1)


def chunks_of(path: Path) -> Iterator[bytes]:
    with open(path, "rb") as file:
        yield from iter(partial(file.read, _CHUNK), b"")


def _secret_in(name: str, value: str) -> str:
    """Empty if the variable seems to hold none."""
    if _SECRET_NAME.search(name) and not _NO_SECRET.search(name):
        return value
    password = _PASSWORD_IN_URL.search(value)
    return password[1] if password else ""


def _spellings(secret: str) -> set[str]:
    """As it is, and as a URL, JSON and XML have it. Surefire copies Maven's arguments into each report."""
    from urllib.parse import quote, quote_plus, unquote

    raw = os.fsencode(secret)
    in_urls = {quote(raw), quote(raw, safe=""), quote_plus(raw)}
    in_urls |= {re.sub("%..", lambda escape: escape[0].lower(), form) for form in in_urls}
    in_text = secret.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    in_attribute = in_text.replace('"', "&quot;")
    in_xml = {in_text, in_attribute, in_attribute.replace("'", "&apos;")}
    forms = {secret, unquote(secret), json.dumps(secret)[1:-1], *in_urls, *in_xml}
    return {form for form in forms if len(form) >= SHORTEST_SECRET}
