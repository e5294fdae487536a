"""Gathers the settings of files, the environment and flags, as layers of checked values."""

import os
import stat
from collections.abc import Callable, Iterable, Mapping
from enum import IntEnum
from pathlib import Path
from typing import Any, NamedTuple

from guardrun.config.cache import Loaded, cached
from guardrun.config.home import xdg_home
from guardrun.config.kinds import PATH, mismatch
from guardrun.config.settings import DECLARED, VARIABLE_PREFIX, flag_for, no_such_setting, variable_for
from guardrun.config.toml_files import read_text
from guardrun.errors import Refusal, suggestion

SYSTEM_FILE = Path("/etc/guardrun/config.toml")
CHECKOUT_FILE = "guardrun.toml"
# guardrun gives these to jobs and hooks, which may call guardrun in turn.
_OF_A_JOB = ("run_id", "round", "injected", "events", "select", "checkout", "other_checkouts", "snapshot_of")
_OF_A_PROBE = ("anew", "empty_path", "clamp_asked", "clamp_saved")
OWN_VARIABLES = frozenset(map(variable_for, (*_OF_A_JOB, *_OF_A_PROBE, "verdict", "message")))
# Is told of each thing that is wrong. If it returns, that thing is skipped.
Complain = Callable[[str], None]


class Rank(IntEnum):
    """A higher rank wins. Within a rank, the later layer does."""

    FILE = 1
    LANE = 2
    ENVIRONMENT = 3
    BATCH = 4
    FLAG = 5


class Layer(NamedTuple):
    """The settings that one source gives: a table in a file, the environment, or the flags."""

    rank: Rank
    values: Mapping[str, Any]
    place: str = ""  # the file, and the table in it
    base: Path | None = None  # what relative paths start from, if not the working directory
    lane: str | None = None  # the only lane that it applies to
    untrusted: bool = False

    def origin(self, name: str) -> str:
        if self.place:
            return self.place
        return flag_for(name) if self.rank is Rank.FLAG else variable_for(name)

    def where(self, name: str) -> str:
        return f"{self.place}: {name}" if self.place else self.origin(name)


def refuse(problem: str) -> None:
    raise Refusal(problem)


def usual_files(checkout: Path, environment: Mapping[str, str]) -> tuple[Path, Path, Path]:
    """The system's, the user's and the checkout's."""
    users = xdg_home("XDG_CONFIG_HOME", ".config", environment) / "guardrun/config.toml"
    return SYSTEM_FILE, users, checkout / CHECKOUT_FILE


def from_files(
    checkout: Path,
    named: Path | None,
    environment: Mapping[str, str],
    complain: Complain,
) -> list[Layer]:
    *shared, own = usual_files(checkout, environment)
    paths = [path for path in shared if os.path.exists(path)]
    if named or os.path.exists(own):
        paths.append(named or own)
    layers = []
    for path in paths:
        untrusted = path is own
        try:
            if untrusted:
                _check_owner(path, checkout)
            top, problems = _load_file(path, environment)
        except Refusal as refusal:
            top, problems = {}, [str(refusal)]
        for problem in problems:
            complain(problem)
        lanes = top.pop("lanes", {})
        layers.append(Layer(Rank.FILE, top, str(path), checkout, untrusted=untrusted))
        for lane, table in lanes.items():
            layers.append(Layer(Rank.LANE, table, f"{path} [lanes.{lane}]", checkout, lane, untrusted))
    return layers


def _check_owner(path: Path, checkout: Path) -> None:
    status = path.stat()
    if status.st_uid not in (os.geteuid(), checkout.stat().st_uid) or not stat.S_ISREG(status.st_mode):
        raise Refusal(
            f"{path} is not a regular file of yours or of the checkout's owner. "
            "Read it, then name it with --config if you trust it."
        )


def _load_file(path: Path, environment: Mapping[str, str]) -> Loaded:
    text = read_text(path)

    def load() -> Loaded:
        from guardrun.config.loader import load_file

        return load_file(path, text)

    return cached(text, environment, load)


def from_environment(environment: Mapping[str, str], complain: Complain) -> Layer:
    given = {name: text for name in DECLARED if (text := environment.get(variable_for(name)))}
    if os.path.isabs(given.get("select", "")):  # a job's file of selected tests, and not the setting
        del given["select"]
    # A path is often new with each job, as from mktemp, so the cache would never have it.
    paths = {name: text for name, text in given.items() if DECLARED[name].kind is PATH}
    variables = {variable_for(name): text for name, text in given.items() if name not in paths}

    def load() -> Loaded:
        from guardrun.config.loader import load_variables

        return load_variables(variables)

    values, problems = cached(variables, environment, load) if variables else ({}, [])
    for name, text in paths.items():
        try:
            values[name] = PATH.parse(text)
        except ValueError as expected:
            problems.append(mismatch(variable_for(name), expected, text))
    for problem in problems:
        complain(problem)
    return Layer(Rank.ENVIRONMENT, values)


def unknown_variables(environment: Mapping[str, str]) -> list[str]:
    """A warning for each GUARDRUN_ variable that means nothing."""
    known = set(map(variable_for, DECLARED))
    return [
        f"{name} is not a setting, and is ignored.{suggestion(name, known)}"
        for name in environment
        if name.startswith(VARIABLE_PREFIX) and name not in known | OWN_VARIABLES
    ]


def from_flags(flags: Mapping[str, Any]) -> Layer:
    """Flags are text or Python values. None is `off`, or for a setting that cannot be off, no flag at all."""
    check_names(flags, "A keyword")
    values = {
        name: as_toml(value)
        for name, value in flags.items()
        if value is not None or DECLARED[name].kind.can_be_off
    }
    return parsed(Layer(Rank.FLAG, values))


def as_toml(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [as_toml(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def parsed(layer: Layer) -> Layer:
    """Check flags or a batch's table, without the loader: they change too often for its cache to help."""
    values = {}
    for name, value in layer.values.items():
        try:
            values[name] = DECLARED[name].kind.parse(value)
        except ValueError as expected:
            raise Refusal(mismatch(layer.where(name), expected, value)) from None
    return layer._replace(values=values)


def check_names(table: Mapping[str, Any], place: str, also: Iterable[str] = ()) -> None:
    valid = [*DECLARED, *also]
    for name in table:
        if name not in valid:
            raise Refusal(no_such_setting(place, name, valid))
