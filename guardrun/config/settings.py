"""Every setting, declared once. Flags, variable names, validation and the reference derive from this."""

from pathlib import Path
from typing import Any, NamedTuple

from guardrun.config import kinds
from guardrun.config.kinds import BOOLEAN, COMMAND, DEADLINE, GLOB, PATH, Kind, optional, several
from guardrun.config.units import GIB, HOUR, KIB, MIB, MINUTE
from guardrun.errors import suggestion

IDLE_SHARE = 0.05  # of one core, for `stall`; a Gradle whose test hangs uses about 2%

RUN, QUEUE, DISK, TIME, MEMORY, JVM, SOURCE, FILES, RESULTS, HISTORY, AGENTS, REMOTE = GROUPS = (
    "lane and lock",
    "queue",
    "disk",
    "time",
    "memory",
    "JVM",
    "source",
    "before the job",
    "results",
    "history",
    "agents",
    "remote runs",
)
FIRST_SETTINGS = ("report", "timeout", "disk_floor", "memory", "jvm_heap", "caches")  # what a newcomer needs
AUTO = "auto"  # in `report`: the usual places
VARIABLE_PREFIX = "GUARDRUN_"
SUBMITTED_QUEUE_TIMEOUT = 24 * HOUR
LIGHT_CEILINGS = {"jvm_heap": 384 * MIB, "memory": GIB, "memory_reserve": 0, "timeout": 10 * MINUTE}
USUAL_TEST_PATHS = (
    "**/test/**",
    "**/tests/**",
    "**/src/*Test/**",
    "**/src/testFixtures/**",
    "**/src/it/**",
    "**/test_*.py",
    "**/*_test.py",
    "**/conftest.py",
    "**/__tests__/**",
    "**/*.test.*",
    "**/*.spec.*",
    "**/*_test.go",
    "**/testdata/**",
)


class Declaration(NamedTuple):
    """All that is known of one setting but its name and its type."""

    default: Any
    kind: Kind
    group: str
    meaning: str
    derived: str = ""  # how the default is found, if it is not a constant
    personal: bool = False  # a checkout's file, which may be a stranger's, cannot set it
    inherited: bool = False  # a nested run takes it from the run around it

    @property
    def shown_default(self) -> str:
        return self.derived or self.kind.show(self.default)

    @property
    def help(self) -> str:
        return f"{self.meaning} (default: {self.shown_default})"


_declarations: list[Declaration] = []


def setting(default: Any, kind: Kind, group: str, meaning: str, **traits: Any) -> Any:
    _declarations.append(Declaration(default, kind, group, meaning, **traits))
    return default


# fmt: off
class Settings(NamedTuple):
    """The value of every setting for one run. Sizes are in bytes, and durations in seconds."""

    lane: str = setting(
        "default", kinds.LANE, RUN, "the name of the person, agent or checkout that owns the run",
        derived="a git checkout's name and a hash of its path, else default", inherited=True)
    state_dir: Path = setting(
        Path(), PATH, RUN, "keep records, logs and the queue in this directory",
        derived="$XDG_STATE_HOME/guardrun", personal=True)
    lock_file: Path = setting(
        Path("/tmp/guardrun-heavy.lock"), PATH, RUN,
        "the file that heavy jobs lock in turn; flock(1) and other accounts can share it")
    lock: bool = setting(
        True, BOOLEAN, RUN, "wait for the heavy lock; a run without it keeps every other guard")
    light: bool = setting(
        False, BOOLEAN, RUN, "run a small, quick command: no lock, no disk floor, and low limits")

    slots: int = setting(
        0, kinds.count(0, 4096), QUEUE,
        "take this many of slot_capacity and run beside the heavy job, without its lock", inherited=True)
    slot_capacity: int = setting(
        2, kinds.count(1, 4096), QUEUE, "how many slots the runs of one state directory share",
        derived="the number of cores, and at least 2", personal=True)
    priority: str = setting(
        "normal", kinds.choice("low", "normal", "high"), QUEUE,
        "start before waiting runs of a lower priority; a running job is never stopped")
    patience: float = setting(
        HOUR, DEADLINE, QUEUE,
        "let one run through that has waited this long, whatever its priority", personal=True)

    disk_floor: int = setting(
        10 * GIB, kinds.size(), DISK,
        "refuse, hold back or stop a run when less disk space than this is free", inherited=True)
    disk_need: int = setting(
        0, kinds.size(), DISK, "start only when this much is free above disk_floor")
    disk_margin: int = setting(
        5 * GIB, kinds.size(), DISK,
        "warn this far above disk_floor; after a disk stop, submitted runs wait until that is free",
        inherited=True)
    inode_floor: int = setting(
        1000, kinds.count(0), DISK, "refuse, hold back or stop a run when fewer inodes than this are free",
        inherited=True)
    watch: tuple[Path, ...] = setting(
        (), several(PATH), DISK, "hold this directory's filesystem to disk_floor too")

    queue_timeout: float = setting(
        3 * HOUR, DEADLINE, TIME, "give up if the job has not started after this long",
        derived="3h, or 24h when submitted", inherited=True)
    timeout: float = setting(
        2 * HOUR, DEADLINE, TIME, "stop the job after this long, counting all its rounds", inherited=True)
    round_timeout: float | None = setting(
        None, optional(DEADLINE), TIME, "stop one round of --repeat or --prove after this long",
        inherited=True)
    test_timeout: float | None = setting(
        None, optional(DEADLINE), TIME, "stop the job when one test has run for this long", inherited=True)
    stall: float | None = setting(
        15 * MINUTE, optional(DEADLINE), TIME,
        f"stop a job that prints nothing and uses under {IDLE_SHARE:.0%} of a core for this long",
        inherited=True)
    stall_ignore: str | None = setting(
        "Control socket idle", optional(kinds.PATTERN), TIME,
        "do not count lines that match this as output", inherited=True)
    silence: float | None = setting(
        None, optional(DEADLINE), TIME, "stop a job that prints nothing for this long, however busy it is",
        inherited=True)
    stop_signal: str = setting(
        "TERM", kinds.SIGNAL, TIME, "ask the job's processes to stop with this signal", inherited=True)
    grace: float = setting(
        10.0, DEADLINE, TIME, "wait this long after stop_signal before sending KILL", inherited=True)

    memory: int = setting(
        0, kinds.size(MIB), MEMORY, "stop the job when its processes together use more memory than this",
        derived="half of the enclosing cgroup's limit, or of the host", inherited=True)
    memory_reserve: int = setting(
        GIB, kinds.size(), MEMORY, "start only when this much memory is free, and reserve it for the run",
        derived="1 GiB, or memory if less")
    memory_floor: int = setting(
        256 * MIB, kinds.size(), MEMORY,
        "stop a run when less memory than this is free in the enclosing cgroup or on the host")
    lane_memory: int | None = setting(
        None, optional(kinds.size(MIB)), MEMORY, "limit the memory that all of a lane's runs use together")
    cgroup: str = setting(
        "auto", kinds.choice("auto", "require", "off"), MEMORY,
        "have the kernel enforce memory limits, which takes a systemd user manager")
    cgroup_path: Path | None = setting(
        None, optional(PATH), MEMORY, "read the enclosing cgroup's limit and usage from this directory",
        derived="found from /proc")
    cpus: int | None = setting(
        None, optional(kinds.count(1, 4096)), MEMORY, "let the job use only this many CPUs")

    jvm_heap: int = setting(
        768 * MIB, kinds.size(8 * MIB), JVM, "give this heap to a JVM that asks for none", inherited=True)
    jvm_max_heap: int = setting(
        2 * GIB, kinds.size(8 * MIB), JVM, "stop the run if a JVM has a larger heap than this",
        derived="2 GiB, or jvm_heap if more", inherited=True)
    jvm_mode: str = setting(
        "default", kinds.choice("default", "clamp", "force", "observe"), JVM,
        "clamp lowers a larger heap to jvm_max_heap; force gives every JVM jvm_heap; observe only records",
        inherited=True)
    jvm_cpus: int | None = setting(
        None, optional(kinds.count(1, 4096)), JVM, "make each JVM see this many processors", inherited=True)
    jvm_serial_gc: bool = setting(
        False, BOOLEAN, JVM, "make every JVM use the serial collector", inherited=True)
    isolate_daemons: bool = setting(
        True, BOOLEAN, JVM, "keep Gradle, Kotlin, mvnd and sbt 1 from using a daemon outside the run",
        inherited=True)
    keep_daemon: float | None = setting(
        None, optional(DEADLINE), JVM, "keep a run's Gradle daemon warm for this long, for the next run")

    snapshot: bool = setting(
        False, BOOLEAN, SOURCE, "test a copy of the checkout as it is now, so that you can go on editing")
    allow_changes: bool = setting(
        False, BOOLEAN, SOURCE, "keep the verdict of a test run whose source changes under it")
    may_change: tuple[str, ...] = setting(
        (), several(GLOB), SOURCE, "files whose changes cost no verdict, as patterns like those of report")
    snapshot_link: tuple[str, ...] = setting(
        (), several(kinds.RELATIVE_PATH), SOURCE,
        "share this ignored path between the checkout and a snapshot's workspace")
    test_paths: tuple[str, ...] = setting(
        USUAL_TEST_PATHS, several(GLOB), SOURCE, "the files that are tests, which --fail-first keeps",
        derived="the usual test folders and file names")
    select: tuple[str, ...] = setting(
        (), several(kinds.TEXT._replace(metavar="ARGUMENT")), SOURCE,
        "the arguments that rerun --failed adds for each test, with {test}, {class} and {method}",
        derived="built in for the tools that guardrun knows")

    caches: tuple[Path, ...] = setting(
        (), several(PATH), FILES, "a directory of this lane's that clean and --fresh may delete")
    private_tmp: bool = setting(
        False, BOOLEAN, FILES, "give the run a temp directory of its own, removed afterwards")
    preflight: tuple[str, ...] | None = setting(
        None, optional(COMMAND), FILES,
        "run this command first, and start the job only if it passes within a minute")

    report: tuple[str, ...] = setting(
        (), several(GLOB), RESULTS,
        "judge the run by these JUnit or kompile XML files; auto finds them, and !GLOB leaves some out")
    probes: bool = setting(
        True, BOOLEAN, RESULTS, "add a listener to the job's test tools, to know each test as it happens",
        inherited=True)
    fail_fast: bool = setting(
        False, BOOLEAN, RESULTS, "stop the job as soon as a test fails")
    artifact: tuple[str, ...] = setting(
        (), several(GLOB), RESULTS, "keep a copy of these files with the run")
    expect_tests: int = setting(
        1, kinds.count(0), RESULTS, "give no pass unless this many tests are known to have run")
    repeated_rows: str = setting(
        "auto", kinds.choice("auto", "retries", "tests"), RESULTS,
        "what a report's rows with one name are; auto goes by the tool that wrote it")
    fail_on_flaky: bool = setting(
        False, BOOLEAN, RESULTS, "count a test that passed only on a retry as failed")
    exact_head: bool = setting(
        False, BOOLEAN, RESULTS,
        "refuse uncommitted changes or a moved HEAD, and give no verdict if the source changes")

    log_limit: int = setting(
        64 * MIB, kinds.size(KIB), HISTORY, "cut a run's log to this size, keeping its start and its end")
    keep_days: int = setting(
        30, kinds.count(0), HISTORY, "delete a finished run after this many days", personal=True)
    keep_size: int = setting(
        GIB, kinds.size(), HISTORY, "delete the oldest finished runs when together they take more than this",
        personal=True)
    on_finish: tuple[str, ...] | None = setting(
        None, optional(COMMAND), HISTORY,
        "run this command, for up to 30 s, with each finished run's record on stdin",
        personal=True)

    guarded_commands: tuple[str, ...] = setting(
        (), several(kinds.TEXT._replace(metavar="COMMAND")), AGENTS,
        "the commands that an agent's hook allows only under guardrun",
        derived="scripts/test.bash, and Maven's and Gradle's test goals")

    on: str = setting(
        "local", kinds.TARGET, REMOTE,
        "run a snapshot there: ssh://HOST, slurm:///PARTITION or slurm://LOGIN/PARTITION", personal=True)
    ssh_command: tuple[str, ...] = setting(
        ("ssh",), kinds.PROGRAM, REMOTE, "the ssh client and its options", personal=True)
    remote_command: tuple[str, ...] = setting(
        ("guardrun",), kinds.PROGRAM, REMOTE, "how guardrun is started on the far machine", personal=True)
    remote_env: tuple[str, ...] = setting(
        (), several(kinds.VARIABLE), REMOTE, "send this variable to the far job; no other travels",
        personal=True)
    slurm_spool: str | None = setting(
        None, optional(kinds.FAR_PATH), REMOTE, "a directory that the login host and the nodes share",
        personal=True)
    slurm_args: tuple[str, ...] = setting(
        (), several(kinds.TEXT._replace(metavar="ARGUMENT")), REMOTE, "give sbatch this argument too",
        personal=True)
    reconnect_timeout: float = setting(
        10 * MINUTE, DEADLINE, REMOTE, "give a remote run up as lost after this long without contact")
# fmt: on


DECLARED = dict(zip(Settings._fields, _declarations, strict=True))


def flag_for(name: str) -> str:
    return "--" + name.replace("_", "-")


def variable_for(name: str) -> str:
    return VARIABLE_PREFIX + name.upper()


def no_such_setting(place: str, name: str, valid: list[str]) -> str:
    hint = suggestion(name[:80], valid) or " `guardrun config` lists the settings."
    return f"{place}: there is no setting {name!r:.80}.{hint}"
