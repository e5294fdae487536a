"""Reads ahead what a command will run: its own words, and those of the scripts that it names.

This is a guess, since nothing is executed. It may only decide what is expected, and never a verdict.
"""

import json
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from guardrun.tools import all_tools, tool_called
from guardrun.tools.tool import Tool, text_of
from guardrun.words import regex

MOST_SCRIPTS = 20
MOST_WORDS = 5000  # of one script
_COMMENT = regex(r"(?m)^\s*#.*")
_END_OF_A_CALL = regex(r"[;&|\n]")
_WORD = regex(r"[\w./:@+-]+(?:=[\w./:@+,-]*)?")
_TASK_FILES = {"make": ("GNUmakefile", "makefile", "Makefile"), "just": ("justfile", "Justfile")}
_PACKAGE_MANAGERS = ("npm", "pnpm", "yarn", "run-s", "run-p", "npm-run-all")
_RULE = regex(r"(?m)^([^\s:=#][^:=#\n]*)::?(?!=)(.*(?:\n[ \t].*)*)")


class Lookahead(NamedTuple):
    calls: tuple[tuple[str, ...], ...]  # the words of each simple command
    text: str  # all of the command and of its scripts

    @property
    def programs(self) -> set[str]:
        """The names of all that may be one."""
        return {os.path.basename(word) for call in self.calls for word in call}

    @property
    def tools(self) -> list[Tool]:
        programs = self.programs
        named = set(map(tool_called, programs))
        return [
            tool
            for tool in all_tools()
            if tool in named or any(re.fullmatch(tool.other_programs, name) for name in programs if name)
        ]


@lru_cache(16)
def read_ahead(command: tuple[str, ...], cwd: Path) -> Lookahead:
    whole: dict[str, None] = {}
    calls: list[tuple[str, ...]] = []
    scripts = [(" ".join(command), cwd)]
    for script, folder in scripts:
        found = [tuple(_WORD.findall(call)) for call in _END_OF_A_CALL.split(script.replace("\\\n", " "))]
        calls += filter(None, found)
        for call in found[:MOST_WORDS]:
            for part, text, home in _scripts_of(call, cwd, folder):
                if (part, home) not in scripts and len(scripts) <= MOST_SCRIPTS:
                    scripts.append((part, home))
                    whole[text] = None
    return Lookahead(tuple(calls), "\n".join([" ".join(command), *whole]))


def _scripts_of(call: Sequence[str], cwd: Path, folder: Path) -> Iterator[tuple[str, str, Path]]:
    """Yields what the call runs of each file that it leads to, all of that file, and the file's folder."""
    for place, word in enumerate(call):
        name, rest = os.path.basename(word), call[place + 1 :]
        if name in _TASK_FILES:
            named = (path for option, path in pairwise(rest) if option == "-f")
            inner = next((cwd / path for option, path in pairwise(rest) if option == "-C"), cwd)
            text = _COMMENT.sub(
                "", next(filter(None, (text_of(inner / one) for one in (*named, *_TASK_FILES[name]))), "")
            )
            yield _recipes(text, rest), text, inner
        elif name in _PACKAGE_MANAGERS:
            text = "\n".join(_package_scripts(cwd, rest))
            yield text, text, cwd
        elif "/" in word or "." in word:
            # After "$HERE", the word is a path from the script's own folder, or from near it.
            inner_path = word.partition("/")[2] if word[:1].isupper() else word.lstrip("/")
            for path in dict.fromkeys((cwd / word, folder / inner_path, cwd / inner_path)):
                if _is_shell_script(path):
                    text = _COMMENT.sub("", text_of(path))
                    yield text, text, path.parent
                    break


def _is_shell_script(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            with open(path, "rb") as file:
                return path.suffix in (".sh", ".bash") or bool(
                    re.match(rb"#!.*\b(ba|da|z|k)?sh\b", file.read(80))
                )
    return False


def _recipes(makefile: str, arguments: Sequence[str]) -> str:
    """Returns the recipes of the goals and of all that they need, with plain variables filled in."""
    variables = dict(re.findall(r"(?m)^(?:export )?(\w+)\s*[:?]?=[ \t]*(.*)", makefile))
    rules = [(targets.split(), body) for targets, body in _RULE.findall(makefile) if targets[0] != "."]
    known = {target for targets, _ in rules for target in targets}
    goals = [word for word in arguments if word in known] or [targets[0] for targets, _ in rules[:1]]
    recipes = []
    for goal in goals:
        for body in (body for targets, body in rules if goal in targets):
            needed, _, recipe = body.partition("\n")
            goals += [word for word in needed.split() if word not in goals]
            recipes.append(
                re.sub(r"\$[({](\w+)[)}]", lambda name: variables.get(name[1], name[1].lower()), recipe)
            )
    return re.sub(r"(?m)^\s*[@+-]+", "", "\n".join(recipes))


def _package_scripts(cwd: Path, arguments: Sequence[str]) -> list[str]:
    with suppress(ValueError, AttributeError):
        scripts = json.loads(text_of(cwd / "package.json").lstrip("\ufeff")).get("scripts", {})
        names = [
            f"{when}{'test' if word == 't' else word}" for word in arguments for when in ("pre", "", "post")
        ]
        return [str(scripts[name]) for name in names if scripts.get(name)]
    return []
