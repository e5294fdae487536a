"""Slots, priorities, a run's place and estimate, and finding runs again."""

import os
import signal

import pytest
from box import PASSED, ending, kill_all_watchers, wait_for


@pytest.fixture
def three_slots(box):
    box.env["GUARDRUN_SLOT_CAPACITY"] = "3"


def test_slots_go_beside_the_heavy_job_all_or_none_and_in_order(box, three_slots):
    box.start("hold heavy")
    box.holding("heavy")
    box.start("hold first", "--slots", "2")
    box.holding("first")
    wide = box.submit("echo wide >>order", "--slots", "3")
    assert "3 slots, with 1 of 3 free; next in line" in box.last.err
    narrow = box.start("echo narrow >>order", "--slots", "1")
    [waiting] = box.waiting("number 2 in line")

    assert waiting["live"]["waiting"].items() >= {"kind": "slots", "place": 2, "behind": wide}.items()
    box.release(2)
    assert narrow.finish().code == 0
    assert box.read("order").split() == ["wide", "narrow"]


def test_more_slots_than_there_are_is_refused_at_once(box, three_slots):
    assert "slot_capacity is 3" in box.refusal("submit", "--slots", "4", "true")
    assert ending(box.run("true", "--slots", "4")) == "not_started none 125"


def test_a_run_inside_another_shares_its_slots_or_its_lock(box, three_slots):
    inner = "guardrun run --queue-timeout 5s --slots 3 true && guardrun run --queue-timeout 5s true"
    box.start("hold")
    box.holding()

    assert ending(box.run(inner, "--slots", "3")) == PASSED


def test_a_killed_run_frees_its_slots(box, three_slots):
    box.start("hold", "--slots", "3")
    pids = box.holding()["pids"]
    kill_all_watchers(pids)

    assert ending(box.run(f"! grep -qs '^State:.[RS]' /proc/{pids['job']}/status", "--slots", "3")) == PASSED


def test_a_waiter_in_the_kernels_queue_gives_way_to_a_higher_priority(box):
    box.spawn("flock", box.lock, "bash", "-c", "touch holding; read -t 50 <>../gate")
    wait_for((box / "holding").exists)
    first = box.start("echo low >>order", "--priority", "low")
    box.waiting("next in line")
    box.submit("echo normal >>order")
    box.submit("echo high >>order", "--priority", "high")
    box.waiting("number 3 in line")
    box.release()

    assert first.finish().code == 0
    assert box.read("order").split() == ["high", "normal", "low"]


def test_an_estimate_comes_from_the_same_jobs_history(box):
    job = "echo working; [ -e again ] && hold; sleep 1"
    box.run(job)
    box.write("again")
    running = box.submit(job)
    box.holding()
    unknown = box.submit("true")
    assert "next in line; estimated to start" in box.last.err
    box.submit(job)
    assert ("number 2 in line" in box.last.err, "estimated" in box.last.err) == (True, False)

    assert box.json("show", running)["live"]["expected_seconds"] >= 1
    assert box.json("show", unknown)["live"]["expected_seconds"] is None
    said = box.guardrun("wait", running, "--for", "0.1s").err
    assert "Its last output: working" in said
    assert "estimated to end in" in said or "longer than its usual time" in said


def test_a_run_that_is_killed_while_it_waits_points_to_submit(box):
    box.start("hold")
    box.holding()
    waiting = box.start("true")
    box.waiting("next in line")
    waiting.send_signal(signal.SIGTERM)

    assert "`guardrun submit`" in waiting.finish().err


BATCH = """
env = { WHO = "all", N = 1 }
priority = "low"
[[job]]
command = 'echo "$WHO $N" >said; touch holding; sleep 50'
env = { WHO = "first" }
[[job]]
command = "true"
lane = "other"
"""


def test_a_batch_is_one_thing(box):
    box.write("night.toml", BATCH)
    records = box.json("batch", "night.toml", "--key", "tonight")
    ids, batch = [record["id"] for record in records], records[0]["batch"]
    box.holding()

    assert box.read("said") == "first 1\n"
    assert [record["id"] for record in box.json("batch", "night.toml", "--key", "tonight")] == ids
    assert [record["id"] for record in box.json("wait", batch, "--for", "0s")] == ids
    assert "is a batch of 2 runs" in box.refusal("logs", batch)
    assert [record["reason"] for record in box.json("cancel", batch)] == ["cancelled"] * 2
    assert [record["id"] for record in box.json("report", batch)["runs"]] == ids
    box.write("night.toml", BATCH.replace("true", "false"))
    assert "has another command" in box.refusal("batch", "night.toml", "--key", "tonight")


def test_runs_are_found_by_name_and_by_verdict(box):
    ids = [box.run(job, "--name", name)["id"] for job, name in (("true", "a"), ("false", "a"), ("true", "b"))]

    assert box.json("show", "a")["id"] == ids[1]
    assert [record["id"] for record in box.json("list", "--name", "a")] == [ids[1], ids[0]]
    assert [record["id"] for record in box.json("list", "--verdict", "pass")] == [ids[2], ids[0]]


def test_a_checkouts_lane_is_found_without_its_hash_but_only_for_looking(box):
    box.shell("git init -q one/shop; git init -q two/shop")
    first = box.submit("true", "--at", "1h", cwd=box / "one/shop")

    assert box.guardrun("audit", "--lane", "shop").code == 1
    assert [record["id"] for record in box.json("status", "--lane", "shop")["queued"]] == [first]
    assert box.json("cancel", "--all", "--lane", "shop") == []
    assert "No run of a lane named shpo" in box.guardrun("list", "--lane", "shpo").err
    box.run("true", cwd=box / "two/shop")
    assert "Name one of these in full" in box.guardrun("report", "--lane", "shop").err


@pytest.mark.needs("root")
def test_status_says_that_it_cannot_see_another_accounts_queue(box):
    box.lock.touch()
    os.chown(box.lock, 54321, 54321)
    said = box.guardrun("status").out

    assert ("cannot be seen from here" in said, "Nothing is running" in said) == (True, False)
