"""Reads a job's command: its options, and the commands of a script that is given to a shell."""

import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from guardrun.tools import tool_called
from guardrun.tools.tool import Tool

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


def words_of(command: Sequence[str]) -> Iterator[str]:
    """With the words of a script that is given to a shell's -c."""
    for before, word in pairwise(("", *command)):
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


def tools_in(command: Sequence[str]) -> "list[Tool]":
    """Those whose programs it names, also in a script that it gives to a shell."""
    return [*dict.fromkeys(filter(None, map(tool_called, words_of(command))))]
