"""What a run was asked to do. It is stored once, and never changes."""

import hashlib
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from guardrun import __version__
from guardrun.config.settings import Settings, flag_for
from guardrun.host.caller import ProcessLimits
from guardrun.model import SCHEMA, Record, Remote, Round, Shard, State, timestamp
from guardrun.store.snapshots import Snapshot, workspaces_folder

# These hold no secret, so they stay with a run after the rest of its environment is deleted.
LASTING_VARIABLES = (
    "PATH",
    "JAVA_HOME",
    "HOME",
    "USER",
    "LOGNAME",
    "LANG",
    "TZ",
    "SSH_AUTH_SOCK",
    "KRB5CCNAME",
    "SLURM_CONF",
)


class Design(NamedTuple):
    """An experiment, as it is stored. `guardrun.experiments` gives it its meaning."""

    kind: str = "once"
    rounds: int = 1  # as many as are expected
    data: dict[str, Any] = {}  # noqa: RUF012 (never changed in place)


class Submitted(NamedTuple):
    """What only a run has that waits for the daemon."""

    after: tuple[str, ...] = ()
    at: float | None = None
    batch: str | None = None
    reuse: bool = False
    job_variables: str | None = None  # a fingerprint of the `env` that a batch gave this job
    limits: ProcessLimits | None = None  # its submitter's, which the job gets in place of the daemon's


class JobKey(NamedTuple):
    """Equal for runs of the same job."""

    command: tuple[str, ...]
    directory: str  # within the checkout
    path: str | None = None
    java_home: str | None = None
    selection: str | None = None
    machine: str | None = None  # another one has other tools, and takes another time

    @property
    def suite(self) -> "JobKey":
        """Equal for jobs that have the same tests, wherever they run and in whatever parts."""
        return JobKey(self.command, self.directory)

    @property
    def signature(self) -> str:
        before = filter(None, (self.machine, self.selection))
        parts = (*before, self.directory, self.path, self.java_home, *self.command)
        return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]


class Request(NamedTuple):
    """Everything that is needed to carry out a run. Times are seconds since the epoch.

    Watchers of 0.2 take a request that they cannot read for a damaged one, so its fields keep their shape.
    """

    command: tuple[str, ...]
    cwd: Path
    checkout: Path
    settings: Settings
    queued_at: float
    experiment: Design = Design()
    submission: Submitted | None = None
    snapshot: Snapshot | None = None
    umask: int = 0o022
    temp_dir: str | None = None
    name: str | None = None
    key: str | None = None
    until: float | None = None
    fresh: bool = False
    spinners: int = 0
    ref: str | None = None  # as it was typed; `snapshot` has the commit
    rerun_of: str | None = None
    continues: str | None = None
    earlier: Round | None = None  # what the run that it builds on has found; that is its first round
    shard: Shard | None = None
    selection: str | None = None  # a fingerprint of the tests that it is to run, if not all
    nested: bool = False  # it has the turn already
    inside: str | None = None  # the run whose job started it
    inputs: str | None = None  # a fingerprint of its workspace's files and its variables, for --reuse
    environment: str | None = None  # a fingerprint of the variables that can decide what its job does
    log_only: bool = False  # a foreground run whose output is not passed on to its caller
    release: str = ""  # the version of guardrun that has accepted it, from 0.3 on
    origins: dict[str, str] = {}  # noqa: RUF012 (where each setting that is not a default came from)
    variables: dict[str, str] = {}  # noqa: RUF012 (the caller's values of `LASTING_VARIABLES`)

    @property
    def submitted(self) -> bool:
        return self.submission is not None

    @property
    def after(self) -> tuple[str, ...]:
        return self.submission.after if self.submission else ()

    @property
    def at(self) -> float | None:
        return self.submission.at if self.submission else None

    @property
    def batch(self) -> str | None:
        return self.submission.batch if self.submission else None

    @property
    def has_rounds(self) -> bool:
        return self.experiment.kind != Design().kind

    @property
    def may_have_products(self) -> bool:
        """Whether a workspace with its own source gets all of the checkout's ignored files."""
        return not (self.ref or self.is_remote or self.experiment.kind == "prove")

    @property
    def goes_by_exit_code(self) -> bool:
        """As --no-report asks."""
        return not self.settings.report and "report" in self.origins

    def insists_on(self, setting: str) -> bool:
        """Whether the user has set this. A light run is mostly no suite, so there only a flag counts."""
        origin = self.origins.get(setting)
        return origin == flag_for(setting) if self.settings.light else origin is not None

    @property
    def is_of_a_later_release(self) -> bool:
        return self.release != __version__ and is_later(self.release)

    @property
    def is_remote(self) -> bool:
        return self.settings.on != "local"

    @property
    def slots(self) -> int:
        """How many it takes. A run inside another shares that one's."""
        return 0 if self.nested or self.is_remote or self.settings.light else self.settings.slots

    @property
    def is_heavy(self) -> bool:
        return self.settings.lock and not self.nested and not self.slots and not self.is_remote

    @property
    def job_key(self) -> JobKey:
        return JobKey(
            self.command,
            os.path.relpath(self.cwd, self.checkout),
            self.variables.get("PATH"),
            self.variables.get("JAVA_HOME"),
            self.selection,
            self.settings.on if self.is_remote else None,
        )

    @property
    def disk_folder(self) -> Path:
        """A folder on the filesystem where the job will work."""
        return workspaces_folder(self.settings.state_dir) if self.snapshot else self.cwd

    def in_workspace(self, workspace: Path) -> "Request":
        """The same request, as if it had been made in the workspace."""

        def moved(texts: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(moved_text(text, self.checkout, workspace) for text in texts)

        settings = self.settings._replace(
            report=moved(self.settings.report),
            artifact=moved(self.settings.artifact),
            caches=tuple(moved_cache(cache, self.checkout, workspace) for cache in self.settings.caches),
        )
        cwd = workspace / self.cwd.relative_to(self.checkout)
        return self._replace(command=moved(self.command), cwd=cwd, checkout=workspace, settings=settings)

    @property
    def expires_at(self) -> float:
        """When the run stops waiting. The time before its `--at` is not waiting."""
        timed_out_at = max(self.queued_at, self.at or 0) + self.settings.queue_timeout
        return min(timed_out_at, self.until or timed_out_at)

    def first_record(self, run_id: str) -> Record:
        return Record(
            schema=SCHEMA,
            id=run_id,
            lane=self.settings.lane,
            name=self.name,
            command=self.command,
            cwd=str(self.cwd),
            state=State.QUEUED,
            queued_at=timestamp(self.queued_at),
            rounds=(self.earlier,) if self.earlier else () if self.has_rounds else None,
            continues=self.continues,
            shard=self.shard,
            prove=self.experiment.kind == "prove",
            heavy=self.is_heavy,
            submitted=self.submitted,
            nested=self.nested,
            key=self.key,
            memory_limit=self.settings.memory,
            batch=self.batch,
            job_signature=self.job_key.signature,
            rerun_of=self.rerun_of,
            remote=Remote(self.settings.on) if self.is_remote else None,
            source=self.snapshot.source if self.snapshot else None,
            notes=self.snapshot.notes if self.snapshot and not self.earlier else (),
        )


def is_later(release: str) -> bool:
    """Whether that is the version of a later guardrun than this one."""
    theirs, ours = ([*map(int, re.findall(r"\d+", version)[:3])] for version in (release, __version__))
    return theirs > ours


def lasting_variables(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: environment[name] for name in LASTING_VARIABLES if name in environment}


def moved_text(text: str, checkout: Path, workspace: Path) -> str:
    """An absolute path in the checkout becomes the workspace's, also as --option=PATH or !PATTERN."""
    found = re.match(rf"(-[\w.-]+=|!)?{re.escape(str(checkout))}(?=/|$)", text)
    return f"{found[1] or ''}{workspace}{text[found.end() :]}" if found else text


def moved_cache(cache: Path, checkout: Path, workspace: Path) -> Path:
    """A cache lies in the checkout, is named after it by {cwd_slug}, or is the same for all."""
    if cache.is_relative_to(checkout):
        return workspace / cache.relative_to(checkout)
    old_slug, new_slug = (str(path).replace("/", "_") for path in (checkout, workspace))
    return Path(str(cache).replace(old_slug, new_slug))
