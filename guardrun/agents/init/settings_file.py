"""The checkout's guardrun.toml."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from guardrun.agents.init.draft import Draft, with_paragraph
from guardrun.agents.init.entries import parsed_toml
from guardrun.checkout.git import ask_git
from guardrun.config.layers import CHECKOUT_FILE
from guardrun.tools import USUAL_SUITES
from guardrun.tools.tool import Setup

WIDTH = 100
_COMMENTS = {
    "report": "The tests' results decide the verdict. A run that has none cannot pass.",
    "select": "What `guardrun rerun --failed` adds to the command for each failed test.",
    "caches": "What `guardrun clean` and `--fresh` may delete.",
    "fail_on_flaky": "The runner tries a failed test again, and only the first attempt counts.",
    "keep_daemon": "How long a build daemon stays warm for the next run.",
    "guarded_commands": "What a coding agent may run only through guardrun.",
}
_FOR_AN_UNKNOWN_BUILD = """\
# Name the JUnit XML files that the suite writes, so that they decide the verdict.
# report = ["build/test-results/*.xml"]

# What a coding agent may run only through guardrun.
# guarded_commands = ["make test"]
"""


def add_settings(draft: Draft, builds: Sequence[Setup], env: Mapping[str, str]) -> None:
    """Only those that the file does not set already."""
    text = draft.read(CHECKOUT_FILE)
    present = parsed_toml(text, CHECKOUT_FILE)
    if not builds:
        draft.write(CHECKOUT_FILE, text or _FOR_AN_UNKNOWN_BUILD)
        return
    caches = [cache for build in builds for cache in build.caches]
    wanted: dict[str, Sequence[str] | bool] = {
        "report": ["auto"] if all(build.gives_results for build in builds) else (),
        # It would replace what is built in for the other tools.
        "select": builds[0].select if len(builds) == 1 else (),
        "caches": _without_tracked(caches, draft.checkout, env),
        **{name: value for build in builds for name, value in build.settings.items()},
    }
    if any(build.guarded_command not in USUAL_SUITES for build in builds):
        # The setting replaces the default, so it repeats that.
        commands = [build.guarded_command for build in builds] + list(USUAL_SUITES)
        wanted["guarded_commands"] = list(dict.fromkeys(commands))
    added = "\n".join(
        _setting(name, value) for name, value in wanted.items() if value and name not in present
    )
    if added:
        # After a table's header, a setting would belong to that table.
        draft.write(CHECKOUT_FILE, f"{added}\n{text}" if "lanes" in present else with_paragraph(text, added))


def _setting(name: str, values: Sequence[str] | bool) -> str:
    if isinstance(values, str | bool):
        return f"# {_COMMENTS[name]}\n{name} = {json.dumps(values)}\n"
    items = [json.dumps(value, ensure_ascii=False) for value in values]
    line = f"{name} = [{', '.join(items)}]"
    if len(line) > WIDTH:
        line = "\n".join([f"{name} = [", *(f"    {item}," for item in items), "]"])
    return f"# {_COMMENTS[name]}\n{line}\n"


def _without_tracked(caches: Sequence[str], checkout: Path, env: Mapping[str, str]) -> list[str]:
    """Some projects keep sources in a folder called build, and a cache gets deleted."""
    tracked = ask_git(checkout, env, "ls-files", "-z", "--", *caches).split("\0")
    return [cache for cache in caches if not any(name.startswith(f"{cache}/") for name in tracked)]
