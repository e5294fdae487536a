"""A build daemon that is kept between runs stays under every guard."""

import os
import shlex
import signal

import pytest
from box import PASSED, PRELUDE, PROGRAMS, ending, kill_all_watchers, process_state, wait_for

KEEP = "--keep-daemon", "40s"


def build(script="true"):
    return f"{PROGRAMS}/gradle {shlex.quote(PRELUDE + script)}"


@pytest.fixture
def daemon(box):
    """The PID of one that is kept."""
    record = box.run(build(), *KEEP)
    assert (ending(record), record["processes"]["proven_empty"], record["processes"]["left_behind"]) == (
        PASSED,
        True,
        [],
    )
    return int(box.last.out.split()[1])


def is_gone(box, pid):
    return wait_for(lambda: not process_state(pid) and not box.processes())


def test_it_serves_the_next_run_with_the_same_settings_until_it_is_reaped(box, daemon):
    box.run(build(), *KEEP)
    assert box.last.out == f"daemon {daemon}\n"
    assert [one["pid"] for one in box.json("status")["kept_daemons"]] == [daemon]

    box.run(build(), *KEEP, "--jvm-heap", "100m")
    assert box.last.out != f"daemon {daemon}\n"
    assert "2 kept daemons ended" in box.guardrun("reap").out and is_gone(box, daemon)


def test_what_a_later_build_orphans_is_stopped_and_the_daemon_stays(box, daemon):
    record = box.run(build("(setsid sleep 50 &)"), *KEEP)

    assert [one["name"] for one in record["processes"]["left_behind"]] == ["sleep"]
    assert process_state(daemon) and not any("sleep" in one for one in box.processes().values())


@pytest.mark.parametrize(
    ("script", "flags", "reason"),
    [
        ("hold", ("--timeout", "1s"), "timeout"),
        (
            "python3 -c 'import time; x = b\"x\" * (300 << 20); time.sleep(50)'",
            ("--memory", "200MiB"),
            "memory_limit",
        ),
    ],
)
def test_its_children_count_for_the_guards_and_a_stop_ends_it(box, daemon, script, flags, reason):
    assert box.run(build(script), *KEEP, *flags)["reason"] == reason
    assert not process_state(daemon) and is_gone(box, daemon)


@pytest.mark.parametrize("victim", ["supervisor", "both"])
def test_recovery_ends_it(box, daemon, victim):
    box.start(build("hold"), *KEEP)
    record = box.holding()
    if victim == "both":
        kill_all_watchers(record["pids"])
        box.guardrun("reap")
    else:
        os.kill(record["pids"]["supervisor"], signal.SIGKILL)

    assert box.finished(record["id"])["reason"] == "supervisor_lost" and not process_state(daemon)


def test_it_ends_by_its_time(box):
    box.run(build(), "--keep-daemon", "1s")

    assert is_gone(box, int(box.last.out.split()[1])) and not any(box.state.glob("daemons/*"))


def test_it_ends_when_a_run_waits_for_memory(box, daemon):
    nearly_all = f"{(box.json('status')['memory']['total'] >> 20) - 300}MiB"
    box.run("true", "--memory", nearly_all, "--memory-reserve", nearly_all, "--queue-timeout", "1s")

    assert is_gone(box, daemon)
