"""Joins what was heard of a round's tests with what its reports say, so that each test counts once.

A report has the name under which a test is known, and an event has the id by which it can be selected.
"""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence

from guardrun.results.table import Result, Status


def _outcome(test: Result) -> str:
    if test.status.is_failure:
        return "failed"
    return "passed" if test.status in (Status.passed, Status.flaky) else "other"


def _titles(test: Result) -> str:
    """Less the file with which a name such as "cart.test.js > total > rounds" begins."""
    return re.sub(r"\W", "", test.method.removeprefix(f"{test.origin.classname} > "))


# From the surest sign that a row and an event are one test to the weakest.
_SIGNS: tuple[Callable[[Result], Hashable], ...] = (
    lambda test: (test.name, _outcome(test)),
    lambda test: test.name,
    lambda test: (_titles(test), _outcome(test)),
    lambda test: (re.split(" > |/", test.method)[-1], _outcome(test)),
    lambda test: (test.origin.classname.partition("$")[0] or test.name, _outcome(test)),
)


def paired(heard: Sequence[Result], reported: Sequence[Result]) -> list[Result]:
    """In the order in which they were heard, and then those that only a report has."""
    results, events, rows = list(heard), dict(enumerate(heard)), list(reported)
    for sign in _SIGNS:
        if not rows or not events:
            break
        waiting: dict[Hashable, deque[int]] = defaultdict(deque)
        for place, event in events.items():
            waiting[sign(event)].append(place)
        unpaired = []
        for row in rows:
            if places := waiting.get(sign(row)):
                place = places.popleft()
                results[place] = _joined(events.pop(place), row)
            else:
                unpaired.append(row)
        rows = unpaired
    return results + rows


def _joined(event: Result, row: Result) -> Result:
    standing = row if _is_row_believed(event.status, row.status) else event
    return standing._replace(
        name=row.name, origin=row.origin._replace(fixture=event.origin.unit), id=event.id
    )


def _is_row_believed(heard: Status, reported: Status) -> bool:
    if heard in (Status.cut_off, Status.hung):  # what a runner writes as it is stopped is no result
        return False
    if heard in (Status.left_out, Status.planned):  # some call a test that never ran skipped
        return reported > Status.skipped or reported is Status.filtered
    # A report knows of the retries that another process made. Otherwise, the worse news stands.
    return reported >= min(heard, Status.flaky)
