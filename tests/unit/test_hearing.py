"""From events to a table."""

import json

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from guardrun.results import hearing as module
from guardrun.results.dialects.traces import fail_alike
from guardrun.results.hearing import Hearing
from guardrun.results.pairing import paired
from guardrun.results.table import Origin, Result, Status
from guardrun.tools.selection import Selection
from guardrun.tools.tool import Chosen


def lines(*events):
    """Each is "EVENT TEST", and then perhaps a status and an attempt."""
    rows = [
        dict(zip(("event", "test", "status", "attempt"), event.split(), strict=False)) for event in events
    ]
    return "".join(json.dumps(row | {"attempt": int(row.get("attempt", 1))}) + "\n" for row in rows).encode()


def heard(*events, selection=None):
    hearing = Hearing(None, selection)
    hearing.hear(lines(*events))
    return hearing


def statuses(hearing):
    return {one.id: one.status.name for one in hearing.results(lambda _: Status.cut_off)}


@pytest.mark.parametrize(
    ("events", "status"),
    [
        (["planned a"], "planned"),
        (["planned a", "started a"], "cut_off"),
        (["ended a passed"], "passed"),
        (["ended a failed", "ended a passed"], "failed"),
        (["ended a passed", "ended a errored"], "errored"),
        (["ended a failed", "ended a passed 2"], "flaky"),
        (["ended a failed", "ended a skipped 2"], "failed"),
        (["ended a failed", "started a - 2"], "failed"),
        (["ended a passed", "started a"], "cut_off"),
        (["planned a", "ended a passed", "planned a"], "planned"),
        (["planned a", "ended a passed", "planned a", "ended a passed"], "passed"),
        (["planned a", "started a", "left a"], None),
    ],
)
def test_what_a_tests_events_come_to(events, status):
    assert statuses(heard(*events)).get("a") == status


def test_only_what_is_selected_is_due_and_the_order_is_that_of_the_starts():
    selection = Selection(tuple(Chosen(name, id=name) for name in "abc"), skip=("c",))
    hearing = heard(
        *(f"planned {name}" for name in "abcd"),
        "started b",
        "started a",
        "ended a passed",
        selection=selection,
    )

    assert [*statuses(hearing).items()] == [
        ("c", "left_out"),
        ("d", "left_out"),
        ("b", "cut_off"),
        ("a", "passed"),
    ]
    so_far = hearing.so_far()
    assert (so_far.phase, so_far.planned, so_far.tests.unfinished, so_far.running[0].test) == (
        "testing",
        2,
        1,
        "b",
    )


@pytest.mark.parametrize(
    "line",
    [
        b'{"event": "ended", "te',
        b"[]",
        b'{"event": "ended", "test": 3}',
        b'{"event": "what", "test": "b"}',
        b"\xff",
        b"[" * 100_000,
        b" " * 300_000 + b"{}",
        b'{"event": "ended", "test": "b"}',
    ],
    ids=range(8),
)
def test_a_bad_event_is_a_problem_and_the_others_still_count(line):
    hearing = heard()
    hearing.hear(line + b"\n" + lines("ended a passed"))

    assert "damaged" in hearing.problem
    assert statuses(hearing)["a"] == "passed"


def test_an_endless_stream_is_cut_back(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "LARGEST_STREAM", 1000)
    (path := tmp_path / "events").write_bytes(lines("ended a passed") * 1000)
    (hearing := Hearing(path, None)).catch_up()

    assert (hearing.problem, path.stat().st_size) == ("its events take more than 1000 B", 1001)


def test_what_comes_after_the_stop_does_not_count(tmp_path):
    (path := tmp_path / "events").write_bytes(lines("started a", "ended a failed"))
    (hearing := Hearing(path, None)).catch_up(until=len(lines("started a")) + 9)

    assert (statuses(hearing), hearing.problem) == ({"a": "cut_off"}, None)


EVENTS = st.lists(
    st.tuples(
        st.sampled_from(["planned", "started", "ended", "left"]),
        st.sampled_from("abc"),
        st.sampled_from(["passed", "failed", "skipped"]),
        st.sampled_from("12"),
    ).map(" ".join)
)


@seed(1)
@settings(max_examples=200, deadline=None, database=None)
@given(EVENTS, st.integers(1, 90))
def test_the_pieces_in_which_events_arrive_make_no_difference(events, piece):
    stream, in_pieces = lines(*events), heard()
    for start in range(0, len(stream), piece):
        in_pieces.hear(stream[start : start + piece])

    assert statuses(in_pieces) == statuses(heard(*events))
    if so_far := in_pieces.so_far():
        assert so_far.tests.failed == [*statuses(in_pieces).values()].count("failed")


def result(name, status, test_id=""):
    return Result(name, Status[status], origin=Origin(name.rpartition(".")[0]), id=test_id)


@pytest.mark.parametrize(
    ("event", "row", "standing"),
    [
        ("passed", "failed", "failed"),
        ("failed", "passed", "failed"),
        ("failed", "flaky", "flaky"),
        ("cut_off", "failed", "cut_off"),
        ("left_out", "skipped", "left_out"),
        ("planned", "skipped", "planned"),
        ("planned", "passed", "passed"),
        ("crashed", "passed", "crashed"),
        ("crashed", "errored", "errored"),
    ],
)
def test_where_a_report_and_an_event_disagree(event, row, standing):
    [test] = paired([result("T.a", event, "1")], [result("T.a", row)])

    assert (test.status.name, test.id, test.unit) == (standing, "1", "T")


def test_tests_under_other_names_count_once_and_those_of_another_tool_count_too():
    events = [result("T.a", "passed", "1"), result("T.b", "failed", "2")]
    rows = [result("T.is wrong", "failed"), result("T.is right", "passed"), result("U.c", "passed")]

    assert [(one.name, one.id) for one in paired(events, rows)] == [
        ("T.is right", "1"),
        ("T.is wrong", "2"),
        ("U.c", ""),
    ]


@pytest.mark.parametrize(
    ("one", "other", "is_alike"),
    [
        ("no /a/shop/x after 12 ms", "no /b-base/shop/x after 345 ms", True),
        ("Cart@1b6d3586 at 0x7f3a", "Cart@4554617c at 0x55d1", True),
        ("connection refused", "wrong total", False),
        ("wrong", "wrong total", False),
        (("/a/x " + "word " * 50)[:200], ("/a-base/x " + "word " * 50)[:200], True),
    ],
)
def test_failures_are_alike_but_for_numbers_and_folders(one, other, is_alike):
    assert fail_alike(Result("a", Status.failed, one), Result("a", Status.failed, other)) is is_alike
