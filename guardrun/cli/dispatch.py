"""Finds the command that was asked for, and turns every way that it can end into an exit code."""

import argparse
import signal
from functools import partial
from importlib import import_module
from types import ModuleType
from typing import NoReturn

from guardrun import __version__
from guardrun.cli.console import emit, say
from guardrun.errors import REFUSED, Refusal, explain, suggestion

HELP_WIDTH = 100  # argparse would ask the terminal once for each flag, on every start
COMMANDS = {
    "Start with these": {
        "run": "guard a command in the foreground",
        "status": "show what runs, what waits and why, and the headroom",
        "show": "explain one run",
        "init": "write guardrun.toml for this checkout, and set up coding agents",
        "doctor": "say which guards work here, and how to fix the rest",
    },
    "Queue and repeat": {
        "submit": "queue a command for the daemon, and print its id",
        "batch": "queue the jobs of a TOML file, all or none",
        "rerun": "run an earlier run's command again, or only its failed tests",
        "check": "say whether a heavy run has the room now",
    },
    "Follow": {
        "wait": "wait for runs, and exit as they did",
        "list": "list recent runs",
        "logs": "print a run's output",
        "report": "sum up a night, as text, Markdown or HTML",
        "dump": "save the threads of a live run",
        "export": "write a run's evidence to one archive",
    },
    "Tests": {
        "count": "judge test reports from anywhere, such as CI's",
        "verdict": "say whether a command has passed on the files that are here now",
        "compare": "say which failures of a run are new beside another's",
        "tests": "show each test's history in your lane",
    },
    "Control": {
        "cancel": "stop runs of your lane",
        "pause": "hold back your lane's submitted runs",
        "resume": "let them go on",
        "audit": "verify that your lane has nothing alive or queued",
        "reap": "recover runs whose watchers have died",
        "clean": "list or delete your lane's idle caches",
    },
    "Set up": {
        "hook": "answer a coding agent's pre-tool hook",
        "mcp": "serve runs to a coding agent over MCP",
        "config": "print each setting, and where it came from",
        "daemon": "run, start, stop or install the dispatcher",
        "completion": "print a shell completion script",
    },
}
HIDDEN = ("internal", "far")  # guardrun starts these itself
_IN_OTHER_TOOLS = {"stop": "cancel", "kill": "cancel", "ls": "list", "ps": "status", "retry": "rerun"}
_START_RUNS = ("run", "submit", "rerun")
SUMMARIES = {name: summary for group in COMMANDS.values() for name, summary in group.items()}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Refusal(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


def configure(parser: argparse.ArgumentParser, name: str) -> ModuleType:
    module = import_module(f"guardrun.cli.commands.{name}")
    module.configure(parser)
    parser.description = module.__doc__
    parser.epilog = "example:\n  " + module.EXAMPLE.replace("\n", "\n  ")
    return module


def overview() -> str:
    lines = [
        "usage: guardrun COMMAND [options]",
        "",
        "Runs heavy test suites under guard, and says what happened.",
    ]
    lines += ["", "  guardrun run -- scripts/test.bash"]
    for group, commands in COMMANDS.items():
        lines += ["", f"{group}:", *(f"  {name:<11} {summary}" for name, summary in commands.items())]
    lines += ["", "`guardrun COMMAND --help` has the options; --version prints the version."]
    return "\n".join(lines)


def _run(words: list[str]) -> int:
    if words[:1] == ["help"]:
        words = [*words[1:2], "--help"]
    if not words or words[0] in ("-h", "--help", "--version"):
        emit(f"guardrun {__version__}" if words[:1] == ["--version"] else overview())
        return 0 if words else REFUSED
    name = words[0]
    if name not in (*SUMMARIES, *HIDDEN):
        raise Refusal(f"There is no command {name!r}.{_advice_on_command(words)}")
    parser, module = parser_of(name)
    arguments, unknown = parser.parse_known_args(words[1:])
    if unknown:
        flag = unknown[0].partition("=")[0]
        raise Refusal(f"{name} does not take {flag}.{_advice_on_flag(flag, name)}")
    return int(module.main(arguments))


def parser_of(name: str) -> tuple[Parser, ModuleType]:
    parser = Parser(
        f"guardrun {name}",
        allow_abbrev=False,
        add_help=False,
        formatter_class=partial(argparse.RawDescriptionHelpFormatter, width=HELP_WIDTH),
    )
    parser.add_argument("-h", "--help", action=_Help, nargs=0, help="show help: -h in short, --help in full")
    return parser, configure(parser, name)


def _advice_on_command(words: list[str]) -> str:
    import shlex

    name = _IN_OTHER_TOOLS.get(words[0], words[0])
    if name.startswith("-"):
        return " Options go after the command; `guardrun --help` lists the commands."
    as_a_job = (
        f" To guard it, use `guardrun run -- {shlex.join(words)}`; `guardrun --help` lists the commands."
    )
    return suggestion(name, SUMMARIES, likeness=0.75) or as_a_job


def _advice_on_flag(flag: str, name: str) -> str:
    for other in _START_RUNS if name in _START_RUNS else ():
        if flag in parser_of(other)[0]._option_string_actions:
            return f" `guardrun {other}` does."
    return suggestion(flag, parser_of(name)[0]._option_string_actions) or f" See `guardrun {name} --help`."


class _HelpShown(Exception):
    """Ends the parsing, since the rest of the command line no longer matters."""


class _Help(argparse.Action):
    def __call__(
        self, parser: argparse.ArgumentParser, namespace: object, values: object, flag: str | None = None
    ) -> NoReturn:
        from guardrun.cli.flags import hide_uncommon

        is_shortened = flag == "-h" and hide_uncommon(parser)
        emit(parser.format_help().rstrip())
        if is_shortened:
            emit("", f"These are the common options. `{parser.prog} --help` lists them all.")
        raise _HelpShown


def dispatch(words: list[str]) -> int:
    try:
        return _run(words)
    except _HelpShown:
        return 0
    except Refusal as refusal:
        say(str(refusal))
        return refusal.exit_code
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except (Exception, SystemExit) as error:
        return _own_failure(error)


def _own_failure(error: BaseException) -> int:
    """Never Python's exit 1, which would look like a failed test."""
    from guardrun.host.deadline import Overdue

    if isinstance(error, OSError | Overdue):
        say(f"Failed: {explain(error)}.")
    else:
        import traceback  # only here: the error above may be that no file can be opened

        for line in ("This is a bug in guardrun:", *"".join(traceback.format_exception(error)).splitlines()):
            say(line)
    return REFUSED
