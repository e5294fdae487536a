"""Reads a job's command: its options, and the commands of a script that is given to a shell."""

import os
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from itertools import pairwise, takewhile
from pathlib import Path

from guardrun.tools import USUAL_SUITES, all_tools, tool_called, usual_name
from guardrun.tools.tool import Tool

MOST_WORDS = 200  # that may be a program
_ONLY_ASKS = ("--help", "-h", "--version", "--dry-run", "--collect-only", "--co")
_SHELLS = ("sh", "bash", "dash", "zsh")


def ends_in_a_script(command: Sequence[str]) -> bool:
    """As in `bash -lc SCRIPT`."""
    has_shell = any(Path(word).name in _SHELLS for word in command[:-2])
    return has_shell and re.fullmatch(r"-[a-z]*c[a-z]*", command[-2]) is not None


def without_option(words: Sequence[str], flag: str) -> list[str]:
    """Less each `FLAG VALUE` and `FLAG=VALUE`."""
    return [word for previous, word in with_previous(words) if flag not in (previous, word.partition("=")[0])]


def with_previous(words: Sequence[str]) -> Iterator[tuple[str, str]]:
    return pairwise(("", *words))


def with_values_apart(words: Iterable[str]) -> list[str]:
    """Makes two words of each `--flag=VALUE`."""
    return [part for word in words for part in (word.split("=", 1) if word.startswith("--") else [word])]


def words_of(command: Sequence[str]) -> Iterator[str]:
    """With the words of a script that is given to a shell's -c."""
    for before, word in with_previous(command):
        is_script = before.startswith("-") and not before.startswith("--") and before.endswith("c")
        if is_script:
            lexer = shlex.shlex(word, posix=True, punctuation_chars=True)
            lexer.whitespace_split = True
            with suppress(ValueError):  # a quote that is never closed
                yield from lexer
        else:
            yield word


def operands(arguments: Sequence[str], valued: Sequence[str]) -> list[str]:
    """The arguments that are neither options nor their values."""
    return [
        word for before, word in with_previous(arguments) if before not in valued and not word.startswith("-")
    ]


def has_option(arguments: Sequence[str], *names: str) -> bool:
    return any(argument.partition("=")[0] in names for argument in arguments)


def tool_calls(command: Sequence[str]) -> "Iterator[tuple[Tool, list[str]]]":
    """Each tool that it names, with the arguments that follow."""
    words = [*words_of(command)]
    for place, word in enumerate(words):
        if tool := tool_called(word):
            yield tool, _until_an_operator(words[place + 1 :])


def _until_an_operator(words: Sequence[str]) -> list[str]:
    return [*takewhile(lambda word: word.strip(";&|()") != "" or not word, words)]


def program_name(path: str) -> str:
    """Without its folder or its version."""
    name = usual_name(path)
    return "python" if re.fullmatch(r"python[0-9.]*", name) else name


def is_a_suite(patterns: Sequence[str], program: str, arguments: Sequence[str], directory: str) -> bool:
    """Whether this call is one of those that `guarded_commands` names."""
    if any(argument in _ONLY_ASKS for argument in arguments):
        return False
    return any(
        _matches(_words_in(pattern), program, arguments, directory) for pattern in patterns or USUAL_SUITES
    )


def runs_a_suite(patterns: Sequence[str], command: Sequence[str], cwd: Path) -> bool:
    """Whether a job's command is a suite. There a program may stand behind `env`, `uv run` or the like."""
    words = [*words_of(command)]
    calls = ((word, _until_an_operator(words[place + 1 :])) for place, word in enumerate(words[:MOST_WORDS]))
    return any(is_a_suite(patterns, program, arguments, str(cwd)) for program, arguments in calls)


def _words_in(pattern: str) -> list[str]:
    try:
        return shlex.split(pattern)
    except ValueError:  # an unclosed quote
        return pattern.split()


def _matches(pattern: list[str], program: str, arguments: Sequence[str], directory: str) -> bool:
    """The program must be the same, and each further word must be among the arguments."""
    wanted_program, *wanted = pattern
    if "/" in (ending := os.path.normpath(wanted_program)):
        is_same_program = fnmatchcase(
            os.path.normpath(os.path.join(directory, program)), os.path.join("*", ending)
        )
    else:
        is_same_program = fnmatchcase(program_name(program), program_name(wanted_program))
    if not is_same_program:
        return False
    if not wanted and (tool := tool_called(program)):
        return tool.starts_tests(os.path.basename(program), arguments)
    return all(any(fnmatchcase(argument, word) for argument in arguments) for word in wanted)


def tools_in(command: Sequence[str]) -> "list[Tool]":
    """Those whose programs it names, also in a script that it gives to a shell."""
    return [*dict.fromkeys(filter(None, map(tool_called, words_of(command))))]


def usage_error_in(output: str) -> str | None:
    """A tool's complaint about how it was called. A script may hide which tool it was, so each is asked."""
    patterns = filter(None, (tool.usage_error for tool in all_tools()))
    return next((found[1] for one in patterns if (found := re.search(one, output, re.MULTILINE))), None)
