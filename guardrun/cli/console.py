"""Answers go to stdout, and remarks to stderr."""

from contextlib import suppress


def emit_bytes(data: bytes, descriptor: int = 1) -> None:
    with open(descriptor, "wb", closefd=False) as stream:
        stream.write(data)


def emit(*lines: str) -> None:
    emit_bytes("".join(f"{line}\n" for line in lines).encode(errors="backslashreplace"))


def emit_for_reading(*lines: str, may_wrap: bool = True) -> None:
    from guardrun.views.terminal import shown_on

    emit(*(shown_on(1, line, may_wrap=may_wrap) for line in lines))


def emit_json(value: object) -> None:
    from guardrun import codec

    emit(codec.dumps(value))


def say(text: str) -> None:
    from guardrun.views.terminal import shown_on
    from guardrun.words import plain

    with suppress(OSError):
        emit_bytes(shown_on(2, f"guardrun: {plain(text)}").encode() + b"\n", 2)
