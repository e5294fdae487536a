"""Shows where a far run is, and holds it to its deadlines in case the far side does not."""

import os
import select
import time
from collections.abc import Callable

from guardrun.executor.local.output import Output
from guardrun.executor.local.supervision import Supervision
from guardrun.executor.remote.endings import lost
from guardrun.executor.remote.messages import FarProgress
from guardrun.executor.remote.wire import TICK_SECONDS
from guardrun.host.deadline import Deadline
from guardrun.model import Breach, Remote, Wait, WaitKind, timestamp
from guardrun.scheduler.decision import past_queue_timeout, past_until
from guardrun.words import shortened

SLACK_SECONDS = 1200  # for the far run's checkout, its stop and its reports


class Watch:
    """Turns the far side's progress into this run's record and live status."""

    def __init__(self, supervision: Supervision) -> None:
        self._supervision, self._claimed = supervision, supervision.claimed
        self._asked, self._settings = supervision.claimed.asked, supervision.claimed.asked.settings
        self._in_line = Deadline(max(0, self._asked.expires_at - time.time()), waiting_for="its turn")
        self._whole = Deadline(self._in_line.seconds + self._longest_turn, waiting_for="the far run")
        self._job: Deadline | None = None  # once it has started
        self._waiting_for: str | None = None

    @property
    def _longest_turn(self) -> float:
        return self._settings.timeout + self._settings.grace + SLACK_SECONDS

    @property
    def seconds_left(self) -> float:
        """Of the job's timeout."""
        return self._job.left if self._job else self._settings.timeout

    def saw(self, progress: FarProgress) -> None:
        claimed, before = self._claimed, self._claimed.record
        known = before.remote or Remote(self._settings.on)
        claimed.remote_changed(
            known._replace(
                host=progress.host or known.host,
                run_id=progress.run_id or known.run_id,
                job_id=progress.job_id or known.job_id,
            )
        )
        if progress.seconds_since_start is not None and not self._job:
            run_for = min(max(0, progress.seconds_since_start), time.time() - self._asked.queued_at)
            self._job = Deadline(self._settings.timeout - run_for, waiting_for="the job")
            self._whole = Deadline(self._longest_turn, waiting_for="the far run")
            claimed.far_job_started(timestamp(time.time() - run_for))
            claimed.events.note("job_started", host=progress.host, run=progress.run_id)
        if claimed.record != before and not progress.is_over:
            claimed.save()
        self._waiting_for = None
        if progress.waiting_for:
            self._waiting_for = f"its turn on {self._settings.on}: {shortened(progress.waiting_for, 300)}"
        self.show_wait(self._waiting_for, self._in_line)
        claimed.live.publish_tests(progress.tests)
        if readings := progress.readings:
            quiet = readings.seconds_since_output
            claimed.live.publish_readings(
                memory=readings.memory,
                cpu_share=readings.cpu_share,
                output_at=None if quiet is None else time.time() - quiet,
                ends_at=time.time() + readings.seconds_left,
                stopping=False,
            )

    def saw_outage(self, problem: str, outage: Deadline) -> None:
        self._claimed.events.note("out_of_contact", problem=problem)
        self.show_wait(f"a connection to {self._settings.on} ({shortened(problem, 200)})", outage)

    def show_wait(self, what: str | None, deadline: Deadline | None = None) -> None:
        wait = Wait(WaitKind.REMOTE, what) if what else None
        left = deadline.left if deadline else 0
        self._claimed.live.publish_wait(wait, what, time.time() + left if wait else None)
        self._supervision.announcer.waiting(self._claimed.run.id, wait, left)

    def overrun(self) -> Breach | None:
        """Asked just after `saw`, so that it goes by news from the far side."""
        if self._waiting_for and not self._job and not self._in_line.left:
            if self._asked.until and self._asked.until <= self._asked.expires_at:
                return past_until(self._asked.until, self._waiting_for)
            return past_queue_timeout(self._settings.queue_timeout, self._waiting_for)
        if not self._whole.left:
            return lost(f"{self._settings.on} has not ended it, long after its timeout")
        return None


class FarOutput:
    """`may_wait` says whether a slow reader may still hold the run up."""

    def __init__(self, output: Output, may_wait: Callable[[], bool]) -> None:
        self._output, self._may_wait = output, may_wait
        self._stdout = output.stdio[1]  # no job shares it
        os.set_blocking(self._stdout, False)
        self.cursor = 0  # in the far log
        self.missed = 0  # what the far log had dropped before it could be fetched

    def pass_on(self, offset: int, data: bytes) -> None:
        if offset < self.cursor:
            return
        self.missed += offset - self.cursor
        self.cursor = offset + len(data)
        rest = memoryview(data)
        while rest:
            try:
                rest = rest[os.write(self._stdout, rest) :]
            except BlockingIOError:
                if not self._may_wait():
                    self._output.catch_up()
                select.select([], [self._stdout], [], TICK_SECONDS)
