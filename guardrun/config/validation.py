"""Validates layers without pydantic's cost, which is a quarter of a second and 18 MiB.

The loader runs in a child that exits, and its answers are cached by the content of the layer and of the
code that judges it, so an entry cannot go stale.
"""

import hashlib
import json
import os
import signal
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from guardrun.config.layers import Layer, xdg_home
from guardrun.errors import Refusal

CACHED_LAYERS = 256
LOADER_SECONDS = 120


def validated(layers: list[Layer]) -> list[Layer]:
    keyed = [(_key(layer), layer) for layer in layers if layer.values]
    answers = {key: _recall(key) for key, _ in keyed}
    if missed := {key: layer for key, layer in keyed if answers[key] is None}:
        fresh = _ask_loader(missed)
        _remember(fresh)
        answers |= fresh
    return [layer._replace(values=answers[key]) for key, layer in keyed]


@cache
def _judging_code() -> bytes:
    here = Path(__file__).parent
    return b"".join((here / f"{name}.py").read_bytes() for name in ("settings", "kinds", "units", "loader"))


def _key(layer: Layer) -> str:
    return hashlib.blake2b(_judging_code() + ascii(layer.values).encode(), digest_size=16).hexdigest()


def _folder() -> Path:
    return xdg_home("XDG_CACHE_HOME", ".cache") / "guardrun/settings"


def _seal(key: str, answer: bytes) -> bytes:
    return hashlib.blake2b(key.encode() + answer, digest_size=8).hexdigest().encode()


def _recall(key: str) -> Any:
    with suppress(OSError):
        seal, _, answer = (_folder() / key).read_bytes().partition(b" ")
        if seal == _seal(key, answer):  # an entry cut short by a race or a full disk is a miss
            return json.loads(answer)
    return None


def _remember(answers: dict[str, Any]) -> None:
    with suppress(OSError):
        folder = _folder()
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if len(entries := list(folder.iterdir())) >= CACHED_LAYERS:
            for entry in entries:
                entry.unlink()
        for key, values in list(answers.items())[:CACHED_LAYERS]:
            answer = json.dumps(values).encode()
            (folder / key).write_bytes(_seal(key, answer) + b" " + answer)


def _ask_loader(layers: dict[str, Layer]) -> dict[str, Any]:
    read_end, write_end = os.pipe()
    if (child := os.fork()) == 0:
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(LOADER_SECONDS)
            with open(write_end, "w") as pipe:
                json.dump(_load(layers), pipe)
        finally:
            os._exit(0)
    os.close(write_end)
    with open(read_end) as pipe:
        text = pipe.read()
    with suppress(ChildProcessError):  # the caller may have left SIGCHLD ignored
        os.waitpid(child, 0)
    answer = json.loads(text) if text else "The process that checks the settings died. Run again."
    if isinstance(answer, str):
        raise Refusal(answer)
    return dict(answer)


def _load(layers: dict[str, Layer]) -> dict[str, Any] | str:
    try:
        from guardrun.config.loader import validate

        return {key: validate(layer) for key, layer in layers.items()}
    except Refusal as refusal:
        return str(refusal)
    except ImportError as error:
        return f"The settings cannot be checked: {error}. Install guardrun again."
