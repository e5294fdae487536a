"""One command from its start to an empty tree: a round of the job, or the preflight."""

import asyncio
import os
import re
import signal
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from guardrun.errors import explain
from guardrun.executor.local.dumps import DUMP_SECONDS, save_dump
from guardrun.executor.local.monitor import Monitor
from guardrun.executor.local.stop import Stop, stop_signal, tally
from guardrun.executor.local.supervision import Supervision
from guardrun.guards import disk
from guardrun.host.deadline import Deadline, Overdue
from guardrun.host.disk import PROBE_SECONDS
from guardrun.host.loop import off_loop, off_loop_unless
from guardrun.host.reaper import Child, reaper
from guardrun.host.signals import CANCELLING
from guardrun.host.spawn import EXEC_SECONDS, Launch, spawn
from guardrun.host.threads import threads
from guardrun.model import Breach, Exit, JobExit, MachineTrouble, Reason
from guardrun.store.nesting import take_inner_stop

CANCEL_RACE_SECONDS = 0.1
LOG_SECONDS = 30
SPARE_THREADS = 4  # enough to judge and finish the run, if no other can be started from now on
# It ends with its parent, so that it cannot burn a core until somebody recovers the run.
_SPINNER = ("/bin/sh", "-c", 'while [ -d "/proc/$PPID" ]; do :; done', "guardrun-spinner")


class Execution:
    """One command of a turn. Its methods are called in order: start, wait, journal the ending, stop."""

    def __init__(self, supervision: Supervision, monitor: Monitor, cwd: Path) -> None:
        self._cwd = cwd
        self._supervision, self._monitor, self._claimed = supervision, monitor, supervision.claimed
        self._spinners: list[Child] = []
        self.child: Child | None = None

    async def start(
        self, command: Sequence[str], environment: Mapping[str, str], *, is_round: bool
    ) -> Breach | None:
        supervision, request, caller = self._supervision, self._claimed.request, self._supervision.caller
        stdin, stdout, stderr = supervision.output.stdio
        terminal = supervision.output.terminal
        with open(os.devnull) as null:
            launch = Launch(
                command,
                self._cwd,
                environment,
                # A preflight must neither eat the job's input nor add to its output.
                stdio=(stdin, stdout, stderr) if is_round else (null.fileno(), stderr, stderr),
                umask=request.umask,
                ignored_signals=caller.ignored_signals,
                blocked_signals=caller.blocked_signals,
                terminal=terminal.slave if terminal else None,
                cgroup=supervision.job_cgroup,
                limits=request.submission and request.submission.limits,
                cpus=self._claimed.journal.cpus,
            )
            spinner = Launch(_SPINNER, Path("/"), {}, (null.fileno(),) * 3)
            try:
                threads.reserve(SPARE_THREADS)
                if is_round:
                    for _ in range(request.spinners):
                        self._spinners.append(await self._spawn(spinner, counts_as_work=False))
                self._monitor.spinners = {child.pid for child in self._spinners}
                self.child = supervision.job = await self._spawn(launch, counts_as_work=True)
            except (OSError, Overdue) as error:
                return _start_failure(error, self._cwd)
        self._monitor.begin(is_round=is_round)
        return None

    async def _spawn(self, launch: Launch, *, counts_as_work: bool) -> Child:
        deadline = Deadline(EXEC_SECONDS + 10, waiting_for=f"{launch.command[0]} to start")
        start = partial(spawn, launch, self._supervision.tree.walk, counts_as_work=counts_as_work)
        return await off_loop(deadline, start)

    async def wait_ended(self, seconds: float) -> JobExit | None:
        """Until the command exits, the run has a breach, or the time is up."""
        deadline = Deadline(seconds, waiting_for="the job")
        while self.child and not reaper.poll(self.child) and not self._supervision.breach and deadline.left:
            await self._supervision.wakeup.pause(deadline.left)
        self._monitor.end_time_limits()
        return self.child.exit if self.child else None

    async def journal_ending(self) -> None:
        """Write down which came first, the job's exit or a reason to stop, before anything else is done."""
        supervision, claimed = self._supervision, self._claimed
        job = self.child.exit if self.child else None
        breach = supervision.breach
        if job and not breach:
            if job.status == Exit.KILLED:
                breach = self._monitor.memory.explain_kill()
            elif job.status and job.status - Exit.SIGNALLED in CANCELLING:
                # A shutdown or an outer run signals the job and guardrun alike, perhaps the job first.
                await asyncio.sleep(CANCEL_RACE_SECONDS)
                breach = supervision.breach
        inner_stop = job and take_inner_stop(claimed.run, job)
        breach = breach or inner_stop
        claimed.round_is_over(job or JobExit(), breach)
        if job and job.status and not breach:
            breach = await self._look_for_other_causes()
        if breach:
            claimed.stop_begins()
            claimed.events.note("stopping", reason=breach.reason, cause=breach.cause)
            claimed.live.publish_stopping()

    async def _look_for_other_causes(self) -> Breach | None:
        """A job that fills the disk between two samples fails by itself, and that is no verdict."""
        deadline = Deadline(PROBE_SECONDS, waiting_for="the disks")
        try:
            breach = await off_loop(deadline, self._monitor.disk.sample)
            if not breach and (trouble := await off_loop(deadline, self._machine_trouble)):
                self._claimed.failed_amid(trouble)
        except (Overdue, OSError) as error:
            breach = disk.unreadable(explain(error))
        if breach:
            self._claimed.stopped_by(breach)
        return breach

    def _machine_trouble(self) -> MachineTrouble | None:
        if not (cwd := self._cwd).is_dir():
            cause = f"its working directory, {cwd}, was deleted while it ran"
            return MachineTrouble(cause, "Run it again", outweighs_failures=True)
        return self._monitor.temp.trouble() or self._monitor.memory.trouble()

    async def stop(self, breach: Breach | None) -> None:
        supervision, settings = self._supervision, self._claimed.settings
        if breach and breach.reason and breach.reason.is_hang and not supervision.tree.is_empty():
            await self._dump(breach.reason)
        self._kill_spinners()
        is_ctrl_c = breach is not None and breach.exit_code == Exit.SIGNALLED + signal.SIGINT
        signum = signal.SIGINT if is_ctrl_c else stop_signal(settings)
        ended_itself = not breach and (self.child is None or self.child.exit is not None)
        in_a_hurry = supervision.hurry.is_set
        stop = Stop(supervision.tree, signum, settings.grace, linger=ended_itself, in_a_hurry=in_a_hurry)
        for pause in stop.pauses():
            await asyncio.sleep(pause)
        stopped = stop.result()
        self._monitor.end()
        with suppress(Overdue):
            await off_loop(Deadline(LOG_SECONDS, waiting_for="the log"), supervision.output.catch_up)
        supervision.job = None
        stopped = stopped._replace(signalled=self._monitor.without_spinners(stopped.signalled))
        processes = tally(self._claimed.record.processes, stopped, after_own_exit=ended_itself)
        self._claimed.processes_counted(processes._replace(reaped=processes.reaped + len(self._spinners)))

    def _kill_spinners(self) -> None:
        alive = {child.pid for child in self._spinners if child.exit is None}
        if not alive:
            return
        for process in self._supervision.tree.walk():
            if process.pid in alive:
                self._supervision.tree.signal(process, signal.SIGKILL)

    async def _dump(self, reason: Reason) -> None:
        supervision = self._supervision
        try:
            processes = self._monitor.without_spinners(supervision.tree.walk())
            save = partial(save_dump, self._claimed.run, processes, reason)
            deadline = Deadline(DUMP_SECONDS + 1, waiting_for="the dump")
            await off_loop_unless(supervision.hurry.is_set, supervision.wakeup, deadline, save)
        except Exception as error:  # whatever it is, it must not cost the stop
            self._claimed.note(f"No dump was saved: {explain(error)}.")


def _start_failure(error: OSError | Overdue, cwd: Path) -> Breach:
    is_missing = isinstance(error, FileNotFoundError | NotADirectoryError)
    subject = getattr(error, "filename", None) or ""
    if subject == str(cwd):
        remedy = "That was to be the job's working directory"
    elif is_missing and re.match(r"[\w-]+[\s=;|&]", subject):
        remedy = "Give shell syntax to `sh -c`"
    elif is_missing:
        remedy = "Check the name, PATH and any #! line"
    elif isinstance(error, PermissionError):
        remedy = "Check that it is an executable file"
    else:
        remedy = ""
    code = Exit.NOT_FOUND if is_missing else Exit.NOT_EXECUTABLE
    return Breach(Reason.START_FAILED, explain(error), remedy, code)
