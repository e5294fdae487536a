"""What the fuzzer calls. Whatever the bytes, a parser may only give an answer or refuse them."""

import io
from pathlib import Path

from guardrun import codec
from guardrun.results.dialects.build_output import build_error
from guardrun.results.dialects.parsing import read_report
from guardrun.results.dialects.rows import BadReport
from guardrun.results.dialects.thread_dumps import deadlocked_threads, running_in_jvm, running_in_python
from guardrun.results.dialects.traces import most_telling
from guardrun.results.dialects.writers import is_replayed
from guardrun.results.table import Status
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


TARGETS = {"reports": reports, "dumps": dumps}
