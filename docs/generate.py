"""Writes the reference of commands and settings from their declarations. `make docs` runs it."""

import argparse
from collections.abc import Iterable, Iterator
from pathlib import Path

from guardrun.cli.dispatch import SUMMARIES, parser_of
from guardrun.cli.flags import SETTING
from guardrun.config.options import ONLY_FOR_A_RERUN, ONLY_WHEN_SUBMITTED, RERUN_OPTIONS
from guardrun.config.settings import DECLARED, USUAL_TEST_PATHS

REFERENCE = Path(__file__).with_name("reference")
MARK = "<!-- `make docs` writes the rest of this page. -->\n"
SAID_AT_THE_TOP = ("--help", "--json", "--config")


def settings() -> Iterator[str]:
    yield "\n| Setting | Default | Meaning |\n|---|---|---|"
    for name, one in DECLARED.items():
        yield f"| `{name}`{'†' * one.personal} | {one.shown_default} | {one.meaning} |"
    yield f"\nThe usual `test_paths` are {', '.join(f'`{path}`' for path in USUAL_TEST_PATHS)}."


def commands() -> Iterator[str]:
    for name in SUMMARIES:
        parser = parser_of(name)[0]
        own = [action for action in parser._actions if not action.dest.startswith(SETTING)]
        operands = " ".join(_spelling(action) for action in own if not action.option_strings)
        yield f"\n## `{f'{name} {operands}'.strip()}`\n\n{parser.description}"
        shared = RERUN_OPTIONS if name in ("run", "submit", "rerun") else ()
        flags = (one for one in own if one.option_strings and one.option_strings[-1] not in SAID_AT_THE_TOP)
        yield from _list(one for one in flags if one.dest not in shared)
    submitted, rerun = (
        ", ".join(f"`--{name}`" for name in names) for names in (ONLY_WHEN_SUBMITTED, ONLY_FOR_A_RERUN)
    )
    yield f"\n## Options of a run\n\nOnly a submitted run takes {submitted}, and only `rerun` takes {rerun}."
    yield from _list(action for action in parser_of("rerun")[0]._actions if action.dest in RERUN_OPTIONS)


def _list(actions: Iterable[argparse.Action]) -> list[str]:
    items = [f"- `{_spelling(action)}`: {action.help}" for action in actions]
    return ["", *items] if items else []


def _spelling(action: argparse.Action) -> str:
    value = "|".join(action.choices) if action.choices else str(action.metavar or action.dest.upper())
    if action.option_strings:
        return action.option_strings[-1] + f" {value}" * (action.nargs != 0)
    return {"?": f"[{value}]", "*": f"[{value}…]", "+": f"{value}…", "...": f"-- {value}"}.get(
        str(action.nargs), value
    )


def pages() -> Iterator[tuple[Path, str]]:
    """Yields each page as it should be."""
    for generate in commands, settings:
        path = REFERENCE / f"{generate.__name__}.md"
        yield path, path.read_text().partition(MARK)[0] + MARK + "\n".join(generate()) + "\n"


if __name__ == "__main__":
    for page, text in pages():
        page.write_text(text)
