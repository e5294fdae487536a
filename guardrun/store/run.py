"""One run's directory."""

import json
import os
import re
import time
from collections.abc import Callable
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from guardrun import codec
from guardrun.errors import Refusal, explain
from guardrun.host.folders import disk_usage, files_under, remove_tree
from guardrun.host.identity import Identity
from guardrun.host.secrets import Secrets, chunks_of
from guardrun.model import Breach, JobExit, MachineTrouble, Record, Role, TestsSoFar, Verdict, Wait
from guardrun.store import released
from guardrun.store.files import (
    Claim,
    is_claimed,
    names_in,
    read_fixed,
    remove,
    replace_file,
    sync_folder,
    write_all,
    write_file,
)
from guardrun.store.request import Request, is_later

T = TypeVar("T")
RESERVE_BYTES = 32 << 10
SELECTION_FILE = "selection.json"
PATCH_FILE = "patch.diff"
BATCH_VARIABLES_FILE = "batch-env.json"
MARKS_FILE = "variable-marks.json"
VARIABLES_FILE = "variables.json"  # only while the run can be continued
EARLIER_FILES = ("results/round-1.json", "results/failures-1.json")  # of a round with the role EARLIER
GIVEN_FILES = (SELECTION_FILE, *EARLIER_FILES)  # a run is accepted with them, and they travel with it
_BULK = ("log", "files", "dumps")  # what retention takes first


class Damaged(Refusal):
    """A file of a run that is there, and cannot be understood."""


class Missing(Refusal):
    """A run that has no record: it was never acknowledged, or retention has removed it."""


class Journal(NamedTuple):
    """What a successor needs in order to finish the run. Written before each step that cannot be redone."""

    admitted: bool = False  # from here on the run is never queued again
    started_at: str | None = None
    round: int = 0
    job: JobExit = JobExit()
    job_ended_at: float | None = None
    breach: Breach | None = None  # only if it came before the job's own exit
    job_cgroup: Path | None = None
    private_tmp: Path | None = None
    trouble: MachineTrouble | None = None  # around a job that failed by itself
    workspace: Path | None = None  # where a snapshot's job runs
    role: Role = Role.OWN  # of the round
    is_cold: bool = False  # the round's workspace had no build output
    heard_until: int | None = None  # the size of the job's file of events when its stop began
    verdict: Verdict | None = None  # that the round had before its source was checked
    released_at: float | None = None  # when it gave up its turn, ahead of its final record
    cpus: tuple[int, ...] = ()  # those that its job may use, if not all
    far_key: str | None = None  # of a remote run, from the moment that it may have been started there


class LiveStatus(NamedTuple):
    """What a live run tells others about itself, each time that it takes a sample."""

    watcher: Identity
    at: float
    keeper_pid: int = 0
    waiting: Wait | None = None
    waiting_for: str | None = None  # `waiting`, as a sentence
    short_of_memory: bool = False
    ends_at: float | None = None
    memory: int | None = None
    cpu_share: float | None = None
    output_at: float | None = None
    stopping: bool = False
    cgroup: str = ""
    round: str | None = None  # the title of its present round, if it has several


class HeardAt(NamedTuple):
    at: float
    so_far: TestsSoFar


class _Authored(NamedTuple):
    """What the request of any later release has."""

    release: str = ""


class _Part:
    """A file or folder of a run that code outside the store works with."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, run: "Run", _: object) -> Path:
        return run.path / self._name


class Run:
    """One run's directory. Any process may read it; `ClaimedRun` is for the one that may change it."""

    def __init__(self, run_id: str, path: Path) -> None:
        self.id, self.path = run_id, path

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    events_file = _Part("events.jsonl")
    record_file = _Part("run.json")
    request_file = _Part("request.json")
    hook_log = _Part("on_finish.log")
    patch_file = _Part(PATCH_FILE)
    selection_file = _Part(SELECTION_FILE)  # the tests that it is to run, if not all
    dumps_folder = _Part("dumps")
    files_folder = _Part("files")  # copies of the job's reports and artifacts
    results_folder = _Part("results")
    scratch_folder = _Part("scratch")  # for the job's tools and its events, until the record is final

    def claim(self) -> Claim | None:
        return Claim.attempt(self / "journal")

    def is_alive(self) -> bool:
        return is_claimed(self / "journal")

    def record(self) -> Record:
        """Returns the record as it may leave guardrun, with its secrets masked."""
        record = self.unmasked_record()
        return self.secrets().masked_in(record)

    def unmasked_record(self) -> Record:
        """Returns it as it is stored. It is for deciding and for saving, and is never shown."""
        record = self._load(Record, "run.json", Record.check, released.record)
        if record.id != self.id:
            raise Damaged(f"Run {self.id} is damaged: {self / 'run.json'} is the record of another run.")
        return record

    def request(self) -> Request:
        return self._load(Request, "request.json", upgrade=released.request)

    def environment(self) -> dict[str, str]:
        return self._load(dict[str, str], "environment.json")

    def batch_variables(self) -> dict[str, str] | None:
        """Returns the `env` that a batch gave its job, or None if none is kept."""
        with suppress(Missing):
            return self._load(dict[str, str], BATCH_VARIABLES_FILE)
        return None

    def variable_marks(self) -> dict[str, int]:
        return self._load(dict[str, int], MARKS_FILE)

    def kept_variables(self) -> dict[str, str] | None:
        with suppress(Missing):
            return self._load(dict[str, str], VARIABLES_FILE)
        return None

    def later_release(self) -> str | None:
        """Returns the release that has accepted it, if that is later than this one.

        Only that may change it.
        """
        with suppress(Refusal):
            release = self._load(_Authored, "request.json").release
            return release if is_later(release) else None
        return None

    def secrets(self) -> Secrets:
        """What to mask in all that is shown of the run. Its own files are kept whole."""
        with suppress(Missing):
            return Secrets(self._load(dict[str, str], "secrets.json"))
        return Secrets({})

    def add_secrets(self, more: Secrets) -> None:
        if more.names.keys() - (known := self.secrets()).names.keys():
            replace_file(self / "secrets.json", codec.line((known | more).names), sync=False)

    def forget_unneeded_secrets(self) -> None:
        """A finished run keeps only those that its files hold anyway."""
        with suppress(OSError, Damaged):
            if not (secrets := self.secrets()).names:
                return
            left_out = ("secrets.json", "environment.json", VARIABLES_FILE)
            files = [path for path in files_under(self.path) if path.name not in left_out]
            names = [bytes(path) for path in files]
            if needed := secrets.found_in(chain(names, *map(chunks_of, files))).names:
                replace_file(self / "secrets.json", codec.line(needed), sync=False)
            else:
                remove(self / "secrets.json")

    def live_status(self) -> LiveStatus | None:
        return read_fixed(LiveStatus, self / "pulse")

    def tests_so_far(self) -> TestsSoFar | None:
        with suppress(Refusal):
            at, so_far = self._load(HeardAt, "so-far.json")
            return self.secrets().masked_in(so_far).later(max(0, time.time() - at))
        return None

    def given_files(self) -> dict[str, bytes]:
        return {name: (self / name).read_bytes() for name in GIVEN_FILES if (self / name).exists()}

    def continued_by(self) -> str | None:
        with suppress(FileNotFoundError):
            return os.readlink(self / "continued-by")
        return None

    def continue_with(self, run_id: str) -> None:
        remove(self / "continued-by")
        (self / "continued-by").symlink_to(run_id)

    def journal(self) -> Journal | None:
        return read_fixed(Journal, self / "journal")

    def has_started_a_process(self) -> bool:
        return (self / "ledger").exists()

    def ask_to_cancel(self) -> None:
        """A file and not a signal, so that it works across namespaces and outlasts a crash."""
        with suppress(FileNotFoundError):
            write_file(self / "cancel", b"")

    def is_asked_to_cancel(self) -> bool:
        return os.path.lexists(self / "cancel")

    def forget_environment(self) -> None:
        """It may hold secrets, so it is kept only for as long as a job or a hook still needs it."""
        remove(self / "environment.json")

    def remove_working_files(self) -> None:
        """Those that only an unfinished run needs."""
        names = ("reserve", "pulse", "so-far.json", "cancel", "existing.json", "inner-stop")
        remove(*(self / name for name in names_in(self.path) if name in names))
        with suppress(OSError):
            remove_tree(self.scratch_folder)

    def bulk_size(self) -> int:
        return sum(disk_usage(self / name) for name in _BULK)

    def remove_bulk(self) -> None:
        for name in _BULK:
            with suppress(OSError):
                remove_tree(self / name)

    def _load(
        self,
        kind: type[T],
        name: str,
        check: Callable[[T], None] = lambda _: None,
        upgrade: Callable[[Any], Any] = lambda stored: stored,
    ) -> T:
        try:
            check(value := codec.decode(kind, upgrade(json.loads((self / name).read_bytes()))))
            return value
        except (FileNotFoundError, NotADirectoryError):
            raise Missing(
                f"There is no run {self.id}. `guardrun list` shows the runs that are kept."
            ) from None
        except (OSError, ValueError, TypeError, AttributeError, KeyError, RecursionError) as error:
            raise Damaged(
                f"Run {self.id} is damaged: {name} cannot be read ({explain(error)}). "
                f"Its other files are in {self.path}."
            ) from None

    def save(self, record: Record, *, sync: bool = True) -> None:
        replace_file(self / "run.json", codec.line(record), sync=sync)

    def reserve_space(self, record: Record) -> None:
        with open(self / "reserve", "wb") as file:
            os.posix_fallocate(file.fileno(), 0, len(codec.line(record)) + RESERVE_BYTES)

    def save_final(self, record: Record) -> None:
        """Into the space that was reserved for it, so that a full disk cannot refuse it."""
        with suppress(OSError):
            return self._save_in_reserve(record)
        try:
            self.save(record)  # the reserve has been used, or deleted
        except OSError:
            note = "The disk was full, so the lists of tests, JVMs and rounds were left out."
            rounds = None if record.rounds is None else ()
            findings = record.findings._replace(comparison=None, proof=None, triage=None)
            ending = record.ending and record.ending._replace(failures=())
            brief = record._replace(ending=ending, findings=findings, jvms=(), rounds=rounds)
            self._save_in_reserve(brief._replace(notes=(note,)))

    def _save_in_reserve(self, record: Record) -> None:
        # Overwritten rather than deleted: whatever filled the disk would take the freed space first.
        data = codec.line(record)
        with open(self / "reserve", "r+b", 0) as file:
            write_all(file.fileno(), data)
            file.truncate(len(data))
            os.fsync(file.fileno())
        (self / "reserve").replace(self / "run.json")
        sync_folder(self.path)


def tests_file(run: Run, number: int) -> Path:
    return run.results_folder / f"round-{number}.json"


def stored_rounds(run: Run) -> list[int]:
    """Returns the numbers of the rounds whose tests are kept."""
    found = (re.fullmatch(r"round-(\d+)\.json", name) for name in names_in(run.results_folder))
    return sorted(int(one[1]) for one in found if one)


def job_events_file(run: Run, number: int) -> Path:
    return run.scratch_folder / f"events-{number}.jsonl"


def job_selection_file(run: Run, number: int) -> Path:
    return run.scratch_folder / f"select-{number}.json"


def failures_file(run: Run, number: int) -> Path:
    return run.results_folder / f"failures-{number}.json"


def copy_of(run: Run, number: int, original: Path) -> Path:
    """`original` is relative if it lies in the job's directory."""
    return run.files_folder / f"round-{number}" / str(original).lstrip("/")
