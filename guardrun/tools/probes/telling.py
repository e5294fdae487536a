"""A runner's side of GUARDRUN_EVENTS and GUARDRUN_SELECT."""

from __future__ import annotations

import json
import os
from contextlib import suppress

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

VARIABLES = ("GUARDRUN_EVENTS", "GUARDRUN_SELECT")
EVENT_LOST = 0o700
LONGEST_MESSAGE = 1000
LONGEST_TRACE = 16_000


class Teller:
    """Tells guardrun of tests, and says which of them it wants. Once it exists, it raises nothing."""

    def __init__(self, variables: dict[str, str]) -> None:
        self.variables = variables
        self._file = os.open(variables["GUARDRUN_EVENTS"], os.O_WRONLY | os.O_APPEND)
        selection: Any = {"only": None, "skip": []}
        self.is_selecting = "GUARDRUN_SELECT" in variables
        if self.is_selecting:
            with open(variables["GUARDRUN_SELECT"], "rb") as file:
                selection = json.load(file)
        only = selection["only"]
        self.units = selection.get("only_units", [])  # each is wanted whole
        only = only and [*only, *self.units]
        self.only = None if only is None else {test: place for place, test in enumerate(only)}
        self.skip = {*selection["skip"], *selection.get("skip_units", ())}

    @classmethod
    def taken_from(cls, environment: Any) -> Teller | None:
        """It takes the variables away, since a suite that a test starts is that test's own affair."""
        variables = {name: environment.pop(name) for name in VARIABLES if name in environment}
        with suppress(OSError, KeyError, ValueError):
            if not _is_inside_a_jvms_test(variables["GUARDRUN_EVENTS"]):
                return cls(variables)
        return None

    def wants(self, test: str, *wholes: str) -> bool:
        """`wholes` are the ids of what holds the test, such as its file."""
        ids = (test, *wholes)
        return self.skip.isdisjoint(ids) and (self.only is None or any(one in self.only for one in ids))

    def tell(self, event: str, test: str, **more: Any) -> None:
        if "message" in more:
            more["message"] = more["message"][:LONGEST_MESSAGE]
        if len(trace := more.get("trace", "")) > LONGEST_TRACE:
            more["trace"] = f"{trace[: LONGEST_TRACE // 2]}\n[…]\n{trace[-LONGEST_TRACE // 2 :]}"
        line = (_encode({"event": event, "test": test, **more}) + "\n").encode()
        with suppress(OSError):
            if _write(self._file, line) == len(line):
                return
        with suppress(OSError):
            _chmod(self.variables["GUARDRUN_EVENTS"], EVENT_LOST)

    def close(self) -> None:
        with suppress(OSError):
            os.close(self._file)


# Taken now, since a test may put a mock in their place.
_write, _chmod, _encode = os.write, os.chmod, json.JSONEncoder().encode


def _is_inside_a_jvms_test(events: str) -> bool:
    """A JVM cannot take variables away from its children, so it leaves a mark while its tests run."""
    pid = os.getppid()
    with suppress(OSError):
        while pid > 1:
            if os.path.exists(f"{events}.{pid}"):
                return True
            with open(f"/proc/{pid}/stat", "rb") as file:
                pid = int(file.read().rpartition(b")")[2].split()[1])
    return False


def scope_of(folder: str) -> str:
    """What an id begins with, since two projects of a checkout, or two of tox's environments, can share one.

    It is the same in the checkout, in a workspace and on another machine.
    """
    top = os.environ.get("GUARDRUN_CHECKOUT", "/")
    inner = folder[len(top) + 1 :] if folder.startswith(f"{top}/") else ""
    session = os.environ.get("TOX_ENV_NAME") or os.environ.get("NOX_CURRENT_SESSION")
    return (f"{session} " if session else "") + (f"{inner}/" if inner else "")
