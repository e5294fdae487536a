"""Nothing that a job leaves or says stops a later run or a hook."""

import json

import pytest
from box import PASSED, ending, wait_for

DIG = """python -c '
import os
for _ in range(3000):
    os.mkdir("deeper"), os.chdir("deeper")'"""


@pytest.mark.parametrize(
    ("place", "flags"),
    [("$TMPDIR", ["--private-tmp"]), (".", ["--snapshot"]), (".", ["--artifact", "**/*.log"])],
)
def test_folders_of_any_depth(box, place, flags):
    box.commit(code="old\n")
    try:
        assert ending(box.run(f"cd {place} && {DIG}", *flags)) == PASSED
        assert ending(box.run("true", *flags)) == PASSED
        assert box.guardrun("clean").code == 0
        assert not box.shell(f"find {box.state} -name deeper -print -quit").out
    finally:
        box.shell("rm -rf deeper")


def test_a_hook_runs_whatever_a_test_is_called(box):
    event = json.dumps({"event": "ended", "test": "a\0b\ud800", "status": "failed"})
    box.run(f"echo '{event}' >>$GUARDRUN_EVENTS", "--fail-fast", "--on-finish", "touch $BOX/work/told")

    assert wait_for((box / "told").exists)


def test_an_event_that_a_probe_could_not_write_costs_the_pass(box):
    box.write(
        "test_it.py",
        """import os, resource
def test_first():
    size = os.path.getsize(os.environ["EVENTS"])
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, -1))
def test_second():
    resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
""",
    )
    record = box.run("EVENTS=$GUARDRUN_EVENTS python -B -m pytest -q -p no:cacheprovider -s")

    assert (ending(record), record["doubts"][0]["kind"]) == ("completed none 65", "bad_evidence")
