"""A remote run's turn: send the source, start the far run, follow it, and bring back its result."""

import asyncio
import os
from contextlib import suppress
from functools import partial

from guardrun.checkout.changes import check_exact_head
from guardrun.config.units import duration, size
from guardrun.errors import Refusal, explain
from guardrun.executor.local.stop import Stop, stop_signal, tally
from guardrun.executor.local.supervision import Supervision
from guardrun.executor.remote import endings
from guardrun.executor.remote.connection import Connection, FarRefusal, Unreachable
from guardrun.executor.remote.contact import Contact, OutOfContact
from guardrun.executor.remote.endings import FarEnding, cut_short, lost, unavailable
from guardrun.executor.remote.messages import Errand, FarProgress, FarResult
from guardrun.executor.remote.orders import left_behind, order_for
from guardrun.executor.remote.sending import send_source
from guardrun.executor.remote.stopping import GivenUp, StopLimit
from guardrun.executor.remote.watching import SLACK_SECONDS, FarOutput, Watch
from guardrun.executor.remote.wire import Disconnected
from guardrun.host.deadline import Deadline, Overdue
from guardrun.host.loop import off_loop
from guardrun.model import Breach, Ending
from guardrun.store import bundle

LOG_SECONDS = 30
RELEASE_SECONDS = 20
HURRIED_SECONDS = 2  # after a second Ctrl-C


class RemoteTurn:
    """The executor of a run whose `on` is not local. It never tries a job twice, and runs nothing here."""

    def __init__(self, supervision: Supervision) -> None:
        self._supervision, self._claimed = supervision, supervision.claimed
        self._asked, self._settings = supervision.claimed.asked, supervision.claimed.asked.settings
        self._environment = supervision.caller.environment
        self._key = f"{self._claimed.run.id}-{os.urandom(8).hex()}"
        self._watch = Watch(supervision)
        self._output = FarOutput(
            supervision.output, lambda: not supervision.breach and self.seconds_left() > 0
        )
        self._contact = Contact(
            self._settings, self._environment, self._key, self._check, self._watch.saw_outage
        )
        self._limit: StopLimit | Deadline | None = None  # on the stop, or on the release
        self._has_sent_cancel = self._is_stop_confirmed = False

    def seconds_left(self) -> float:
        return self._watch.seconds_left

    async def take(self) -> Ending:
        settings, supervision = self._settings, self._supervision
        # Each wait in there has its own deadline. This one is for a thread that hangs on a file.
        longest = settings.queue_timeout + settings.timeout + 3 * (settings.reconnect_timeout + SLACK_SECONDS)
        ending = await off_loop(Deadline(longest, waiting_for=settings.on), self._carry_out)
        self._watch.show_wait(None)
        await self._stop_helpers()
        with suppress(Overdue):
            await off_loop(Deadline(LOG_SECONDS, waiting_for="the log"), supervision.output.catch_up)
        self._write_down(ending)
        return ending.ending

    def _carry_out(self) -> FarEnding:
        with self._contact:
            if breach := self._start():
                if not self._claimed.journal.far_key:
                    return cut_short(breach, may_have_run=False)
                self._supervision.stop(breach)  # it may have been started all the same
            try:
                self._follow()
                return self._bring_back()
            except OutOfContact as problem:
                longest = duration(self._settings.reconnect_timeout)
                breach = lost(f"there was no contact with {self._settings.on} for {longest} ({problem})")
            except GivenUp:
                pass
            breach = self._supervision.breach or breach
            assert breach
            return cut_short(breach, may_have_run=True)

    def _start(self) -> Breach | None:
        claimed, on = self._claimed, self._settings.on
        assert self._asked.snapshot
        try:
            claimed.admitted(None, None)
            claimed.events.note("admitted")
            for note in left_behind(self._asked):
                claimed.note(note)
            if self._settings.exact_head and (breach := check_exact_head(self._asked.snapshot.source)):
                return breach
            self._contact.connect()
            self._contact.persist(self._send_and_start)
        except Unreachable as problem:
            return unavailable(f"{on} cannot be used: {problem}", problem.remedy)
        except FarRefusal as problem:
            return unavailable(f"{on} did not take it: {problem}", f"See `guardrun doctor --on {on}`")
        except OutOfContact as problem:
            self._limit = Deadline(0, waiting_for="a stop")  # there is nobody to ask for one
            return unavailable(f"the connection to {on} was lost ({problem})", "Run it again")
        except (Refusal, OSError, Overdue) as error:
            return unavailable(f"the source was not sent: {explain(error).rstrip('.')}")
        except GivenUp:
            return self._supervision.breach
        return None

    def _send_and_start(self, connection: Connection) -> None:
        claimed = self._claimed
        send_source(connection, claimed, self._environment, self._check)
        if self._supervision.breach:
            raise GivenUp
        claimed.far_start_is_due(self._key)
        connection.tell(Errand.START, order_for(self._asked, self._environment, claimed.run.given_files()))

    def _follow(self) -> None:
        while True:
            progress, data = self._contact.persist(self._look, despite_refusals=True)
            self._watch.saw(progress)
            self._output.pass_on(progress.offset, data)
            if progress.is_over:
                return
            if breach := self._watch.overrun():
                self._supervision.stop(breach)
            self._check()

    def _look(self, connection: Connection) -> tuple[FarProgress, bytes]:
        if self._supervision.breach and not self._has_sent_cancel:
            self._claimed.events.note("stopping", cause=self._supervision.breach.cause)
            connection.tell(Errand.CANCEL)
            self._has_sent_cancel = True
        answer = connection.ask(Errand.LOOK, FarProgress, self._output.cursor)
        if isinstance(self._limit, StopLimit):
            self._limit.heard()
        return answer

    def _bring_back(self) -> FarEnding:
        try:
            ending = self._contact.persist(self._collect, despite_refusals=True)
        except (bundle.Unfit, OSError) as error:  # it is not released, so that it can still be looked at
            cause = f"its result was not brought back from {self._settings.on}: {explain(error)}"
            return cut_short(self._supervision.breach or lost(cause), may_have_run=True)
        self._limit = Deadline(RELEASE_SECONDS, waiting_for="the far side to tidy up")
        with suppress(GivenUp, OutOfContact, FarRefusal):  # the far side's retention sees to it then
            self._contact.persist(lambda connection: connection.tell(Errand.RELEASE))
        return ending

    def _collect(self, connection: Connection) -> FarEnding:
        result, _ = connection.ask(Errand.COLLECT, FarResult)
        self._is_stop_confirmed = result.stop_confirmed
        own = self._supervision.breach if self._has_sent_cancel else None
        ending = endings.ending_of(result, self._asked, self._key, own)
        if ending.far:
            bundle.receive(self._claimed.run, result.size, partial(self._download, connection))
        return ending

    def _download(self, connection: Connection) -> bytes:
        self._check()
        if piece := connection.tell(Errand.DOWNLOAD).data:
            return piece
        raise Disconnected("its files were cut short")

    def _check(self) -> None:
        """Called during every wait. Once the run must stop, the far side has only so long to confirm that."""
        supervision = self._supervision
        supervision.tree.walk()  # puts ssh in the ledger
        if supervision.breach and not self._claimed.journal.far_key:
            raise GivenUp
        if supervision.breach and self._limit is None:
            self._limit = StopLimit(self._settings)
        if supervision.hurry.is_set() and self._limit and self._limit.left > HURRIED_SECONDS:
            self._limit = Deadline(HURRIED_SECONDS, waiting_for="the far run to stop")
        if self._limit and not self._limit.left:
            raise GivenUp

    async def _stop_helpers(self) -> None:
        """Whatever ssh has left, such as a proxy command."""
        stop = Stop(
            self._supervision.tree, stop_signal(self._settings), 1, linger=False, in_a_hurry=lambda: False
        )
        for pause in stop.pauses():
            await asyncio.sleep(pause)
        stopped = stop.result()._replace(signalled=[])
        self._claimed.processes_counted(tally(self._claimed.record.processes, stopped, after_own_exit=False))

    def _write_down(self, ending: FarEnding) -> None:
        claimed, log = self._claimed, self._supervision.output.log
        if ending.far:
            claimed.far_run_ended(ending.far)
        missed = self._output.missed
        usage = claimed.record.usage._replace(
            log_bytes=log.written + missed, log_dropped=log.dropped + missed
        )
        claimed.usage_measured(usage)
        if missed:
            claimed.note(f"{size(missed)} of output came faster than it could be fetched. Raise log_limit.")
        if claimed.journal.far_key:
            claimed.far_stop_settled(is_confirmed=self._is_stop_confirmed)
