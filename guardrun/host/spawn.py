"""Starts processes: the job, exactly as its caller would have, and short-lived helpers."""

import errno
import os
import select
import signal
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple, NoReturn

from guardrun.host.cgroup import JobCgroup
from guardrun.host.deadline import Deadline
from guardrun.host.identity import read_process, send
from guardrun.host.reaper import Child, reaper
from guardrun.host.signals import CATCHABLE

EXEC_SECONDS = 30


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


class HelperResult(NamedTuple):
    succeeded: bool
    output: bytes
    errors: str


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
        if not wait_readable([failure], deadline.left):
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


def _adopt_context(launch: Launch) -> None:
    for target, source in enumerate(launch.stdio):
        os.dup2(source, target)
    if launch.umask is not None:
        os.umask(launch.umask)
    for signum in CATCHABLE:
        signal.signal(signum, signal.SIG_IGN if signum in launch.ignored_signals else signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, launch.blocked_signals)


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


def run_helper(
    command: Sequence[str], deadline: Deadline, environment: Mapping[str, str] | None = None
) -> HelperResult:
    """Run a tool to its end. Its output goes to memory files: a pipe could be held open by a grandchild."""
    with ExitStack() as stack:
        output, errors = (stack.enter_context(open(os.memfd_create("helper"), "rb")) for _ in range(2))
        actions = [
            (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
            (os.POSIX_SPAWN_DUP2, output.fileno(), 1),
            (os.POSIX_SPAWN_DUP2, errors.fileno(), 2),
        ]
        child = reaper.start(lambda: _posix_spawn(command, environment, actions))
        process = read_process(child.pid)
        # Not yet reaped after the reading, so the reading was of the child, and not of a PID's next owner.
        identity = process.identity if process and reaper.poll(child) is None else None
        if not deadline.holds_in_time(lambda: reaper.poll(child)):
            if identity:
                send(identity, signal.SIGKILL)
            Deadline(1, waiting_for="a killed helper").holds_in_time(lambda: reaper.poll(child))
            raise deadline.overdue()
        output.seek(0)
        errors.seek(0)
        succeeded = child.exit is not None and child.exit.status == 0
        return HelperResult(succeeded, output.read(), errors.read().decode(errors="replace").strip())


def spawn_detached(command: Sequence[str], environment: Mapping[str, str], log: Path | None) -> Child:
    """Start a process in a session of its own, holding none of this one's descriptors."""
    actions: list[tuple[object, ...]] = [
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
        (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
        (os.POSIX_SPAWN_OPEN, 2, str(log or os.devnull), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600),
    ]
    actions += [(os.POSIX_SPAWN_CLOSE, descriptor) for descriptor in inherited_descriptors()]
    return reaper.start(lambda: _posix_spawn(command, environment, actions))


def _posix_spawn(
    command: Sequence[str], environment: Mapping[str, str] | None, actions: Sequence[tuple[object, ...]]
) -> int:
    return os.posix_spawnp(
        command[0],
        list(command),
        os.environ if environment is None else environment,
        file_actions=actions,
        setsid=True,
        setsigmask=(),
        setsigdef=CATCHABLE,
    )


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
