"""Parsers read back what is written, and meet anything else with their own error or with nothing."""

import json
import os
import re
import struct
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.sax.saxutils import quoteattr

import pytest
from dialects import parse_report
from hypothesis import given, settings
from hypothesis import strategies as st

from guardrun import codec
from guardrun.config import units
from guardrun.guards.progress import Speech, hear
from guardrun.host import cgroup, jvm
from guardrun.host.identity import Identity, parse_stat
from guardrun.host.mounts import parse_mounts
from guardrun.model import Record
from guardrun.results.dialects.rows import BadReport
from guardrun.store import log
from guardrun.store.ledger import parse_ledger
from guardrun.store.run import Run
from guardrun.store.state import id_at, milliseconds_of
from guardrun.views.text import plain

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=80)
settings.load_profile("seeded")

counts = st.integers(0, 2**40)
unit_like = st.text("0123456789.,-+e kKmMgGiBbsdh%∞٣", max_size=12)


@st.composite
def damaged(draw, data):
    start = draw(st.integers(0, len(data)))
    return data[:start] + draw(st.binary(max_size=8)) + data[start + draw(st.integers(0, 40)) :]


@given(counts, st.sampled_from("kmgt"), st.sampled_from(["", "b", "iB"]), st.booleans())
def test_sizes_are_binary_in_any_spelling(count, prefix, suffix, shouted):
    text = f"{count} {prefix}{suffix}".upper() if shouted else f"{count}{prefix}{suffix}"

    assert units.parse_size(text) == count * 1024 ** ("kmgt".index(prefix) + 1)


@given(counts, st.integers(1, 10**8))
def test_what_is_printed_can_be_typed_back(count, seconds):
    assert units.parse_size(units.size(count)) == pytest.approx(count, rel=0.05)
    assert seconds - 60 < units.parse_duration(units.duration(seconds)) <= seconds


@given(unit_like | st.text())
def test_other_text_is_a_value_error_and_never_a_negative_or_endless_value(text):
    for parse in (units.parse_size, units.parse_duration):
        with suppress(ValueError):
            assert 0 <= parse(text) < float("inf")
            assert not set(text) & set(",-%")


@given(st.integers(1_700_000_000, 1_900_000_000), st.integers(4, 23), st.integers(0, 59))
def test_a_clock_time_is_the_next_one_or_the_last(now, hour, minute):
    ahead, behind = (units.parse_time(f"{hour}:{minute:02}", now=now, past=past) for past in (False, True))

    assert now - 25 * 3600 <= behind < now < ahead <= now + 25 * 3600
    assert time.localtime(ahead)[3:5] == time.localtime(behind)[3:5] == (hour, minute)


@given(st.binary(max_size=15) | st.just(b") Z 1 ("), counts)
def test_no_process_name_shifts_the_fields_of_stat(name, ticks):
    process = parse_stat(b"41 (%b) S 7 0 9 %b1 0 %d 0 3 0\n" % (name, b"0 " * 13, ticks))

    assert (process.pid, process.state, process.parent, process.start_ticks) == (41, "S", 7, ticks)


STAT = b"41 (sh) S 7 0 9 " + b"0 " * 13 + b"1 0 12345 0 3 0\n"


@given(st.integers(0, len(STAT)))
def test_a_stat_line_cut_short_is_a_value_error_or_has_the_true_identity(length):
    if length < STAT.index(b" 3 ") + 2:
        with pytest.raises(ValueError):
            parse_stat(STAT[:length])
    else:
        assert parse_stat(STAT[:length])[:2] == (41, 12345)


@given(damaged(STAT))
def test_a_damaged_stat_line_is_a_value_error_or_gives_only_what_it_says(line):
    with suppress(ValueError):
        process = parse_stat(line)
        assert process.start_ticks in [
            int(word) for word in line.split() if re.fullmatch(rb"[-+]?[\d_]+", word)
        ]


@given(st.text(st.characters(exclude_characters="\0/", exclude_categories=["Cs"]), min_size=1))
def test_any_mount_point_is_read_back(name):
    escaped = re.sub(r"[ \t\n\\]", lambda match: f"\\{ord(match[0]):03o}", f"/x{name}")
    [mount] = parse_mounts(f"36 35 98:0 / {escaped} rw shared:1 - cgroup2 none rw\n")

    assert cgroup.locate_cgroup("0::/a/b\n", [mount]) == Path(f"/x{name}/a/b")


@given(st.dictionaries(st.text("abc_", min_size=1), counts))
def test_cgroup_counters_are_read_back(counters):
    assert (
        cgroup.parse_counters("".join(f"{name} {n}\n" for name, n in counters.items()).encode()) == counters
    )


def hsperfdata(counters, order="<"):
    entries = b""
    for name, value in counters.items():
        label = name.encode() + b"\0"
        entries += struct.pack(order + "IIIc3xI", 28 + len(label), 20, 0, b"J", 20 + len(label))
        entries += label + struct.pack(order + "q", value)
    head = b"\xca\xfe\xc0\xc0" + bytes([order == "<", 2, 0, 1]) + bytes(16)
    return head + struct.pack(order + "II", 32, len(counters)) + entries


@given(st.dictionaries(st.text("abc.", min_size=1), counts), st.sampled_from("<>"))
def test_hsperfdata_is_read_in_either_byte_order(counters, order):
    assert jvm.parse_counters(hsperfdata(counters, order)) == counters


GENERATIONS = {"sun.gc.generation.0.maxCapacity": 1 << 30, "sun.gc.generation.1.maxCapacity": 7}


@given(st.integers(0, len(hsperfdata(GENERATIONS))), st.binary(max_size=40))
def test_damage_in_hsperfdata_costs_no_counter_before_it(length, rubbish):
    first_name, first_value = next(iter(GENERATIONS.items()))
    cut_short = hsperfdata(GENERATIONS)[:length]
    has_the_first = length >= len(hsperfdata({first_name: first_value}))

    assert jvm.heap_in(jvm.parse_counters(cut_short)) == (first_value if has_the_first else None)
    counters = jvm.parse_counters(cut_short + rubbish)
    assert counters.get(first_name) == first_value or not has_the_first


@given(st.lists(st.tuples(st.integers(2, 4_000_000), counts, st.text()), min_size=1), st.data())
def test_a_ledger_line_cut_short_costs_only_itself(entries, data):
    lines = [f"\n{json.dumps(['boot', 'ns', *entry])}" for entry in entries]
    cut = data.draw(st.integers(0, len(lines) - 1))
    lines[cut] = lines[cut][: data.draw(st.integers(0, len(lines[cut]) - 1))]
    del entries[cut]

    assert set(parse_ledger("".join(lines).encode())) == {
        Identity("boot", "ns", *entry[:2]) for entry in entries
    }


@given(st.integers() | st.booleans() | st.floats() | st.none())
def test_the_ledger_never_yields_a_pid_that_means_many_processes(pid):
    assert all(entry.pid > 1 for entry in parse_ledger(json.dumps(["b", "n", pid, 1, "x"]).encode()))


@given(
    st.dictionaries(st.text(st.characters(categories=["L", "P", "S"]), max_size=20), st.booleans()), st.text()
)
def test_a_report_keeps_every_test_whatever_its_output(tests, output):
    captured = f"<system-out><![CDATA[{output.replace(']', '')}]]></system-out>"
    rows = (
        f"<testcase name={quoteattr(name)}>{'<failure/>' * fails}{captured}</testcase>"
        for name, fails in tests.items()
    )
    results = parse_report(f"<testsuite>{''.join(rows)}</testsuite>")

    assert {result.name: result.status.is_failure for result in results} == tests


JUNIT = (
    b'<testsuites><testsuite><testcase name="a"><error>x</error></testcase><error/></testsuite></testsuites>'
)
KOMPILE = (
    b'<tests><test name="a"/><attempt-history name="a"><attempt success="true"/></attempt-history></tests>'
)


@given(damaged(JUNIT) | damaged(KOMPILE))
def test_a_damaged_report_is_a_bad_report(data):
    with suppress(BadReport):
        assert len(parse_report(data)) <= 2


RECORD = Record(1, "id", "lane", None, ("job",), "/", "queued", "2026-01-05T04:39:12Z")


@given(damaged(codec.dumps(RECORD).encode()))
def test_a_damaged_record_is_a_value_error_or_has_the_values_of_its_file(data):
    try:
        record = codec.loads(Record, data)
    except ValueError:
        return
    given = json.loads(data)

    assert (record.id, record.cwd, list(record.command)) == (given["id"], given["cwd"], given["command"])
    assert codec.loads(Record, codec.dumps(record)) == record


@pytest.mark.parametrize(
    "wrong", [{"command": "job"}, {"command": [1]}, {"outcome": "completed", "exit_code": "0"}, {"id": None}]
)
def test_a_record_with_a_value_of_the_wrong_type_is_a_value_error(wrong):
    with pytest.raises(ValueError, match="expected"):
        codec.loads(Record, json.dumps(json.loads(codec.dumps(RECORD)) | wrong))


@given(st.lists(st.integers(0, 3000), max_size=20))
def test_a_log_stays_within_its_limit_and_keeps_its_ends_in_place(sizes):
    output = b""
    with TemporaryDirectory() as folder:
        writer = log.LogWriter(run := Run("id", Path(folder)), 1024)
        for size in sizes:
            writer.write(chunk := os.urandom(size))
            output += chunk
        pieces = list(log.read(run))

    assert all(output[offset : offset + len(piece)] == piece for offset, piece in pieces)
    kept = b"".join(piece for _, piece in pieces)
    assert len(kept) <= 1024
    assert (kept[:512], kept[-384:]) == (output[:512], output[-384:])


@given(st.lists(st.integers(1, 12), min_size=1))
def test_an_idle_notice_is_no_progress_however_it_is_cut(sizes):
    speech, rest = Speech(), b"12:00 Control socket idle for 60s\n" * 2
    for size in (*sizes, len(rest)):
        speech, rest = hear(speech, rest[:size], re.compile("socket idle"), now=5.0), rest[size:]

    assert speech.at == 0
    assert hear(speech, b"compiling", re.compile("socket idle"), now=6.0).at == 6


@given(st.integers(0, 2**45 - 1), st.integers(0, 2**45 - 1))
def test_ids_sort_by_time(one, other):
    assert (id_at(one) < id_at(other)) == (one < other)
    assert milliseconds_of(id_at(one)) == one


@given(st.text(st.characters()))
def test_plain_text_is_one_line_without_escapes(text):
    assert not set(plain(text)) & set("\x1b\x9b\r\n\x07")
    assert len(plain(text).encode().splitlines()) <= 1
