"""Innocent processes. They block every signal, so one that is sent to them stays in view."""

import os
import re
import signal
import time
from pathlib import Path

LIFE_SECONDS = 15
LAST_PID = Path("/proc/sys/kernel/ns_last_pid")  # of the storm's own namespace


class Bystanders:
    def __init__(self):
        self._born = {}
        self.total = self.on_recorded_pids = 0

    def add(self, wanted_pid=None, run_id=""):
        """With a run's id in its environment, so that it looks related."""
        if wanted_pid:
            LAST_PID.write_text(str(wanted_pid - 1))
        environment = {"GUARDRUN_RUN_ID": run_id, "BYSTANDER": "1"}
        pid = os.posix_spawn("/bin/sleep", ["sleep", "55"], environment, setsigmask=signal.valid_signals())
        self._born[pid] = time.monotonic()
        self.total += 1
        self.on_recorded_pids += pid == wanted_pid

    def retire(self, older_than=LIFE_SECONDS):
        """Yields the PIDs of those that were harmed."""
        for pid in [pid for pid, born in self._born.items() if time.monotonic() - born >= older_than]:
            status = Path(f"/proc/{pid}/status").read_text()
            if re.search(r"State:\s+[TZ]|(SigPnd|ShdPnd):\s+0*[1-9a-f]", status):
                yield pid
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
            del self._born[pid]
