"""A job is stopped and its record is written, whatever the job has used up."""

import os
import resource
import signal
import sys

import pytest
from box import GUARDRUN, PASSED, PROGRAMS, bash, ending, process_state, reporting, wait_for
from users import users_box

TIMED_OUT = "interrupted timeout none 124"
LOST = "interrupted supervisor_lost none 75"
LEAK = f"exec {sys.executable} {PROGRAMS / 'thread_leak.py'}"
# A child in a session of its own, and a job that only KILL ends.
STUBBORN = "setsid sleep 50 & trap '' TERM; "
with_either_watcher = pytest.mark.parametrize("takeover", [False, True], ids=["supervisor", "keeper"])
as_a_user = pytest.mark.needs("root", "namespaces", "prlimit")


def start_with_threads(box, most, script, *flags):
    return box.spawn("prlimit", f"--nproc={most}", *GUARDRUN, "run", *flags, *bash(script))


@as_a_user
@with_either_watcher
def test_a_job_that_has_taken_every_thread_is_stopped(takeover):
    with users_box() as box:
        timeout = "1m" if takeover else "3s"
        run = start_with_threads(box, 60, f"touch holding; {LEAK}", "--timeout", timeout, "--grace", "0.2s")
        assert run.stdout.readline() == b"full\n"
        if takeover:
            os.kill(box.holding()["pids"]["supervisor"], signal.SIGKILL)
        done = run.finish()

        [record] = box.records()
        assert (ending(record), record["processes"]["proven_empty"]) == (
            LOST if takeover else TIMED_OUT,
            True,
        )
        assert "verdict=none" in done.err and "Traceback" not in done.err
        assert not box.processes()


@as_a_user
def test_a_run_is_judged_although_a_neighbour_has_taken_every_thread():
    with users_box() as box:
        run = start_with_threads(box, 60, reporting(a="fail") + "hold; exit 1", "--report", "report.xml")
        box.holding()
        neighbour = box.spawn("prlimit", "--nproc=90", "bash", "-c", LEAK)
        assert neighbour.stdout.readline() == b"full\n"
        box.release()

        assert "verdict=fail" in run.finish().err
        assert box.records()[0]["tests"]["failed"] == 1


@as_a_user
@pytest.mark.parametrize("most", [1, 3, 8])
def test_without_threads_to_guard_it_a_job_is_not_started(most):
    with users_box() as box:
        done = start_with_threads(box, most, ": >ran").finish()

        assert done.code == 125, done
        assert "Traceback" not in done.err
        assert not (box / "ran").exists()


@with_either_watcher
def test_a_job_that_has_taken_every_descriptor_is_stopped(box, takeover):
    box.inject(no_descriptors_while_alive=box / "pid")
    run = box.start(STUBBORN + "hold; echo $$ >pid; hold full", "--grace", "0.2s")
    pids = box.holding()["pids"]
    box.release()
    wait_for((box / "full").exists)
    if takeover:
        os.kill(pids["supervisor"], signal.SIGKILL)
    else:
        run.terminate()
    run.finish()

    [record] = box.records()
    assert ending(record) == (LOST if takeover else "interrupted cancelled none 143")
    assert record["processes"]["proven_empty"]
    assert not box.processes()


def test_watchers_that_never_get_a_descriptor_again_still_stop_the_job(box):
    run = box.start(STUBBORN + "hold", "--grace", "0.2s")
    record = box.holding()
    for watcher in ("keeper", "supervisor"):
        resource.prlimit(record["pids"][watcher], resource.RLIMIT_NOFILE, (3, 3))
    wait_for(lambda: not box.is_locked())

    assert not process_state(record["pids"]["job"])
    assert "Traceback" not in run.finish().err
    assert not box.processes()
    box.guardrun("reap")
    assert box.finished(record["id"])["verdict"] == "none"


def test_the_watchers_fit_in_a_small_address_space(box):
    assert box.shell("ulimit -v 400000; guardrun run true").code == 0


@pytest.mark.parametrize(
    ("script", "flags", "expected"),
    [
        (reporting(a="pass", b="skip"), ("--report", "report.xml"), PASSED),
        (reporting(a="fail") + "exit 1", ("--report", "report.xml", "--repeat", "2"), "completed fail 1"),
        (
            reporting(a="fail") + "mkdir -p target/surefire-reports; mv report.xml $_/TEST-T.xml",
            (),
            "completed none 65",
        ),
        ("echo edit >>tracked; sleep 50 & hold", ("--timeout", "1s"), TIMED_OUT),
        ("kill -KILL $PPID; hold", ("--report", "report.xml"), LOST),
    ],
    ids=["pass", "rounds", "discovered", "hang", "takeover"],
)
def test_a_job_may_remove_the_installation(box, script, flags, expected):
    box.commit(tracked="text")
    box.inject(no_imports_once_there_is=box / "removed")
    record = box.run(f"touch removed; {script}", *flags)

    assert ending(record) == expected
    assert f"verdict={record['verdict']}" in box.last.err
    # This is loaded once a job has outlived its first moments, and a run can do without it.
    assert set(box.read("removed").split()) <= {"psutil"}
