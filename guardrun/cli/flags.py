"""Flags that several commands share, made from the declarations."""

import argparse
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from guardrun.config.kinds import BOOLEAN, Kind
from guardrun.config.options import ONLY_WHEN_SUBMITTED, OPTIONS
from guardrun.config.settings import DECLARED, GROUPS, flag_for

SETTING = "setting:"


def typed(kind: Kind) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        try:
            return kind.parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(f"expected {error}, but got {text!r:.80}") from None

    return parse


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON value")


def add_settings(parser: argparse.ArgumentParser, names: Iterable[str] = ("lane", "state_dir")) -> None:
    """Their text is checked later, with that of the files and the variables."""
    names = list(names)
    is_long = len(names) > 10
    groups = {title: parser.add_argument_group(title) for title in (GROUPS if is_long else ["settings"])}
    next(iter(groups.values())).add_argument(
        "--config", type=Path, metavar="FILE", help="read this in place of the checkout's guardrun.toml"
    )
    for name in names:
        declared = DECLARED[name]
        shape: dict[str, Any] = {
            "metavar": declared.kind.metavar,
            "action": "append" if declared.kind.many else "store",
        }
        groups[declared.group if is_long else "settings"].add_argument(
            flag_for(name),
            dest=SETTING + name,
            default=argparse.SUPPRESS,
            help=f"{declared.meaning} (default: {declared.shown_default})".replace("%", "%%"),
            **({"action": argparse.BooleanOptionalAction} if declared.kind is BOOLEAN else shape),
        )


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
        kind, meaning = OPTIONS[name]
        if kind is BOOLEAN:
            add(flag_for(name), action="store_true", help=meaning)
        else:
            action = "extend" if kind.many else "store"
            add(flag_for(name), type=typed(kind), action=action, metavar=kind.metavar, help=meaning)


def add_job(parser: argparse.ArgumentParser, *, submitted: bool) -> None:
    parser.usage = "%(prog)s [options] [--] COMMAND [ARGUMENT ...]"
    add_options(parser, [name for name in OPTIONS if submitted or name not in ONLY_WHEN_SUBMITTED])
    add_all_settings(parser)
    parser.add_argument("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)


def add_run(parser: argparse.ArgumentParser) -> None:
    meaning = "an id, or last (the default) for your lane's newest"
    parser.add_argument("run", metavar="RUN", nargs="?", default="last", help=meaning)
