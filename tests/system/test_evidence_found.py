"""Reports that nobody named, and the commands that look at evidence: count, show --test and logs --grep."""

import pytest
from box import PASSED, ending, reporting

from guardrun.api import grep
from guardrun.errors import Refusal
from guardrun.store.state import Store

REPORT = ("--report", "report.xml")
AS_MAVEN = "mkdir -p core/target/surefire-reports; cd core/target/surefire-reports; "


def test_reports_are_found_unasked_and_fail_a_run_only_when_asked_to(box):
    job = AS_MAVEN + reporting(a="pass", b="fail")
    record = box.run(job)
    assert (ending(record), record["evidence"], record["tests"]["failed"]) == (
        "completed none 65",
        "discovered",
        1,
    )
    assert "hold 1 failure" in box.last.err

    for script, flags in (("true", ()), (job, ("--no-report",))):
        record = box.run(script, *flags)
        assert (record["evidence"], record["tests"], record["notes"]) == ("exit_code", None, [])
        assert "by exit code alone" in box.last.err

    assert ending(box.run(job, "--report", "auto")) == "completed fail 1"
    assert ending(box.run(job, "--report", "auto", "--report", "!core")) == "completed none 65"


@pytest.mark.parametrize(
    ("command", "is_told"), [("pytest -q", True), ("pytest --junitxml=out.xml", False), ("mvn test", False)]
)
def test_a_failing_pytest_that_was_not_asked_for_a_report_is_told_the_option(box, command, is_told):
    record = box.run(f": {command}; exit 1", "--report", "auto")

    assert ending(record) == "completed none 1"
    assert ("--junitxml=FILE" in record["message"]) == is_told


def test_a_light_run_needs_no_report_unless_the_flag_was_typed(box):
    box.write("guardrun.toml", 'report = ["report.xml"]\n')

    assert ending(box.run("true", "--light")) == PASSED
    assert ending(box.run("true", "--light", *REPORT)) == "completed none 65"


def test_a_pattern_that_matches_nothing_beside_one_that_does_gets_a_note(box):
    record = box.run(reporting(a="pass"), *REPORT, "--report", "integration/*.xml")

    assert (ending(record), record["notes"]) == (
        PASSED,
        ["The job wrote no report that matches integration/*.xml."],
    )


@pytest.mark.needs("setpriv")
def test_a_folder_that_cannot_be_read_costs_the_pass_until_it_is_left_out(box):
    if box.shell("[ $EUID = 0 ]").code == 0:
        box.prefix = ("setpriv", "--bounding-set=-dac_override,-dac_read_search")
    (box / "locked").mkdir(0)
    record = box.run(reporting(a="pass"), "--report", "**/*.xml")

    assert ending(record) == "completed none 65"
    assert "locked cannot be read: Permission denied" in record["message"]
    assert ending(box.run(reporting(a="pass"), "--report", "**/*.xml", "--report", "!locked")) == PASSED
    (box / "locked").rmdir()


def test_count_judges_files_folders_and_patterns(box):
    box.shell(f"mkdir -p ci/[1]; {reporting(a='pass', b='flaky')} cd ci/[1]; {reporting(c='fail')}")

    counted = box.guardrun("count", "report.xml")
    assert (counted.code, counted.out) == (
        0,
        "T.b flaky\nverdict=pass (1 passed, 1 flaky, 1 extra attempt)\n",
    )
    assert box.guardrun("count", "--fail-on-flaky", "report.xml").code == 1
    assert box.json("count", "*.xml", "ci")["failures"][0]["test"] == "T.c"
    assert box.guardrun("count", "ci/[1]/report.xml").code == 1
    absent = box.guardrun("count", "report.xml", "absent.xml")
    assert absent.code == 65
    assert "there is no report at absent.xml" in absent.out


def test_show_prints_a_tests_whole_failure_in_each_round(box):
    failure = "<failure>wrong in round $GUARDRUN_ROUND&#10;&#27;]0;title&#7;second line</failure>"
    rows = f"<testcase classname='shop.T' name='pays[1]'>{failure}</testcase><testcase name='opens'/>"
    box.run(f'echo "<testsuite>{rows}</testsuite>" >report.xml', *REPORT, "--repeat", "2", "--keep-going")
    shown = box.guardrun("show", "--test", "pays").out

    assert shown.count("second line") == 2
    assert "shop.T.pays[1] failed in round 2: wrong in round 2" in shown
    assert "\x1b" not in shown
    assert [one["round"] for one in box.json("show", "--test", "T.pays[1]")] == [1, 2]
    assert "opens did not fail" in box.refusal("show", "--test", "opens")
    assert "Did you mean pays[1]?" in box.refusal("show", "--test", "pais[1]")


def test_logs_grep(box):
    box.run(r"printf 'one\n\e[31mFAIL\e[m a \xff\ntwo\nFAIL b'")

    assert box.guardrun("logs", "--grep", "^FAIL [ab]").stdout == b"\x1b[31mFAIL\x1b[m a \xff\nFAIL b\n"
    first = box.json("logs", "--grep", "^(one|two)$", "--max-bytes", "5b")
    rest = box.json("logs", "--grep", "^(one|two)$", "--cursor", str(first["cursor"]))
    assert [(page["text"], page["finished"]) for page in (first, rest)] == [("one\n", False), ("two\n", True)]
    assert "is not a regular expression" in box.refusal("logs", "--grep", "(")


def test_a_regular_expression_that_never_ends_is_given_up(box, monkeypatch):
    run = Store(box.state).run(box.run(f"echo {'a' * 60}b")["id"])
    monkeypatch.setattr(grep, "GREP_SECONDS", 1)

    with pytest.raises(Refusal, match="too slow"):
        grep.grep(run, "(a+)+$")
