"""The caps, on real JVMs."""

import os
import re
import shutil
import signal

import pytest
from box import PASSED, PROJECT, ending, wait_for

pytestmark = pytest.mark.needs("javac")
MIB = 1 << 20


@pytest.mark.parametrize(
    ("options", "flags", "variables", "heap"),
    [
        ("", (), {}, 768),
        ("-Xmx128m", (), {}, 128),
        ("-Xms1g", (), {}, 1024),
        ("-XX:MaxRAM=1g", (), {}, 256),
        ("", ("--jvm-heap", "256m"), {}, 256),
        ("", ("--light",), {}, 384),
        ("", (), {"JAVA_TOOL_OPTIONS": "-Xmx192m"}, 192),
        ("-Xmx8g -Xms1g", ("--jvm-mode", "force"), {}, 768),
    ],
)
def test_a_jvm_gets_the_heap_that_is_due(box, java, options, flags, variables, heap):
    assert ending(box.run(f"java {options} {java} 0", *flags, env=variables)) == PASSED
    assert box.last.out.startswith(f"{heap},")


@pytest.mark.parametrize(
    ("options", "source"),
    [
        ("-Xmx3g -XX:+UseG1GC", "hsperfdata"),
        ("-Xmx3g -XX:+UseSerialGC", "hsperfdata"),
        ("-Xmx3g -XX:+UseParallelGC", "hsperfdata"),
        ("@options -XX:-UsePerfData", "arguments"),
    ],
)
def test_a_heap_over_the_ceiling_stops_the_run(box, java, options, source):
    box.write("options", "-Xmx3g")
    record = box.run(f"java {options} {java} 40000; true")

    assert ending(record) == "interrupted jvm_heap none 75"
    [jvm] = record["jvms"]
    assert (jvm["heap"], jvm["source"]) == (3072 * MIB, source)
    assert f"JVM {jvm['pid']} (java Probe) has a heap of 3 GiB, above the 2 GiB" in record["message"]
    assert re.search("--jvm-mode clamp.*--jvm-max-heap 3g.*force.*enlarges small heaps", record["message"])
    assert not box.processes()


@pytest.mark.parametrize("flags", [("--jvm-max-heap", "3g"), ("--jvm-mode", "observe")])
def test_a_large_heap_that_is_allowed_is_only_recorded(box, java, flags):
    run = box.start(f"java -Xmx3g {java} 40000 & hold", *flags)
    run_id = box.holding()["id"]
    wait_for(lambda: "jvm" in box.events(run_id))
    box.release()

    assert run.finish().code == 0
    [record] = box.records()
    assert [jvm["heap"] for jvm in record["jvms"]] == [3072 * MIB]
    assert bool(record["injected"]) == ("observe" not in flags)


@pytest.mark.parametrize("options", ["-XX:MaxRAM=400m", "-Xmx64m -XX:VMOptionsFile=options"])
def test_a_heap_that_could_only_be_guessed_is_unknown(box, java, options):
    box.write("options", "-Xmx128m")
    run = box.start(f"java -XX:-UsePerfData {options} {java} 40000 & hold")
    run_id = box.holding()["id"]
    wait_for(lambda: "jvm" in box.events(run_id))
    box.release()

    assert run.finish().code == 0
    [record] = box.records()
    assert [jvm["heap"] for jvm in record["jvms"]] == [None]
    assert "could not be read" in record["notes"][0]


def test_cpus_and_the_serial_collector_hold_beside_a_jvms_own_collector(box, java):
    box.run(f"java -XX:+UseG1GC {java} 0", "--jvm-cpus", "7", "--jvm-serial-gc")

    assert box.last.out.startswith("768,7,Copy,")


def test_a_private_temp_directory_is_the_jvms_too_and_is_removed(box, java):
    (temp := box / "my temp").mkdir()
    record = box.run(f'touch "$TMPDIR/litter"; java {java} 0', "--private-tmp", env={"TMPDIR": str(temp)})

    assert box.last.out.strip().split(",")[-1] == record["injected"]["TMPDIR"]
    assert record["injected"]["TMPDIR"].startswith(f"{temp}/")
    assert not list(temp.iterdir())


def test_a_nested_run_replaces_the_heap_of_the_one_around_it(box, java):
    inner = f"guardrun run java {java} 0; guardrun run --jvm-heap 96m java {java} 0"
    box.run(inner, "--jvm-heap", "160m")

    assert [line.split(",")[0] for line in box.last.out.splitlines()] == ["160", "96"]


def test_build_daemons_are_kept_inside_the_run(box):
    script = 'echo "$GRADLE_OPTS|$SBT_NATIVE_CLIENT|$MAVEN_OPTS"'
    record = box.run(script, "--no-probes", env={"GRADLE_OPTS": "-Dmine", "MAVEN_OPTS": "-Xss2m"})
    assert box.last.out.startswith("-Dmine -Dorg.gradle.daemon=false")
    assert box.last.out.endswith("|false|-Xss2m -Dkotlin.compiler.daemon=false\n")
    assert record["id"] in box.last.out

    box.run(script, "--no-isolate-daemons", "--no-probes", env={"GRADLE_OPTS": "-Dmine"})
    assert box.last.out == "-Dmine||\n"


@pytest.fixture
def shop(box):
    shutil.copytree(PROJECT / "examples/shop", box.work, dirs_exist_ok=True)


def test_a_deadlock_is_dumped_with_both_threads_named(box, shop):
    run = box.start("scripts/test.bash cartsCanBeMerged", "--stall", "6s")
    assert run.stdout.readline() == b"merging the carts\n"

    def deadlocks_of_the_live_run():
        return box.json("dump")["deadlocks"]

    assert '"merge-mine" and "merge-yours"' in wait_for(deadlocks_of_the_live_run)[0]
    done = run.finish()
    assert (done.code, done.stdout) == (124, b"")
    [dump] = box.folder(box.records()[0]["id"]).glob("dumps/*-stalled")
    assert any("CartTest.cartsCanBeMerged" in path.read_text() for path in dump.glob("java-*"))
    explanation = box.guardrun("show").out
    assert 'has a deadlock between "merge-mine" and "merge-yours"' in explanation
    assert "| merging the carts" in explanation


def test_a_jvm_that_sigquit_would_kill_is_not_asked_for_a_dump(box, java):
    run = box.start(f"exec java -Xrs -XX:+DisableAttachMechanism {java} 40000")
    run.stdout.readline()
    dump = box.json("dump")

    with open(dump["files"][0]) as file:
        assert "does not handle SIGQUIT" in file.read()
    assert box.json("show")["state"] == "running"


def test_a_crash_log_is_kept(box, java):
    run = box.start(f"ulimit -c 0; exec java {java} 40000")
    run.stdout.readline()
    record = wait_for(lambda: box.records()[0]["pids"]["job"] and box.records()[0])
    os.kill(record["pids"]["job"], signal.SIGSEGV)
    run.finish()

    assert (box.folder(record["id"]) / f"files/round-1/hs_err_pid{record['pids']['job']}.log").exists()
    assert "Crash log" in box.guardrun("show").out


def test_the_example_suite_proves_that_a_test_binds(box, shop):
    box.commit()
    proof = ("--prove", "off-by-one.patch", "--expect-fail", "shippingIsFreeFromFifty")
    record = box.run("scripts/test.bash shippingIsFreeFromFifty", *proof)

    assert ending(record) == PASSED
    assert record["rounds"][1]["failures"][0]["message"].endswith("expected 5000 but was 5490")
