"""The questions of triage, each a round of some tests. A round without a verdict answers none of them."""

from collections import defaultdict
from collections.abc import Generator, Sequence
from itertools import pairwise
from typing import TypeVar

from guardrun.experiments.steps import Played, Script, Step
from guardrun.model import Cause, CauseKind, Comparison, Role, Verdict
from guardrun.results.comparison import compare, sides
from guardrun.results.dialects.traces import describe, fail_alike, likeness
from guardrun.results.table import Result, Status, Table
from guardrun.store.snapshots import Frozen, WorkspaceKind
from guardrun.tools.selection import Selection
from guardrun.words import counted

T = TypeVar("T")
Asking = Generator[Step, Played, T]

FEWEST_ALIKE = 5  # of which one is examined for all
MOST_EXAMINED = 20
MOST_POLLUTERS = 5


class Inquiry:
    """`script` asks the questions, and `causes` has the answers so far."""

    def __init__(self, table: Table, repeat: int, base: Frozen | None, commits: Sequence[Frozen]) -> None:
        self._table, self._repeat, self._base, self._commits = table.by_id, repeat, base, commits
        broken = (self._table.failed | self._table.crashed).values()
        self._failed = [test for test in broken if test.status is not Status.build_failures]
        self._stand_ins = _stand_ins(self._failed)
        self._found = {test: Cause(test.name) for test in self._failed}
        self._on_base: Played | None = None

    def causes(self) -> tuple[Cause, ...]:
        def cause(test: Result, examined: Result) -> Cause:
            found = self._found[examined]
            return found if examined is test else found._replace(test=test.name, like=examined.name)

        return tuple(cause(test, examined) for test, examined in self._stand_ins.items())

    def comparison(self, base_name: str) -> Comparison | None:
        """Of the failed tests alone, if the base has given an answer for all of them."""
        if not self._base or not self._on_base or not self._on_base.is_evidence:
            return None
        if any(_answer(self._on_base, test) is None for test in self._failed):
            return None
        return compare(*sides([self._on_base.table], [self._table]), self._base.head, base_name)

    def script(self) -> Script:
        examined = [*dict.fromkeys(self._stand_ins.values())][:MOST_EXAMINED]
        yield from self._run_alone(examined)
        failing = [test for test in examined if self._found[test].kind is CauseKind.FAILS]
        if self._base and failing:
            yield from self._compare_with_base(failing)
        for test in examined:
            if self._found[test].runs and not self._found[test].failures:
                yield from self._find_polluters(test)

    def _note(self, test: Result, **found: object) -> None:
        self._found[test] = self._found[test]._replace(**found)  # type: ignore[arg-type]

    def _step(self, tests: Sequence[Result], title: str, source: Frozen | None = None) -> Step:
        selection = Selection(tuple(map(self._table.chosen, tests)), is_same_source=source is None)
        return Step(
            Role.TRIAGE,
            source,
            WorkspaceKind.BASE if source else WorkspaceKind.OWN,
            f"Triage, {title}",
            selection=selection,
        )

    # Is it flaky?

    def _run_alone(self, tests: Sequence[Result]) -> Script:
        """Each runs alone once. Then they share their rounds, and one that changes its mind goes on alone."""
        first: dict[Result, bool] = {}
        for test in tests:
            if (has_failed := (yield from self._alone(test))) is not None:
                first[test] = has_failed
        steady, agreeing = [*first], 0
        while len(steady) > 1 and agreeing < self._repeat - 1:
            played = yield self._step(steady, f"{len(steady)} failed tests together")
            steady = [test for test in steady if _has_failed(played, test) is first[test]]
            agreeing += 1
        for test in first:
            if test in steady:
                self._note(test, runs=1 + agreeing, failures=(1 + agreeing) * first[test])
            while self._found[test].runs < self._repeat and (yield from self._alone(test)) is not None:
                pass

    def _alone(self, test: Result) -> Asking[bool | None]:
        has_failed = _has_failed((yield self._step([test], f"{test.name} alone")), test)
        if has_failed is not None:
            runs, failures = self._found[test].runs + 1, self._found[test].failures + has_failed
            kind = CauseKind.FAILS if failures == runs else CauseKind.FLAKY if failures else CauseKind.UNKNOWN
            self._note(test, kind=kind, runs=runs, failures=failures)
        return has_failed

    # Does it depend on the order?

    def _find_polluters(self, victim: Result) -> Script:
        """The shortest start of the suite after which it fails ends in a polluter. That is repeated."""
        ran = [
            test
            for test in self._table.results
            if test.status >= Status.passed and not test.status.is_unfinished
        ]
        suspects = ran[: ran.index(victim)] if victim in ran else ran
        polluters: list[Result] = []

        def fails_after(tests: Sequence[Result]) -> Asking[bool | None]:
            title = f"{victim.name} after {counted(len(tests), 'test')}"
            return _has_failed((yield self._step([*tests, victim], title)), victim)

        if not suspects or not (yield from fails_after(suspects)):
            return
        while suspects and len(polluters) < MOST_POLLUTERS:
            harmless, harmful = 0, len(suspects)
            while harmful - harmless > 1:
                middle = (harmless + harmful) // 2
                if (has_failed := (yield from fails_after([*suspects[:middle], *polluters]))) is None:
                    return
                harmless, harmful = (harmless, middle) if has_failed else (middle, harmful)
            polluters, suspects = [suspects[harmless], *polluters], suspects[:harmless]
            if (yield from fails_after(polluters)):
                self._note(victim, kind=CauseKind.ORDER, polluters=tuple(test.name for test in polluters))
                return

    # Is it old, and if not, since when does it fail?

    def _compare_with_base(self, tests: Sequence[Result]) -> Script:
        step = self._step(self._failed, "on the base", self._base)._replace(role=Role.BASE)
        self._on_base = on_base = yield step
        if self._failed != [*tests] and any(_has_failed(on_base, test) is not False for test in tests):
            # Once more, without the tests that could pollute them.
            on_base = yield self._step(tests, "on the base", self._base)
        answers = {test: answer for test in tests if (answer := _answer(on_base, test))}
        new = []
        for test, there in answers.items():
            is_old = _is_bad(there) and fail_alike(there, test)
            self._note(test, kind=CauseKind.OLD if is_old else CauseKind.NEW)
            if not is_old:
                new.append(test)
        known: dict[Result, dict[int, bool | None]] = {test: {} for test in new}  # by the commit's place
        for test in new:
            self._note_commit(test, known[test])
        for test in new:
            while (place := _next_to_try(known[test], len(self._commits))) is not None:
                commit = self._commits[place]
                played = yield self._step(new, f"on {(commit.head or '')[:10]}", commit)
                for other in new:
                    known[other][place] = _fails_as_now(_answer(played, other), other, answers[other])
                    self._note_commit(other, known[other])

    def _note_commit(self, test: Result, known: dict[int, bool | None]) -> None:
        good, bad = _bounds(known, len(self._commits))
        suspects = tuple(one.head or "" for one in self._commits[good + 1 : bad + 1])
        is_found = bad == good + 1
        self._note(
            test,
            commit=suspects[0] if is_found and suspects else None,
            candidates=() if is_found else suspects,
        )


def _stand_ins(failed: Sequence[Result]) -> dict[Result, Result]:
    """For each test, the one that is examined: itself, or the first of many that fail alike."""
    groups: dict[object, list[Result]] = defaultdict(list)
    for test in failed:
        groups[likeness(describe(test))].append(test)
    return {
        test: group[0] if len(group) >= FEWEST_ALIKE else test for group in groups.values() for test in group
    }


def _answer(played: Played, test: Result) -> Result | None:
    """Its result in that round. Where the round has passed without it, that source lacks the test."""
    if not played.is_evidence:
        return None
    table = played.table.by_id if test.id else played.table
    found = table.worst.get(test.id) or played.table.worst.get(test.name)
    if found and (found.status > Status.filtered and found.status is not Status.hung):
        return found
    if played.ending.verdict is Verdict.PASS or _only_others_failed(played):
        return test._replace(status=Status.filtered)
    return None


def _only_others_failed(played: Played) -> bool:
    """Only tests that were asked for. A file that does not load, or a broken build, could hide any test."""
    asked = {test.id or test.name for test in (played.step.selection or Selection()).only or ()}
    failed, tests = played.table.by_id.failed.values(), played.table.counts
    is_whole = bool(failed) and not tests.unfinished and not played.round.build_error
    return is_whole and all(test.id in asked or test.name in asked for test in failed)


def _is_bad(result: Result) -> bool:
    return result.status.is_failure or result.status in (Status.flaky, Status.crashed)


def _has_failed(played: Played, test: Result) -> bool | None:
    """None unless the test itself has run. A class or a file that failed as a whole passes with its tests."""
    found = _answer(played, test)
    if found and found.status is Status.filtered and test.status is Status.errored and played.table.passed:
        return False
    return None if found is None or found.status < Status.passed else _is_bad(found)


def _fails_as_now(there: Result | None, now: Result, on_base: Result) -> bool | None:
    """Where the base fails in another way, only this way counts."""
    if there is None:
        return None
    return _is_bad(there) and (not _is_bad(on_base) or fail_alike(there, now))


def _bounds(known: dict[int, bool | None], count: int) -> tuple[int, int]:
    """The places of the first bad commit and the last good one before it. The edits come after all."""
    bad = min((place for place, is_bad in known.items() if is_bad), default=count)
    return max((place for place, is_bad in known.items() if is_bad is False and place < bad), default=-1), bad


def _next_to_try(known: dict[int, bool | None], count: int) -> int | None:
    """The middle of the longest untried stretch, so that commits that do not build cost few rounds."""
    good, bad = _bounds(known, count)
    tried = [good, *sorted(place for place in known if good < place < bad), bad]
    before, after = max(pairwise(tried), key=lambda ends: ends[1] - ends[0])
    return (before + after) // 2 if after - before > 1 else None
