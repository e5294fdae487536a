"""Repeats, comparisons and proofs, played on made-up rounds."""

import pytest
from made_up import FULL_DISK, HANG, doubt, experiment, kinds, play, summary, table

from guardrun.errors import Refusal
from guardrun.experiments import design_of, needs_snapshot

GREEN, RED = table(a="passed", b="passed"), table(a="failed: wrong", b="passed")


@pytest.mark.parametrize(
    "options, said",
    [
        ({"unfinished": True, "repeat": 2}, "--unfinished does not go with --repeat"),
        ({"expect_fail": "a"}, "--expect-fail needs --prove"),
        ({"fail_first": "main", "against": "main"}, "--against does not go with --fail-first"),
    ],
)
def test_options_that_do_not_go_together(options, said):
    with pytest.raises(Refusal, match=said):
        experiment(**options)


def test_once():
    played, conclusion = play(experiment(), [RED])
    assert (summary(conclusion), played[0].step.number, experiment().rounds) == ("fail 1", None, 1)
    assert not needs_snapshot(design_of(experiment()))


@pytest.mark.parametrize(
    "keep_going, rounds, expected, said",
    [
        (False, [GREEN] * 3, "pass 0", "3 of 3 rounds passed."),
        (False, [GREEN, RED], "fail 1", "Round 2 of 3 did not pass"),
        (False, [GREEN, GREEN, HANG], "none 124", "Round 3: Stopped"),
        (False, [GREEN], "none 75", "Stopped: the disk is full"),
        (True, [HANG, RED, GREEN], "fail 1", "1 of 3 rounds passed. Round 2"),
        (True, [GREEN, GREEN, HANG], "none 124", "2 of 3 rounds passed. Round 3"),
        (True, [RED, FULL_DISK], "none 75", "Round 2: Stopped"),
        (True, [RED, GREEN, FULL_DISK], "none 75", "1 of 3 rounds passed. Round 3"),
    ],
)
def test_repeat(keep_going, rounds, expected, said):
    repeat = experiment(repeat=3, keep_going=keep_going)
    played, conclusion = play(repeat, rounds)
    assert summary(conclusion) == expected and conclusion.ending.message.startswith(said)
    assert [one.step.number for one in played] == [1, 2, 3][: len(rounds)]
    assert not needs_snapshot(design_of(repeat))


@pytest.mark.parametrize(
    "rounds, expected, said",
    [
        ([GREEN], "pass 0", "exited with 0"),
        ([HANG], "none 124", "it hung"),
        ([RED, GREEN], "fail 1", "1 failure is new: a; none also fails on main (bbbbbbb)."),
        ([RED, RED], "fail 1", "No failure is new; 1 also fails on main"),
        (
            [RED, table(b="failed")],
            "fail 1",
            "(it did not run on main); none also fails on main (bbbbbbb); 1 that failed",
        ),
        ([RED, HANG], "fail 1", "which gave no verdict. Stopped: it hung"),
        ([RED], "fail 1", "The base was not run to the end"),
        ([RED, table(imports="errored")], "fail 1", "did not build"),
        ([RED, table(b="passed", lib="build_failures")], "fail 1", "did not build"),
        ([1, 0], "fail 1", "The job passes on main"),
        ([1, 1], "fail 1", "The job also fails on main"),
        ([(GREEN, 1), GREEN], "fail 1", "No report names a failed test"),
    ],
)
def test_against(rounds, expected, said):
    played, conclusion = play(experiment(against="main"), rounds)
    assert summary(conclusion) == expected and said in conclusion.ending.message
    assert [(one.step.role, one.step.workspace_kind, one.step.source.commit) for one in played[1:]] in (
        [],
        [("base", "-base", "main")],
    )


def test_against_with_repeat_counts_every_round_that_has_a_verdict():
    against = experiment(against="main", repeat=3)
    played, conclusion = play(against, [RED, GREEN, RED, HANG, RED, GREEN])
    assert conclusion.findings.comparison.rates == (("a", 2, 3, 1, 2),)
    assert [one.step.number for one in played] == [1, 2, 3] * 2
    assert len(play(against, [RED, RED, RED, 127])[0]) == 4
    assert summary(play(against, [RED])[1]) == "none 75"
    assert needs_snapshot(design_of(against))


def test_a_comparison_sorts_every_test():
    mine = table(new="failed", old="failed", fixed="passed", added="failed", fine="passed")
    base = table(new="passed", old="failed", fixed="failed", gone="failed", fine="passed")
    found = play(experiment(against="main"), [mine, base])[1].findings.comparison
    assert (found.new, found.also_on_base, found.fixed) == (("added", "new"), ("old",), ("fixed",))
    assert (found.not_run, found.not_on_base, found.rates) == (("gone",), ("added",), ())


@pytest.mark.parametrize(("kind", "expected"), [("source_changed", "none 1"), ("machine", "fail 1")])
def test_only_a_doubt_about_the_source_costs_the_failure_of_another_round(kind, expected):
    rounds = [RED, (RED, doubt(kind))]

    assert summary(play(experiment(repeat=2, keep_going=True), rounds)[1]) == expected


@pytest.mark.parametrize("kind", ["bad_evidence", "guardrun", "other_checkout"])
def test_a_doubt_about_the_base_costs_the_comparison_and_not_the_verdict(kind):
    conclusion = play(experiment(against="main"), [RED, (RED, doubt(kind))])[1]

    assert (summary(conclusion), kinds(conclusion.ending), conclusion.findings.comparison) == (
        "fail 1",
        [],
        None,
    )


def test_a_failure_whose_results_are_in_doubt_is_neither_compared_nor_examined():
    failure = RED, doubt("bad_evidence")

    assert play(experiment(against="main"), [failure, GREEN])[1].findings.comparison is None
    assert play(experiment(triage=True), [failure])[1].findings.triage == ()
