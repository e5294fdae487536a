"""What holds on a builder and on a cluster alike."""

import json
import shutil
import tarfile

import pytest
from box import PASSED, PROJECT, ending, kill_all_watchers, reporting, wait_for
from pair import held, job_folders

pytestmark = pytest.mark.usefixtures("either")
# It says when it starts, and holds a lock for as long as any process of it lives.
TRACED = 'echo start >>"$BOX/work/starts"; exec 9>"$BOX/work/alive"; flock 9; '


def is_alive(far):
    return far.shell("flock -n alive true").code != 0


def test_the_source_goes_and_the_evidence_comes_back(box, far):
    box.write("answer", "edited\n")
    box.write("new file", "untracked\n")
    script = 'cat answer "new file"; echo "$WANTED ${SECRET-none}"; git log --format=%s; '
    variables = {"WANTED": "a 'b'", "SECRET": "hunter2"}
    flags = "--report", "report.xml", "--remote-env", "WANTED"
    record = box.run(script + reporting(good="pass", bad="fail") + "exit 3", *flags, env=variables)

    assert ending(record) == "completed fail 3"
    assert box.last.out == "edited\nuntracked\na 'b' none\nwork\n"
    assert box.guardrun("logs", "last").out == box.last.out
    assert (record["tests"]["passed"], record["failures"][0]["test"]) == (1, "T.bad")
    assert record["usage"]["cpu_seconds"] is not None
    assert record["started_at"] < record["finished_at"]
    assert record["remote"]["stop_confirmed"] and record["remote"]["run_id"] and record["remote"]["host"]
    assert record["source"]["workspace"].startswith(str(far.root))
    assert "wrong" in box.guardrun("show", "last", "--test", "bad").out
    assert box.guardrun("export", "last", "--output", box.root / "run.tgz").code == 0
    with tarfile.open(box.root / "run.tgz") as archive:
        assert any(name.endswith("/report.xml") for name in archive.getnames())
    assert not box.lock.exists() and not job_folders(far)
    wait_for(lambda: not far.processes())
    files = (path for path in far.root.rglob("*") if path.is_file())
    assert not [path for path in files if b"hunter2" in path.read_bytes()]


@pytest.mark.needs("javac")
def test_the_example_suite_passes_and_fails(box):
    shutil.copytree(PROJECT / "examples/shop", box.work, dirs_exist_ok=True)
    box.commit()

    passing = box.run("scripts/test.bash")
    box.shell("git apply off-by-one.patch")
    failing = box.run("scripts/test.bash")

    assert ending(passing) == PASSED and passing["evidence"] == "reports" and passing["tests"]["passed"] > 1
    assert ending(failing) == "completed fail 1" and failing["failures"][0]["test"].startswith("CartTest")


def test_a_proof_takes_its_patch_along(box):
    box.shell("echo 41 >answer; git diff >../wrong.patch; git checkout answer")

    record = box.run("cat answer; grep 42 answer", "--prove", "../wrong.patch", "--expect-message", "41")

    assert ending(record) == PASSED
    assert [one["verdict"] for one in record["rounds"]] == ["pass", "fail", "pass"]


def test_the_output_is_whole_across_dropped_connections(box, far, site):
    box.write("bytes").write_bytes(data := bytes(range(256)) * 20_000)
    with open(box.root / "out", "wb") as out:
        run = box.start(TRACED + "cat bytes; hold; cat bytes; hold again; printf end", stdout=out)
    wait_for(lambda: (box.root / "out").stat().st_size == len(data))  # so it comes while the job runs
    assert site.cut_connections()
    far.release()
    wait_for((far / "again").exists)
    wait_for(site.cut_connections)
    far.release()

    assert run.finish().code == 0
    assert (box.root / "out").read_bytes() == data * 2 + b"end"
    assert far.read("starts") == "start\n"


def test_cancel_returns_once_the_far_job_is_gone(box, far):
    run = box.start(TRACED + "trap 'echo bye; exit 1' TERM; hold")
    held(box, far)

    (record,) = box.json("cancel", "last")

    assert not is_alive(far)
    assert ending(record) == "interrupted cancelled none 143" and record["remote"]["stop_confirmed"]
    assert run.finish()[:2] == (143, b"bye\n")
    assert box.guardrun("audit").code == 0 and not job_folders(far)


def test_recovery_cancels_by_key(box, far):
    box.start(TRACED + "hold")
    pids = held(box, far)["pids"]
    kill_all_watchers(pids)
    assert is_alive(far)

    assert box.guardrun("reap").code == 0

    (record,) = box.records()
    assert ending(record) == "interrupted supervisor_lost none 75" and record["remote"]["stop_confirmed"]
    assert not is_alive(far)


def test_a_stop_that_is_not_confirmed_is_owned_up_to_and_can_be_asked_for_again(box, far, site):
    run = box.start(TRACED + "hold", "--reconnect-timeout", "1s")
    held(box, far)
    site.kill("sshd")
    site.cut_connections()

    done = run.finish()
    (record,) = box.records()
    assert ending(record) == "interrupted remote_lost none 75" and "may still be running" in done.err
    assert record["remote"]["stop_confirmed"] is False and is_alive(far)
    audit = box.guardrun("audit")
    assert audit.code == 1 and "not confirmed" in audit.out

    site.revive()
    assert box.json("cancel", "last")[0]["remote"]["stop_confirmed"] is True
    assert not is_alive(far) and box.guardrun("audit").code == 0


def test_a_guard_there_gives_its_reason_and_its_dump(box):
    record = box.run("hold", "--timeout", "1s")

    assert ending(record) == "interrupted timeout none 124"
    assert [*box.folder(record["id"]).glob("dumps/*/processes.txt")]


def test_a_job_that_calls_guardrun_is_not_sent_on(box, far):
    (config := far.home / ".config/guardrun/config.toml").parent.mkdir(parents=True)
    config.write_text('on = "ssh://nowhere"\nssh_command = ["false"]\n')

    assert ending(box.run("guardrun run --quiet --result inner.json -- true && cat inner.json")) == PASSED

    inner = json.loads(box.last.out)
    assert inner["nested"] and inner["remote"] is None
