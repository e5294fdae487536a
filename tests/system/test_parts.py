"""One suite in several parts, with real runs."""

import json

import pytest
from box import PASSED, ending, wait_for
from suites import HEARD, HOLD, commit_heard, commit_suite, counts, names, ran

from guardrun import Client

HOLDS_ONCE = f'mkdir "$BOX/$(basename $0)" 2>/dev/null && {{ {HOLD}; }}; true'


def cancel_when_holding(box, *words):
    run = box.spawn("guardrun", *words)
    run_id = box.holding()["id"]
    wait_for(lambda: box.json("show", run_id)["live"]["running"])
    [record] = box.json("cancel", run_id)
    (box / "holding").unlink()
    box.last = run.finish()
    return record


@pytest.mark.parametrize("flags", [(), ("--snapshot",)])
def test_a_suite_that_was_stopped_twice_passes_in_its_third_part(box, flags):
    commit_heard(box, a="true", b=HOLDS_ONCE, c=HOLDS_ONCE, d="true")
    first = cancel_when_holding(box, "run", *flags, "bash", "-c", HEARD)
    assert f"guardrun rerun {first['id']} --unfinished" in box.last.err
    second = cancel_when_holding(box, "rerun", "--unfinished")
    third = box.rerun("--unfinished")

    assert (ending(third), counts(third), third["continues"]) == (PASSED, {"passed": 4}, second["id"])
    assert [(part["run"], part["tests"]["passed"]) for part in third["parts"]] == [
        (first["id"], 1),
        (second["id"], 1),
        (None, 2),
    ]
    assert "".join(ran(box)) == "abbccd"
    assert [test["runs"] for test in box.json("tests")] == [1] * 4
    assert f"in run {first['id']}" in box.refusal("show", "--test", "a")
    assert box.guardrun("report").out.startswith("1 run: 1 passed.")
    assert f"Run {third['id']} has gone on" in box.refusal("rerun", first["id"], "--unfinished")
    assert "no test left" in box.refusal("rerun", "--unfinished")


def test_a_test_that_failed_or_hung_is_never_run_again(box):
    commit_heard(box, a="false", b=HOLDS_ONCE, c="true")
    first = box.run(HEARD, "--test-timeout", "1s")
    record = box.rerun("--unfinished")

    assert (ending(record), names(record["hung"]), ran(box)) == ("completed fail 1", ["b"], ["a", "b", "c"])
    assert first["id"] in record["failures"][0]["part"]


@pytest.mark.parametrize("change", ["echo >>tests/a.sh", "echo >>tests/new.sh"])
def test_parts_of_two_sources_are_refused(box, change):
    commit_heard(box, a=HOLDS_ONCE)
    box.write("tests/new.sh", "true")
    cancel_when_holding(box, "run", "bash", "-c", HEARD)
    box.shell(change)

    assert "is gone" in box.refusal("rerun", "--unfinished")


def test_clean_keeps_the_snapshot_that_a_stopped_run_needs(box):
    commit_heard(box, a=HOLDS_ONCE)
    cancel_when_holding(box, "run", "--snapshot", "bash", "-c", HEARD)
    box.guardrun("clean", "--apply")

    assert ending(box.rerun("--unfinished")) == PASSED


def test_a_run_whose_snapshot_is_gone_cannot_be_finished(box):
    commit_heard(box, a=HOLDS_ONCE)
    cancel_when_holding(box, "run", "--snapshot", "bash", "-c", HEARD)
    box.shell(f"rm -r {box.state}/snapshots")

    assert "no longer kept" in box.refusal("rerun", "--unfinished")


def test_a_command_that_runs_its_suite_twice_is_not_finished_from_the_first_time(box):
    commit_heard(box, a="true", b=HOLDS_ONCE)
    cancel_when_holding(box, "run", "bash", "-c", f"({HEARD}) && DB=other {HEARD}")

    assert ending(box.rerun("--unfinished")) == "completed none 65"


def test_a_runner_that_takes_only_names_needs_a_full_run_of_the_same_source(box):
    commit_suite(box)
    box.commit(**{"tests/waits": HOLDS_ONCE})
    stopped = box.guardrun("run", "--timeout", "1s", "./suite")
    assert "--unfinished" not in stopped.err
    assert "cannot leave tests out" in box.refusal("rerun", "--unfinished")

    box.guardrun("run", "./suite")
    record = box.rerun("--unfinished", "--timeout", "1m", run=box.records()[0]["id"])
    assert (ending(record), counts(record)) == (PASSED, {"passed": 2})
    assert [shard["command"].count("--test") for shard in box.json("submit", "--shards", "2", "./suite")] == [
        2
    ]
    box.commit(code="new")
    assert "Run it whole" in box.refusal("submit", "--shards", "2", "./suite")


def refusing(name):
    """A script after which the run cannot write this file of its results, as on a full disk."""
    return f'mkdir -p "$(echo $GUARDRUN_STATE_DIR/runs/*/$GUARDRUN_RUN_ID)/results/{name}.json"'


@pytest.mark.parametrize("name", ["round-2", "failures-2"])
def test_a_part_whose_tests_were_not_kept_gives_the_suite_no_verdict_and_no_sequel(box, name):
    commit_heard(box, a=HOLD, b=f"{refusing(name)}; false", c="true")
    record = box.run(HEARD, "--keep-going", "--test-timeout", "1s")

    assert ending(record) == "completed none 1"
    assert "the list of its tests was not kept" in record["message"]
    assert "was not kept" in box.refusal("rerun", "--unfinished")


def test_a_lost_list_of_tests_costs_a_shard_its_verdict_but_not_a_whole_run(box):
    commit_heard(box, a=refusing("round-1"))

    assert ending(box.run(HEARD)) == PASSED
    [shard] = box.json("submit", "--shards", "1", "bash", "-c", HEARD)
    assert ending(box.finished(shard["id"])) == "completed none 65"


def test_a_night_goes_on_past_a_hang_and_examines_what_failed(box):
    commit_heard(box, a=HOLD, b="false", c="true")
    (box.root / "night.toml").write_text(
        f'keep_going = true\ntriage = true\ntest_timeout = "1s"\n[[job]]\ncommand = "{HEARD}"'
    )
    record = box.finished(box.json("batch", box.root / "night.toml")[0]["id"])

    assert (ending(record), names(record["hung"]), counts(record)["passed"]) == ("completed fail 1", ["a"], 1)
    assert "b fails alone each time" in box.guardrun("report").out
    assert {test["test"]: test["runs"] for test in box.json("tests")} == {"a": 1, "b": 1, "c": 1}


def test_a_part_that_is_stopped_before_its_first_test_leaves_the_suite_heard(box):
    commit_heard(box, a=HOLD, b="true")
    script = f'[ -z "$GUARDRUN_SELECT" ] || sleep 50; {HEARD}'
    record = box.run(script, "--keep-going", "--test-timeout", "1s", "--stall", "3s")

    assert (names(record["hung"]), record["reason"], record["evidence"]) == (["a"], "stalled", "events")
    assert "no effect" not in box.last.err


def test_a_suite_that_went_on_to_its_end_offers_nothing_to_finish(box):
    commit_heard(box, a=HOLD, b="true")
    record = box.run(HEARD, "--keep-going", "--test-timeout", "1s")

    assert (record["reason"], record["can_continue"]) == ("timeout", False)
    assert "--unfinished" not in box.last.err


def test_a_cancelled_shard_leaves_the_suite_without_a_verdict_until_it_is_finished(box):
    commit_heard(box, a="sleep 0.5", b=f'[ ! -e "$BOX/waits" ] || {{ rm "$BOX/waits"; {HOLD}; }}')
    words = "submit", "--shards", "2", "--key", "night", "bash", "-c", HEARD
    alone = box.guardrun("submit", *words[1:3], *words[5:])
    assert "one shard" in alone.err
    assert box.guardrun("wait", alone.out.strip()).code == 0
    box.write("tests/new.sh", 'echo new >>"$BOX/ran"')
    ran(box)

    (box.root / "waits").touch()
    batch = box.guardrun(*words).out.strip()
    assert box.guardrun(*words).out.strip() == batch
    box.guardrun("cancel", (held := box.holding())["id"])
    done = box.guardrun("wait", batch)
    assert (done.code, done.err.count("verdict=")) == (143, 1)
    assert f"rerun {held['id']} --unfinished" in done.err

    assert ending(box.rerun("--unfinished", run=held["id"])) == PASSED
    suite = Client(box.work, box.env).wait(batch)
    assert (suite.id, suite.verdict, suite.tests.passed, sorted(ran(box))) == (
        batch,
        "pass",
        3,
        ["a", "b", "b", "new"],
    )
    assert json.loads(box.guardrun("show", batch, "--json").out)["tests"]["passed"] == 3
    for form in ("text", "markdown", "html"):
        assert "3 passed" in box.guardrun("report", batch, "--format", form).out
    assert box.guardrun("report").out.startswith("2 runs: 2 passed.")
