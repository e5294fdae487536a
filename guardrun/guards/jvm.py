"""JVM caps: the options that are injected, and the check of a real heap."""

import re
from collections.abc import Iterable
from pathlib import Path

from guardrun.config.settings import Settings
from guardrun.config.units import GIB, MIB, size, sizes_apart
from guardrun.model import Breach, Jvm, Reason

LARGEST_ALIGNMENT = 32 * MIB


def injected_options(settings: Settings, scratch: Path) -> dict[str, str]:
    """What to add to each variable. A JVM reads JAVA_TOOL_OPTIONS first and _JAVA_OPTIONS last."""
    if settings.jvm_mode == "observe":
        return {}
    heap = f"{settings.jvm_heap // MIB}m"
    # Unlike -Xmx, this pair only changes the default, so a JVM that names a larger -Xms still starts.
    defaults = [f"-XX:ErgoHeapSizeLimit={heap}", "-XX:MaxRAMPercentage=100.0"]
    overrides = [f"-Xmx{heap}", "-Xms8m"] if settings.jvm_mode == "force" else []
    if settings.jvm_cpus:
        (overrides or defaults).append(f"-XX:ActiveProcessorCount={settings.jvm_cpus}")
    if settings.jvm_serial_gc:
        # Two collectors are fatal, so the one that a JVM may name itself is switched off first.
        overrides += ["-XX:-UseG1GC", "-XX:-UseParallelGC", "-XX:+UseSerialGC"]
    options = {"JAVA_TOOL_OPTIONS": " ".join(defaults), "_JAVA_OPTIONS": " ".join(overrides)}
    if settings.isolate_daemons:
        gradle = (
            "-Dorg.gradle.daemon=false",
            property_option("org.gradle.daemon.registry.base", scratch / "gradle"),
            "-Dorg.gradle.project.kotlin.compiler.execution.strategy=in-process",
        )
        options["GRADLE_OPTS"] = " ".join(gradle)
        options["MVND_DAEMON_STORAGE"] = str(scratch / "mvnd")
        options["SBT_NATIVE_CLIENT"] = "false"
    return {name: text for name, text in options.items() if text}


def property_option(name: str, path: Path) -> str:
    option = f"-D{name}={path}"
    return f'"{option}"' if re.search(r"[\s']", option) else option


def heap_named_by(options: Iterable[str]) -> int | None:
    """The heap that these options give a JVM, the last of each kind winning."""
    found: dict[str, int] = {}
    for option in options:
        pattern = r"-(Xmx|XX:MaxHeapSize=|Xms|XX:ErgoHeapSizeLimit=)([0-9]{1,20})([kKmMgGtT]?)"
        if match := re.fullmatch(pattern, option):
            kind = "Xmx" if "Max" in match[1] else match[1]
            found[kind] = int(match[2]) << 10 * " kmgt".index(match[3].lower() or " ")
    if "Xmx" in found:
        return found["Xmx"]
    return max(found.values()) if found.get("XX:ErgoHeapSizeLimit=") else None


def check_heap(jvm: Jvm, settings: Settings) -> Breach | None:
    # A JVM rounds its heap up to its collector's alignment, which must not count against it.
    allowed = -(-settings.jvm_max_heap // LARGEST_ALIGNMENT) * LARGEST_ALIGNMENT
    if settings.jvm_mode == "observe" or jvm.heap is None or jvm.heap <= allowed:
        return None
    heap, limit = sizes_apart(jvm.heap, settings.jvm_max_heap)
    return Breach(
        Reason.JVM_HEAP,
        cause=f"JVM {jvm.pid} ({jvm.name}) has a heap of {heap}, above the {limit} of jvm_max_heap",
        remedy=f"Lower its -Xmx, allow it with --jvm-max-heap {-(-jvm.heap // GIB)}g, "
        f"or give every JVM {size(settings.jvm_heap)} with --jvm-mode force",
    )
