"""The one meaning of passed, failed, flaky and hung."""

import pytest

from guardrun.results.table import Origin, Result, Status, Table, is_named

ONE_OF_EACH = [Result(status.name, status, extra_attempts=1) for status in Status]
FAILURES = {"preparation_failed", "failed", "errored", "build_failures"}


@pytest.mark.parametrize("is_strict", [False, True])
def test_a_flaky_test_has_passed_or_failed_but_never_both(is_strict):
    table = Table(ONE_OF_EACH, fail_on_flaky=is_strict)
    assert set(table.failed) == FAILURES | ({"flaky"} if is_strict else set())
    assert set(table.passed) == {"passed"} | (set() if is_strict else {"flaky"})
    assert set(table.ran) == {"passed", "flaky", *FAILURES}
    assert (set(table.flaky), set(table.hung), table.failures) == ({"flaky"}, {"hung"}, len(table.failed))


@pytest.mark.parametrize("order", [1, -1])
def test_of_namesakes_the_worst_stands_and_each_is_counted(order):
    table = Table(
        [Result("a", Status.passed), Result("a", Status.failed), Result("a", Status.failed)][::order]
    )
    assert (list(table.passed), list(table.failed), table.failures) == ([], ["a"], 2)
    assert (table.counts.passed, table.counts.failed, table.is_built) == (1, 2, True)


def test_counts():
    counts = Table(ONE_OF_EACH).counts
    assert (counts.ran, counts.skipped, counts.extra_attempts, counts.partial) == (4, 2, len(Status), False)
    assert not Table(ONE_OF_EACH).is_built


@pytest.mark.parametrize(
    "wanted, is_it", [("pays", True), ("Cart#pays", True), ("shop.Cart::pays(int)", True), ("ays", False)]
)
def test_a_test_is_named_by_its_last_parts(wanted, is_it):
    assert is_named("shop.Cart.pays(int)", wanted) == is_it
    assert Result("shop.Cart.pays", Status.passed, origin=Origin("shop.Cart")).method == "pays"
