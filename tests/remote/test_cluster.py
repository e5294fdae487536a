"""slurm://: what Slurm can do to a job, and what following jobs costs it."""

import os
from itertools import pairwise

import pytest
from box import PASSED, ending, kill_together, reporting, wait_for
from pair import LOCAL_SLURM, SLURM, held, job_folders
from rig import NODES, PARTITION

pytestmark = pytest.mark.usefixtures("cluster")
# As a suite does, it takes a TERM for a failed test.
FAILS_ON_TERM = f"fail() {{ {reporting(sum='fail')} exit 1; }}; trap fail TERM; hold"


@pytest.fixture
def on_login_host(box, site):
    box.prefix, box.env["GUARDRUN_ON"] = site.enter, LOCAL_SLURM


@pytest.fixture
def stand_in(box, on_login_host):
    """Puts a script in front of one of Slurm's clients, which it can call as $real."""

    def put(name, script):
        (path := box.root / "bin" / name).parent.mkdir(exist_ok=True)
        path.write_text(f"#!/bin/bash\nreal=/usr/bin/{name}\n{script}\n")
        path.chmod(0o755)
        box.env["PATH"] = f"{path.parent}:{box.env['PATH']}"

    return put


def job_state(site, record):
    return site.call("squeue", "-h", "-t", "all", "-j", record["remote"]["job_id"], "-o", "%T")


def test_the_callers_variables_steer_no_client_and_reach_no_job(box, far, on_login_host):
    steering = {"SBATCH_PARTITION": "other", "SBATCH_ARRAY_INX": "0-2", "SQUEUE_NAMES": "x", "SECRET": "s"}
    script = 'echo "${SECRET-none} ${SLURM_ARRAY_TASK_ID-one} $SLURM_MEM_PER_NODE $SLURM_CPUS_PER_TASK"'

    record = box.run(script, "--memory", "400MiB", "--slurm-args=--cpus-per-task=2", env=steering)

    assert ending(record) == PASSED and box.last.out == "none one 500 2\n"
    assert record["remote"]["host"] in NODES and not far.lock.exists()


def test_a_batch_runs_on_both_nodes_and_shares_its_queries(box, far, stand_in):
    stand_in("squeue", f'date +%s.%N >>{box.root}/queries; exec $real "$@"')
    jobs = (
        f'[[job]]\ncommand = ["bash", "-c", "touch $BOX/work/{n}; read -t 50 <>$BOX/gate"]\n'
        for n in range(8)
    )
    (box.root / "batch.toml").write_text("".join(jobs))
    assert box.guardrun("batch", box.root / "batch.toml").code == 0

    wait_for(lambda: all((far / str(n)).exists() for n in range(8)))
    far.release(8)
    records = [box.finished(record["id"]) for record in box.records()]

    assert [*map(ending, records)] == [PASSED] * 8
    assert {record["remote"]["host"] for record in records} == set(NODES)
    times = [*map(float, (box.root / "queries").read_text().split())]
    assert min(later - earlier for earlier, later in pairwise(times)) >= 1


def test_a_pending_job_shows_slurms_reason_and_is_withdrawn(box, far, site):
    run = box.start('touch "$BOX/work/ran"', "--slurm-args=--hold")
    (waiting,) = box.waiting("JobHeld")
    assert waiting["live"]["waiting"]["kind"] == "remote"
    box.guardrun("cancel", "last")
    assert run.finish().code == 143
    box.run('touch "$BOX/work/ran"', "--slurm-args=--hold", "--queue-timeout", "1s")

    cancelled, late = box.records()
    assert ending(cancelled) == "not_started cancelled none 143"
    assert ending(late) == "not_started queue_timeout none 75"
    assert {job_state(site, record) for record in (cancelled, late)} == {"CANCELLED"}
    assert not (far / "ran").exists() and not job_folders(far)


def test_an_outside_scancel_is_no_verdict(box, far, site):
    run = box.start(FAILS_ON_TERM, "--report", "report.xml")

    site.call("scancel", held(box, far)["remote"]["job_id"])

    assert run.finish().code == 75
    (record,) = box.records()
    assert ending(record) == "interrupted remote_lost none 75" and "CANCELLED" in record["message"]
    assert record["tests"] is None and record["remote"]["stop_confirmed"]


def test_a_signal_that_the_controller_does_not_show_is_no_verdict(box, far, site):
    run = box.start(FAILS_ON_TERM, "--report", "report.xml")

    site.call("scancel", "--batch", "--signal=TERM", held(box, far)["remote"]["job_id"])

    assert run.finish().code == 75 and "Slurm signalled" in box.records()[0]["message"]


def test_a_job_whose_node_has_failed_is_stopped_and_not_requeued(box, far, site):
    run = box.start('echo start >>"$BOX/work/starts"; hold')
    node = held(box, far)["remote"]["host"]
    site.kill(node)
    site.call("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=test")

    done = run.finish()

    (record,) = box.records()
    assert done.code == 75 and "NODE_FAIL" in record["message"] and record["remote"]["stop_confirmed"]
    wait_for(lambda: not far.processes())
    assert far.read("starts") == "start\n"


def test_a_job_whose_first_process_is_killed_is_stopped(box, far):
    run = box.start("hold")
    held(box, far)

    kill_together(*(pid for pid, command in far.processes().items() if " --spool " in command))

    assert run.finish().code == 75 and box.records()[0]["remote"]["stop_confirmed"]
    wait_for(lambda: not far.processes())


def test_a_job_ends_while_the_controller_is_down(box, far, site):
    run = box.start("hold; echo after")
    held(box, far)
    site.kill("controller")
    far.release()

    assert run.finish()[:2] == (0, b"after\n")


@pytest.mark.parametrize(
    ("state", "expected"), [("TIMEOUT", "timeout none 124"), ("OUT_OF_MEMORY", "oom_kill none 75")]
)
def test_slurms_own_limits_override_the_far_verdict(box, stand_in, state, expected):
    """The shortest real time limit is a minute, and a real memory limit takes cgroups."""
    stand_in("squeue", f"$real \"$@\" | sed 's/|COMPLETED|/|{state}|/'")

    assert ending(box.run("exit 1")) == f"interrupted {expected}"


def test_a_job_that_is_submitted_twice_runs_once(box, far, stand_in):
    stand_in("sbatch", 'script=$(cat); for _ in 1 2; do $real "$@" <<<"$script"; done')

    record = box.run('echo start >>"$BOX/work/starts"; sleep 2')

    assert ending(record) == PASSED and far.read("starts") == "start\n"


def test_a_job_that_sbatch_accepts_and_denies_never_runs(box, far, site, stand_in):
    stand_in("sbatch", f'$real --hold "$@" >{box.root}/id; echo "Socket timed out" >&2; exit 1')

    record = box.run('touch "$BOX/work/ran"')

    assert ending(record) == "not_started remote_unavailable none 75" and "timed out" in record["message"]
    record["remote"]["job_id"] = (box.root / "id").read_text().strip()
    assert job_state(site, record) == "CANCELLED" and not (far / "ran").exists()


def test_a_job_that_has_its_node_and_never_begins_is_still_waiting(box, stand_in):
    stand_in("sbatch", '$real "$@" --wrap "sleep 50"')

    record = box.run("true", "--queue-timeout", "5s")

    assert ending(record) == "not_started queue_timeout none 75" and record["remote"]["stop_confirmed"]


def test_a_node_without_guardrun(box, on_login_host):
    record = box.run("true", "--remote-command", "/no/guardrun")

    assert ending(record) == "not_started remote_unavailable none 75"
    assert "/no/guardrun: not found" in record["message"]


def test_the_spool_loses_what_nobody_came_back_for(box, far):
    box.run("true")
    (spool,) = far.root.glob("spool/*")
    (old_key,), (old_source,) = spool.glob("far-keys/*"), spool.glob("snapshots/*")
    (spool / "jobs" / old_key.name).mkdir()
    for path in (old_key, spool / "locks/far-keys-swept", *old_source.glob("last-*")):
        os.utime(path, (0, 0), follow_symlinks=False)
    box.shell("git clone -q . ../other")

    record = box.run("true", cwd=box.root / "other")

    assert [key.name.partition("-")[0] for key in spool.glob("far-keys/*")] == [record["id"]]
    assert not job_folders(far) and not old_source.exists() and len([*spool.glob("snapshots/*")]) == 1


def test_doctor_and_a_wrong_partition(box):
    assert {"spool", "partition"} <= {
        c["subject"] for c in box.json("doctor")["checks"] if c["health"] == "ok"
    }

    wrong = "--on", SLURM.replace(PARTITION, "other")
    doctor = box.guardrun("doctor", *wrong, "--slurm-spool", "/proc/spool")
    assert doctor.code == 1 and "This would break a run: spool, partition." in doctor.out
    record = box.run("true", *wrong)
    assert record["reason"] == "remote_unavailable" and "invalid partition" in record["message"]


def test_a_job_can_call_srun(box, far, on_login_host):
    assert ending(box.run("srun true")) == PASSED
