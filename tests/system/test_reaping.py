"""Nothing of a run outlives it, and nothing else is ever signalled."""

import json
import os
import signal
import sys
from subprocess import PIPE, Popen

import pytest
from box import NAMESPACES, PASSED, ending, kill_all_watchers, process_state, wait_for
from users import users_box

from guardrun.host.identity import read_process, send

ESCAPES = {
    "background": "sleep 50 &",
    "ignores TERM": "(trap '' TERM; touch ready; exec sleep 50) & until [ -e ready ]; do :; done",
    "setsid": "setsid sleep 50 &",
    "double fork without environment": "(env -i setsid sh -c 'sleep 50 &' &)",
    "stopped": "sleep 50 & kill -STOP $!",
    "respawning": "again() { [ $SECONDS -lt 50 ] && { again & }; }; (trap '' TERM; again)",
    "odd name": "cp /bin/sleep $'./a) S 1 (\\n'; ./a\\)* 50 &",
    "thread's child": f"{sys.executable} -c 'import threading, subprocess as s; "
    'threading.Thread(target=s.run, args=[["sleep", "50"]]).start()\' &',
}


@pytest.mark.parametrize("escape", ESCAPES)
def test_what_a_clean_exit_leaves_behind_is_reaped(box, escape):
    record = box.run(ESCAPES[escape], "--grace", "0.5s")

    assert ending(record) == PASSED
    assert (record["processes"]["proven_empty"], record["processes"]["remaining"]) == (True, [])
    assert not box.processes()


def test_what_was_left_behind_is_named(box):
    record = box.run("sleep 50 & echo $!")

    assert f"left processes behind, which were stopped: sleep ({box.last.out.strip()})" in box.last.err
    assert record["processes"]["reaped"] == 1


def test_a_reused_pid_is_not_the_recorded_process():
    with Popen(["cat"], stdin=PIPE) as child:
        identity = read_process(child.pid).identity
        for other in ({"start_ticks": identity.start_ticks - 1}, {"boot_id": "x"}, {"pid_namespace": "x"}):
            assert not send(identity._replace(**other), signal.SIGKILL)

        assert send(identity, signal.SIGTERM)
        assert child.wait(10) == -signal.SIGTERM


def start_with_escape(box):
    run = box.start("trap 'echo tidied' EXIT; setsid sleep 50 & echo $! >escaped; hold")
    record = box.holding()
    ledger = box.folder(record["id"]) / "ledger"
    wait_for(lambda: f", {box.read('escaped').strip()}, " in ledger.read_text())
    return run, record["id"], record["pids"]


@pytest.mark.parametrize(
    ("victim", "signum", "expected"),
    [
        ("keeper", signal.SIGKILL, "interrupted cancelled none 143"),
        ("supervisor", signal.SIGKILL, "interrupted supervisor_lost none 75"),
        ("supervisor", signal.SIGSTOP, "interrupted supervisor_lost none 75"),
    ],
)
def test_either_watcher_finishes_for_the_other(box, victim, signum, expected):
    run, run_id, pids = start_with_escape(box)
    next_run = box.start(f"! kill -0 {pids['job']} && ! kill -0 $(<escaped)")
    box.waiting("next in line")
    os.kill(pids[victim], signum)

    assert run.finish().out == "tidied\n"
    assert ending(record := box.finished(run_id)) == expected
    assert record["processes"]["proven_empty"]
    assert next_run.finish().code == 0
    wait_for(lambda: not box.processes())


@pytest.mark.parametrize("recoverer", [("reap",), ("run", "true"), ("wait", "last"), ("daemon", "start")])
def test_after_a_double_crash_the_next_comer_recovers_the_run(box, recoverer):
    _, run_id, pids = start_with_escape(box)
    lookalike = box.spawn("sleep", "50", env={"GUARDRUN_RUN_ID": run_id})
    kill_all_watchers(pids)
    assert "has lost its watchers" in box.guardrun("audit").out
    box.guardrun(*recoverer)

    assert ending(record := box.finished(run_id)) == "interrupted supervisor_lost none 75"
    assert not process_state(pids["job"])
    assert not process_state(int(box.read("escaped")))
    assert not record["processes"]["proven_empty"]
    assert lookalike.poll() is None
    assert f"{lookalike.pid} (sleep)" in record["notes"][0]
    assert box.guardrun("audit").code == 0


FORKERS = {
    "all the time": "touch holding; while [ $SECONDS -lt 50 ]; do sleep 50 & sleep 0.01; done",
    # The crowd is killed between the parent and the last child, which gives that child time to fork.
    "when its parent dies": "for _ in {1..300}; do sleep 50 & done; mkfifo alive; "
    "(read <alive; sleep 50 &) & exec 7>alive; hold",
}


@pytest.mark.parametrize("forker", FORKERS)
def test_recovery_outruns_a_job_that_forks(box, forker):
    run = box.start(f"trap '' TERM; {FORKERS[forker]}", "--grace", "0.2s")
    pids = box.holding()["pids"]
    kill_all_watchers(pids)
    box.guardrun("reap")

    assert not box.processes()
    assert run.wait(10) == -signal.SIGKILL


def rewrite_ledger(box, run_id, field, value):
    ledger = box.folder(run_id) / "ledger"
    entries = [json.loads(line) for line in ledger.read_text().split("\n") if line]
    ledger.write_text(
        "\n".join(json.dumps([*entry[:field], value, *entry[field + 1 :]]) for entry in entries)
    )


def test_after_a_reboot_the_same_pid_and_start_time_are_a_stranger(box):
    _, run_id, pids = start_with_escape(box)
    kill_all_watchers(pids)
    rewrite_ledger(box, run_id, 0, "an earlier boot")
    [record] = box.json("reap")

    assert (record["reason"], record["processes"]["reaped"]) == ("supervisor_lost", 0)
    assert process_state(pids["job"]) == "S"


def test_processes_of_another_namespace_are_listed_and_block_nobody(box):
    _, run_id, pids = start_with_escape(box)
    kill_all_watchers(pids)
    rewrite_ledger(box, run_id, 1, "pid:[1]")

    assert ending(box.run("true")) == PASSED
    assert pids["job"] in [process["pid"] for process in box.record(run_id)["processes"]["remaining"]]
    assert process_state(pids["job"]) == "S"


@pytest.mark.needs("namespaces")
def test_a_stranger_that_really_has_the_jobs_pid_is_spared(box):
    script = """
        guardrun run bash -c 'echo $$ $PPID >draft; mv draft pids; exec sleep 50' & keeper=$!
        until [ -e pids ]; do sleep 0.02; done; read job supervisor <pids
        watchers="$keeper $(grep -l "^PPid:.$keeper$" /proc/[0-9]*/status | cut -d/ -f3)"
        kill -STOP $watchers; kill -KILL $watchers $job
        while [ -e /proc/$job ]; do sleep 0.02; done
        echo $((job - 1)) >/proc/sys/kernel/ns_last_pid
        sleep 50 & [ $! = $job ] && guardrun reap && grep State /proc/$job/status
    """
    done = box.spawn(*NAMESPACES, "--kill-child", "bash", "-c", script).finish()

    assert "1 run recovered, 0 processes reaped." in done.out, done
    assert "S (sleeping)" in done.out


def test_cancel_returns_once_the_job_is_gone_and_the_lock_is_free(box):
    run = box.start("trap '' TERM; hold", "--grace", "1s")
    job = box.holding()["pids"]["job"]
    [record] = box.json("cancel", "last")

    assert not process_state(job)
    assert not box.is_locked()
    assert ending(record) == "interrupted cancelled none 143"
    assert run.finish().code == 143


@pytest.mark.needs("root", "namespaces")
def test_an_ordinary_user_shares_roots_lock_and_reaps(box):
    with users_box() as theirs:
        theirs.lock.touch()
        theirs.lock.chmod(0o644)
        record = theirs.run("grep CapEff /proc/self/status; setsid sleep 50 &")

        assert theirs.last.out == "CapEff:\t0000000000000000\n"
        assert (ending(record), record["processes"]["reaped"]) == (PASSED, 1)
        assert theirs.lock.stat().st_uid == 0
        assert "belongs to another account" in box.refusal("list", "--state-dir", theirs.state)


@pytest.mark.needs("root", "namespaces", "ssh-agent")
@pytest.mark.parametrize("agent", ["eval $(ssh-agent)", "(ssh-agent -D & wait) & sleep 0.3"])
def test_a_process_that_hidepid_hides_is_reaped(agent):
    with users_box(first="mount -t proc -o hidepid=2 proc /proc") as theirs:
        record = theirs.run(f"{agent} >/dev/null", "--grace", "10m", env={"TMPDIR": str(theirs.work)})

        assert (ending(record), record["processes"]["proven_empty"]) == (PASSED, True)
        assert "(hidden)" in [process["name"] for process in record["processes"]["left_behind"]]
        assert not theirs.processes()


@pytest.mark.needs("setpriv")
def test_a_job_that_asks_to_die_with_its_parent_is_not_killed_by_the_end_of_a_thread(box):
    assert box.guardrun("run", "setpriv", "--pdeathsig", "KILL", "sleep", "0.3").code == 0
