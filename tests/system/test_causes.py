"""Proofs and triage, with real runs."""

from box import PASSED, ending
from suites import HEARD, commit_heard, counts, ran


def test_the_report_of_a_proof_has_a_row_for_each_mutant_and_the_test_files(box):
    commit_heard(box, {"price": "9\n"}, gone="true")
    box.shell("git branch old; git rm -q tests/gone.sh")
    commit_heard(box, {"price": "10\n"}, prices="grep -q 10 price || { echo 'wrong | @price'; false; }")
    diff = box.shell("echo 0 >price; git diff; git checkout -q .").out
    (box.root / "m.patch").write_text(f"Expect-Fail: prices\n{diff}", encoding="utf-8-sig", newline="\r\n")
    record = box.run(HEARD, "--fail-first", "old", "--prove", "../m.patch", "--repeat", "2")
    report = box.guardrun("report", "last", "--format", "markdown").out

    assert (ending(record), len(record["rounds"])) == (PASSED, 7)
    assert r"| `m.patch` | proved | 2 of 2 | `prices` | `wrong \| @price` |" in report
    assert ("Added: tests/prices.sh" in report, "Deleted: tests/gone.sh" in report) == (True, True)
    assert "regular expression" in box.refusal("run", "--fail-first", "old", "--expect-message", "(", "true")


def test_triage_of_an_earlier_run_leads_with_the_cause_and_its_command_shows_the_failure(box):
    commit_heard(box, a="true", b="touch $BOX/dirty-$PPID", c="true", v="test ! -e $BOX/dirty-$PPID")
    first = box.run(HEARD)
    record = box.rerun("--triage", "--repeat", "2")
    cause = f"v passes alone, and fails after b. See it with `guardrun rerun {record['id']} --failed`."

    assert (ending(record), counts(record)) == (ending(first), counts(first))
    assert box.last.err.splitlines()[-2] == f"guardrun: {cause}"
    assert box.guardrun("show").out.splitlines()[1] == cause
    assert [test["runs"] for test in box.json("tests")] == [1] * 4
    ran(box)
    assert (box.rerun("--failed")["verdict"], ran(box)) == ("fail", ["b", "v"])
