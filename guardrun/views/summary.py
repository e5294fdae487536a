"""The lines that close a run."""

from collections.abc import Iterable, Sequence

from guardrun.model import Evidence, Outcome, ProcessName, Record, Round, Verdict
from guardrun.views.failures import failure_lines, first_few, has_failed_test, telling_rounds
from guardrun.views.findings import cause_lines, trial_lines
from guardrun.views.sources import rate_lines, verdict_details
from guardrun.views.text import counts, seconds_run, span
from guardrun.words import counted, listed

SHOWN_FAILURES = 10


def result_fields(record: Record) -> str:
    fields = f"verdict={record.verdict} outcome={record.outcome} exit={record.exit_code}"
    return f"{fields} reason={record.reason}" if record.reason else fields


def last_line(record: Record) -> str:
    line = f"{record.id} {result_fields(record)}"
    details = [span(seconds_run(record))] if record.started_at else []
    details += [counts(record.tests)] if record.tests else []
    if broken := [failure.test for failure in record.failures if failure.status != "flaky"]:
        details.append(f"failing: {first_few(broken)}")
    if record.hung:
        details.append(f"hung: {first_few([hung.test for hung in record.hung])}")
    if record.verdict is Verdict.PASS and record.evidence in (Evidence.EXIT_CODE, Evidence.DISCOVERED):
        details.append("by exit code alone")
    details += verdict_details(record)
    return f"{line} ({'; '.join(details)})" if details else line


def has_more_to_say(record: Record) -> bool:
    """Whether the message adds anything to the job's own exit code."""
    is_plain = record.outcome is Outcome.COMPLETED and record.exit_code == record.job.exit_code
    is_unexplained = (
        record.verdict is Verdict.FAIL and record.tests is not None and not has_failed_test(record)
    )
    return not is_plain or is_unexplained or record.verdict is Verdict.NONE or record.rounds is not None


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


def hung_test_lines(record: Record) -> list[str]:
    """The tests that were running when the job was stopped for a hang, or that it is not known."""
    endings: Sequence[Round | Record] = telling_rounds(record) or [record]
    hangs = [one for one in endings if one.hung or (one.reason and one.reason.is_hang and one.evidence)]
    lines = []
    for hung in dict.fromkeys(hung for one in hangs for hung in one.hung):
        place = f" at {hung.where}" if hung.where else ""
        lines.append(f"{hung.test} was still running{place}.")
    return lines or (["Which test was running is not known."] if hangs and not record.cut_off else [])


def cut_off_tests(record: Record) -> list[str]:
    """Less those that hung."""
    hung = {one.test for one in record.hung}
    return [test for test in record.cut_off if test not in hung]


def hang_lines(record: Record) -> list[str]:
    is_hang = record.reason is not None and record.reason.is_hang
    pointer = [f"`guardrun show {record.id}` says what it was doing."] if is_hang else []
    is_stopped = record.outcome is Outcome.INTERRUPTED
    cut_off = (
        [f"The stop cut off {listed(tests, 3)}."] if (tests := cut_off_tests(record)) and is_stopped else []
    )
    return [*hung_test_lines(record), *cut_off, *pointer, *going_on(record)]


def going_on(record: Record) -> list[str]:
    return [
        f"`guardrun rerun {record.id} --unfinished` runs the tests that have no result."
    ] * record.can_continue


def closing_lines(record: Record) -> list[str]:
    message = [record.message] if record.message and has_more_to_say(record) else []
    details = [*note_lines(record), *process_lines(record), *failure_lines(record, SHOWN_FAILURES)]
    found = [
        *rate_lines(record.comparison),
        *(trial_lines(record) if record.proof and record.proof.mutants[1:] else ()),
    ]
    return [
        *details,
        *found,
        *message,
        *hang_lines(record),
        *cause_lines(record, SHOWN_FAILURES),
        last_line(record),
    ]
