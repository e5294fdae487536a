"""The engine of slurm://, on the login host. `node` is what the job runs.

Slurm is asked only to start the job and to say what has become of it. All else goes through the job's folder
in the spool, and so works while the controller is down. That includes the stop: `scancel` signals the tests
themselves, which may then fail before guardrun has heard of it.
"""

import math
import time
from collections.abc import Mapping
from contextlib import suppress

from guardrun import codec
from guardrun.config.units import MIB, MINUTE
from guardrun.errors import Refusal
from guardrun.executor.remote.endings import lost, unavailable
from guardrun.executor.remote.messages import VERSION, Address, Order
from guardrun.executor.remote.target import shell_line
from guardrun.far.engine import Standing
from guardrun.far.reporting import final_record
from guardrun.far.slurm import CLIENT_SECONDS, NAME_PREFIX, JobList, Slurm, SlurmJob
from guardrun.far.spool import open_spool, remove_job, tidy
from guardrun.host.deadline import Deadline
from guardrun.model import Breach, Exit, Reason
from guardrun.store.far import JobFolder, Key, Note
from guardrun.store.run import Run
from guardrun.store.state import Store
from guardrun.words import shortened

WATCHERS_MEMORY = 100 * MIB
EXTRA_MINUTES = 5  # for the checkout and the reports, so that guardrun's timeout comes before Slurm's
USUAL_QUERY_SECONDS, LAST_QUERY_SECONDS = 3, 1
LAST_WORD_SECONDS = 30  # for the node's last notes, once Slurm has ended the job
NOBODY = "-"  # claims a job so that no node can
_SUBMITTED = "submitted"
_ENDED = ("COMPLETED", "FAILED")  # by itself
_INTERRUPTED = ("BOOT_FAIL", "CANCELLED", "DEADLINE", "NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "TIMEOUT")


class Cluster:
    look_seconds = 0.1

    def __init__(self, address: Address, environment: Mapping[str, str]) -> None:
        if not address.spool:
            raise Refusal("slurm_spool is not set.")
        self.store = open_spool(address.spool, environment)
        self._address, self._environment, self._slurm = address, environment, Slurm(environment)
        self._key = Key(self.store, address.key)
        self._folder = JobFolder(self.store, address.key)
        self._name = NAME_PREFIX + address.key
        self._first_seen: dict[str, float] = {}  # when this process first saw each note
        self._ended_by: Breach | None = None  # what Slurm's list has shown; it forgets a job after a while
        self._is_interrupted = False
        self._last_word: Deadline | None = None

    def prepare(self) -> None:
        """The watchers start on a node, so there is nothing to do here."""

    def start(self, order: Order) -> None:
        folder = self._folder
        if not self._key.take(_SUBMITTED):
            return
        folder.create()
        order = order._replace(request=order.request._replace(queued_at=time.time()))
        try:
            folder.write(Note.ORDER, codec.line(order))
            job_id = self._slurm.submit(self._options(order), self._script(order))
        except (Refusal, OSError):
            if folder.claim(NOBODY):  # or else sbatch has failed, and the job runs all the same
                raise
        else:
            folder.write(Note.JOB_ID, job_id.encode())

    def _options(self, order: Order) -> list[str]:
        settings = order.request.settings
        limits = [f"--time={math.ceil((settings.timeout + settings.grace) / MINUTE) + EXTRA_MINUTES}"]
        if "memory" in order.settings and not any(word.startswith("--mem") for word in order.slurm_args):
            limits.append(f"--mem={math.ceil((settings.memory + WATCHERS_MEMORY) / MIB)}M")
        output = str(self._folder.path / Note.OUTPUT).replace("%", "%%")
        fixed = [f"--job-name={self._name}", f"--partition={self._address.partition}", "--no-requeue"]
        fixed += [
            "--export=NONE",
            "--propagate=NONE",
            "--chdir=/",
            f"--output={output}",
            "--open-mode=append",
        ]
        return ["--nodes=1", "--ntasks=1", *limits, *order.slurm_args, *fixed]  # the last of two wins

    def _script(self, order: Order) -> str:
        job = ["--spool", str(self.store.path), "--key", self._key.text, "--lane", self._address.lane]
        return f"#!/bin/sh\nexec {shell_line([*order.remote_command, 'far', str(VERSION), *job])}\n"

    def cancel(self) -> None:
        if self._key.take(Key.CANCELLED) or self._key.holder() == Key.CANCELLED:
            return
        self._folder.create()  # a start that is still under way will find it claimed
        if not self._folder.claim(NOBODY):
            self._folder.write(Note.CANCEL)

    def look(self) -> Standing:
        folder = self._folder
        if (holder := self._key.holder()) != _SUBMITTED:
            is_cancelled = holder == Key.CANCELLED
            return Standing(is_over=True, may_have_run=not is_cancelled, is_known_gone=is_cancelled)
        job_id = folder.read(Note.JOB_ID).decode() or None
        if folder.claimant() == NOBODY:
            return Standing(
                job_id=job_id,
                is_over=True,
                interruption=self._ended_by,
                may_have_run=False,
                is_known_gone=True,
            )
        # Slurm's word first: a job that it calls ended has written by now whatever it ever will.
        oldest = LAST_QUERY_SECONDS if Note.DONE in self._first_seen else USUAL_QUERY_SECONDS
        job_list = self._slurm.shared_job_list(self.store, oldest)
        notes = folder.notes()
        for note in notes:
            self._first_seen.setdefault(note, time.time())
        own_id, _, node = (folder.claimant() or "").partition("@")
        job = _the_job([job for job in job_list.jobs if job.name == self._name], own_id)
        standing = Standing(self._run(), node or None, job.id if job else job_id)
        if job and job.state in _INTERRUPTED:
            self._ended_by, self._is_interrupted = _interruption(job), True
        if Note.DONE in notes:
            return self._when_done(standing, notes, job_list, job)
        self._ended_by = self._ended_by or self._ended_early(job_list, job, has_begun=bool(node))
        if self._ended_by:
            return self._when_ended_early(standing)
        return standing._replace(waiting_for=None if node else _what_it_waits_for(job_list, job))

    def _when_done(
        self, standing: Standing, notes: set[str], job_list: JobList, job: SlurmJob | None
    ) -> Standing:
        """The controller marks a job before it signals it, so an answer from after the end shows a stop."""
        seen_at = self._first_seen[Note.DONE]
        is_unsettled = job and job.state == "COMPLETING" and time.time() - seen_at < LAST_WORD_SECONDS
        if Note.CANCEL not in notes and (job_list.asked_at < seen_at or is_unsettled):
            return standing
        record = final_record(standing.run)
        # A job that Slurm has only forgotten may have come to its own end.
        if self._is_interrupted or (self._ended_by and record and record.reason is Reason.CANCELLED):
            interruption = self._ended_by
        elif Note.SIGNALLED in notes:
            interruption = lost(f"Slurm signalled job {standing.job_id}")
        elif standing.run is None:
            interruption = self._ended_by or self._not_begun(standing.job_id)
        else:
            interruption = None
        has_run = standing.run is not None
        return standing._replace(
            is_over=True, interruption=interruption, may_have_run=has_run, is_known_gone=not has_run
        )

    def _ended_early(self, job_list: JobList, job: SlurmJob | None, *, has_begun: bool) -> Breach | None:
        """Why Slurm is done with a job that has not said so itself."""
        if job and job.state in _ENDED:
            if has_begun:
                self._is_interrupted = job.state == "FAILED"
                return lost(f"Slurm job {job.id} died{self._last_output()}")
            return self._not_begun(job.id)
        if job or job_list.problem:
            return None
        # Without an id, sbatch may still be at work in another process.
        accepted_at = self._first_seen.get(Note.JOB_ID, time.time() - self._key.age() + CLIENT_SECONDS)
        return lost("Slurm no longer knows the job") if job_list.asked_at > accepted_at else None

    def _when_ended_early(self, standing: Standing) -> Standing:
        """Its processes may live on, as after NODE_FAIL, or its last notes may be slow to arrive."""
        if self._folder.claim(NOBODY):
            return self.look()
        if self._last_word is None:
            self._last_word = Deadline(LAST_WORD_SECONDS, waiting_for="the node")
            with suppress(FileNotFoundError):  # it has been released
                self._folder.write(Note.CANCEL)
        is_over = not self._last_word.left or (self._is_interrupted and bool(final_record(standing.run)))
        return standing._replace(is_over=is_over, interruption=self._ended_by)

    def _not_begun(self, job_id: str | None) -> Breach:
        return unavailable(
            f"Slurm job {job_id} ended before guardrun had begun on its node{self._last_output()}",
            "See that the nodes have slurm_spool and remote_command",
        )

    def _last_output(self) -> str:
        lines = self._folder.read(Note.OUTPUT).decode(errors="replace").strip().splitlines()
        return f" ({shortened(lines[-1], 400).rstrip('.')})" if lines else ""

    def _run(self) -> Run | None:
        store = Store(self._folder.state_dir)
        run_id = Key(store, self._key.text).holder()
        return store.run(run_id) if run_id else None

    def release(self) -> None:
        folder = self._folder
        if Note.DONE not in folder.notes() and Note.ORDER in folder.notes():
            with suppress(Refusal):  # if it does start, it finds nothing to claim
                self._slurm.cancel(self._name)
        # What may still be running keeps its folder, so that its stop can be asked for again.
        is_gone = folder.claimant() in (NOBODY, None) or Note.DONE in folder.notes()
        if is_gone or final_record(self._run()):
            remove_job(self.store, folder)
        tidy(self.store, self._environment)


def _the_job(namesakes: list[SlurmJob], own_id: str) -> SlurmJob | None:
    """One submission can become two jobs. The one that counts has the claim, or may still take it."""
    if own_id:
        return next((job for job in namesakes if job.id == own_id), None)
    return min(namesakes, key=lambda job: job.state in (*_ENDED, *_INTERRUPTED), default=None)


def _interruption(job: SlurmJob) -> Breach:
    if job.state == "TIMEOUT":
        cause = f"Slurm ended job {job.id} at its time limit"
        return Breach(Reason.TIMEOUT, cause, "Check --time in slurm_args", Exit.OUT_OF_TIME)
    if job.state == "OUT_OF_MEMORY":
        return Breach(Reason.OOM_KILL, f"Slurm job {job.id} ran out of memory", "Raise memory")
    return lost(f"Slurm ended job {job.id} as {job.state}")


def _what_it_waits_for(job_list: JobList, job: SlurmJob | None) -> str | None:
    if job_list.problem:
        return f"Slurm's controller does not answer ({job_list.problem})"
    if job and job.state == "PENDING":
        return f"Slurm job {job.id} is pending" + ("" if job.reason == "None" else f" ({job.reason})")
    # A slow prolog, or a slurmd that died during the launch: Slurm then shows it as running for ever.
    return f"Slurm job {job.id} is {job.state}, but has not begun on its node" if job else None
