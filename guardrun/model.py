"""The record of a run and its vocabulary. Field names here are the JSON that users' scripts read."""

import time
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import IntEnum, StrEnum

SCHEMA = 1


class State(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    FINISHED = "finished"


class Outcome(StrEnum):
    COMPLETED = "completed"
    INTERRUPTED = "interrupted"
    NOT_STARTED = "not_started"


class Verdict(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    NONE = "none"


class Reason(StrEnum):
    DISK_FLOOR = "disk_floor"
    MEMORY_LIMIT = "memory_limit"
    MEMORY_FLOOR = "memory_floor"
    JVM_HEAP = "jvm_heap"
    OOM_KILL = "oom_kill"
    QUEUE_TIMEOUT = "queue_timeout"
    PREFLIGHT_FAILED = "preflight_failed"
    DEPENDENCY_FAILED = "dependency_failed"
    SUPERVISOR_LOST = "supervisor_lost"
    TIMEOUT = "timeout"
    STALLED = "stalled"
    CANCELLED = "cancelled"
    START_FAILED = "start_failed"

    @property
    def is_hang(self) -> bool:
        return self in (Reason.TIMEOUT, Reason.STALLED)


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    NO_EVIDENCE = 65
    LIMIT = 75
    STILL_RUNNING = 122
    OUT_OF_TIME = 124
    NOT_EXECUTABLE = 126
    NOT_FOUND = 127
    SIGNALLED = 128
    KILLED = 137
    CANCELLED = 143


@dataclass(frozen=True)
class Breach:
    """Why a run must stop, or may not start."""

    reason: Reason | None
    cause: str
    remedy: str = ""
    exit_code: int = Exit.LIMIT
    urgent: bool = False  # so far past the limit that there is no time for the grace


@dataclass(frozen=True)
class JobExit:
    exit_code: int | None = None
    signal: int | None = None

    @property
    def status(self) -> int | None:
        """As a shell would report it."""
        return self.exit_code if self.signal is None else Exit.SIGNALLED + self.signal


@dataclass(frozen=True)
class Pids:
    keeper: int | None = None
    supervisor: int | None = None
    job: int | None = None


@dataclass(frozen=True)
class ProcessName:
    pid: int
    name: str


@dataclass(frozen=True)
class Processes:
    recorded: int = 0
    reaped: int = 0  # alive when a stop began, and ended by it
    remaining: tuple[ProcessName, ...] = ()
    proven_empty: bool = False
    left_behind: tuple[ProcessName, ...] = ()  # outlived a job that ended by itself; the first few


@dataclass(frozen=True)
class Tests:
    passed: int = 0
    flaky: int = 0
    failed: int = 0
    errored: int = 0
    skipped: int = 0
    filtered: int = 0
    preparation_failed: int = 0
    extra_attempts: int = 0
    build_failures: int = 0
    partial: bool = False

    @property
    def ran(self) -> int:
        return self.passed + self.flaky + self.failed + self.errored


@dataclass(frozen=True)
class Failure:
    test: str
    status: str  # the count in `Tests` that it belongs to
    message: str


@dataclass(frozen=True)
class Round:
    """One execution of the job, and how it ended."""

    outcome: Outcome
    verdict: Verdict
    exit_code: int
    message: str
    reason: Reason | None = None
    number: int = 0
    job: JobExit = field(default_factory=JobExit)
    tests: Tests | None = None
    failures: tuple[Failure, ...] = ()  # the first few


@dataclass(frozen=True)
class DiskUse:
    mount: str
    floor: int
    free_at_start: int
    lowest_free: int


@dataclass(frozen=True)
class Usage:
    peak_memory: int | None = None
    cpu_seconds: float | None = None
    disks: tuple[DiskUse, ...] = ()
    oom_kills: int | None = None  # rise of the cgroup's counter during the run
    log_bytes: int | None = None
    log_dropped: int | None = None


@dataclass(frozen=True)
class Jvm:
    pid: int
    name: str
    heap: int | None
    source: str  # "hsperfdata" or "arguments"


@dataclass(frozen=True)
class Source:
    head: str | None
    dirty: bool
    fingerprint: str  # of the head and of every tracked file that differs from it
    changed_since_submission: bool | None = None
    changed_during_run: bool | None = None


@dataclass(frozen=True, kw_only=True)
class Record:
    schema: int = SCHEMA
    id: str
    lane: str
    name: str | None = None
    command: tuple[str, ...]
    cwd: str
    state: State
    outcome: Outcome | None = None
    reason: Reason | None = None
    verdict: Verdict = Verdict.NONE
    exit_code: int | None = None
    message: str | None = None
    job: JobExit = field(default_factory=JobExit)
    queued_at: str
    started_at: str | None = None
    finished_at: str | None = None
    pids: Pids = field(default_factory=Pids)
    processes: Processes = field(default_factory=Processes)
    tests: Tests | None = None
    failures: tuple[Failure, ...] = ()
    rounds: tuple[Round, ...] | None = None
    prove: bool = False
    heavy: bool = True
    submitted: bool = False
    nested: bool = False
    key: str | None = None
    enforcement: str | None = None  # of the memory limits: "kernel" or "sampled"
    memory_limit: int | None = None
    usage: Usage = field(default_factory=Usage)
    injected: dict[str, str] = field(default_factory=dict)
    jvms: tuple[Jvm, ...] = ()
    source: Source | None = None
    removed_caches: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for moment in (self.queued_at, self.started_at, self.finished_at):
            if moment is not None:
                epoch(moment)
        if self.state is State.FINISHED and None in (self.outcome, self.exit_code, self.finished_at):
            raise ValueError("a finished run without an ending")


def timestamp(seconds: float | None = None) -> str:
    moment = datetime.fromtimestamp(time.time() if seconds is None else seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def epoch(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()
