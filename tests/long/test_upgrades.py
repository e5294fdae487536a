"""A queued run is started in the end: whatever became of its daemon, and across an upgrade."""

import io
import os
import shutil
import signal
import subprocess
import tarfile

import pytest
from box import PASSED, PROJECT, RELEASES, ending, is_part_of, process_state, wait_for
from suites import commit_suite

import guardrun


def daemon_pid(box):
    return box.json("daemon", "status")["pid"]


def use_installation(box, folder):
    box.env["PYTHONPATH"] = ":".join(filter(None, (str(folder), box.env.get("PYTHONPATH"))))


def install_release(box, release):
    archive = subprocess.run(
        ["git", "-C", PROJECT, "archive", release, "guardrun"], capture_output=True, check=True
    )
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(site := box.root / "installed", filter="data")
    use_installation(box, site)
    return site


def install_this_code(folder):
    shutil.rmtree(folder / "guardrun", ignore_errors=True)
    shutil.copytree(PROJECT / "guardrun", folder / "guardrun")


def test_wait_starts_a_daemon_if_the_last_one_died(box):
    box.guardrun("pause")
    run_id = box.submit("true")
    os.kill(pid := daemon_pid(box), signal.SIGKILL)
    wait_for(lambda: not process_state(pid))
    box.guardrun("resume")

    assert box.guardrun("wait", run_id).code == 0


def test_wait_starts_none_after_a_stop_and_says_that_nothing_will(box):
    box.guardrun("pause")
    run_id = box.submit("true")
    assert box.guardrun("daemon", "stop").out == "Stopped the daemon. Running jobs stay guarded.\n"
    box.guardrun("resume")
    done = box.guardrun("wait", run_id, "--for", "0.5s")

    assert (done.code, "nothing will start it" in done.err, "goes on" in done.err) == (122, True, False)
    assert box.guardrun("daemon", "stop").out == "No daemon is running.\n"


def test_submit_refuses_in_a_sandbox_that_would_end_the_daemon(box):
    assert "Use `guardrun run`" in box.refusal("submit", "true", env={"CODEX_SANDBOX_NETWORK_DISABLED": "1"})
    assert box.records() == []


@pytest.mark.parametrize("is_removed", [True, False], ids=["removed", "another"])
def test_a_daemon_of_another_installation_is_replaced(box, is_removed):
    install_this_code(site := box.root / "old")
    box.guardrun("daemon", "start", env={"PYTHONPATH": str(site)})
    old = daemon_pid(box)
    if is_removed:
        shutil.rmtree(site)
        [check] = [check for check in box.json("doctor")["checks"] if check["subject"] == "daemon"]
        assert (check["health"], "removed" in check["why"]) == ("broken", True)

    assert ending(box.finished(box.submit("true"))) == PASSED
    assert old != (new := daemon_pid(box))
    box.submit("true")
    assert daemon_pid(box) == new


@pytest.mark.needs("history")
@pytest.mark.parametrize("daemon", ["running", "stopped"])
@pytest.mark.parametrize("release", RELEASES)
def test_an_upgrade_under_a_live_queue(box, daemon, release):
    site = install_release(box, release)
    running = box.submit("hold; echo running >>order")
    assert "doubts" not in box.holding()
    queued = [box.submit(f"echo {name} >>order", "--key", name) for name in ("next", "second", "third")]
    box.waiting("next in line")
    old_daemon = daemon_pid(box)
    if daemon == "stopped":
        box.guardrun("daemon", "stop")

    install_this_code(site)
    assert [record["id"] for record in box.json("status")["queued"]] == queued
    box.release()
    if daemon == "running":
        box.finished(queued[-1])
        assert daemon_pid(box) == old_daemon
    last = box.submit("echo new >>order")

    assert [ending(box.finished(run_id)) for run_id in (running, *queued, last)] == [PASSED] * 5
    assert box.read("order").split() == ["running", "next", "second", "third", "new"]
    assert box.submit("echo third >>order", "--key", "third") == queued[-1]
    assert daemon_pid(box) != old_daemon


@pytest.mark.needs("history")
@pytest.mark.parametrize("release", RELEASES)
def test_an_earlier_releases_proofs_and_comparisons_open_whole_and_its_queued_ones_run(box, release):
    site = install_release(box, release)
    commit_suite(box)
    box.write("guardrun.toml", 'report = ["report.xml"]\n')
    box.write("tests/fixed", "grep -q new code")
    box.write("code", "new\n")
    patch = box.write("../m.patch", "--- a/code\n+++ b/code\n@@ -1 +1 @@\n-new\n+broken\n")
    # Before 0.2, a queued proof had no mutant yet.
    proved = PASSED if release in RELEASES[2:] else "not_started preflight_failed none 75"
    asked = {("--prove", patch): proved, ("--repeat", "2"): PASSED}
    if release != RELEASES[0]:
        asked |= {("--fail-first", "HEAD"): PASSED, ("--prove", patch, "--snapshot"): proved}
        asked[("--against", "HEAD", "--expect-tests", "1")] = "completed fail 1"
    scripts = {
        flags: "./suite && ! grep -q new code" if "--against" in flags else "./suite" for flags in asked
    }
    stored = [box.run(scripts[flags], *flags) for flags in asked]
    box.guardrun("pause")
    queued = [box.submit(scripts[flags], *flags) for flags in asked]
    box.guardrun("daemon", "stop")

    install_this_code(site)

    for record in stored:
        assert is_part_of(record, box.json("show", record["id"]))
    [history] = box.json("tests", "fixed")
    assert history["failures"] == 0 < history["runs"]  # a mutant's round is still told from the others
    box.guardrun("resume")
    box.guardrun("daemon", "start")
    assert [ending(box.finished(run_id)) for run_id in queued] == [*asked.values()]
    assert box.read("code") == "new\n"


@pytest.mark.needs("history")
def test_the_watchers_of_the_last_release_do_not_take_a_new_run_for_a_damaged_one(box):
    install_release(box, RELEASES[-1])
    old = {"PYTHONPATH": box.env.pop("PYTHONPATH")}
    running = box.start("hold", "--keep-days", "0", env=old)
    box.holding()
    box.commit(code="1\n")
    box.guardrun("pause")
    queued = [box.submit("true", *flags) for flags in ((), ("--repeat", "2"), ("--against", "HEAD"))]
    box.release()

    assert running.finish().code == 0
    assert box.json("reap", env=old) == []
    box.housekeeping_done()
    box.guardrun("resume")
    assert [ending(box.finished(run_id)) for run_id in queued] == [PASSED] * 3


@pytest.mark.parametrize("is_readable", [True, False])
def test_a_later_releases_run_is_left_alone_and_holds_nobody_up(box, is_readable):
    install_this_code(site := box.root / "later")
    version = site / "guardrun/__init__.py"
    version.write_text(version.read_text().replace(guardrun.__version__, "10.0.0"))
    later = {"PYTHONPATH": str(site)}
    box.guardrun("pause")
    theirs = box.submit("true", env=later)
    box.guardrun("daemon", "stop")
    request = (file := box.folder(theirs) / "request.json").read_text()
    file.write_text(request if is_readable else request.replace('"command": ', '"words": '))
    box.guardrun("resume")

    assert ending(box.finished(box.submit("true"))) == PASSED
    assert box.json("reap") == []
    assert "10.0.0" in box.refusal("cancel", theirs)
    file.write_text(request)
    assert box.guardrun("wait", theirs, env=later).code == 0
