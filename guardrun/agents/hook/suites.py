"""Which commands are test suites."""

import os
import re
import shlex
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from guardrun.agents import builds
from guardrun.agents.hook.wrappers import Call, program_name
from guardrun.errors import Refusal

if TYPE_CHECKING:
    from guardrun.config.settings import Settings

BUILT_IN = ("scripts/test.bash", "mvn", "gradle")
_ONLY_ASKS = ("--help", "-h", "--version", "--dry-run", "--collect-only", "--co")
_MAVEN_TEST_GOALS = ("test", "integration-test", "verify", "package", "install", "deploy")
_MAVEN_VALUED = ("-pl", "--projects", "-P", "--activate-profiles", "-f", "--file", "-rf", "--resume-from")
_GRADLE_EXCLUDING = ("-x", "--exclude-task")
_GRADLE_VALUED = (
    *_GRADLE_EXCLUDING,
    "--tests",
    "--task",
    "-p",
    "--project-dir",
    "--configuration",
    "--args",
    "--group",
    "--groups",
    "--dependency",
    "--property",
    "-b",
    "--build-file",
    "-g",
    "-I",
)


class Suites:
    """The suites of the checkout in which a shell call is made, as `guarded_commands` names them."""

    def __init__(self, cwd: str, env: dict[str, str], *, is_configured: bool) -> None:
        self._cwd, self._env = Path(cwd), env
        configured = self._settings.guarded_commands if is_configured and self._settings else ()
        self._patterns = [_words_of(pattern) for pattern in configured or BUILT_IN]

    def includes(self, call: Call, directory: str) -> bool:
        if any(argument in _ONLY_ASKS for argument in call.arguments):
            return False
        return any(_matches(pattern, call, directory) for pattern in self._patterns)

    def arguments_to_add(self, suite: Call) -> list[str]:
        """With `report = ["auto"]`, a suite that is not asked for a report could never pass."""
        if suite.name == "pytest":
            missing = builds.pytest_arguments(suite.arguments)
        elif suite.name == "test.bash" and self._uses_kompile():
            missing = builds.kompile_arguments(suite.arguments)
        else:
            return []
        return missing if self._settings and "auto" in self._settings.report else []

    def is_heavy_lock(self, path: str) -> bool:
        return self._settings is not None and self._settings.lock_file == Path(path)

    def _uses_kompile(self) -> bool:
        from guardrun.config.checkouts import find_checkout

        return builds.uses_kompile(find_checkout(self._cwd))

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
    if call.name == "mvn" and not wanted:
        return _maven_runs_tests(call.arguments)
    if call.name == "gradle" and not wanted:
        return _gradle_runs_tests(call.arguments)
    return all(any(fnmatchcase(argument, word) for argument in call.arguments) for word in wanted)


def _maven_runs_tests(arguments: list[str]) -> bool:
    if any(re.fullmatch(r"-D(skipTests|maven\.test\.skip)(=true)?", argument) for argument in arguments):
        return False
    for goal in _operands(arguments, _MAVEN_VALUED):
        if goal in _MAVEN_TEST_GOALS or re.search(r"(surefire|failsafe).*:(integration-)?test(@|$)", goal):
            return True
    return False


def _gradle_runs_tests(arguments: list[str]) -> bool:
    if "-m" in arguments:  # a dry run
        return False
    excluded = [task for option, task in pairwise(arguments) if option in _GRADLE_EXCLUDING]
    for path in _operands(arguments, _GRADLE_VALUED):
        task = path.rpartition(":")[2]
        if task in ("build", "check") and not {"test", "check"} & set(excluded):
            return True
        # Such as integrationTest and testDebugUnitTest, but not those that only prepare one.
        if task == "test" or re.fullmatch(r"(?!assemble|bundle|clean|compile|install|lint)\w+Tests?", task):
            return True
    return False


def _operands(arguments: list[str], valued: tuple[str, ...]) -> list[str]:
    """The arguments that are neither options nor their values."""
    return [
        argument
        for before, argument in pairwise(["", *arguments])
        if before not in valued and not argument.startswith("-")
    ]
