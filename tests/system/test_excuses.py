"""A job that the machine broke, or whose results came from a cache, has no verdict."""

import pytest
from box import PASSED, ending, reporting
from test_memory import Cgroup

REPORT = ("--report", "report.xml")
# Like Gradle with its build cache: it runs the tests once for each source, and afterwards copies the report.
GRADLE = """cached=$BOX/cached-$(cat code); [ -e $cached ] || {
    grep -q good code || { failure='<failure/>'; }
    echo "<testsuite name='T' tests='1' skipped='0' failures='0' errors='0' timestamp='$(date -u +%FT%T.%3NZ)'
        hostname='h' time='0'><testcase name='a'>$failure</testcase></testsuite>" >$cached
}; cp $cached report.xml"""


@pytest.mark.parametrize(("script", "code"), [("kill -HUP $$", 129), ("./absent; exit", 127)])
def test_a_signal_from_outside_or_a_missing_command(box, script, code):
    assert ending(box.run(script)) == f"completed none {code}"


def test_a_working_directory_that_was_deleted(box):
    (box / "lane").mkdir()
    record = box.run("rm -r $PWD; cat source", cwd=box / "lane")

    assert ending(record) == "completed none 1"
    assert "was deleted while it ran" in record["message"]


@pytest.mark.needs("namespaces")
def test_a_small_temp_filesystem_that_fills_outweighs_even_a_failed_test(box):
    box.mount_small_disk(box.root / "small", "size=8m")
    box.env |= {"TMPDIR": str(box.root / "small"), "GUARDRUN_DISK_FLOOR": "64MiB"}
    failing = reporting(a="fail") + "exit 1"
    assert ending(box.run(failing, *REPORT)) == "completed fail 1"

    record = box.run(f"head -c 9M /dev/zero >$TMPDIR/big; {failing}", *REPORT)
    assert ending(record) == "completed none 1"
    assert "was full while it ran" in record["message"]
    assert ending(box.run("true")) == PASSED


@pytest.mark.parametrize(("result", "expected"), [("pass", "completed none 1"), ("fail", "completed fail 1")])
def test_a_child_that_the_kernel_killed_excuses_a_job_with_no_failed_test(box, result, expected):
    cgroup = Cgroup(box.root / "cgroup", 2)
    job = box.start(reporting(a=result) + "hold; exit 1", *REPORT, "--cgroup-path", cgroup.path)
    run_id = box.holding()["id"]
    cgroup.set(oom_kills=1)
    box.release()

    assert "the kernel killed a process for lack of memory" in job.finish().err
    assert ending(box.record(run_id)) == expected


@pytest.mark.needs("javac")
def test_a_job_that_runs_out_of_guardruns_heap_is_told_the_flag(box):
    box.write("Big.java", "class Big { public static void main(String[] a) { a = new String[99 << 20]; } }")

    assert ending(box.run("java Big.java", "--jvm-heap", "128m")) == "completed none 1"
    assert "128 MiB heap that guardrun gave it. Raise that with --jvm-heap" in box.last.err


def test_a_replay_is_no_pass(box):
    box.write("code", "good")
    record = box.run(GRADLE, *REPORT, "--repeat", "3")
    assert [one["verdict"] for one in record["rounds"]] == ["pass", "none"]
    assert ending(record) == "completed none 65"
    assert "--rerun" in record["message"]

    record = box.run(GRADLE, *REPORT)
    assert ending(record) == "completed none 65"


def test_a_replay_proves_nothing(box):
    box.commit(code="good\n")
    box.shell("echo bad >code; git diff >../mutant.patch; git checkout code")
    record = box.run(GRADLE, *REPORT, "--prove", "../mutant.patch")

    assert [one["verdict"] for one in record["rounds"]] == ["pass", "fail", "none"]
    assert record["verdict"] == "none"
    assert "--rerun" in record["message"]


def test_a_repeat_in_which_gradle_runs_only_some_modules_again(box):
    module = "(mkdir -p {0}/build/test-results; cd $_; {1} mv report.xml TEST-T.xml); "
    first, second = (module.format(name, reporting(a="pass")) for name in ("app", "lib"))
    record = box.run(f"{first} [ $GUARDRUN_ROUND = 2 ] || {second}", "--report", "auto", "--repeat", "2")

    assert ending(record) == "completed none 65"
    assert "--rerun" in record["message"]
