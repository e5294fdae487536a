"""What a failure's trace says of it, and how failures are listed."""

import pytest
from dialects import failure_with, failures, read, row, unknown

from guardrun.model import lists_every_failure
from guardrun.views.failures import lines_of_failures

JAVA = """java.lang.IllegalStateException: restart failed
\tat org.junit.Assert.fail(Assert.java:89)
\tat app//okhttp3.Call.execute(Call.kt:3)
\tat java.base/java.util.ArrayList.forEach(ArrayList.java:1511)
\tat app//com.shop.store.Index.open(Index.java:7)
\tat com.shop.IndexTest.restarts(IndexTest.java:20)
Caused by: java.io.UncheckedIOException: outer
Caused by: java.io.IOException: torn page 7
\tSuppressed: java.lang.Error: beside the point
\tCaused by: java.lang.Error: and so is this
"""
KOTLIN = "kotlin.AssertionError: no\n\tat kotlin.test.A.fail(A.kt:1)\n\tat PayKt.pays in full(pay.kts:4)"
PYTHON = """Traceback (most recent call last):
  File "/work/shop.py", line 11, in restore
OSError: torn page 7

During handling of the above exception, another exception occurred:

Traceback (most recent call last):
  File "/work/test_shop.py", line 9, in test_restores
  File "/work/shop.py", line 13, in restore
  File "/work/.venv/lib/python3.11/site-packages/db.py", line 1, in open
RuntimeError: restore failed"""
JEST = """TypeError: no
    at expect (/work/node_modules/expect/index.js:1:2)
    at process (node:internal/process/task_queues:95:5)
    at Object.<anonymous> (C:\\work\\cart.test.ts:12:3)"""


@pytest.mark.parametrize(
    ("trace", "expected"),
    [
        (JAVA, ("java.lang.IllegalStateException", "java.io.IOException: torn page 7", "Index.java:7")),
        (KOTLIN, ("kotlin.AssertionError", None, "pay.kts:4")),
        (PYTHON, ("RuntimeError", "OSError: torn page 7", "shop.py:13")),
        (JEST, ("TypeError", None, "cart.test.ts:12")),
        ("Error: no\n ❯ src/cart.test.js:1:42", ("Error", None, "cart.test.js:1")),  # noqa: RUF001 (vitest's)
        ("=== RUN TestPay\n    pay_test.go:50: no", (None, None, "pay_test.go:50")),
        ("java.lang.Error\n\tat org.junit.Assert.fail(Assert.java:89)", ("java.lang.Error", None, None)),
        ("could not reach example.org:443", (None, None, None)),
    ],
    ids=["java", "kotlin", "python", "jest", "vitest", "go", "only-libraries", "no-trace"],
)
def test_type_cause_and_place(tmp_path, trace, expected):
    [failure] = failures(read(tmp_path, unknown(row("t", failure_with(trace), "com.shop.IndexTest"))))

    assert (failure.type, failure.cause, failure.where) == expected


def lines(findings):
    are_all = lists_every_failure(findings.table.counts, failures(findings))
    return lines_of_failures([(None, failure) for failure in failures(findings)], are_all=are_all)


def test_a_failures_line_adds_what_its_message_leaves_out(tmp_path):
    failure = failure_with(JAVA, message="restart failed")

    assert lines(read(tmp_path, unknown(row("restarts", failure, "com.shop.IndexTest")))) == [
        "com.shop.IndexTest.restarts failed: restart failed "
        "(IllegalStateException at Index.java:7, caused by java.io.IOException: torn page 7)"
    ]


@pytest.mark.parametrize(("alike", "how_many"), [(11, "11"), (500, "At least 49")])
def test_alike_failures_share_a_line_and_crowd_out_no_other(tmp_path, alike, how_many):
    rows = [row(f"t{number}", '<error message="no module"/>') for number in range(alike)]

    assert lines(read(tmp_path, unknown(*rows, row("real", '<error message="wrong sum"/>')))) == [
        f"{how_many} tests (C.t0, C.t1, C.t2, …) errored: no module",
        "C.real errored: wrong sum",
    ]
