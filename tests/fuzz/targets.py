"""What the fuzzer calls. Whatever the bytes, a parser may only give an answer or refuse them."""

import io
import json
import os
from pathlib import Path

from guardrun import codec
from guardrun.results.dialects.build_output import build_error
from guardrun.results.dialects.parsing import read_report
from guardrun.results.dialects.rows import BadReport
from guardrun.results.dialects.thread_dumps import deadlocked_threads, running_in_jvm, running_in_python
from guardrun.results.dialects.traces import most_telling
from guardrun.results.dialects.writers import is_replayed
from guardrun.results.hearing import Hearing
from guardrun.results.pairing import paired
from guardrun.results.table import Status, Table
from guardrun.results.table_files import encoded
from guardrun.tools.probes import doctests, go, libtest
from guardrun.tools.probes.telling import Teller
from guardrun.views.failures import lines_of_failures

SEEDS = Path(__file__).parent / "seeds"


def reports(data):
    try:
        as_found = read_report(io.BytesIO(data), "auto")
    except BadReport:
        return
    is_replayed(as_found, began=1e9, written=2e9)
    bad = [result for result in as_found.results if result.status >= Status.flaky]
    failures = most_telling(bad, 50)
    codec.line(failures)
    "".join(lines_of_failures([(None, failure) for failure in failures], are_all=True)).encode()

    # Merging namesakes may turn a failed row into a flaky test, but must never lose it.
    row_by_row = read_report(io.BytesIO(data), "tests")
    if any(result.status.is_failure for result in row_by_row.results):
        assert bad


def dumps(data):
    text = data.decode(errors="replace")
    for running in (*running_in_jvm(text), *running_in_python(text)):
        assert running.function.test
    deadlocked_threads(text)
    build_error(text)


def events(data):
    hearing = Hearing(Path(os.devnull), None)
    hearing.hear(data)
    hearing.end()
    results = hearing.results(lambda _: Status.cut_off)
    codec.line(so_far := hearing.so_far())
    encoded(Table(paired(results, results[::-1])))
    if so_far:
        assert so_far.tests.failed == Table(results).counts.failed


class Told(Teller):
    """Gives what a probe tells straight to the reader of events."""

    def __init__(self):
        self.only, self.skip, self.hearing = None, set(), Hearing(None, None)

    def tell(self, event, test, **more):
        self.hearing.hear(json.dumps({"event": event, "test": test, **more}).encode() + b"\n")


def output(data):
    """Of Go's and Rust's test programs."""
    told = Told()
    rust = libtest.LibtestOutput(told, "shop/src/lib.rs", "shop")
    rust.pending = dict.fromkeys(rust.plan(["tests::adds", "tests::breaks"]))
    readers = [
        go.VerboseOutput(told, "shop", is_marked=is_marked, is_quiet=False) for is_marked in (True, False)
    ]
    for reader in (*readers, rust, doctests.DoctestOutput(told, "shop", "shop")):
        for line in data.splitlines(keepends=True):
            reader.read(line)
    rust.end(len(data) % 2)
    assert told.hearing.problem is None


TARGETS = {"reports": reports, "dumps": dumps, "events": events, "output": output}
