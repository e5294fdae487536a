"""What the executor must observe for a doubt to be raised.

The rules themselves are in unit/test_judging.py.
"""

import pytest
from box import PASSED, ending, reporting, wait_for
from suites import HEARD, HOLD, commit_heard, counts

PYTEST = "python -B -m pytest -q -p no:cacheprovider"


def doubts(record):
    return [doubt["kind"] for doubt in record["doubts"]]


def test_a_stopped_run_keeps_its_doubt_and_cannot_be_finished(box):
    loaded = """echo '{"event": "loaded", "test": "/elsewhere/shop.py"}' >>$GUARDRUN_EVENTS; """
    commit_heard(box, a="true", b=HOLD)
    run = box.start(loaded + HEARD)
    box.holding()
    [record] = box.json("cancel", "last")

    assert (doubts(record), record["can_continue"]) == (["other_checkout"], False)
    assert " reason=cancelled doubt=other_checkout " in run.finish().err.splitlines()[-1]
    assert "/elsewhere/shop.py" in box.refusal("rerun", "last", "--unfinished")
    assert box.json("tests") == []


@pytest.mark.parametrize(
    ("script", "flags", "expected"),
    [
        ("echo junk >.git/index", (), ["source_unknown"]),
        ("rm -r .git", (), ["source_unknown"]),
        ("echo new >helper.py", (), ["source_changed"]),
        ("rm helper.py", (), ["source_changed"]),
        ("echo old >helper.py; echo new >notes.txt; echo new >made.py", (), []),
        ("git add helper.py; for n in {1..2100}; do echo >$n.log; done", (), []),
        ("echo new >golden/a", ("--may-change", "golden/**"), []),
        ("rm -r golden", ("--may-change", "golden"), []),
        ("echo new >golden/a", ("--may-change", "**", "--may-change", "!golden/a"), ["source_changed"]),
    ],
)
def test_what_a_suite_may_do_to_its_checkout(box, script, flags, expected):
    commit_heard(box, {"golden/a": "old\n"}, a=script)
    box.write("helper.py", "old\n")
    box.write("notes.txt", "old\n")

    assert doubts(box.run(HEARD, *flags)) == expected


def test_a_repeat_ends_at_the_round_whose_source_changed_and_the_earlier_ones_are_believed(box):
    commit_heard(box, {"code": "old\n"}, a="[ $GUARDRUN_ROUND = 1 ] || echo new >code")
    record = box.run(HEARD, "--repeat", "5")

    assert [doubts(one) for one in (*record["rounds"], record)] == [
        [],
        ["source_changed"],
        ["source_changed"],
    ]
    assert [test["runs"] for test in box.json("tests")] == [1]


@pytest.mark.parametrize(
    ("mark", "words", "expected"),
    [
        ("skip", "", "completed none 65"),
        ("xfail", "-k test_a", PASSED),
        ("xfail(run=False)", "", "completed none 65"),
        ("xfail", "-p no:guardrun_probe.pytest_plugin --junitxml=r.xml", PASSED),
        ("xfail", "--no-such-option", "completed none 4"),
        ("xfail", "absent.py", "completed none 4"),
    ],
)
def test_whether_pytest_has_run_a_test(box, mark, words, expected):
    box.write("test_x.py", f"import pytest\n@pytest.mark.{mark}\ndef test_a(): assert False\n")
    record = box.run(f"{PYTEST} {words}")

    assert (ending(record), doubts(record)) == (expected, ["no_tests"] * (expected != PASSED))
    assert counts(record) in ({"skipped": 1}, {})


@pytest.mark.needs("namespaces")
def test_a_small_disk_that_was_full_only_between_two_samples(box):
    box.mount_small_disk(small := box.root / "small", "size=2m")
    commit_heard(box, a='head -c 3M /dev/zero 2>&1 >"$TMPDIR/f"; rm "$TMPDIR/f"; false')

    assert doubts(box.run(HEARD, "--disk-floor", "3m", env={"TMPDIR": str(small)})) == ["machine"]


def test_a_limit_that_needs_events_says_when_there_were_none(box):
    commit_heard(box, a="true")
    flags = "--test-timeout", "9s", "--fail-fast", "--keep-going"
    [note] = box.run("true", *flags)["notes"]

    assert all(flag in note for flag in flags[::2] + flags[3:])
    assert box.run(HEARD, *flags)["notes"] == []


@pytest.mark.needs("javac")
def test_fail_fast_does_not_stop_a_run_for_its_neighbours_report(box, java):
    box.commit(**{"pom.xml": ""})
    mine = box.start(f"java {java} 50000 & hold; kill $!", "--fail-fast", "--no-lock")
    run_id = box.holding()["id"]
    wait_for(lambda: "jvm" in box.events(run_id))
    report = "target/surefire-reports/TEST-a.xml"
    box.start(
        f"{reporting(a='fail')} mkdir -p {report[:23]}; mv report.xml {report}; sleep 3", "--no-lock"
    ).finish()
    box.release()

    assert mine.finish().code == 0


def test_last_is_the_whole_of_a_batch(box):
    box.write("night.toml", '[[job]]\ncommand = "exit 3"\n[[job]]\ncommand = "true"\n')
    first, second = (record["id"] for record in box.json("batch", "night.toml"))
    asking = "import guardrun; print(guardrun.Client().wait('last').id)"

    assert box.guardrun("wait", "last").code == 3
    assert box.shell(f'python -c "{asking}"').out.strip() == first
    assert [record["id"] for record in box.json("report", "last")["runs"]] == [first, second]
    assert box.finished(box.submit("true", "--after", "last"))["reason"] == "dependency_failed"


def test_a_rerun_and_its_own_rerun_have_the_variables_of_the_batch(box):
    box.write("night.toml", """[[job]]\ncommand = '[ "$DB" != pg ]'\nenv = { DB = "pg" }\n""")
    box.finished(box.json("batch", "night.toml")[0]["id"])

    assert [box.rerun(env={"DB": "lite"})["verdict"] for _ in range(2)] == ["fail", "fail"]


def test_where_no_test_is_known_a_proof_goes_by_the_output(box):
    box.commit(price="5\n")
    patch = box.write("../m.patch", "--- a/price\n+++ b/price\n@@ -1 +1 @@\n-5\n+0\n")
    job = "grep -q 5 price || { echo the price is wrong; false; }"
    proofs = [box.run(job, "--prove", patch, *flags) for flags in ((), ("--expect-message", "is wrong$"))]

    assert [(ending(one), doubts(one)) for one in proofs] == [
        ("completed none 1", ["not_proved"]),
        (PASSED, []),
    ]
    assert proofs[1]["proof"]["mutants"][0]["assertion"] == "the price is wrong"


@pytest.mark.parametrize(
    "patch", ["+++ b/unused\n@@ -1 +1 @@\n-1\n+2\n", "+++ /dev/null\n@@ -1 +0,0 @@\n-1\n"]
)
def test_a_workspace_that_fails_whenever_it_is_cold_proves_no_mutant(box, patch):
    commit_heard(box, {"unused": "1\n"}, a="[ -e build/made ] || { mkdir build; touch build/made; false; }")
    box.run(HEARD, "--snapshot")
    record = box.run(HEARD, "--prove", box.write("../m.patch", f"--- a/unused\n{patch}"))

    assert (ending(record), doubts(record)) == ("completed none 1", ["not_proved"])
