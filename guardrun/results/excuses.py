"""Failures that say nothing of the code: those that come of the machine, or of what guardrun has changed."""

import re
import signal
from pathlib import Path

from guardrun.config.units import MIB, size
from guardrun.model import Doubt, DoubtKind, Exit, Reason
from guardrun.results.observed import Observed
from guardrun.results.table import Result
from guardrun.tools import starts_a_jvm
from guardrun.tools.commands import words_of
from guardrun.words import regex

HEAP_ROUNDING = 32 * MIB  # a collector makes the heap a little larger or smaller than it was told
LONGEST_LINE = 4000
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
_PICKED_UP = regex("Picked up (JA|_J)")  # a test tool may cut a long text short
_SIGN_OF_A_JVM = regex(r"Picked up (JA|_J)|\tat [\w$./]+\(|during initialization of VM")
_FULL_DISK = regex("(?i)No space left on device|ENOSPC|database or disk is full")
_NOT_FOUND = regex(r"(?i)no such file|not ?found|ENOENT|does not exist|no module named|cannot find")
_FROM_OUTSIDE = (Exit.SIGNALLED + signal.SIGTERM, Exit.SIGNALLED + signal.SIGHUP)


def excuse_for_exit(seen: Observed) -> Doubt | None:
    """Why a job that exited with an error may have done so, whatever its tests say."""
    job, trouble = seen.job, seen.trouble
    if job.status == Exit.KILLED:
        victim = "it" if job.signal else "it or its child"
        return _machine(f"no OOM kill was counted, so something else killed {victim}", "Run it again")
    shows_a_failure = seen.do_tests_decide and seen.failures
    if trouble and (trouble.outweighs_failures or not shows_a_failure):
        return _machine(trouble.cause, trouble.remedy or "Run it again")
    if shows_a_failure:
        return None
    if job.status in _FROM_OUTSIDE:
        return _machine("a TERM or HUP from outside seems to have ended it", "Run it again")
    if job.status in (Exit.NOT_FOUND, Exit.NOT_EXECUTABLE):
        what = "was not found" if job.status == Exit.NOT_FOUND else "could not be executed"
        return _machine(
            f"{job.status} is a shell's code for a command that {what}", "Its log names the command"
        )
    return None


def excuses_for_tests(seen: Observed) -> list[Doubt | None]:
    """One for each failed test, which is None if that has failed for a reason of its own."""
    return [_excuse_for(test, seen) for test in seen.table.failed.values()] if seen.table else []


def _excuse_for(test: Result, seen: Observed) -> Doubt | None:
    # Only its message: many a runner puts all of a child's stderr into the trace.
    if seen.request.settings.jvm_mode != "observe" and _PICKED_UP.search(test.message):
        cause = 'a test has failed on the "Picked up" line, which a JVM prints for guardrun\'s options'
        return _guardrun(cause, "Have the test pass over that line, or use --jvm-mode observe")
    return excuse_in(f"{test.message}\n{test.detail.first_trace}", seen)


def excuse_in(text: str, seen: Observed) -> Doubt | None:
    """Looks for an error of that kind in a test's failure, or in the job's output."""
    settings = seen.request.settings
    is_out_of_heap = _OUT_OF_HEAP.search(text)
    if (is_out_of_heap or _NEEDS_MORE_HEAP.search(text)) and (chosen := _heap_that_we_chose(text, seen)):
        heap, flag = chosen
        how = "ran out of" if is_out_of_heap else "could not start with"
        return _guardrun(f"a JVM {how} {heap}", f"Raise that with {flag}")
    if settings.jvm_mode == "clamp" and _AGENT_REFUSED.search(text):
        return _guardrun("a JVM refused the agent of jvm_mode clamp", "Use --jvm-mode default or force")
    if settings.probes and _PROBE_OUT_OF_REACH.search(text):
        return _guardrun("one of its programs could not load guardrun's probe", "Use --no-probes")
    if name := next((name for name in seen.lacking if _is_named(seen.request.checkout / name, text)), None):
        cause = f"its failure names {name}, which git ignores, and which its workspace did not get"
        return Doubt(DoubtKind.MISSING_INPUT, cause, "Have the job make that, or name it in snapshot_link")
    if seen.small_disk and _FULL_DISK.search(text):
        cause = f"it ran out of disk space, and {seen.small_disk} is too small for the disk floor to guard"
        return _machine(cause, "Free some space there, or set TMPDIR")
    if seen.breach and seen.breach.reason is Reason.DISK_FLOOR and _FULL_DISK.search(text):
        return _machine("a test ran out of disk space before the stop", "Free some space, and run it again")
    return None


def _is_named(path: Path, text: str) -> bool:
    """Whether the text has that path, or a relative one that fits. A bare word such as `out` is none."""
    if path.name not in text:
        return False
    pattern = re.compile(rf"(?<![\w.@/-])((?:[\w.@-]*/)*{re.escape(path.name)})(?![\w-]|\.\w)(/?)")
    return any(
        f"/{path}".endswith("/" + re.sub(r"^(\.{0,2}/)+", "", found[1]))
        and (re.search(r"[./]", found[0]) or _NOT_FOUND.search(line))
        for line in text.splitlines()
        for found in pattern.finditer(line[:LONGEST_LINE])
    )


def _heap_that_we_chose(text: str, seen: Observed) -> tuple[str, str] | None:
    """Returns its description and its flag. An error does not say which JVM threw it, so any will do."""
    settings, jvms, words = seen.request.settings, seen.jvms, [*words_of(seen.request.command)]
    # A JVM that dies at once is never sampled.
    has_a_jvm = jvms or any(map(starts_a_jvm, words)) or any(map(_SIGN_OF_A_JVM.search, (text, seen.output)))
    if settings.jvm_mode == "observe" or not has_a_jvm:
        return None
    if any(jvm.asked for jvm in jvms):
        return f"the {size(settings.jvm_max_heap)} heap to which guardrun lowered it", "--jvm-max-heap"
    if jvms:
        is_ours = any(one.heap is None or abs(one.heap - settings.jvm_heap) <= HEAP_ROUNDING for one in jvms)
    else:
        is_ours = not any(re.search(r"-X?mx\d", word) for word in words)
    if is_ours or settings.jvm_mode == "force":
        return f"the {size(settings.jvm_heap)} heap that guardrun gave it", "--jvm-heap"
    return None


def _machine(cause: str, remedy: str) -> Doubt:
    return Doubt(DoubtKind.MACHINE, cause, remedy)


def _guardrun(cause: str, remedy: str) -> Doubt:
    return Doubt(DoubtKind.GUARDRUN, cause, remedy)
