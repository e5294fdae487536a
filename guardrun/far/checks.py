"""The far side's part of `doctor --on`."""

import os
from collections.abc import Callable, Iterator, Mapping

from guardrun import __version__
from guardrun.api import status
from guardrun.api.doctor_finding import Finding, Health
from guardrun.errors import Refusal, explain
from guardrun.executor.remote.messages import Address
from guardrun.far.runs import far_context
from guardrun.far.slurm import Slurm
from guardrun.far.spool import open_spool
from guardrun.host import lock
from guardrun.host.deadline import Deadline, Overdue
from guardrun.host.spawn import run_helper
from guardrun.scheduler.decision import Refuse
from guardrun.store.accepting import storing

Check = Callable[[Address, Mapping[str, str]], Iterator[Finding]]


def examine(address: Address, environment: Mapping[str, str]) -> list[Finding]:
    checks: list[tuple[str, Check, str]] = [("far git", _git, "install git there")]
    if address.partition:
        checks += [
            (
                "spool",
                _spool,
                "set slurm_spool to a directory that you can write to and that the nodes share",
            ),
            ("partition", _partition, "see that `sinfo` works there, and lists the partition as up"),
        ]
    else:
        checks += [("far machine", _builder, "run `guardrun doctor` there")]
    findings = [Finding("far guardrun", Health.OK, f"{__version__} on {os.uname().nodename}")]
    for subject, check, fix in checks:
        try:
            findings += check(address, environment)
        except (Refusal, OSError, Overdue) as error:
            findings.append(Finding(subject, Health.BROKEN, explain(error), fix))
    return findings


def _git(_: Address, environment: Mapping[str, str]) -> Iterator[Finding]:
    result = run_helper(["git", "--version"], Deadline(20, waiting_for="git"), environment)
    if not result.succeeded:
        raise Refusal(result.errors)
    yield Finding("far git", Health.OK, result.output.decode(errors="replace").strip())


def _builder(address: Address, environment: Mapping[str, str]) -> Iterator[Finding]:
    context = far_context(environment, address.lane)
    with storing(context.store):
        context.store.check_writable()
    if context.settings.lock:
        os.close(lock.open_lock_file(context.settings.lock_file))
    _, decision = status.check(context)
    if isinstance(decision, Refuse):
        yield Finding("far machine", Health.BROKEN, decision.breach.cause, decision.breach.remedy)
    else:
        yield Finding("far machine", Health.OK, f"has room, and keeps its runs in {context.store.path}")


def _spool(address: Address, environment: Mapping[str, str]) -> Iterator[Finding]:
    if not address.spool:
        raise Refusal("slurm_spool is not set")
    spool = open_spool(address.spool, environment)
    spool.create()
    spool.check_writable()
    yield Finding(
        "spool", Health.OK, f"{spool.path} can be written to; only a run shows that the nodes see it"
    )


def _partition(address: Address, environment: Mapping[str, str]) -> Iterator[Finding]:
    for name in (address.partition or "").split(","):
        states = Slurm(environment).partition_states(name)
        if "up" not in states:
            raise Refusal(f"{name} is {states[0]}" if states else f"there is no partition {name}")
        yield Finding("partition", Health.OK, f"{name} is up")
