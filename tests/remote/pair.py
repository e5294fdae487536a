"""Two boxes: one that is given the commands, and one that stands for the far machine's account."""

import json
import os
from contextlib import suppress

from box import GUARDRUN, wait_for
from rig import HOST, PARTITION

from guardrun.executor.remote.messages import VERSION

SSH = f"ssh://{HOST}"
SLURM = f"slurm://{HOST}/{PARTITION}"
LOCAL_SLURM = f"slurm:///{PARTITION}"


def configure(box, **settings):
    (path := box.home / ".config/guardrun/config.toml").parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{name} = {json.dumps(value)}\n" for name, value in settings.items()))


def connect(near, far, site):
    """In a job, $BOX is the far box's root, so `hold` is seen and released through that box."""
    far.prefix = site.enter
    far_guardrun = ["env", *(f"{name}={value}" for name, value in far.env.items()), *GUARDRUN]
    near.env["SLURM_CONF"] = str(site.slurm_conf)
    configure(near, ssh_command=site.ssh, remote_command=far_guardrun, slurm_spool=str(far.root / "spool"))


def running(near):
    """The newest record, once the near side has seen its job start."""
    return wait_for(lambda: [record for record in near.records() if record["state"] == "running"])[-1]


def held(near, far, name="holding"):
    wait_for((far / name).exists)
    return running(near)


def far_guardruns(far):
    """The PIDs of the sessions, and of the watchers that they have forked and that have no connection."""
    sessions, watchers = [], []
    for pid, command in far.processes().items():
        with suppress(OSError):
            if command.endswith(f"guardrun far {VERSION} ") and "ssh " not in command:
                (watchers if os.readlink(f"/proc/{pid}/fd/0") == os.devnull else sessions).append(pid)
    return sessions, watchers


def job_folders(far):
    return [*far.root.glob("spool/*/jobs/*")]
