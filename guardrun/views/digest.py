"""A period's runs, sorted by what their owner must do about them. Each format of `report` renders this."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from guardrun.api.status import Observer
from guardrun.api.suites import suite_of
from guardrun.executor.local.dumps import deadlocks_in
from guardrun.experiments import words_for_findings
from guardrun.model import Reason, Record, Role, State, Verdict, epoch, timestamp
from guardrun.results.dialects.traces import likeness
from guardrun.results.flaky import FlakyTest, find_flaky
from guardrun.results.history import FailingSince, known_failures
from guardrun.store import batches
from guardrun.store.dumps import saved_dumps
from guardrun.store.queue import Queue
from guardrun.store.run import Damaged, Missing, Run
from guardrun.store.state import Store
from guardrun.views.announcer import stop_lines
from guardrun.views.facts import Facts, facts_of
from guardrun.views.status import activity
from guardrun.views.text import counts, ending, seconds_run, seconds_waited, source_summary, span, title, utc
from guardrun.words import counted, listed

COLUMNS = ("Run", "Lane", "Job", "Result", "Started", "Ended", "Waited", "Ran", "Head", "Tests", "Found")
NAMED_RUNS = 20
SHOWN_CAUSES = 10
NAMED_TESTS = 10
# These say the same of whatever job they stop.
_OF_THE_MACHINE = (Reason.DISK_FLOOR, Reason.MEMORY_FLOOR, Reason.QUEUE_TIMEOUT, Reason.SUPERVISOR_LOST)
_CLOCK_SLACK = 60  # between a file's time and the record in it


class Item(NamedTuple):
    """A run in the report."""

    run: Run
    record: Record
    doing: str | None  # for an unfinished run
    alike: tuple[Record, ...] = ()  # the earlier runs with its cause, which it stands for
    failing_since: FailingSince | None = None

    @property
    def facts(self) -> Facts:
        return facts_of(self.record)

    @property
    def remarks(self) -> list[str]:
        """What ended the run and the remedy, or what it is doing, and whatever else is unusual."""
        record, facts = self.record, self.facts
        deadlocks = [f"{found}." for folder in saved_dumps(self.run)[-1:] for found in deadlocks_in(folder)]
        first = f"It {self.doing}." if self.doing else record.message or ""
        remarks = [
            *facts.first_causes(SHOWN_CAUSES),
            first,
            *facts.doubts,
            *_novelty_lines(record, self.failing_since or {}),
            *deadlocks,
            *stop_lines(record, facts),
            *facts.notes,
            *facts.processes,
        ]
        if self.alike:
            runs = listed(
                [f"{other.id} ({other.lane}: {title(other, 30)})" for other in self.alike], NAMED_RUNS
            )
            remarks.append(f"{counted(len(self.alike), 'earlier run')} ended the same way: {runs}.")
        return remarks

    @property
    def cause(self) -> Hashable:
        """Equal for runs that ended for one reason."""
        record = self.record
        if self.doing or record.processes.remaining:
            return record.id
        if record.hung:
            return frozenset(record.hung)
        if record.verdict is not Verdict.NONE and record.failures:
            # A flaky test comes and goes, so it is the cause only where nothing else failed.
            failures = [failure for failure in record.failures if failure.status != "flaky"]
            return frozenset((failure.test, likeness(failure)) for failure in failures or record.failures)
        if record.reason in _OF_THE_MACHINE:
            return record.reason, *(
                disk.mount for disk in record.usage.disks if disk.lowest_free < disk.floor
            )
        return record.command, record.outcome, record.reason, record.exit_code, record.doubts

    @property
    def row(self) -> tuple[str, ...]:
        """Under `COLUMNS`."""
        record = self.record
        times = utc(record.started_at), utc(record.finished_at)
        spans = span(seconds_waited(record)), span(seconds_run(record))
        head = source_summary(record.source) if record.source else "-"
        names = record.id, record.lane, title(record)
        return (
            *names,
            ending(record),
            *times,
            *spans,
            head,
            counts(record.tests),
            ", ".join(_findings(record)),
        )


def _findings(record: Record) -> Iterator[str]:
    """In a word or two each."""
    if record.rounds and not record.parts:
        passed = sum(one.verdict is Verdict.PASS for one in record.rounds)
        rounds = counted(len(record.rounds), "round")
        # A mutant's round is meant to fail, and one of triage is no attempt.
        yield f"{passed} of {rounds} passed" if all(one.role is Role.OWN for one in record.rounds) else rounds
    yield from (tag for words in words_for_findings(record) for tag in words.tags)
    yield from dict.fromkeys(trial.result for trial in (record.proof.mutants if record.proof else ()))
    yield from dict.fromkeys(f"cause: {cause.kind}" for cause in record.triage or ())
    if record.hung or (record.reason and record.reason.is_hang):
        yield "hung"
    yield from dict.fromkeys(doubt.kind for doubt in record.doubts or ())


def _novelty_lines(record: Record, failing_since: FailingSince) -> list[str]:
    """Says which failures are new, and which were known."""
    on_base = record.comparison.also_on_base if record.comparison else ()
    differs = record.comparison.differs if record.comparison else ()
    groups: dict[str, list[str]] = {"New": [], "Known": []}
    for test, since in sorted(failing_since.items()):
        if test in differs:
            groups["New"].append(f"{test} (it fails in another way on the base)")
        elif since:
            groups["Known"].append(f"{test} (since run {since})")
        elif test in on_base:
            groups["Known"].append(f"{test} (on the base too)")
        else:
            groups["New"].append(test)
    return [f"{heading}: {listed(tests, NAMED_TESTS)}." for heading, tests in groups.items() if tests]


def one_for_each_cause(items: list[Item]) -> list[Item]:
    """The newest run of each cause, which stands for the others."""
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(item.cause, []).append(item)
    return [last._replace(alike=tuple(item.record for item in earlier)) for *earlier, last in groups.values()]


class Digest(NamedTuple):
    """All that a report says."""

    as_of: str
    since: str
    lane: str | None
    items: list[Item]  # oldest first
    flaky: list[FlakyTest]
    damaged: list[str]
    records: Sequence[Record] = ()  # of each run, where some items stand for several

    def _finished_with(self, verdict: Verdict) -> list[Item]:
        return [item for item in self.items if item.record.outcome and item.record.verdict is verdict]

    @property
    def sections(self) -> dict[str, list[Item]]:
        """What needs attention, the most pressing first."""
        undecided = [
            item
            for item in self._finished_with(Verdict.NONE)
            if not item.record.cancelled_on_purpose or item.record.processes.remaining
        ]
        passed = self._finished_with(Verdict.PASS)
        sections = {
            "Failed": self._finished_with(Verdict.FAIL),
            "No verdict": sorted(undecided, key=lambda item: item.record.reason is Reason.CANCELLED),
            "Passed, with processes left": [item for item in passed if item.record.processes.remaining],
            "Unfinished": [item for item in self.items if item.doing],
        }
        return {heading: items for heading, items in sections.items() if items}

    @property
    def totals(self) -> dict[str, int]:
        states = [item.record.state for item in self.items]
        return {
            "passed": len(self._finished_with(Verdict.PASS)),
            "failed": len(self._finished_with(Verdict.FAIL)),
            "no_verdict": len(self._finished_with(Verdict.NONE)),
            "running": states.count(State.RUNNING),
            "queued": states.count(State.QUEUED),
        }

    @property
    def scope(self) -> str:
        lanes = f"lane {self.lane}" if self.lane else "every lane"
        return f"As of {utc(self.as_of)} UTC, since {utc(self.since)} UTC, for {lanes}."

    @property
    def headline(self) -> str:
        cancelled = sum(item.record.cancelled_on_purpose for item in self.items)
        labels = {"no_verdict": "without a verdict"}
        if cancelled:
            labels["no_verdict"] += f" ({cancelled:,} cancelled on purpose)"
        parts = [f"{count:,} {labels.get(name, name)}" for name, count in self.totals.items() if count]
        flaky = f" {counted(len(self.flaky), 'flaky test')}." if self.flaky else ""
        return f"{counted(len(self.items), 'run')}: {', '.join(parts)}.{flaky}" if parts else "No runs."

    def as_json(self) -> dict[str, Any]:
        return {
            "as_of": self.as_of,
            "since": self.since,
            "lane": self.lane,
            "totals": self.totals,
            "runs": self.records or [item.record for item in self.items],
            "suites": [item.record for item in self.items if item.record.id != item.run.id],
            "flaky": self.flaky,
            "failing_since": {
                item.record.id: item.failing_since for item in self.items if item.failing_since
            },
            "damaged": self.damaged,
        }


def _once_for_each_head(found: Iterable[FlakyTest]) -> list[FlakyTest]:
    """A test is found flaky anew in each job, and with each state of the uncommitted edits."""
    runs: dict[tuple[str, str | None], tuple[set[str], set[str]]] = {}
    for flaky in found:
        passed_in, failed_in = runs.setdefault((flaky.test, flaky.head), (set(), set()))
        passed_in.update(flaky.passed_in)
        failed_in.update(flaky.failed_in)
    return [FlakyTest(*key, sorted(passed), sorted(failed)) for key, (passed, failed) in runs.items()]


def flaky_evidence(flaky: FlakyTest) -> str:
    at = f", at {flaky.head[:10]}" if flaky.head else ""
    if flaky.passed_in == flaky.failed_in:
        return f"failed and passed in {listed(flaky.failed_in, 3)}{at}"
    return f"failed in {listed(flaky.failed_in, 3)}; passed in {listed(flaky.passed_in, 3)}{at}"


def gather(queue: Queue, since: float, lane: str | None) -> Digest:
    """The runs that are unfinished, or that finished after `since`."""
    as_of, observer = timestamp(), Observer(queue)
    items, unmasked, damaged = [], [], []
    for run in _touched_since(queue, since):
        try:
            record = run.unmasked_record()
        except Missing:
            continue
        except Damaged as problem:
            damaged.append(str(problem))
            continue
        if lane not in (None, record.lane) or (record.finished_at and epoch(record.finished_at) < since):
            continue
        live = None if record.outcome else observer.live(run, record)
        unmasked.append(record)
        items.append(Item(run, run.secrets().masked_in(record), activity(record, live) if live else None))
    records = [item.record for item in items]
    items = _with_suites_as_one(queue.store, items)
    known, secrets = known_failures(queue.store, unmasked), queue.store.secrets_of(one.id for one in records)
    for place, item in enumerate(items):
        failing = {secrets.masked(test): run_id for test, run_id in known.get(item.record.id, {}).items()}
        items[place] = item._replace(failing_since=failing)
    flaky = [*map(secrets.masked_in, _once_for_each_head(find_flaky(queue.store, unmasked)))]
    return Digest(as_of, timestamp(since), lane, items, flaky, damaged, records)


def _with_suites_as_one(store: Store, items: list[Item]) -> list[Item]:
    """A run that was continued gives way to its last part, and shards give way to their suite."""
    wholes: dict[str, Item] = {}
    continued = {item.record.continues for item in items}
    for item in (item for item in items if item.record.id not in continued):
        if not (shard := item.record.shard) or not batches.runs_of(store, shard.batch):
            wholes[item.record.id] = item
        elif shard.batch not in wholes:
            wholes[shard.batch] = item._replace(record=suite_of(store, shard.batch)[0])
        elif item.doing or (item.record.verdict is not Verdict.PASS and not wholes[shard.batch].doing):
            wholes[shard.batch] = item._replace(record=wholes[shard.batch].record)
    return [*wholes.values()]


def _touched_since(queue: Queue, since: float) -> Iterator[Run]:
    active = set(queue.active())
    for run in queue.store.runs(newest_first=False):
        with suppress(OSError):
            if run.id in active or run.record_file.stat().st_mtime >= since - _CLOCK_SLACK:
                yield run
