"""The systemd user manager: scopes, a slice for each lane, and the cgroup that it delegates to a run."""

import os
import pwd
from pathlib import Path

from guardrun.errors import explain
from guardrun.host.cgroup import Cgroup, JobCgroup, own_cgroup
from guardrun.host.deadline import Deadline, Overdue
from guardrun.host.spawn import run_helper

MANAGER_SECONDS = 20
UNLIMITED = 2**64 - 1


class Unavailable(Exception):
    """Why the user manager cannot be used here."""


def check_manager() -> None:
    runtime = os.environ.get("XDG_RUNTIME_DIR")
    if not runtime or not os.path.exists(f"{runtime}/systemd/private"):
        raise Unavailable("there is no systemd user manager in this session")
    if not os.path.exists("/sys/fs/cgroup/cgroup.controllers"):
        raise Unavailable("this machine does not use cgroup v2")


def has_linger() -> bool:
    """Whether the user manager outlives the last login."""
    try:
        return os.path.exists(f"/var/lib/systemd/linger/{pwd.getpwuid(os.geteuid()).pw_name}")
    except KeyError:
        return False


def ask(*command: str) -> str:
    """Run one of systemd's own tools, and return what it printed."""
    try:
        result = run_helper(command, Deadline(MANAGER_SECONDS, waiting_for=command[0]))
    except (OSError, Overdue) as error:
        raise Unavailable(explain(error)) from None
    if not result.succeeded:
        raise Unavailable(f"{command[0]} says: {result.errors}")
    return result.output.decode(errors="replace").strip()


def _call(method: str, signature: str, *values: object) -> None:
    manager = ("org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager")
    ask("busctl", "--user", "call", *manager, method, signature, *map(str, values))


def slice_of(lane: str) -> str:
    return "guardrun-" + lane.replace("-", r"\x2d") + ".slice"  # a plain dash would nest


def enter_scope(run_id: str, lane: str) -> Path:
    """Move this process into a new scope in the lane's slice, and return the scope's cgroup.

    systemd-run would need an exec, exits 1 on failure like a failed test, and expands $ in arguments.
    """
    check_manager()
    unit = f"guardrun-{run_id}-{os.getpid()}.scope"
    properties = (
        ("PIDs", "au", 1, os.getpid()),
        ("Slice", "s", slice_of(lane)),
        ("Delegate", "b", "true"),
        ("CollectMode", "s", "inactive-or-failed"),
    )
    words = [word for entry in properties for word in entry]
    _call("StartTransientUnit", "ssa(sv)a(sa(sv))", unit, "fail", len(properties), *words, 0)
    try:
        return Deadline(MANAGER_SECONDS, waiting_for=f"systemd to start {unit}").wait(
            lambda: path if (path := own_cgroup()) and path.name == unit else None
        )
    except Overdue as error:
        raise Unavailable(str(error)) from None


def limit_scope(scope: Path, lane: str, memory: int, lane_memory: int | None) -> JobCgroup:
    """Split the scope that `enter_scope` made into sup/ and job/, and have the kernel enforce the limits."""
    job = JobCgroup(scope / "job")
    try:
        if "memory" not in (scope / "cgroup.controllers").read_text().split():
            raise Unavailable("the memory controller is not delegated to the user manager")
        for leaf in ("sup", "job"):
            (scope / leaf).mkdir()
        (scope / "sup/cgroup.procs").write_text("0")
        (scope / "cgroup.subtree_control").write_text("+memory")
        (job.path / "memory.max").write_text(str(memory))
        (job.path / "memory.oom.group").write_text("1")
        if (swap := job.path / "memory.swap.max").exists():
            swap.write_text("0")  # or a job over its limit just swaps
        is_alone = len(list(scope.parent.glob("*.scope"))) == 1
        if Cgroup(scope.parent).limit() != lane_memory and (lane_memory or is_alone):
            limit = ("MemoryMax", "t", lane_memory or UNLIMITED)
            _call("SetUnitProperties", "sba(sv)", slice_of(lane), "true", 1, *limit)
    except OSError as error:
        raise Unavailable(explain(error)) from None
    return job
