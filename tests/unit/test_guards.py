"""The guards' decisions, each with a case that fires and one that does not."""

import re

import pytest

from guardrun.guards import disk, memory
from guardrun.guards.disk import DiskSample, Floor
from guardrun.guards.jvm import heap_named_by
from guardrun.guards.memory import Headroom, Share
from guardrun.guards.progress import Speech, hear
from guardrun.model import Reason

MIB, GIB = 1 << 20, 1 << 30
FLOOR = Floor(space=10 * GIB, inodes=1000)


def disk_pause(above_floor, inodes=None):
    return disk.seconds_to_next_sample(DiskSample("/", FLOOR.space + above_floor, 100 * GIB, inodes), FLOOR)


def test_the_disk_is_sampled_faster_near_its_floor():
    assert [disk_pause(room) for room in (50 * GIB, GIB, MIB, -MIB)] == [1, 0.25, 0.01, 0.01]
    assert [disk_pause(50 * GIB, inodes) for inodes in (10**7, 21_000, 1000)] == [1, 0.1, 0.01]


def test_memory_is_sampled_faster_near_a_limit():
    assert [memory.seconds_to_next_sample(room) for room in (8 * GIB, GIB, MIB, -MIB)] == [1, 0.5, 0.1, 0.1]


def test_there_is_no_grace_at_a_tenth_over_memory():
    assert memory.check_limit(1000, 1000) is None
    assert not memory.check_limit(1100, 1000).urgent
    assert memory.check_limit(1101, 1000).urgent


def share(name, used, reserve=0, **more):
    return Share(name, "lane", reserve * MIB, 256 * MIB, used * MIB)._replace(**more)


def headroom(free, cgroup=None):
    return Headroom(free * MIB, 8 * GIB, cgroup)


def who_yields(check, shares, *arguments):
    def others(mine):
        return [other for other in shares if other is not mine]

    return [mine.run_id for mine in shares if not mine.stopping and check(mine, others(mine), *arguments)]


@pytest.mark.parametrize(
    ("check", "over", "within"),
    [(memory.check_floor, headroom(200), headroom(256)), (memory.check_lane, 1300 * MIB, 1400 * MIB)],
    ids=["floor", "lane"],
)
def test_one_run_yields_at_a_time(check, over, within):
    large, greedy, small = share("large", 900, reserve=800), share("greedy", 300), share("small", 200)

    assert who_yields(check, [large, greedy, small], within) == []
    assert who_yields(check, [large, greedy, small], over) == ["greedy"]
    # The next waits to see whether that is enough, even if the one that is going has already shrunk.
    leaving = greedy._replace(stopping=True, used=150 * MIB)
    assert who_yields(check, [large, leaving, small._replace(used=350 * MIB)], over) == []


def test_light_runs_do_not_starve_a_run_that_came_earlier():
    newcomer, first = share("newcomer", 0), share("first", 0, reserve=1000)
    light = [share("light", 300)]

    assert "run first, which came first" in memory.shortage(newcomer, light, [first], headroom(1100))
    assert memory.shortage(newcomer, light, [], headroom(1100)) is None
    # With every light run gone it would still not fit, so holding them back would help nobody.
    assert memory.shortage(newcomer, light, [first], headroom(900)) is None


@pytest.mark.parametrize(
    ("mine", "tightest", "is_within"),
    [
        ("/cg/a", None, True),
        ("/cg/a", "/cg/a", True),
        ("/cg/a/b", "/cg/a", True),
        ("/cg/ab", "/cg/a", False),
        ("/cg", "/cg/a", False),
        ("", "/cg/a", False),
    ],
)
def test_a_share_is_within_the_cgroups_around_it(mine, tightest, is_within):
    assert share("run", 0, cgroup=mine).is_within(headroom(0, tightest)) is is_within


def test_a_run_in_another_cgroup_neither_yields_for_mine_nor_takes_its_room():
    mine, elsewhere = share("mine", 100, cgroup="/cg/a"), share("other", 900, reserve=0, cgroup="/cg/b")

    assert memory.check_floor(mine, [elsewhere], headroom(200, "/cg/a")).reason is Reason.MEMORY_FLOOR
    waiting, reserving = mine._replace(reserve=GIB), elsewhere._replace(reserve=4 * GIB)
    assert memory.shortage(waiting, [reserving], [], headroom(2000, "/cg/a")) is None
    assert memory.shortage(waiting, [reserving], [], headroom(2000, "/cg"))


@pytest.mark.parametrize(
    ("chunks", "heard_at"),
    [
        ([b"socket idle", b"\r10%", b"\r20%"], 3),
        ([b"socket idle\r", b"10%\r"], 2),
        ([b"10%\r", b"socket idle\r", b"socket idle\r\n"], 1),
    ],
)
def test_a_carriage_return_ends_a_line(chunks, heard_at):
    speech = Speech()
    for second, chunk in enumerate(chunks, start=1):
        speech = hear(speech, chunk, re.compile("socket idle"), second)

    assert speech.at == heard_at


@pytest.mark.parametrize("option", ["-Xmx3g", "-mx3g", "-XX:MaxHeapSize=3g", "-Xmx0xc0000000"])
def test_every_spelling_of_a_heap_is_read(option):
    assert heap_named_by([option]) == 3 << 30
