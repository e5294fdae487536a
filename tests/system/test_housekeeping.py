"""Work on other runs is done by a process of its own, and one lane's trouble is not another's."""

import signal
import subprocess

import pytest
from box import PASSED, ending, kill_all_watchers, wait_for

WAITING_HOOK = 'env >"$OUT/env"; touch "$OUT/hooked"; read -t 50 <>"$OUT/../gate"'


def lose_watchers(record):
    kill_all_watchers(record["pids"])


def test_anothers_hook_holds_no_run_up_and_gets_nothing_of_its_environment(box):
    hook = WAITING_HOOK.replace("$OUT", str(box.work))
    box.start("hold", "--lane", "theirs", "--on-finish", f"exec bash -c '{hook}'", env={"THEIRS": "secret"})
    lose_watchers(box.holding())

    assert ending(box.run("true", env={"MINE": "secret"})) == PASSED
    assert "Recovered run" in box.last.err
    wait_for((box / "hooked").exists)
    assert "secret" not in box.read("env")
    assert {f"PATH={box.env['PATH']}", "GUARDRUN_VERDICT=none"} <= set(box.read("env").splitlines())


def test_the_hook_of_a_run_that_never_started_gets_that_runs_environment(box):
    run_id = box.submit(
        "true", "--at", "1h", "--on-finish", 'echo "$WHOSE" >said', env={"WHOSE": "submitter's"}
    )
    box.guardrun("cancel", run_id, env={"WHOSE": "canceller's"})

    assert wait_for(lambda: (box / "said").exists() and box.read("said")) == "submitter's\n"
    assert not (box.folder(run_id) / "environment.json").exists()


def test_wait_and_a_new_run_keep_their_own_deadlines_and_signals_during_a_recovery(box):
    box.start("trap '' TERM; hold", "--grace", "40s")
    lose_watchers(lost := box.holding())

    assert box.guardrun("wait", "last", "--for", "0.5s").code == 122
    waiting = box.start("true")
    box.waiting(lost["id"])
    waiting.send_signal(signal.SIGTERM)
    assert waiting.finish().code == 143
    assert box.record(lost["id"])["state"] == "running"

    box.release()
    assert ending(box.finished(lost["id"])) == "interrupted supervisor_lost none 75"


def test_a_lanes_flag_does_not_reach_the_daemon_that_it_starts(box):
    box.submit("true", "--keep-days", "0")
    pid = box.json("daemon", "status")["pid"]

    with open(f"/proc/{pid}/environ", "rb") as variables:
        assert b"KEEP_DAYS" not in variables.read()


def test_a_typo_in_the_settings_disables_nothing_that_looks_or_stops(box):
    box.write("guardrun.toml", 'lane = "mine"\n')
    run_id = box.submit("hold")
    box.holding()
    box.write("guardrun.toml", 'lane = "mine"\ntimeout = 5m\n')

    for words in (["status"], ["logs"], ["reap"], ["daemon", "stop"], ["cancel", "--all"]):
        done = box.guardrun(*words)
        assert (done.code, "guardrun.toml" in done.err) == (0, True), done
    assert box.guardrun("wait", run_id).code == 143
    assert "guardrun.toml" in box.refusal("run", "true")


def test_an_empty_dot_git_above_hides_no_settings(box):
    (box.root / ".git").mkdir()
    box.write("guardrun.toml", 'timeout = "7s"\n')

    assert box.json("config")["timeout"]["value"] == 7


@pytest.mark.parametrize("take", ["flock -s ../heavy.lock", "exec 9>../heavy.lock; flock 9;"])
def test_status_sees_any_flock(box, take):
    box.spawn("bash", "-c", f"{take} bash -c 'touch holding; read -t 50 <>../gate'")
    wait_for((box / "holding").exists)

    assert box.json("status")["lock"]["held"]


def test_status_never_takes_the_lock(box):
    box.lock.touch()
    box.inject(log_opens=box.root / "opens")

    assert not box.json("status")["lock"]["held"]
    assert str(box.lock) not in (box.root / "opens").read_text()


@pytest.mark.parametrize(
    "cleaner",
    ["-empty -delete", "-mindepth 2 -maxdepth 2 ( -path */active/* -o -path */held/* -o -type p ) -delete"],
)
def test_a_cleaner_in_the_state_directory_stalls_nothing(box, cleaner):
    box.start("hold")
    box.holding()
    runs = [box.submit("true") for _ in range(2)]
    box.waiting("next in line")
    subprocess.run(["find", box.state, *cleaner.split()], check=True)
    box.release()

    assert box.guardrun("wait", *runs).code == 0


def test_a_cleaner_of_empty_files_lifts_no_pause(box):
    box.guardrun("pause")
    subprocess.run(["find", box.state, "-empty", "-delete"], check=True)

    assert box.json("status")["paused"] == ["default"]


def test_run_in_a_directory_whose_mount_hangs_gives_up(box):
    box.inject(hang_statvfs_once_there_is=box.work)
    done = box.guardrun("run", "touch", "ran")

    assert (done.code, f"The filesystem of {box.work} hangs" in done.err) == (75, True)
    assert box.records() == []
