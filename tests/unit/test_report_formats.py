"""Reading JUnit and kompile XML."""

import io
import tracemalloc
from collections import Counter

import pytest
from dialects import (
    ERROR,
    FAILURE,
    SKIPPED,
    by_pytest,
    failures,
    gradle,
    node,
    nonzero,
    parse_report,
    read,
    row,
    surefire,
    unknown,
)

from guardrun.config.settings import Settings
from guardrun.results import reports
from guardrun.results.dialects import parsing, rows, writers
from guardrun.results.dialects.rows import BadReport


def counts(xml):
    results = parse_report(xml)
    return Counter(result.status.name for result in results) + Counter(
        extra=sum(result.extra_attempts for result in results)
    )


def suite(*rows, name="s"):
    cases = "".join(f'<testcase classname="C" name="t">{row}</testcase>' for row in rows)
    return f'<testsuite name="{name}" tests="99" failures="9">{cases}</testsuite>'


@pytest.mark.parametrize(
    ("xml", "expected"),
    [
        (suite(""), {"passed": 1}),
        (suite("", ""), {"passed": 2}),
        (suite("<failure/><error/>"), {"errored": 1}),
        (suite("<flakyFailure/><flakyError/>"), {"flaky": 1, "extra": 2}),
        (suite("<failure/><rerunFailure/>"), {"failed": 1, "extra": 1}),
        (suite("<failure/>", ""), {"flaky": 1, "extra": 1}),
        (suite("", "<failure/>"), {"passed": 1, "failed": 1}),
        (suite("<failure/>", "<skipped/>"), {"failed": 1, "skipped": 1}),
        (suite("", "", name="pytest"), {"flaky": 1, "extra": 1}),
        (suite("<failure/>", "<error/>", name="pytest"), {"errored": 1}),
        (suite("<system-out><failure/></system-out>"), {"passed": 1}),
        (
            f"<testsuites>{suite('', name='a')}{suite('<failure/>', name='b')}</testsuites>",
            {"passed": 1, "failed": 1},
        ),
        (
            '<testsuite><testcase name="t" status="disabled"/><error>no class</error></testsuite>',
            {"skipped": 1, "errored": 1},
        ),
        (suite("<system-out>\x1b[31m\0&#27;&#x1B;&#0;</system-out>"), {"passed": 1}),
        ('\n <?xml version="1.0"?>' + suite(""), {"passed": 1}),
        ('<testsuites tests="3997"/>', {}),
    ],
)
def test_rows_are_counted_and_headers_are_not(xml, expected):
    assert counts(xml) == expected


def test_kompile_keeps_first_passes_apart_from_all_that_looks_like_one():
    xml = """<tests>
      <buildrule name="unneeded" success="false"><error> </error></buildrule>
      <buildrule name="broken" success="false"><error>unresolved reference</error></buildrule>
      <test file="a" name="first" success="true"/>
      <test file="." name="other" success="true" filtered-out="true"/>
      <test file="b" name="unprepared" success="false"/>
      <attempt-history file="c" name="retried">
        <attempt success="false"/><attempt success="true"/>
      </attempt-history>
      <test file="c" name="retried" success="true"/>
      <test file="d" name="wrong" success="false"><stacktrace>boom</stacktrace></test>
      <attempt-history file="d" name="wrong">
        <attempt success="false"/><attempt success="false"/>
      </attempt-history>
    </tests>"""
    once = ("passed", "filtered", "preparation_failed", "flaky", "failed", "build_failures")

    assert counts(xml) == dict.fromkeys(once, 1) | {"extra": 2}


def test_a_failure_keeps_its_first_line_without_colours():
    [result] = parse_report(suite("<failure>\n \x1b[31mwrong\x1b[0m\n at C.t</failure>"))

    assert (result.name, result.message) == ("C.t", "wrong")


@pytest.mark.parametrize(
    ("xml", "cause"),
    [
        (" \n", "it is empty"),
        (suite("")[:-5], "cut off"),
        ("<project/>", "root element is <project>"),
        ("3 passed", "not well-formed"),
        ('<!DOCTYPE t [<!ENTITY e SYSTEM "file:///etc/passwd">]><testsuite>&e;</testsuite>', "entities"),
        ("<testsuite>" * 200, "nested more than"),
    ],
)
def test_a_bad_report_says_why(xml, cause):
    with pytest.raises(BadReport, match=cause):
        counts(xml)


@pytest.mark.parametrize(
    ("written", "status"),
    [
        (row("t", status="run", result="completed"), "passed"),
        (row("t", status="PASSED"), "passed"),
        (row("t", status="notrun", result="suppressed"), "skipped"),
        (row("t", status="run", result="skipped"), "skipped"),
        (row("t", status="ignored"), "skipped"),
        (row("t", "<ignored/>"), "skipped"),
        (row("t", status="failed"), "failed"),
        (row("t", SKIPPED, status="failed"), "failed"),
        (row("t", FAILURE, status="passed"), "failed"),
        (row("t", FAILURE, status="puzzling"), "failed"),
        (row("t", "<rerunFailure/>"), "failed"),
        (row("t", f"<failures>{FAILURE}</failures>"), "failed"),
        (row("t", '<skipped type="todo"/>' + FAILURE), "skipped"),
        (row("t", FAILURE + '<skipped type="todo"/>'), "skipped"),
        (row("t", '<skipped message="Unable to find executable"/>', "t", status="notrun"), "failed"),
        (row("t", '<skipped message="Required Files Missing"/>', "t", status="notrun"), "failed"),
        (row("t", '<skipped message="SKIP_RETURN_CODE=3"/>', "t", status="notrun"), "skipped"),
        (row(""), "passed"),
        (f"<testcase>{ERROR}</testcase>", "errored"),
    ],
)
def test_a_rows_status(tmp_path, written, status):
    findings = read(tmp_path, unknown(written))

    assert [result.status.name for result in findings.table.results] == [status]
    assert not findings.oddities


@pytest.mark.parametrize(
    "xml",
    [
        unknown(row("a"), FAILURE),
        f"<testsuites>{unknown(row('a'))}{FAILURE}</testsuites>",
        unknown(row("a", row("inner", FAILURE))),
    ],
    ids=["under-a-suite", "under-the-root", "in-a-row-in-a-row"],
)
def test_a_failure_outside_the_usual_place_counts(tmp_path, xml):
    assert nonzero(read(tmp_path, xml)) == {"passed": 1, "failed": 1}


@pytest.mark.parametrize(
    ("xml", "cause"),
    [
        (unknown(row("a"), errors=1), "the header of C counts 1 failure that no row shows"),
        (f'<testsuites failures="2">{unknown(row("a"))}</testsuites>', "counts 2 failures"),
        (node(row("a"), failed=1), "node's summary counts 1 failure"),
        (by_pytest(row("a"), '<testcase time="0.000"/>'), "a row has no name"),
        (unknown(row("a"), row("b", status="aborted")), 'b has the unknown status "aborted"'),
    ],
)
def test_what_changes_no_count_can_still_cost_the_pass(tmp_path, xml, cause):
    findings = read(tmp_path, xml)

    assert findings.table.counts.passed == findings.table.counts.ran == 1
    assert cause in findings.oddities[0].cause


def test_a_header_may_count_the_failed_attempts_of_a_retry(tmp_path):
    assert not read(
        tmp_path, surefire(row("a", "<flakyFailure/><flakyError/>"), failures=1, errors=1)
    ).oddities


def test_nodes_empty_suite_is_no_test(tmp_path):
    assert read(tmp_path, node(row("an empty describe"), passed=0)).table.counts.ran == 0


@pytest.mark.parametrize(
    ("summary", "is_doubt"),
    [
        ('<failsafe-summary result="null" timeout="false"/>', False),
        ('<failsafe-summary result="255"/>', True),
        ('<failsafe-summary timeout="true"/>', True),
        ('<testng-results failed="0"><suite/></testng-results>', False),
        ('<testng-results failed="1"/>', True),
        ('<!DOCTYPE suite SYSTEM "testng-1.0.dtd"><suite name="Failed suite"/>', False),
    ],
)
def test_a_summary_file_is_passed_over_unless_it_alone_knows_of_a_failure(tmp_path, summary, is_doubt):
    findings = read(tmp_path, surefire(row("a")), summary)

    assert (nonzero(findings), findings.problems, bool(findings.oddities)) == ({"passed": 1}, (), is_doubt)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ('<test name="a" success="false"/><test name="a" success="true"/>', ["preparation_failed", "passed"]),
        (
            '<test name="a" success="false"/><test name="a" success="true"/><attempt-history name="a">'
            '<attempt success="false"/><attempt success="true"/></attempt-history>',
            ["preparation_failed", "flaky"],
        ),
        ('<error>no compiler</error><test name="a" success="true"/>', ["build_failures", "passed"]),
    ],
)
def test_kompile_loses_no_failure(tmp_path, body, expected):
    assert nonzero(read(tmp_path, f"<tests>{body}</tests>")).keys() - {"extra_attempts"} == {*expected}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "iso-8859-1", "windows-1252", "euc-jp"])
@pytest.mark.parametrize("output", ["", "\x1b[0m"], ids=["clean", "with-a-terminal-escape"])
def test_a_report_is_read_in_the_encoding_that_it_declares(tmp_path, encoding, output):
    xml = f'<?xml version="1.0" encoding="{encoding}"?>' + unknown(row("größe", FAILURE + output))

    assert failures(read(tmp_path, xml.encode(encoding)))[0].test == "C.größe"


def test_bytes_that_are_no_text_in_a_tests_output_cost_nothing(tmp_path):
    xml = unknown(row("a", "<system-out>?</system-out>")).encode().replace(b"?", b"\xff\x00")

    assert nonzero(read(tmp_path, b"\xef\xbb\xbf" + xml)) == {"passed": 1}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('<TestRun xmlns="http://microsoft.com/schemas/VisualStudio/TeamTest/2010"/>', "it is TRX"),
        ("<test-run/>", "it is NUnit"),
        ("<assemblies/>", "it is xUnit"),
        ("TAP version 13\nok 1\n", "it is TAP"),
        ("# a comment\nnot ok 1 - adds\n1..1\n", "it is TAP"),
        ('{"results": {"tool": {"name": "jest"}}}', "it is CTRF"),
    ],
)
def test_another_format_is_named_and_junit_is_asked_for(tmp_path, content, cause):
    [problem] = read(tmp_path, content).problems

    assert cause in problem
    assert "JUnit XML" in problem


@pytest.mark.parametrize("encoding", ["nonsense", "hex"])
def test_an_encoding_that_is_none_is_named(tmp_path, encoding):
    assert encoding in read(tmp_path, f'<?xml version="1.0" encoding="{encoding}"?><testsuite/>').problems[0]


def peak_memory_of(action):
    tracemalloc.start()
    try:
        return action(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture
def small_limits(monkeypatch):
    for name, value in {"_CHUNK": 1000, "LONGEST_ATTRIBUTE": 4000, "LONGEST_TAG": 32_000}.items():
        monkeypatch.setattr(parsing, name, value)


@pytest.mark.parametrize("filler", ["x", "é&amp;'>"])
def test_the_rest_of_an_endless_attribute_is_left_out(tmp_path, small_limits, filler):
    xml = unknown(row("a", f'<failure message="first&#10;{filler * 50_000}" type="T"/>'), row("b"))
    findings = read(tmp_path, xml)

    assert nonzero(findings) == {"passed": 1, "failed": 1}
    assert (failures(findings)[0].message, failures(findings)[0].type) == ("first", "T")


def test_an_endless_comment_is_refused(tmp_path, small_limits):
    assert "a comment of more than" in read(tmp_path, unknown(f"<!--{'x' * 50_000}-->")).problems[0]


def test_a_long_trace_keeps_both_of_its_ends(tmp_path):
    trace = (
        "java.lang.Error: deep\n" + "\tat shop.A.a(A.java:1)\n" * 10_000 + "Caused by: java.lang.Error: root"
    )
    findings = read(tmp_path, unknown(row("a", f"<failure>{trace}</failure>")))
    [result] = findings.table.results

    assert (result.message, failures(findings)[0].cause) == ("java.lang.Error: deep", "java.lang.Error: root")
    assert len(result.detail.traces[0]) < rows.LONGEST_TRACE + 10


def test_nesting_costs_no_memory_for_each_row(tmp_path):
    cases = "".join(row(f"t{number}") for number in range(2000))
    _, flat = peak_memory_of(lambda: read(tmp_path, f"<testsuite>{cases}</testsuite>"))
    _, deep = peak_memory_of(lambda: read(tmp_path, "<testsuite>" * 98 + cases + "</testsuite>" * 98))

    assert deep < 1.2 * flat


def test_too_many_rows_are_refused_over_all_files(tmp_path, monkeypatch):
    monkeypatch.setattr(rows, "MOST_ROWS", 5)
    report = unknown(row("a"), row("b"))

    assert read(tmp_path, report, report).problems == (
        "1.xml cannot be read: the reports have more than 5 rows",
    )


def test_too_many_files_are_refused_unread(tmp_path):
    absent = dict.fromkeys((tmp_path / str(number) for number in range(20_001)), tmp_path.stat())

    assert reports.read_files(absent, tmp_path, Settings()).problems == (
        "the report patterns match more than 20,000 files",
    )


BEGAN = 1_800_000_000.5  # 2027-01-15T08:00:00.5Z


@pytest.mark.parametrize(
    ("timestamp", "is_replayed"),
    [
        ("2027-01-15T08:00:00.500Z", False),
        ("2027-01-15T08:00:00.400Z", True),
        ("2027-01-15T08:00:00", False),
        ("2027-01-15T00:00:03", False),
        ("2027-01-15T13:45:03", False),
        ("2027-01-15T07:58:00", True),
        ("2027-01-15T09:58:00", True),
        ("2027-01-13T08:00:03", True),
        ("2099-01-01T00:07:00", False),
        ("yesterday", False),
    ],
)
def test_gradles_timestamp_tells_a_replay_in_any_zone(timestamp, is_replayed):
    report = parsing.read_report(io.BytesIO(gradle(row("a"), timestamp=timestamp).encode()))

    assert writers.is_replayed(report, BEGAN, written=BEGAN + 10) == is_replayed


def test_another_writers_timestamp_tells_nothing(tmp_path):
    assert not read(tmp_path, by_pytest(row("a"), timestamp="2001-01-01T00:00:00Z"), began=BEGAN).replayed
