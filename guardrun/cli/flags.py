"""Flags that several commands share, made from the declarations."""

import argparse
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from guardrun.config.kinds import BOOLEAN, DURATION, Kind
from guardrun.config.options import ONLY_WHEN_SUBMITTED, OPTIONS, RERUN_OPTIONS, Options
from guardrun.config.settings import DECLARED, GROUPS, flag_for

SETTING = "setting:"
RUN_MEANING = "an id, a name, or last for your lane's newest"
# -h shows these of a long list of options.
COMMON = {"name", "after", "shards", "repeat", "against", "triage", "timeout", "memory", "report", "snapshot"}


def typed(kind: Kind) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            return kind.parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(f"expected {error}, but got {text!r:.80}") from None

    return parse


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON value")


def add_for(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--for",
        dest="seconds",
        type=typed(DURATION),
        metavar="DURATION",
        help="exit 122 after this long, while the run goes on (default: until its own deadlines have passed)",
    )


def add_settings(parser: argparse.ArgumentParser, names: Iterable[str] = ("lane", "state_dir")) -> None:
    """Adds a flag for each. Their text is checked later, with that of the files and the variables."""
    names = list(names)
    is_long = len(names) > 10
    groups = {title: parser.add_argument_group(title) for title in (GROUPS if is_long else ["settings"])}
    next(iter(groups.values())).add_argument(
        "--config", type=Path, metavar="FILE", help="read this in place of the checkout's guardrun.toml"
    )
    for name in names:
        declared = DECLARED[name]
        add = groups[declared.group if is_long else "settings"].add_argument
        shape: dict[str, Any] = {"dest": SETTING + name, "default": argparse.SUPPRESS}
        meaning = declared.help.replace("%", "%%")
        if declared.kind is BOOLEAN:
            add(flag_for(name), action=argparse.BooleanOptionalAction, help=meaning, **shape)
        else:
            action = "append" if declared.kind.many else "store"
            add(flag_for(name), action=action, metavar=declared.kind.metavar, help=meaning, **shape)
        if name == "report":
            add("--no-report", action="store_const", const=[], help="read no test reports", **shape)


def hide_uncommon(parser: argparse.ArgumentParser) -> bool:
    """Leave the rarer settings and options out of a long help. False if there are none to leave out."""
    if not {action.dest.removeprefix(SETTING) for action in parser._actions}.issuperset(DECLARED):
        return False
    for group in parser._action_groups[2:]:  # so few need no headings
        parser._optionals._group_actions += group._group_actions
        group._group_actions = []
    for action in parser._actions:
        name = action.dest.removeprefix(SETTING)
        if name in (*DECLARED, *OPTIONS, "config") and name not in COMMON:
            action.help = argparse.SUPPRESS
    return True


def add_all_settings(parser: argparse.ArgumentParser) -> None:
    add_settings(parser, DECLARED)


def add_lane_filter(parser: argparse.ArgumentParser, settings: Iterable[str] = ("state_dir",)) -> None:
    add_settings(parser, settings)
    parser.add_argument(
        "--lane", dest=SETTING + "lane", metavar="NAME", default=argparse.SUPPRESS, help="only this lane"
    )


def add_options(parser: argparse.ArgumentParser, names: Iterable[str]) -> None:
    add = parser.add_argument_group("this run").add_argument
    for name in names:
        kind, meaning = RERUN_OPTIONS[name]
        if kind is BOOLEAN:
            add(flag_for(name), action="store_true", help=meaning)
        else:
            action = "extend" if kind.many else "store"
            add(flag_for(name), type=typed(kind), action=action, metavar=kind.metavar, help=meaning)


def add_job(parser: argparse.ArgumentParser, *, submitted: bool) -> None:
    add_options(parser, [name for name in OPTIONS if submitted or name not in ONLY_WHEN_SUBMITTED])
    add_all_settings(parser)
    add_command(parser)


def add_command(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] [--] COMMAND [ARGUMENT ...]"
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def add_run(parser: argparse.ArgumentParser) -> None:
    meaning = f"{RUN_MEANING} (the default)"
    parser.add_argument("run", metavar="RUN", nargs="?", default="last", help=meaning)


def typed_settings(arguments: argparse.Namespace) -> dict[str, Any]:
    given = vars(arguments).items()
    return {name.removeprefix(SETTING): value for name, value in given if name.startswith(SETTING)}


def typed_options(arguments: argparse.Namespace) -> Options:
    return Options.of(**{name: getattr(arguments, name, None) for name in Options._fields})


def typed_command(arguments: argparse.Namespace) -> list[str]:
    words: list[str] = arguments.command
    return words[1:] if words[:1] == ["--"] else words
