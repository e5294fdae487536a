"""The record of a run and its vocabulary. Field names here are the JSON that users' scripts read."""

import time
from datetime import UTC, datetime
from enum import IntEnum, StrEnum
from typing import NamedTuple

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
    FIRST_FAILURE = "first_failure"
    CANCELLED = "cancelled"
    START_FAILED = "start_failed"
    REMOTE_UNAVAILABLE = "remote_unavailable"
    REMOTE_LOST = "remote_lost"

    @classmethod
    def decode(cls, text: str) -> "Reason":
        """Like `Reason(text)`, but a reason that a later release has added is kept as it was written."""
        try:
            return cls(text)
        except ValueError:
            if not isinstance(text, str) or not text.isidentifier():
                raise
        unknown = str.__new__(cls, text)
        unknown._name_, unknown._value_ = text.upper(), text
        return unknown

    @property
    def is_hang(self) -> bool:
        return self in (Reason.TIMEOUT, Reason.STALLED)

    @property
    def is_of_the_tests(self) -> bool:
        """Whether the next round may well go otherwise."""
        return self.is_hang or self is Reason.FIRST_FAILURE


class Evidence(StrEnum):
    """What a run's verdict and counts rest on."""

    REPORTS = "reports"  # the reports decided the verdict
    EVENTS = "events"  # its runner told of each test
    DISCOVERED = "discovered"  # the exit code decided it, and reports that were found gave the counts
    EXIT_CODE = "exit_code"


class Role(StrEnum):
    """What a round is for."""

    OWN = "own"  # it tests the run's own source. Only these count in a test's history.
    BASE = "base"
    MUTANT = "mutant"
    EARLIER = "earlier"  # it is not played: it has what the run that this one builds on has found
    TRIAGE = "triage"


class WaitKind(StrEnum):
    LOCK = "lock"
    SLOTS = "slots"
    MEMORY = "memory"
    LANE_MEMORY = "lane_memory"
    DISK = "disk"
    AFTER = "after"
    AT = "at"
    PAUSED = "paused"
    BATCH = "batch"  # the rest of its batch is still being queued
    SUSPENDED = "suspended"  # its own `guardrun run` is, as after Ctrl-Z
    RECOVERY = "recovery"  # of a run whose watchers have died
    DAEMON = "daemon"  # none is running
    KEEPER = "keeper"  # the daemon's attempts to start one have failed
    REMOTE = "remote"  # its turn on the far machine, or a connection to that
    READING = "reading"  # of the queue or the free memory, which could not be had


class Wait(NamedTuple):
    """What a run waits for. `scheduler.wording` makes the sentence."""

    kind: WaitKind
    detail: str = ""  # the particulars, for people: who holds the lock, which disk is short
    place: int | None = None  # in the line for the lock or for slots, from 1
    behind: str | None = None  # the run that is just ahead of it
    starts_in: float | None = None  # seconds; an estimate

    @property
    def is_own(self) -> bool:
        """Whether this is no concern of the runs behind it, which may therefore pass."""
        shared = (WaitKind.LOCK, WaitKind.SLOTS, WaitKind.MEMORY, WaitKind.RECOVERY, WaitKind.READING)
        return self.kind not in shared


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


class Breach(NamedTuple):
    """Why a run must stop, or may not start."""

    reason: Reason | None
    cause: str
    remedy: str = ""
    exit_code: int = Exit.LIMIT
    urgent: bool = False  # so far past the limit that there is no time for the grace
    hung: tuple[int, ...] = ()  # a checksum of the id of each test that is over test_timeout


class JobExit(NamedTuple):
    """Both are None until the job has ended."""

    exit_code: int | None = None
    signal: int | None = None

    @property
    def status(self) -> int | None:
        """As a shell would report it."""
        return self.exit_code if self.signal is None else Exit.SIGNALLED + self.signal


class Pids(NamedTuple):
    """For people to look at. A signal needs an identity, which only the ledger has."""

    keeper: int | None = None
    supervisor: int | None = None
    job: int | None = None


class ProcessName(NamedTuple):
    """A process, as a message names it."""

    pid: int
    name: str


class Processes(NamedTuple):
    """What became of the job's tree."""

    recorded: int = 0
    reaped: int = 0  # alive when a stop began, and ended by it
    remaining: tuple[ProcessName, ...] = ()
    proven_empty: bool = False
    left_behind: tuple[ProcessName, ...] = ()  # outlived a job that ended by itself; the first few


class Tests(NamedTuple):
    """Counts of distinct tests. `passed` means on the first attempt."""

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
    unfinished: int = 0  # they were due, and have no result

    @property
    def ran(self) -> int:
        return self.passed + self.flaky + self.failed + self.errored


def failures_in(tests: Tests | None) -> int:
    return tests.failed + tests.errored + tests.preparation_failed + tests.build_failures if tests else 0


class Failure(NamedTuple):
    """A test that failed or was flaky, and the first line of why."""

    test: str
    status: str  # the count in `Tests` that it belongs to
    message: str
    type: str | None = None  # of the exception
    cause: str | None = None  # the innermost exception
    where: str | None = None  # the first frame in the project's own code, as File.java:7
    part: str | None = None  # in a suite of several parts, where it ran


class HungTest(NamedTuple):
    """A test that was running when the job was stopped for a hang."""

    test: str
    where: str | None = None


class RunningTest(NamedTuple):
    test: str
    seconds: float
    attempt: int = 1


class TestsSoFar(NamedTuple):
    """What has been heard of a round that is still going on."""

    phase: str  # "preparing" until the first test starts, and then "testing"
    tests: Tests = Tests()
    failures: tuple[Failure, ...] = ()  # the first few
    running: tuple[RunningTest, ...] = ()
    planned: int | None = None  # how many tests are due in all, if the runner has said so

    def later(self, seconds: float) -> "TestsSoFar":
        running = (one._replace(seconds=round(one.seconds + seconds, 1)) for one in self.running)
        return self._replace(running=tuple(running))


class MachineTrouble(NamedTuple):
    """What went wrong around a job that failed, and so may be the reason that it did."""

    cause: str
    remedy: str
    outweighs_failures: bool  # even tests that its reports show as failed cannot be believed


class Trial(NamedTuple):
    """What the tests made of one mutant."""

    name: str
    rounds: int
    red_rounds: int
    red: tuple[str, ...]
    proved: bool
    assertion: str = ""  # the message of the first test that went red
    remark: str = ""  # why it is not proved


class Proof(NamedTuple):
    """What --prove or --fail-first showed."""

    red: tuple[str, ...] = ()  # the tests that a mutant broke
    mutants: tuple[Trial, ...] = ()


class TestChanges(NamedTuple):
    """The files in `test_paths` that differ from a base."""

    added: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()
    deleted: tuple[str, ...] = ()


class CauseKind(StrEnum):
    FLAKY = "flaky"
    ORDER = "order"
    OLD = "old"
    NEW = "new"
    FAILS = "fails"
    UNKNOWN = "unknown"


class Cause(NamedTuple):
    """Why a test failed, as far as triage has found."""

    test: str
    kind: CauseKind = CauseKind.UNKNOWN
    failures: int = 0  # alone
    runs: int = 0
    polluters: tuple[str, ...] = ()
    commit: str | None = None
    candidates: tuple[str, ...] = ()
    like: str | None = None  # the test that was examined in its place


class Part(NamedTuple):
    """The share of a suite's results that one round gave."""

    run: str | None  # None for the run whose record this is
    round: int
    tests: Tests


class Shard(NamedTuple):
    number: int  # from 1
    of: int
    batch: str = ""


class Round(NamedTuple):
    """One execution of the job, and how it ended."""

    outcome: Outcome
    verdict: Verdict
    exit_code: int
    message: str
    reason: Reason | None = None
    number: int = 0
    job: JobExit = JobExit()
    tests: Tests | None = None
    failures: tuple[Failure, ...] = ()  # the first few
    evidence: Evidence | None = None
    hung: tuple[HungTest, ...] = ()
    role: Role = Role.OWN
    on_base: bool = False  # its role is BASE
    proof: Proof | None = None  # for the patched round of a proof
    cut_off: tuple[str, ...] = ()  # the tests that had started, and have no result
    build_error: str | None = None  # a compiler's first complaint

    @property
    def was_stopped(self) -> bool:
        """Before it could give a verdict. --fail-fast stops a round only after that."""
        return self.outcome is not Outcome.COMPLETED and self.verdict is Verdict.NONE


class DiskUse(NamedTuple):
    """One watched filesystem, over the whole run."""

    mount: str
    floor: int
    free_at_start: int
    lowest_free: int


class Usage(NamedTuple):
    """None is what was not measured."""

    peak_memory: int | None = None
    cpu_seconds: float | None = None
    disks: tuple[DiskUse, ...] = ()
    oom_kills: int | None = None  # rise of the cgroup's counter during the run
    log_bytes: int | None = None
    log_dropped: int | None = None


class Jvm(NamedTuple):
    """A JVM of the job, and its real heap."""

    pid: int
    name: str
    heap: int | None
    source: str  # "hsperfdata" or "arguments"
    asked: int | None = None  # the larger heap that it named, if jvm_mode clamp lowered it


class Source(NamedTuple):
    """What was checked out when the job started."""

    head: str | None
    dirty: bool
    fingerprint: str  # of the head and of every tracked file that differs from it
    changed_since_submission: bool | None = None
    changed_during_run: bool | None = None
    branch: str | None = None
    untracked: str | None = None  # a fingerprint of the untracked files; empty if there are none
    snapshot: bool = False
    tree: str | None = None  # git's id of a snapshot's files
    workspace: str | None = None  # where a snapshot was checked out
    untracked_changed: bool | None = None  # between submission and start


class FailureRate(NamedTuple):
    """How often a test failed over the rounds of --repeat, on each side of a comparison."""

    test: str
    failures: int
    runs: int
    base_failures: int
    base_runs: int


class Comparison(NamedTuple):
    """A run's tests beside those of a base. Each list holds test names."""

    base: str | None  # a commit
    new: tuple[str, ...] = ()
    also_on_base: tuple[str, ...] = ()
    fixed: tuple[str, ...] = ()
    not_run: tuple[str, ...] = ()
    base_name: str | None = None  # as it was typed, such as main
    rates: tuple[FailureRate, ...] = ()
    not_on_base: tuple[str, ...] = ()  # those of `new` that the base did not run
    differs: tuple[str, ...] = ()  # those of `also_on_base` that fail in another way there
    unfinished: int = 0  # tests that have no result here, any of which could be a new failure

    @property
    def is_nothing_new(self) -> bool:
        return not (self.new or self.differs or self.unfinished)


class Remote(NamedTuple):
    """Where a remote run went. None is what is not known yet, or does not apply."""

    target: str
    host: str | None = None
    run_id: str | None = None  # of the run on the far machine
    job_id: str | None = None  # Slurm's
    stop_confirmed: bool | None = None  # False if something of it may still be running there


class Record(NamedTuple):
    """The truth about one run: run.json."""

    schema: int
    id: str
    lane: str
    name: str | None
    command: tuple[str, ...]
    cwd: str
    state: State
    queued_at: str
    started_at: str | None = None
    finished_at: str | None = None
    outcome: Outcome | None = None
    reason: Reason | None = None
    verdict: Verdict = Verdict.NONE
    exit_code: int | None = None
    message: str | None = None
    job: JobExit = JobExit()
    pids: Pids = Pids()
    processes: Processes = Processes()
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
    usage: Usage = Usage()
    injected: dict[str, str] = {}  # noqa: RUF012 (never changed in place)
    jvms: tuple[Jvm, ...] = ()
    source: Source | None = None
    removed_caches: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    evidence: Evidence | None = None
    hung: tuple[HungTest, ...] = ()
    comparison: Comparison | None = None
    proof: Proof | None = None
    rerun_of: str | None = None
    batch: str | None = None
    job_signature: str | None = None  # equal for runs of the same job
    remote: Remote | None = None
    cut_off: tuple[str, ...] = ()
    continues: str | None = None
    shard: Shard | None = None
    parts: tuple[Part, ...] = ()  # if its tests are those of several rounds or runs
    triage: tuple[Cause, ...] | None = None
    test_changes: TestChanges | None = None
    can_continue: bool = False  # with `rerun --unfinished`

    def check(self) -> None:
        """Raises a ValueError for a record that guardrun cannot have written."""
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
