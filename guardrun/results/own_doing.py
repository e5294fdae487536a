"""Failures that come of what guardrun has added to a job, and so say nothing of the code."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from guardrun.config.settings import Settings
from guardrun.config.units import MIB, size
from guardrun.model import Jvm, Record
from guardrun.results.table import Result, Table
from guardrun.words import regex

_HEAP_ROUNDING = 32 * MIB  # a collector makes the heap a little larger or smaller than it was told
_OUT_OF_HEAP = regex("Java heap space|GC overhead limit exceeded")
_NEEDS_MORE_HEAP = regex(
    "SoftMaxHeapSize must be less|(Initial|Minimum) heap size set to a larger value"
    "|Too small (maximum|initial) heap|Incompatible minimum and (maximum|initial) heap"
)
_AGENT_REFUSED = regex(
    r"AllowArchivingWithJavaAgent|CDS dumping does not support native|agent library \S*clamp"
)
# As for a program in a sandbox, in a container or of another user.
_PROBE_OUT_OF_REACH = regex(
    r"(Cannot find module|resource:|fork/exec|could not execute process) \S*/probes/[0-9a-f]{12}/"
)
_PICKED_UP = regex("Picked up (JA|_J)")  # pytest cuts a long text short


class OwnDoing(NamedTuple):
    cause: str
    remedy: str
    explains_all: bool = True  # no test failed for another reason


def own_doing(output: str, table: Table | None, record: Record, settings: Settings) -> OwnDoing | None:
    """For a job that failed. `output` is the end of its log."""
    has_jvm_options = settings.jvm_mode != "observe"
    heap = _heap_that_we_chose(record, settings) if has_jvm_options else None

    def behind(text: str) -> OwnDoing | None:
        if heap and _OUT_OF_HEAP.search(text):
            return heap._replace(cause=f"a JVM ran out of {heap.cause}")
        if heap and _NEEDS_MORE_HEAP.search(text):
            return heap._replace(cause=f"a JVM could not start with {heap.cause}")
        if settings.jvm_mode == "clamp" and _AGENT_REFUSED.search(text):
            return OwnDoing("a JVM refused the agent of jvm_mode clamp", "Use --jvm-mode default or force")
        if settings.probes and _PROBE_OUT_OF_REACH.search(text):
            return OwnDoing("one of its programs could not load guardrun's probe", "Use --no-probes")
        return None

    def behind_test(test: Result) -> OwnDoing | None:
        # Only its message: many a runner puts all of a child's stderr into the trace.
        if has_jvm_options and _PICKED_UP.search(test.message):
            cause = 'a test has failed on the "Picked up" line, which a JVM prints for guardrun\'s options'
            return OwnDoing(cause, "Have the test pass over that line, or use --jvm-mode observe")
        return behind(f"{test.message}\n{test.detail.first_trace}")

    causes = [*map(behind_test, table.failed.values())] if table else []
    found = next(filter(None, causes), None) or behind(output)
    return found and found._replace(explains_all=all(causes))


def _heap_that_we_chose(record: Record, settings: Settings) -> OwnDoing | None:
    """An error does not say which JVM threw it, so this asks whether any had such a heap."""
    jvms = record.jvms
    if any(jvm.asked for jvm in jvms):
        cause = f"the {size(settings.jvm_max_heap)} heap to which guardrun lowered it"
        return OwnDoing(cause, "Raise that with --jvm-max-heap")
    if settings.jvm_mode != "force" and not _has_a_default_heap(jvms, record.command, settings.jvm_heap):
        return None
    return OwnDoing(f"the {size(settings.jvm_heap)} heap that guardrun gave it", "Raise that with --jvm-heap")


def _has_a_default_heap(jvms: Sequence[Jvm], command: Sequence[str], default: int) -> bool:
    if not jvms:  # one that dies at once is never seen
        return not any(re.search(r"-X?mx\d", word) for word in command)
    return any(jvm.heap is None or abs(jvm.heap - default) <= _HEAP_ROUNDING for jvm in jvms)
