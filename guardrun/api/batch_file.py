"""Reads a batch file, and checks it whole before anything is queued."""

import os
from collections.abc import Mapping
from graphlib import CycleError, TopologicalSorter
from heapq import heappop, heappush
from pathlib import Path
from typing import Any, NamedTuple

from guardrun.config import kinds
from guardrun.config.home import home_or_stand_in
from guardrun.config.layers import Layer, Rank, check_names
from guardrun.config.options import OPTIONS, Options
from guardrun.config.settings import DECLARED
from guardrun.config.toml_files import read_toml
from guardrun.errors import Refusal, suggestion

MOST_JOBS = 5000
_NOT_FOR_A_JOB = ("key", "after", "shards")  # a job's own `after` takes names


def _variables(table: Any) -> dict[str, str]:
    expected = 'a table of variables and their text, as in env = { TZ = "UTC" }'
    if not isinstance(table, dict):
        raise ValueError(expected)
    for name, value in table.items():
        is_text = isinstance(value, str | int) and not isinstance(value, bool)
        if not is_text or not name or "=" in name or "\0" in f"{name}{value}":
            raise ValueError(expected)
    return {name: str(value) for name, value in table.items()}


_JOB_KEYS = {
    **{name: option.kind for name, option in OPTIONS.items() if name not in _NOT_FOR_A_JOB},
    "command": kinds.COMMAND,
    "cwd": kinds.PATH,
    "after": kinds.several(kinds.TEXT),
    "env": kinds.Kind("TABLE", _variables),
}
_DEFAULTABLE = _JOB_KEYS.keys() - {"command", "name", "after"}


class BatchJob(NamedTuple):
    """One [[job]] table, with the file's defaults filled in."""

    place: str  # where it stands in the file, for messages
    command: tuple[str, ...]
    cwd: Path
    after: tuple[str, ...]  # names
    environment: dict[str, str]  # beside the caller's
    options: Options
    layers: tuple[Layer, Layer]


def read_batch(path: Path, cwd: Path, environment: Mapping[str, str]) -> list[BatchJob]:
    """In the file's order, except that a job comes after those that it follows."""
    top = read_toml(path)
    check_names(top, str(path), also=["job", *_DEFAULTABLE])
    tables = top.pop("job", [])
    if not tables or not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise Refusal(f"{path} has no jobs. Start each one with a line that says [[job]].")
    if len(tables) > MOST_JOBS:
        raise Refusal(f"{path} has {len(tables):,} jobs, and a batch holds {MOST_JOBS:,}. Split it.")
    # Defaults rank with the environment, so that `light` still lowers them.
    defaults, default_layer = _split(top, str(path), Rank.ENVIRONMENT)
    jobs = []
    for number, table in enumerate(tables, 1):
        place = f"{path}, job {number}" + (f" ({table['name']})" if "name" in table else "")
        check_names(table, place, also=_JOB_KEYS)
        own, layer = _split(table, place, Rank.BATCH)
        options = defaults | own
        if "command" not in options:
            raise Refusal(f'{place}: there is no command. Add one, as in command = ["make", "test"].')
        folder = _folder(options.pop("cwd", "."), cwd, environment)
        if not folder.is_dir():
            raise Refusal(f"{place}: cwd {folder} is not a directory. A relative one starts from {cwd}.")
        command, after = tuple(options.pop("command")), tuple(options.pop("after", ()))
        variables = defaults.get("env", {}) | options.pop("env", {})
        jobs.append(
            BatchJob(place, command, folder, after, variables, Options.of(**options), (default_layer, layer))
        )
    return _in_order(jobs, path)


def _folder(text: str, cwd: Path, environment: Mapping[str, str]) -> Path:
    if text == "~" or text.startswith("~/"):
        text = f"{home_or_stand_in(environment)}{text[1:]}"
    return Path(os.path.realpath(cwd / os.path.expanduser(text)))


def _split(table: Mapping[str, Any], place: str, rank: Rank) -> tuple[dict[str, Any], Layer]:
    if "state_dir" in table:
        raise Refusal(f"{place}: a batch goes to one state directory. Give it with --state-dir.")
    options = {}
    for name in table.keys() & _JOB_KEYS.keys():
        try:
            options[name] = _JOB_KEYS[name].parse(table[name])
        except ValueError as error:
            if name == "env":  # its values may be secrets, and are never printed
                raise Refusal(f"{place}: env: expected {error}.") from None
            raise Refusal(kinds.mismatch(f"{place}: {name}", error, table[name])) from None
    return options, Layer(rank, {name: value for name, value in table.items() if name in DECLARED}, place)


def _in_order(jobs: list[BatchJob], path: Path) -> list[BatchJob]:
    numbers: dict[str, int] = {}
    for number, job in enumerate(jobs):
        if (name := job.options.name) and numbers.setdefault(name, number) != number:
            raise Refusal(f"{job.place}: job {numbers[name] + 1} has that name already. Rename one.")
    sorter: TopologicalSorter[int] = TopologicalSorter()
    for number, job in enumerate(jobs):
        if unknown := next((name for name in job.after if name not in numbers), None):
            hint = suggestion(unknown, numbers)
            raise Refusal(f"{job.place}: after names {unknown!r}, and no job has that name.{hint}")
        sorter.add(number, *(numbers[name] for name in job.after))
    try:
        sorter.prepare()
    except CycleError as error:
        cycle = " after ".join(str(jobs[number].options.name) for number in reversed(error.args[1]))
        raise Refusal(f"{path}: these jobs wait for each other: {cycle}. Remove one `after`.") from None
    ordered: list[BatchJob] = []
    ready: list[int] = []
    while sorter.is_active():
        for number in sorter.get_ready():
            heappush(ready, number)
        sorter.done(first := heappop(ready))
        ordered.append(jobs[first])
    return ordered
