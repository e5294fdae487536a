"""From a round's exit, reports and circumstances to its verdict and the remarks on it."""

import signal

import pytest
from shelf import request_for

from guardrun.config.settings import Settings
from guardrun.config.units import GIB, MIB
from guardrun.model import Breach, JobExit, Jvm, MachineTrouble, Reason
from guardrun.results.dialects.build_output import build_error
from guardrun.results.dialects.rows import Doubt
from guardrun.results.own_doing import OwnDoing, own_doing
from guardrun.results.reading import Findings, Heard
from guardrun.results.table import Result, Status, Table
from guardrun.results.verdict import Circumstances, judge_round, report_remarks


def findings_of(*statuses):
    return Findings(Table(Result(str(number), status) for number, status in enumerate(statuses)))


NOTHING, GREEN, RED = (
    Findings(),
    findings_of(Status.passed, Status.passed),
    findings_of(Status.passed, Status.failed),
)
OOM, FULL = MachineTrouble("it was killed", "", False), MachineTrouble("/tmp was full", "Free it", True)


def judge(job, findings, report=("*.xml",), **circumstances):
    job = JobExit(signal=job) if isinstance(job, signal.Signals) else JobExit(job)
    return judge_round(job, None, findings, Settings(report=report), Circumstances(**circumstances))


def remarks_on(job, findings, report=("*.xml",)):
    return [*report_remarks(judge(job, findings, report), findings, Circumstances(), Settings(report=report))]


@pytest.mark.parametrize("job", [signal.SIGTERM, signal.SIGHUP, 143, 129, 126, 127])
def test_these_exits_are_no_verdict_unless_the_reports_show_a_failure(job):
    endings = [judge(job, NOTHING, report=()), judge(job, GREEN), judge(job, RED, report=()), judge(job, RED)]

    assert [ending.verdict for ending in endings] == ["none", "none", "none", "fail"]
    assert {ending.exit_code for ending in endings} == {endings[0].job.status}


@pytest.mark.parametrize("job", [1, 2, 130, signal.SIGSEGV])
def test_any_other_exit_is_a_failure(job):
    assert judge(job, NOTHING, report=()).verdict == "fail"


@pytest.mark.parametrize(
    ("trouble", "findings", "verdict"), [(OOM, GREEN, "none"), (OOM, RED, "fail"), (FULL, RED, "none")]
)
def test_the_machines_trouble(trouble, findings, verdict):
    ending = judge(1, findings, trouble=trouble)

    assert (ending.verdict, ending.exit_code) == (verdict, 1)
    assert (trouble.cause in ending.message) == (verdict == "none")


@pytest.mark.parametrize(
    "findings", [GREEN._replace(problems=("bad",)), GREEN._replace(doubts=(Doubt("odd", "Look"),))]
)
def test_discovered_reports_are_remarked_on_and_do_not_judge(findings):
    ending = judge(0, findings, report=())

    assert (ending.verdict, ending.exit_code, ending.evidence) == ("pass", 0, "discovered")
    assert len(remarks_on(0, findings, report=())) == 1
    assert judge(0, findings).verdict != "pass"


def test_only_finding_no_report_is_excused_in_a_light_run():
    assert judge(0, NOTHING, may_lack_reports=True).evidence == "exit_code"
    assert judge(0, RED, may_lack_reports=True).verdict == "fail"
    assert judge(0, Findings(problems=("bad",)), may_lack_reports=True).verdict == "none"


def test_a_job_that_fails_with_no_failed_test_is_told_so():
    assert "no test failed" in judge(1, GREEN).message
    assert "no test failed" not in judge(1, RED).message


def test_stale_reports_are_mentioned_only_where_they_explain_the_verdict():
    stale = Findings(stale=3)

    assert remarks_on(0, stale) == ["Ignored 3 stale reports that the job did not write."]
    assert "--rerun" in judge(0, stale).message
    assert remarks_on(1, stale) == remarks_on(0, GREEN._replace(stale=3)) == []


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


@pytest.mark.parametrize(
    ("mode", "jvms", "flags"),
    [
        ("default", [], ["--jvm-heap"]),
        ("default", [Jvm(1, "java", 768 * MIB, "hsperfdata")], ["--jvm-heap"]),
        ("default", [Jvm(1, "java", 128 * MIB, "hsperfdata")], []),
        ("clamp", [Jvm(1, "java", 2 * GIB, "hsperfdata", asked=8 * GIB)], ["--jvm-max-heap"]),
        ("observe", [], []),
    ],
)
def test_only_a_heap_that_guardrun_set_is_blamed(mode, jvms, flags):
    settings = Settings(jvm_mode=mode, jvm_heap=768 * MIB, jvm_max_heap=2 * GIB)
    record = request_for().first_record("id")._replace(jvms=jvms)
    doing = own_doing("Java heap space", None, record, settings)
    assert [word for word in (doing.remedy if doing else "").split() if word.startswith("--")] == flags
    assert own_doing("another error", None, record, settings) is None


@pytest.mark.parametrize(
    ("output", "is_ours"),
    [
        ("  resource: '/state/probes/ac29bd5069f8/node.cjs'", True),
        ("fork/exec /state/probes/ac29bd5069f8/go.sh: permission denied", True),
        ("could not execute process `/state/probes/ac29bd5069f8/cargo.sh deps/shop` (never executed)", True),
        ("process didn't exit successfully: `/state/probes/ac29bd5069f8/cargo.sh deps/shop`", False),
        ("Cannot find module './cart'", False),
    ],
)
def test_a_probe_is_blamed_only_if_it_could_not_be_loaded(output, is_ours):
    record = request_for().first_record("id")

    assert bool(own_doing(output, None, record, Settings(jvm_mode="observe"))) == is_ours


HEAP = OwnDoing("the heap ran out", "Raise it")


@pytest.mark.parametrize(
    ("findings", "expected", "anew", "said"),
    [
        (GREEN, 2, False, "pass"),
        (GREEN, 3, False, "2 tests ran, and 3 were expected"),
        (GREEN._replace(replayed=1), 1, False, "pass"),
        (GREEN._replace(replayed=1), 1, True, "did not run the tests of 1 report again"),
        (GREEN._replace(replayed=1, is_all_replayed=True), 1, False, "did not run the tests"),
        (GREEN._replace(heard=Heard(has_tests=True)), 1, False, "wrote no report that matches"),
    ],
)
def test_what_named_reports_must_show_for_a_pass(findings, expected, anew, said):
    settings = Settings(report=("*.xml",), expect_tests=expected)
    ending = judge_round(JobExit(0), None, findings, settings, Circumstances(must_run_anew=anew))

    assert (ending.verdict == "pass") == (said == "pass")
    assert said in f"{ending.verdict} {ending.message}"


@pytest.mark.parametrize(("job", "exit_code"), [(0, 65), (3, 3)])
def test_a_failure_of_guardruns_own_doing_keeps_the_jobs_code(job, exit_code):
    ending = judge(job, RED, own_doing=HEAP)

    assert (ending.verdict, ending.exit_code) == ("none", exit_code)


@pytest.mark.parametrize(("doing", "verdict"), [(None, "fail"), (HEAP, "none")])
def test_a_stop_at_the_first_failure_has_a_verdict_unless_that_was_guardruns_doing(doing, verdict):
    breach = Breach(Reason.FIRST_FAILURE, "a test failed", exit_code=1)

    assert (
        judge_round(JobExit(143), breach, RED, Settings(), Circumstances(own_doing=doing)).verdict == verdict
    )


def test_only_a_job_that_wrote_no_report_and_did_build_is_told_how_to_get_one():
    def is_told(findings, **more):
        return "Pass --xml" in judge(1, findings, report_advice="Pass --xml.", **more).message

    assert is_told(NOTHING)
    assert not is_told(NOTHING, build_error="no such class")
    assert not is_told(findings_of(Status.skipped))


def test_the_machines_trouble_is_remarked_on_beside_a_failure_only():
    def remarks(ending):
        return [*report_remarks(ending, RED, Circumstances(trouble=OOM), Settings())]

    assert remarks(judge(1, RED, trouble=OOM)) == ["Tests failed, but also it was killed."]
    assert remarks(judge(1, GREEN, trouble=OOM)) == []


def test_a_pass_on_discovered_reports_in_which_no_test_ran_is_remarked_on():
    [remark] = remarks_on(0, findings_of(Status.skipped), report=())

    assert "no test that ran" in remark
