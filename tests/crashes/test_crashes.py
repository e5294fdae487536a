"""A real process is killed before each change that submit, start and finish make to the state directory.

A test takes every SHARDS-th step, until it meets one that the process no longer reaches.
"""

import random
from itertools import count

import pytest
from box import PASSED, bash, ending, wait_for

SHARDS = 4
TELL_OF_A_FAILURE = """echo '{"event": "ended", "test": "a", "status": "failed"}' >>$GUARDRUN_EVENTS"""


def plan_crash(box, command, step, *, both=False):
    """Returns a function that tells whether the crash took place."""
    steps = box.root / f"steps-{step}"
    box.inject(crash={"command": command, "step": step, "both": both, "steps": steps})
    return lambda: steps.stat().st_size >= step


@pytest.mark.parametrize("shard", range(SHARDS))
def test_a_submit_that_dies_and_is_repeated_runs_once(box, shard):
    box.guardrun("daemon", "start")
    for step in count(shard + 1, SHARDS):
        job, key = f"echo ran >>ran-{step}", ("--key", f"key-{step}")
        has_crashed = plan_crash(box, "submit", step)
        first = box.guardrun("submit", *key, *bash(job))
        box.inject(crash=None)
        run_id = box.submit(job, *key)

        assert first.out.strip() in ("", run_id)
        assert ending(box.finished(run_id)) == PASSED
        assert box.read(f"ran-{step}") == "ran\n"
        if not has_crashed():
            break
    assert step > 10
    assert len(box.records()) == step // SHARDS + (shard < SHARDS - 1)
    wait_for(lambda: not list((box.state / "active").iterdir()))


@pytest.mark.parametrize("shard", range(SHARDS))
def test_whenever_the_watchers_die_a_run_is_neither_lost_nor_repeated(box, shard):
    chance, outcomes = random.Random(shard), set()
    for step in count(shard + 1, SHARDS):
        has_crashed = plan_crash(box, "keep", step, both=chance.random() < 0.5)
        run_id = box.submit(f"echo ran >>ran-{step}; {TELL_OF_A_FAILURE}; exit 3")
        record = box.finished(run_id)
        wait_for(lambda: not any(" keep " in command for command in box.processes().values()))
        times_run = len(box.read(f"ran-{step}").split()) if (box / f"ran-{step}").exists() else 0

        if record["outcome"] == "completed":
            assert (ending(record), times_run) == ("completed fail 3", 1), step
            assert [one["test"] for one in record["failures"]] == ["a"], step
        else:
            assert record["reason"] in ("supervisor_lost", "cancelled"), step
            assert record["verdict"] == "none"
            assert times_run <= (record["outcome"] == "interrupted"), step
        # A killed watcher loses its command line a moment before the kernel closes its files.
        wait_for(lambda: not box.is_locked())
        outcomes.add(record["outcome"])
        if not has_crashed():
            break
    assert step > 25
    assert len(outcomes) > 1
