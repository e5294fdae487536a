"""The supervisor: one event loop that admits a run, guards it, stops it and writes its record."""

import os
import signal
from collections.abc import Callable
from functools import partial

import anyio

from guardrun.config.units import size
from guardrun.errors import explain
from guardrun.host.deadline import Deadline
from guardrun.host.identity import myself, send
from guardrun.host.loop import off_loop
from guardrun.host.reaper import reaper
from guardrun.host.signals import CANCELLING, FORWARDED, SignalPipe
from guardrun.model import Breach, Outcome, Pids, Round, State
from guardrun.supervisor.admission import Admission
from guardrun.supervisor.cancellation import CANCEL_REQUESTED, cancelled, cancelled_by
from guardrun.supervisor.channel import Channel, Message
from guardrun.supervisor.finish import FINISH_SECONDS, finish
from guardrun.supervisor.rounds import Turn
from guardrun.supervisor.session import Session, Shared

HEARTBEAT_SECONDS = 1
DRAIN_SECONDS = 30
SHORTEST_FLUSH = 2


def supervise(shared: Shared, channel: Channel) -> None:
    """The life of the forked process."""
    os.setsid()
    if terminal := shared.output.terminal:
        # The session is the supervisor's, not the job's: when a session's leader exits, the kernel hangs up
        # on the rest, and `exec > >(tee log)` would lose its last lines.
        terminal.become_controlling()
    signals = SignalPipe({signal.SIGCHLD, *FORWARDED, *(CANCELLING - shared.caller.ignored_signals)})
    anyio.run(_Supervisor(shared, channel, signals).run)


class _Supervisor:
    def __init__(self, shared: Shared, channel: Channel, signals: SignalPipe) -> None:
        self._shared, self._channel, self._signals = shared, channel, signals
        self._tenure = shared.tenure
        self._interrupts = 0
        self._is_dismissed = False  # by a signal or the keeper's death, as opposed to `cancel`

    async def run(self) -> None:
        self._session = session = Session(self._shared, self._channel)
        self._tenure.amend(pids=Pids(session.keeper.pid, os.getpid()))
        self._tenure.publish(watcher=myself().identity, cgroup=session.enclosure.name)
        session.output.start(self._tenure.run, self._tenure.settings, session.reporter)
        self._hear_keeper()
        self._hear_bell()
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._beat)
            tasks.start_soon(self._listen, self._signals.descriptor, self._hear_signals)
            tasks.start_soon(self._listen, session.bell.descriptor, self._hear_bell)
            tasks.start_soon(self._listen_to_keeper)
            await self._lead()
            tasks.cancel_scope.cancel()

    async def _lead(self) -> None:
        session, tenure = self._session, self._tenure
        admission = Admission(session)
        if await admission.wait_admitted():
            tenure.queue.ring_all()  # the next in line may now ask for the lock
            turn = Turn(session, admission.readings)
            breach = await turn.take()
            self._channel.send(Message.JOB_ENDED)
            await off_loop(Deadline(DRAIN_SECONDS, waiting_for="the log"), session.output.drain)
            turn.watch.record_usage()
            await self._finish(turn.rounds, breach)
            await self._flush_output(turn.watch.seconds_left())
        elif tenure.can_wait_without_keeper and (session.breach is None or self._is_dismissed):
            # A shutdown ends waiting keepers too, and that must not cancel the night's work.
            self._release_lock()
            tenure.queue.step_back(tenure.run.id)
            self._channel.send(Message.STEPPED_BACK)
            tenure.claim.release()
            tenure.queue.ring_all()
        else:
            await self._finish([], session.breach)

    def _release_lock(self) -> None:
        if self._session.lock:
            self._session.lock.release()

    async def _finish(self, rounds: list[Round], breach: Breach | None) -> None:
        tenure = self._tenure
        if not rounds:
            tenure.write_journal(breach=breach)
        deadline = Deadline(FINISH_SECONDS, waiting_for="the record to be written")
        if await off_loop(deadline, partial(finish, tenure, rounds, breach, self._release_lock)):
            tenure.claim.release()

    async def _flush_output(self, timeout_left: float) -> None:
        """A slow reader holds nobody up by now. It has the rest of the timeout, unless a guard stopped it."""
        session, output = self._session, self._session.output
        seconds = timeout_left if self._tenure.record.outcome is Outcome.COMPLETED else 0
        deadline = Deadline(max(SHORTEST_FLUSH, seconds), waiting_for="the output's reader")
        self._is_dismissed = False
        pause = 0.001
        while output.undelivered and deadline.left and not self._is_dismissed:
            await session.wakeup.pause(min(pause, deadline.left))
            pause = min(2 * pause, 0.1)
        whole = f"`guardrun logs {self._tenure.run.id}` has it"
        if output.undelivered:
            session.warn(f"Up to {size(output.undelivered)} of output was not read in time. {whole}.")
        elif output.failure:
            session.warn(f"Some output could not be written: {explain(output.failure)}. {whole}.")

    async def _beat(self) -> None:
        while True:
            self._channel.send(Message.HEARTBEAT)
            await anyio.sleep(HEARTBEAT_SECONDS)

    async def _listen(self, descriptor: int, hear: Callable[[], None]) -> None:
        while True:
            await anyio.wait_readable(descriptor)
            hear()

    async def _listen_to_keeper(self) -> None:
        while not self._channel.is_closed:
            await anyio.wait_readable(self._channel.descriptor)
            self._hear_keeper()

    def _hear_bell(self) -> None:
        self._session.bell.silence()
        if os.path.lexists(self._tenure.run / "cancel") and self._tenure.record.state is not State.FINISHED:
            self._session.stop(CANCEL_REQUESTED)
        self._session.wakeup.set()

    def _hear_signals(self) -> None:
        for signum in set(self._signals.received()) - FORWARDED:
            if signum == signal.SIGCHLD:
                reaper.reap()
                self._session.wakeup.set()
            else:
                self._dismiss(cancelled_by(signum))

    def _hear_keeper(self) -> None:
        session = self._session
        for message in self._channel.receive():
            if message in (Message.SUSPEND, Message.RESUME):
                session.is_suspended = message == Message.SUSPEND
                session.watch_wakeup.set()
            elif message in FORWARDED:
                for process in session.tree.walk():
                    if session.job and process.pid == session.job.pid:
                        send(process.identity, message)
            else:
                self._interrupts += message == signal.SIGINT
                self._dismiss(cancelled_by(message)._replace(urgent=self._interrupts > 1))
        if self._channel.is_closed:
            self._dismiss(cancelled("the `guardrun run` process, its keeper, was killed"))
        session.wakeup.set()

    def _dismiss(self, breach: Breach) -> None:
        self._is_dismissed = True
        self._session.stop(breach)
