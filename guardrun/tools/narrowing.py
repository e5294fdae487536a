"""Narrows a command to some of its tests, by their names."""

import re
import shlex
from collections.abc import Iterable, Sequence

from guardrun.errors import Refusal
from guardrun.store.request import Request
from guardrun.store.run import Run
from guardrun.tools import tool_called
from guardrun.tools.commands import ends_in_a_script, without_option
from guardrun.tools.tool import Chosen, Wanted
from guardrun.words import regex

MOST_SELECTED = 500

_ASSIGNMENTS = regex(r"""\s*(\w+=("[^"]*"|'[^']*'|[^\s'"])*\s+)*""")
_SHELL_SYNTAX = regex(r"[;&|<>()$`*?~\n#]")


def narrowed(command: Sequence[str], select: Sequence[str], wanted: Wanted) -> list[str]:
    """The command that runs only these tests. Whatever selected tests in it before is taken out."""
    if len(wanted.tests) > MOST_SELECTED:
        raise Refusal(
            f"{len(wanted.tests):,} tests would have to be selected by name, and the limit is "
            f"{MOST_SELECTED}. Run the whole suite."
        )
    if ends_in_a_script(command):
        # Words after a script would only be its $0 and $1, and the whole suite would run.
        return [*command[:-1], _narrowed_script(command[-1], select, wanted)]
    if select:
        return _by_template(command, select, wanted.tests)
    for position, word in enumerate(command):
        if (tool := tool_called(word)) and (arguments := tool.narrowed(command[position + 1 :], wanted)):
            return [*command[: position + 1], *arguments]
    raise Refusal(
        f"guardrun does not know how to select tests for {command[0]}. Say so in guardrun.toml, as in "
        'select = ["--test", "{method}"].'
    )


def narrowed_like(run: Run, request: Request, select: Sequence[str], tests: Sequence[Chosen]) -> list[str]:
    """The same for an earlier run's command. Its reports tell which module or task has each test."""
    reports = [
        path.relative_to(kept) for kept in run.files_folder.glob("*") for path in kept.rglob("TEST-*.xml")
    ]
    return narrowed(request.command, select, Wanted(tests, reports, request.cwd, request.checkout))


def _narrowed_script(script: str, select: Sequence[str], wanted: Wanted) -> str:
    if _SHELL_SYNTAX.search(script.strip()):
        raise Refusal("Tests cannot be selected by name inside a shell command. Put that in a script.")
    # Kept as they were typed, since NAME=value is no assignment once it is quoted as a whole.
    assignments = _ASSIGNMENTS.match(script)
    assert assignments
    try:
        words = shlex.split(script[assignments.end() :])
    except ValueError as error:
        raise Refusal(f"The shell command cannot be read: {error}. Put that in a script.") from None
    return assignments[0] + shlex.join(narrowed(words, select, wanted))


def _by_template(command: Sequence[str], select: Sequence[str], tests: Iterable[Chosen]) -> list[str]:
    def filled(test: Chosen) -> tuple[str, ...]:
        values = {"test": test.name, "class": test.classname, "method": test.method or test.name}
        return tuple(
            re.sub(r"\{(test|class|method)\}", lambda found: values[found[1]], word) for word in select
        )

    flag = re.split(r"=|\{", select[0])[0]
    kept = without_option(command, flag) if flag.startswith("-") and flag.strip("-") else command
    return [*kept, *(word for words in dict.fromkeys(map(filled, tests)) for word in words)]
