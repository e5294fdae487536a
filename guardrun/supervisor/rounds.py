"""An admitted run's turn: what comes before the job, and then its rounds."""

import os
import shlex
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import anyio

from guardrun.config.units import duration
from guardrun.errors import Refusal, explain
from guardrun.host.deadline import Deadline, Overdue
from guardrun.host.disk import Reading
from guardrun.host.loop import off_loop, off_loop_unless
from guardrun.model import Breach, JobExit, Reason, Round, State, timestamp
from guardrun.results import mutation, reports, verdict
from guardrun.results.provenance import read_source
from guardrun.store.files import remove
from guardrun.store.request import MUTANT_ROUND
from guardrun.supervisor import caches
from guardrun.supervisor.channel import Message
from guardrun.supervisor.environment import injections, job_environment
from guardrun.supervisor.execution import Execution
from guardrun.supervisor.finish import REPORT_SECONDS, close_round, restore_patched_files
from guardrun.supervisor.readiness import expired
from guardrun.supervisor.session import Session
from guardrun.supervisor.watch import Watch

PREFLIGHT_SECONDS = 60
PREPARATION_SECONDS = 120
SAVE_SECONDS = 60


def _unprepared(cause: str, remedy: str = "") -> Breach:
    return Breach(Reason.PREFLIGHT_FAILED, cause, remedy)


class Turn:
    def __init__(self, session: Session, disks: list[Reading]) -> None:
        self._session, self._tenure, self._request = session, session.tenure, session.tenure.request
        self.watch = Watch(session, disks)
        self.rounds: list[Round] = []
        self._environment: dict[str, str] = {}

    async def take(self) -> Breach | None:
        """Play the rounds. Returns what kept one that was due from starting, if anything did."""
        async with anyio.create_task_group() as self._tasks:
            self._tasks.start_soon(self.watch.run)
            breach = await self._prepared(self._prepare_turn) or await self._preflight()
            while not breach and not verdict.is_decided(self.rounds, self._request):
                breach = await self._play(len(self.rounds) + 1)
            self._tasks.cancel_scope.cancel()
        return breach

    async def _prepared(
        self,
        step: Callable[[], Breach | None],
        seconds: float = PREPARATION_SECONDS,
        *,
        may_abandon: bool = False,
    ) -> Breach | None:
        session, deadline = self._session, Deadline(seconds, waiting_for="the preparations")
        try:
            breach = await off_loop_unless(
                lambda: may_abandon and session.breach, session.wakeup, deadline, step
            )
        except (OSError, Overdue, Refusal) as error:
            breach = _unprepared(explain(error).rstrip("."))
        return session.breach or breach

    def _prepare_turn(self) -> Breach | None:
        tenure, settings = self._tenure, self._tenure.settings
        temp_name = f"guardrun-{tenure.run.id}-{os.urandom(4).hex()}"
        private_tmp = Path(self._request.temp_dir or "/tmp", temp_name) if settings.private_tmp else None
        cgroup = self._session.job_cgroup
        # Synced for a submitted run, or a power cut could have it run twice.
        tenure.write_journal(
            admitted=True,
            private_tmp=private_tmp,
            job_cgroup=cgroup and cgroup.path,
            sync=self._request.submitted,
        )
        remove(tenure.run / "environment.json")
        tenure.events.note("admitted")
        if private_tmp:
            private_tmp.mkdir(0o700)
        injected = injections(settings, tenure.run, private_tmp)
        self._environment = job_environment(self._session.caller.environment, tenure.run.id, injected)

        source, when_queued = read_source(self._request.checkout), tenure.record.source
        if source and when_queued:
            source = source._replace(changed_since_submission=source.fingerprint != when_queued.fingerprint)
            if source.changed_since_submission:
                tenure.note("The source changed between submission and start.")
        tenure.amend(state=State.RUNNING, injected=injected, source=source)
        if settings.preflight or self._request.fresh:
            tenure.save()
        return verdict.check_exact_head(source) if settings.exact_head else None

    async def _preflight(self) -> Breach | None:
        if not (command := self._tenure.settings.preflight):
            return None
        execution = Execution(self._session, self.watch)
        not_started = await execution.start(command, self._environment, is_round=False)
        ended = await execution.wait_ended(PREFLIGHT_SECONDS)
        await execution.stop(self._session.breach)
        if self._session.breach or (ended and ended.status == 0):
            return self._session.breach
        if not_started:
            problem = f"could not start ({not_started.cause})"
        elif ended:
            problem = f"exited with {ended.status}"
        else:
            problem = f"did not end within {duration(PREFLIGHT_SECONDS)}"
        shown = command[2] if command[:2] == ("sh", "-c") else shlex.join(command)
        return _unprepared(f"the preflight `{shown[:200]}` {problem}", "Its output is in the run's log")

    async def _prepare_round(self, number: int) -> Breach | None:
        tenure, request = self._tenure, self._request
        # A patch is never abandoned, or it could still be going in while it is taken back.
        if request.prove and (breach := await self._prepared(partial(self._patch_for, number))):
            return breach
        if request.fresh and (breach := await self._freshen()):
            return breach
        return await self._prepared(partial(reports.note_existing, tenure.run, request), may_abandon=True)

    def _patch_for(self, number: int) -> Breach | None:
        if number == MUTANT_ROUND:
            mutation.apply_patch(self._tenure.run, self._request.checkout)
        elif problems := restore_patched_files(self._tenure):
            return _unprepared(problems[0])
        return None

    async def _freshen(self) -> Breach | None:
        breach = await self._prepared(self._clear_caches, caches.CLEAN_SECONDS, may_abandon=True)
        if breach and breach is self._session.breach:
            self._tenure.note("A cache may be half deleted. `guardrun clean --apply` deletes the rest.")
        return breach

    def _clear_caches(self) -> Breach | None:
        tenure, checkout = self._tenure, self._request.checkout
        found = caches.clean(tenure.queue, tenure.settings, checkout, apply=True, run_id=tenure.run.id)
        removed = [str(cache.path) for cache in found if cache.removed]
        tenure.amend(removed_caches=tuple(dict.fromkeys((*tenure.record.removed_caches, *removed))))
        if kept := next((cache for cache in found if cache.kept_because), None):
            cause = f"--fresh could not clear {kept.path}: {kept.kept_because}"
            return _unprepared(cause, "Run again once that has changed")
        return None

    def _out_of_time(self) -> Breach | None:
        if not self.rounds and self._request.until and time.time() >= self._request.until:
            return expired(self._request, "its preparations")
        return self.watch.check_turn()

    async def _play(self, number: int) -> Breach | None:
        session, tenure, request = self._session, self._tenure, self._request
        session.forget_hang()
        if breach := session.breach or await self._prepare_round(number) or self._out_of_time():
            return breach

        started_at = tenure.journal.started_at or timestamp()
        tenure.write_journal(
            round=number, started_at=started_at, job=JobExit(), job_ended_at=None, breach=None
        )
        self.watch.memory.begin_round()
        execution = Execution(session, self.watch)
        environment = self._environment | ({"GUARDRUN_ROUND": str(number)} if request.has_rounds else {})
        if breach := await execution.start(request.command, environment, is_round=True):
            tenure.write_journal(round=number - 1, breach=breach)
            await execution.stop(breach)
            return breach
        assert execution.child
        session.channel.send(Message.JOB_STARTED)
        tenure.events.note("job_started", pid=execution.child.pid, round=number)
        tenure.amend(started_at=started_at, pids=tenure.record.pids._replace(job=execution.child.pid))
        self._tasks.start_soon(self._save)

        # The watch enforces the real limits. This one holds even if the watch has failed.
        await execution.wait_ended(tenure.settings.timeout + 30)
        if not execution.child.exit and (late := self.watch.check_turn()):
            session.stop(late)
        await execution.journal_ending()
        await execution.stop(tenure.journal.breach)
        await self._close(execution.child.exit)
        return None

    async def _save(self) -> None:
        with suppress(Overdue):
            await off_loop(Deadline(SAVE_SECONDS, waiting_for="the record to be saved"), self._tenure.save)

    async def _close(self, job: JobExit | None) -> None:
        session, tenure = self._session, self._tenure
        if tenure.journal.breach:
            tenure.write_journal(job=job or JobExit())
            if tenure.journal.breach.reason is Reason.DISK_FLOOR:
                self.watch.disk.hold_back_the_queue()
        deadline = Deadline(REPORT_SECONDS + 30, waiting_for="the round to be judged")
        ending = await off_loop(deadline, partial(close_round, tenure, [*self.watch.jvms.crash_logs]))
        self.rounds.append(ending)
        if self._request.has_rounds:
            await self._save()
            session.reporter.say(f"Round {ending.number} of {self._request.rounds}: verdict={ending.verdict}")
        if remaining := tenure.record.processes.remaining:
            session.stop(_unprepared(f"process {remaining[0].pid} of the last round could not be killed"))
