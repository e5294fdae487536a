"""Holds each record against what its job says, and against the processes that are really there."""

from contextlib import suppress
from datetime import datetime

import psutil
from box import ending

from chaos.jobs import KINDS

PROMISES = (
    "the machine stays usable",
    "one heavy job at a time, in order",
    "nothing outlives a run, and nothing else is signalled",
    "every wait ends",
    "an interruption is never a verdict",
    "nothing is lost or run twice",
)
USABLE, ONE_AT_A_TIME, ONLY_ITS_OWN, WAITS_END, TRUE_VERDICTS, EXACTLY_ONCE = PROMISES
MIB = 1 << 20


def processes_of(run_id):
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            environment = process.environ()
            if environment.get("GUARDRUN_RUN_ID") == run_id and "BYSTANDER" not in environment:
                yield process


class Checker:
    def __init__(self):
        self.broken = []
        self._daemon_readings = []

    def expect(self, holds, promise, detail):
        if not holds:
            self.broken.append(f"BROKEN: {promise}: {detail}")
            print(self.broken[-1], flush=True)

    def job_is_over(self, job):
        record, entries = job.record, job.entries
        told = f"{job}: {entries} {record and (ending(record), record['message'])}"
        # While its supervisor is frozen, or both watchers are dead, nobody samples a job.
        was_unwatched = any("killed" in fault or "frozen" in fault for fault in job.suffered)
        self.expect("overran" not in entries or was_unwatched, USABLE, told)
        self.expect("overlapped" not in entries, ONE_AT_A_TIME, told)
        self.expect("overslept" not in entries, WAITS_END, told)
        self.expect(entries.count("started") <= 1, EXACTLY_ONCE, told)
        if record is None:
            was_never_accepted = job.suffered and not (job.is_acknowledged or entries)
            self.expect(was_never_accepted or "run.json damaged" in job.suffered, EXACTLY_ONCE, told)
            return

        self.expect(record["state"] == "finished", EXACTLY_ONCE, told)
        self.expect(record["outcome"] != "not_started" or not entries, TRUE_VERDICTS, told)
        if record["verdict"] != "none" or record["exit_code"] == 0:
            self.expect(f"ended {record['exit_code']}" in entries, TRUE_VERDICTS, told)
            self.expect((record["verdict"] == "pass") == (record["exit_code"] == 0), TRUE_VERDICTS, told)
        if not job.suffered and record["reason"] != "disk_floor":  # another job may have filled the disk
            self.expect(ending(record) == KINDS[job.kind].expected, TRUE_VERDICTS, told)

        survivors = list(processes_of(job.run_id))
        if record["processes"]["proven_empty"]:
            self.expect(not survivors, ONLY_ITS_OWN, f"{told} left {survivors}")
        else:
            self.expect(was_unwatched, ONLY_ITS_OWN, f"{told} is unproven")
            self.expect(record["pids"]["job"] not in [p.pid for p in survivors], ONLY_ITS_OWN, told)
        for process in survivors:
            with suppress(psutil.Error):
                process.kill()

    def storm_is_over(self, jobs):
        def moment(job, field):
            return datetime.fromisoformat(job.record[field]).timestamp()

        # A submitted run may rightly be passed, while it waits for its disk or for a daemon.
        in_line = [job for job in jobs if job.is_heavy and not job.is_submitted and not job.suffered]
        in_line = sorted(
            (job for job in in_line if job.record and job.record["started_at"]), key=lambda j: j.run_id
        )
        for number, earlier in enumerate(in_line):
            for later in in_line[number + 1 : number + 20]:
                came_together = moment(later, "queued_at") - moment(earlier, "queued_at") < 1
                is_in_order = moment(earlier, "started_at") < moment(later, "started_at")
                self.expect(came_together or is_in_order, ONE_AT_A_TIME, f"{later} overtook {earlier}")

        if readings := self._daemon_readings:
            (_, first_rss, _), (_, last_rss, _) = readings[len(readings) // 10], readings[-1]
            self.expect(last_rss - first_rss < 2 * MIB, USABLE, self.daemon_summary())
            self.expect(readings[-1][2] <= readings[0][2] + 3, USABLE, self.daemon_summary())

    def measure_daemon(self, daemon, runs_so_far):
        with suppress(psutil.Error):
            self._daemon_readings.append((runs_so_far, daemon.memory_info().rss, daemon.num_fds()))

    def daemon_summary(self):
        readings = self._daemon_readings
        shown = [*readings[:: len(readings) // 4 + 1], *readings[-1:]]
        return "One daemon: " + "; ".join(
            f"{rss / MIB:.1f} MiB and {descriptors} descriptors at run {runs:,}"
            for runs, rss, descriptors in shown
        )
