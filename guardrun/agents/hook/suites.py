"""Which commands are test suites."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from guardrun.agents.hook.wrappers import Call
from guardrun.config.checkouts import find_checkout
from guardrun.errors import Refusal
from guardrun.tools import tool_called
from guardrun.tools.commands import is_a_suite

if TYPE_CHECKING:
    from guardrun.config.settings import Settings


class Suites:
    """The suites of the checkout in which a shell call is made, as `guarded_commands` names them."""

    def __init__(self, cwd: str, env: dict[str, str], patterns: Sequence[str]) -> None:
        self._cwd, self._env, self._patterns = Path(cwd), env, patterns

    def includes(self, call: Call, directory: str) -> bool:
        return is_a_suite(self._patterns, call.words[0].text, call.arguments, directory)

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
