"""The state directory: its format, its runs, and their ids.

    active/ID                an unfinished run, with what its place in line depends on
    running/ID  held/ID      it has its turn; it stands aside
    bells/                   FIFOs that wake a supervisor or the daemon
    snapshots/  workspaces/  the objects of snapshots, and where they are checked out
    runs/SHARD/ID/
      run.json               the record, replaced atomically
      request.json           what was asked for, with every setting resolved
      journal                how far the run has come; the claim is a lock on this file
      ledger                 the identities that recovery may signal
      reserve                space for the final record, in case the disk fills up

Each other file is named and explained by the module of this package that writes it.
"""

import os
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, suppress
from functools import reduce
from operator import or_
from pathlib import Path

from guardrun.errors import Refusal, explain
from guardrun.host.secrets import Secrets
from guardrun.model import Record
from guardrun.store.files import mutex, names_in, replace_file, write_file
from guardrun.store.run import Damaged, Missing, Run

FORMAT = 1
RUNS_FOLDER = "runs"
_FOLDERS = (
    RUNS_FOLDER, "active", "running", "held", "bells", "keys", "pauses", "disk-holds", "hooks", "locks",
)  # fmt: skip
_DIGITS = "0123456789abcdefghjkmnpqrstvwxyz"
_ID_LENGTH = 9
_SHARD_LENGTH = 4  # one folder for each nine hours, so that no listing grows with the history
_ID = re.compile(f"[{_DIGITS}]{{{_ID_LENGTH}}}")


def id_at(milliseconds: int) -> str:
    return "".join(_DIGITS[milliseconds >> 5 * place & 31] for place in reversed(range(_ID_LENGTH)))


def is_id(text: str) -> bool:
    return _ID.fullmatch(text) is not None


def milliseconds_of(run_id: str) -> int:
    return sum(_DIGITS.index(digit) << 5 * place for place, digit in enumerate(reversed(run_id)))


class Store:
    """A state directory: the runs that it keeps, and the files that they share."""

    def __init__(self, path: Path) -> None:
        """Opening creates nothing, so that reading works on a full or read-only disk."""
        self.path = path
        try:
            found = (path / "format").read_text(errors="replace").strip()
            owner = path.stat().st_uid
        except FileNotFoundError:
            return
        except OSError as error:
            raise Refusal(f"Cannot open the state directory: {explain(error)}. Check state_dir.") from None
        if found != str(FORMAT):
            raise Refusal(
                f"{path} has state format {found[:20]!r}, and this guardrun reads format {FORMAT}. "
                "Upgrade guardrun, or set another state_dir. Nothing was changed."
            )
        if owner != os.geteuid():
            raise Refusal(
                f"{path} belongs to another account, whose commands guardrun would run as you. "
                "Set a state_dir of your own."
            )

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    @property
    def events_file(self) -> Path:
        return self / "events.jsonl"

    @property
    def daemon_log(self) -> Path:
        return self / "daemon.log"

    def admission_mutex(self, seconds: float) -> AbstractContextManager[None]:
        """Held while a run takes its turn or gives way for memory, so that two never decide at once."""
        return mutex(self / "locks/admission", seconds)

    def create(self) -> None:
        if not (self / "format").exists():
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            if self.path.stat().st_uid != os.geteuid():
                raise Refusal(f"{self.path} belongs to another account. Set a state_dir of your own.")
            others = [name for name in names_in(self.path) if name not in _FOLDERS and "format" not in name]
            if not others:  # a directory that is shared with other files keeps its mode
                self.path.chmod(0o700)
            replace_file(self / "format", b"%d\n" % FORMAT)
        for name in set(_FOLDERS).difference(os.listdir(self.path)):
            (self / name).mkdir(0o700, exist_ok=True)

    def check_writable(self) -> None:
        write_file(self / "locks/doctor", b"")

    def run(self, run_id: str) -> Run:
        if not is_id(run_id):
            raise Missing(f"There is no run {run_id!r}. Give an id from `guardrun list`, or last.")
        return Run(run_id, self.path.joinpath(RUNS_FOLDER, run_id[:_SHARD_LENGTH], run_id))

    def ids_in(self, folder: str) -> list[str]:
        return [name for name in names_in(self / folder) if _ID.fullmatch(name)]

    def last_arrival(self) -> float:
        """When the newest run's folder was made, without a listing of the runs."""
        with suppress(OSError, IndexError):
            return (self / RUNS_FOLDER / names_in(self / RUNS_FOLDER)[-1]).stat().st_mtime
        return 0.0

    def new_run(self) -> Run:
        """An empty directory under an id that sorts after every other, whatever the clock does."""
        newest = next((run.id for run in self.runs(newest_first=True)), "0")
        milliseconds = max(time.time_ns() // 10**6, milliseconds_of(newest) + 1)
        while True:
            run = self.run(id_at(milliseconds))
            run.path.parent.mkdir(0o700, parents=True, exist_ok=True)
            with suppress(FileExistsError, FileNotFoundError):  # taken, or retention removed the empty shard
                run.path.mkdir(0o700)
                return run
            milliseconds += 1

    def runs(self, *, newest_first: bool, from_id: str = "") -> Iterator[Run]:
        """Those whose id is not before `from_id`."""
        order = -1 if newest_first else 1
        for shard in names_in(self / RUNS_FOLDER)[::order]:
            if shard >= from_id[:_SHARD_LENGTH]:
                ids = self.ids_in(f"{RUNS_FOLDER}/{shard}")[::order]
                yield from (self.run(run_id) for run_id in ids if run_id >= from_id)

    def secrets_of(self, run_ids: Iterable[str]) -> Secrets:
        """Returns what to mask in something that is made of several runs."""
        return reduce(or_, (self.run(run_id).secrets() for run_id in run_ids), Secrets({}))

    def records(
        self, lane: str | None, on_damaged: Callable[[Damaged], object], *, masked: bool = True
    ) -> Iterator[Record]:
        """Yields the newest first."""
        for run in self.runs(newest_first=True):
            try:
                if lane in (None, (record := run.unmasked_record()).lane):
                    yield run.secrets().masked_in(record) if masked else record
            except Missing:
                pass
            except Damaged as damaged:
                on_damaged(damaged)


def probes_folder(state_dir: Path) -> Path:
    return state_dir / "probes"
