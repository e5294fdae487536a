"""Finds the JVMs among a run's processes, and their real heaps."""

import os
import re
import shlex
import struct
from contextlib import suppress
from pathlib import Path

from guardrun.config.units import MIB
from guardrun.guards.jvm import heap_named_by
from guardrun.host.identity import Process, arguments, environment, read_proc
from guardrun.model import Jvm
from guardrun.words import regex

FEWEST_THREADS = 6  # by then a JVM has made its heap and its performance counters
LARGEST_READ = MIB
_MAGIC = b"\xca\xfe\xc0\xc0"
_WHOLE_HEAP_PER_GENERATION = ("GarbageFirst", "ZGC", "Shenandoah")
_ASKED = "GUARDRUN_CLAMP_ASKED"  # native/clamp.c restarts a JVM with this, and /proc goes on showing it
_OPTIONS_WITH_A_VALUE = regex(
    "-(cp|classpath|p)|--([a-z-]+-path|add-[a-z]+|patch-module|enable-native-access|source)"
)


class StillStarting(Exception):
    """A JVM whose heap cannot be read yet."""


def is_jvm(process: Process) -> bool:
    return process.threads >= FEWEST_THREADS and b"/libjvm.so" in _maps(process.pid)


def inspect(process: Process) -> Jvm | None:
    """The JVM that this process is, if it is one."""
    if b"/libjvm.so" not in (maps := _maps(process.pid)):
        return None
    if b"/libjava.so" not in maps:  # it is loaded after the counters file is mapped
        raise StillStarting
    variables: dict[str, str] = {}
    with suppress(OSError):
        variables = environment(process.pid)
    options, name = _options_and_name(process, variables, maps)
    asked = int(variables[_ASKED]) if re.fullmatch("[0-9]{1,20}", variables.get(_ASKED, "")) else None
    if heap := _counted_heap(process.pid, maps):
        return Jvm(process.pid, name, heap, "hsperfdata", asked)
    return Jvm(process.pid, name, heap_named_by(options), "arguments", asked)


def _counted_heap(pid: int, maps: bytes) -> int | None:
    # The counters file outlives a killed JVM, so only the one that this process has mapped is believed.
    if mapped := re.search(rb" (/.*/hsperfdata_[^/\n]*/[0-9]+)$", maps, re.MULTILINE):
        with suppress(OSError), open(b"/proc/%d/root%b" % (pid, mapped[1]), "rb") as file:
            if not (counters := parse_counters(file.read(LARGEST_READ))):
                raise StillStarting
            return heap_in(counters)
    return None


def _maps(pid: int) -> bytes:
    try:
        return read_proc(f"{pid}/maps")
    except OSError:
        return b""


def parse_counters(data: bytes) -> dict[str, int | str]:
    """The counters in a hsperfdata file. Empty until the JVM has marked them ready."""
    counters: dict[str, int | str] = {}
    if len(data) < 32 or data[:4] != _MAGIC or not data[7]:
        return counters
    order = "<" if data[4] else ">"
    offset, count = struct.unpack_from(order + "II", data, 24)
    with suppress(struct.error):
        for _ in range(count):
            length, name_at, items, kind, value_at = struct.unpack_from(order + "IIIc3xI", data, offset)
            if length < 20:
                break
            entry = data[offset : offset + length]
            name = entry[name_at:].partition(b"\0")[0].decode(errors="replace")
            if kind == b"J" and not items:
                counters[name] = struct.unpack_from(order + "q", entry, value_at)[0]
            elif kind == b"B":
                counters[name] = entry[value_at:].partition(b"\0")[0].decode(errors="replace")
            offset += length
    return counters


def heap_in(counters: dict[str, int | str]) -> int | None:
    capacities = [counters.get(f"sun.gc.generation.{number}.maxCapacity") for number in (0, 1)]
    sizes = [capacity for capacity in capacities if isinstance(capacity, int)]
    policy = str(counters.get("sun.gc.policy.name", ""))
    is_split = bool(policy) and not policy.startswith(_WHOLE_HEAP_PER_GENERATION)
    # G1 adds a few bytes to each figure, which would put -Xmx2g over a ceiling of 2 GiB.
    return (sum(sizes) if is_split else max(sizes)) // MIB * MIB if sizes else None


def _options_and_name(process: Process, variables: dict[str, str], maps: bytes) -> tuple[list[str], str]:
    """The last options that a JVM read, as far back as they are certain, and a name to show for it."""
    last = variables.get("_JAVA_OPTIONS", "").split()
    if b"/libjli.so" not in maps:  # a program that embeds a JVM passes options that cannot be seen
        return last, process.name
    words = arguments(process.pid)[1:]
    if process.name != "java":  # javac, or another JDK tool with options of its own built in
        own = [word.removeprefix("-J") for word in words if word.startswith("-J")]
        return own + last, process.name
    if b"/lib/modules" in maps:  # JDK 9 or later
        words = variables.get("JDK_JAVA_OPTIONS", "").split() + words
    first = variables.get("JAVA_TOOL_OPTIONS", "").split()
    own, main = _split_command(process.pid, words)
    return first + own + last, f"java {main}".strip()[:100]


def _split_command(pid: int, command: list[str]) -> tuple[list[str], str]:
    """The options among the arguments of `java`, and its main class or jar."""
    options: list[str] = []
    words = (word for argument in command for word in _expanded(pid, argument))
    for word in words:
        if _OPTIONS_WITH_A_VALUE.fullmatch(word):
            next(words, None)
        elif word.startswith(("-", "@")):
            options.append(word)
        else:  # what follows belongs to the program
            return options, os.path.basename(word)
    return options, ""


def _expanded(pid: int, argument: str) -> list[str]:
    """The words of an @argfile that can still be read. Anything else stays as it is."""
    path = Path(f"/proc/{pid}/cwd", argument[1:])
    with suppress(OSError, ValueError):
        if argument.startswith("@") and path.is_file():
            with open(path, errors="replace") as file:
                return shlex.split(file.read(LARGEST_READ), comments=True)
    return [argument]


def crash_logs(pid: int) -> list[str]:
    """Where this JVM would write its hs_err file."""
    folders = ["/tmp"]
    with suppress(OSError):
        folders.append(os.readlink(f"/proc/{pid}/cwd"))
    return [f"{folder}/hs_err_pid{pid}.log" for folder in folders]
