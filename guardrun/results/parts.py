"""One suite in several parts: how their tables merge, what is left to run, and the verdict of the whole."""

from collections import Counter
from collections.abc import Sequence
from heapq import heapify, heapreplace

from guardrun.model import Exit, HungTest, Outcome, Part, Role, Round, Verdict
from guardrun.results.dialects.traces import most_telling
from guardrun.results.reading import LISTED_FAILURES
from guardrun.results.table import Result, Status, Table
from guardrun.results.verdict import MOST_CUT_OFF
from guardrun.tools.selection import Selection
from guardrun.words import counted, listed

OF_THE_SUITE = (Role.EARLIER, Role.OWN)
SHORTEST_TEST = 0.001  # seconds, so that tests without a duration are spread too


def with_part(table: Table, number: int, run: str = "") -> Table:
    """With the part that each test ran in, where an earlier label does not say so."""
    labels = {
        origin: origin._replace(run=origin.run or run, round=origin.round or number)
        for origin in {test.origin for test in table.results}
    }
    return table.with_results(test._replace(origin=labels[test.origin]) for test in table.results)


def whole(tables: Sequence[Table]) -> Table:
    """Each test once. A result stands before the lack of one, and of two the worse."""
    found: dict[tuple[str, int], Result] = {}
    for table in tables:
        namesakes: Counter[str] = Counter()
        for test in table.results:
            key = test.id or test.name, namesakes[test.id or test.name]
            namesakes[key[0]] += 1
            if key not in found or found[key].status < test.status:
                found.pop(key, None)  # so that the order stays that in which they ran
                found[key] = test
    heard = [table for table in tables if table.results]
    fail_on_flaky, selects = any(one.fail_on_flaky for one in heard), all(one.selects for one in heard)
    return Table(found.values(), fail_on_flaky=fail_on_flaky, selects=selects)


def the_rest(table: Table) -> Selection:
    """It leaves out what has had its chance, and so takes the tests that are not known yet too."""
    return Selection(skip=tuple(test.id for test in table.results if test.status > Status.cut_off))


def parts_of(table: Table) -> tuple[Part, ...]:
    shares: dict[tuple[str, int], list[Result]] = {}
    for test in table.results:
        if test.status > Status.cut_off:
            shares.setdefault((test.origin.run, test.origin.round), []).append(test)
    return tuple(Part(run or None, number, Table(tests).counts) for (run, number), tests in shares.items())


def ending_of_whole(table: Table, endings: Sequence[Round], expect_tests: int) -> Round:
    """`endings` are those of the parts that nothing has finished since. The counts are the table's."""
    ending = next((one for one in endings if one.was_stopped), None) or _judged(table, endings, expect_tests)
    places = {one.test: one.where for part in endings for one in part.hung}
    hung = [HungTest(test.name, places.get(test.name)) for test in table.by_id.hung.values()]
    return ending._replace(
        tests=table.counts._replace(partial=ending.was_stopped),
        failures=most_telling(table.results, LISTED_FAILURES),
        hung=tuple(dict.fromkeys((*hung, *ending.hung)))[:MOST_CUT_OFF],
        cut_off=tuple(table.cut_off[:MOST_CUT_OFF]),
    )


def _judged(table: Table, endings: Sequence[Round], expect_tests: int) -> Round:
    last, tests = endings[-1], table.counts
    if bad := [one for one in endings if one.verdict is not Verdict.PASS]:
        return min(bad, key=lambda one: one.verdict is Verdict.FAIL)  # a doubt about one part is about all

    def ended(verdict: Verdict, exit_code: int, message: str) -> Round:
        return last._replace(outcome=Outcome.COMPLETED, verdict=verdict, exit_code=exit_code, message=message)

    if table.failures:
        return ended(Verdict.FAIL, Exit.FAILED, f"The whole suite has {counted(table.failures, 'failure')}.")
    if stuck := [test.name for test in (table.by_id.hung | table.by_id.crashed).values()]:
        return ended(
            Verdict.NONE,
            Exit.NO_EVIDENCE,
            f"The rest of the suite passed, but {listed(stuck, 3)} hung or crashed.",
        )
    if missing := [test.name for test in table.outstanding]:
        return ended(
            Verdict.NONE, Exit.NO_EVIDENCE, f"No part ran {listed(missing, 3)}. Run the whole suite again."
        )
    if tests.ran < expect_tests:
        cause = f"{counted(tests.ran, 'test')} ran in all the parts, and {expect_tests:,} were expected"
        return ended(Verdict.NONE, Exit.NO_EVIDENCE, f"{cause}. Check the test filter, or expect_tests.")
    return ended(Verdict.PASS, Exit.OK, "The whole suite has passed.")


def shares(table: Table, count: int) -> list[list[Result]]:
    """The tests of a full run in at most this many shares of like duration, the shortest last.

    Tests that share a fixture stay together. Those that did not really run are in none.
    """
    units: dict[str, list[Result]] = {}
    for test in table.results:
        if test.status in (Status.passed, Status.flaky, Status.failed):
            fixture = test.origin.classname if test.origin.fixture is None else test.origin.fixture
            units.setdefault(fixture or test.id or test.name, []).append(test)
    for fixture, tests in units.items():  # a test that holds others stands for them, and for new ones
        tests[:] = [test for test in tests if test.id == fixture] or tests
    seconds = {
        unit: sum(max(test.seconds or 0, SHORTEST_TEST) for test in tests) for unit, tests in units.items()
    }
    loads = [(0.0, number) for number in range(min(count, len(units)))]
    heapify(loads)
    share_of = {}
    for unit in sorted(units, key=lambda unit: -seconds[unit]):
        load, share_of[unit] = loads[0]
        heapreplace(loads, (load + seconds[unit], share_of[unit]))
    return [
        [test for unit, tests in units.items() if share_of[unit] == number for test in tests]
        for _, number in sorted(loads, reverse=True)
    ]


def shard_selections(table: Table, count: int) -> list[Selection]:
    """The last one takes all that the others do not, so that a new test runs too, and only once."""
    others = shares(table, count)[:-1]
    selections = [Selection(tuple(map(table.chosen, tests))) for tests in others]
    return [*selections, Selection(skip=tuple(test.id for tests in others for test in tests))]
