"""Slurm's clients: sbatch, squeue, scancel and sinfo."""

import os
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from guardrun import codec
from guardrun.errors import Refusal
from guardrun.host.deadline import Deadline, Overdue
from guardrun.host.spawn import run_helper
from guardrun.store.far import asking_slurm, job_list_file
from guardrun.store.files import replace_file
from guardrun.store.state import Store
from guardrun.words import shortened

CLIENT_SECONDS = 120
NAME_PREFIX = "guardrun-"
# These would steer the clients: another partition, another format, several copies of the job.
_STEERING = ("SBATCH_", "SQUEUE_", "SCANCEL_", "SINFO_", "SLURM_")
_TO_FIND_THE_CONTROLLER = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT")


class SlurmJob(NamedTuple):
    id: str
    name: str
    state: str
    reason: str


class JobList(NamedTuple):
    """This account's jobs from guardrun, as one `squeue` gave them."""

    asked_at: float = 0
    answered_at: float = 0
    jobs: tuple[SlurmJob, ...] = ()
    problem: str | None = None  # why the controller gave no answer


class Slurm:
    """A method raises a Refusal with the client's own words if that fails."""

    def __init__(self, environment: Mapping[str, str]) -> None:
        self._environment = {
            name: value
            for name, value in environment.items()
            if not name.startswith(_STEERING) or name in _TO_FIND_THE_CONTROLLER
        }

    def submit(self, options: Sequence[str], script: str) -> str:
        """Returns the job's id. A job may have been accepted even if this raises."""
        printed = self._call("sbatch", *options, "--parsable", input=os.fsencode(script))
        job_id = printed.rpartition("\n")[2].partition(";")[0]
        if not job_id.isdigit():
            raise Refusal(f"sbatch printed no job id, but {printed[:200]!r}. Check slurm_args.")
        return job_id

    def cancel(self, name: str) -> None:
        """By name, since a controller that has crashed gives ids out again."""
        self._call("scancel", "--quiet", f"--user={os.getuid()}", f"--name={name}")

    def partition_states(self, partition: str) -> list[str]:
        return self._call("sinfo", "--noheader", f"--partition={partition}", "--format=%a").split()

    def shared_job_list(self, spool: Store, oldest: float) -> JobList:
        """Asks the controller only if nobody has for `oldest` seconds, and nobody is doing so now."""
        if _is_recent(known := _read(job_list_file(spool)), oldest):
            return known
        with suppress(Overdue), asking_slurm(spool):
            if not _is_recent(known := _read(job_list_file(spool)), oldest):
                known = self._job_list()
                replace_file(job_list_file(spool), codec.line(known), sync=False)
        return known

    def _job_list(self) -> JobList:
        asked_at = time.time()
        options = "--noheader", "--all", "--states=all", f"--user={os.getuid()}"
        try:
            listing = self._call("squeue", *options, "--Format=JobID:|,Name:|,State:|,Reason:|")
        except Refusal as problem:
            return JobList(asked_at, time.time(), problem=str(problem))
        rows = (line.split("|")[:4] for line in listing.splitlines())
        jobs = (SlurmJob(*row) for row in rows if len(row) == 4 and row[1].startswith(NAME_PREFIX))
        return JobList(asked_at, time.time(), tuple(jobs))

    def _call(self, *command: str, input: bytes = b"") -> str:
        try:
            deadline = Deadline(CLIENT_SECONDS, waiting_for=command[0])
            result = run_helper(command, deadline, self._environment, input=input, cwd=Path("/"))
        except FileNotFoundError:
            raise Refusal(f"{command[0]} is not on the PATH of {os.uname().nodename}") from None
        except Overdue as error:
            raise Refusal(str(error)) from None
        if not result.succeeded:
            raise Refusal(shortened(" ".join(result.errors.split()), 400) or f"{command[0]} failed")
        return result.output.decode(errors="replace").strip()


def _read(path: Path) -> JobList:
    with suppress(OSError, ValueError):
        return codec.loads(JobList, path.read_bytes())
    return JobList()


def _is_recent(job_list: JobList, oldest: float) -> bool:
    return abs(time.time() - job_list.answered_at) < oldest
