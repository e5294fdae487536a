"""What shows why a run did not pass: its failed tests, in a line each or in whole, and its last output."""

from collections.abc import Callable, Iterable, Sequence

from guardrun.model import STATUS_WORDS, Failure, Record, Role, Round, lists_every_failure
from guardrun.results.dialects.build_output import BOILERPLATE
from guardrun.results.dialects.traces import likeness
from guardrun.store import log
from guardrun.store.run import Run
from guardrun.views.text import without_colours

FEWEST_GROUPED = 3
SEARCHED_LINES = 200

Beneath = Callable[[Failure], Sequence[str]]  # gives the lines that follow a failure's own


def _nothing(_: Failure) -> Sequence[str]:
    return ()


def first_few(names: Sequence[str]) -> str:
    return ", ".join([*names[:3], "…"] if len(names) > 3 else names)


def has_failed_test(record: Record) -> bool:
    return any(failure.status != "flaky" for failure in record.failures)


def failure_lines(record: Record, beneath: Beneath = _nothing) -> list[str]:
    """Names each failing test once, with the rounds in which it failed. Many with one reason share a line."""
    return lines_of_failures(_failures_by_round(record), beneath, are_all=_lists_every_failure(record))


def telling_rounds(record: Record) -> list[Round]:
    """The rounds whose failures are news.

    A base's are left to the comparison, and parts are shown as a whole.
    """
    return (
        []
        if record.parts
        else [one for one in record.rounds or () if one.role not in (Role.BASE, Role.TRIAGE)]
    )


def _failures_by_round(record: Record) -> list[tuple[int | None, Failure]]:
    if len(rounds := telling_rounds(record)) <= 1:
        return [(None, failure) for failure in record.failures or (rounds[0].failures if rounds else ())]
    return [(one.number, failure) for one in rounds for failure in one.failures]


def _lists_every_failure(record: Record) -> bool:
    endings: Sequence[Round | Record] = rounds if len(rounds := telling_rounds(record)) > 1 else [record]
    return all(lists_every_failure(one.tests, one.failures) for one in endings)


def lines_of_failures(
    failures: Iterable[tuple[int | None, Failure]], beneath: Beneath = _nothing, *, are_all: bool
) -> list[str]:
    """`failures` have their round's number, if the run has rounds."""
    seen: dict[tuple[str, str], tuple[Failure, list[int]]] = {}
    for number, failure in failures:
        rounds = seen.setdefault((failure.test, failure.status), (failure, []))[1]
        if number is not None and number not in rounds:
            rounds.append(number)
    groups: dict[object, list[tuple[Failure, list[int]]]] = {}
    for failure, rounds in seen.values():
        groups.setdefault((likeness(failure), *rounds), []).append((failure, rounds))

    lines = []
    for group in groups.values():
        if len(group) < FEWEST_GROUPED:
            for failure, rounds in group:
                lines += [_failure_line(failure.test, failure, rounds), *beneath(failure)]
            continue
        first, rounds = group[0]
        names = first_few([failure.test for failure, _ in group])
        subject = f"{'' if are_all else 'At least '}{len(group)} tests ({names})"
        if any(failure.where != first.where for failure, _ in group):
            first = first._replace(where=None)
        if any((failure.cause or failure.message) != (first.cause or first.message) for failure, _ in group):
            first = first._replace(message=f"{first.message}, and the like")
        lines += [_failure_line(subject, first, rounds), *beneath(first)]
    return lines


def _failure_line(subject: str, failure: Failure, rounds: Sequence[int]) -> str:
    line = f"{subject} {STATUS_WORDS.get(failure.status, failure.status)}"
    if rounds:
        line += f" in {'rounds' if len(rounds) > 1 else 'round'} {', '.join(map(str, rounds))}"
    elif failure.part:
        line += f" in {failure.part}"
    if failure.message:
        line += f": {failure.message}"
    details = _details(failure)
    return f"{line} ({details})" if details else line


def _details(failure: Failure) -> str:
    """What its message leaves out, as in "KeyError at shop.py:3, caused by OSError: torn page"."""
    thrown = []
    kind = (failure.type or "").rpartition(".")[2]
    kind_of_cause = (failure.cause or "").partition(":")[0]
    if kind not in failure.message and kind not in kind_of_cause:
        thrown.append(kind)
    if failure.where:
        thrown.append(f"at {failure.where}")
    parts = [" ".join(thrown)] if thrown else []
    if failure.cause:
        parts.append(f"caused by {failure.cause}")
    return ", ".join(parts)


def whole_failure_lines(found: Iterable[tuple[int | None, Failure, Sequence[str]]]) -> list[str]:
    """For what `api.failures.failures_of` returns."""
    lines: list[str] = []
    for number, failure, traces in found:
        lines += ["", _failure_line(failure.test, failure, [number] if number else [])]
        for trace in traces or ["Its report has no trace, or none was kept."]:
            lines += ["", *trace.splitlines()]
    return [without_colours(line) for line in lines[1:]]


def last_output(run: Run, most: int) -> list[str]:
    """The last lines that say something, without colours."""
    lines = (without_colours(line).rstrip() for line in log.last_lines(run, SEARCHED_LINES))
    return [line for line in lines if line and not BOILERPLATE.fullmatch(line)][-most:]


def latest_line(run: Run) -> str | None:
    """Of a run that goes on, without colours."""
    return next(filter(str.strip, map(without_colours, reversed(log.last_lines(run, 5)))), None)
