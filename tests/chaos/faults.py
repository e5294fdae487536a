"""What the storm does to guardrun. Each fault returns whether it found a victim."""

import json
import re
import signal
import time
from collections import Counter
from contextlib import suppress
from functools import partial

import psutil

from chaos.jobs import KINDS

FEW_DESCRIPTORS = 6  # fewer than a watcher has open, but no fewer than it polls at once
SOCKETS_REFUSED, THREADS_USED_UP = "sockets refused", "threads used up"
# These must not change how a run ends.
HARMLESS = {SOCKETS_REFUSED, THREADS_USED_UP, "lock file deleted"}


def guardrun_process(pid):
    """psutil checks a process's identity before each signal, which matters where PIDs are reused."""
    with suppress(psutil.Error, ValueError, TypeError):
        if pid and "guardrun" in (process := psutil.Process(pid)).cmdline()[:4]:
            return process
    return None


def read_first_line(path):
    with suppress(OSError, ValueError):
        return json.loads(path.read_bytes().partition(b"\n")[0])
    return {}


def send(processes, *signums):
    for signum in signums:
        for process in processes:
            with suppress(psutil.Error):
                process.send_signal(signum)
    return bool(processes)


def set_limits(processes, resource, limits):
    for process in processes:
        with suppress(psutil.Error):
            process.rlimit(resource, limits)
    return bool(processes)


class Faults:
    def __init__(self, storm):
        self._storm, self._box, self._chance = storm, storm.box, storm.chance
        self._undoings = []
        self.done = Counter()
        self.spare_the_daemon = False
        self._all = {
            "keeper killed": partial(self._kill, ["keeper"]),
            "supervisor killed": partial(self._kill, ["supervisor"]),
            "both killed": partial(self._kill, ["keeper", "supervisor"]),
            "all killed, PIDs reused": self._kill_all_and_reuse_pids,
            "daemon killed": partial(self._kill, ["daemon"]),
            "client killed": partial(self._kill, ["client"]),
            **{
                f"{who} frozen": partial(self._freeze, who)
                for who in ("keeper", "supervisor", "daemon", "client")
            },
            "cancelled": self._cancel,
            "stopped between two parts": self._stop_between_parts,
            "file damaged": self._damage,
            "state disk filled": self._fill_state_disk,
            THREADS_USED_UP: partial(self._use_up, psutil.RLIMIT_NPROC, 1),
            "descriptors used up": partial(self._use_up, psutil.RLIMIT_NOFILE, FEW_DESCRIPTORS),
            SOCKETS_REFUSED: self._sandbox_the_next_run,
            "lock file deleted": self._delete_lock,
        }

    def strike(self, jobs):
        # Faults that seldom find a victim are tried more often.
        [name] = self._chance.choices(list(self._all), [(1 + self.done[name]) ** -2 for name in self._all])
        for job in self._chance.sample(jobs, len(jobs)):
            if self._all[name](job):
                self.done[name] += 1
                # Without a new process, there can be no further round.
                if name in HARMLESS and not (name == THREADS_USED_UP and KINDS[job.kind].most_rounds > 1):
                    job.endured |= {name} - {SOCKETS_REFUSED}
                elif "daemon" not in name:
                    job.suffered.add(name)
                return

    def undo_what_is_due(self):
        for entry in [entry for entry in self._undoings if entry[0] <= time.monotonic()]:
            self._undoings.remove(entry)
            entry[1]()

    @property
    def are_all_undone(self):
        return not self._undoings

    def daemon(self):
        return guardrun_process(
            read_first_line(self._box.state / "locks/daemon").get("identity", {}).get("pid")
        )

    def _victims(self, job, *roles):
        pulse = read_first_line(self._box.folder(job.run_id) / "pulse") if job.run_id else {}
        keeper, watcher = pulse.get("keeper_pid"), pulse.get("watcher", {}).get("pid")
        found = {
            "keeper": guardrun_process(keeper),
            "supervisor": watcher != keeper and guardrun_process(watcher),
        }
        for role, process in found.items():
            with suppress(psutil.Error):
                is_its_own = process and {job.run_id, f"job-{job.number}"} & set(process.cmdline())
                found[role] = process if is_its_own else None
        found["client"] = job.is_submitted and job.client.poll() is None and guardrun_process(job.client.pid)
        found["daemon"] = self.daemon()
        return [found[role] for role in roles] if all(found[role] for role in roles) else []

    def _kill(self, roles, job):
        if "daemon" in roles and self.spare_the_daemon:
            return False
        return send(self._victims(job, *roles), signal.SIGSTOP, signal.SIGKILL)

    def _freeze(self, role, job):
        victims = self._victims(job, role)
        # One freeze in ten outlasts the keeper's watch on its supervisor.
        seconds = 18 if self._chance.random() < 0.1 else self._chance.uniform(0.1, 2)
        self._undoings.append((time.monotonic() + seconds, partial(send, victims, signal.SIGCONT)))
        return send(victims, signal.SIGSTOP)

    def _kill_all_and_reuse_pids(self, job):
        watchers = self._victims(job, "keeper", "supervisor")
        if not watchers or not (ledger := self._box.folder(job.run_id) / "ledger").exists():
            return False
        send(watchers, signal.SIGSTOP)
        with suppress(psutil.Error):
            watchers += watchers[0].children(recursive=True)  # the sentinel too
        send(watchers, signal.SIGKILL)
        job.client.poll()
        pids = {int(pid) for pid in re.findall(rb'\]", (\d+), ', ledger.read_bytes())}
        patience = time.monotonic() + 0.1
        while any(map(psutil.pid_exists, pids)) and time.monotonic() < patience:
            time.sleep(0.002)
        for pid in sorted(pids)[:5]:
            self._storm.bystanders.add(pid, job.run_id)
        return True

    def _use_up(self, resource, limit, job):
        """To the watchers, this is as if the job had taken all that there is."""
        watchers = self._victims(job, "keeper", "supervisor") if job.entries else []
        limits = psutil.Process().rlimit(resource)
        restore = partial(set_limits, watchers, resource, limits)
        self._undoings.append((time.monotonic() + self._chance.uniform(0.2, 3), restore))
        return set_limits(watchers, resource, (limit, limits[1]))

    def _sandbox_the_next_run(self, _):
        was_due, self._storm.is_sandbox_due = self._storm.is_sandbox_due, True
        return not was_due

    def _delete_lock(self, job):
        with suppress(FileNotFoundError):
            if job.is_heavy:
                self._box.lock.unlink()
                return True
        return False

    def _cancel(self, job):
        if job.run_id:
            self._storm.call("cancel", job.run_id, "--lane", job.lane)
        return bool(job.run_id)

    def _stop_between_parts(self, job):
        folder = self._box.folder(job.run_id) if job.run_id and job.kind == "parts" else None
        journal = read_first_line(folder / "journal") if folder else {}
        if journal.get("round") != 1 or not journal.get("job_ended_at"):
            return False
        with suppress(OSError):  # as `cancel` does, which would take too long to start
            (folder / "cancel").touch()
        return self._cancel(job)

    def _damage(self, job):
        name = self._chance.choice(
            ["run.json", "request.json", "journal", "pulse", "ledger", "environment.json"]
        )
        with suppress(OSError, TypeError), open(self._box.folder(job.run_id) / name, "r+b", 0) as file:
            # Nobody can recover a run without its ledger. A torn last line is what a crash leaves.
            file.seek(0, 2) if name == "ledger" else file.seek(self._chance.randrange(8))
            file.write(b'\n["torn' if name == "ledger" else b"\0\xff\0")
            job.suffered.add(f"{name} damaged")
            return True
        return False

    def _fill_state_disk(self, _):
        if (ballast := self._box.state / "ballast").exists():
            return False
        with suppress(OSError), open(ballast, "wb", 0) as file:
            while file.write(bytes(8 << 20)):
                pass
        self._storm.is_state_disk_full = True
        self._undoings.append(
            (time.monotonic() + self._chance.uniform(0.2, 1.5), self._storm.free_state_disk)
        )
        return True
