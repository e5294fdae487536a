"""The summary of `run --brief`."""

import random

from guardrun import model
from guardrun.model import Comparison, Failure, HungTest, JobExit, Outcome, Reason, Record, State, Verdict
from guardrun.views.brief import Clues, summary_lines

NOON = "2026-01-01T12:00:00.000Z"
FAILED = Record(
    *(1, "1abc", "shop", None, ("mvn", "test"), "/shop", State.FINISHED, NOON, NOON, NOON),
    ending=model.Ending(Outcome.COMPLETED, Verdict.FAIL, 1, "The job exited with 1.", job=JobExit(1)),
    processes=model.Processes(proven_empty=True),
)


def ended(**fields):
    return FAILED._replace(ending=FAILED.ending._replace(**fields))


def failure(test, message="wrong"):
    return Failure(test, "failed", f"{message} in {test}", where="CartTest.java:7")


def printed(record, output=(), **clues):
    lines = summary_lines(record, Clues(output=tuple(output), **clues))
    return "".join(f"guardrun: {line}\n" for line in lines)


def test_a_long_failure_keeps_its_place():
    text = printed(ended(failures=(failure("adds", "x" * 5000),)))

    assert "adds failed: xxx" in text and "(at CartTest.java:7)" in text
    assert "guardrun show 1abc --test NAME" in text


def test_known_failures_cannot_crowd_out_a_new_one():
    known = [f"old{chr(0x4E00 + number)}" for number in range(45)]
    comparison = Comparison("3fa9c1e", new=("fresh",), also_on_base=tuple(known), base_name="main")
    record = ended(failures=tuple(map(failure, known)))._replace(findings=model.Findings(comparison))
    lines = printed(record, new=(failure("fresh"),), known=record.failures).splitlines()

    assert lines[0].startswith("guardrun: New: fresh failed")
    assert lines[1].startswith("guardrun: Also on main: old")
    assert lines[-3] == "guardrun: … and more: see `guardrun show 1abc`"


def test_the_end_of_the_output_is_marked_and_fills_the_room():
    lines = printed(FAILED, map(str, range(1000))).splitlines()

    assert len(lines) > 50
    assert lines[-4:-2] == ["guardrun: | 998", "guardrun: | 999"]


def test_whatever_a_job_writes_the_summary_fits_and_ends_with_the_remedy_and_the_verdict():
    chance = random.Random(1)

    def text():
        return "".join(chance.choices("aé漢😀\x1b\n\udc80 ", k=chance.choice([1, 30, 900])))

    def some(make):
        return tuple(make() for _ in range(chance.choice([0, 1, 20])))

    for _ in range(60):
        record = ended(
            outcome=Outcome.INTERRUPTED,
            reason=Reason.STALLED,
            verdict=Verdict.NONE,
            evidence=model.Evidence.REPORTS,
            message=f"{text()} Raise stall.",
            failures=some(lambda: failure(text(), text())),
            hung=some(lambda: HungTest(text(), text())),
        )._replace(notes=some(text))
        summary = printed(record, some(text))

        assert len(summary.encode()) <= 2000
        assert "Raise stall.\n" in summary
        assert summary.splitlines()[-1].startswith("guardrun: 1abc verdict=none")
