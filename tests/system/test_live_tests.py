"""Tests as they happen: the live view, what a stop keeps, and the two limits."""

import json
import shlex
import sys

import pytest
from box import PASSED, ending, kill_all_watchers, wait_for
from suites import HEARD, HOLD, commit_heard, counts, names, ran


def live_once(box, run_id, condition):
    return wait_for(lambda: condition(live := box.json("show", run_id)["live"]) and live)


def test_every_view_of_a_running_suite_has_its_tests_and_a_stop_keeps_them(box):
    commit_heard(box, a="true", b="echo wrong $TOKEN; false", c=f"trap 'exit 1' TERM; {HOLD}", d="true")
    box.start(HEARD, env={"TOKEN": "s3cr3t-v4lue"})
    run_id = box.holding()["id"]
    live = live_once(box, run_id, lambda live: names(live["running"]) == ["c"])

    assert (live["phase"], live["planned"], counts(live)) == (
        "testing",
        4,
        {"passed": 1, "failed": 1, "unfinished": 2},
    )
    for words in (["status"], ["show", run_id], ["wait", run_id, "--for", "0"]):
        done = box.guardrun(*words)
        said = done.out + done.err
        assert "2 of 4 tests: 1 passed, 1 failed; now in c" in said
        assert "b failed: wrong" in said
        assert "s3cr3t" not in said
    [record] = box.json("cancel", run_id)
    assert (record["verdict"], counts(record), record["cut_off"]) == ("none", counts(live), ["c"])


def test_what_was_heard_outlasts_the_watchers(box):
    commit_heard(box, a="true", b=HOLD)
    box.start(HEARD)
    kill_all_watchers((running := box.holding())["pids"])
    box.guardrun("reap")

    assert (counts(record := box.record(running["id"])), record["cut_off"]) == (
        {"passed": 1, "unfinished": 1},
        ["b"],
    )


def test_a_failure_that_the_stop_causes_does_not_count(box):
    event = """echo '{"event": "%s", "test": "a", "status": "failed"}' >>$GUARDRUN_EVENTS"""
    record = box.run(
        f"late() {{ {event % 'ended'}; exit; }}; trap late TERM; {event % 'started'}; hold", "--timeout", "1s"
    )

    assert (counts(record), record["failures"]) == ({"unfinished": 1}, [])


def test_only_a_test_that_its_own_limit_stopped_is_rerun_as_hung(box):
    commit_heard(box, a="true", b=f'[ "$FIXED" ] || {{ {HOLD}; }}', c="true")
    box.run(HEARD, "--timeout", "2s")
    assert "Leave out --failed" in box.refusal("rerun", "--failed")

    assert names(box.run(HEARD, "--test-timeout", "1s")["hung"]) == ["b"]
    ran(box)
    assert (ending(box.rerun("--failed", env={"FIXED": "1"})), ran(box)) == (PASSED, ["b"])


def test_fail_fast_is_the_one_stop_with_a_verdict(box):
    commit_heard(box, a="false", b=HOLD)

    assert ending(box.run(HEARD, "--fail-fast")) == "interrupted first_failure fail 1"
    assert len(box.run(HEARD, "--fail-fast", "--repeat", "2", "--keep-going")["rounds"]) == 2


def test_a_rerun_does_not_pass_without_the_test_that_failed(box):
    commit_heard(box, a="false", b="false")
    box.run(HEARD)
    box.shell("git mv tests/a.sh tests/c.sh; echo true >tests/b.sh")

    assert ending(box.rerun("--failed")) == "completed none 65"
    assert "a did not run" in box.last.err


@pytest.mark.parametrize(
    ("flags", "expected"),
    [((), "completed none 65"), (("--report", "auto"), "completed fail 1"), (("--no-report",), PASSED)],
)
def test_a_failure_that_only_events_show(box, flags, expected):
    commit_heard(box, a="false", b="true")

    assert ending(box.run(f"({HEARD}) | cat", *flags)) == expected


def test_events_do_not_stand_in_for_a_report_that_is_named(box):
    commit_heard(box, a="true")

    assert box.run(HEARD, "--report", "auto")["evidence"] == "events"
    assert ending(box.run(HEARD, "--report", "out.xml")) == "completed none 65"


@pytest.mark.parametrize("harm", ["printf '{\"ev' >>$F", "rm $F; mkfifo $F", "rm $F; mkdir $F"])
def test_a_spoilt_stream_costs_the_pass_and_nothing_else(box, harm):
    assert ending(box.run(f"F=$GUARDRUN_EVENTS; {harm}")) == "completed none 65"


def test_nothing_is_called_old_while_tests_have_no_result(box):
    box.commit(
        **{"test_a.py": "def test_old(): assert 0\ndef test_later(): pass", ".gitignore": "__pycache__"}
    )
    box.write("test_a.py", "def test_old(): assert 0\ndef test_later(): assert 0")
    record = box.run(shlex.join([sys.executable, "-m", "pytest", "-x"]), "--against", "HEAD")

    assert (record["comparison"]["new"], record["comparison"]["unfinished"]) == ([], 1)
    assert "No failure is new" not in box.last.err


def test_without_probes_only_the_file_is_added_and_an_inner_run_has_its_own(box):
    look = f"{sys.executable} -c 'import json, os; print(json.dumps(dict(os.environ)))'"
    box.run(look, "--no-probes", env={"PYTHONPATH": "src"})
    bare = json.loads(box.last.out)
    box.run(f"guardrun run --no-probes -- {look}", env={"PYTHONPATH": "src"})
    inner = json.loads(box.last.out)

    assert [value for value in (*bare.values(), *inner.values()) if "/probes/" in value] == []
    assert (bare["PYTHONPATH"], inner["PYTHONPATH"]) == ("src", "src")
    assert inner["GUARDRUN_RUN_ID"] in inner["GUARDRUN_EVENTS"]


KOMPILE = """package kompile;
import java.nio.file.*;
/** Stands in for one attempt at a test, as kompile's public logs show it. */
public class TestRunner {
    public static void main(String[] words) throws Exception {
        while (!Files.exists(Paths.get("go-" + words[4]))) Thread.sleep(20);
        Path folder = Files.createTempDirectory(Paths.get(System.getenv("TMPDIR")), "test-scratch");
        String text = "Test completed with exit code: 1\\nArguments: " + String.join(" ", words)
            + "\\n=== Child stderr (tail) ===\\njava.lang.AssertionError: wrong total";
        Files.write(folder.resolve("test_output.txt"), text.getBytes());
    }
}"""


@pytest.mark.needs("javac")
def test_kompiles_attempts_are_followed_through_its_processes(box):
    box.write("kompile/TestRunner.java", KOMPILE)
    assert box.shell("javac kompile/TestRunner.java").code == 0
    attempt = "timeout 50 java -cp . kompile.TestRunner executeTest shop.TestCartKt testPays 600000"
    box.start(f"touch holding; {attempt} token1; {attempt} token2", env={"TMPDIR": str(box.home)})
    run_id = box.holding()["id"]
    live_once(box, run_id, lambda live: names(live["running"]) == ["shop.testPays"])
    box.write("go-token1")
    live = live_once(box, run_id, lambda live: live["failures"] and live["running"])

    assert (live["running"][0]["attempt"], live["failures"][0]["message"]) == (
        2,
        "java.lang.AssertionError: wrong total",
    )
