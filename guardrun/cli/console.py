"""Answers go to stdout, and remarks to stderr."""

from contextlib import suppress


def emit_bytes(data: bytes, descriptor: int = 1) -> None:
    with open(descriptor, "wb", closefd=False) as stream:
        stream.write(data)


def emit(*lines: str) -> None:
    emit_bytes("".join(f"{line}\n" for line in lines).encode(errors="backslashreplace"))


def emit_json(value: object) -> None:
    from guardrun import codec

    emit(codec.dumps(value))


def say(text: str) -> None:
    from guardrun.words import plain

    with suppress(OSError):
        emit_bytes(f"guardrun: {plain(text)}\n".encode(), 2)
