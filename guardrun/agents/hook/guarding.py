"""Rewrites one command of a script, so that its suite runs under guardrun."""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from guardrun.agents.hook.shell import Command
from guardrun.agents.hook.suites import Suites
from guardrun.agents.hook.wrappers import Call
from guardrun.agents.hosts import WAIT_FLAGS
from guardrun.tools import tool_called

# These are the shell's own, or decide how guardrun itself is started. Other wrappers are a part of the job.
_STAY_OUTSIDE = (
    *("nohup", "setsid", "time", "exec", "command", "builtin"),
    *("env", "sudo", "doas", "xargs", "parallel", "watch", "flock", "timeout"),
)
# For the wrappers that guardrun replaces, its flag for each of their options. None is what it does anyway.
_OPTION_FLAGS: dict[str, dict[str, str | None]] = {
    "timeout": {
        **dict.fromkeys(("-s", "--signal"), "--stop-signal"),
        **dict.fromkeys(("-k", "--kill-after"), "--grace"),
        **dict.fromkeys(("--foreground", "--preserve-status", "-v", "--verbose")),
    },
    "flock": {
        **dict.fromkeys(("-w", "--wait", "--timeout"), "--queue-timeout"),
        **dict.fromkeys(("-n", "--nb", "--nonblock"), "--queue-timeout 1s"),
        **dict.fromkeys(("-x", "-e", "--exclusive", "-o", "--close", "-E", "--conflict-exit-code")),
    },
}


class Edit(NamedTuple):
    """Text to put in place of a range of a script's bytes."""

    start: int
    end: int
    text: str


class _Prefix(NamedTuple):
    """The wrappers of a suite, sorted by where they go in the guarded command."""

    outside: list[Call]  # before guardrun
    flags: list[str]  # in place of those whose work guardrun does
    inside: list[Call]  # after the `--`


def guarded(command: Command, calls: Sequence[Call], suites: Suites, *, may_submit: bool) -> list[Edit]:
    """The edits, in the order of the text. `calls` are the suite's wrappers, and last the suite.

    The suite's own words and redirections stay as they were written.
    """
    wrappers = list(takewhile(_can_be_moved, calls[:-1]))
    job = calls[len(wrappers)]
    prefix = _sorted_wrappers(wrappers, suites)
    submits = may_submit and _can_be_submitted(command, prefix)

    tool = tool_called(calls[-1].name)
    words = [
        *map(_written, prefix.outside),
        "guardrun submit" if submits else "guardrun run --brief",
        *prefix.flags,
        *(["--no-lock"] if tool and tool.only_waits(calls[-1].arguments) else []),
        "--",
        *map(_written, prefix.inside),
    ]
    edits = [Edit(command.words[0].start, job.words[0].start, " ".join(words) + " ")]
    if arguments := suites.arguments_to_add(calls[-1]):
        edits.append(_insertion(calls[-1].words[0].end, " " + " ".join(arguments)))
    if not submits:
        return edits
    # One command, so that what follows `&&` still waits for the verdict.
    return [
        _insertion(command.start, 'guardrun wait "$('),
        *edits,
        _insertion(command.words[-1].end, f')" {WAIT_FLAGS}'),
    ]


def _can_be_moved(wrapper: Call) -> bool:
    """Not if it comes out of one variable with what it starts."""
    return all(word.source for word in wrapper.words[: wrapper.own_words + 1])


def _can_be_submitted(command: Command, prefix: _Prefix) -> bool:
    """The daemon's job has no stdin, and no wrapper but `env` means the same around `submit`."""
    if command.upstream or command.is_redirected:
        return False
    return all(wrapper.name == "env" for wrapper in prefix.outside)


def _sorted_wrappers(wrappers: Sequence[Call], suites: Suites) -> _Prefix:
    prefix = _Prefix([], [], [])
    for wrapper in wrappers:
        # `env -i` would leave guardrun without its PATH and its settings.
        empties_environment = wrapper.name == "env" and "-i" in wrapper.options
        if (flags := _as_flags(wrapper, suites)) is not None:
            prefix.flags.extend(flags)
        elif wrapper.name in _STAY_OUTSIDE and not empties_environment:
            prefix.outside.append(wrapper)
        else:
            prefix.inside.append(wrapper)
    return prefix


def _as_flags(wrapper: Call, suites: Suites) -> list[str] | None:
    """guardrun's flags for what `timeout` or `flock` was asked to do. None if it cannot do that."""
    known = _OPTION_FLAGS.get(wrapper.name)
    if known is None or any(option not in known for option in wrapper.options):
        return None
    operand = wrapper.operands[0]
    if any(value and value.text == "0" for value in (operand, *wrapper.options.values())):
        return None  # no limit, or no wait
    if wrapper.name == "flock" and not suites.is_heavy_lock(operand.text):
        return None  # as --lock-file, it would take the heavy lock's place, and let two suites run at once
    flags = [f"--timeout {operand.source}"] if wrapper.name == "timeout" else []
    for option, value in wrapper.options.items():
        if flag := known[option]:
            flags.append(f"{flag} {value.source}" if value else flag)
    return flags


def _insertion(position: int, text: str) -> Edit:
    return Edit(position, position, text)


def _written(wrapper: Call) -> str:
    if wrapper.name in ("source", "."):
        return "bash"  # a job is a process of its own
    return " ".join(word.source for word in wrapper.words[: wrapper.own_words])
