"""From what was seen of a round to its verdict, its doubts and the remarks on it. No process is started."""

# ruff: noqa: E501 (the table of cases has a row for each)

import signal
from pathlib import Path

import pytest
from made_up import FULL_DISK, kinds, table
from shelf import request_for

from guardrun.checkout.changes import SourceCheck
from guardrun.config.settings import Settings, flag_for
from guardrun.config.units import GIB, MIB
from guardrun.model import Breach, DoubtKind, JobExit, Jvm, MachineTrouble, Reason, Verdict
from guardrun.results.dialects.build_output import build_error
from guardrun.results.dialects.rows import Oddity
from guardrun.results.excuses import HEAP_ROUNDING
from guardrun.results.hearing import Heard
from guardrun.results.judge import judge, remarks
from guardrun.results.observed import Observed
from guardrun.results.reports import Reports
from guardrun.results.rules import RULES, missing_reports
from guardrun.results.table import Table
from guardrun.store.request import Design
from guardrun.tools.commands import usage_error_in
from guardrun.tools.selection import Selection
from guardrun.tools.tool import Chosen

GREEN, RED = table(a="passed", b="passed"), table(a="passed", b="failed: wrong")
SKIPPED, NO_HEAP = table(a="skipped"), table(a="failed: Java heap space")
OOM, FULL = MachineTrouble("it was killed", "", False), MachineTrouble("/tmp was full", "Free it", True)
FAIL_FAST = Breach(Reason.FIRST_FAILURE, "a test failed", exit_code=1)
TIMEOUT = Breach(Reason.TIMEOUT, "it took too long", exit_code=124)
EDITED, UNREAD = SourceCheck(("code",), "during the run", True), SourceCheck(error="git failed")
XML, AUTO, NO_REPORT = {"report": ("*.xml",)}, {"report": ("auto",)}, {"report": ()}
FOREIGN, ODD = ("it used another's", "Stop that"), (Oddity("a row is odd", "Look"),)
JVM = {"jvms": (Jvm(1, "java", 768 * MIB, "hsperfdata"),)}
ENOSPC = table(a="failed: [Errno 28] No space left on device")
USAGE = (
    "ERROR: usage: pytest [options]\npython -m pytest: error: unrecognized arguments: --no\n  inifile: None\n"
)
A_AND_C = Selection((Chosen("a"), Chosen("c")), is_required=True)


def seen(job=0, events=None, xml=None, **given):
    """`events` and `xml` are tables. The rest are typed settings, and fields of what is observed."""
    settings = {name: given.pop(name) for name in given.keys() & Settings._fields}
    origins = {name: given.get("origin", flag_for(name)) for name in settings}
    asked = {name: given.pop(name) for name in given.keys() & {"command", "experiment", "snapshot_of"}}
    snapshot = asked.pop("snapshot_of", None)
    request = request_for(settings=settings, origins=origins, snapshot=snapshot, **asked)
    reports = Reports(xml, **{name: given.pop(name) for name in given.keys() & Reports._fields})
    given.pop("origin", None)
    given.setdefault("heard", Heard(bool(events.results)) if events else None)
    job = JobExit(signal=job) if isinstance(job, signal.Signals) else JobExit(job)
    return Observed(request, job, table=events or xml, reports=reports, **given)


# fmt: off
CASES = {
    # What was seen, and then the verdict, the exit code and the doubts
    "nothing but exit 0":            (seen(), "pass 0"),
    "nothing but exit 3":            (seen(3), "fail 3"),
    "a crash of the job":            (seen(signal.SIGSEGV), "fail 139"),
    "green events":                  (seen(0, GREEN), "pass 0"),
    "green, and exit 1":             (seen(1, GREEN), "fail 1"),
    "a red report, and exit 0":      (seen(0, xml=RED, **XML), "fail 1"),
    "a red one that it names":       (seen(0, xml=RED, is_failure_named=True), "fail 1"),
    "a stop":                        (seen(143, RED, breach=TIMEOUT), "none 124"),
    "a stop at the first failure":   (seen(143, RED, breach=FAIL_FAST), "fail 1"),

    "an edit under a pass":          (seen(0, GREEN, source=EDITED), "none 65 source_changed"),
    "an edit under a failure":       (seen(3, RED, source=EDITED), "none 3 source_changed"),
    "an edit under a stop":          (seen(143, GREEN, breach=TIMEOUT, source=EDITED), "none 124 source_changed"),
    "an edit under fail-fast":       (seen(143, RED, breach=FAIL_FAST, source=EDITED), "none 1 source_changed"),
    "a formatter's edit":            (seen(source=EDITED), "pass 0"),
    "an edit that is allowed":       (seen(0, GREEN, source=EDITED, allow_changes=True), "pass 0"),
    "a move that does not count":    (seen(0, GREEN, source=SourceCheck(has_moved=True)), "pass 0"),
    "that under exact_head":         (seen(source=SourceCheck(has_moved=True), exact_head=True), "none 65 source_changed"),
    "exact_head, and no move":       (seen(exact_head=True), "pass 0"),
    "git fails after a suite":       (seen(0, GREEN, source=UNREAD), "none 65 source_unknown"),
    "git fails after a formatter":   (seen(source=UNREAD), "pass 0"),
    "git fails in a workspace":      (seen(1, RED, source=UNREAD, snapshot_of=True), "fail 1"),
    "git fails under exact_head":    (seen(3, source=UNREAD, exact_head=True), "none 3 source_unknown"),
    "foreign code in a suite":       (seen(1, RED, foreign_code=FOREIGN), "none 1 other_checkout"),
    "foreign code in a snapshot":    (seen(foreign_code=FOREIGN, snapshot_of=True), "none 65 other_checkout"),
    "foreign code in a tool":        (seen(foreign_code=FOREIGN), "pass 0"),

    "a KILL":                        (seen(signal.SIGKILL, xml=RED, **XML), "none 137 machine"),
    "a TERM":                        (seen(signal.SIGTERM), "none 143 machine"),
    "a HUP of a child":              (seen(129, RED), "none 129 machine"),
    "a TERM after a real failure":   (seen(143, xml=RED, **XML), "fail 143"),
    "a command is missing":          (seen(127, xml=GREEN, **XML), "none 127 machine"),
    "a command cannot run":          (seen(126), "none 126 machine"),
    "an OOM kill nearby":            (seen(1, xml=GREEN, trouble=OOM, **XML), "none 1 machine"),
    "that beside a real failure":    (seen(1, xml=RED, trouble=OOM, **XML), "fail 1"),
    "a full temp folder":            (seen(1, xml=RED, trouble=FULL, **XML), "none 1 machine"),
    "ENOSPC on a small disk":        (seen(1, ENOSPC, small_disk="/tmp"), "none 1 machine"),
    "ENOSPC in the output":          (seen(1, output="cp: No space left on device", small_disk="/tmp"), "none 1 machine"),
    "ENOSPC on a guarded disk":      (seen(1, ENOSPC), "fail 1"),
    "ENOSPC before a disk stop":     (seen(143, ENOSPC, breach=FULL_DISK), "none 75 machine"),
    "ENOSPC before a timeout":       (seen(143, ENOSPC, breach=TIMEOUT), "none 124"),
    "red on a small disk":           (seen(1, RED, small_disk="/tmp"), "fail 1"),
    "red before a disk stop":        (seen(143, RED, breach=FULL_DISK), "none 75"),

    "a file that was left out":      (seen(1, output="cat: dist/app.js: gone", lacking=("dist",)), "none 1 missing_input"),
    "a test misses it":              (seen(1, table(a="failed: no '../dist/a'"), lacking=("web/dist",)), "none 1 missing_input"),
    "its bare name is not found":    (seen(1, output="out: No such file", lacking=("out",)), "none 1 missing_input"),
    "its name as a word":            (seen(1, output="timed out", lacking=("out",)), "fail 1"),
    "another folder of that name":   (seen(1, output="at node_modules/x/dist/a.js", lacking=("dist",)), "fail 1"),
    "one test of two misses it":     (seen(1, table(a="failed: dist/a", b="failed"), lacking=("dist",)), "fail 1"),

    "our heap":                      (seen(3, NO_HEAP, **JVM), "none 3 guardrun"),
    "our heap, and exit 0":          (seen(0, xml=NO_HEAP, **XML, **JVM), "none 65 guardrun"),
    "our heap, under fail-fast":     (seen(143, NO_HEAP, breach=FAIL_FAST, **JVM), "none 1 guardrun"),
    "our heap, and a real failure":  (seen(1, table(a="failed: Java heap space", b="failed"), **JVM), "fail 1"),
    "our heap, and a pass":          (seen(0, GREEN, output="Java heap space", **JVM), "pass 0"),
    "our heap, with --no-report":    (seen(0, NO_HEAP, **JVM, **NO_REPORT), "pass 0"),
    "its own heap":                  (seen(1, NO_HEAP, jvms=(Jvm(1, "java", 128 * MIB, ""),)), "fail 1"),
    "our heap, as the JVM rounds it": (seen(1, NO_HEAP, jvms=(Jvm(1, "java", 768 * MIB + HEAP_ROUNDING, ""),)), "none 1 guardrun"),
    "its own heap, forced":          (seen(1, NO_HEAP, jvms=(Jvm(1, "java", 128 * MIB, ""),), jvm_mode="force"), "none 1 guardrun"),
    "a heap that cannot be read":    (seen(1, NO_HEAP, jvms=(Jvm(1, "java", None, ""),)), "none 1 guardrun"),
    "a heap that was clamped":       (seen(1, NO_HEAP, jvms=(Jvm(1, "java", 2 * GIB, "", 8 * GIB),)), "none 1 guardrun"),
    "a heap that was observed":      (seen(1, NO_HEAP, jvm_mode="observe", **JVM), "fail 1"),
    "heap words, and no JVM":        (seen(1, output="OutOfMemoryError: Java heap space"), "fail 1"),
    "a JVM that died at once":       (seen(1, output="Picked up JAVA_TOOL\nJava heap space"), "none 1 guardrun"),
    "a JVM in the command":          (seen(1, output="Too small maximum heap", command=("java",)), "none 1 guardrun"),
    "one that names its heap":       (seen(1, output="Java heap space", command=("java", "-Xmx8m")), "fail 1"),
    "the Picked up line":            (seen(1, table(a="failed: Picked up JAVA_TOOL")), "none 1 guardrun"),
    "that line, when observed":      (seen(1, table(a="failed: Picked up JAVA_TOOL"), jvm_mode="observe"), "fail 1"),
    "the agent is refused":          (seen(1, output="AllowArchivingWithJavaAgent", jvm_mode="clamp"), "none 1 guardrun"),
    "another's agent is refused":    (seen(1, output="AllowArchivingWithJavaAgent"), "fail 1"),
    "a probe is out of reach":       (seen(1, output="fork/exec /s/probes/ac29bd5069f8/go.sh: denied"), "none 1 guardrun"),
    "that without probes":           (seen(1, output="fork/exec /s/probes/ac29bd5069f8/go.sh", probes=False), "fail 1"),
    "a probe is only named":         (seen(1, output="didn't exit well: `/s/probes/ac29bd5069f8/cargo.sh`"), "fail 1"),

    "damaged events":                (seen(0, GREEN, heard=Heard(problem="torn")), "none 65 bad_evidence"),
    "those under a failure":         (seen(1, RED, heard=Heard(problem="torn")), "fail 1 bad_evidence"),
    "those with --no-report":        (seen(0, GREEN, heard=Heard(problem="torn"), **NO_REPORT), "pass 0"),
    "an unreadable report":          (seen(0, xml=GREEN, problems=("bad",), **XML), "none 65 bad_evidence"),
    "one that a stop has cut":       (seen(143, xml=GREEN, problems=("bad",), breach=TIMEOUT, **XML), "none 124"),
    "one that was only found":       (seen(0, xml=GREEN, problems=("bad",), oddities=ODD), "pass 0"),
    "an odd report":                 (seen(0, xml=GREEN, oddities=ODD, **XML), "none 65 bad_evidence"),
    "a disputed report":             (seen(0, xml=GREEN, disputed=(Path("r"), "1"), **XML), "none 65 bad_evidence"),
    "that beside events":            (seen(0, GREEN, disputed=(Path("r"), "1"), **XML), "pass 0"),
    "that beside a mute runner":     (seen(0, xml=GREEN, heard=Heard(False), disputed=(Path("r"), "1"), **XML), "none 65 bad_evidence"),
    "that in a light run":           (seen(disputed=(Path("r"), "1"), light=True, origin="file", **XML), "none 65 bad_evidence no_tests"),
    "no report":                     (seen(**AUTO), "none 65 bad_evidence no_tests"),
    "only a stale one":              (seen(stale=1, **XML), "none 65 bad_evidence no_tests"),
    "events for auto":               (seen(0, GREEN, **AUTO), "pass 0"),
    "events for a named report":     (seen(0, GREEN, **XML), "none 65 bad_evidence"),
    "one of two is not written":     (seen(0, xml=GREEN, unwritten=("b.xml",), **XML), "none 65 bad_evidence"),
    "that after a failure":          (seen(1, xml=RED, unwritten=("b.xml",), **XML), "fail 1"),
    "a light run without one":       (seen(light=True, origin="file", **XML), "pass 0"),
    "that with the flag":            (seen(light=True, **XML), "none 65 bad_evidence no_tests"),
    "a light run with a red one":    (seen(0, xml=RED, light=True, origin="file", **XML), "fail 1"),
    "a pass whose tests are lost":   (seen(0, GREEN, lost_results="gone"), "none 65 bad_evidence"),
    "such a failure":                (seen(1, RED, lost_results="gone"), "none 1 machine bad_evidence"),

    "all from a cache":              (seen(0, xml=GREEN, replayed=1, is_all_replayed=True, **XML), "none 65 cached"),
    "that without report":           (seen(0, xml=GREEN, replayed=1, is_all_replayed=True), "pass 0"),
    "some from a cache":             (seen(0, xml=GREEN, replayed=1, **XML), "pass 0"),
    "that in a repeat":              (seen(0, xml=GREEN, replayed=1, experiment=Design("repeat"), **XML), "none 65 cached"),
    "a module was passed over":      (seen(0, xml=GREEN, up_to_date=1, has_fewer_tests=True, experiment=Design("repeat"), **XML), "none 65 cached"),
    "another task's old reports":    (seen(0, xml=GREEN, up_to_date=1, experiment=Design("repeat"), **XML), "pass 0"),

    "a test has no result":          (seen(0, table(a="passed", b="planned")), "none 65 unfinished"),
    "that after a real failure":     (seen(1, table(a="failed", b="planned")), "fail 1 unfinished"),
    "that after a stop":             (seen(143, table(b="cut_off"), breach=TIMEOUT), "none 124"),
    "that with --no-report":         (seen(0, table(b="planned"), **NO_REPORT), "pass 0"),
    "a selected test is missing":    (seen(0, GREEN, selection=A_AND_C), "none 65 unfinished"),
    "one is skipped":                (seen(0, table(a="passed", c="skipped"), selection=A_AND_C), "none 65 unfinished"),
    "its class has run":             (seen(0, table(**{"a": "passed", "c.x": "passed"}), selection=A_AND_C), "pass 0"),
    "it need not be there":          (seen(0, SKIPPED, selection=A_AND_C._replace(is_required=False)), "pass 0"),
    "it has another name":           (seen(0, GREEN, selection=Selection((Chosen(name="A", id="a"),), is_required=True)), "pass 0"),
    "all but some are selected":     (seen(0, GREEN, selection=Selection(skip=("c",), is_required=True)), "pass 0"),
    "no test is seen at all":        (seen(selection=A_AND_C, expect_tests=1), "none 65 no_tests"),
    "a stop came before it":         (seen(143, GREEN, selection=A_AND_C, breach=TIMEOUT), "none 124"),
    "it is missing, by exit code":   (seen(0, GREEN, selection=A_AND_C, **NO_REPORT), "pass 0"),
    "a swallowed failure":           (seen(0, RED), "none 65 hidden_failure"),
    "one with --no-report":          (seen(0, RED, **NO_REPORT), "pass 0"),

    "every test is skipped":         (seen(0, SKIPPED), "none 65 no_tests"),
    "that in a found report":        (seen(0, xml=SKIPPED), "none 65 no_tests"),
    "that is allowed":               (seen(0, SKIPPED, expect_tests=0), "pass 0"),
    "skipped, with --no-report":     (seen(0, SKIPPED, expect_tests=2, **NO_REPORT), "pass 0"),
    "skipped before a stop":         (seen(143, SKIPPED, breach=TIMEOUT), "none 124"),
    "an expected failure":           (seen(0, table(a="failed_as_expected")), "pass 0"),
    "a runner with no tests":        (seen(heard=Heard(has_tests=False)), "none 65 no_tests"),
    "one that only lists":           (seen(heard=Heard(False, is_idle=True), expect_tests=3), "pass 0"),
    "one that allows none":          (seen(0, GREEN, heard=Heard(is_idle=True), expect_tests=3), "none 65 no_tests"),
    "as many as expected":           (seen(0, GREEN, expect_tests=2), "pass 0"),
    "fewer than expected":           (seen(0, GREEN, expect_tests=3), "none 65 no_tests"),
    "expected, and none is seen":    (seen(expect_tests=1), "none 65 no_tests"),
    "expected in a light run":       (seen(expect_tests=1, light=True, origin="file"), "pass 0"),
    "the tool is up to date":        (seen(expect_tests=3, up_to_date=1), "pass 0"),
    "that with report":              (seen(0, xml=GREEN, expect_tests=3, up_to_date=1, **XML), "none 65 no_tests"),
    "a part without tests":          (seen(0, SKIPPED, is_part=True), "pass 0"),
    "a build error":                 (seen(1, SKIPPED), "fail 1"),
    "that with report set":          (seen(1, **XML), "none 1 no_tests"),
    "a crash in the first test":     (seen(139, table(a="crashed"), **AUTO), "fail 139 unfinished"),
    "fail-fast at a build error":    (seen(143, table(a="build_failures"), breach=FAIL_FAST, **AUTO), "fail 1"),
    "an unknown option":             (seen(4, output=USAGE), "none 4 no_tests"),
    "a test that prints that":       (seen(1, RED, output=USAGE), "fail 1"),
    "that by exit code alone":       (seen(4, output=USAGE, **NO_REPORT), "fail 4"),

    "a part misses a gate":          (seen(1, GREEN, is_part=True), "none 1 part"),
    "a part has a failure":          (seen(1, RED, is_part=True), "fail 1"),
    "a part has a crash":            (seen(139, table(a="crashed"), is_part=True), "fail 139 unfinished"),
    "a part passes":                 (seen(0, GREEN, is_part=True), "pass 0"),
    "a stop is taken well":          (seen(0, breach=TIMEOUT, **AUTO), "none 124"),
    "a part is stopped":             (seen(143, GREEN, is_part=True, breach=TIMEOUT), "none 124"),
}
# fmt: on


@pytest.mark.parametrize(("observed", "expected"), CASES.values(), ids=CASES)
def test_the_verdict_and_the_doubts(observed, expected):
    ending = judge(observed)

    assert " ".join([ending.verdict, str(int(ending.exit_code)), *kinds(ending)]) == expected
    assert all(doubt.cause and doubt.remedy for doubt in ending.doubts)
    if ending.outcome == "completed" and ending.verdict == "none":
        assert ending.doubts[0].cause in ending.message


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule.__name__)
def test_each_rule_has_a_case(rule):
    assert any(rule(observed) for observed, _ in CASES.values())


def test_a_kind_of_a_later_release_is_taken_for_the_worst():
    kind = DoubtKind.decode("sunspots")

    assert (kind, kind.costs(Verdict.PASS), kind.costs(Verdict.FAIL), kind.belief) == (
        "sunspots",
        True,
        True,
        0,
    )


@pytest.mark.parametrize(
    ("observed", "evidence"),
    [
        (seen(), "exit_code"),
        (seen(0, GREEN), "events"),
        (seen(0, xml=GREEN), "discovered"),
        (seen(0, GREEN, xml=GREEN, **AUTO), "reports"),
        (seen(0, GREEN, **AUTO), "events"),
        (seen(0, GREEN, **NO_REPORT), "exit_code"),
        (seen(heard=Heard(False, is_idle=True), **AUTO), "exit_code"),
        (seen(0, GREEN, heard=Heard(is_idle=True), **AUTO), "events"),
        (seen(heard=Heard(False), **AUTO), "events"),
        (seen(heard=Heard(False)), "exit_code"),
        (seen(0, GREEN, **XML), "reports"),
    ],
)
def test_what_the_verdict_rests_on(observed, evidence):
    assert judge(observed).evidence == evidence


def test_only_the_counts_of_a_round_that_was_stopped_are_partial():
    assert [judge(seen(1, RED, breach=breach)).tests.partial for breach in (None, TIMEOUT)] == [False, True]


@pytest.mark.parametrize(
    ("observed", "words"),
    [
        (seen(1, GREEN), "no test failed"),
        (seen(1, GREEN, output="Cart.java:1: error: no"), "Its build failed: Cart.java:1"),
        (seen(1, output="Cart.java:1: error: no", **XML), "Its build failed: Cart.java:1"),
        (seen(1, command=("pytest",), **AUTO), "--junitxml"),
        (seen(139, table(a="crashed")), "in the middle of a"),
        (seen(stale=3, **XML), "--rerun"),
        (seen(0, xml=GREEN, expect_tests=3, up_to_date=1, **XML), "--rerun"),
        (seen(0, GREEN, source=EDITED), "may_change"),
        (seen(1, NO_HEAP, **JVM), "--jvm-heap"),
        (seen(1, NO_HEAP, jvms=(Jvm(1, "java", 2 * GIB, "", 8 * GIB),)), "--jvm-max-heap"),
    ],
)
def test_the_message_leads_to_the_remedy(observed, words):
    assert words in judge(observed).message


@pytest.mark.parametrize(
    ("observed", "expected"),
    [
        (seen(stale=3, **XML), ["Ignored 3 stale reports that the job did not write."]),
        (seen(1, stale=3, **XML), []),
        (seen(0, xml=GREEN, stale=3, **XML), []),
        (seen(0, xml=GREEN, problems=("bad",), oddities=ODD), ["bad.", "A row is odd. Look."]),
        (seen(0, xml=GREEN, problems=("bad",), oddities=ODD, **XML), ["A row is odd. Look."]),
        (seen(1, xml=RED, trouble=OOM, **XML), ["Tests failed, but also it was killed."]),
        (seen(1, xml=GREEN, trouble=OOM, **XML), []),
        (seen(source=EDITED), ["Tracked files changed during the run."]),
        (seen(source=UNREAD), ["The source could not be checked after the run: git failed."]),
        (seen(0, GREEN, source=EDITED), []),
    ],
)
def test_a_remark_says_what_no_doubt_does(observed, expected):
    assert [*remarks(observed, judge(observed))] == expected


def test_a_way_to_a_report_is_given_only_where_one_is_known_and_none_was_named():
    failures = seen(1, command=("pytest",), **XML), seen(1, **AUTO)

    assert {judge(one).doubts[0].remedy for one in failures} == {"Its log says why"}


def test_a_stopped_round_lacks_no_report_and_an_unreadable_one_is_not_missing():
    assert not any(map(missing_reports, (seen(0, breach=TIMEOUT, **AUTO), seen(problems=("bad",), **XML))))


def test_an_empty_table_counts_as_tests_that_were_seen():
    assert kinds(judge(seen(0, xml=Table()))) == ["no_tests"]


@pytest.mark.parametrize(
    ("output", "complaint"),
    [
        (USAGE, "unrecognized arguments: --no"),
        ("ERROR: file or directory not found: nope", "file or directory not found: nope"),
        ("ImportError while loading conftest '/w/conftest.py'.", None),
        ("usage: shop [-h]\nshop: error: unrecognized arguments: --no\n", None),
        ("error: unexpected argument '--no' found\n\nUsage: cargo test", "unexpected argument '--no' found"),
        ("error: unexpected argument '--no' found\n\nUsage: shop", None),
        (
            "flag provided but not defined: -no\nUsage of /tmp/b1/shop.test:",
            "flag provided but not defined: -no",
        ),
        ("node: bad option: --no", "bad option: --no"),
        ("Unknown command-line option '--no'.", "Unknown command-line option '--no'"),
        ("Unable to parse command line options: Unrecognized option: --no", "Unrecognized option: --no"),
    ],
)
def test_a_tools_complaint_about_its_arguments(output, complaint):
    assert usage_error_in(output) == complaint


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("/w/src/Cart.java:11: error: ';' expected", "Cart.java:11: error: ';' expected"),
        ("[\x1b[1;31mERROR\x1b[m] /w/src/Cart.java:[11,35] ';' expected", "Cart.java:[11,35] ';' expected"),
        ("e: file:///w/Cart.kt:3:5 Unresolved reference 'x'", "Cart.kt:3:5 Unresolved reference 'x'"),
        ("[ERROR] Tests run: 6, Failures: 1", None),
    ],
)
def test_a_compilers_complaint(line, expected):
    assert build_error(f"compiling\n{line}\ndone") == expected
