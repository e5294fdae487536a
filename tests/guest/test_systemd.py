"""Real systemd and cgroup v2, as an ordinary user. boot.py runs these; they never run on the host."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from box import GUARDRUN, PASSED, PROGRAMS, PROJECT, bash, ending, kill_together, process_state, wait_for

assert socket.gethostname() == "guest", "these tests change the user's systemd: use `make test-systemd`"

MIB = 1 << 20
HOG = f"{sys.executable} {PROGRAMS / 'hog.py'}"
UNITS = Path.home() / ".config/systemd/user"


def systemctl(*words):
    return subprocess.check_output(["systemctl", "--user", *words], text=True, timeout=60).strip()


def cgroup_of(pid):
    return Path(f"/proc/{pid}/cgroup").read_text().strip()


@pytest.fixture
def box(box):
    box.env |= {name: os.environ[name] for name in ("XDG_RUNTIME_DIR", "DBUS_SESSION_BUS_ADDRESS")}
    box.env["XDG_CONFIG_HOME"] = str(Path.home() / ".config")
    return box


@pytest.fixture
def service(box):
    assert "It is enabled" in box.guardrun("daemon", "install").out
    yield lambda: int(systemctl("show", "--value", "--property=MainPID", "guardrun"))
    systemctl("disable", "--now", "guardrun")
    shutil.rmtree(UNITS)


def test_submit_starts_the_installed_unit_and_a_restart_kills_no_job(box, service):
    running = box.submit("hold; exit 3")
    assert box.json("daemon", "status")["pid"] == (first := service())
    pids = box.holding()["pids"]
    queued = box.submit("true")
    systemctl("restart", "guardrun")

    assert service() not in (0, first)
    assert process_state(pids["job"]) == "S"
    assert f"guardrun-default.slice/guardrun-{running}-" in cgroup_of(pids["keeper"])
    box.release()
    assert ending(box.finished(running)) == "completed fail 3"
    assert ending(box.finished(queued)) == PASSED


def test_the_watchdog_replaces_a_stopped_daemon(box, service):
    box.guardrun("daemon", "start")
    os.kill(stopped := service(), signal.SIGSTOP)
    run_id = box.submit("true")

    wait_for(lambda: not process_state(stopped))
    assert ending(box.finished(run_id)) == PASSED
    assert service() not in (0, stopped)


def test_the_nightly_example_queues_a_batch(box, service):
    (launcher := Path.home() / ".local/bin/guardrun").parent.mkdir(parents=True, exist_ok=True)
    launcher.write_text(f'#!/bin/sh\nexec {" ".join(GUARDRUN)} "$@" --state-dir {box.state}')
    launcher.chmod(0o755)
    (Path.home() / "night.toml").write_text('disk_floor = 0\nmemory_reserve = 0\n[[job]]\ncommand = "true"')
    for unit in PROJECT.glob("systemd/guardrun-nightly.*"):
        shutil.copy(unit, UNITS)
    systemctl("daemon-reload")
    systemctl("start", "guardrun-nightly.timer", "guardrun-nightly.service")
    systemctl("stop", "guardrun-nightly.timer")

    assert ending(box.finished(box.records()[0]["id"])) == PASSED


def test_the_kernel_enforces_memory_although_swap_is_on(box):
    assert "/dev/" in Path("/proc/swaps").read_text()
    record = box.run(f"{HOG} 200; true", "--memory", "100m", "--cgroup", "require")

    assert (ending(record), record["enforcement"]) == ("interrupted memory_limit none 75", "kernel")
    assert box.last.out == ""
    assert record["usage"]["cpu_seconds"] > 0


def test_two_runs_over_lane_memory_lose_one_while_another_lane_passes(box):
    lane = ("--lane", "a-b", "--lane-memory", "350m", "--no-lock")
    other = box.start(f"{HOG} 150 & hold", "--lane", "a")
    first = box.start(f"{HOG} 200 & hold", *lane)
    assert other.stdout.readline() == first.stdout.readline() == b"full\n"
    second = box.start(f"{HOG} 200 & hold", *lane)
    wait_for(lambda: first.poll() or second.poll())
    box.release(3)

    assert sorted((first.finish().code, second.finish().code)) == [0, 75]
    assert other.finish().code == 0
    [lost] = (record for record in box.records() if record["reason"])
    assert lost["reason"] == "memory_limit"
    assert "lane a-b" in lost["message"]


def test_in_a_shared_read_only_cgroup_a_growing_job_yields_before_the_kernel_kills(box):
    box.write(
        "shared.bash",
        f"""cgroup=/sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup)
        chmod a-w $cgroup $cgroup/cgroup.procs $cgroup/memory.max
        exec 3< <(exec {HOG} 200); bystander=$!; read <&3
        "$@"
        kill $bystander && echo the bystander lived; grep oom_kill $cgroup/memory.events""",
    )
    scope = ("systemd-run", "--user", "--scope", "-q", "-pMemoryMax=700M", "-pMemorySwapMax=0")
    run = (*GUARDRUN, "run", "--cgroup", "off", "--memory", "4g", *bash(f"{HOG} 1000 0 50"))
    done = box.spawn(*scope, "bash", "shared.bash", *run).finish()

    [record] = box.records()
    assert (ending(record), record["enforcement"]) == ("interrupted memory_floor none 75", "sampled")
    assert done.out == "the bystander lived\noom_kill 0\n"


def test_a_real_oom_kill_is_told_from_a_stray_kill(box):
    scope = (
        "systemd-run",
        "--user",
        "--scope",
        "-q",
        "-pMemoryMax=300M",
        "-pMemorySwapMax=0",
        "-pOOMPolicy=continue",
    )
    unguarded = ("--cgroup", "off", "--memory", "4g", "--memory-floor", "0")
    box.spawn(*scope, *GUARDRUN, "run", *unguarded, *bash(f"{HOG} 500; exit $?")).finish()

    assert ending(box.records()[0]) == "interrupted oom_kill none 75"
    assert ending(box.run("kill -KILL $$")) == "completed none 137"


def test_with_a_cgroup_recovery_finds_an_unrecorded_orphan_and_proves_the_end(box):
    box.start("hold; (setsid sleep 50 & echo $! >orphan); hold again")
    record = box.holding()
    watchers = record["pids"]["keeper"], record["pids"]["supervisor"]
    kill_together(*watchers)
    box.release()
    box.holding("again")
    [recovered] = box.json("reap")

    assert not process_state(int(box.read("orphan")))
    assert (recovered["reason"], recovered["processes"]["proven_empty"]) == ("supervisor_lost", True)


def test_doctor_sees_the_kernels_limits(box):
    health = {check["subject"]: check["health"] for check in box.json("doctor")["checks"]}

    assert (health["memory limit"], health["linger"]) == ("enforced", "ok")
