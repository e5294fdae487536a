"""Holds each record against what its job says, and against the processes that are really there."""

from collections import Counter
from contextlib import suppress
from datetime import datetime

import psutil
from box import ending

from chaos.editor import tree_id
from chaos.faults import THREADS_USED_UP
from chaos.jobs import KINDS, PRIORITIES

PROMISES = (
    "the machine stays usable",
    "one heavy job at a time, in order",
    "nothing outlives a run, and nothing else is signalled",
    "every wait ends",
    "an interruption is never a verdict",
    "nothing is lost or run twice",
    "a verdict is about the tests and the source that it names",
    "guardrun does no harm",
    "a run says what the bare command would have said",
)
SECRET = "tok-5e3cr3t-91f-d07a4c-b82e"
USABLE, ONE_AT_A_TIME, ONLY_ITS_OWN, WAITS_END, TRUE_VERDICTS, EXACTLY_ONCE, KNOWN_SOURCE = PROMISES[:7]
NO_HARM, AS_IF_BARE = PROMISES[7:]
TOGETHER_SECONDS = 2  # events closer than this may be recorded in either order
KEPT_SECONDS = 10  # a daemon is kept for 3 s, and then has its grace
MIB = 1 << 20


def has_a_piece_of_the_secret(text):
    return any(SECRET[at : at + 12] in text for at in range(len(SECRET) - 11))


def processes_of(*run_ids):
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            environment = process.environ()
            if environment.get("GUARDRUN_RUN_ID") in run_ids and "BYSTANDER" not in environment:
                yield process


class Checker:
    def __init__(self):
        self.broken = []
        self.source_checks = Counter()
        self._daemon_readings = []

    def expect(self, holds, promise, detail):
        if not holds:
            self.broken.append(f"BROKEN: {promise}: {detail}")
            print(self.broken[-1], flush=True)

    def job_is_over(self, job):
        record, entries = job.record, job.entries
        told = f"{job}: {entries} {record and (ending(record), record['message'])}"
        # While its supervisor is frozen or can open nothing, or both watchers are dead, nobody samples a job.
        was_unwatched = any(
            word in fault for fault in job.suffered for word in ("killed", "frozen", "descriptors")
        )
        self.expect("overran" not in entries or was_unwatched, USABLE, told)
        self.expect("overlapped" not in entries, ONE_AT_A_TIME, told)
        self.expect("overslept" not in entries, WAITS_END, told)
        self.expect(entries.count("started") <= KINDS[job.kind].most_rounds, EXACTLY_ONCE, told)
        said = job.diary.with_suffix(".err").read_text(errors="replace")
        self.expect("Traceback" not in said, TRUE_VERDICTS, f"{told} printed {said}")
        self.expect(not has_a_piece_of_the_secret(said), NO_HARM, told)
        if record is None:
            told += f" printed {said!r}"
            was_never_accepted = job.suffered and not (job.is_acknowledged or entries)
            self.expect(was_never_accepted or "run.json damaged" in job.suffered, EXACTLY_ONCE, told)
            return

        self.expect(record["state"] == "finished", EXACTLY_ONCE, told)
        self.expect(
            record["outcome"] != "not_started" or not entries or job.kind == "shards", TRUE_VERDICTS, told
        )
        # Recovery gives up on a run that it cannot judge. Only a shortage may bring it to that.
        was_given_up = any("could not be judged: see" in note for note in record["notes"])
        had_shortage = any(fault.endswith(("used up", "filled")) for fault in job.suffered | job.endured)
        self.expect(had_shortage or not was_given_up, EXACTLY_ONCE, told)
        self._check_counts(job, told)
        if record["verdict"] != "none" or record["exit_code"] == 0:
            self._check_verdict(job, told)
            self._check_source(job, told)
        doubts = tuple(doubt["kind"] for doubt in record["doubts"] or ())
        # Without a new process, git cannot look at the checkout again.
        was_git_refused = "source_unknown" in doubts and THREADS_USED_UP in job.endured
        has_lost_its_source = "source_changed" in doubts or was_git_refused
        self.expect(job.is_bound_to_its_source or not has_lost_its_source, AS_IF_BARE, told)
        self.expect(not doubts or record["verdict"] != "pass", TRUE_VERDICTS, told)
        # Another job may have filled the disk.
        if not job.suffered and record["reason"] != "disk_floor" and not has_lost_its_source:
            self.expect(ending(record) == KINDS[job.kind].expected, AS_IF_BARE, told)
            if record["verdict"] != "fail" and record["outcome"] == "completed":
                self.source_checks["the true doubts"] += 1
                self.expect(doubts == KINDS[job.kind].doubts, AS_IF_BARE, f"{told} has {doubts}")

        # A daemon that is kept is looked for when the storm is over.
        if job.kind != "shards" and not (job.kind == "warm" and job.said("ended")):
            self._check_processes(job, told, was_unwatched)

    def _check_counts(self, job, told):
        """With or without a verdict, it claims no result that a test did not have."""
        tests, history = job.record["tests"] or {}, [job, *[job.earlier] * (job.kind == "rest")]
        for status in ("passed", "failed") if job.said("began") and job.kind != "chatty" else ():
            really = {test for one in history for [test] in one.said(status)}
            self.expect(tests.get(status, 0) <= len(really), KNOWN_SOURCE, f"{told} has {tests}")
        if job.kind in ("parts", "rest", "shards"):
            ended = [
                test for one in history for status in ("passed", "failed") for [test] in one.said(status)
            ]
            again = ["file.sets"] * (job.kind == "rest")  # a file that was cut starts anew
            self.expect(Counter(ended) <= Counter([*set(ended), *again]), EXACTLY_ONCE, told)

    def _check_verdict(self, job, told):
        """Whatever the job has suffered, a verdict is the true one, and so are its counts."""
        record = job.record
        self.expect(job.said("ended") and ending(record) == KINDS[job.kind].expected, TRUE_VERDICTS, told)
        if counts := KINDS[job.kind].counts:
            self.source_checks[f"the counts of {job.kind}"] += 1
            claimed = {name: count for name, count in (record["tests"] or {}).items() if count}
            is_partial = claimed.pop("partial", False)
            has_lost_some = is_partial and any(
                one["kind"] == "bad_evidence" for one in record["doubts"] or ()
            )
            self.expect(
                claimed == counts or (has_lost_some and job.suffered), KNOWN_SOURCE, f"{told} has {claimed}"
            )
        for cause in record["triage"] or ():
            is_true = (cause["kind"], cause["polluters"]) == ("order", ["dirties"])
            was_cut_short = (
                job.suffered
                or any(one["reason"] for one in record["rounds"])
                or "cut short" in record["message"]
            )
            self.expect(
                is_true or (cause["kind"] == "unknown" and was_cut_short), KNOWN_SOURCE, f"{told} has {cause}"
            )
        for passed, failed in job.said("tests"):
            tests = record["tests"] or {}
            counts = tests.get("passed"), tests.get("failed")
            self.expect(counts == (int(passed), int(failed)), KNOWN_SOURCE, f"{told} has {tests}")

    def _check_source(self, job, told):
        source, editions = job.record["source"] or {}, {int(number) for [number] in job.said("edition")}
        told = f"{told} has {source}"
        if job.has_snapshot:
            self.source_checks["a snapshot's tree"] += 1
            files = {name: f"{line}\n".encode() for name, line in job.said("file")}
            self.expect(source.get("tree") == tree_id(files), KNOWN_SOURCE, told)
            is_as_accepted = all(job.first_edition <= edition <= job.last_edition for edition in editions)
            self.expect(len(editions) == 1 and is_as_accepted, KNOWN_SOURCE, told)
        elif job.is_bound_to_its_source and source.get("changed_during_run") is not None:
            self.source_checks["a checkout that stood still"] += 1
            self.expect(len(editions) == 1, KNOWN_SOURCE, told)
            self.expect(not job.is_submitted or max(editions) <= job.last_edition, KNOWN_SOURCE, told)
        elif len(editions) > 1:
            self.source_checks["an edit during the run"] += 1
            self.expect(source.get("changed_during_run") is not False, KNOWN_SOURCE, told)
            is_told = source.get("changed_during_run") or job.suffered or job.endured
            self.expect(is_told, KNOWN_SOURCE, told)

    def _check_processes(self, job, told, was_unwatched):
        record, survivors = job.record, list(processes_of(job.run_id))
        if record["processes"]["proven_empty"]:
            self.expect(not survivors, ONLY_ITS_OWN, f"{told} left {survivors}")
        else:
            self.expect(was_unwatched, ONLY_ITS_OWN, f"{told} is unproven")
            self.expect(record["pids"]["job"] not in [p.pid for p in survivors], ONLY_ITS_OWN, told)
        for process in survivors:
            with suppress(psutil.Error):
                process.kill()

    def storm_is_over(self, jobs):
        # A submitted run may rightly be passed, while it waits for its disk or for a daemon.
        started = [job for job in jobs if job.record and job.record["started_at"] and not job.suffered]
        in_foreground = [job for job in started if not job.is_submitted]
        self._check_order([job for job in in_foreground if job.is_heavy])
        self._check_order([job for job in in_foreground if job.slots])
        self._check_daemon()
        self._check_kept_daemons({job.run_id for job in jobs if job.kind == "warm" and not job.suffered})

    def _check_kept_daemons(self, runs):
        _, alive = psutil.wait_procs(list(processes_of(*runs)), timeout=KEPT_SECONDS)
        self.expect(not alive, ONLY_ITS_OWN, f"{alive} were kept past their time")

    def _check_order(self, line):
        """No run starts while one that ranks before it is waiting."""

        def moment(job, field):
            return datetime.fromisoformat(job.record[field]).timestamp()

        def ranks_before(one, other):
            if one.priority != other.priority:
                return PRIORITIES.index(one.priority) < PRIORITIES.index(other.priority)
            return moment(one, "queued_at") < moment(other, "queued_at") - TOGETHER_SECONDS

        for number, job in enumerate(line):
            started_at = moment(job, "started_at")
            for other in line[max(0, number - 50) : number + 50]:
                since = datetime.fromisoformat(other.in_line_at or other.record["queued_at"]).timestamp()
                until = moment(other, "started_at")
                was_waiting = since + TOGETHER_SECONDS < started_at < until
                if job.slots:  # two that fit side by side start together
                    was_waiting &= started_at < until - TOGETHER_SECONDS
                self.expect(
                    not (was_waiting and ranks_before(other, job)), ONE_AT_A_TIME, f"{job} overtook {other}"
                )

    def _check_daemon(self):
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
