"""Each kind of doubt, against each reader of earlier runs."""

# ruff: noqa: E501 (the table has a column for each reader)

import pytest
from made_up import doubt, table
from shelf import PASS

from guardrun.api.context import Context
from guardrun.api.continuing import building_on, full_runs
from guardrun.api.requests import Draft, Plan
from guardrun.api.reuse import reusable_run
from guardrun.api.tests import compare_runs
from guardrun.errors import Refusal
from guardrun.model import DoubtKind, HungTest, Outcome, Role, Round, Source, Verdict
from guardrun.results.believed import believed_rounds, is_in_parts
from guardrun.results.flaky import find_flaky
from guardrun.results.history import histories, known_failures
from guardrun.results.judge import weigh, with_tests
from guardrun.results.parts import are_results_sound, ending_of_whole
from guardrun.results.table_files import save_table
from guardrun.store.snapshots import Frozen, Snapshot

# fmt: off
READERS =              ("passes", "failures", "hangs", "flaky", "known", "compare", "reuse", "shards", "unfinished")
BELIEVED = {  # by each reader, of a run that has failed with such a doubt
    "source_changed":  (0,        0,          0,       0,       0,       0,         0,       0,        0),
    "source_unknown":  (0,        0,          0,       0,       0,       0,         0,       0,        0),
    "other_checkout":  (0,        0,          0,       0,       0,       0,         0,       0,        0),
    "missing_input":   (1,        0,          0,       0,       0,       0,         0,       0,        0),
    "no_tests":        (1,        1,          1,       1,       1,       0,         0,       0,        1),
    "unfinished":      (1,        1,          1,       1,       1,       1,         1,       1,        1),
    "hidden_failure":  (1,        1,          1,       1,       1,       1,         1,       1,        1),
    "bad_evidence":    (0,        0,          0,       0,       0,       0,         0,       0,        0),
    "cached":          (0,        0,          0,       0,       0,       0,         0,       0,        0),
    "guardrun":        (1,        0,          0,       0,       0,       0,         0,       0,        0),
    "machine":         (1,        0,          0,       0,       0,       0,         0,       0,        0),
    "part":            (1,        1,          1,       1,       1,       0,         0,       0,        1),
    "not_proved":      (1,        1,          1,       1,       1,       1,         1,       1,        1),
    "earlier release": (1,        1,          1,       1,       1,       1,         1,       1,        1),
}
# fmt: on
SNAPSHOT = Snapshot("shop", Source("head", False, "files", untracked="", snapshot=True), Frozen("commit"))
RED = table(good="passed", bad="failed")
RED = RED.with_results(test._replace(id=test.name) for test in RED.results)


def store_run(shelf, tests, change=lambda ending: ending):
    claimed = shelf.accept(snapshot=SNAPSHOT, reuse=True)
    save_table(claimed.run, 1, tests)
    ending = PASS._replace(verdict=Verdict.FAIL, exit_code=1) if tests.failures else PASS
    return shelf.finish(claimed, change(with_tests(ending, tests)))


def is_accepted(ask):
    try:
        return bool(ask())
    except Refusal:
        return False


@pytest.mark.parametrize("kind", [*DoubtKind, "earlier release"])
def test_each_reader_believes_what_the_doubt_leaves(shelf, tmp_path, kind):
    def doubted(ending):
        ending = ending._replace(hung=(HungTest("slow"),))
        return weigh(ending, [doubt(kind)]) if kind in [*DoubtKind] else ending._replace(doubts=None)

    store = shelf.store
    context = Context(tmp_path, {"HOME": str(tmp_path)}, {"state_dir": store.path}, remark=print)
    earlier = store_run(shelf, RED, doubted)
    history = {test.test: test for test in histories(store, [earlier.record])}
    found = {
        "passes": "good" in history,
        "failures": "bad" in history,
        "hangs": "slow" in history,
        "reuse": reusable_run(store, Plan(earlier.asked, None, {})),
        "shards": [*full_runs(context, earlier.asked)],
        "unfinished": is_accepted(lambda: building_on(context, earlier.run, Draft(["job"]))),
    }
    red, green = store_run(shelf, RED).record, store_run(shelf, table(bad="passed")).record
    found["known"] = known_failures(store, [red])[red.id]["bad"]
    found["flaky"] = find_flaky(store, [earlier.record, green])
    found["compare"] = is_accepted(lambda: compare_runs(context, earlier.run.id, red.id))

    assert {reader: bool(found[reader]) for reader in READERS} == dict(
        zip(READERS, BELIEVED[kind], strict=True)
    )


def test_a_part_that_was_killed_can_be_continued_if_none_of_its_tests_has_failed(shelf, tmp_path):
    context = Context(tmp_path, {"HOME": str(tmp_path)}, {"state_dir": shelf.store.path}, remark=print)
    killed = store_run(
        shelf, table(good="passed"), lambda ending: ending._replace(doubts=(doubt("machine"),))
    )

    assert building_on(context, killed.run, Draft(["job"])).snapshot == SNAPSHOT


def test_a_stopped_round_is_believed_only_if_it_knows_that_it_is_unfinished(shelf):
    def is_believed(tests):
        run = store_run(
            shelf, tests, lambda one: one._replace(outcome=Outcome.INTERRUPTED, verdict=Verdict.NONE)
        )
        return bool(believed_rounds(run.record))

    assert [is_believed(table(a="passed", b=status)) for status in ("cut_off", "passed")] == [True, False]


def test_each_round_of_a_run_counts_and_an_earlier_one_makes_it_a_suite_in_parts(shelf):
    record = store_run(shelf, RED).record
    repeated = record._replace(rounds=(Round(record.ending, 1), Round(record.ending, 2)))
    continued = record._replace(rounds=(Round(record.ending, 1, Role.EARLIER), Round(record.ending, 2)))

    assert [len(believed_rounds(one)) for one in (record, repeated, continued)] == [1, 2, 1]
    assert [is_in_parts(one) for one in (record, repeated, continued)] == [False, False, True]


def test_parts_of_an_earlier_release_have_no_doubts_and_those_without_a_verdict_speak_for_the_whole():
    old = PASS._replace(doubts=None)
    unjudged = old._replace(verdict=Verdict.NONE, exit_code=65)

    assert ending_of_whole(table(a="passed"), [old], [old], 1).verdict == "pass"
    assert ending_of_whole(RED, [unjudged], [], 1).verdict == "none"


def test_a_part_whose_results_are_not_believed_cannot_be_built_on_though_nothing_failed():
    parts = (weigh(PASS, [doubt(kind)]) for kind in (DoubtKind.SOURCE_CHANGED, DoubtKind.UNFINISHED))

    assert [*map(are_results_sound, parts)] == [False, True]
