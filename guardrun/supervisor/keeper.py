"""The keeper: forks the supervisor, passes it signals and keys, and takes its place if it dies or hangs."""

import gc
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NoReturn

from guardrun.ending.finish import finish, wind_up
from guardrun.ending.recovery import lost, take_over
from guardrun.errors import REFUSED, Refusal, explain
from guardrun.executor.local.announcer import Announcer
from guardrun.executor.local.build_daemon import become_minder
from guardrun.executor.local.channel import Channel, Message
from guardrun.executor.local.output import SHORTEST_FLUSH, Output
from guardrun.executor.local.resources import Resources
from guardrun.executor.local.stop import stop_signal, stop_tree
from guardrun.host import libc
from guardrun.host.caller import Caller
from guardrun.host.clock import clock
from guardrun.host.deadline import Deadline, Overdue
from guardrun.host.identity import myself
from guardrun.host.lock import HeavyLock, withhold_from_children
from guardrun.host.reaper import reaper
from guardrun.host.signals import CANCELLING, FORWARDED, SignalPipe, act_as_unhandled, signal_name
from guardrun.host.spawn import fork, wait_readable
from guardrun.host.terminal import Terminal
from guardrun.host.threads import threads
from guardrun.model import Breach, Record
from guardrun.store import hooks
from guardrun.store.claimed import ClaimedRun
from guardrun.store.ledger import Ledger
from guardrun.store.phase import Answer, Event
from guardrun.store.wakeups import DAEMON, WakeupPipe
from guardrun.supervisor.enforcement import set_up_cgroups
from guardrun.supervisor.sentinel import Sentinel, TreeBesideSentinel

SILENT_TICKS = 15  # of a second each
SPARE_THREADS = 3  # beside the relays: the clock, the lock, and a blocking call


def keep(
    claimed: ClaimedRun,
    caller: Caller,
    announcer: Announcer,
    deliver: Callable[[Record], str | None] = lambda _: None,
    *,
    needs_scope: bool = False,
) -> Record:
    """See a claimed run to its end, and `deliver` the final record, which may say what went wrong.

    Signals must be on hold. The record is unfinished only if a submitted run has gone back to waiting
    without a process.
    """
    if claimed.settings.on_finish:
        hooks.claim(claimed.store, claimed.run)  # only this process has the caller's environment
    wind_up_run = partial(wind_up, claimed, caller, announcer, deliver)
    try:
        keeper = _Keeper(_open_resources(claimed, caller, announcer, needs_scope), wind_up_run)
    except (Refusal, OSError) as error:
        if isinstance(error, OSError) and claimed.answer_to(Event.WATCHERS_GONE) is Answer.REQUEUE:
            raise  # perhaps a full disk: the daemon tries again
        refused = Breach(None, explain(error).rstrip("."), exit_code=REFUSED)
        finish(claimed, refused.ending(started=False), lambda: None)
        claimed.claim.release()
        wind_up_run()
        return claimed.masked_record
    keeper.watch()
    keeper.sentinel.see_gone()
    wind_up_run(keeper.is_interrupted)
    return claimed.masked_record


def _open_resources(
    claimed: ClaimedRun, caller: Caller, announcer: Announcer, needs_scope: bool
) -> Resources:
    settings = claimed.settings
    libc.share_one_heap()
    claimed.live.publish_keeper()
    wakeup_pipe = WakeupPipe(claimed.store, claimed.run.id)
    claimed.events.note("claimed", keeper=os.getpid())
    claimed.queue.wake(DAEMON)
    withhold_from_children(settings.lock_file)
    lock = HeavyLock(settings.lock_file) if claimed.request.is_heavy else None
    enclosure, job_cgroup = set_up_cgroups(claimed, needs_scope=needs_scope)
    output = Output(foreground=not claimed.request.submitted and not claimed.request.log_only)
    return Resources(
        claimed, caller, announcer, output, wakeup_pipe, lock, enclosure, job_cgroup, myself().identity
    )


class _Keeper:
    """The first of a run's two watchers. It does as little as it can, so that it is there when needed."""

    def __init__(self, resources: Resources, wind_up: Callable[[], None]) -> None:
        self._resources, self._claimed = resources, resources.claimed
        self._terminal = resources.output.terminal
        self._reopened_lock: HeavyLock | None = None
        self._tree = TreeBesideSentinel(Ledger(resources.claimed.run).record, resources.job_cgroup)
        self.sentinel = self._tree.sentinel = Sentinel(resources.claimed, resources.lock)
        self._channel, theirs = Channel.pair()
        self._silent_ticks = 0
        self._is_done = self._stays = self._has_stepped_back = self._job_wants_keys = False

        def fork_supervisor() -> int:
            gc.freeze()  # or the collector would write to, and so copy, every page that the two could share
            if (pid := fork()) == 0:
                self._channel.close()
                _be_supervisor(resources, theirs, self.sentinel, wind_up)
            return pid

        self._supervisor = reaper.start(fork_supervisor)
        theirs.close()
        handled = (CANCELLING | FORWARDED | {signal.SIGTSTP}) - resources.caller.ignored_signals
        self._signals = SignalPipe({signal.SIGCHLD, signal.SIGWINCH, signal.SIGCONT, *handled})
        with suppress(OSError):  # the supervisor meets the same shortage, and refuses the run
            threads.reserve(SPARE_THREADS + len(resources.output.relays))
            clock.leave_out_freezes()

    def watch(self) -> None:
        try:
            self._relay_until_end()
        finally:
            if self._terminal:
                self._terminal.release_keyboard()
        how = "has stayed" if self._stays and self._is_done else self._see_supervisor_gone()
        if self._has_stepped_back:  # the run may be another keeper's by now
            return
        try:
            self._finish_for_supervisor(how)
        except Exception:
            # Whatever has failed, the job must be gone before this process is, and the lock with it.
            settings = self._claimed.settings
            stop_tree(self._tree, stop_signal(settings), settings.grace, linger=False)
            raise

    def _finish_for_supervisor(self, how: str) -> None:
        claimed = self._claimed
        with suppress(Refusal, OSError):
            claimed.record = claimed.run.unmasked_record()
        claimed.reread_journal()
        answer = claimed.answer_to(Event.WATCHERS_GONE)
        if answer is Answer.LEAVE:
            if self._is_done:
                return
            claimed.leave()
        elif answer is Answer.REQUEUE:
            claimed.queue.step_back(claimed.run.id)
        else:
            self._take_over(how)
        self._release_lock()
        claimed.claim.release()
        claimed.queue.wake_all()

    def _relay_until_end(self) -> None:
        terminal = self._terminal
        next_tick = time.monotonic() + 1
        while not self._is_done and self._supervisor.exit is None and self._silent_ticks < SILENT_TICKS:
            sources = [self._signals.descriptor]
            if not self._channel.is_closed:
                sources.append(self._channel.descriptor)
            patience = max(0.0, next_tick - time.monotonic())
            if terminal and terminal.has_unsent_keys:
                patience = min(patience, 0.01)
            elif terminal and terminal.has_keyboard:
                sources.append(0)
            ready = wait_readable(sources, patience)
            # Ticks are counted, not time: a suspend or a stop of both watchers is one tick, and no alarm.
            if time.monotonic() >= next_tick:
                next_tick = time.monotonic() + 1
                self._silent_ticks += 1
                self._tree.note_strangers()
                self._resources.announcer.tick()
            self._hear_signals()
            self._hear_supervisor()
            if terminal:
                self._pass_keys(terminal, are_waiting=0 in ready)

    def _pass_keys(self, terminal: Terminal, *, are_waiting: bool) -> None:
        if not self._job_wants_keys or not terminal.is_foreground():
            terminal.release_keyboard()
            return
        terminal.take_keyboard()
        if are_waiting and wait_readable([0], 0):  # the shell may have had them, during a Ctrl-Z
            terminal.read_keys()
        if terminal.has_unsent_keys:
            terminal.send_keys()

    def _hear_supervisor(self) -> None:
        for message in self._channel.receive():
            self._silent_ticks = 0
            match message:
                case Message.JOB_STARTED:
                    self._job_wants_keys = True
                case Message.JOB_ENDED:
                    self._job_wants_keys = False
                    if self._reopened_lock:
                        self._reopened_lock.release()
                case Message.LOCK_REOPENED:
                    with suppress(Overdue, Refusal, OSError):
                        Deadline(1, waiting_for="the lock file").call(self._queue_behind_supervisor)
                case Message.MID_LINE:
                    self._resources.announcer.mid_line = True
                case Message.STEPPED_BACK:
                    self._has_stepped_back = True
                case Message.STAYS:
                    self._stays = True
                case Message.DONE:
                    self._is_done = True

    def _queue_behind_supervisor(self) -> None:
        """A lock file that it has opened since the fork is not shared, and would be free if it died."""
        if self._reopened_lock:
            self._reopened_lock.take_again_if_replaced()
        else:
            self._reopened_lock = HeavyLock(self._claimed.settings.lock_file)
            self._reopened_lock.take(on_free=lambda: None)

    def _hear_signals(self) -> None:
        for signum in self._signals.received():
            if signum == signal.SIGCHLD:
                reaper.reap()
            elif signum == signal.SIGTSTP:
                self._suspend()
            elif signum not in (signal.SIGWINCH, signal.SIGCONT):
                self._channel.send(signum)
            elif self._terminal:
                self._terminal.copy_size()

    def _suspend(self) -> None:
        self._channel.send(Message.SUSPEND)
        if self._terminal:
            self._terminal.release_keyboard()
        act_as_unhandled(signal.SIGTSTP)
        self._channel.send(Message.RESUME)

    def is_interrupted(self) -> bool:
        return signal.SIGINT in self._signals.received()

    def _see_supervisor_gone(self) -> str:
        """Kill the supervisor if it hangs. Returns the words for how it ended."""

        def wait_gone(seconds: float) -> bool:
            deadline = Deadline(seconds, waiting_for="the supervisor to exit")
            return deadline.holds_in_time(lambda: reaper.poll(self._supervisor))

        is_hung = not wait_gone(2 if self._is_done else 0)
        if is_hung:
            reaper.signal_child(self._supervisor.pid, signal.SIGKILL)
            wait_gone(10)
        self._hear_supervisor()
        if is_hung:
            return f"gave no sign of life for {SILENT_TICKS} s, and was killed"
        if self._supervisor.exit and self._supervisor.exit.signal:
            return f"was killed by {signal_name(self._supervisor.exit.signal)}"
        return f"failed (see {self._claimed.run.events_file})"

    def _take_over(self, how: str) -> None:
        claimed, output = self._claimed, self._resources.output
        claimed.live.publish_stopping()
        claimed.watched_by(os.getpid(), self._supervisor.pid)
        # An EXIT trap that prints must not block, or die of SIGPIPE.
        with suppress(OSError):
            output.start(claimed.run, claimed.settings, self._resources.announcer)
        self._tree.adopt(Ledger(claimed.run).read() if claimed.settings.keep_daemon else ())
        why = lost(f"guardrun's supervisor {how}")
        take_over(claimed, self._tree, why, self._release_lock, self.is_interrupted)
        output.catch_up()
        deadline = Deadline(SHORTEST_FLUSH, waiting_for="the output's reader")
        deadline.holds_in_time(lambda: not output.undelivered)

    def _release_lock(self) -> None:
        for lock in filter(None, (self._resources.lock, self._reopened_lock)):
            lock.release()


def _be_supervisor(
    resources: Resources, channel: Channel, sentinel: Sentinel, wind_up: Callable[[], None]
) -> NoReturn:
    status = 1
    try:
        os.setsid()
        # Only here, since the keeper needs neither the event loop nor the guards.
        from guardrun.supervisor.supervisor import supervise

        to_mind = supervise(resources, channel)
        sentinel.dismiss()
        resources.announcer.flush()
        channel.receive()
        if channel.is_closed:
            wind_up()
        if resources.announcer.mid_line:
            channel.send(Message.MID_LINE)
        if to_mind:
            channel.send(Message.STAYS)
        channel.send(Message.DONE)
        if to_mind:
            become_minder(resources.claimed.store, to_mind)
        status = 0
    except BaseException:
        resources.claimed.events.failure("supervisor_failed")
    finally:
        os._exit(status)
