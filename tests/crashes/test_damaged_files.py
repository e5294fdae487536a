"""Whichever file a run has lost with its watchers, it ends without a verdict, and the next one starts."""

import pytest
from box import PASSED, ending, kill_all_watchers

FILES = (
    *("request.json", "run.json", "journal", "pulse", "samples"),
    *("source.json", "existing.json", "secrets.json", "variable-marks.json", "so-far.json"),
)
TELLS_OF_A_TEST = """echo '{"event": "ended", "test": "a", "status": "passed"}' >>"$GUARDRUN_EVENTS" """


@pytest.mark.parametrize("flags", [(), ("--snapshot", "--repeat", "2")], ids=["plain", "snapshot"])
@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_does_not_keep_a_run_from_being_recovered(box, name, flags):
    box.commit(code="x")
    box.start(f"{TELLS_OF_A_TEST}; hold", *flags, env={"SHOP_TOKEN": "not-for-you"})
    record = box.holding()
    kill_all_watchers(record["pids"])
    (box.folder(record["id"]) / name).write_bytes(b"\0\xff\0")

    assert ending(box.run("true", "--queue-timeout", "20s")) == PASSED
    assert ending(box.finished(record["id"])) == "interrupted supervisor_lost none 75"
    assert "not_judged" not in box.events(record["id"])
