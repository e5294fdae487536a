"""Programs that only start another, such as `timeout` and `nohup`, and what is behind them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from guardrun.agents.hook.shell import Command, Word
from guardrun.tools.commands import program_name

SHELLS = ("bash", "sh", "dash", "zsh", "ksh")


class Syntax(NamedTuple):
    """What a wrapper takes before the command that it starts."""

    valued: str = ""  # its options that take a value
    operands: int = 0
    subcommand: str = ""  # its spellings
    idle_with: str = ""  # with one of these options, it starts nothing


_UV_VALUED = "-p --python --with --from --extra --group --project --directory --package"
_SYNTAX = {
    **dict.fromkeys(SHELLS, Syntax("-o -O --rcfile", idle_with="-n -c -s -")),
    **dict.fromkeys(("nohup", "setsid", "builtin", "source", ".", "busybox", "unbuffer"), Syntax()),
    **dict.fromkeys(("poetry", "pipenv", "pdm", "hatch", "coverage"), Syntax(subcommand="run")),
    **dict.fromkeys(("conda", "mamba", "micromamba"), Syntax("-n -p --name --prefix", subcommand="run")),
    "uv": Syntax(_UV_VALUED, subcommand="run"),
    "uvx": Syntax(_UV_VALUED),
    "python": Syntax("-W -X", idle_with="-c -"),
    "mise": Syntax("-C -j --cd --jobs", subcommand="exec x"),
    "asdf": Syntax(subcommand="exec"),
    "direnv": Syntax(operands=1, subcommand="exec"),
    **dict.fromkeys(("devbox", "pixi"), Syntax("-e --environment", subcommand="run")),
    "command": Syntax(idle_with="-v -V"),
    "exec": Syntax("-a"),
    "time": Syntax("-f -o --format --output"),
    "env": Syntax("-u -C --unset --chdir"),
    "sudo": Syntax("-u -g -D --user --group", idle_with="-l"),
    "doas": Syntax("-u"),
    "nice": Syntax("-n --adjustment"),
    "ionice": Syntax("-c -n --class --classdata"),
    "taskset": Syntax(operands=1),
    "stdbuf": Syntax("-i -o -e"),
    "xvfb-run": Syntax("-s -n --server-args"),
    "timeout": Syntax("-s -k --signal --kill-after", operands=1),
    "flock": Syntax("-w -E --timeout --wait --conflict-exit-code", operands=1),
    "xargs": Syntax("-I -n -P -L -d -a -s -E"),
    "parallel": Syntax("-j -n --jobs"),
    "watch": Syntax("-n --interval"),
}


class Call(NamedTuple):
    """A program within a command: a wrapper, or what the last wrapper starts."""

    words: tuple[Word, ...]  # from its name to the end of the command
    options: dict[str, Word | None] = {}  # noqa: RUF012 (a wrapper's own; never changed in place)
    operands: tuple[Word, ...] = ()
    own_words: int = 0  # how many of a wrapper's words come before the command that it starts

    @property
    def name(self) -> str:
        return program_name(self.words[0].text)

    @property
    def arguments(self) -> list[str]:
        return [word.text for word in self.words[1:]]


def calls_in(command: Command) -> list[Call]:
    """The wrappers from the outside in, and last the program that they start."""
    calls, words = [], command.words
    while words:
        call, words = _unwrap(Call(words))
        calls.append(call)
    return calls


def _unwrap(call: Call) -> tuple[Call, tuple[Word, ...]]:
    """The call with its own options filled in, and the command that it starts, if any."""
    if (syntax := _SYNTAX.get(call.name)) is None:
        return call, ()
    rest = list(call.words[1:])
    if syntax.subcommand and (not rest or rest.pop(0).text not in syntax.subcommand.split()):
        return call, ()
    if call.name == "mise" and "--" in (texts := [word.text for word in rest]):
        del rest[: texts.index("--")]  # the tools that it is to provide
    options = _take_options(rest, syntax.valued.split())
    operands, rest = rest[: syntax.operands], rest[syntax.operands :]
    if call.name == "flock":
        options |= _take_options(rest, ["-c", "--command"])
    while call.name in ("env", "sudo", "time") and rest and re.match(r"\w+=", rest[0].text):
        del rest[0]
    is_given_a_script = call.name in (*SHELLS, "python") and "-m" not in options
    reads_its_input = is_given_a_script and rest and rest[0].text in ("/dev/stdin", "/dev/fd/0")
    if reads_its_input or any(option in options for option in syntax.idle_with.split()):
        return Call(call.words, options, tuple(rest)), ()
    return Call(call.words, options, tuple(operands), len(call.words) - len(rest)), tuple(rest)


def _take_options(words: list[Word], valued: Sequence[str]) -> dict[str, Word | None]:
    """Remove the leading options from `words` as getopt would, and return each with its value."""
    options: dict[str, Word | None] = {}
    while words and words[0].text.startswith("-"):
        word = words.pop(0)
        if word.text == "--":
            break
        if word.text.startswith("--"):
            name, _, attached = word.text.partition("=")
        else:
            name, attached = word.text, ""
            for position, letter in enumerate(word.text[1:], start=2):
                name, attached = f"-{letter}", word.text[position:]
                if name in valued:
                    break
                options[name] = None
        if name not in valued:
            options[name] = None
        elif attached:
            before = word.text.removesuffix(attached)
            options[name] = word._replace(text=attached, source=word.source.removeprefix(before))
        elif words:
            options[name] = words.pop(0)
    return options


def inner_script(command: Command, call: Call) -> Word | None:
    """The script that a command's last call hands to a shell, as in `bash -c`, `eval` or a heredoc."""
    if call.name == "flock":
        return call.options.get("-c") or call.options.get("--command")
    if call.name == "trap" and call.arguments:
        return call.words[1]
    if call.name == "eval" and call.arguments:
        words = call.words[1:]
        source = words[0].source if len(words) == 1 else ""
        return Word(" ".join(call.arguments), source, words[0].start, words[-1].end)
    if call.name not in SHELLS or "-n" in call.options:
        return None
    if "-c" in call.options:
        return call.operands[0] if call.operands else None
    return command.heredoc
