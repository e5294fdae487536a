"""The record of a run and its vocabulary. Field names here are the JSON that users' scripts read."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime
from enum import IntEnum, StrEnum
from typing import Any, Generic, NamedTuple, TypeVar, cast

from guardrun.codec import JobText
from guardrun.words import counted

SCHEMA = 1

T = TypeVar("T")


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


Member = TypeVar("Member", bound=StrEnum)


def _member_or_new(kind: type[Member], text: str) -> Member:
    try:
        return kind(text)
    except ValueError:
        if not isinstance(text, str) or not text.isidentifier():
            raise
    unknown = str.__new__(kind, text)
    unknown._name_, unknown._value_ = text.upper(), text
    return unknown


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
        return _member_or_new(cls, text)

    @property
    def is_hang(self) -> bool:
        return self in (Reason.TIMEOUT, Reason.STALLED)

    @property
    def is_of_the_tests(self) -> bool:
        """Whether the next round may well go otherwise."""
        return self.is_hang or self is Reason.FIRST_FAILURE


class Belief(IntEnum):
    """Which of a round's test results can be believed. Of two, the lower holds."""

    NONE = 0
    PASSES = 1
    ALL = 2


class DoubtKind(StrEnum):
    SOURCE_CHANGED = "source_changed"
    SOURCE_UNKNOWN = "source_unknown"
    OTHER_CHECKOUT = "other_checkout"
    MISSING_INPUT = "missing_input"
    NO_TESTS = "no_tests"
    UNFINISHED = "unfinished"
    HIDDEN_FAILURE = "hidden_failure"
    BAD_EVIDENCE = "bad_evidence"
    CACHED = "cached"
    GUARDRUN = "guardrun"
    MACHINE = "machine"
    PART = "part"
    NOT_PROVED = "not_proved"

    @classmethod
    def decode(cls, text: str) -> "DoubtKind":
        """A kind that a later release has added is kept as it was written, and is taken for the worst."""
        return _member_or_new(cls, text)

    def costs(self, verdict: Verdict) -> bool:
        return verdict in _WEIGHTS.get(self, _WORST)[0]

    @property
    def belief(self) -> Belief:
        return _WEIGHTS.get(self, _WORST)[1]

    @property
    def is_about_the_source(self) -> bool:
        return _WEIGHTS.get(self, _WORST) == _WORST


_A_PASS, _A_FAILURE, _EITHER = (Verdict.PASS,), (Verdict.FAIL,), (Verdict.PASS, Verdict.FAIL)
_WORST = _EITHER, Belief.NONE
# fmt: off
_WEIGHTS: dict[DoubtKind, tuple[tuple[Verdict, ...], Belief]] = {
    #                          It costs    What is believed
    DoubtKind.SOURCE_CHANGED: (_EITHER,    Belief.NONE),
    DoubtKind.SOURCE_UNKNOWN: (_EITHER,    Belief.NONE),
    DoubtKind.OTHER_CHECKOUT: (_EITHER,    Belief.NONE),
    DoubtKind.MISSING_INPUT:  (_A_FAILURE, Belief.PASSES),
    DoubtKind.NO_TESTS:       (_EITHER,    Belief.ALL),
    DoubtKind.UNFINISHED:     (_A_PASS,    Belief.ALL),
    DoubtKind.HIDDEN_FAILURE: (_A_PASS,    Belief.ALL),
    DoubtKind.BAD_EVIDENCE:   (_A_PASS,    Belief.NONE),
    DoubtKind.CACHED:         (_A_PASS,    Belief.NONE),
    DoubtKind.GUARDRUN:       (_A_FAILURE, Belief.PASSES),
    DoubtKind.MACHINE:        (_A_FAILURE, Belief.PASSES),
    DoubtKind.PART:           (_A_FAILURE, Belief.ALL),
    DoubtKind.NOT_PROVED:     (_A_PASS,    Belief.ALL),
}
# fmt: on


class Doubt(NamedTuple):
    """A reason not to take a round at its word. Cause and remedy are sentences without their full stops."""

    kind: DoubtKind
    cause: JobText
    remedy: JobText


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
    doubt: DoubtKind | None = None  # for a run that is not started, since it could have no verdict
    is_on_purpose: bool = False  # a person has cancelled the run

    def ending(self, *, started: bool) -> "Ending":
        outcome, word = (Outcome.INTERRUPTED, "Stopped") if started else (Outcome.NOT_STARTED, "Not started")
        return Ending(
            outcome,
            Verdict.NONE,
            self.exit_code,
            f"{word}: {self.cause}." + (f" {self.remedy}." if self.remedy else ""),
            self.reason,
            doubts=(Doubt(self.doubt, self.cause, self.remedy),) if self.doubt else (),
            cancelled_on_purpose=self.is_on_purpose,
        )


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
    name: JobText


class Processes(NamedTuple):
    """What became of the job's tree."""

    recorded: int = 0
    reaped: int = 0  # alive when a stop began, and ended by it
    remaining: tuple[ProcessName, ...] = ()
    proven_empty: bool = False
    left_behind: tuple[ProcessName, ...] = ()  # outlived a job that ended by itself; the first few


STATUS_WORDS = {
    "flaky": "flaky",
    "failed": "failed",
    "errored": "errored",
    "preparation_failed": "failed in preparation",
    "build_failures": "failed to build",
    "skipped": "skipped",
    "filtered": "filtered out",
    "unfinished": "without a result",
}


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

    def in_words(self) -> str:
        others = (
            f"{count:,} {words}" for name, words in STATUS_WORDS.items() if (count := getattr(self, name))
        )
        parts = [f"{self.passed:,} passed", *others]
        if self.extra_attempts:
            parts.append(counted(self.extra_attempts, "extra attempt"))
        return ", ".join(parts) + (" (partial)" if self.partial else "")


def failures_in(tests: Tests | None) -> int:
    return tests.failed + tests.errored + tests.preparation_failed + tests.build_failures if tests else 0


class Failure(NamedTuple):
    """A test that failed or was flaky, and the first line of why."""

    test: JobText
    status: str  # the count in `Tests` that it belongs to
    message: JobText
    type: JobText | None = None  # of the exception
    cause: JobText | None = None  # the innermost exception
    where: JobText | None = None  # the first frame in the project's own code, as File.java:7
    part: str | None = None  # in a suite of several parts, where it ran


def lists_every_failure(tests: Tests | None, failures: Sequence[Failure]) -> bool:
    return tests is None or len(failures) >= failures_in(tests) + tests.flaky


class HungTest(NamedTuple):
    """A test that was running when the job was stopped for a hang."""

    test: JobText
    where: JobText | None = None


class RunningTest(NamedTuple):
    test: JobText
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
    red: tuple[JobText, ...]
    proved: bool
    assertion: JobText = ""  # the message of the first test that went red
    remark: JobText = ""  # why it is not proved
    survived: bool = False  # the job passed in all of its rounds

    @property
    def result(self) -> str:
        return "proved" if self.proved else "survived" if self.survived else "not proved"


class Proof(NamedTuple):
    """What --prove or --fail-first showed."""

    red: tuple[JobText, ...] = ()  # the tests that a mutant broke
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

    test: JobText
    kind: CauseKind = CauseKind.UNKNOWN
    failures: int = 0  # alone
    runs: int = 0
    polluters: tuple[JobText, ...] = ()
    commit: str | None = None
    candidates: tuple[str, ...] = ()
    like: JobText | None = None  # the test that was examined in its place
    run: str | None = None  # in the record of a batch of shards, the one that examined it


class Part(NamedTuple):
    """The share of a suite's results that one round gave."""

    run: str | None  # None for the run whose record this is
    round: int
    tests: Tests


class Shard(NamedTuple):
    number: int  # from 1
    of: int
    batch: str = ""


class Runner(NamedTuple):
    """A test runner that guardrun has seen in a job, or has expected there."""

    name: JobText
    heard: bool
    selects: bool = False
    why: JobText | None = None  # it was not heard


class Ending(NamedTuple):
    """How a round or a whole run ended. `results.judge` gives it its verdict."""

    outcome: Outcome
    verdict: Verdict
    exit_code: int
    message: JobText
    reason: Reason | None = None
    doubts: tuple[Doubt, ...] | None = ()  # None in the runs of releases that kept none
    job: JobExit = JobExit()
    tests: Tests | None = None
    failures: tuple[Failure, ...] = ()  # the first few
    evidence: Evidence | None = None
    hung: tuple[HungTest, ...] = ()
    cut_off: tuple[JobText, ...] = ()  # the tests that had started, and have no result
    runners: tuple[Runner, ...] | None = None
    cancelled_on_purpose: bool = False  # with Ctrl-C or `guardrun cancel`, and not by a shutdown

    @property
    def was_stopped(self) -> bool:
        """Whether a stop came before it could give a verdict. That of --fail-fast comes after."""
        return self.outcome is not Outcome.COMPLETED and self.verdict is Verdict.NONE

    @property
    def belief(self) -> Belief:
        return min((doubt.kind.belief for doubt in self.doubts or ()), default=Belief.ALL)


class _FieldOf(Generic[T]):
    """Reads a field of a part as the whole's own, which is how the JSON has it."""

    def __init__(self, part: str) -> None:
        self._part = part

    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __get__(self, whole: object, _: object) -> T:
        part = getattr(whole, self._part, None)
        return cast(T, _NOT_ENDED.get(self._name) if part is None else getattr(part, self._name))


_NOT_ENDED: dict[str, Any] = {
    **dict.fromkeys(Ending._fields),
    **Ending._field_defaults,
    "verdict": Verdict.NONE,
}


class _HasEnding:
    """For a round and a record. In their JSON, the fields of `FLAT_PARTS` stand beside their own."""

    __slots__ = ()
    FLAT_PARTS: dict[str, dict[str, Any]] = {"ending": _NOT_ENDED}  # noqa: RUF012 (with what stands for None)

    outcome = _FieldOf[Outcome | None]("ending")
    verdict = _FieldOf[Verdict]("ending")
    exit_code = _FieldOf[int | None]("ending")
    message = _FieldOf[str | None]("ending")
    reason = _FieldOf[Reason | None]("ending")
    doubts = _FieldOf[tuple[Doubt, ...] | None]("ending")
    job = _FieldOf[JobExit]("ending")
    tests = _FieldOf[Tests | None]("ending")
    failures = _FieldOf[tuple[Failure, ...]]("ending")
    evidence = _FieldOf[Evidence | None]("ending")
    hung = _FieldOf[tuple[HungTest, ...]]("ending")
    cut_off = _FieldOf[tuple[str, ...]]("ending")
    runners = _FieldOf[tuple[Runner, ...] | None]("ending")
    cancelled_on_purpose = _FieldOf[bool]("ending")


class _Round(NamedTuple):
    ending: Ending
    number: int = 0
    role: Role = Role.OWN
    on_base: bool = False  # its role is BASE
    proof: Proof | None = None  # for a mutant's round
    build_error: JobText | None = None  # a compiler's first complaint
    matched_line: JobText | None = None  # the line of its output that a proof's --expect-message matches
    cold: bool = False  # its workspace had no build output


class Round(_Round, _HasEnding):
    """One start of the job, and how that ended."""

    __slots__ = ()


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
    cpu_wait_seconds: float | None = None  # for which its threads were ready to run, and had no CPU


class Jvm(NamedTuple):
    """A JVM of the job, and its real heap."""

    pid: int
    name: JobText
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
    left_out: tuple[str, ...] | None = None  # the first ignored paths of the checkout that a workspace lacks

    @property
    def key(self) -> tuple[str, str | None]:
        """Equal for the same source: the same files on the same head, in a checkout or in a snapshot."""
        return self.fingerprint, self.untracked


class FailureRate(NamedTuple):
    """How often a test failed over the rounds of --repeat, on each side of a comparison."""

    test: JobText
    failures: int
    runs: int
    base_failures: int
    base_runs: int


class Comparison(NamedTuple):
    """A run's tests beside those of a base. Each list holds test names."""

    base: str | None  # a commit
    new: tuple[JobText, ...] = ()
    also_on_base: tuple[JobText, ...] = ()
    fixed: tuple[JobText, ...] = ()
    not_run: tuple[JobText, ...] = ()
    base_name: str | None = None  # as it was typed, such as main
    rates: tuple[FailureRate, ...] = ()
    not_on_base: tuple[JobText, ...] = ()  # those of `new` that the base did not run
    differs: tuple[JobText, ...] = ()  # those of `also_on_base` that fail in another way there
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


class Findings(NamedTuple):
    """What a run's experiment has found, beside its ending."""

    comparison: Comparison | None = None
    proof: Proof | None = None
    triage: tuple[Cause, ...] | None = None
    test_changes: TestChanges | None = None
    parts: tuple[Part, ...] = ()  # if its tests are those of several rounds or runs
    can_continue: bool = False  # with `rerun --unfinished`


class _Record(NamedTuple):
    schema: int
    id: str
    lane: str
    name: str | None
    command: tuple[JobText, ...]
    cwd: str
    state: State
    queued_at: str
    started_at: str | None = None
    finished_at: str | None = None
    ending: Ending | None = None
    rounds: tuple[Round, ...] | None = None
    findings: Findings = Findings()
    pids: Pids = Pids()
    processes: Processes = Processes()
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
    notes: tuple[JobText, ...] = ()
    rerun_of: str | None = None
    batch: str | None = None
    job_signature: str | None = None  # equal for runs of the same job
    remote: Remote | None = None
    continues: str | None = None
    shard: Shard | None = None


class Record(_Record, _HasEnding):
    """The truth about one run: run.json."""

    __slots__ = ()
    FLAT_PARTS = {"ending": _NOT_ENDED, "findings": {}}  # noqa: RUF012

    comparison = _FieldOf[Comparison | None]("findings")
    proof = _FieldOf[Proof | None]("findings")
    triage = _FieldOf[tuple[Cause, ...] | None]("findings")
    test_changes = _FieldOf[TestChanges | None]("findings")
    parts = _FieldOf[tuple[Part, ...]]("findings")
    can_continue = _FieldOf[bool]("findings")

    def check(self) -> None:
        """Raises a ValueError for a record that guardrun cannot have written."""
        for moment in (self.queued_at, self.started_at, self.finished_at):
            if moment is not None:
                epoch(moment)
        if self.state is State.FINISHED and None in (self.ending, self.finished_at):
            raise ValueError("a finished run without an ending")


def timestamp(seconds: float | None = None) -> str:
    moment = datetime.fromtimestamp(time.time() if seconds is None else seconds, UTC)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def epoch(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()
