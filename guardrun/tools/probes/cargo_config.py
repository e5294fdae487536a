"""Finds the runner that cargo would have used, had the probe's not taken precedence."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import pairwise

from .programs import folders_up_from, parent_of, text_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathlib import Path
    from typing import Any


def cargo_call() -> tuple[list[str], str]:
    """Returns the arguments and the directory of the cargo that has started this."""
    pid = os.getppid()
    with suppress(OSError):
        while pid > 1:
            words = text_of(f"/proc/{pid}/cmdline").split("\0")
            if os.path.basename(words[0]).startswith("cargo"):
                return words, os.readlink(f"/proc/{pid}/cwd")
            pid = parent_of(pid)
    return [], os.getcwd()


def own_runner(target: str, environment: Mapping[str, str]) -> list[str]:
    """Empty if there is none."""
    found = [
        (name, table["runner"], top)
        for settings, top in _configurations(environment)
        for name, table in settings.get("target", {}).items()
        if "runner" in table
    ]
    for name, runner, top in sorted(found, key=lambda one: one[0] != target):
        if name == target or (name.startswith("cfg(") and _holds(name, target, environment)):
            program, *rest = runner.split() if isinstance(runner, str) else runner
            return [str(top / program) if "/" in program else program, *rest]
    return []


def _configurations(environment: Mapping[str, str]) -> Iterator[tuple["Any", "Path"]]:
    """Yields those that may name a runner, the strongest first, each with the base of its paths."""
    words, cwd = cargo_call()
    words = [
        part for word in words for part in (word.split("=", 1) if word.startswith("--config=") else [word])
    ]
    given = [value for option, value in pairwise(words) if option == "--config"][::-1]
    home = environment.get("CARGO_HOME") or f"{environment.get('HOME')}/.cargo"
    folders = [*(os.path.join(folder, ".cargo") for folder in folders_up_from(cwd)), home]
    places = [*given, *(f"{folder}/{name}" for folder in folders for name in ("config", "config.toml"))]
    for at, place in enumerate(places):
        is_file = os.path.isfile(path := os.path.join(cwd, place))
        with suppress(OSError, ValueError):
            text = text_of(path) if is_file else place * (place in given)
            if "runner" in text or "include" in text:
                import tomllib
                from pathlib import Path

                settings, folder = tomllib.loads(text), Path(path).parent
                yield settings, folder.parent if is_file else Path(cwd)
                included = (
                    one if isinstance(one, str) else one["path"] for one in settings.get("include", ())
                )
                places[at + 1 : at + 1] = [str(folder / one) for one in included][::-1]


def _holds(condition: str, target: str, environment: Mapping[str, str]) -> bool:
    import ast
    import subprocess

    command = [environment.get("RUSTC", "rustc"), "--print=cfg", f"--target={target}"]
    facts = subprocess.run(
        command, env=environment, capture_output=True, text=True, check=False
    ).stdout.split()

    def is_true(node: ast.expr) -> bool:
        if not isinstance(node, ast.Call):
            return re.sub(r"'(.*)'", r'"\1"', ast.unparse(node).replace(" == ", "=")) in facts
        values, operator = [*map(is_true, node.args)], ast.unparse(node.func)
        return any(values) if operator == "any" else all(values) != (operator == "not_")

    return is_true(ast.parse(re.sub(r"\bnot\b", "not_", condition.replace("=", "==")), mode="eval").body)
