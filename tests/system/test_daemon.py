"""Submitted runs, and the daemon that starts them."""

import json
import os
import shlex
import signal
import socket
from pathlib import Path

import pytest
from box import GUARDRUN, PASSED, bash, ending, kill_together, process_state, wait_for


def daemon_pid(box):
    return box.json("daemon", "status")["pid"]


def test_a_submitted_run_has_its_callers_context_and_keeps_no_secret(box):
    box.guardrun("pause")
    (box / "sub").mkdir()
    done = box.shell(
        "cd sub; umask 077; TOKEN=s3cret guardrun submit sh -c 'pwd; umask; echo ${#TOKEN}; cat'"
    )
    run_id = done.out.strip()
    assert "waits for `guardrun resume --lane default`" in done.err
    assert (box.folder(run_id) / "environment.json").stat().st_mode & 0o777 == 0o600
    assert "s3cret" not in box.guardrun("show", "--json").out
    assert b"s3cret" not in Path(f"/proc/{daemon_pid(box)}/environ").read_bytes()
    box.guardrun("resume")

    assert box.guardrun("wait", run_id).code == 0
    assert box.guardrun("logs", run_id).out == f"{box / 'sub'}\n0077\n6\n"
    assert not any(b"s3cret" in path.read_bytes() for path in box.state.rglob("*") if path.is_file())


def test_the_daemon_holds_nothing_of_its_callers(box):
    box.shell("exec 7>held; guardrun daemon start")
    pid = daemon_pid(box)

    assert os.getsid(pid) == pid
    assert box / "held" not in [link.readlink() for link in Path(f"/proc/{pid}/fd").iterdir()]
    assert "has a daemon already" in box.refusal("daemon", "run")


@pytest.mark.parametrize("how", ["stop", "kill"])
def test_losing_the_daemon_disturbs_no_job_and_loses_no_run(box, how):
    running = box.submit("hold", "--timeout", "40s")
    box.holding()
    queued = [box.submit(f"echo {number} >>order") for number in range(3)]
    box.guardrun("daemon", "stop") if how == "stop" else kill_together(daemon_pid(box))
    assert box.guardrun("daemon", "status").code == 1
    box.release()
    assert ending(box.finished(running)) == PASSED

    box.waiting("the daemon", count=2)
    assert ending(box.run("true")) == PASSED
    box.guardrun("daemon", "start")
    assert box.guardrun("wait", *queued).code == 0
    assert box.read("order").split() == ["0", "1", "2"]


def test_after_a_reboot_the_running_run_is_lost_and_the_queued_go_on(box):
    running = box.submit("echo ran >>once; hold")
    box.holding()
    queued = [box.submit("true") for _ in range(2)]
    box.waiting("heavy lock")
    kill_together(*box.processes())
    box.guardrun("daemon", "start")

    assert [ending(box.finished(run_id)) for run_id in queued] == [PASSED] * 2
    assert ending(box.record(running)) == "interrupted supervisor_lost none 75"
    assert box.read("once") == "ran\n"


def test_a_shutdown_does_not_cancel_the_run_that_is_next_in_line(box):
    box.start("hold")
    box.holding()
    queued = box.submit("true")
    box.waiting("heavy lock")
    [*watchers] = (pid for pid, command in box.processes().items() if " keep " in command)
    for signum in (signal.SIGSTOP, signal.SIGTERM):
        for pid in watchers:
            os.kill(pid, signum)
    box.shell(f"kill -CONT {' '.join(map(str, watchers))}")
    wait_for(lambda: not any(map(process_state, watchers)))
    box.release()

    assert ending(box.finished(queued)) == PASSED


def test_only_the_run_that_is_next_in_line_costs_a_process(box):
    box.start("hold")
    box.holding()
    queued = [box.submit("true") for _ in range(5)]
    box.waiting("heavy lock")

    assert {command.split()[-1] for command in box.processes().values() if " keep " in command} == {queued[0]}


def test_a_long_queue_is_listed_in_part_lets_a_newcomer_by_and_is_cancelled_whole(box):
    box.start("hold")
    box.holding()
    box.write("night.toml", '[[job]]\ncommand = "touch ran"\n' * 120)
    queued = [record["id"] for record in box.json("batch", "night.toml")]
    box.waiting("heavy lock")

    assert [run["id"] for run in box.json("status")["queued"]] == queued
    assert "and 19 more" in box.guardrun("status").out
    assert ending(box.finished(box.submit("true", "--light"))) == PASSED
    box.guardrun("cancel", "--all")
    assert {ending(box.record(run)) for run in queued} == {"not_started cancelled none 143"}
    assert not (box / "ran").exists()


def test_long_runs_without_the_lock_do_not_starve_a_short_one(box):
    for name in ("one", "two", "three"):
        box.submit(f"hold {name}", "--no-lock")
        box.holding(name)

    assert ending(box.finished(box.submit("true", "--light"))) == PASSED


def test_wait_and_follow_can_be_left_and_entered_again(box):
    run_id = box.submit("echo one; hold; echo two; exit 4")
    box.holding()
    assert box.guardrun("wait", run_id, "--for", "0.2s").code == 122
    left = box.guardrun("logs", run_id, "--follow", "--for", "0.5s")
    assert (left.code, left.out) == (122, "one\n")
    assert "--cursor 4" in left.err
    follower = box.spawn(*GUARDRUN, "logs", run_id, "--follow", "--cursor", "4")
    box.release()

    assert follower.finish()[:2] == (0, b"two\n")
    assert box.guardrun("wait", box.submit("true"), run_id, box.submit("exit 5")).code == 4


def test_inside_a_job_no_daemon_is_started_and_no_heavy_run_is_awaited(box):
    box.run("id=$(guardrun submit true); guardrun wait $id; echo $?")

    assert box.last.out == "125\n"
    assert "Queued, but not started" in box.last.err
    assert "could never start" in box.last.err
    assert box.records()[1]["state"] == "queued"


@pytest.mark.needs("namespaces")
def test_a_daemon_in_another_namespace_is_refused(box):
    box.guardrun("daemon", "start")
    box.mount_small_disk(box / "private")

    assert "another mount or PID namespace" in box.refusal("submit", "true")
    assert box.records() == []


def test_a_key_names_one_run_even_in_a_race(box):
    racers = [box.spawn(*GUARDRUN, "submit", "--json", "--key", "k", *bash("echo >>ran")) for _ in range(5)]
    answers = [json.loads(racer.finish().stdout) for racer in racers]
    [run_id] = {answer["id"] for answer in answers}
    assert sorted(answer["existing"] for answer in answers) == [False, True, True, True, True]
    box.finished(run_id)

    assert box.submit("echo >>ran", "--key", "k") == run_id
    assert "existing run" in box.last.err
    assert box.read("ran") == "\n"
    assert "another command or directory" in box.refusal("submit", "--key", "k", "false")
    assert box.submit("true", "--key", "k", "--lane", "other") != run_id


def test_a_run_that_waits_for_something_of_its_own_holds_nobody_up(box):
    late = box.submit("true", "--at", "1h")
    assert "its --at" in box.last.err
    follower = box.submit("true", "--after", late)
    soon = box.submit("true", "--at", "2s")

    assert ending(box.run("true")) == ending(box.finished(soon)) == PASSED
    box.guardrun("cancel", late)
    assert ending(box.finished(follower)) == "not_started dependency_failed none 75"


def test_nothing_starts_after_until(box):
    box.start("hold")
    box.holding()
    expired = [box.submit("touch ran", "--until", "3s") for _ in range(2)]

    assert {ending(box.finished(run_id)) for run_id in expired} == {"not_started queue_timeout none 75"}
    assert not (box / "ran").exists()
    assert "nothing could start" in box.refusal("submit", "--at", "2h", "--until", "1h", "true")


def test_a_pause_holds_one_lane_and_even_the_run_that_was_next(box):
    box.start("hold")
    box.holding()
    paused = box.submit("true", "--lane", "a")
    box.waiting("heavy lock")
    box.guardrun("pause", "--lane", "a")
    other = box.submit("true", "--lane", "b")
    box.release()

    assert ending(box.finished(other)) == PASSED
    assert box.record(paused)["state"] == "queued"
    box.guardrun("resume", "--lane", "a")
    assert ending(box.finished(paused)) == PASSED


@pytest.mark.parametrize("name", ["run.json", "request.json", "environment.json", "journal"])
def test_a_damaged_file_holds_nothing_else_up(box, name):
    box.guardrun("pause")
    damaged, sound = box.submit("true"), box.submit("true")
    (box.folder(damaged) / name).write_bytes(b'{"id": \0\xff')
    assert box.guardrun("status").code == 0
    box.guardrun("resume")

    assert ending(box.finished(sound)) == PASSED
    wait_for(lambda: not list((box.state / "active").iterdir()))
    listing = box.guardrun("list")
    assert damaged in listing.out + listing.err


def test_the_hook_runs_once_with_the_record_and_outside_the_lock(box):
    box.env["GUARDRUN_ON_FINISH"] = "flock -w 20 $BOX/heavy.lock cat >>hooked; sleep 50 & exit 9"
    record = box.run("exit 2")
    assert json.loads(box.read("hooked")) == record
    assert "on_finish for run" in box.last.err
    assert not box.processes()

    box.guardrun("pause")
    cancelled = box.submit("true")
    box.guardrun("cancel", cancelled)
    box.guardrun("reap")
    wait_for(lambda: cancelled in box.read("hooked"))
    assert [json.loads(line)["id"] for line in box.read("hooked").splitlines()] == [record["id"], cancelled]


def test_the_daemon_speaks_to_systemd_and_its_jobs_cannot(box):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{box.root}")
        manager.settimeout(30)
        service = {"NOTIFY_SOCKET": f"@{box.root}", "WATCHDOG_USEC": "300000"}
        daemon = box.spawn(*GUARDRUN, "daemon", "run", env=service)
        assert [manager.recv(99) for _ in range(3)] == [b"READY=1", b"WATCHDOG=1", b"WATCHDOG=1"]

    assert ending(box.finished(box.submit('test -z "$NOTIFY_SOCKET"', env=service))) == PASSED
    daemon.terminate()
    assert daemon.finish().code == 0


def test_install_writes_a_unit_for_this_installation(box):
    done = box.guardrun("daemon", "install", "--state-dir", box.root / "100% $odd")
    unit = (box.home / ".config/systemd/user/guardrun.service").read_text()

    assert f'ExecStart="{GUARDRUN[0]}" -P -m guardrun daemon run --state-dir "{box.root}/100%% $$odd"' in unit
    assert "systemctl --user enable --now guardrun" in done.out


def test_a_submitted_job_has_its_submitters_limits_and_niceness(box):
    box.guardrun("daemon", "start")
    script = "ulimit -Sn >seen; nice >>seen"
    submit = shlex.join((*GUARDRUN, "submit", "--", "bash", "-c", script))
    box.finished(box.shell(f"ulimit -Sn 321; nice -n 7 {submit}").out.strip())

    assert box.read("seen").split() == ["321", str(min(19, os.nice(0) + 7))]
