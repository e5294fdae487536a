"""A warm remote run, beside what people do by hand. It uses the tests' own sshd, and so takes root."""

import os
import shlex
import shutil
import sys
import time
from collections.abc import Callable
from itertools import count
from statistics import median

from benchmarks.measuring import Rows, ms, seconds_of
from benchmarks.tools import PROGRAM, Guardrun, Tool
from tests.remote.rig import HOST, Site

FOLDERS, FILES_IN_EACH = 200, 100
TIMES = 7
# A workspace is not written twice within one second of the clock, and nobody edits that fast.
THINKING_SECONDS = 1.1


def warm_run(tools: list[Tool]) -> Rows:
    if os.geteuid() or not shutil.which("rsync") or not os.path.exists("/usr/sbin/sshd"):
        print("Skipped remote runs: they need root, rsync and openssh-server.", file=sys.stderr)
        return
    parent = tools[0].folder.parent
    near, far = Guardrun(parent, "near"), parent / "far"
    _write_project(near)
    far.mkdir()
    with Site(far) as site:
        site.start_ssh()
        far_guardrun = f"env GUARDRUN_LOCK_FILE={far}/lock GUARDRUN_DISK_FLOOR=1GiB {PROGRAM}"
        near.environment |= {
            "GUARDRUN_SSH_COMMAND": shlex.join(site.ssh),
            "GUARDRUN_REMOTE_COMMAND": far_guardrun,
        }

        def by_hand() -> None:
            near.call("rsync", "-a", "--delete", "-e", shlex.join(site.ssh), "src/", f"{HOST}:{far}/copy/")
            near.call(*site.ssh, HOST, f"cd {far}/copy && true")

        ours, theirs = _after_each_edit(
            near, [lambda: near.call(*near.running("--on", f"ssh://{HOST}", "true")), by_hand]
        )
    title = f"`run --on ssh://… -- true` after one edit in {FOLDERS * FILES_IN_EACH:,} files"
    yield title, f"1.5 × `rsync` and `ssh` ({ms(theirs)})", [ms(ours)]


def _write_project(near: Guardrun) -> None:
    for folder in range(FOLDERS):
        (path := near.folder / f"src/{folder}").mkdir(parents=True)
        for name in range(FILES_IN_EACH):
            (path / f"{name}.txt").write_text(f"{folder} {name}\n" * 50)
    time.sleep(THINKING_SECONDS)  # or git would distrust the times of these files, and read them on each run
    near.call("sh", "-c", "git add . && git -c user.name=b -c user.email=b@b -c gc.auto=0 commit -m files")


def _after_each_edit(near: Guardrun, actions: list[Callable[[], None]]) -> list[float]:
    """The median time of each, after two rounds to warm up."""
    edits, rounds = count(), []
    for _ in range(TIMES + 2):
        (near.folder / "src/0/0.txt").write_text(f"edit {next(edits)}\n")
        time.sleep(THINKING_SECONDS)
        rounds.append([seconds_of(action) for action in actions])
    return [median(column) for column in zip(*rounds[2:], strict=True)]
