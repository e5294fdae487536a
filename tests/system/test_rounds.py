"""--repeat and --prove."""

import psutil
import pytest
from box import PASSED, ending, process_state, reporting, wait_for

REPORT = ("--report", "report.xml")
UNEVEN = f"""case $GUARDRUN_ROUND in
    2) {reporting(a="pass", b="fail")} exit 1;;
    3) hold;;
    *) {reporting(a="pass", b="pass")} exit 0;;
esac"""


def verdicts(record):
    return " ".join(one["reason"] or one["verdict"] for one in record["rounds"])


def test_rounds_end_at_the_first_failure(box):
    record = box.run(UNEVEN, "--repeat", "4", *REPORT)

    assert (ending(record), verdicts(record)) == ("completed fail 1", "pass fail")
    assert record["message"].startswith("Round 2 of 4 did not pass, so no more were run. ")


def test_keep_going_passes_failed_and_hung_rounds_also_when_submitted(box):
    record = box.finished(
        box.submit(UNEVEN, "--repeat", "4", "--keep-going", "--round-timeout", "2s", *REPORT)
    )

    assert (ending(record), verdicts(record)) == ("completed fail 1", "pass fail timeout pass")
    assert record["rounds"][2]["tests"] is None
    assert "T.b failed in round 2" in box.guardrun("show").out
    assert sorted(path.name for path in box.folder(record["id"]).glob("files/*")) == [
        "round-1",
        "round-2",
        "round-4",
    ]


def test_all_rounds_share_one_turn_and_none_leaks_into_the_next(box):
    run = box.start("flock -n leak true && echo round >>order; flock leak sleep 50 & hold", "--repeat", "2")
    box.holding()
    waiter = box.start("echo waiter >>order")
    box.waiting("next in line")
    box.release(2)

    assert run.finish().code == waiter.finish().code == 0
    assert box.read("order").split() == ["round", "round", "waiter"]


def test_spinners_run_beside_the_job_and_are_reaped(box):
    run = box.start("hold", "--repeat", "1", "--spinners", "2")
    pids = box.holding()["pids"]
    spinners = [
        child.pid for child in psutil.Process(pids["supervisor"]).children() if child.pid != pids["job"]
    ]
    assert len(spinners) == 2
    wait_for(lambda: all(psutil.Process(pid).cpu_times().user for pid in spinners))
    box.release()

    assert run.finish().code == 0
    assert not any(map(process_state, spinners))
    assert box.records()[0]["processes"]["reaped"] == 2


PATCH = "--- a/code\n+++ b/code\n@@ -1,2 +1,2 @@\n-right\n+wrong\n keep\n"
EDITED = "right\nkeep\n"
MUTATED = "grep -q wrong code"


@pytest.fixture
def prove(box):
    box.commit(code="committed\n")
    box.write("code", EDITED)
    box.write("mutant.patch", PATCH)
    return "--prove", "mutant.patch"


def suite(with_patch):
    return f"if {MUTATED}; then {with_patch} else {reporting(a='pass', b='pass')} fi"


@pytest.mark.parametrize(
    ("with_patch", "flags", "expected", "said"),
    [
        (reporting(a="fail", b="pass"), (), PASSED, "the patch breaks T.a"),
        (reporting(a="fail", b="pass"), ("--expect-fail", "a"), PASSED, "Proved"),
        (reporting(a="fail", b="pass"), ("--expect-fail", "b"), "completed none 1", "b was not among"),
        (reporting(a="pass", b="pass"), (), "completed fail 1", "still passes"),
        ("exit 2;", (), "completed none 1", "no test is known to have run"),
        (reporting(build="fail"), (), "completed none 1", "may only fail to build"),
        ("hold;", ("--round-timeout", "2s"), "interrupted timeout none 124", "Round 2"),
    ],
)
def test_only_a_test_that_the_patch_breaks_is_proof(box, prove, with_patch, flags, expected, said):
    record = box.run(suite(with_patch), *prove, *REPORT, *flags)

    assert ending(record) == expected
    assert said in record["message"]
    assert box.read("code") == EDITED
    assert record["source"]["changed_during_run"] is False


def test_a_patch_that_does_not_apply_is_refused_before_any_round(box, prove):
    box.write("code", "something else\n")

    assert "the patch does not apply" in box.refusal("run", *prove, "true")
    assert box.records() == []


@pytest.mark.parametrize(
    "saved",
    ["cat", "sed 's/$/\\r/'", "sed '1s/^/\\xef\\xbb\\xbf/'", "head -c -1"],
    ids=["as it is", "CRLF", "BOM", "no last newline"],
)
@pytest.mark.parametrize("attributes", ["", "code text eol=crlf\n"], ids=["LF", "CRLF"])
def test_a_patch_applies_however_its_lines_end(box, attributes, saved):
    box.write(".gitattributes", attributes)
    box.commit(code=EDITED.replace("\n", "\r\n") if attributes else EDITED)
    box.shell(f"sed -i s/right/wrong/ code; git diff | {saved} >../mutant.patch; git checkout code")
    mutant = "wrong\\r" if attributes else "wrong"
    record = box.run(f"! grep -x $'{mutant}' code", "--expect-message", "wrong", "--prove", "../mutant.patch")
    assert (ending(record), record["source"]["changed_during_run"]) == (PASSED, False)


def test_a_patch_from_a_pipe_is_exported_too(box, prove):
    box.shell(f"guardrun run --prove <(cat {prove[1]}) -- true; guardrun export --output ../run.tar.gz")

    assert "+wrong" in box.shell("tar -xOf ../run.tar.gz --wildcards '*patch.diff'").out


def test_a_patch_leaves_the_checkout_alone(box, prove):
    record = box.run(
        f"grep -q right $BOX/work/code && ! {MUTATED} || ! echo red", *prove, "--expect-message", "red"
    )

    assert (ending(record), verdicts(record)) == (PASSED, "pass fail pass")
    assert box.read("code") == EDITED
