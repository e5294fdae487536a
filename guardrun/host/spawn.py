"""Starts processes: the job, exactly as its caller would have, and short-lived helpers."""

import errno
import os
import select
import shutil
import signal
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple, NoReturn

from guardrun.host import libc
from guardrun.host.caller import ProcessLimits
from guardrun.host.cgroup import JobCgroup
from guardrun.host.deadline import Deadline
from guardrun.host.identity import read_proc
from guardrun.host.reaper import Child, reaper
from guardrun.host.signals import CATCHABLE
from guardrun.host.tree import kill_helper

EXEC_SECONDS = 30
OOM_SCORE_STEP = 100  # as if the process had a tenth of all memory more
# A shell stands between a helper and this process, and reports on descriptor 3. The kernel tells no exit code
# to a program that ignores SIGCHLD, and a `cwd` on a hung mount must hang the shell and not its caller.
_RUN_AND_REPORT = """
[ -z "$1" ] || cd -P "$1" || { echo no-folder >&3; exit; }
shift
command -v "$1" >/dev/null || { echo no-tool >&3; exit; }
exec 4>&2 2>/dev/null
(exec "$@" 2>&4 3>&- 4>&-)
echo $? >&3
"""


class Launch(NamedTuple):
    command: Sequence[str]
    cwd: Path
    environment: Mapping[str, str]
    stdio: tuple[int, int, int]
    umask: int | None = None
    ignored_signals: frozenset[int] = frozenset()
    blocked_signals: frozenset[int] = frozenset()
    terminal: int | None = None  # this process's controlling terminal, whose foreground the job gets
    cgroup: JobCgroup | None = None
    limits: ProcessLimits | None = None
    cpus: Sequence[int] = ()  # none is all


class HelperResult(NamedTuple):
    """How a tool ended."""

    status: int | None  # as a shell gives it: the exit code, or 128 plus the signal
    output: bytes
    errors: str

    @property
    def succeeded(self) -> bool:
        return self.status == 0


def fork() -> int:
    with warnings.catch_warnings():
        # Python 3.12 warns of forks beside threads. These children take no lock that a thread could hold.
        warnings.simplefilter("ignore", DeprecationWarning)
        return os.fork()


def spawn(launch: Launch, record: Callable[[], object], *, counts_as_work: bool = True) -> Child:
    """Start a process, which `record` sees before it can exec. An OSError says why it could not."""
    gate, open_gate = os.pipe()
    failure, report_failure = os.pipe()

    def fork_child() -> int:
        # Until the child has reset them, a signal would run this process's handlers there.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, CATCHABLE)
        try:
            if (pid := fork()) == 0:
                os.close(open_gate)
                _become(launch, gate, report_failure)
            return pid
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    with open(failure, "rb", 0) as failures, open(open_gate, "wb", 0) as opener:
        try:
            child = reaper.start(fork_child, counts_as_work=counts_as_work)
        finally:
            os.close(gate)
            os.close(report_failure)
        record()
        with suppress(BrokenPipeError):
            opener.write(b"!")
        deadline = Deadline(EXEC_SECONDS, waiting_for=f"{launch.command[0]} to be executed")
        if not deadline.comes_in_time(partial(wait_readable, [failure])):
            raise deadline.overdue()
        if report := failures.read(65536):
            code, _, subject = report.partition(b" ")
            raise OSError(int(code), os.strerror(int(code)), os.fsdecode(subject))
    return child


def _become(launch: Launch, gate: int, report_failure: int) -> NoReturn:
    subject = launch.command[0]
    try:
        if launch.terminal is None:
            os.setsid()
        else:
            os.setpgid(0, 0)
            os.tcsetpgrp(launch.terminal, os.getpid())
        if os.read(gate, 1):  # nothing comes if the parent died before it had recorded this process
            if launch.cgroup:
                launch.cgroup.join()
            else:
                _come_before_watchers_in_oom()
            subject = str(launch.cwd)
            os.chdir(launch.cwd)
            subject = launch.command[0]
            _adopt_context(launch)
            _execute(launch.command, launch.environment)
    except (OSError, ValueError) as error:
        code = getattr(error, "errno", errno.ENOENT)  # the ValueError is for an empty command name
        os.write(report_failure, os.fsencode(f"{code} {subject}"))
    finally:
        os._exit(127)


def _come_before_watchers_in_oom() -> None:
    """The kernel kills the largest process, and in a job of many small ones that would be a watcher."""
    with suppress(OSError, ValueError):
        score = min(int(read_proc("self/oom_score_adj")) + OOM_SCORE_STEP, 1000)
        Path("/proc/self/oom_score_adj").write_bytes(b"%d" % score)


def _adopt_context(launch: Launch) -> None:
    for target, source in enumerate(launch.stdio):
        os.dup2(source, target)
    if launch.umask is not None:
        os.umask(launch.umask)
    for signum in CATCHABLE:
        signal.signal(signum, signal.SIG_IGN if signum in launch.ignored_signals else signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, launch.blocked_signals)
    if launch.cpus:
        os.sched_setaffinity(0, launch.cpus)
    if launch.limits:
        launch.limits.adopt()


def _execute(command: Sequence[str], environment: Mapping[str, str]) -> NoReturn:
    """As execvp(3) does, and Python's does not: a script without a #! line goes to sh."""
    name = command[0]
    refusal: OSError = FileNotFoundError(errno.ENOENT, "")
    folders = [""] if "/" in name else environment.get("PATH", os.defpath).split(":")
    for path in (os.path.join(folder, name) for folder in folders if name):
        try:
            os.execve(path, list(command), environment)
        except (FileNotFoundError, NotADirectoryError):
            pass
        except OSError as error:
            if error.errno == errno.ENOEXEC:
                os.execve("/bin/sh", ["/bin/sh", path, *command[1:]], environment)
            refusal = error
    raise refusal


def memory_file(content: bytes = b"") -> BinaryIO:
    """A file to read from its start, which needs no room on any disk."""
    file = open(libc.memfd_create("guardrun"), "r+b")  # noqa: SIM115
    file.write(content)
    file.seek(0)
    return file


def run_helper(
    command: Sequence[str],
    deadline: Deadline,
    environment: Mapping[str, str] | None = None,
    *,
    input: bytes = b"",
    cwd: Path | None = None,
) -> HelperResult:
    """Run a tool to its end, from any thread of any program. At the deadline it is killed with its children.

    A FileNotFoundError says that the tool is not on the environment's PATH, or that `cwd` cannot be entered.
    """
    with ExitStack() as stack:
        # Not pipes, which a grandchild could hold open.
        stdin, output, errors = (stack.enter_context(memory_file(content)) for content in (input, b"", b""))
        report, reporter = os.pipe()
        stack.callback(os.close, report)
        descriptors = (stdin.fileno(), output.fileno(), errors.fileno(), reporter)
        actions = [(os.POSIX_SPAWN_DUP2, source, target) for target, source in enumerate(descriptors)]
        shell = ["/bin/sh", "-c", _RUN_AND_REPORT, "guardrun-helper", os.path.abspath(cwd) if cwd else ""]
        try:
            child = reaper.start(lambda: posix_spawn([*shell, *command], environment, actions))
        finally:
            os.close(reporter)
        word = _wait_reported(child, report, deadline)
        if word in ("no-folder", "no-tool"):
            subject = str(cwd) if word == "no-folder" else command[0]
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), subject)
        status = int(word) if word else None
        output.seek(0)
        errors.seek(0)
        message = errors.read().decode(errors="replace").strip()
        return HelperResult(status, output.read(), message)


def _wait_reported(shell: Child, report: int, deadline: Deadline) -> str:
    """What the helper's shell said of it, or nothing if that shell was killed."""
    has_reported = False
    try:
        has_reported = deadline.comes_in_time(partial(wait_readable, [report]))
    finally:
        if not has_reported:
            kill_helper(shell)
        Deadline(1, waiting_for="a helper to exit").holds_in_time(lambda: reaper.poll(shell))
    if not has_reported:
        raise deadline.overdue()
    return os.read(report, 64).decode().strip()


def spawn_detached(command: Sequence[str], environment: Mapping[str, str], log: Path | None) -> Child:
    """Start a process in a session of its own, holding none of this one's descriptors."""
    actions: list[tuple[object, ...]] = [
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
        (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
        (os.POSIX_SPAWN_OPEN, 2, str(log or os.devnull), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600),
    ]
    actions += [(os.POSIX_SPAWN_CLOSE, descriptor) for descriptor in inherited_descriptors()]
    return reaper.start(lambda: posix_spawn(command, environment, actions))


def fork_detached(main: Callable[[], int], kept_descriptor: int) -> Child:
    """Like `spawn_detached`, but the child only calls `main`, and so needs no second start of Python."""

    def fork_child() -> int:
        if pid := fork():
            return pid
        status = 1
        try:
            os.setsid()
            let_go_of_descriptors(but=kept_descriptor)
            status = main()
        finally:
            os._exit(status)

    return reaper.start(fork_child)


def let_go_of_descriptors(*, but: int) -> None:
    """Each becomes /dev/null. A closed one would be reused, and then closed again by its old file object."""
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - {but, null}:
        os.dup2(null, descriptor, inheritable=descriptor <= 2)


def posix_spawn(
    command: Sequence[str], environment: Mapping[str, str] | None, actions: Sequence[tuple[object, ...]]
) -> int:
    """Start a process in a session of its own, with default signals. Call it through `reaper.start`."""
    variables = os.environ if environment is None else environment
    start = partial(os.posix_spawnp, file_actions=actions, setsigmask=(), setsigdef=CATCHABLE)
    try:
        return start(command[0], list(command), variables, setsid=True)
    except NotImplementedError:  # a Python that was built for an old libc, as conda-forge's is
        tool = shutil.which("setsid", path=os.defpath) or "setsid"
        return start(tool, ["setsid", *command], variables)


def inherited_descriptors() -> list[int]:
    """Those that the caller passed, beyond the standard three. guardrun's own close on exec."""
    inherited = []
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):  # the listing's own descriptor
            if descriptor > 2 and os.get_inheritable(descriptor):
                inherited.append(descriptor)
    return inherited


def wait_readable(descriptors: Sequence[int], seconds: float) -> set[int]:
    poller = select.poll()
    for descriptor in descriptors:
        poller.register(descriptor, select.POLLIN)
    return {descriptor for descriptor, _ in poller.poll(seconds * 1000)}
