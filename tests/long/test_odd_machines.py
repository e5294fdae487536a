"""Sandboxes, network filesystems, mounts that hang, and cleaners of /tmp."""

import os
import platform
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest
from box import PASSED, PRELUDE, PROGRAMS, ending, process_state, reporting, wait_for
from users import unused_uid, users_box

SANDBOX = (sys.executable, PROGRAMS / "sandbox.py")
in_a_sandbox = pytest.mark.skipif(platform.machine() not in ("x86_64", "aarch64"), reason="unknown calls")


@in_a_sandbox
def test_a_run_needs_no_socket(box):
    box.commit(tracked="text")
    box.prefix = SANDBOX
    assert "PermissionError" in box.shell("python -c 'import socket; socket.socketpair()'").err
    first = box.start("hold")
    box.holding()
    second = box.start("hold second", "--timeout", "1s")
    box.waiting("next in line")
    first.terminate()  # this reaches the supervisor the way that its heartbeat comes back

    assert (first.finish().code, second.finish().code) == (143, 124)
    assert box.records()[1]["source"]["changed_during_run"] is False


@in_a_sandbox
def test_doctor_runs_a_job_where_sockets_are_refused(box):
    box.prefix = SANDBOX
    done = box.guardrun("doctor")

    assert done.code == 0, done
    assert "a small job was started, watched, and stopped at its timeout" in done.out


@in_a_sandbox
def test_doctor_finds_a_sandbox_that_refuses_what_a_run_needs(box):
    box.prefix = (*SANDBOX, "--also-setsid")
    done = box.guardrun("doctor")

    assert box.guardrun("run", "true").code != 0
    assert done.code == 1, done
    assert "This would break a run: trial run" in done.out


@pytest.mark.needs("root", "namespaces")
def test_an_account_with_no_home_and_no_passwd_entry():
    with users_box() as box:
        stand_in = Path(f"/tmp/guardrun-home-{unused_uid()}")
        del box.env["HOME"], box.env["GUARDRUN_STATE_DIR"]
        assert box.shell("id -un").code == 1
        try:
            box.commit(tracked="text")
            record = box.run("true")
            # In one call, since each of this box's calls has a mount namespace of its own.
            queued = box.shell(
                "guardrun submit false; guardrun doctor && guardrun wait last; guardrun daemon stop"
            )

            assert (ending(record), record["source"]["dirty"]) == (PASSED, False)
            assert queued.code == 0 and "verdict=fail" in queued.out + queued.err, queued
            assert stand_in.stat().st_mode & 0o777 == 0o700
            assert len([*stand_in.glob(".local/state/guardrun/runs/*/*")]) == 2
        finally:
            shutil.rmtree(stand_in, ignore_errors=True)


def test_a_filesystem_that_says_minus_one_inodes_are_free_has_room(box):
    box.inject(ceph=True)

    assert ending(box.run("sleep 0.2")) == PASSED


@pytest.mark.parametrize("is_new", [True, False])
def test_a_lock_file_on_nfs(box, is_new):
    box.inject(nfs=True)
    if not is_new:
        box.lock.touch()

    assert ending(box.run("! flock -n $GUARDRUN_LOCK_FILE true")) == PASSED


@pytest.mark.needs("root", "namespaces")
def test_another_accounts_lock_file_on_nfs_is_refused_with_the_remedy():
    with users_box() as box:
        box.inject(nfs=True)
        box.lock.touch(0o644)

        assert ending(box.run("touch ran")) == "not_started none 125"
        assert "chmod a+w" in box.last.err


def flock_waiters(box):
    with open("/proc/locks") as locks:
        return sum("->" in line and f":{box.lock.stat().st_ino} " in line for line in locks)


def test_the_holder_takes_a_deleted_lock_file_again(box):
    run = box.start("hold")
    box.holding()
    early = box.spawn("flock", box.lock, "true")
    wait_for(lambda: flock_waiters(box) == 1)
    for _ in range(2):
        box.lock.unlink()
        wait_for(lambda: box.lock.exists() and flock_waiters(box) == 1)  # the keeper, behind the supervisor
        assert box.is_locked()
    assert early.poll() is None
    box.release()

    assert run.finish().code == early.finish().code == 0
    assert "was deleted during the run, and taken again" in box.records()[0]["notes"][0]
    assert not box.is_locked()


def test_a_lock_that_was_taken_again_outlasts_the_supervisor(box):
    run = box.start("trap '' TERM; hold", "--grace", "1s")
    pids = box.holding()["pids"]
    box.lock.unlink()
    wait_for(lambda: box.lock.exists() and flock_waiters(box) == 1)
    outsider = box.spawn("flock", box.lock, "sh", "-c", f"! kill -0 {pids['job']}")
    wait_for(lambda: flock_waiters(box) == 2)
    os.kill(pids["supervisor"], signal.SIGKILL)

    assert (outsider.finish().code, run.finish().code) == (0, 75)


def test_a_job_that_got_in_by_a_new_lock_file_is_noted(box):
    run = box.start("hold")
    box.holding()
    box.spawn("flock", "new.lock", "bash", "-c", PRELUDE + "hold outsider")
    wait_for((box / "outsider").exists)
    (box / "new.lock").replace(box.lock)
    wait_for(lambda: flock_waiters(box))
    box.release(2)

    assert run.finish().code == 0
    assert "Another heavy job may have run beside this one" in box.records()[0]["notes"][0]


@pytest.mark.needs("root", "namespaces", "/dev/fuse")
@pytest.mark.parametrize("takeover", [False, True], ids=["supervisor", "keeper"])
def test_when_the_checkouts_mount_hangs_the_lock_is_free_within_a_minute(box, takeover):
    box.commit(tracked="text")
    box.mount_small_disk(box.root / "unused")  # for a mount namespace of the box's own
    (box / "tmp").mkdir()
    flags = ("--report", "report.xml", "--private-tmp", "--result", "result.json")
    run = box.start(reporting(a="pass") + "hold", *flags, env={"TMPDIR": str(box / "tmp")})
    record = box.holding()
    # A FUSE mount whose server never answers.
    options = "fd=3,rootmode=40000,user_id=0,group_id=0"
    script = f"exec 3<>/dev/fuse; mount -i -t fuse -o {options} hung {box.work}; echo hung; exec sleep 100"
    assert box.spawn("bash", "-ec", script, cwd="/").stdout.readline() == b"hung\n"
    if takeover:
        os.kill(record["pids"]["supervisor"], signal.SIGKILL)
    box.release()
    wait_for(lambda: not process_state(record["pids"]["job"]))
    ended_at = time.monotonic()
    wait_for(lambda: not box.is_locked(), 60)

    assert box.finished(record["id"])["verdict"] == "none"
    assert run.wait(90 - (time.monotonic() - ended_at)) != 0
