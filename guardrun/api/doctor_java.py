"""`doctor`'s checks of Java: they start real JVMs under the caps."""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from guardrun.api.context import Context
from guardrun.api.doctor_finding import Finding, Health
from guardrun.config.units import GIB, MIB, size
from guardrun.executor.local.environment import job_environment, without_injections
from guardrun.guards.jvm import check_heap, injected_options
from guardrun.host import jvm_agent
from guardrun.host.deadline import Deadline
from guardrun.host.spawn import run_helper
from guardrun.model import Jvm

JAVA_SECONDS = 30


class _DoesNotStart(Exception):
    """A JVM that fails under the caps, with the reason that it gave."""


def check_java(context: Context) -> Iterator[Finding]:
    is_clamping = context.settings.jvm_mode == "clamp"
    if not jvm_agent.is_built():
        why = "jvm_mode clamp is refused, since guardrun was installed without a C compiler"
        yield Finding(
            "heap clamp", Health.BROKEN if is_clamping else Health.UNAVAILABLE, why, jvm_agent.REMEDY
        )
        if is_clamping:
            return
    elif not is_clamping:
        yield Finding("heap clamp", Health.OK, "its agent is built, so jvm_mode clamp can be used")

    if not (java := _find_java(context)):
        why = "no java is on PATH to try the caps on; a JVM that a job brings still gets them"
        yield Finding("Java", Health.UNAVAILABLE, why, "install a JDK, or set JAVA_HOME")
        return
    try:
        if (heap := _real_heap(context, java)) is None:
            why = f"{java} is not HotSpot, so its heap is not capped, and only `memory` limits it"
            yield Finding("Java", Health.UNAVAILABLE, why, "for OpenJ9, set -Xmx in OPENJ9_JAVA_OPTIONS")
            return
        yield _judge_default_heap(context, java, heap)
        if is_clamping:
            yield _try_clamp(context, java)
    except _DoesNotStart as reason:
        fix = "check JAVA_TOOL_OPTIONS and _JAVA_OPTIONS, or set jvm_mode to observe"
        yield Finding("Java", Health.BROKEN, f"{java} does not start with the caps: {reason}", fix)


def _find_java(context: Context) -> str | None:
    home = context.environment.get("JAVA_HOME")
    if home and (java := shutil.which(f"{home}/bin/java")):
        return java
    return shutil.which("java", path=context.environment.get("PATH", os.defpath))


def _real_heap(context: Context, java: str, *options: str) -> int | None:
    """The heap that this JVM gets in a run, or None if it does not say."""
    settings, callers = context.settings, without_injections(context.environment, nested=True)
    with TemporaryDirectory(prefix="guardrun-doctor-") as folder:
        scratch = Path(folder)
        injected = injected_options(settings, jvm_agent.provide_agent(settings, scratch))
        result = run_helper(
            [java, *options, "-XX:+PrintFlagsFinal", "-version"],
            Deadline(JAVA_SECONDS, waiting_for=java),
            job_environment(callers, "", injected),
        )
    if not result.succeeded:
        said = f"{result.errors}\n{result.output.decode(errors='replace')}".splitlines()
        reasons = (line for line in said if line and "Picked up" not in line)
        raise _DoesNotStart(next(reasons, "no reason"))
    heap = re.search(rb"\bMaxHeapSize\s+:?= (\d+)", result.output)
    return int(heap[1]) if heap else None


def _is_oversize(context: Context, java: str, heap: int) -> bool:
    return check_heap(Jvm(0, java, heap, "flags"), context.settings) is not None


def _judge_default_heap(context: Context, java: str, heap: int) -> Finding:
    settings = context.settings
    why = f"{java} gets a heap of {size(heap)} when it names none"
    if settings.jvm_mode == "observe":
        return Finding("Java", Health.UNAVAILABLE, f"jvm_mode is observe: {why}", "set jvm_mode to default")
    if _is_oversize(context, java, heap):
        fix = "take -Xmx out of JAVA_TOOL_OPTIONS and _JAVA_OPTIONS, or raise jvm_max_heap"
        return Finding("Java", Health.BROKEN, f"{why}, which is above jvm_max_heap", fix)
    if settings.jvm_mode == "default":
        why += f"; above {size(settings.jvm_max_heap)} a run stops"
    return Finding("Java", Health.ENFORCED, why)


def _try_clamp(context: Context, java: str) -> Finding:
    asked = context.settings.jvm_max_heap + GIB
    heap = _real_heap(context, java, f"-Xmx{asked // MIB}m") or asked
    why = f"{java} gets a heap of {size(heap)} when it asks for {size(asked)}"
    if _is_oversize(context, java, heap):
        return Finding("heap clamp", Health.UNAVAILABLE, f"{why}, and would stop a run", "use jvm_mode force")
    return Finding("heap clamp", Health.ENFORCED, why)
