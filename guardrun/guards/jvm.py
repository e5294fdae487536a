"""JVM caps: the options that are injected, and the check of a real heap."""

import re
from collections.abc import Iterable
from pathlib import Path

from guardrun.config.settings import Settings
from guardrun.config.units import GIB, MIB, size, sizes_apart
from guardrun.model import Breach, Jvm, Reason

LARGEST_ALIGNMENT = 32 * MIB
AGENT_OPTION = re.compile(r"-agentpath:\S*=jvm_heap=[0-9]+m,jvm_max_heap=[0-9]+m")
_HEAP_OPTION = re.compile(
    r"-(X?m[xs]|XX:(?:MaxHeapSize|InitialHeapSize|ErgoHeapSizeLimit)=)(0[xX][0-9a-fA-F]{1,16}|[0-9]{1,20})([kKmMgGtT]?)"
)
_SYNONYMS = {"mx": "Xmx", "XX:MaxHeapSize=": "Xmx", "ms": "Xms", "XX:InitialHeapSize=": "Xms"}
_FILES_OF_OPTIONS = ("@", "-XX:VMOptionsFile=", "-XX:Flags=")
_IGNORE_UNKNOWN = "-XX:+IgnoreUnrecognizedVMOptions"
_OTHER_COLLECTORS = ("G1", "Parallel", "ParallelOld", "ConcMarkSweep", "ParNew", "Z", "Shenandoah", "Epsilon")


def injected_options(settings: Settings, agent: Path | None = None) -> dict[str, str]:
    """What to add to each variable. `agent` is the library that clamp mode loads into each JVM."""
    if settings.jvm_mode == "observe":
        return {}
    # A JVM reads JAVA_TOOL_OPTIONS first, then its own command line, and _JAVA_OPTIONS last.
    options = {
        "JAVA_TOOL_OPTIONS": " ".join(_defaults(settings, agent)),
        "_JAVA_OPTIONS": " ".join(_overrides(settings)),
    }
    return {name: text for name, text in options.items() if text}


def _defaults(settings: Settings, agent: Path | None) -> list[str]:
    heap, ceiling = settings.jvm_heap // MIB, settings.jvm_max_heap // MIB
    # Unlike -Xmx, this only limits the JVM's own choice: it enlarges nothing, and a larger -Xms still starts.
    options = [f"-XX:ErgoHeapSizeLimit={heap}m"]
    if agent:
        options.append(f"-agentpath:{agent}=jvm_heap={heap}m,jvm_max_heap={ceiling}m")
    if settings.jvm_cpus and settings.jvm_mode != "force":
        options.append(f"-XX:ActiveProcessorCount={settings.jvm_cpus}")
    if settings.jvm_serial_gc:
        options.append(_IGNORE_UNKNOWN)  # JDK 8 heeds it only if it comes before _JAVA_OPTIONS
    return options


def _overrides(settings: Settings) -> list[str]:
    options = []
    if settings.jvm_mode == "force":
        heap = settings.jvm_heap // MIB
        options += [f"-Xmx{heap}m", "-Xms8m"]
        # An -Xmn that was meant for a larger heap would leave the old generation nothing.
        options += ["-XX:NewSize=2m", f"-XX:MaxNewSize={heap // 3}m"]
        if settings.jvm_cpus:
            options.append(f"-XX:ActiveProcessorCount={settings.jvm_cpus}")
    if settings.jvm_serial_gc:
        # Two collectors are fatal, so all others are switched off. No JDK knows all of their names.
        options += [_IGNORE_UNKNOWN, "-XX:+UnlockExperimentalVMOptions"]
        options += [f"-XX:-Use{collector}GC" for collector in _OTHER_COLLECTORS]
        options.append("-XX:+UseSerialGC")
    return options


def property_option(name: str, path: Path) -> str:
    option = f"-D{name}={path}"
    return f'"{option}"' if re.search(r"[\s']", option) else option


def heap_named_by(options: Iterable[str]) -> int | None:
    """The heap that these options give a JVM, the last of each kind winning. None if they leave it open."""
    found: dict[str, int] = {}
    for option in options:
        if option.startswith(_FILES_OF_OPTIONS):
            found.clear()  # the file may override any of them
        elif match := _HEAP_OPTION.fullmatch(option):
            kind, number, unit = match.groups()
            power = " kmgt".index(unit.lower() or " ")
            found[_SYNONYMS.get(kind, kind)] = int(number, 16 if "x" in number.lower() else 10) * 1024**power
    if "Xmx" in found:
        return found["Xmx"]
    # The JVM chooses a heap up to the limit, and then raises it to -Xms.
    limit, initial = found.get("XX:ErgoHeapSizeLimit="), found.get("Xms", 0)
    return initial if limit and initial >= limit else None


def check_heap(jvm: Jvm, settings: Settings) -> Breach | None:
    # A JVM rounds its heap up to its collector's alignment, which must not count against it.
    allowed = _rounded_up(settings.jvm_max_heap, LARGEST_ALIGNMENT)
    if settings.jvm_mode == "observe" or jvm.heap is None or jvm.heap <= allowed:
        return None
    heap, limit = sizes_apart(jvm.heap, settings.jvm_max_heap)
    cause = f"JVM {jvm.pid} ({jvm.name}) has a heap of {heap}, above the {limit} of jvm_max_heap"
    allow = f"allow it with --jvm-max-heap {_rounded_up(jvm.heap, GIB) // GIB}g"
    if settings.jvm_mode == "clamp":
        cause += (
            ". jvm_mode clamp cannot lower a JVM that is embedded in another program, "
            "reads an @argfile from a pipe, or got other JAVA_TOOL_OPTIONS from the job or an inner run"
        )
    elif settings.jvm_mode == "force":
        cause += (
            ". jvm_mode force cannot lower a JVM that got other _JAVA_OPTIONS from the job or an inner run"
        )
    else:
        remedy = (
            f"Run it with {limit} by --jvm-mode clamp, lower its -Xmx, or {allow}. "
            f"--jvm-mode force gives every JVM {size(settings.jvm_heap)}, which also enlarges small heaps"
        )
        return Breach(Reason.JVM_HEAP, cause, remedy)
    return Breach(Reason.JVM_HEAP, cause, remedy=f"Lower its -Xmx, or {allow}")


def _rounded_up(amount: int, step: int) -> int:
    return (amount + step - 1) // step * step
