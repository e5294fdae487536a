"""What each test has done over a lane's runs, and whether a failure had been seen before."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from statistics import median
from typing import NamedTuple

from guardrun.codec import JobText
from guardrun.errors import Refusal
from guardrun.model import Record
from guardrun.results.believed import believed_hangs, believed_rounds
from guardrun.results.flaky import FlakySearch
from guardrun.store.state import Store

LOOK_BACK_RUNS = 200  # of all lanes, for what was known before a report's first run
FailingSince = dict[str, str | None]  # by test: the run since which it has been failing, or None


class TestHistory(NamedTuple):
    """One test over a lane's runs. Each round of --repeat counts as a run."""

    test: JobText
    runs: int
    failures: int
    flaky: int  # runs in which it failed, though it has also passed on that source and in that job
    hangs: int
    usual_seconds: float | None  # the median of its passes
    last_pass: str | None  # a run's id
    last_pass_at: str | None
    last_failure: str | None


class _Tally:
    """What one test has done in the rounds that have been read so far."""

    def __init__(self) -> None:
        self.passes: list[float | None] = []  # the seconds of each
        self.failures = self.flaky = self.hangs = 0
        self.last_pass: Record | None = None
        self.last_failure: str | None = None

    def history(self, test: str) -> TestHistory:
        seconds = [taken for taken in self.passes if taken is not None]
        return TestHistory(
            test=test,
            runs=len(self.passes) + self.failures + self.hangs,
            failures=self.failures,
            flaky=self.flaky,
            hangs=self.hangs,
            usual_seconds=round(median(seconds), 3) if seconds else None,
            last_pass=self.last_pass.id if self.last_pass else None,
            last_pass_at=self.last_pass.finished_at if self.last_pass else None,
            last_failure=self.last_failure,
        )


def histories(store: Store, records: Sequence[Record]) -> list[TestHistory]:
    """By name. `records` are oldest first."""
    tallies: dict[str, _Tally] = defaultdict(_Tally)
    rounds = [one for record in records for one in believed_rounds(record)]
    search = FlakySearch(store, rounds)
    for one in rounds:
        record, table = one.record, one.table(store)
        search.note_passes(one, table)
        for test, result in table.passed.items():
            tally = tallies[test]
            tally.passes.append(result.seconds)
            tally.last_pass = record
        for test in table.failed:
            tallies[test].failures += 1
            tallies[test].last_failure = record.id
    for flaky in search.found():
        tallies[flaky.test].flaky += len(flaky.failed_in)
    for test in chain.from_iterable(map(believed_hangs, records)):
        tallies[test].hangs += 1
    return [tallies[test].history(test) for test in sorted(tallies)]


def known_failures(store: Store, records: Sequence[Record]) -> dict[str, FailingSince]:
    """For each run's id, its failed tests. One that no earlier run accounts for is new.

    That goes by the test's previous result in the same lane and job, or else in any job of the lane.
    `records` are oldest first, and include every later run of their lanes.
    """
    wanted = {test for record in records for one in believed_rounds(record) for test in one.failing}
    if not wanted:
        return {}
    lanes = {record.lane for record in records}
    earlier = [record for record in _records_before(store, records[0].id) if record.lane in lanes]
    failing_since: dict[tuple[str, Hashable], FailingSince] = defaultdict(dict)
    known = {}
    for record in (*reversed(earlier), *records):
        in_job, in_lane = failing_since[record.lane, record.job_signature], failing_since[record.lane, None]
        rounds = [one.table(store) for one in believed_rounds(record)]
        failed = {test for one in rounds for test in one.failed.keys() & wanted}
        known[record.id] = {test: in_job.get(test, in_lane.get(test)) for test in failed}
        now: FailingSince = {test: None for one in rounds for test in one.passed.keys() & wanted}
        now |= {test: since or record.id for test, since in known[record.id].items()}
        in_job |= now
        in_lane |= now
    return known


def _records_before(store: Store, run_id: str) -> Iterator[Record]:
    """Newest first."""
    runs = (run for run in store.runs(newest_first=True) if run.id < run_id)
    for run in islice(runs, LOOK_BACK_RUNS):
        with suppress(Refusal):
            yield run.unmasked_record()
