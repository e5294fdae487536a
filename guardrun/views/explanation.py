"""One run, in plain words."""

import shlex
from collections.abc import Iterator

from guardrun.api.status import Live
from guardrun.config.units import size
from guardrun.executor.local.dumps import deadlocks_in
from guardrun.model import Evidence, Record, Role, Verdict, lists_every_failure
from guardrun.results.believed import rounds_of
from guardrun.results.table_files import load_table
from guardrun.store.dumps import saved_dumps
from guardrun.store.run import Run
from guardrun.views.facts import Facts, facts_of
from guardrun.views.failures import has_failed_test, last_output
from guardrun.views.status import activity, failures_so_far
from guardrun.views.text import counts, labelled, seconds_run, seconds_waited, span, utc
from guardrun.words import counted, listed, plain

QUOTED_LINES = 10
_SIDES = {Role.BASE: ", on the base", Role.EARLIER: ", taken over", Role.TRIAGE: ", for triage"}
_EVIDENCE = {
    Evidence.REPORTS: "the job's exit code and its test reports",
    Evidence.EVENTS: "the job's exit code, and its tests as they happened",
    Evidence.DISCOVERED: "the job's exit code alone; the counts are from reports that guardrun found",
    Evidence.EXIT_CODE: "the job's exit code alone",
}


def explain_run(run: Run, record: Record, live: Live | None) -> list[str]:
    name = f" ({record.name})" if record.name else ""
    facts = facts_of(record)
    headline = f"Run {record.id}{name}: {facts.result}"
    said = [
        *facts.causes,
        record.message or (activity(record, live) if live else ""),
        *facts.doubts,
        *facts.going_on,
    ]
    lines = [*map(plain, (headline, *said)), ""]
    so_far = [("So far", line) for line in failures_so_far(live, 10)] if live else []
    running = [
        ("Running", f"{test}, for {span(seconds)}") for test, seconds, _ in (live.running if live else ())
    ]
    lines += labelled([*so_far, *running, *_details(run, record, facts)])
    if record.verdict is Verdict.FAIL and has_failed_test(record):
        # A build tool's last words are about itself, and say less than the failed test does.
        lines += ["", f"`guardrun show {record.id} --test NAME` prints a test's whole failure."]
    elif record.verdict is not Verdict.PASS and (tail := last_output(run, QUOTED_LINES)):
        lines += ["", "Last output:", *(f"  | {line[:200]}" for line in tail)]
    return lines


def _details(run: Run, record: Record, facts: Facts) -> Iterator[tuple[str, str]]:
    yield "Command", shlex.join(record.command)
    yield "Directory", record.cwd
    yield "Lane", record.lane
    yield from facts.details
    ran = f", ran {span(seconds_run(record))}" if record.started_at else ""
    yield "Time", f"queued {utc(record.queued_at)} UTC, waited {span(seconds_waited(record))}{ran}"
    if record.evidence:
        yield "Evidence", _EVIDENCE[record.evidence]
    for runner in record.runners or ():
        if not runner.heard:
            yield "Runner", f"The tests of {runner.name} were not followed: {runner.why}."
    yield from (("Hung", line) for line in facts.hung)
    yield from (("Cut off", test) for test in facts.cut_off)
    if record.tests:
        yield "Tests", counts(record.tests)
    yield from (("Tests", line) for line in facts.first_failures(200))
    yield from (("Failed too", test) for test in _unlisted_failures(run, record))
    for one in record.rounds or ():
        doubts = f" ({', '.join(doubt.kind for doubt in one.doubts)})" if one.doubts else ""
        result = f"{one.reason or one.verdict}{doubts}, exit {one.exit_code}  {counts(one.tests)}"
        side = _SIDES.get(one.role, "")
        yield "Rounds", f"{one.number}{side}: {result.rstrip()}"
    yield from _resources(record)
    if record.outcome and record.processes.recorded:
        processes = record.processes
        gone = "" if processes.remaining else "; all are gone"
        yield "Processes", f"{processes.recorded:,} recorded, {processes.reaped:,} stopped by guardrun{gone}"
    yield from (("Processes", line) for line in facts.processes)
    yield from (("Removed", path) for path in record.removed_caches)
    yield from (("Note", note) for note in facts.notes)
    for folder in saved_dumps(run)[-5:]:
        yield from (("Dump", f"{deadlock}.") for deadlock in deadlocks_in(folder))
        yield "Dump", str(folder)
    yield from (("Crash log", str(path)) for path in run.files_folder.rglob("hs_err_pid*.log"))
    if record.usage.log_dropped:
        yield "Log", f"{size(record.usage.log_dropped)} of {size(record.usage.log_bytes or 0)} was dropped"
    yield "Files", str(run.path)


def _unlisted_failures(run: Run, record: Record) -> list[str]:
    """A record has room only for the first ones."""
    if lists_every_failure(record.tests, record.failures):
        return []
    tables = (load_table(run, one.number) for one in rounds_of(record, Role.OWN))
    failed = dict.fromkeys(map(run.secrets().masked, (test for table in tables for test in table.failed)))
    named = {failure.test for one in rounds_of(record, Role.OWN) for failure in one.failures}
    return [test for test in failed if test not in named]


def _resources(record: Record) -> Iterator[tuple[str, str]]:
    usage = record.usage
    if usage.cpu_seconds is not None:
        peak = "too brief to measure" if usage.peak_memory is None else f"peak {size(usage.peak_memory)}"
        how = "enforced by the kernel" if record.enforcement == "kernel" else "sampled"
        yield "Memory", f"{peak}; limit {size(record.memory_limit or 0)}, {how}"
        yield "CPU", span(usage.cpu_seconds)
    for disk in usage.disks:
        free = f"{size(disk.free_at_start)} free at the start, {size(disk.lowest_free)} at its lowest"
        yield "Disk", f"{disk.mount}: {free}; floor {size(disk.floor)}"
    heaps: dict[int | None, list[str]] = {}
    for jvm in record.jvms:
        heaps.setdefault(jvm.heap, []).append(jvm.name)
    for heap, names in heaps.items():
        shown = "an unknown" if heap is None else f"a {size(heap)}"
        some = listed(list(dict.fromkeys(names)), 3)
        yield "JVMs", f"{counted(len(names), 'JVM')} with {shown} heap: {some}"
