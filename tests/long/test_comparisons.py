"""Whose failure it is: --against, --fail-first, rerun, compare, each test's history, and the hand-off."""

import pytest
from box import PASSED, ending, kill_all_watchers, reporting
from suites import commit_suite


@pytest.fixture
def shop(box):
    return commit_suite(box)


def test_against_gives_each_tests_rate_on_both_sides(shop):
    shop.write("tests/moody", "[ $GUARDRUN_ROUND != 2 ]")
    base = shop.commit()
    shop.write("tests/added", "[ $GUARDRUN_ROUND = 2 ]")
    record = shop.run("./suite", "--against", "HEAD", "--repeat", "3", "--expect-tests", "3")

    assert ending(record) == "completed fail 1"
    assert [one["on_base"] for one in record["rounds"]] == [False] * 3 + [True] * 3
    assert [[*rate.values()] for rate in record["comparison"]["rates"]] == [
        ["T.added", 2, 3, 0, 0],
        ["T.moody", 1, 3, 1, 3],
    ]
    assert f"1 also fails on HEAD ({base[:7]}): T.moody." in shop.last.err
    assert "T.moody failed 1 of 3 times here, and 1 of 3 on HEAD" in shop.last.err
    assert "T.moody failed in round 2: no" in shop.last.err
    assert [row["runs"] for row in shop.json("tests")] == [3, 3, 3]


def test_show_and_the_morning_report_say_which_failures_are_new(shop):
    shop.write("tests/inherited", "false")
    shop.commit()
    shop.write("tests/old", "false")
    first = shop.run("./suite", "--against", "HEAD")
    shown = " ".join(shop.guardrun("show").out.split())

    assert "1 new, 1 also on the base" in shop.last.err.splitlines()[-1]
    assert "failed in round" not in shop.last.err
    assert f"Workspace {first['source']['workspace']} New T.old On base T.inherited" in shown
    assert "2, on the base: fail" in shown

    shop.write("tests/steady", "false")
    second = shop.run("./suite")
    report = shop.guardrun("report").out

    assert "New: T.old.\n      Known: T.inherited (on the base too).\n" in report
    assert f"New: T.steady.\n      Known: T.inherited (since run {first['id']}), T.old (since" in report
    # What was known counts even if it lies before the report's period.
    assert shop.json("report", "--since", second["started_at"])["failing_since"] == {
        second["id"]: {"T.inherited": first["id"], "T.old": first["id"], "T.steady": None}
    }


def test_a_base_that_does_not_build_blames_nobody_and_a_pass_needs_no_base(shop):
    shop.commit(code="(")
    shop.write("code", "mended")
    assert len(shop.run("./suite", "--against", "HEAD")["rounds"]) == 1

    shop.write("tests/steady", "false")
    record = shop.run("./suite", "--against", "HEAD")

    assert (ending(record), record["comparison"]) == ("completed fail 1", None)
    assert "Nothing is known about HEAD" in record["message"]


def test_the_verdict_outlasts_a_crash_on_the_base(shop):
    shop.write("tests/steady", "false")
    shop.start("grep -q true tests/steady && hold; ./suite", "--against", "HEAD")
    running = shop.holding()
    kill_all_watchers(running["pids"])
    shop.guardrun("reap")
    record = shop.finished(running["id"])

    assert (ending(record), record["comparison"]) == ("completed fail 1", None)
    assert [failure["test"] for failure in record["failures"]] == ["T.steady"]


def test_the_hand_off_has_all_that_a_reviewer_asks_for(shop):
    shop.shell("git checkout -qb mine")
    shop.write("tests/new", "grep -q new code")
    head = shop.commit(code="new\n")
    record = shop.run("./suite", "--fail-first", shop.head, "--name", "```<b>")
    shop.run("true", "--no-report", "--name", "another")
    text = shop.guardrun("report", record["id"]).out

    assert (ending(record), record["proof"]["red"]) == (PASSED, ["T.new"])
    for part in (head, "on mine", "./suite", "2 of 2 passed on the first attempt", "1 test went red"):
        assert part in text
    assert f"all {record['processes']['recorded']} recorded processes are gone" in text
    assert str(shop.folder(record["id"])) in text
    assert "another" not in text
    assert "\n````\n" in shop.guardrun("report", record["id"], "--format", "markdown").out
    assert "<b>" not in shop.guardrun("report", record["id"], "--format", "html").out
    assert shop.json("report", record["id"])["runs"] == [record]


def test_rerun_keeps_the_settings_and_selects_what_failed(shop):
    shop.write("tests/broken", "false")
    shop.guardrun("run", "--memory", "500MiB", "--expect-tests", "2", "./suite", "--test", ".")
    [first] = shop.records()
    shop.write("tests/broken", "true")
    again = shop.finished(shop.guardrun("rerun", "--failed", "--submit", cwd=shop / "tests").out.strip())

    assert (ending(again), again["command"]) == (PASSED, ["./suite", "--test", "broken"])
    assert (again["rerun_of"], again["memory_limit"], again["cwd"]) == (first["id"], 500 << 20, first["cwd"])
    assert shop.record(first["id"]) == first
    assert "is known to have failed" in shop.refusal("rerun", "--failed")
    done = shop.guardrun("compare", again["id"], first["id"])
    assert (done.code, "1 failure is new: T.broken" in done.out) == (1, True)

    done = shop.guardrun("rerun", first["id"], "--expect-tests", "3")
    assert (done.code, f"rerun of {first['id']}" in done.err.splitlines()[-1]) == (65, True)
    assert shop.guardrun("compare", first["id"], "last").code == 65


def test_a_selection_that_matches_nothing_is_no_pass_even_without_the_report_setting(shop):
    shop.write("guardrun.toml", 'select = ["--test", "{method}"]')
    shop.write("tests/broken", "false")
    assert shop.guardrun("run", "./suite", "--junitxml=report.xml", "--test", ".").code == 1
    (shop / "tests/broken").rename(shop / "tests/renamed")
    shop.guardrun("rerun", "--failed")

    assert ending(shop.records()[1]) == "completed none 65"


def test_a_test_is_flaky_only_on_one_source_and_in_one_job(shop):
    shop.write("tests/fixed", "false")
    shop.write("tests/jdk", '[ "$JAVA_HOME" = /new ]')
    shop.write("tests/moody", "[ -e $BOX/lucky ]")
    shop.run("./suite | tee output")
    shop.write("tests/fixed", "true")
    shop.run("date +%N >output; ./suite")
    (shop.root / "lucky").touch()
    shop.run("date +%N >output; ./suite", env={"JAVA_HOME": "/new"})
    last = shop.run("date +%N >output; ./suite")
    rows = {row["test"]: row for row in shop.json("tests")}

    assert {test: (row["failures"], row["flaky"]) for test, row in rows.items()} == {
        "T.jdk": (3, 0),
        "T.moody": (2, 1),
        "T.fixed": (1, 0),
        "T.steady": (0, 0),
    }
    assert (rows["T.moody"]["last_pass"], rows["T.moody"]["usual_seconds"]) == (last["id"], 5)
    assert [row["test"] for row in shop.json("tests", "--flakiest")] == ["T.moody"]
    assert shop.guardrun("tests", "--slowest", "--limit", "1").out.endswith("T.steady\n")


def test_flaky_tests_are_found_among_more_failures_than_a_record_lists(box):
    names = [f"t{number}" for number in range(300)]
    box.write("bad", reporting(**dict.fromkeys(names, "fail")))
    box.write("good", reporting(**dict.fromkeys(names, "pass")))
    script = "if [ $GUARDRUN_ROUND = 1 ]; then . ./bad; else . ./good; fi"
    record = box.run(script, "--repeat", "2", "--keep-going", "--report", "report.xml")

    assert len(record["rounds"][0]["failures"]) < 300
    assert [row["flaky"] for row in box.json("tests")] == [1] * 300


def test_a_rerun_is_refused_if_the_variables_of_its_batch_were_not_kept(box):
    batch = box.write("batch.toml", '[[job]]\ncommand = "true"\nenv.DB = "pg"\n')
    box.guardrun("pause")
    [queued] = box.json("batch", batch)
    (box.folder(queued["id"]) / "batch-env.json").unlink()

    assert "was not kept" in box.refusal("rerun", queued["id"], "--submit")
