"""The lines that close a run."""

from collections.abc import Iterable

from guardrun.model import Outcome, ProcessName, Record
from guardrun.views.text import STATUS_WORDS, counts, seconds_run, span
from guardrun.words import counted

SHOWN_FAILURES = 10


def result_fields(record: Record) -> str:
    fields = f"verdict={record.verdict} outcome={record.outcome} exit={record.exit_code}"
    return f"{fields} reason={record.reason}" if record.reason else fields


def last_line(record: Record) -> str:
    line = f"{record.id} {result_fields(record)}"
    details = [span(seconds_run(record))] if record.started_at else []
    details += [counts(record.tests)] if record.tests else []
    if broken := [failure.test for failure in record.failures if failure.status != "flaky"]:
        details.append(f"failing: {', '.join(broken[:3])}{', …' * (len(broken) > 3)}")
    return f"{line} ({'; '.join(details)})" if details else line


def has_more_to_say(record: Record) -> bool:
    """Whether the message adds anything to the job's own exit code."""
    is_plain = record.outcome is Outcome.COMPLETED and record.exit_code == record.job.exit_code
    return not is_plain or record.verdict == "none" or record.rounds is not None


def failure_lines(record: Record, most: int) -> list[str]:
    """Each failing test once, with the rounds in which it failed."""
    seen: dict[tuple[str, str], tuple[str, list[int]]] = {}
    for number, failures in [(r.number, r.failures) for r in record.rounds or ()] or [(0, record.failures)]:
        for failure in failures:
            seen.setdefault((failure.test, failure.status), (failure.message, []))[1].append(number)
    lines = []
    for (test, status), (message, numbers) in list(seen.items())[:most]:
        line = f"{test} {STATUS_WORDS.get(status, status)}"
        if record.rounds:
            line += f" in {'rounds' if len(numbers) > 1 else 'round'} {', '.join(map(str, numbers))}"
        lines.append(f"{line}: {message}" if message else line)
    return lines + ([f"… and more: see `guardrun show {record.id}`"] if len(seen) > most else [])


def _names(processes: Iterable[ProcessName]) -> str:
    return ", ".join(f"{process.name} ({process.pid})" for process in processes)


def process_lines(record: Record) -> list[str]:
    """Only what is out of the ordinary."""
    processes, lines = record.processes, []
    if processes.left_behind:
        lines.append(f"The job left processes behind, which were stopped: {_names(processes.left_behind)}.")
    if processes.remaining:
        how_many = counted(len(processes.remaining), "process")
        lines.append(f"{how_many} may still be running: {_names(processes.remaining)}.")
    elif record.outcome and not processes.proven_empty:
        lines.append(
            "Every recorded process is gone, but the clean-up is unproven: an unrecorded one may be left."
        )
    return lines


def note_lines(record: Record) -> list[str]:
    """Those that the message does not say already."""
    return [note for note in record.notes if note not in (record.message or "")]


def hang_lines(record: Record) -> list[str]:
    is_hang = record.reason is not None and record.reason.is_hang
    return [f"`guardrun show {record.id}` says what it was doing."] if is_hang else []


def closing_lines(record: Record) -> list[str]:
    message = [record.message] if record.message and has_more_to_say(record) else []
    details = [*note_lines(record), *process_lines(record), *failure_lines(record, SHOWN_FAILURES)]
    return [*details, *message, *hang_lines(record), last_line(record)]
