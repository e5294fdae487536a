"""The disk floor, on a private tmpfs of 64 MiB."""

import os
from types import SimpleNamespace

import pytest
from box import PASSED, ending, wait_for

pytestmark = pytest.mark.needs("namespaces")
MIB = 1 << 20


@pytest.fixture
def disk(box):
    box.env |= {"GUARDRUN_WATCH": "small", "GUARDRUN_DISK_FLOOR": "32MiB"}
    folder = box.mount_small_disk(box / "small")

    def leave_free(count):
        # In one step, or guardrun could see more room in between than the test means to give.
        with open(folder / "ballast", "ab") as ballast:
            status = os.statvfs(folder)
            excess = status.f_bavail * status.f_frsize - count
            ballast.write(bytes(excess)) if excess > 0 else ballast.truncate(ballast.tell() + excess)

    return SimpleNamespace(folder=folder, leave_free=leave_free)


def test_at_the_floor_a_run_starts_and_below_it_none_does(box, disk):
    disk.leave_free(32 * MIB)
    assert ending(box.run("true")) == PASSED
    assert box.guardrun("check").code == 0

    disk.leave_free(32 * MIB - 4096)
    assert ending(record := box.run("touch ran")) == "not_started disk_floor none 75"
    assert "small has 32,764 KiB free, below the 32 MiB floor" in record["message"]
    assert not (box / "ran").exists()
    assert box.guardrun("check").code == 75


def test_disk_need_is_room_above_the_floor(box, disk):
    assert box.guardrun("check", "--disk-need", "32m").code == 0
    assert "plus 33 MiB of disk_need" in box.json("check", "--disk-need", "33m")["obstacles"][0]
    assert ending(box.run("true", "--disk-need", "33m")) == "not_started disk_floor none 75"


def test_below_the_floor_only_a_light_run_starts(box, disk):
    disk.leave_free(MIB)

    assert ending(box.run("true", "--light")) == PASSED
    assert ending(box.run("true", "--no-lock")) == "not_started disk_floor none 75"


def test_a_writer_that_ignores_term_does_not_fill_the_disk(box, disk):
    writer = "trap '' TERM; for _ in {1..2000}; do head -c 256k /dev/zero >>small/file; sleep 0.02; done"
    record = box.run(writer, "--grace", "10m")

    assert ending(record) == "interrupted disk_floor none 75"
    assert os.statvfs(disk.folder).f_bavail > 0
    use = next(use for use in record["usage"]["disks"] if use["mount"].endswith("small"))
    assert use["lowest_free"] < 32 * MIB < use["free_at_start"]
    assert "64 MiB free at the start" in box.guardrun("show").out


def test_a_job_that_fails_of_a_full_disk_has_no_verdict(box, disk):
    assert ending(box.run("fallocate -l 16m small/all; exit 1")) == "completed fail 1"
    assert ending(box.run("fallocate -l 64m small/all; exit 1")) == "interrupted disk_floor none 75"


def test_the_inode_floor_stops_a_job_too(box):
    box.mount_small_disk(box / "small", "size=64m,nr_inodes=2000")
    record = box.run("touch small/{1..1100}; hold", "--watch", "small")

    assert ending(record) == "interrupted disk_floor none 75"
    assert "free inodes" in record["message"]


def test_a_run_warns_under_the_margin(box, disk):
    run = box.start("hold", "--disk-margin", "40m")

    assert b"small has 64 MiB free. The run is stopped below 32 MiB." in run.stderr.readline()


def test_home_has_a_tenth_of_the_floor(box):
    home = box.mount_small_disk(box.home)
    (home / "ballast").write_bytes(bytes(60 * MIB))

    assert ending(box.run("true", "--disk-floor", "30m")) == PASSED
    assert "below the 5 MiB floor" in box.run("true", "--disk-floor", "50m")["message"]


def test_the_message_points_to_clean_which_says_whether_that_would_help(box, disk):
    (disk.folder / "cache").mkdir()
    (disk.folder / "cache/jar").write_bytes(bytes(40 * MIB))

    assert "`guardrun clean --all-lanes`" in box.run("true")["message"]
    assert "would have 64 MiB: above the 32 MiB floor" in box.guardrun("clean", "--caches", "small/cache").out


def test_a_disk_stop_holds_the_queue_until_the_margin_is_free(box, disk):
    box.env["GUARDRUN_DISK_MARGIN"] = "16MiB"
    first = box.submit("hold")
    box.holding()
    second = box.submit("true")
    disk.leave_free(20 * MIB)
    assert ending(box.finished(first)) == "interrupted disk_floor none 75"

    disk.leave_free(40 * MIB)
    assert box.waiting("plus 16 MiB of disk_margin")[0]["id"] == second
    elsewhere = box.submit("true", env={"GUARDRUN_WATCH": None})
    assert ending(box.finished(elsewhere)) == PASSED

    disk.leave_free(50 * MIB)
    assert ending(box.finished(second)) == PASSED
    assert len(box.records()) == 3


def test_a_full_state_disk_costs_no_record_and_no_daemon(box):
    state = box.state = box.mount_small_disk(box.state, "size=4m")
    box.env["GUARDRUN_DISK_FLOOR"] = "5MiB"
    first = box.submit("hold; echo more output; exit 3")
    box.holding()
    second = box.submit("true")
    box.waiting("heavy lock")
    daemon = box.json("daemon", "status")["pid"]
    assert box.shell("cat /dev/zero >$GUARDRUN_STATE_DIR/ballast").code

    refused = box.guardrun("submit", "true")
    assert (refused.code, refused.stdout) == (75, b"")
    assert "Free some space there" in refused.err
    box.release()
    assert ending(box.finished(first)) == "completed fail 3"

    (state / "ballast").unlink()
    assert ending(box.finished(second)) == PASSED
    assert box.json("daemon", "status")["pid"] == daemon


def test_a_full_state_disk_never_loses_a_failure_in_silence(box):
    box.state = box.mount_small_disk(box.state, "size=4m")
    box.env["GUARDRUN_DISK_FLOOR"] = "5MiB"
    fill = f"cat /dev/zero 2>/dev/null >{box.state}/ballast || true"
    failure = """echo '{"event": "ended", "test": "a", "status": "failed"}' >>$GUARDRUN_EVENTS; true"""

    assert ending(record := box.run(f"{fill}; {failure}; rm {box.state}/ballast")) == "completed none 65"
    assert record["tests"]["failed"] == 1

    assert box.run(failure, "--preflight", fill)["outcome"] == "not_started"
    assert "No space left" in box.last.err


def test_events_that_a_full_disk_cuts_between_two_lines_give_no_pass(box):
    box.state = box.mount_small_disk(box.state, "size=4m")
    box.env["GUARDRUN_DISK_FLOOR"] = "5MiB"
    passed, failed = (f'{{"event": "ended", "test": "a", "status": "{one}"}}' for one in ("passed", "failed"))
    one_block = f"printf '%-{os.sysconf('SC_PAGESIZE') - 1}s\\n' '{passed}'"
    fill = f"cat /dev/zero >{box.state}/ballast"
    record = box.run(f"set +e; {fill}; ({one_block}; echo '{failed}') >>$GUARDRUN_EVENTS; true")

    assert ending(record) == "completed none 65"
    assert "no room for more of its events" in record["message"]


def test_a_filesystem_that_stops_answering_stops_the_run_and_starts_no_other(box):
    box.inject(hang_statvfs_once_there_is=box / "hung")
    running = box.start("hold")
    box.holding()
    box.write("hung")
    refused = box.start("touch ran", "--no-lock")

    assert running.finish().code == refused.finish().code == 75
    assert all("the free space is unknown" in record["message"] for record in box.records())
    wait_for(lambda: not box.processes())
    assert not (box / "ran").exists()
