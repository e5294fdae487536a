"""The steps by which a run's record and journal change."""

import os
import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from guardrun import codec
from guardrun.config.variables import deciding_variables, fingerprint_of
from guardrun.errors import Refusal, explain
from guardrun.guards.cpus import least_used
from guardrun.host.secrets import Secrets
from guardrun.model import (
    Breach,
    Ending,
    Findings,
    JobExit,
    Jvm,
    MachineTrouble,
    Outcome,
    Pids,
    Processes,
    Record,
    Remote,
    Role,
    Round,
    Source,
    State,
    Usage,
    Verdict,
    timestamp,
)
from guardrun.store import hooks
from guardrun.store.events import Events
from guardrun.store.files import MUTEX_SECONDS, Claim, FixedFile, remove, replace_file
from guardrun.store.phase import Answer, Event, Phase, answer, phase_of
from guardrun.store.publisher import Publisher
from guardrun.store.queue import Queue
from guardrun.store.request import Request
from guardrun.store.run import VARIABLES_FILE, Journal, Run, job_events_file
from guardrun.store.state import Store

MOST_NOTES = 20


class ClaimedRun:
    """A run whose claim this process holds, which makes it the only writer of that run's files.

    Steps may be taken from any thread. The journal is written at once. The record changes in memory, and is
    written by `save`. `live` publishes the live status.

    `asked` is the stored request. `request` and `settings` are those of the present round: once a snapshot
    has been checked out, their paths are the workspace's.
    """

    def __init__(self, store: Store, run: Run, claim: Claim, request: Request, record: Record) -> None:
        self.store, self.run, self.claim, self.record = store, run, claim, record
        self.asked = self.request = request
        self.settings = request.settings
        self.is_request_lost = False  # then `asked` is only a stand-in, by which nothing can be judged
        self.queue = Queue(store)
        self._journal_file = FixedFile(Journal, claim.descriptor)
        self._changing, self._saving = threading.Lock(), threading.Lock()
        self.reread_journal()

    @cached_property
    def environment(self) -> Mapping[str, str]:
        """For git. The caller's own is known only to the supervisor that begins the turn."""
        return {**os.environ, **self.asked.variables}

    @cached_property
    def live(self) -> Publisher:
        return Publisher(self.run)

    @cached_property
    def events(self) -> Events:
        return Events(self.run.events_file)

    @cached_property
    def secrets(self) -> Secrets:
        with suppress(Refusal):
            return self.run.secrets()
        return Secrets.among(self.environment)

    @property
    def masked_record(self) -> Record:
        return self.secrets.masked_in(self.record)

    def secrets_found(self, more: Secrets) -> None:
        self.secrets |= more
        self.run.add_secrets(more)

    @property
    def phase(self) -> Phase:
        return phase_of(self.run, self.record, self.request, self.journal)

    def answer_to(self, event: Event) -> Answer:
        return answer(self.phase, event)

    # The journal: what a successor needs in order to finish the run.

    def reread_journal(self) -> None:
        journal = self._journal_file.read()
        has_had_turn = phase_of(self.run, self.record, self.request, journal) is Phase.ADMITTED
        if journal is None and self.run.has_started_a_process():
            journal = Journal(admitted=True, round=1, started_at=self.record.started_at)
        self.journal = journal or Journal(admitted=has_had_turn)
        self._follow_workspace()

    def _follow_workspace(self) -> None:
        if not self.journal.workspace:
            return
        request = self.asked.in_workspace(self.journal.workspace)
        if self.journal.role is not Role.OWN:  # other source may well have fewer tests
            request = request._replace(
                settings=request.settings._replace(expect_tests=min(1, request.settings.expect_tests))
            )
        self.request, self.settings = request, request.settings

    def take_cpus(self, count: int) -> None:
        """Runs that go side by side get different ones while there are enough."""
        with self.store.admission_mutex(MUTEX_SECONDS):
            journals = filter(None, (self.store.run(other).journal() for other in self.queue.admitted()))
            taken = [cpu for journal in journals for cpu in journal.cpus]
            self._write_journal(self.journal._replace(cpus=least_used(count, os.sched_getaffinity(0), taken)))

    def admitted(self, private_tmp: Path | None, job_cgroup: Path | None) -> None:
        """For a submitted run this reaches the disk or raises, so that a power cut cannot run it twice."""
        journal = self.journal._replace(admitted=True, private_tmp=private_tmp, job_cgroup=job_cgroup)
        self._write_journal(journal, sync=self.request.submitted)
        self.run.forget_environment()

    def keep_variables(self) -> None:
        """For the run that goes on with this one. Whoever recovers a run does not have them."""
        if fingerprint_of(variables := deciding_variables(self.environment)) == self.asked.environment:
            with suppress(OSError):
                replace_file(self.run / VARIABLES_FILE, codec.line(variables), sync=False)

    def moved_to(self, workspace: Path) -> None:
        self._write_journal(self.journal._replace(workspace=workspace))
        self._follow_workspace()

    def round_began(self, number: int, role: Role, *, is_cold: bool = False) -> None:
        self._write_journal(
            self.journal._replace(
                round=number,
                role=role,
                is_cold=is_cold,
                started_at=self.journal.started_at or timestamp(),
                job=JobExit(),
                job_ended_at=None,
                breach=None,
                trouble=None,
                heard_until=None,
                verdict=None,
            )
        )
        self._follow_workspace()

    def round_did_not_start(self, breach: Breach) -> None:
        self._write_journal(self.journal._replace(round=self.journal.round - 1, breach=breach))

    def round_is_over(self, job: JobExit, breach: Breach | None) -> None:
        """Which came first: the job's own exit, or a reason to stop it."""
        self._write_journal(self.journal._replace(job=job, job_ended_at=time.time(), breach=breach))

    def stop_begins(self) -> None:
        """A test that fails from now on may do so because of the stop."""
        if self.journal.heard_until is None:
            with suppress(OSError):
                size = job_events_file(self.run, self.journal.round).stat().st_size
                self._write_journal(self.journal._replace(heard_until=size))

    def stopped_job_exited(self, job: JobExit) -> None:
        self._write_journal(self.journal._replace(job=job))

    def stopped_by(self, breach: Breach | None) -> None:
        self._write_journal(self.journal._replace(breach=breach))

    def verdict_given(self, verdict: Verdict) -> None:
        self._write_journal(self.journal._replace(verdict=verdict))

    def give_up_turn(self) -> None:
        """From here on, a report that is written in its directory may be the next job's."""
        self._write_journal(self.journal._replace(released_at=self.journal.released_at or time.time()))
        self.queue.give_up_turn(self.run.id)

    def failed_amid(self, trouble: MachineTrouble) -> None:
        self._write_journal(self.journal._replace(trouble=trouble))

    def _write_journal(self, journal: Journal, *, sync: bool = False) -> None:
        """A write that must be synced raises if it fails. No other may hold up what follows it."""
        self.journal = journal
        try:
            self._journal_file.write(journal, sync=sync)
        except OSError:
            if sync:
                raise

    # The record. It is stored whole, and masked where it leaves.

    def watched_by(self, keeper: int, supervisor: int) -> None:
        with self._changing:
            self.record = self.record._replace(pids=Pids(keeper, supervisor, self.record.pids.job))

    def limits_set(self, *, by_kernel: bool) -> None:
        with self._changing:
            self.record = self.record._replace(enforcement="kernel" if by_kernel else "sampled")

    def turn_began(self, environment: Mapping[str, str], injected: dict[str, str]) -> None:
        self.environment = environment
        with self._changing:
            self.record = self.record._replace(state=State.RUNNING, injected=injected)

    def source_read(self, source: Source | None) -> None:
        with self._changing:
            self.record = self.record._replace(source=source)

    def caches_removed(self, paths: Iterable[Path]) -> None:
        with self._changing:
            removed = dict.fromkeys((*self.record.removed_caches, *map(str, paths)))
            self.record = self.record._replace(removed_caches=tuple(removed))

    def job_started(self, pid: int) -> None:
        with self._changing:
            pids = self.record.pids._replace(job=pid)
            self.record = self.record._replace(started_at=self.journal.started_at, pids=pids)

    def jvm_found(self, jvm: Jvm) -> None:
        with self._changing:
            self.record = self.record._replace(jvms=(*self.record.jvms, jvm))

    def processes_counted(self, processes: Processes) -> None:
        with self._changing:
            self.record = self.record._replace(processes=processes)

    def usage_measured(self, usage: Usage) -> None:
        with self._changing:
            self.record = self.record._replace(usage=usage)

    def round_judged(self, judged: Round) -> None:
        with self._changing:
            self.record = self.record._replace(rounds=(*(self.record.rounds or ()), judged))

    def concluded(self, findings: Findings, rounds: tuple[Round, ...] | None = None) -> None:
        with self._changing:
            self.record = self.record._replace(findings=findings, rounds=rounds or self.record.rounds)

    def far_start_is_due(self, key: str) -> None:
        """This reaches the disk or raises, since only the key can stop the far run."""
        if self.journal.far_key != key:
            self._write_journal(self.journal._replace(far_key=key), sync=True)

    def far_stop_settled(self, *, is_confirmed: bool) -> None:
        with self._changing:
            remote = self.record.remote or Remote(self.settings.on)
            self.record = self.record._replace(remote=remote._replace(stop_confirmed=is_confirmed))

    def remote_changed(self, remote: Remote) -> None:
        with self._changing:
            self.record = self.record._replace(remote=remote)

    def far_job_started(self, at: str) -> None:
        self._write_journal(self.journal._replace(started_at=at))
        with self._changing:
            self.record = self.record._replace(state=State.RUNNING, started_at=at)

    def far_run_ended(self, far: Record) -> None:
        """Take over what the far run has measured and found. Its ending comes with `finished`."""
        with self._changing:
            self.record = self.record._replace(
                rounds=far.rounds,
                findings=far.findings,
                usage=far.usage,
                jvms=far.jvms,
                processes=far.processes,
                injected=far.injected,
                enforcement=far.enforcement,
                memory_limit=far.memory_limit,
                removed_caches=far.removed_caches,
            )
        if self.record.source and far.source:
            self.source_read(
                self.record.source._replace(
                    workspace=far.source.workspace,
                    changed_since_submission=far.source.changed_since_submission,
                    changed_during_run=far.source.changed_during_run,
                )
            )
        for note in far.notes:
            self.note(note)

    def note(self, text: str) -> None:
        with self._changing:
            if text not in self.record.notes and len(self.record.notes) < MOST_NOTES:
                self.record = self.record._replace(notes=(*self.record.notes, text))

    def finished(self, ending: Ending) -> None:
        with self._changing:
            self.record = self.record._replace(
                state=State.FINISHED,
                ending=ending._replace(exit_code=int(ending.exit_code)),
                started_at=None if ending.outcome is Outcome.NOT_STARTED else self.journal.started_at,
                finished_at=timestamp(self.journal.released_at),
            )
        if self.settings.on_finish:
            hooks.mark_due(self.store, self.run)

    def save(self) -> bool:
        """Write the record as it is now. False if that failed, which does not end a run."""
        with self._saving:
            record = self.record
            try:
                if record.state is State.FINISHED:
                    self.run.save_final(record)
                else:
                    self.run.save(record)
            except OSError as error:
                self.events.note("record_not_saved", error=explain(error))
                return False
        return True

    def leave(self) -> None:
        """Take a finished run out of the queue."""
        self.run.remove_working_files()
        if not hooks.is_due(self.store, self.run):
            self.run.forget_environment()
        record, request = self.record, self.asked
        is_open_part = (request.shard or request.continues) and record.outcome is not Outcome.COMPLETED
        if not record.can_continue and not is_open_part:
            remove(self.run / VARIABLES_FILE)
        if self.secrets.names:
            self.run.forget_unneeded_secrets()
        self.queue.leave(self.run.id)
