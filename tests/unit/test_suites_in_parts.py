"""A suite in parts comes to what one whole run does, and never to more."""

import random
from collections import Counter
from itertools import takewhile

import pytest
from made_up import FULL_DISK, HANG, doubt, experiment, heard, kinds, play, round_of, summary, table

from guardrun.experiments.steps import Played, Step
from guardrun.model import Role, Round, Verdict
from guardrun.results.parts import ending_of_whole, shard_selections, shares, whole
from guardrun.results.table import Origin, Result, Status, Table, counts_of
from guardrun.tools.selection import Selection, within


def random_suite(chance):
    """Each test's id, file and status when it runs in its place. Some are numbered cases."""
    kinds = chance.choice([["passed"], ["passed"] * 9 + ["failed", "skipped", "flaky", "hung"]])
    files = {f"f{file}": chance.randint(1, 5) for file in range(chance.randint(1, 6))}
    names = (
        f"{file} t{number}{'[0]' * (number % 2)}" for file, count in files.items() for number in range(count)
    )
    return {name: chance.choice(kinds) for name in names} | {"z t": "passed"}


def run_suite(suite, selection, *, has_plan, stop_after=None):
    """A test passes only after all the earlier ones of its file that pass."""
    selection = selection or Selection()
    only = selection.only and {*(test.id for test in selection.only), *selection.only_units}
    is_due, results, ran = selection.test_for_ids(), [], []
    for test in suite:
        file, is_over = test.split()[0], len(ran) == stop_after or any(suite[one] == "hung" for one in ran)
        is_wanted = (only is None or {test, file} & only) and {test, file}.isdisjoint(
            (*selection.skip, *selection.skip_units)
        )
        before = takewhile(lambda one, test=test: one != test, (one for one in suite if one.startswith(file)))
        status = suite[test] if all(one in ran for one in before if suite[one] == "passed") else "errored"
        if is_wanted and not is_over:
            ran.append(test)
        elif has_plan:
            status = "planned" if is_due(test, file) else "left_out"
        else:
            continue
        results.append(Result(test, Status[status], origin=Origin(fixture=file), id=test))
    has_new_tests = any(one.status is Status.left_out and one.unit in selection.only_units for one in results)
    return Table(results, selects=True, has_more=has_new_tests or not has_plan)


def in_parts(suite, chance, selection, has_plan):
    """Stopped at random points, and continued while it can be. Returns the last ending, and the table."""
    earlier, stops = None, [chance.randrange(len(suite)) for _ in range(chance.randint(0, 3))]
    while True:
        parts = experiment(unfinished=bool(earlier), keep_going=True, shard=selection)
        played = [earlier] if earlier else []
        while step := parts.next_step(played):
            stop_after = stops.pop() if stops else None
            tests = run_suite(
                suite, within(selection, step.selection), has_plan=has_plan, stop_after=stop_after
            )
            breach = HANG if tests.hung else None if stop_after is None else FULL_DISK
            played.append(
                round_of(
                    step._replace(selection=within(selection, step.selection)),
                    len(played) + 1,
                    (tests, breach),
                )
            )
        ending, so_far = parts.conclude(played, None).ending, whole([one.table for one in played])
        if breach is not FULL_DISK or not so_far.results or not (so_far.outstanding or so_far.has_more):
            return ending, so_far
        earlier = Played(Step(Role.EARLIER), Round(ending, 1), lambda so_far=so_far: so_far)


def test_cut_and_sharded_at_random_a_suite_has_the_whole_ones_verdict_and_counts_or_no_verdict():
    verdicts = Counter()
    for seed in range(400):
        suite, has_plan = random_suite(chance := random.Random(seed)), chance.random() < 0.5
        known = run_suite(dict.fromkeys(suite, "passed"), None, has_plan=True)
        known = known.with_results(test for test in known.results if chance.random() < 0.8)
        shards = [
            in_parts(suite, chance, one, has_plan) for one in shard_selections(known, chance.randint(1, 4))
        ]
        endings, tables = zip(*shards, strict=True)
        ending, statuses = ending_of_whole(whole(tables), endings, (), 1), Counter(suite.values())
        verdicts[ending.verdict] += 1

        assert not ending.tests.errored, seed
        if ending.verdict is not Verdict.NONE:
            assert ending.verdict == (
                "fail" if statuses["failed"] else "hung" if statuses["hung"] else "pass"
            ), seed
            if not statuses["hung"]:
                assert ending.tests._replace(partial=False) == counts_of(
                    {Status[name]: n for name, n in statuses.items()}, 0
                ), seed
        lost = round_of(Step(), 1, FULL_DISK).ending
        assert ending_of_whole(whole(tables[1:]), [lost, *endings[1:]], (), 1).verdict is Verdict.NONE
    assert min(verdicts["pass"], verdicts["fail"]) > 20


def keep_going(**suite):
    def script(step):
        tests = heard(step, suite, lambda test, _: suite[test])
        return (tests, HANG) if tests.hung else (tests, 134) if tests.crashed else tests

    return play(experiment(keep_going=True), script)


@pytest.mark.parametrize(
    ("suite", "parts", "expected"),
    [
        ({"a": "passed"}, 1, "pass 0"),
        ({"a": "failed", "b": "passed"}, 1, "fail 1"),
        ({"a": "hung", "b": "passed"}, 2, "none 124"),
        ({"a": "hung", "b": "crashed", "c": "passed"}, 3, "fail 134"),
        ({"a": "failed", "b": "hung"}, 2, "fail 1"),
    ],
)
def test_going_on_after_a_hang_or_a_crash(suite, parts, expected):
    played, conclusion = keep_going(**suite)

    assert (len(played), summary(conclusion)) == (parts, expected)
    assert [one.test for one in conclusion.ending.hung] == [
        test for test in suite if suite[test] == "hung"
    ] * (parts > 1)


def test_going_on_ends_when_a_part_makes_no_progress_or_cannot_select():
    deaf = heard(Step(), "ab", lambda *_: "hung"), HANG
    assert len(play(experiment(keep_going=True), lambda _: deaf)[0]) == 2
    assert len(play(experiment(keep_going=True), lambda _: (table(a="hung"), HANG))[0]) == 1
    cut = heard(Step(), "ab", lambda *_: "cut_off"), FULL_DISK
    assert len(play(experiment(keep_going=True), lambda _: cut)[0]) == 1


def test_a_stop_between_two_parts_keeps_the_counts():
    first = heard(Step(), "abc", lambda test, _: {"a": "passed"}.get(test, "hung")), HANG
    ending = play(experiment(keep_going=True), [first])[1].ending

    assert (ending.verdict, ending.reason, ending.tests.passed, ending.tests.unfinished) == (
        "none",
        "disk_floor",
        1,
        2,
    )


@pytest.mark.parametrize(
    ("tests", "expected", "verdict"),
    [
        ({"a": "passed"}, 1, "pass"),
        ({"a": "passed"}, 2, "none"),
        ({"a": "passed", "b": "planned"}, 1, "none"),
        ({"a": "passed", "b": "crashed"}, 1, "none"),
    ],
)
def test_parts_that_passed_are_no_pass_unless_the_whole_has(tests, expected, verdict):
    assert ending_of_whole(table(**tests), [round_of(Step(), 1, 0).ending], (), expected).verdict == verdict


def test_a_doubt_about_one_shard_outweighs_the_failure_of_another():
    endings = [round_of(Step(), 1, code).ending for code in (1, 137, 0)]

    assert ending_of_whole(table(a="failed"), endings, (), 1).verdict == "none"


def test_shares_are_balanced_and_keep_a_fixture_together():
    def test(name, seconds, *origin):
        return Result(name, Status.passed, origin=Origin(*origin), seconds=seconds, id=name)

    tests = [
        test("A.a", 2, "A"),
        test("A.b", 3, "A"),
        test("c", 3, "B", "", "", ""),
        test("d", 1, "B", "", "", ""),
    ]
    tests += [test("E/x", 0.5, "B", "", "", "E"), test("E", 0.5, "B", "", "", "E")]

    assert [[one.name for one in share] for share in shares(Table(tests), 3)] == [
        ["A.a", "A.b"],
        ["c"],
        ["d", "E"],
    ]
    assert len(shares(Table(tests), 9)) == 4


def test_tests_that_share_a_name_stay_apart_by_their_ids_or_else_by_their_order():
    heard_parts = [Table([Result("same", Status.passed, id=one)]) for one in "ab"]
    reported = Table(
        [Result("same", Status.passed), Result("same", Status.failed), Result("c", Status.passed)]
    )

    assert whole(heard_parts).counts.passed == 2
    assert [test.status.name for test in whole([reported, reported]).results] == [
        "passed",
        "failed",
        "passed",
    ]


def test_against_compares_the_parts_of_each_side_as_one_round():
    def script(step):
        outcomes = {"a": "failed", "h": "hung", "z": "passed" if step.source else "failed"}
        table = heard(step, "ahz", lambda test, _: outcomes[test])
        return (table, HANG) if table.hung else table

    played, conclusion = play(experiment(against="main", keep_going=True), script)
    comparison = conclusion.findings.comparison

    assert (len(played), comparison.new, comparison.also_on_base) == (4, ("z",), ("a",))


def whole_of(tests, last, earlier=()):
    def endings(parts):
        return [round_of(Step(), 1, one).ending for one in parts]

    ending = ending_of_whole(tests, endings(last), endings(earlier), 1)
    return ending.verdict, ending.exit_code, kinds(ending)


GOOD, BAD = table(a="passed"), table(a="failed")


@pytest.mark.parametrize(
    ("tests", "last", "earlier", "expected"),
    [
        (GOOD, [GOOD], [(FULL_DISK, doubt("other_checkout"))], ("none", 65, ["other_checkout"])),
        (GOOD, [GOOD], [(FULL_DISK, doubt("bad_evidence"))], ("none", 65, ["bad_evidence"])),
        (GOOD, [GOOD], [doubt("unfinished"), doubt("no_tests")], ("pass", 0, [])),
        (BAD, [BAD], [137], ("fail", 1, [])),
        (BAD, [GOOD], [(BAD, FULL_DISK)], ("fail", 1, [])),
        (BAD, [GOOD], [(BAD, FULL_DISK, doubt("guardrun"))], ("none", 65, ["guardrun"])),
        (BAD, [GOOD], [(BAD, 0)], ("none", 65, ["hidden_failure"])),
        (BAD, [(GOOD, doubt("bad_evidence")), BAD], [], ("fail", 1, ["bad_evidence"])),
        (BAD, [(GOOD, doubt("source_changed")), BAD], [], ("none", 65, ["source_changed"])),
        (BAD, [(GOOD, 1, doubt("part")), BAD], [], ("fail", 1, [])),
        (BAD, [(GOOD, 1, doubt("part"))], [(BAD, FULL_DISK)], ("fail", 1, [])),
        (GOOD, [(GOOD, 1, doubt("part")), GOOD], [], ("none", 1, ["part"])),
        (GOOD, [(GOOD, doubt("unfinished")), GOOD], [], ("none", 65, ["unfinished"])),
        (GOOD, [(GOOD, doubt("cached")), FULL_DISK], [], ("none", 75, ["cached"])),
        (table(a="skipped"), [0], [], ("none", 65, ["no_tests"])),
    ],
)
def test_a_suite_has_the_doubts_of_its_parts_but_for_those_that_a_later_part_settles(
    tests, last, earlier, expected
):
    assert whole_of(tests, last, earlier) == expected


@pytest.mark.parametrize(("last", "is_partial"), [(GOOD, False), ((GOOD, doubt("bad_evidence")), True)])
def test_the_counts_of_a_suite_are_partial_if_a_part_has_lost_results(last, is_partial):
    first, second = (round_of(Step(), 1, one).ending for one in ((BAD, HANG), last))

    ending = ending_of_whole(BAD, [second], [first], 1)

    assert (ending.verdict, ending.tests.partial) == ("fail", is_partial)


def test_a_later_part_that_fails_with_no_failed_test_is_no_failure_of_the_suite():
    def script(step):
        tests = heard(step, "ab", lambda test, _: "hung" if test == "a" else "passed")
        return (tests, HANG) if tests.hung else (tests, 2)

    ending = play(experiment(keep_going=True), script)[1].ending

    assert (ending.verdict, ending.exit_code, kinds(ending)) == ("none", 2, ["part"])
