"""Named tuples to JSON objects and back, guided by their annotations.

Unknown fields are ignored and missing ones take their defaults, so a field can be added without a new
state format. A value of the wrong type is a ValueError: that is how a damaged file is noticed.

A class may name `FLAT_PARTS`: named tuples within it whose fields stand beside its own in the JSON. Each
comes with the fields that are written in place of None.
"""

import json
from collections.abc import Callable
from enum import Enum
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, TypeVar, Union, cast, get_args, get_origin

T = TypeVar("T")
Decoder = Callable[[Any], Any]
_PLAIN = frozenset((str, int, float, bool, type(None)))
# A text that may hold what the job or its command has said, and so a secret. No other is ever masked.
JobText = Annotated[str, "the job's"]


def dumps(value: object) -> str:
    return json.dumps(plain(value))


def line(value: object) -> bytes:
    return f"{dumps(value)}\n".encode()


def loads(kind: type[T], text: str | bytes) -> T:
    try:
        return decode(kind, json.loads(text))
    except RecursionError:
        raise ValueError("nested too deeply") from None


def decode(kind: type[T], data: object) -> T:
    try:
        return cast(T, _decoder(cast(Any, kind))(data))
    except (TypeError, OverflowError) as error:
        raise ValueError(str(error)) from None


def plain(value: object) -> Any:
    """As JSON would hold it."""
    if isinstance(value, tuple | list):
        items = [item if type(item) in _PLAIN else plain(item) for item in value]
        if (names := getattr(value, "_fields", None)) is None:
            return items
        fields = dict(zip(names, items, strict=True))
        return _flattened(fields, value.FLAT_PARTS) if hasattr(value, "FLAT_PARTS") else fields
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return str(value) if isinstance(value, Path) else value


def _flattened(fields: dict[str, Any], parts: dict[str, Any]) -> dict[str, Any]:
    flat = {}
    for name, value in fields.items():
        if name in parts:
            flat.update(value or plain(parts[name]))
        else:
            flat[name] = value
    return flat


@cache
def _decoder(kind: Any) -> Decoder:
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is Any:
        return lambda data: data
    if origin is Annotated:
        return _decoder(arguments[0])
    if origin in (UnionType, Union):
        present = _decoder(arguments[0])
        return lambda data: None if data is None else present(data)
    if origin is tuple:
        item = _decoder(arguments[0])
        return lambda data: tuple(map(item, _checked(data, list, tuple)))
    if origin is dict:
        entry = _decoder(arguments[1])
        return lambda data: {key: entry(value) for key, value in _checked(data, dict).items()}
    if hasattr(kind, "_fields"):
        return _record_decoder(kind)
    if kind is float:
        return lambda data: float(_checked(data, float, int))
    if kind is Path or issubclass(kind, Enum):
        return cast(Decoder, getattr(kind, "decode", kind))
    return lambda data: _checked(data, kind)


def _record_decoder(kind: Any) -> Decoder:
    hints = _hints_of(kind)
    members = {name: _decoder(hint) for name, hint in hints.items()}
    # Most values are right as JSON gives them, and a long queue has a million.
    as_they_are = {
        name: {one for one in (*get_args(hint), hint) if one in _PLAIN}
        if get_origin(hint) in (None, UnionType)
        else set()
        for name, hint in hints.items()
    }
    # A flat part that may be None is that if its first field is.
    first_fields = {name: next(iter(blank), None) for name, blank in getattr(kind, "FLAT_PARTS", {}).items()}

    def decode_record(data: Any) -> Any:
        fields = {
            name: value if type(value) in as_they_are[name] else members[name](value)
            for name, value in _checked(data, dict).items()
            if name in members
        }
        for name, first in first_fields.items():
            if first is None or data.get(first) is not None:
                fields[name] = members[name](data)
        return kind(**fields)

    return decode_record


def _hints_of(kind: Any) -> dict[str, Any]:
    hints: dict[str, Any] = next(base for base in kind.__mro__ if "_fields" in vars(base)).__annotations__
    return hints


def with_job_texts(value: T, change: Callable[[str], str]) -> T:
    """Returns the named tuple with each `JobText` in it changed, however deep that lies."""

    def changed(item: Any) -> Any:
        if type(item) is str:
            return change(item)
        if hasattr(item, "_fields"):
            names = _job_fields(cast(Any, type(item)))
            return item._replace(**{name: changed(getattr(item, name)) for name in names})
        return tuple(map(changed, item)) if type(item) is tuple else item

    return cast(T, changed(value))


@cache
def _job_fields(kind: Any) -> list[str]:
    def has_job_text(hint: Any) -> bool:
        if hasattr(hint, "_fields"):
            return bool(_job_fields(hint))
        return hint == JobText or any(map(has_job_text, get_args(hint)))

    return [name for name, hint in _hints_of(kind).items() if has_job_text(hint)]


def _checked(data: Any, *kinds: type) -> Any:
    if type(data) not in kinds:
        raise TypeError(f"expected {kinds[0].__name__}, found {type(data).__name__}")
    return data
