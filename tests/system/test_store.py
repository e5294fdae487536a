"""The state directory: logs, retention, formats, and costs that must not grow with history."""

import json
import shutil

import pytest
from box import PASSED, PROJECT, ending, is_part_of, wait_for

from guardrun.store.state import id_at


def test_the_log_keeps_its_head_and_tail_while_the_caller_gets_everything(box):
    record = box.run("seq 100000", "--log-limit", "16k")
    kept = box.guardrun("logs")

    assert len(box.last.out.split()) == 100000
    assert kept.out.startswith("1\n2\n")
    assert kept.out.endswith("\n100000\n")
    assert len(kept.stdout) == record["usage"]["log_bytes"] - record["usage"]["log_dropped"] <= 16384
    assert "was dropped here" in kept.err


def test_a_script_can_page_through_the_log(box):
    box.run("printf 'añb€c😀d\\nlast\\n'")
    text, page = "", {"cursor": 0, "finished": False}
    while not page["finished"]:
        page = box.json("logs", "--cursor", str(page["cursor"]), "--max-bytes", "5")
        text += page["text"]

    assert text == box.last.out
    assert box.guardrun("logs", "--tail", "1").out == "last\n"


def test_events_are_json_lines(box):
    lines = (box.folder(box.run("true")["id"]) / "events.jsonl").read_text().splitlines()

    steps = ["claimed", "no_kernel_limits", "admitted", "job_started", "round_ended", "finished"]
    assert [json.loads(line)["event"] for line in lines] == steps
    assert box.state.stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(("limit", "kept"), [(("--keep-size", "0"), 1), (("--keep-days", "0"), 1), ((), 4)])
def test_retention_needs_no_daemon_and_spares_unfinished_runs(box, limit, kept):
    box.start("hold", "--no-lock")
    unfinished = box.holding()["id"]
    finished = [box.run("head -c 1M /dev/zero", *limit)["id"] for _ in range(4)]
    box.housekeeping_done()

    assert [record["id"] for record in box.records()] == [unfinished, *finished[-kept:]]


def test_a_key_lasts_as_long_as_its_run(box):
    first = box.finished(box.submit("true", "--key", "k"))["id"]
    wait_for(lambda: box.run("true", "--keep-days", "0") and not box.folder(first).exists())

    assert not list((box.state / "keys").iterdir())
    assert box.submit("false", "--key", "k") != first


@pytest.mark.needs("namespaces")
def test_start_up_and_status_open_nothing_of_the_finished_runs(box):
    runs, box.state = box.state / "runs", box.mount_small_disk(box.state, "size=64m")
    record = box.run("true")
    for number in range(5000):
        run_id = id_at(1_700_000_000_000 + number * 500_000)
        box.folder(run_id).mkdir(parents=True)
        (box.folder(run_id) / "run.json").write_text(json.dumps(record | {"id": run_id}))
    box.inject(log_opens=box.root / "opens")

    def opened_by(*commands):
        (box.root / "opens").write_text("")
        assert all(box.guardrun(*command).code == 0 for command in commands)
        return [path for path in (box.root / "opens").read_text().splitlines() if path.startswith(str(runs))]

    assert opened_by(("daemon", "start"), ("status",), ("daemon", "stop")) == []
    assert 3 <= len(opened_by(("list", "--limit", "3"))) < 10


def test_a_state_directory_of_format_1_opens_whole_and_its_queue_goes_on(box):
    shutil.copytree(PROJECT / "tests/states/format-1", box.state, symlinks=True)
    stored = {record["name"]: record for record in box.records()}
    for record in box.json("list"):
        assert is_part_of(stored[record["name"]], record)
        assert box.guardrun("show", record["id"]).code == 0
    assert box.guardrun("logs", stored["failed"]["id"]).out == "2 + 2 is 5\n"
    assert "Sums.adds failed" in box.guardrun("report", "--since", "2026-01-01").out
    assert (
        box.json("submit", "--key", "kept", "--name", "passed", "true", cwd="/")["id"]
        == stored["passed"]["id"]
    )

    box.guardrun("resume")
    box.guardrun("daemon", "start")
    assert ending(box.finished(stored["running"]["id"])) == "interrupted supervisor_lost none 75"
    assert ending(box.finished(stored["queued"]["id"])) == PASSED
    assert box.guardrun("logs", stored["queued"]["id"]).out == "from its stored environment\n"


def test_the_runs_of_release_0_2_open_whole_and_are_believed(box):
    shutil.copytree(PROJECT / "tests/states/0.2.0", box.state, symlinks=True)
    box.env["GUARDRUN_LANE"] = "shop"
    stored = {record["id"]: record for record in box.records()}
    shown = {record["name"]: record for record in box.json("list")}

    assert len(shown) == len(stored) == 7
    for record in shown.values():
        assert is_part_of(stored[record["id"]], record) and record["doubts"] is None
        assert box.guardrun("show", record["id"]).code == 0
    assert [one["survived"] for one in shown["proof"]["proof"]["mutants"]] == [False, True]
    assert [name for name, record in shown.items() if record["cancelled_on_purpose"]] == ["cancelled"]
    assert [(test["test"], test["failures"]) for test in box.json("tests")] == [
        ("price", 1),
        ("red", 1),
        ("slow", 0),
    ]
    assert box.json("compare", "passed", "triaged")["new"] == ["red"]
    assert "1 cancelled on purpose" in box.guardrun("report", "--since", "2026-01-01").out


@pytest.mark.parametrize(
    "command", [("run", "true"), ("submit", "true"), ("list",), ("reap",), ("daemon", "start")]
)
def test_a_newer_format_is_refused_and_left_untouched(box, command):
    box.state.mkdir()
    (box.state / "format").write_text("2\n")

    assert "Upgrade guardrun" in box.refusal(*command)
    assert [path.name for path in box.state.iterdir()] == ["format"]


@pytest.mark.parametrize("reference", ["last", "1mapqbrxw", "../../etc"])
def test_an_unknown_run_is_refused(box, reference):
    for command in ("show", "logs", "wait", "cancel", "dump", "export"):
        assert "guardrun list" in box.refusal(command, reference)
    assert not box.state.exists()


def test_a_run_whose_state_directory_is_deleted_ends_truthfully_and_says_so(box):
    run = box.start("hold; exit 4")
    box.holding()
    box.state.rename(box / "gone")
    box.release()
    done = run.finish()

    assert done.code == 4
    assert "The record could not be saved" in done.err
