"""The setting `guarded_commands`, remembered until a file of settings changes.

To import the reader of settings takes twice as long as all else that the hook does.
"""

import json
import os

MOST_REMEMBERED = 64

Answer = tuple[tuple[str, ...], dict[str, str]]  # with the version of each file that it depends on


def guarded_commands(cwd: str, env: dict[str, str]) -> tuple[str, ...]:
    cache = env.get("XDG_CACHE_HOME") or os.path.join(env.get("HOME", os.devnull), ".cache")
    memory = os.path.join(cache, "guardrun/guarded-commands.json")
    names = ("HOME", "XDG_CONFIG_HOME", "GUARDRUN_LANE", "GUARDRUN_GUARDED_COMMANDS")
    key = ascii((cwd, *map(env.get, names)))
    known = _recall(memory)
    if key not in known or any(_version(path) != then for path, then in known[key][1].items()):
        known = known if len(known) < MOST_REMEMBERED else {}
        known[key] = _read(cwd, env)
        _remember(memory, known)
    return tuple(known[key][0])


def _read(cwd: str, env: dict[str, str]) -> Answer:
    from pathlib import Path

    from guardrun.config.configuration import Configuration
    from guardrun.config.layers import usual_files

    files = {str(file) for folder in (Path(cwd), *Path(cwd).parents) for file in usual_files(folder, env)}
    versions = {file: _version(file) for file in files}  # first, in case one changes meanwhile
    settings = Configuration(Path(cwd), env, {}, lenient=True).resolve(lambda _: 0).settings
    return settings.guarded_commands, versions


def _version(path: str) -> str:
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return f"{status.st_ino} {status.st_size} {status.st_ctime_ns}"


def _recall(memory: str) -> dict[str, Answer]:
    try:
        with open(memory, "rb") as file:
            return dict(json.load(file))
    except (OSError, ValueError):  # two hooks wrote it at once
        return {}


def _remember(memory: str, known: dict[str, Answer]) -> None:
    from contextlib import suppress

    with suppress(OSError):
        os.makedirs(os.path.dirname(memory), 0o700, exist_ok=True)
        with open(memory, "w") as file:
            json.dump(known, file)
