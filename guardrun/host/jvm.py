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

FEWEST_THREADS = 6  # by then a JVM has made its heap and its performance counters
LARGEST_READ = MIB
_MAGIC = b"\xca\xfe\xc0\xc0"
_WHOLE_HEAP_PER_GENERATION = ("GarbageFirst", "ZGC", "Shenandoah")
_OPTIONS_WITH_A_VALUE = re.compile(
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
    options, main = _command_line(process.pid)
    name = f"java {main}".strip()[:100] if process.name == "java" else process.name
    # The counters file outlives a killed JVM, so only the one that this process has mapped is believed.
    if mapped := re.search(rb" (/.*/hsperfdata_[^/\n]*/[0-9]+)$", maps, re.MULTILINE):
        with suppress(OSError), open(b"/proc/%d/root%b" % (process.pid, mapped[1]), "rb") as file:
            if not (counters := parse_counters(file.read(LARGEST_READ))):
                raise StillStarting
            if heap := heap_in(counters):
                return Jvm(process.pid, name, heap, "hsperfdata")
    return Jvm(process.pid, name, heap_named_by(options), "arguments")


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


def _command_line(pid: int) -> tuple[list[str], str]:
    """A JVM's options in the order that it reads them, and its main class or jar."""
    variables: dict[str, str] = {}
    with suppress(OSError):
        variables = environment(pid)
    options = f"{variables.get('JAVA_TOOL_OPTIONS', '')} {variables.get('JDK_JAVA_OPTIONS', '')}".split()
    words = iter([word for argument in arguments(pid)[1:] for word in _expanded(pid, argument)])
    main = ""
    for word in words:
        if _OPTIONS_WITH_A_VALUE.fullmatch(word):
            next(words, None)
        elif word.startswith("-"):
            options.append(word.removeprefix("-J"))
        else:  # what follows belongs to the program
            main = os.path.basename(word)
            break
    return options + variables.get("_JAVA_OPTIONS", "").split(), main


def _expanded(pid: int, argument: str) -> list[str]:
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
