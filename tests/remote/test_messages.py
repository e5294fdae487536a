"""Answers that are lost, late or spoiled on their way. These need no server."""

import json
import re
import sys
from pathlib import Path

import pytest
from box import GUARDRUN, PASSED, PROJECT, Box, ending, reporting, wait_for
from pair import SSH, configure

from guardrun.config.settings import Settings
from guardrun.executor.remote.orders import TRAVELLING, TRAVELLING_IF_SET
from guardrun.executor.remote.target import far_command

JOB = 'echo start >>"$BOX/work/starts"; echo output; ' + reporting(sum="pass")


@pytest.fixture
def meddle(box, tmp_path):
    far = Box(tmp_path)
    far.env["XDG_CACHE_HOME"] = box.env["XDG_CACHE_HOME"]
    box.commit(answer="42\n")

    def meddle(fault):
        ssh = [sys.executable, str(Path(__file__).with_name("meddler.py")), fault, str(box.root / "once")]
        variables = (f"{name}={value}" for name, value in far.env.items())
        configure(
            box, on=SSH, ssh_command=ssh, remote_command=["env", *variables, *GUARDRUN], report=["*.xml"]
        )
        return far

    yield meddle
    far.close()


def test_every_step_can_be_repeated(box, meddle):
    far = meddle("lose-each-answer-once")

    assert ending(box.run(JOB)) == PASSED

    assert box.last.out == "output\n" and far.read("starts") == "start\n" and len(far.records()) == 1
    assert {"start", "upload", "download", "release"} <= {path.suffix[1:] for path in box.root.glob("once.*")}


def test_a_cancel_that_overtakes_its_start_leaves_nothing_to_run(box, meddle):
    far = meddle("late-start")
    run = box.start(JOB, "--reconnect-timeout", "10s")
    wait_for((box.root / "once").exists)

    (record,) = box.json("cancel", "last")

    assert ending(record) == "not_started cancelled none 143" and record["remote"]["stop_confirmed"]
    assert run.finish().code == 143
    (key,) = far.state.glob("far-keys/*")
    step, order, _ = json.loads((box.root / "once").read_text())
    history = [order["request"]["snapshot"]["repository"], [order["request"]["snapshot"]["tested"]["commit"]]]
    late = [
        ["open", {"key": key.name, "lane": record["lane"]}, 0],
        ["offer", {"repository": history[0], "commits": history[1], "refs": {}, "shallow": []}, 0],
        [step, order, 0],
    ]
    (far / "late").write_text("".join(f"{json.dumps(message)}\n" for message in late))
    assert far.shell("guardrun far 3 <late").out.splitlines()[-1] == '["start", null, 0]'
    assert far.records() == []


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("other-tree", "of other source"),
        ("other-run", "of another run"),
        ("exit-0-without-a-pass", "contradicts itself"),
        ("no-record", "has no result"),
        ("huge", "the limit is 2 GiB"),
        ("flipped-byte", "does not match its hash"),
        ("outside-the-run", "no part of a run"),
        ("the-record-itself", "no part of a run"),
    ],
)
def test_a_result_that_cannot_be_trusted_is_no_verdict(box, meddle, fault, said):
    meddle(fault)

    record = box.run(JOB)

    assert ending(record) == "interrupted remote_lost none 75" and said in record["message"]
    assert record["tests"] is None and not [*box.state.glob("runs/**/report.xml")]


@pytest.mark.parametrize(
    ("on", "words"),
    [
        ("ssh://me@builder:2222/", ["-p", "2222", "--", "me@builder"]),
        ("ssh://[::1]", ["--", "::1"]),
        ("slurm://me@[::1]:22/a,b", ["-p", "22", "--", "me@::1"]),
    ],
)
def test_the_command_line_of_ssh(on, words):
    command = far_command(Settings(on=on, remote_command=("~/my tools/guardrun",)))

    assert command[-len(words) - 1 :] == [*words, "~/'my tools/guardrun' far 3"]


def test_the_manual_names_each_setting_that_travels():
    rows = (
        (PROJECT / "docs/remote.md").read_text().partition("## What travels")[2].split("\n\n")[1].splitlines()
    )
    named = {name for row in rows for name in re.findall(r"`(\w+)`", row.split("|")[2])}

    assert named - {"remote_env"} == {*TRAVELLING, *TRAVELLING_IF_SET}
