"""One suite in several parts: how their tables merge, what is left to run, and the verdict of the whole."""

from collections import Counter
from collections.abc import Sequence
from heapq import heapify, heapreplace
from itertools import chain

from guardrun.model import Belief, Doubt, DoubtKind, Ending, Exit, HungTest, Part, Role, Verdict, failures_in
from guardrun.results.judge import MOST_CUT_OFF, weigh, with_tests
from guardrun.results.observed import are_partly_heard
from guardrun.results.rules import shortfall
from guardrun.results.table import Result, Status, Table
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
    open_units: set[str] = set()
    cut_units: set[str] = set()
    for table in tables:
        done = _units_done_in(table) if open_units or cut_units else set()
        cut_units = (cut_units - done) | table.cut_units
        # What a unit has is known from the last part that has run it.
        if redone := open_units & done:
            found = {
                key: test for key, test in found.items() if not (test.is_outstanding and test.unit in redone)
            }
        open_units.update(test.unit for test in table.outstanding)
        namesakes: Counter[str] = Counter()
        for test in table.results:
            key = test.id or test.name, namesakes[test.id or test.name]
            namesakes[key[0]] += 1
            if key not in found or found[key].status < test.status:
                found.pop(key, None)  # so that the order stays that in which they ran
                found[key] = test
    heard = [table for table in tables if table.results]
    fail_on_flaky, selects = any(one.fail_on_flaky for one in heard), all(one.selects for one in heard)
    has_more = bool(heard) and heard[-1].has_more
    return Table(
        found.values(), fail_on_flaky=fail_on_flaky, selects=selects, has_more=has_more, cut_units=cut_units
    )


def _units_done_in(table: Table) -> set[str]:
    return {
        test.unit for test in table.results if test.status > Status.cut_off and table.selects
    } - table.cut_units


def the_rest(table: Table) -> Selection:
    """Leaves out what has had its chance, and so takes the tests that are not known yet too.

    A unit that was cut runs again from its start, since its tests may build on each other.
    """
    cut = table.cut_units | {test.unit for test in table.outstanding}
    done = (test for test in table.results if test.status > Status.cut_off)
    return Selection(
        skip=tuple(test.id for test in done if test.unit not in cut or test.status > Status.flaky)
    )


def parts_of(table: Table) -> tuple[Part, ...]:
    shares: dict[tuple[str, int], list[Result]] = {}
    for test in table.results:
        if test.status > Status.cut_off:
            shares.setdefault((test.origin.run, test.origin.round), []).append(test)
    return tuple(Part(run or None, number, Table(tests).counts) for (run, number), tests in shares.items())


def ending_of_whole(
    table: Table, last: Sequence[Ending], earlier: Sequence[Ending], expect_tests: int
) -> Ending:
    """`last` are the parts that nothing has gone on with, and `earlier` the others.

    The counts are the table's.
    """
    doubts = [doubt for one in earlier for doubt in one.doubts or () if _outlasts_its_part(doubt, one)]
    doubts += [doubt for one in last for doubt in one.doubts or ()]
    if table.failures:  # then the whole fails, whatever else a part without them may have missed
        doubts = [doubt for doubt in doubts if doubt.kind is not DoubtKind.PART]
    claim = min(last, key=_precedence)
    is_hidden = any(doubt.kind is DoubtKind.HIDDEN_FAILURE for doubt in doubts)
    if table.failures and not is_hidden and _precedence(claim) > _FAILED:
        message = f"The whole suite has {counted(table.failures, 'failure')}."
        claim = claim._replace(verdict=Verdict.FAIL, exit_code=Exit.FAILED, message=message, doubts=())
    elif claim.verdict is Verdict.PASS:
        claim = claim._replace(message="The whole suite has passed.")
        doubts += filter(None, (_lacks_results(table), shortfall(table.number_run, expect_tests)))
    places = {one.test: one.where for part in (*earlier, *last) for one in part.hung if one.where}
    hung = [HungTest(test.name, places.get(test.name)) for test in table.by_id.hung.values()]
    claim = claim._replace(hung=tuple(dict.fromkeys((*hung, *claim.hung)))[:MOST_CUT_OFF])
    claim = _with_runners_of((*earlier, *last), claim)
    has_given_up = any(one.tests and one.tests.partial and failures_in(one.tests) for one in last)
    has_lost_results = any(doubt.kind is DoubtKind.BAD_EVIDENCE for doubt in doubts)
    is_partial = has_given_up or has_lost_results or are_partly_heard(claim.runners or ())
    return weigh(with_tests(claim, table, is_partial=is_partial), doubts)


def _with_runners_of(parts: Sequence[Ending], claim: Ending) -> Ending:
    """A runner counts as heard if any part has heard it, since a part may have none of its tests."""
    # A part that was stopped before its first test does not show what can be heard.
    telling = [part for part in parts if part.tests or not part.was_stopped] or [claim]
    if claim.was_stopped and not claim.tests:
        claim = claim._replace(evidence=telling[-1].evidence)
    heard_last = sorted((one for part in telling for one in part.runners or ()), key=lambda one: one.heard)
    return claim._replace(runners=(*{one.name: one for one in heard_last}.values(),))


def are_results_sound(part: Ending) -> bool:
    """Whether all that it has found is believed, so that another part can build on it."""
    return part.belief is Belief.ALL or (part.belief is Belief.PASSES and not failures_in(part.tests))


def _outlasts_its_part(doubt: Doubt, part: Ending) -> bool:
    """A later part runs the tests that were missing, and its exit takes the place of this one's."""
    if doubt.kind in (DoubtKind.UNFINISHED, DoubtKind.NO_TESTS):
        return False
    return doubt.kind.costs(Verdict.PASS) or failures_in(part.tests) > 0


_STOPPED, _IN_DOUBT, _FAILED, _NO_PASS, _PASSED = range(5)


def _precedence(part: Ending) -> int:
    """The part with the lowest speaks for the whole."""
    if part.verdict is not Verdict.NONE:
        return _FAILED if part.verdict is Verdict.FAIL else _PASSED
    if part.was_stopped:
        return _STOPPED
    costly = {doubt.kind for doubt in part.doubts or () if doubt.kind.costs(Verdict.FAIL)}
    lets_a_failure_stand = part.doubts and costly <= {DoubtKind.PART}
    return _NO_PASS if lets_a_failure_stand else _IN_DOUBT


def _lacks_results(table: Table) -> Doubt | None:
    if stuck := [test.name for test in (table.by_id.hung | table.by_id.crashed).values()]:
        cause = f"the rest of the suite passed, but {listed(stuck, 3)} hung or crashed"
        return Doubt(DoubtKind.UNFINISHED, cause, "Fix that, and run the whole suite again")
    if missing := [test.name for test in table.outstanding]:
        return Doubt(DoubtKind.UNFINISHED, f"no part ran {listed(missing, 3)}", "Run the whole suite again")
    return None


def shares(table: Table, count: int) -> list[list[Result]]:
    """The tests of a full run in at most this many shares of like duration, the shortest last.

    Each has whole units. One in which no test has really run is in none.
    """
    units: dict[str, list[Result]] = {}
    for test in table.results:
        if test.status >= Status.skipped:
            units.setdefault(test.unit, []).append(test)
    # A test that holds others stands for them, and for new ones.
    units = {
        unit: [test for test in tests if test.id == unit] or tests
        for unit, tests in units.items()
        if any(test.status in (Status.passed, Status.flaky, Status.failed) for test in tests)
    }
    seconds = {
        unit: sum(max(test.seconds or 0, SHORTEST_TEST) for test in tests) for unit, tests in units.items()
    }
    loads = [(0.0, number) for number in range(min(count, len(units)))]
    heapify(loads)
    share_of = {}
    for unit in sorted(units, key=lambda unit: -seconds[unit]):
        load, share_of[unit] = loads[0]
        heapreplace(loads, (load + seconds[unit], share_of[unit]))
    dealt: dict[int, list[Result]] = {number: [] for _, number in sorted(loads, reverse=True)}
    for unit, tests in units.items():
        dealt[share_of[unit]] += tests
    return [*dealt.values()]


def shard_selections(table: Table, count: int) -> list[Selection]:
    """The last one takes all that the others do not, so that a new test runs too, and only once."""
    others = shares(table, count)[:-1]
    units = [tuple(dict.fromkeys(filter(None, (test.origin.unit for test in tests)))) for tests in others]
    selections = [
        Selection(tuple(map(table.chosen, tests)), only_units=own)
        for tests, own in zip(others, units, strict=True)
    ]
    return [
        *selections,
        Selection(skip=tuple(test.id for test in chain(*others)), skip_units=(*chain(*units),)),
    ]
