"""Triage, over made-up suites."""

from collections import Counter

import pytest
from made_up import experiment, heard, play, summary

from guardrun.model import Role
from guardrun.results.table import Result, Status, Table

THOUSAND = [f"t{number}" for number in range(1000)]


def triage(tests, outcome, **options):
    """`outcome(test, ran_before, commit)`, where the base is commit -1 and the edits come after all."""

    def script(step):
        commit = (
            10_000
            if not step.source
            else -1
            if step.role is Role.BASE or step.source.commit == "main"
            else int(step.source.commit)
        )
        if isinstance(code := outcome(None, [], commit), int):
            return code
        return heard(
            step,
            [test for test in tests if outcome(test, [], commit) != "absent"] if step.source else tests,
            lambda test, ran: outcome(test, ran, commit),
        )

    played, conclusion = play(experiment(triage=True, **options), script)
    assert summary(conclusion) == ("fail 1" if len(played) > 1 else "pass 0")
    return len(played), {cause.test: cause for cause in conclusion.findings.triage or ()}


def failing_if(condition):
    return "failed" if condition else "passed"


@pytest.mark.parametrize("place", [0, 1, 499, 998, 999])
def test_one_polluter_among_a_thousand_takes_at_most_twenty_rounds(place):
    rounds, found = triage(
        [*THOUSAND, "v"], lambda test, ran, _: failing_if(test == "v" and f"t{place}" in ran)
    )

    assert (found["v"].kind, found["v"].polluters) == ("order", (f"t{place}",))
    assert rounds <= 1 + 5 + 20


def test_two_polluters_that_are_needed_together_are_both_found():
    _, found = triage(
        [*THOUSAND, "v"], lambda test, ran, _: failing_if(test == "v" and {"t17", "t803"} <= {*ran})
    )

    assert found["v"].polluters == ("t17", "t803")


@pytest.mark.parametrize("bad", [0, 1, 499, 999])
def test_one_bad_commit_among_a_thousand_takes_at_most_twenty_rounds(bad):
    rounds, found = triage(
        "a", lambda test, _, commit: failing_if(commit >= bad), against="main", commits=1000
    )

    assert (found["a"].kind, found["a"].commit, found["a"].candidates) == ("new", str(bad), ())
    assert rounds <= 1 + 5 + 20


@pytest.mark.parametrize(
    ("history", "kind", "commit", "candidates"),
    [
        (["failed", "passed", "passed"], "old", None, ()),
        (["passed", "passed", "passed"], "new", None, ()),
        (["absent", "absent", "failed"], "new", "1", ()),
        (["failed: other", "failed: other", "failed"], "new", "1", ()),
        (["passed", "failed: other", "failed"], "new", "0", ()),
        (["passed", 2, 2, "passed", "failed"], "new", "3", ()),
        (["passed", "passed", 137, 2, "failed", "failed"], "new", None, ("1", "2", "3")),
        ([2, "failed"], "fails", None, ()),
    ],
)
def test_a_round_without_a_verdict_blames_no_commit(history, kind, commit, candidates):
    outcomes = dict(enumerate(history, -1))
    _, found = triage(
        "a", lambda _, __, at: outcomes.get(at, "failed"), against="main", commits=len(history) - 1
    )

    assert (found["a"].kind, found["a"].commit, found["a"].candidates) == (kind, commit, candidates)


def test_each_kind_is_told_from_the_others_in_rounds_that_they_share():
    runs = Counter()

    def outcome(test, ran, _):
        runs[test] += 1
        has_failed = {
            "always": True,
            "flaky": runs[test] % 2,
            "once": runs[test] == 1,
            "victim": "always" in ran,
        }
        return failing_if(has_failed.get(test))

    rounds, found = triage(["fine", "always", "flaky", "once", "victim"], outcome)

    assert {test: cause.kind for test, cause in found.items()} == {
        "always": "fails",
        "flaky": "flaky",
        "once": "unknown",
        "victim": "order",
    }
    assert (found["always"][2:4], found["flaky"].runs, found["victim"].polluters) == ((5, 5), 5, ("always",))
    assert rounds < 1 + 4 * 5 + 5


def test_of_many_that_fail_alike_one_is_examined():
    rounds, found = triage(THOUSAND, lambda *_: "failed: no database")

    assert (rounds, found["t7"].kind, found["t7"].like, found["t0"].like) == (6, "fails", "t0", None)


def test_a_pass_needs_no_triage():
    assert triage("a", lambda *_: "passed") == (1, {})


def test_out_of_time_it_keeps_the_verdict_and_what_it_has_found():
    both, one = (heard(experiment().next_step([]), tests, lambda *_: "failed") for tests in ("ab", "a"))
    conclusion = play(experiment(triage=True, repeat=1), [both, one])[1]

    assert summary(conclusion) == "fail 1"
    assert [cause.kind for cause in conclusion.findings.triage] == ["fails", "unknown"]


@pytest.mark.parametrize(("count", "examined"), [(4, 4), (5, 1)])
def test_it_takes_five_that_fail_alike_for_one_to_stand_for_all(count, examined):
    _, found = triage(THOUSAND[:count], lambda *_: "failed: no database")

    assert sum(cause.like is None for cause in found.values()) == examined


@pytest.mark.parametrize(("count", "kind"), [(5, "order"), (6, "unknown")])
def test_it_gives_up_on_more_than_five_polluters(count, kind):
    tests = THOUSAND[:count]
    _, found = triage([*tests, "v"], lambda test, ran, _: failing_if(test == "v" and {*tests} <= {*ran}))

    assert found["v"].kind == kind


def steps_of(tests, outcome, **options):
    played, conclusion = play(
        experiment(triage=True, **options),
        lambda step: heard(step, tests, lambda test, ran: outcome(test, ran, step)),
    )
    return [one.step for one in played[1:]], conclusion


def test_only_the_tests_before_a_victim_are_suspects():
    steps, _ = steps_of("avz", lambda test, ran, _: failing_if(test == "v" and "a" in ran))

    assert {test.id for step in steps for test in step.selection.only} == {"a", "v"}


def test_a_single_failure_runs_alone_and_only_the_base_is_other_source():
    steps, conclusion = steps_of(
        "a", lambda _, __, step: failing_if(not step.source), against="main", repeat=2
    )

    assert [(step.title, step.selection.is_same_source) for step in steps] == [
        ("Triage, a alone", True),
        ("Triage, a alone", True),
        ("Triage, on the base", False),
    ]
    assert conclusion.findings.comparison.new == ("a",)
    assert "none to examine" not in conclusion.ending.message


def test_a_failure_without_a_failed_test_leaves_nothing_to_examine():
    assert "none to examine" in play(experiment(triage=True), [1])[1].ending.message


@pytest.mark.parametrize(("failed_there", "kind"), [("b", "new"), ("a file", "fails")])
def test_a_test_is_absent_from_the_base_only_if_nothing_there_could_hide_it(failed_there, kind):
    def script(step):
        if not step.source:
            return heard(step, "ab", lambda *_: "failed")
        return Table([Result(f"name of {failed_there}", Status.failed, id=failed_there)], selects=True)

    causes = play(experiment(triage=True, against="main"), script)[1].findings.triage

    assert (causes[0].test, causes[0].kind) == ("a", kind)
