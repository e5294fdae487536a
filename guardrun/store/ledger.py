"""The identities of a run's processes: the only ones that recovery may signal."""

import json
import os
from contextlib import suppress

from guardrun.host.identity import Identity, Process
from guardrun.store.files import replace_file, write_all
from guardrun.store.run import Run

LINES_BEFORE_COMPACTION = 20_000


class Ledger:
    def __init__(self, run: Run) -> None:
        self._path = run / "ledger"
        self._lines = 0
        self._is_behind = False

    def record(self, new: list[Process], alive: list[Process]) -> None:
        """Never fails, since a failed write must not delay a signal. What it missed is written next time."""
        self._lines += len(new)
        try:
            if self._lines > LINES_BEFORE_COMPACTION + len(alive):
                replace_file(self._path, _encoded(alive), sync=False)
                self._lines = len(alive)
            else:
                descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
                try:
                    write_all(descriptor, _encoded(alive if self._is_behind else new))
                finally:
                    os.close(descriptor)
            self._is_behind = False
        except OSError:
            self._is_behind = True

    def read(self) -> dict[Identity, str]:
        """Each identity, with the name that the process had."""
        with suppress(OSError):
            return parse_ledger(self._path.read_bytes())
        return {}


def _encoded(processes: list[Process]) -> bytes:
    # Each line starts with its newline, so that one cut short by a crash cannot swallow the next.
    return "".join("\n" + json.dumps([*p.identity, p.name]) for p in processes).encode()


def parse_ledger(data: bytes) -> dict[Identity, str]:
    entries = {}
    for line in data.split(b"\n"):
        with suppress(ValueError, RecursionError):
            match json.loads(line):
                case [str(boot), str(namespace), int(pid), int(ticks), str(name)] if 1 < pid < 2**31:
                    entries[Identity(boot, namespace, pid, ticks)] = name
    return entries
