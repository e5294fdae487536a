"""Keeps a dozen runs in flight, strikes at them, and hands each that is over to the checker."""

import gzip
import json
import os
import random
import subprocess
import sys
import time
from pathlib import Path

from box import GUARDRUN, PROGRAMS, Box, ending

from chaos.bystanders import LAST_PID, Bystanders
from chaos.checker import NO_HARM, ONLY_ITS_OWN, SECRET, WAITS_END, Checker, has_a_piece_of_the_secret
from chaos.editor import Editor
from chaos.faults import SOCKETS_REFUSED, Faults, read_first_line
from chaos.jobs import KINDS, SLOT_CAPACITY, Job
from guardrun.store.files import names_in

IN_FLIGHT = 12
MOST_STARTING = 3
LONGEST_STANDSTILL = 45  # longer than any freeze, and shorter than a hung job lives
PID_RANGE = 3000
RUNS_PER_REMARK = 500
SANDBOX = (sys.executable, PROGRAMS / "sandbox.py")


def mount_tmpfs(folder, size):
    folder.mkdir(exist_ok=True)
    subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size}", "storm", folder], check=True)


class Storm:
    def __init__(self, folder, seed, *, lies=False):
        mount_tmpfs(folder, "1g")
        self.box = box = Box(folder)
        mount_tmpfs(box.state, "300m")  # smaller than the floor, so no guard watches it
        mount_tmpfs(box / "disk", "384m")
        (box / "diaries").mkdir()
        box.env |= {
            "GUARDRUN_WATCH": str(box / "disk"),
            "GUARDRUN_LOG_LIMIT": "16k",
            "GUARDRUN_QUEUE_TIMEOUT": "10m",
            "GUARDRUN_GRACE": "0.5s",
            "GUARDRUN_KEEP_SIZE": "60m",
            "SHOP_TOKEN": SECRET,
            "GUARDRUN_DISK_FLOOR": "320m",
            "GUARDRUN_SLOT_CAPACITY": str(SLOT_CAPACITY),
        }
        self.chance = random.Random(seed)
        self._plan = random.Random(seed)  # the same jobs for a seed, whatever the timing does to the faults
        self.checker, self.bystanders, self.faults = Checker(), Bystanders(), Faults(self)
        self.jobs, self._in_flight, self._helpers = [], [], []
        self._accepted, self._lies = 0, lies
        self._due_sequels, self._tendings = [], 0
        self.is_state_disk_full = self.is_sandbox_due = False
        self._editor = Editor(box, self.chance)

    def call(self, *words, prefix=(), variables=None, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
        streams = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr}
        command = [*prefix, *GUARDRUN, *words]
        child = subprocess.Popen(
            command, cwd=self._editor.checkout, env=self.box.env | (variables or {}), **streams
        )
        self._helpers.append(child)
        return child

    def free_state_disk(self):
        (self.box.state / "ballast").unlink()
        self.is_state_disk_full = False

    def blow(self, runs, faults, seconds):
        self.call("daemon", "start").wait(60)
        began = moved_at = tended_at = time.monotonic()
        while (share := self._accepted / runs) < 1 or self._in_flight or not self.faults.are_all_undone:
            if time.monotonic() - began > seconds:
                runs, faults = min(runs, self._accepted), 0
            starting = sum(job.run_id is None for job in self._in_flight)
            if share < 1 and len(self._in_flight) < IN_FLIGHT and starting < MOST_STARTING:
                self._launch()
            self._find_run_ids()
            if self.chance.random() < 0.3:
                self._editor.edit()
            if self.faults.done.total() < faults * min(1, 1.1 * share):
                self.faults.strike(self._in_flight)
            self.faults.undo_what_is_due()
            # One daemon lives through most of the storm, to show that it does not grow.
            self.faults.spare_the_daemon = share > 1 / 3
            if self._collect():
                moved_at = time.monotonic()
            if time.monotonic() - tended_at > 1:
                tended_at = time.monotonic()
                self._tend()
            if time.monotonic() - moved_at > LONGEST_STANDSTILL:
                self.checker.expect(False, WAITS_END, f"stuck: {', '.join(map(str, self._in_flight))}")
                break
            time.sleep(self.chance.uniform(0.01, 0.08))
        self._check_bystanders(older_than=0)
        self.checker.storm_is_over(self.jobs)

    def _launch(self):
        number = len(self.jobs)
        given = number, self.box / f"diaries/{number}", self._editor.edition
        job = self._due_sequels.pop().sequel(*given) if self._due_sequels else Job.draw(self._plan, *given)
        if job.kind == "stale" and not job.has_snapshot:
            (self._editor.checkout / job.report).write_text("<testsuite><testcase name='old'/></testsuite>")
        if job.kind == "rest":
            Path(f"{job.earlier.diary}.rest").write_text(str(job.diary))
        prefix = ()
        if self.is_sandbox_due and not job.is_submitted:
            prefix, self.is_sandbox_due = SANDBOX, False
            job.endured.add(SOCKETS_REFUSED)
        with open(f"{job.diary}.id", "w") as id_file, open(f"{job.diary}.err", "w") as errors:
            stdout = id_file if job.is_submitted else subprocess.DEVNULL
            job.client = self.call(
                *job.words, prefix=prefix, variables={"DIARY": str(job.diary)}, stdout=stdout, stderr=errors
            )
        self.jobs.append(job)
        self._in_flight.append(job)

    def _find_run_ids(self):
        unnamed = {f"job-{job.number}": job for job in self._in_flight if job.run_id is None}
        known = {job.run_id for job in self.jobs[-200:]}
        newest = (
            sorted(f"{shard}/{run}" for shard in self.box.state.glob("runs/*") for run in names_in(shard))[
                -50:
            ]
            if unnamed
            else ()
        )
        for folder in map(Path, newest):
            request = {} if folder.name in known else read_first_line(folder / "request.json")
            if job := unnamed.get(request.get("name")):
                job.run_id, job.last_edition = folder.name, self._editor.edition
                job.batch = (request.get("shard") or {}).get("batch")
        for job in self._in_flight if self.is_state_disk_full else ():
            job.suffered.add("state disk filled")

    def _collect(self):
        exited = [job for job in self._in_flight if job.client.poll() is not None]
        self._find_run_ids()
        over = [
            job
            for job in exited
            if not any((self.box.state / "active" / run).exists() for run in self._runs_of(job))
        ]
        for job in over:
            self._in_flight.remove(job)
            job.is_acknowledged = bool(Path(f"{job.diary}.id").read_text().strip())
            if job.kind == "shards":
                batch = self._batch_of(job)
                job.record = json.loads(self._output_of("show", batch, "--json") or "null") if batch else None
            elif job.run_id:
                job.record = read_first_line(self.box.folder(job.run_id) / "run.json") or None
                job.in_line_at = read_first_line(self.box.folder(job.run_id) / "events.jsonl").get(
                    "timestamp"
                )
            if self._lies and job.record and job.record["verdict"] == "fail":
                job.record |= {"verdict": "pass", "exit_code": 0}
            self._accepted += job.record is not None
            if job.record and self._accepted % RUNS_PER_REMARK == 0:
                print(f"{self._accepted:,} runs and {self.faults.done.total():,} faults so far", flush=True)
            self.checker.job_is_over(job)
            if (
                job.record
                and KINDS[job.kind].sequel
                and ending(job.record) == KINDS[job.kind].expected
                and not job.suffered
            ):
                self._due_sequels.append(job)
        return over

    def _batch_of(self, job):
        """A client may be killed after it has queued its batch, and before it has printed the id."""
        is_queued = job.batch and (self.box.state / "batches" / job.batch).exists()
        return Path(f"{job.diary}.id").read_text().strip() or (job.batch if is_queued else None)

    def _runs_of(self, job):
        if job.kind == "shards" and (batch := self._batch_of(job)):
            return (self.box.state / "batches" / batch).read_text().split()
        return [job.run_id] if job.run_id else []

    def _output_of(self, *words):
        return self.call(*words, stdout=subprocess.PIPE).communicate(timeout=60)[0]

    def _look_for_secrets(self):
        """In all that leaves a run's folder. Each run's last lines are looked at anyway."""
        said = self._output_of(
            "report", "--since", "20s", "--format", self.chance.choice(["text", "markdown", "html"])
        )
        said += self._output_of(*self.chance.choice([("list", "--json"), ("tests",), ("status", "--json")]))
        for job in [job for job in self.jobs[-50:] if job.record and job.record["failures"]][-1:]:
            said += self._output_of("show", job.run_id)
            self._output_of("export", job.run_id, "--output", archive := self.box / "export.tar.gz")
            said += gzip.decompress(archive.read_bytes()) if archive.exists() else b""
            archive.unlink(missing_ok=True)
        self.checker.source_checks["reports and exports searched for the secret"] += 1
        has_leaked = has_a_piece_of_the_secret(said.decode(errors="replace"))
        self.checker.expect(not has_leaked, NO_HARM, "a view or an export has a piece of the secret")

    def _tend(self):
        self._helpers = [child for child in self._helpers if child.poll() is None]
        if not (daemon := self.faults.daemon()):
            self.call("daemon", "start")
        elif self.faults.spare_the_daemon:
            self.checker.measure_daemon(daemon, self._accepted)
        self.checker.expect(self._editor.is_as_it_was_left(), NO_HARM, "the checkout was changed")
        self._tendings += 1
        if self._tendings % 3 == 0:
            self.call(self.chance.choice(["status", "list", "audit"]))
        if self._tendings % 60 == 20:
            self._look_for_secrets()
            for marker in self.box.state.glob("snapshots/*/last-pruned"):  # as if a day had passed
                os.utime(marker, (0, 0))
        # PIDs wrap around early, so that each is soon somebody else's.
        if int(LAST_PID.read_text()) > PID_RANGE:
            LAST_PID.write_text("1")
        self.bystanders.add()
        self._check_bystanders()

    def _check_bystanders(self, **age):
        for pid in self.bystanders.retire(**age):
            self.checker.expect(False, ONLY_ITS_OWN, f"bystander {pid} was signalled")
