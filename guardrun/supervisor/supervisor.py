"""The supervisor: one event loop that admits a run, guards it, stops it and writes its record."""

import asyncio
import os
import signal
from collections.abc import Callable
from functools import partial

from guardrun.config.units import size
from guardrun.ending.cancellation import CANCEL_REQUESTED, cancelled, cancelled_by, while_waiting
from guardrun.ending.finish import FINISH_SECONDS, finish
from guardrun.errors import REFUSED, Refusal, explain
from guardrun.executor import Executor
from guardrun.executor.local.channel import Channel, Message
from guardrun.executor.local.output import SHORTEST_FLUSH
from guardrun.executor.local.resources import Resources
from guardrun.executor.local.stop import stop_signal, stop_tree
from guardrun.executor.local.supervision import Supervision
from guardrun.executor.local.turn import Turn
from guardrun.host.clock import clock
from guardrun.host.deadline import Deadline, Overdue
from guardrun.host.lock import HeavyLock
from guardrun.host.loop import Tasks, off_loop, readable, run_loop
from guardrun.host.reaper import reaper
from guardrun.host.signals import CANCELLING, FORWARDED, SignalPipe
from guardrun.host.threads import threads
from guardrun.model import Breach, Ending, Outcome, State
from guardrun.store.kept_daemons import DaemonPlace
from guardrun.store.phase import Answer, Event
from guardrun.supervisor.admission import Admission

HEARTBEAT_SECONDS = 1
LOCK_CHECK_SECONDS = 0.5
FIRST_THREADS = 5  # beside the relays: the clock, two for the disks, a blocking call and one inside it


def supervise(resources: Resources, channel: Channel) -> DaemonPlace | None:
    """The life of the forked process. Returns the place of a kept daemon that is now its own to mind."""
    if terminal := resources.output.terminal:
        # The session is the supervisor's, not the job's: when a session's leader exits, the kernel hangs up
        # on the rest, and `exec > >(tee log)` would lose its last lines.
        terminal.become_controlling()
    signals = SignalPipe({signal.SIGCHLD, *FORWARDED, *(CANCELLING - resources.caller.ignored_signals)})
    try:
        threads.reserve(FIRST_THREADS + len(resources.output.relays))
    except OSError as error:
        if not resources.claimed.request.submitted:  # or else the daemon tries again
            resources.claimed.stopped_by(Breach(None, explain(error), exit_code=REFUSED))
        raise
    clock.leave_out_freezes()
    supervisor = _Supervisor(resources, channel, signals)
    run_loop(supervisor.run)
    return supervisor.to_mind


class _Supervisor:
    """Leads a run through its life in one task, while others listen for reasons to end it."""

    def __init__(self, resources: Resources, channel: Channel, signals: SignalPipe) -> None:
        self._resources, self._channel, self._signals = resources, channel, signals
        self._claimed = resources.claimed
        self._inherited_lock = resources.lock and resources.lock.descriptor
        self._interrupts = 0
        self._is_dismissed = False  # by a signal or the keeper's death, as opposed to `cancel`

    @property
    def to_mind(self) -> DaemonPlace | None:
        return self._supervision.build_daemon.to_mind

    async def run(self) -> None:
        self._supervision = supervision = Supervision(self._resources, self._channel)
        self._claimed.watched_by(supervision.keeper.pid, os.getpid())
        self._claimed.live.publish_supervisor(supervision.enclosure.name)
        supervision.output.start(self._claimed.run, self._claimed.settings, supervision.announcer)
        self._hear_keeper()
        self._hear_wakeup()
        try:
            async with Tasks() as self._tasks:
                self._tasks.start_soon(self._beat)
                self._tasks.start_soon(self._listen, self._signals.descriptor, self._hear_signals)
                self._tasks.start_soon(self._listen, supervision.wakeup_pipe.descriptor, self._hear_wakeup)
                self._tasks.start_soon(self._listen_to_keeper)
                await self._lead()
        except Exception:
            # The keeper would do this, but it may be dead, or about to die of the same cause.
            settings = self._claimed.settings
            stop_tree(supervision.tree, stop_signal(settings), settings.grace, linger=False)
            raise

    async def _lead(self) -> None:
        supervision, claimed = self._supervision, self._claimed
        admission = Admission(supervision)
        if await self._wait_admitted(admission):
            claimed.queue.wake_all()  # the next in line may now ask for the lock
            if supervision.lock:
                self._tasks.start_soon(self._keep_lock, supervision.lock)
            turn = self._executor(admission)
            ending = await turn.take()
            self._channel.send(Message.JOB_ENDED)
            await self._finish(ending)
            await self._flush_output(turn.seconds_left())
        elif claimed.answer_to(self._what_ended_the_wait()) is Answer.REQUEUE:
            # A shutdown ends waiting keepers too, and that must not cancel the night's work.
            self._release_lock()
            claimed.queue.step_back(claimed.run.id)
            self._channel.send(Message.STEPPED_BACK)
            claimed.claim.release()
            claimed.queue.wake_all()
        else:
            assert supervision.breach
            breach = while_waiting(supervision.breach) if self._is_dismissed else supervision.breach
            claimed.stopped_by(breach)
            await self._finish(breach.ending(started=False))

    def _executor(self, admission: Admission) -> Executor:
        if self._claimed.asked.is_remote:
            from guardrun.executor.remote.turn import RemoteTurn

            return RemoteTurn(self._supervision)
        return Turn(self._supervision, admission.readings)

    async def _wait_admitted(self, admission: Admission) -> bool:
        try:
            return await admission.wait_admitted()
        except Refusal as refusal:  # the lock file has turned out to be unfit
            self._supervision.stop(Breach(None, str(refusal).rstrip("."), exit_code=refusal.exit_code))
            return False

    async def _keep_lock(self, lock: HeavyLock) -> None:
        """A cleaner may delete the lock file, and the next comer would then lock a new one."""
        known_to_keeper = self._inherited_lock
        while self._claimed.record.state is not State.FINISHED:
            if lock.descriptor != known_to_keeper:
                known_to_keeper = lock.descriptor
                self._channel.send(Message.LOCK_REOPENED)
            await asyncio.sleep(LOCK_CHECK_SECONDS)
            try:
                deadline = Deadline(self._claimed.settings.timeout, waiting_for="the lock file")
                is_held = await off_loop(deadline, lock.take_again_if_replaced)
            except Overdue:
                return
            except (Refusal, OSError) as error:
                self._claimed.note(f"The lock file was deleted, and not made again. {explain(error)}")
                continue
            if is_held:
                self._claimed.note(f"The lock file {lock.path} was deleted during the run, and taken again.")
            elif is_held is False:
                self._claimed.note(
                    f"The lock file {lock.path} was deleted during the run, and somebody else had locked "
                    "the new one. Another heavy job may have run beside this one."
                )

    def _what_ended_the_wait(self) -> Event:
        if self._is_dismissed:
            return Event.SIGNALLED
        return Event.CANCELLED if self._supervision.breach else Event.STOOD_ASIDE

    def _release_lock(self) -> None:
        if self._supervision.lock:
            self._supervision.lock.release()

    async def _finish(self, ending: Ending) -> None:
        claimed = self._claimed
        deadline = Deadline(FINISH_SECONDS, waiting_for="the record to be written")
        if await off_loop(deadline, partial(finish, claimed, ending, self._release_lock)):
            claimed.claim.release()

    async def _flush_output(self, timeout_left: float) -> None:
        """A slow reader holds nobody up by now. It has the rest of the timeout, unless a guard stopped it."""
        supervision, output = self._supervision, self._supervision.output
        seconds = timeout_left if self._claimed.record.outcome is Outcome.COMPLETED else 0
        deadline = Deadline(max(SHORTEST_FLUSH, seconds), waiting_for="the output's reader")
        self._is_dismissed = False
        for pause in deadline.pauses(0.1):
            if not output.undelivered or self._is_dismissed:
                break
            await supervision.wakeup.pause(pause)
        whole = f"`guardrun logs {self._claimed.run.id}` has it"
        if output.undelivered:
            supervision.warn(f"Up to {size(output.undelivered)} of output was not read in time. {whole}.")
        elif output.failure:
            supervision.warn(f"Some output could not be written: {explain(output.failure)}. {whole}.")

    async def _beat(self) -> None:
        while True:
            self._channel.send(Message.HEARTBEAT)
            await asyncio.sleep(HEARTBEAT_SECONDS)

    async def _listen(self, descriptor: int, hear: Callable[[], None]) -> None:
        while True:
            await readable(descriptor)
            hear()

    async def _listen_to_keeper(self) -> None:
        while not self._channel.is_closed:
            await readable(self._channel.descriptor)
            self._hear_keeper()

    def _hear_wakeup(self) -> None:
        self._supervision.wakeup_pipe.clear()
        if self._claimed.run.is_asked_to_cancel() and self._claimed.record.state is not State.FINISHED:
            self._supervision.stop(CANCEL_REQUESTED)
        self._supervision.wakeup.set()

    def _hear_signals(self) -> None:
        for signum in set(self._signals.received()):
            if signum == signal.SIGCHLD:
                reaper.reap()
                self._supervision.wakeup.set()
            elif signum in CANCELLING:
                self._dismiss(cancelled_by(signum))

    def _hear_keeper(self) -> None:
        supervision = self._supervision
        for message in self._channel.receive():
            if message in (Message.SUSPEND, Message.RESUME):
                supervision.is_suspended = message == Message.SUSPEND
                supervision.monitor_wakeup.set()
            elif message in FORWARDED:
                for process in supervision.tree.walk():
                    if supervision.job and process.pid == supervision.job.pid:
                        supervision.tree.signal(process, message)
            else:
                self._interrupts += message == signal.SIGINT
                self._dismiss(cancelled_by(message)._replace(urgent=self._interrupts > 1))
        if self._channel.is_closed:
            self._dismiss(cancelled("the `guardrun run` process, its keeper, was killed"))
        supervision.wakeup.set()

    def _dismiss(self, breach: Breach) -> None:
        self._is_dismissed = True
        self._supervision.stop(breach)
