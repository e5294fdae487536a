"""The checks of `doctor`. Where it can, each does what a run would do, and does not guess."""

import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from guardrun.api import hosted, status
from guardrun.api.context import Context
from guardrun.api.doctor_finding import Finding, Health
from guardrun.api.doctor_java import check_java
from guardrun.api.requests import Draft
from guardrun.api.run import plan_run
from guardrun.checkout.git import OLDEST_GIT, Git
from guardrun.checkout.source import GIT_SECONDS
from guardrun.config.units import duration, size
from guardrun.daemon import control, unit
from guardrun.errors import Refusal, explain
from guardrun.executor.remote.connection import FarRefusal, Unreachable
from guardrun.executor.remote.contact import Contact, OutOfContact
from guardrun.executor.remote.messages import Errand
from guardrun.host import lock, systemd
from guardrun.host.caller import Caller, ends_background_processes
from guardrun.host.cgroup import Enclosure
from guardrun.host.deadline import Deadline, Overdue
from guardrun.host.identity import has_pidfd
from guardrun.host.reaper import become_subreaper
from guardrun.host.stacks import find_py_spy
from guardrun.host.tree import has_children_file
from guardrun.model import Breach, Reason
from guardrun.scheduler import wording
from guardrun.scheduler.decision import Refuse
from guardrun.store import presence
from guardrun.store.accepting import storing
from guardrun.tools import all_tools
from guardrun.tools.junit import JAR
from guardrun.tools.probing import SOURCES, can_hold_probes

TRIAL_SECONDS = 1.5  # long enough for the supervisor's second heartbeat
PATIENCE_SECONDS = 30  # for a far machine
# The trial is to end at its timeout, whatever the user's own settings are.
_TRIAL_SETTINGS: dict[str, object] = {
    "timeout": TRIAL_SECONDS,
    "light": True,
    "memory_floor": 0,
    "on": "local",
    "cgroup": "off",
    "jvm_mode": "observe",
    "report": [],
    "snapshot": False,
    "exact_head": False,
    **dict.fromkeys(("on_finish", "preflight", "round_timeout", "stall", "silence")),
}


def examine(open_context: Callable[[], Context]) -> list[Finding]:
    """This moves the process into a systemd scope where it can, so it is for the command line only."""
    try:
        context = open_context()
    except Refusal as refusal:
        return [Finding("settings", Health.BROKEN, str(refusal)), *_processes()]

    sources = dict.fromkeys(origin for origin in context.origins.values() if origin != "default")
    findings = [Finding("settings", Health.OK, f"from {', '.join(['the defaults', *sources])}")]
    checks = {
        "state": _state,
        "lock": _lock,
        "room": _room,
        "trial run": _trial_run,
        "git": _git,
        "Java": check_java,
        "probes": _probes,
        "daemon": _daemon,
        "memory limit": _memory_limit,  # last, since the headroom is another inside a scope
    }
    is_remote = context.settings.on != "local"
    if is_remote:  # the guards are the far machine's
        checks = {"state": _state, "git": _git, "daemon": _daemon, "connection": check_remote}
    for subject, check in checks.items():
        try:
            findings += check(context)
        except (Refusal, OSError, Overdue) as error:
            findings.append(Finding(subject, Health.BROKEN, explain(error)))
    return findings if is_remote else [*findings, *_processes(), *_time(context)]


def _probes(context: Context) -> Iterator[Finding]:
    settings = context.settings
    if not settings.probes:
        yield Finding("probes", Health.UNAVAILABLE, "they are turned off", "set probes = true")
    elif not can_hold_probes(settings.state_dir):
        why = f"the tools would split the path {settings.state_dir}"
        yield Finding("probes", Health.UNAVAILABLE, why, "choose a state_dir without spaces or punctuation")
    else:
        tools = [tool for tool in all_tools() if tool.hears]
        yield Finding("probes", Health.OK, f"tests are heard from {', '.join(tool.hears for tool in tools)}")
        if not (SOURCES / JAR).exists():
            why = "it was installed without a JDK, so tests on the JVM are known only from reports"
            yield Finding("JVM probe", Health.UNAVAILABLE, why, "install guardrun again with javac on PATH")


def _trial_run(context: Context) -> Iterator[Finding]:
    """Start a job with a child of its own, watch it, and stop it. It has a state directory to itself."""
    with TemporaryDirectory(prefix="guardrun-doctor-", ignore_cleanup_errors=True) as folder:
        flags = {"state_dir": f"{folder}/state", **_TRIAL_SETTINGS}
        trial = Context(Path(folder), context.environment, flags, remark=lambda _: None)
        caller = Caller({"PATH": os.defpath}, umask=0o077)
        plan = plan_run(trial, caller, Draft(["/bin/sh", "-c", "sleep 30 & sleep 30"]))
        record = hosted.run_to_its_end(trial, plan)
    if record.reason is Reason.TIMEOUT and not record.processes.remaining:
        yield Finding("trial run", Health.OK, "a small job was started, watched, and stopped at its timeout")
    else:
        why = f"a small job should have been stopped at its timeout. {record.message}"
        yield Finding("trial run", Health.BROKEN, why, "look for system calls that a sandbox refuses")


def _broken(subject: str, breach: Breach) -> Finding:
    return Finding(subject, Health.BROKEN, breach.cause, breach.remedy)


def _state(context: Context) -> Iterator[Finding]:
    with storing(context.store):
        context.store.check_writable()
    yield Finding("state", Health.OK, f"in {context.store.path}")


def _git(context: Context) -> Iterator[Finding]:
    fix = f"install git {OLDEST_GIT} or later"
    if not shutil.which("git", path=context.environment.get("PATH")):
        yield Finding("git", Health.UNAVAILABLE, "none is on PATH, so no source is recorded or frozen", fix)
        return
    git = Git.in_checkout(Path("/"), context.environment, Deadline(GIT_SECONDS, waiting_for="git"))
    if problem := git.too_old():
        yield Finding("git", Health.BROKEN, problem, fix)
    else:
        yield Finding("git", Health.OK, f"version {git.version()}; {OLDEST_GIT} is the oldest that works")


def _lock(context: Context) -> Iterator[Finding]:
    path = context.settings.lock_file
    if not context.settings.lock:
        yield Finding("lock", Health.UNAVAILABLE, "lock is off, or light is on", "guardrun config")
        return
    os.close(lock.open_lock_file(path))
    holder = wording.own_holder(context.queue, path) or wording.outside_holder(path)
    state = f"held by {holder}" if holder else "free"
    yield Finding("lock", Health.ENFORCED, f"flock on {path}, which is {state}")


def _room(context: Context) -> Iterator[Finding]:
    settings = context.settings
    room, decision = status.check(context)
    if isinstance(decision, Refuse):
        subject = "disk floor" if decision.breach.reason is Reason.DISK_FLOOR else "memory floor"
        yield _broken(subject if decision.breach.reason else "slots", decision.breach)
    for watched, sample in room.disks:
        why = f"{sample.mount} has {size(sample.free)} free; floor {size(watched.floor.space)}"
        yield Finding("disk floor", Health.SAMPLED, why)
    if not room.disks and not room.problems:
        yield Finding("disk floor", Health.UNAVAILABLE, "the floors are 0", "guardrun config")
    if not room.memory:
        return
    why = f"{room.memory.place} has {size(room.memory.free)} left; floor {size(settings.memory_floor)}"
    yield Finding("memory floor", Health.SAMPLED, why)
    enclosure = Enclosure.around_me(settings.cgroup_path)
    if enclosure.oom_kills() is None:
        why = "no counter can be read, so an OOM kill is unproven"
        yield Finding("OOM evidence", Health.UNAVAILABLE, why)
    else:
        yield Finding("OOM evidence", Health.SAMPLED, f"from the counter of {enclosure.name or 'the host'}")


def _memory_limit(context: Context) -> Iterator[Finding]:
    settings = context.settings
    limit = f"{size(settings.memory)} for a run"
    if settings.cgroup == "off":
        yield Finding("memory limit", Health.SAMPLED, f"{limit}; cgroup is off", "set cgroup to auto")
        return
    try:
        scope = systemd.enter_scope("doctor", settings.lane)
        systemd.limit_scope(scope, settings.lane, settings.memory, settings.lane_memory)
    except systemd.Unavailable as problem:
        health = Health.BROKEN if settings.cgroup == "require" else Health.SAMPLED
        fix = "on a machine with systemd and cgroup v2: loginctl enable-linger, then log in again"
        if health is Health.BROKEN:
            fix += "; or set cgroup to auto"
        yield Finding("memory limit", health, f"{limit}; no cgroup enforces it, since {problem}", fix)
    else:
        yield Finding("memory limit", Health.ENFORCED, f"{limit}, by the kernel in a systemd scope")


def _daemon(context: Context) -> Iterator[Finding]:
    if sandbox := ends_background_processes(context.environment):
        yield Finding(
            "daemon", Health.UNAVAILABLE, f"{sandbox} would end it, so submit is refused", "use guardrun run"
        )
        return
    control.check_reachable(context.store)
    daemon = presence.read(context.store)
    is_installed = unit.is_installed_for(context.store.path, context.environment)
    state = f"running as process {daemon.identity.pid}" if daemon else "not running; submit starts it"
    if daemon and not presence.is_dispatching(context.store):
        fix = "guardrun daemon stop && guardrun daemon start"
        yield Finding("daemon", Health.BROKEN, f"{state}, but suspended: no queued run starts", fix)
    elif daemon and (problem := control.why_unfit(context.store, daemon)):
        fix = "guardrun daemon start replaces it, and so does the next submit"
        yield Finding("daemon", Health.BROKEN, f"{state}, but {problem}", fix)
    else:
        yield Finding("daemon", Health.OK, state)
    try:
        systemd.check_manager()
    except systemd.Unavailable as no_manager:
        why = f"{no_manager}, so nothing restarts the daemon after a crash or a reboot"
        yield Finding("systemd", Health.UNAVAILABLE, why, "guardrun daemon start, from cron's @reboot")
        return
    if is_installed:
        yield Finding("systemd", Health.OK, f"{unit.path(context.environment)} restarts the daemon")
    else:
        fix = "guardrun daemon install"
        yield Finding("systemd", Health.UNAVAILABLE, "the service is not installed", fix)
    if systemd.has_linger():
        yield Finding("linger", Health.OK, "runs go on after you log out")
    else:
        yield Finding("linger", Health.UNAVAILABLE, "runs end when you log out", "loginctl enable-linger")


def _processes() -> Iterator[Finding]:
    sandbox = "use Linux 5.3 or later, or allow it in the sandbox"
    if has_pidfd():
        yield Finding("pidfd", Health.ENFORCED, "a signal cannot reach a process that has reused a PID")
    else:
        yield Finding("pidfd", Health.UNAVAILABLE, "identities are compared just before each kill", sandbox)
    if not become_subreaper():
        why = "PR_SET_CHILD_SUBREAPER is refused, so an orphan can escape between two samples"
        yield Finding("reaping", Health.SAMPLED, why, sandbox)
    else:
        why = "orphans are adopted, and a run's end is proven"
        if not has_children_file():
            why += "; without /proc's children file, each sample reads every process"
        yield Finding("reaping", Health.ENFORCED, why)


def _time(context: Context) -> Iterator[Finding]:
    settings = context.settings
    stall = duration(settings.stall) if settings.stall else "off"
    yield Finding("deadlines", Health.ENFORCED, f"timeout {duration(settings.timeout)}, stall {stall}")
    if py_spy := find_py_spy():
        yield Finding("hang dumps", Health.OK, f"of JVMs, and of Python through {py_spy}")
    else:
        yield Finding("hang dumps", Health.OK, "of JVMs, but not of Python", "pip install py-spy")


def check_remote(context: Context) -> Iterator[Finding]:
    settings = context.settings
    settings = settings._replace(reconnect_timeout=min(settings.reconnect_timeout, PATIENCE_SECONDS))
    try:
        with Contact(settings, context.environment, "doctor") as contact:
            contact.connect()
            findings, _ = contact.persist(
                lambda connection: connection.ask(Errand.CHECK, tuple[Finding, ...])
            )
    except Unreachable as problem:
        yield Finding("connection", Health.BROKEN, f"{settings.on} cannot be used: {problem}", problem.remedy)
    except (FarRefusal, OutOfContact) as problem:
        why = f"{settings.on} greets, and then fails: {problem}"
        yield Finding("connection", Health.BROKEN, why, "run `guardrun doctor` there")
    else:
        yield Finding("connection", Health.OK, f"{settings.on} answers")
        yield from findings
