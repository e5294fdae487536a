"""Which commands are test suites."""

import os
import shlex
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from guardrun.agents.hook.wrappers import Call, program_name
from guardrun.config.checkouts import find_checkout
from guardrun.errors import Refusal
from guardrun.tools import tool_called

if TYPE_CHECKING:
    from guardrun.config.settings import Settings

_ONLY_ASKS = ("--help", "-h", "--version", "--dry-run", "--collect-only", "--co")


class Suites:
    """The suites of the checkout in which a shell call is made, as `guarded_commands` names them."""

    def __init__(self, cwd: str, env: dict[str, str], patterns: Sequence[str]) -> None:
        self._cwd, self._env, self._patterns = Path(cwd), env, [*map(_words_of, patterns)]

    def includes(self, call: Call, directory: str) -> bool:
        if any(argument in _ONLY_ASKS for argument in call.arguments):
            return False
        return any(_matches(pattern, call, directory) for pattern in self._patterns)

    def arguments_to_add(self, suite: Call) -> list[str]:
        """With `report = ["auto"]`, a suite that is not asked for a report could never pass."""
        tool = tool_called(suite.name)
        missing = tool.report_arguments(suite.arguments, find_checkout(self._cwd)) if tool else []
        return missing if self._settings and "auto" in self._settings.report else []

    def is_heavy_lock(self, path: str) -> bool:
        return self._settings is not None and self._settings.lock_file == Path(path)

    @cached_property
    def _settings(self) -> "Settings | None":
        """Read late, since few calls need them. None if they are broken, which the next run will explain."""
        from guardrun.config.configuration import Configuration

        try:
            return Configuration(self._cwd, self._env, {}).resolve(memory_total=lambda _: 0).settings
        except Refusal:
            return None


def _words_of(pattern: str) -> list[str]:
    try:
        return shlex.split(pattern)
    except ValueError:  # an unclosed quote
        return pattern.split()


def _matches(pattern: list[str], call: Call, directory: str) -> bool:
    """The program must be the same, and each further word must be among the arguments."""
    program, *wanted = pattern
    if "/" in (ending := os.path.normpath(program)):
        path = os.path.normpath(os.path.join(directory, call.words[0].text))
        is_same_program = fnmatchcase(path, os.path.join("*", ending))
    else:
        is_same_program = fnmatchcase(call.name, program_name(program))
    if not is_same_program:
        return False
    if not wanted and (tool := tool_called(call.name)):
        return tool.starts_tests(os.path.basename(call.words[0].text), call.arguments)
    return all(any(fnmatchcase(argument, word) for argument in call.arguments) for word in wanted)
