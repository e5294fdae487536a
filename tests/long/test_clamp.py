"""jvm_mode clamp in whole runs. tests/tools/test_heaps.py has the ways of asking for a heap, on each JDK."""

import shutil
import sys
from pathlib import Path

import pytest
from box import PASSED, PROGRAMS, PROJECT, ending, wait_for

pytestmark = pytest.mark.needs("javac", "cc")
MIB = 1 << 20
CLAMP = ("--jvm-mode", "clamp")


def heaps(output):
    return [int(line.split(",")[0]) for line in output.splitlines()]


def test_each_jvm_gets_the_smaller_of_what_it_asked_for_and_the_ceiling(box, java):
    asking = ("", "-Xmx128m", "-Xmx1500m -XX:+UseSerialGC", "-Xms4g -Xmx8g")
    record = box.run(" && ".join(f"java {options} {java} 0" for options in asking), *CLAMP)

    assert ending(record) == PASSED
    assert heaps(box.last.out) == [768, 128, 1500, 2048]


@pytest.mark.parametrize(("options", "source"), [("", "hsperfdata"), ("-XX:-UsePerfData", "arguments")])
def test_the_record_says_what_a_clamped_jvm_asked_for(box, java, options, source):
    child = f"java -Xmx128m {java} 40000"
    run = box.start(f"java -Xmx4g {options} {java} 0 {child} & hold", *CLAMP)
    run_id = box.holding()["id"]
    wait_for(lambda: box.events(run_id).count("jvm") == 2)
    box.release()

    assert run.finish().code == 0
    [record] = box.records()
    assert {(jvm["name"], jvm["heap"], jvm["asked"], jvm["source"]) for jvm in record["jvms"]} == {
        ("java Probe", 2048 * MIB, 4096 * MIB, source),
        ("java Probe", 128 * MIB, None, "hsperfdata"),
    }
    assert "A JVM (java Probe) asked for a heap of 4 GiB, and was clamped to 2 GiB." in record["notes"]


def test_an_embedded_jvm_is_never_restarted_and_its_heap_stops_the_run(box):
    libjvm = Path(shutil.which("javac")).resolve().parents[1] / "lib/server/libjvm.so"
    record = box.run(f"{sys.executable} {PROGRAMS}/embedder.py {libjvm} -Xmx4g", *CLAMP)

    assert ending(record) == "interrupted jvm_heap none 75"
    assert box.last.out.count("host") == 1
    assert "embedded in another program" in record["message"]


def test_a_jvm_with_a_trimmed_environment_starts(box, java):
    launcher = shutil.which("java")
    only_options = f'env -i JAVA_TOOL_OPTIONS="$JAVA_TOOL_OPTIONS" {launcher} -Xmx3g {java} 0'
    box.run(f"{only_options}; env -i {launcher} -Xmx1g {java} 0", *CLAMP)

    assert heaps(box.last.out) == [2048, 1024]


@pytest.mark.parametrize("trim", ["", "env -u GUARDRUN_INJECTED"])
def test_a_nested_run_has_only_its_own_agent(box, java, trim):
    lower = f"{trim} guardrun run --jvm-max-heap 1g java -Xmx3g {java} 0"
    unclamped = f"{trim} guardrun run --jvm-mode default java -Xmx128m {java} 0"
    assert ending(box.run(f"{lower}; {unclamped}", *CLAMP)) == PASSED

    assert heaps(box.last.out) == [1024, 128]
    picked_up = [line for line in box.last.err.splitlines() if line.startswith("Picked up JAVA_TOOL_OPTIONS")]
    assert [line.count("-agentpath") for line in picked_up] == [1, 1, 0]


def test_a_nested_run_cannot_lift_the_ceiling_of_the_one_around_it(box, java):
    record = box.run(f"guardrun run --jvm-max-heap 4g java -Xmx3g {java} 40000", *CLAMP)

    assert ending(record) == "interrupted jvm_heap none 75"
    assert "inner run" in record["message"]


def test_a_submitted_run_does_not_need_the_agent_of_the_run_that_submitted_it(box, java):
    box.submit("true")  # or the daemon would be a child of the run below, and end with it
    submit = f"guardrun submit --jvm-mode clamp --jvm-max-heap 1g -- java -Xmx3g {java} 0"
    box.run(f"env -u GUARDRUN_INJECTED {submit}", *CLAMP, "--jvm-max-heap", "256m")
    submitted = box.last.out.strip()

    assert box.guardrun("wait", submitted).code == 0
    assert "\n1024," in box.guardrun("logs", submitted).out


@pytest.fixture
def installation(box):
    """A copy of the package, from which the box's guardrun runs."""
    copy = shutil.copytree(PROJECT / "guardrun", box.root / "installed/guardrun")
    box.env["PYTHONPATH"] = ":".join(filter(None, (str(copy.parent), box.env.get("PYTHONPATH"))))
    return copy


@pytest.mark.parametrize("state", ["state", "my state", "a=b"])
def test_the_agent_outlives_the_installation(box, java, installation, state):
    box.env["GUARDRUN_STATE_DIR"] = str(box.root / state)
    # As sbt's launcher does, this also names the agent a second time, on the command line.
    script = f"rm -r {installation}/native; java $JAVA_TOOL_OPTIONS -Xmx4g {java} 0"

    assert ending(box.run(script, *CLAMP)) == PASSED
    assert heaps(box.last.out) == [2048]


@pytest.mark.needs("namespaces")
def test_a_state_directory_on_a_noexec_mount(box, java):
    box.mount_small_disk(box.state, "size=64m,noexec")

    assert ending(box.run(f"java -Xmx4g {java} 0", *CLAMP)) == PASSED
    assert heaps(box.last.out) == [2048]


def test_without_the_agent_clamp_is_refused_with_the_remedy(box, installation):
    (installation / "native/clamp.so").unlink()

    assert "install a C compiler" in box.refusal("run", *CLAMP, "--", "true")
    assert "install a C compiler" in box.refusal("submit", *CLAMP, "--", "true")
    assert ending(box.run("true")) == PASSED


def clamp_finding(box, *flags):
    [finding] = [check for check in box.json("doctor", *flags)["checks"] if check["subject"] == "heap clamp"]
    return finding


def test_doctor_tries_the_clamp_on_a_real_jvm(box):
    finding = clamp_finding(box, *CLAMP)

    assert finding["health"] == "enforced"
    assert finding["why"].endswith("gets a heap of 2 GiB when it asks for 3 GiB")


@pytest.mark.parametrize(("flags", "health"), [((), "unavailable"), (CLAMP, "broken")])
def test_doctor_says_that_the_agent_is_missing(box, installation, flags, health):
    (installation / "native/clamp.so").unlink()
    finding = clamp_finding(box, *flags)

    assert finding["health"] == health
    assert "install a C compiler" in finding["fix"]
