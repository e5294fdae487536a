"""The heap that each jvm_mode gives on JDK 8, 17 and 25, and a Gradle build that asks for too much."""

import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from box import PASSED, PROGRAMS, TOOLS, ending, wait_for
from real_projects import gradle_project, needs_gradle

from guardrun.config.settings import Settings
from guardrun.executor.local.environment import job_environment
from guardrun.guards.jvm import injected_options
from guardrun.host.jvm_agent import provide_agent

MIB = 1 << 20
JAVAC = {8: str(TOOLS / "jdk8/bin/javac"), 17: "javac", 25: str(TOOLS / "jdk25/bin/javac")}
OLD_COLLECTORS = ("Serial", "Parallel", "G1", "ParallelOld", "ConcMarkSweep")
NEW_COLLECTORS = ("Serial", "Parallel", "G1", "Z", "Shenandoah")

pytestmark = pytest.mark.needs("cc", *JAVAC.values())


class Jdk(NamedTuple):
    version: int
    home: Path

    @property
    def collectors(self):
        names = OLD_COLLECTORS if self.version == 8 else NEW_COLLECTORS
        return [f"-XX:+Use{name}GC" for name in names]


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("classes")
    sources = (PROGRAMS / "Probe.java", PROGRAMS / "Retainer.java")
    subprocess.run([JAVAC[8], "-d", folder, *sources], check=True, timeout=120)
    return folder


@pytest.fixture(params=JAVAC)
def jdk(request, box, classes):
    """Makes this JDK the box's `java`."""
    home = Path(shutil.which(JAVAC[request.param])).resolve().parents[1]
    box.env |= {"PATH": f"{home}/bin:{box.env['PATH']}", "CLASSPATH": str(classes)}
    return Jdk(request.param, home)


def output(box, script, env=None, **settings):
    """What a script prints in a job's environment. Leaving out the run around it saves half a second."""
    settings, scratch = Settings(**settings), box.root / "scratch"
    injected = injected_options(settings, provide_agent(settings, scratch))
    done = box.shell(script, env=job_environment(env or {}, "", injected))
    assert done.code == 0, (script, done)
    return done.out.splitlines()


def heaps(box, script, env=None, **settings):
    return [int(line.split(",")[0]) for line in output(box, script, env, **settings)]


def clamped(box, script, env=None):
    return heaps(box, script, env, jvm_mode="clamp", jvm_heap=256 * MIB, jvm_max_heap=512 * MIB)


@pytest.mark.parametrize(
    ("options", "heap"),
    [
        ("", 256),
        ("-Xmx128m", 128),
        ("-Xmx512m", 512),
        ("-Xmx514m", 512),
        ("-Xmx900g", 512),
        ("-Xms384m", 384),
        ("-Xms4g", 512),
        ("-XX:MaxHeapSize=4g -XX:InitialHeapSize=3g", 512),
        ("-XX:MaxRAM=4g -XX:MaxRAMPercentage=75.0", 512),
        ("-XX:MaxRAM=4g -XX:MaxRAMPercentage=9.375", 384),
        ("-XX:MaxRAM=4g -XX:MaxRAMPercentage=3.125", 128),
        ("-XX:MaxRAM=4g -XX:MaxRAMPercentage=75.0 -XX:ErgoHeapSizeLimit=320m", 320),
        ("-XX:MaxRAM=4g -Xmn3g -XX:+UseSerialGC", 512),
        ("-XX:MaxRAM=4g -XX:MaxNewSize=3g -XX:+UseSerialGC", 512),
        ("-XX:+UnlockDiagnosticVMOptions -XX:Flags=flags", 512),
    ],
)
def test_clamp_gives_the_smaller_of_what_was_asked_and_the_ceiling(box, jdk, options, heap):
    box.write("flags", "MaxHeapSize=4g\n")

    assert clamped(box, f"java {options} Probe 0") == [heap]


@pytest.mark.parametrize("variable", ["JAVA_TOOL_OPTIONS", "_JAVA_OPTIONS"])
def test_clamp_lowers_a_heap_that_a_variable_names(box, jdk, variable):
    assert clamped(box, "java Probe 0", {variable: "-Xmx4g"}) == [512]


@pytest.mark.parametrize("jdk", [17, 25], indirect=True)
@pytest.mark.parametrize(
    "command",
    [
        "java @options",
        "java -XX:VMOptionsFile=options",
        "JDK_JAVA_OPTIONS=@options java",
        "java -XX:+UseZGC -Xmx8g -XX:SoftMaxHeapSize=4g",
        "java -XX:+UseZGC -XX:MaxRAM=32g -XX:SoftMaxHeapSize=4g",
        "java -Xmx8g -XX:MinHeapSize=4g",
    ],
)
def test_clamp_lowers_a_heap_that_is_named_in_a_newer_way(box, jdk, command):
    box.write("options", "-Xmx4g")

    assert clamped(box, f"{command} Probe 0") == [512]


@pytest.mark.parametrize("jdk", [17, 25], indirect=True)
def test_an_argfile_that_can_be_read_only_once_is_not_lost(box, jdk):
    assert clamped(box, "java @<(echo -Xmx1g Probe 0)") == [1024]


def test_clamp_works_with_each_collector(box, jdk):
    for collector in jdk.collectors:
        assert clamped(box, f"java {collector} -Xms4g -Xmx8g -Xmn3g Probe 0") == [512]


def test_clamp_lowers_the_heap_of_a_jdk_tool(box, jdk):
    flags = output(box, "javac -J-Xmx4g -J-XX:+PrintFlagsFinal -version 2>&1", jvm_mode="clamp")

    assert [str(2048 * MIB) in line for line in flags if " MaxHeapSize " in line] == [True]


def test_the_children_of_a_clamped_jvm_keep_their_own_heaps(box, jdk):
    family = "java -Xmx4g Probe 0 java -Xmx128m Probe 0 java Probe 0 java -Xmx1g Probe 0"

    assert clamped(box, family) == [512, 128, 256, 512]


@pytest.mark.parametrize("env", [{}, {"_JAVA_OPTIONS": "'-Da=b c'"}])
@pytest.mark.parametrize("options", ["-Xmx4g", "-XX:MaxRAM=4g -XX:MaxRAMPercentage=75.0"])
def test_a_restart_changes_nothing_else(box, jdk, env, options):
    box.write("child", 'printf "[%s]" "$@"; cat /proc/$PPID/comm - ; env | sort')
    script = "echo input | java {} Probe 0 sh child '' 'a b' é"
    plain = output(box, script.format("-Xmx1g"), env, jvm_mode="clamp")
    restarted = output(box, script.format(options), env, jvm_mode="clamp")

    assert restarted[0].startswith("2048,")
    assert restarted[1:3] == ["[][a b][é]java", "input"]
    assert restarted[1:] == plain[1:]


@pytest.mark.parametrize(("ours", "theirs"), [(301, 1024), (1024, 301)])
def test_of_two_agents_the_first_lowers_the_heap_once(box, jdk, ours, theirs):
    other = provide_agent(Settings(jvm_mode="clamp"), box / "other")
    script = f"java -XX:+UseSerialGC -agentpath:{other}=jvm_heap=64m,jvm_max_heap={theirs}m -Xmx4g Probe 0"

    assert heaps(box, script, jvm_mode="clamp", jvm_heap=64 * MIB, jvm_max_heap=ours * MIB) == [
        ours + ours % 2
    ]


@pytest.mark.parametrize("mode", ["default", "clamp"])
@pytest.mark.parametrize("options", ["-XX:MaxRAM=400m", "-XX:MaxRAM=2g", "-Xmx64m"])
def test_only_force_enlarges_a_heap(box, jdk, mode, options):
    script = f"java {options} Probe 0"

    assert heaps(box, script, jvm_mode=mode) == heaps(box, script, jvm_mode="observe")


def test_the_serial_collector_displaces_each_other(box, jdk):
    for collector in jdk.collectors:
        [line] = output(box, f"java {collector} Probe 0", jvm_serial_gc=True)
        assert line.split(",")[2] == "Copy"


@pytest.mark.parametrize("mode", ["clamp", "force"])
@pytest.mark.parametrize("collector", ["Serial", "Parallel"])
def test_a_large_young_generation_does_not_starve_the_old_one(box, jdk, mode, collector):
    script = f"java -XX:+Use{collector}GC -Xmx4g -Xmn1g Retainer 150"
    [old] = output(box, script, jvm_mode=mode, jvm_heap=256 * MIB, jvm_max_heap=256 * MIB)

    assert int(old) >= 170


def test_force_starts_each_collector_with_the_smallest_heaps(box, jdk):
    for collector in jdk.collectors:
        assert heaps(box, f"java {collector} -Xms4g -Xmn1g Probe 0", jvm_mode="force", jvm_heap=16 * MIB) == [
            16
        ]


def test_the_record_has_the_real_heap_under_each_collector(box, jdk):
    jvms = "".join(f"java {collector} -Xmx4g Probe 40000 & " for collector in jdk.collectors)
    run = box.start(f"{jvms} hold", "--jvm-mode", "clamp")
    run_id = box.holding()["id"]
    wait_for(lambda: box.events(run_id).count("jvm") == len(jdk.collectors))
    box.release()

    assert run.finish().code == 0
    [record] = box.records()
    assert {(jvm["heap"], jvm["asked"]) for jvm in record["jvms"]} == {(2048 * MIB, 4096 * MIB)}


def test_an_embedded_jvm_is_left_to_the_check(box, jdk):
    [libjvm] = jdk.home.glob("**/server/libjvm.so")
    record = box.run(f"{sys.executable} {PROGRAMS}/embedder.py {libjvm} -Xmx4g", "--jvm-mode", "clamp")

    assert ending(record) == "interrupted jvm_heap none 75"
    assert box.last.out.count("host") == 1


@needs_gradle
def test_a_gradle_build_that_asks_for_4_gib_is_stopped_by_default_and_passes_under_clamp(box):
    command = shlex.join(gradle_project(box, "junit4", "cart"))
    box.write("gradle.properties", box.read("gradle.properties") + "org.gradle.jvmargs=-Xmx4g\n")
    assert ending(box.run(command)) == "interrupted jvm_heap none 75"

    record = box.run(command, "--jvm-mode", "clamp", "--report", "build/test-results/test/*.xml")

    assert ending(record) == PASSED
    assert record["tests"]["passed"] == 2
    [daemon] = [jvm for jvm in record["jvms"] if "GradleDaemon" in jvm["name"]]
    assert (daemon["heap"], daemon["asked"]) == (2048 * MIB, 4096 * MIB)
    assert {jvm["asked"] for jvm in record["jvms"] if jvm != daemon} == {None}
