"""One function from a record to the facts that are worth telling. The views only choose and lay them out."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from guardrun.experiments import words_for_findings
from guardrun.model import Belief, Evidence, Outcome, ProcessName, Reason, Record, Round, Verdict
from guardrun.views.failures import failure_lines, first_few, has_failed_test, telling_rounds
from guardrun.views.text import counts, seconds_run, source_changes, source_summary, span
from guardrun.words import counted, listed, sentence

SHOWN_FILES = 20
UNCONFIRMED_STOP = "It may still be running on the far machine. `guardrun cancel` asks for its stop again."


class Facts(NamedTuple):
    """What there is to say of a run. Each list has whole lines, the most telling first."""

    id: str
    result: str  # as in "verdict=pass outcome=completed exit=0", or the state of an unfinished run
    tags: list[str]  # a few words each, for the last line
    causes: list[str]  # of its failures, as far as an experiment has found them
    message: list[str]  # the record's, if it adds to the job's own exit code
    doubts: list[str]  # those that the message does not give
    failures: list[str]
    hung: list[str]
    cut_off: list[str]  # the names of the other tests that a stop has cut off
    summary: list[str]  # of the experiment's other findings
    notes: list[str]
    processes: list[str]  # only what is out of the ordinary
    going_on: list[str]  # how to run the rest
    details: list[tuple[str, str]]  # of its source and its findings, each with a label

    @property
    def last_line(self) -> str:
        return f"{self.id} {self.result}" + (f" ({'; '.join(self.tags)})" if self.tags else "")

    def first_failures(self, most: int) -> list[str]:
        more = [f"… and more: see `guardrun show {self.id}`"] if self.failures[most:] else []
        return [*self.failures[:most], *more]

    def first_causes(self, most: int) -> list[str]:
        more = [f"… and {len(self.causes) - most:,} more causes"] if self.causes[most:] else []
        return [*self.causes[:most], *more]


def facts_of(record: Record) -> Facts:
    found, hung = [*words_for_findings(record)], {one.test for one in record.hung}
    is_plain_stop = record.outcome is Outcome.INTERRUPTED and record.reason is not Reason.FIRST_FAILURE
    is_first_in_message = record.verdict is Verdict.NONE and not is_plain_stop
    doubts = (record.doubts or ())[is_first_in_message:]
    is_unconfirmed = record.remote is not None and record.remote.stop_confirmed is False
    going_on = f"`guardrun rerun {record.id} --unfinished` runs the tests that have no result."
    return Facts(
        id=record.id,
        result=_result(record),
        tags=[*_tags(record), *(tag for words in found for tag in words.tags), *_kinship(record)],
        causes=[line for words in found for line in words.headlines],
        message=[record.message] if record.message and _has_more_to_say(record) else [],
        # Beside a failure, tests that did not run are no news: the counts say so.
        doubts=[sentence(f"also, {one.cause}", one.remedy) for one in doubts if one.kind.belief < Belief.ALL],
        failures=failure_lines(record),
        hung=_hung(record),
        cut_off=[test for test in record.cut_off if test not in hung],
        summary=[line for words in found for line in words.summary],
        notes=[*dict.fromkeys((*record.notes, *([UNCONFIRMED_STOP] if is_unconfirmed else [])))],
        processes=[*_processes(record)],
        going_on=[going_on] if record.can_continue else [],
        details=[*_source(record), *(one for words in found for one in words.details), *_test_files(record)],
    )


def _result(record: Record) -> str:
    if record.ending is None:
        return record.state
    fields = f"verdict={record.verdict} outcome={record.outcome} exit={record.exit_code}"
    if record.reason:
        fields += f" reason={record.reason}"
    return (
        f"{fields} doubt={record.doubts[0].kind}"
        if record.doubts and record.verdict is Verdict.NONE
        else fields
    )


def _tags(record: Record) -> Iterator[str]:
    if record.started_at:
        yield span(seconds_run(record))
    if record.tests:
        yield counts(record.tests)
    if broken := [failure.test for failure in record.failures if failure.status != "flaky"]:
        yield f"failing: {first_few(broken)}"
    if record.hung:
        yield f"hung: {first_few([hung.test for hung in record.hung])}"
    if record.verdict is Verdict.PASS and record.evidence in (Evidence.EXIT_CODE, Evidence.DISCOVERED):
        yield "by exit code alone"
    yield from source_changes(record.source)


def _kinship(record: Record) -> Iterator[str]:
    if record.shard and record.shard.of > 1:
        yield f"shard {record.shard.number} of {record.shard.of}"
    if record.continues:
        yield f"continues {record.continues}"
    if record.rerun_of:
        yield f"rerun of {record.rerun_of}"


def _has_more_to_say(record: Record) -> bool:
    is_plain = record.outcome is Outcome.COMPLETED and record.exit_code == record.job.exit_code
    is_unexplained = (
        record.verdict is Verdict.FAIL and record.tests is not None and not has_failed_test(record)
    )
    return not is_plain or is_unexplained or record.verdict is Verdict.NONE or record.rounds is not None


def _hung(record: Record) -> list[str]:
    """Names the tests that were running at a stop for a hang, or says that they are unknown."""
    endings: Sequence[Round | Record] = telling_rounds(record) or [record]
    hangs = [one for one in endings if one.hung or (one.reason and one.reason.is_hang and one.evidence)]
    lines = [
        f"{hung.test} was still running{f' at {hung.where}' if hung.where else ''}."
        for hung in dict.fromkeys(hung for one in hangs for hung in one.hung)
    ]
    return lines or (["Which test was running is not known."] if hangs and not record.cut_off else [])


def _processes(record: Record) -> Iterator[str]:
    processes = record.processes
    if processes.left_behind:
        yield f"The job left processes behind, which were stopped: {_names(processes.left_behind)}."
    if processes.remaining:
        how_many = counted(len(processes.remaining), "process")
        yield f"{how_many} may still be running: {_names(processes.remaining)}."
    elif record.outcome and not processes.proven_empty:
        yield "Every recorded process is gone, but the clean-up is unproven: an unrecorded one may be left."


def _names(processes: Iterable[ProcessName]) -> str:
    return ", ".join(f"{process.name} ({process.pid})" for process in processes)


def _source(record: Record) -> Iterator[tuple[str, str]]:
    if source := record.source:
        yield "Source", source_summary(source)
        if source.workspace:
            yield "Workspace", source.workspace
    if record.rerun_of:
        yield "Rerun of", f"{record.rerun_of}, whose verdict stands"
    if record.continues:
        yield "Continues", record.continues


def _test_files(record: Record) -> Iterator[tuple[str, str]]:
    for kind, names in record.test_changes._asdict().items() if record.test_changes else ():
        if names:
            yield "Test files", f"{kind.title()}: {listed(names, SHOWN_FILES)}"
