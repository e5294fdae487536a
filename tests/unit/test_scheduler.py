"""The one decision and the one order, on a real queue."""

import os
import random
import time
from pathlib import Path

import pytest
from shelf import PASS

from guardrun.guards.disk import DiskSample, Floor
from guardrun.guards.memory import Headroom
from guardrun.host import disk
from guardrun.host.moments import Moment
from guardrun.model import Reason, Verdict, Wait, WaitKind
from guardrun.scheduler.decision import Refuse, Start, decide
from guardrun.scheduler.estimates import Demand, Estimates, start_times
from guardrun.scheduler.reading import Reading
from guardrun.scheduler.wording import describe
from guardrun.store import durations, holds
from guardrun.store.wakeups import WakeupPipe

FREE = 1000
LOCK = Path("/no/such/heavy.lock")


def look(shelf, *, later=0, wall_step=0, free=FREE):
    reading = Reading(shelf.queue, lambda: Headroom(free, FREE, None))
    wall, boot, uptime = reading.now
    reading.now = Moment(wall + later + wall_step, boot, uptime + later)
    reading.has_dispatcher = True
    reading.assume_lock(LOCK, is_free=True)
    return reading


def arrive(shelf, request=None, **settings):
    return shelf.accept(settings={"lock_file": LOCK, **settings}, **request or {})


def ask(shelf, claimed, **how):
    reading = look(shelf, **how)
    return decide(reading.entry(claimed.run.id), reading, is_arriving=True)


def start(shelf, claimed):
    assert ask(shelf, claimed) == Start()
    shelf.queue.mark_running(claimed.run.id)
    return claimed


def places(shelf, runs, **how):
    return [ask(shelf, run, **how).place for run in runs]


def test_priority_comes_before_arrival(shelf):
    start(shelf, arrive(shelf))
    runs = [arrive(shelf, priority=priority) for priority in ("low", "normal", "high", "normal", "high")]

    assert places(shelf, runs) == [5, 3, 1, 4, 2]
    assert ask(shelf, runs[4]).behind == runs[2].run.id


def test_a_run_out_of_patience_is_no_longer_overtaken(shelf):
    start(shelf, arrive(shelf))
    runs = [arrive(shelf, priority="low", patience=60.0), arrive(shelf, priority="high", patience=3600.0)]

    assert places(shelf, runs, later=50) == [2, 1]
    assert places(shelf, runs, later=61) == [1, 2]


def test_patience_lets_one_run_through_and_then_counts_anew(shelf):
    start(shelf, arrive(shelf))
    runs = [arrive(shelf, priority="low", patience=60.0), arrive(shelf, priority="high", patience=3600.0)]
    key = shelf.queue.ticket(runs[0].run.id).patience_key
    holds.renew_patience(shelf.store, key, look(shelf, later=100).now)

    assert places(shelf, runs, later=150) == [2, 1]
    assert places(shelf, runs, later=170) == [1, 2]


def test_a_narrow_run_does_not_pass_a_wide_one_that_waits(shelf):
    start(shelf, arrive(shelf))
    start(shelf, arrive(shelf, slots=2, slot_capacity=3))
    wide, narrow = arrive(shelf, slots=2, slot_capacity=3), arrive(shelf, slots=1, slot_capacity=3)

    assert describe(ask(shelf, wide)) == "2 slots, with 1 of 3 free; next in line"
    assert ask(shelf, narrow)[2:4] == (2, wide.run.id)


@pytest.mark.parametrize("slots", [0, 2])
def test_a_running_run_keeps_its_turn_though_its_request_is_damaged(shelf, slots):
    running = start(shelf, arrive(shelf, slots=slots, slot_capacity=2))
    running.run.request_file.write_text("damaged")
    waiting = arrive(shelf, slots=slots, slot_capacity=2)
    shelf.queue.forget_all_but(set())

    assert ask(shelf, waiting).behind == running.run.id


def test_more_slots_than_there_are_is_refused(shelf):
    refusal = ask(shelf, arrive(shelf, slots=3, slot_capacity=2))

    assert (refusal.breach.exit_code, "slot_capacity" in refusal.breach.cause) == (125, True)


def test_slots_still_need_memory(shelf):
    assert ask(shelf, arrive(shelf, slots=1, memory_reserve=600), free=500).kind is WaitKind.MEMORY


def test_a_light_run_does_not_take_the_memory_that_an_earlier_one_waits_for(shelf):
    large, small = arrive(shelf, memory_reserve=600), arrive(shelf, slots=1, memory_reserve=100)
    assert ask(shelf, small, free=500) == Start()

    os.close(WakeupPipe(shelf.store, large.run.id).descriptor)  # the sign of a run that has a keeper
    large.live.publish_wait(ask(shelf, large, free=500), "memory", None)

    assert ask(shelf, small, free=500).kind is WaitKind.MEMORY
    assert ask(shelf, small, free=700) == Start()


def test_a_run_with_a_wait_of_its_own_holds_nobody_up(shelf):
    holds.pause(shelf.store, "paused")
    paused, other = arrive(shelf, {"submitted": True}, lane="paused"), arrive(shelf)
    wait = ask(shelf, paused)
    shelf.queue.stand_aside(paused.run.id, wait)

    assert (wait.kind, wait.is_own) == (WaitKind.PAUSED, True)
    assert ask(shelf, other) == Start()


@pytest.mark.parametrize("step", [86400, -86400])
def test_a_step_of_the_wall_clock_changes_no_queue_timeout(shelf, step):
    start(shelf, arrive(shelf))
    waiting = arrive(shelf, queue_timeout=60.0)

    assert isinstance(ask(shelf, waiting, later=50, wall_step=step), Wait)
    assert ask(shelf, waiting, later=61, wall_step=step).breach.reason is Reason.QUEUE_TIMEOUT


def test_the_time_before_at_is_not_waiting(shelf):
    late = arrive(shelf, {"submitted": True, "at": time.time() + 1000}, queue_timeout=60.0)

    assert ask(shelf, late, later=900).kind is WaitKind.AT
    assert ask(shelf, late, later=1050) == Start()
    assert isinstance(ask(shelf, late, later=1070), Refuse)


@pytest.mark.parametrize(("verdict", "expected"), [(Verdict.PASS, Start), (Verdict.NONE, Refuse)])
def test_after(shelf, verdict, expected):
    first = start(shelf, arrive(shelf, lock=False))
    second = arrive(shelf, {"submitted": True, "after": (first.run.id,)})
    assert ask(shelf, second) == Wait(WaitKind.AFTER, behind=first.run.id)
    shelf.finish(first, PASS._replace(verdict=verdict))

    assert type(ask(shelf, second)) is expected


def test_a_run_inside_another_does_not_wait_for_its_parents_memory(shelf):
    limits = {"memory_reserve": 600, "lane_memory": 900}
    parent = start(shelf, arrive(shelf, lock=False, **limits))

    assert ask(shelf, arrive(shelf, {"inside": parent.run.id}, **limits)) == Start()
    assert ask(shelf, arrive(shelf, **limits)).kind is WaitKind.LANE_MEMORY


def test_a_lower_floor_does_not_lift_anothers_disk_hold(shelf, monkeypatch):
    def survey(settings, *_, **__):
        floor = Floor(settings.disk_floor, 0, settings.disk_margin)
        return [(disk.Watched(Path("/"), "/", floor), DiskSample("/", 120, 1000, None))]

    monkeypatch.setattr(disk, "survey", survey)
    holds.hold_disk(shelf.store, "/", until_free=150)
    careful = arrive(shelf, {"submitted": True}, lock=False, disk_floor=100, disk_margin=50)
    careless = arrive(shelf, {"submitted": True}, lock=False, disk_floor=10, disk_margin=5)

    assert ask(shelf, careless) == Start()
    holds.lift_disk_holds(shelf.store, "/", free=120)
    assert ask(shelf, careful).kind is WaitKind.DISK
    holds.lift_disk_holds(shelf.store, "/", free=150)
    assert ask(shelf, careful) == Start()


def test_a_start_is_estimated_only_from_history(shelf):
    start(shelf, arrive(shelf, {"command": ("known",)}))
    runs = [arrive(shelf, {"command": (name,), "repeat": 2}) for name in ("known", "new", "known")]
    for seconds in (500, 90, 100):
        durations.remember(shelf.store, runs[0].request.job_key.signature, seconds)
    reading = look(shelf)
    entries = [reading.entry(run.run.id) for run in runs]
    waits = [Estimates(reading).added_to(decide(entry, reading), entry) for entry in entries]

    assert [wait.starts_in for wait in waits] == [100, 300, None]
    assert describe(waits[1]).endswith("; estimated to start in about 5m")


def test_start_times_over_slots():
    running, waiting = (
        [Demand(10, 2), Demand(30, 1)],
        [Demand(5, 2), Demand(None, 1), Demand(1, 1), Demand(1, 3)],
    )

    assert list(start_times(running, waiting, capacity=3)) == [10, 15, 15, None]


def test_every_kind_of_wait_has_a_sentence():
    assert len({describe(Wait(kind, f"about {kind}", behind="1")) for kind in WaitKind}) == len(WaitKind)


CAPACITY, FLOOR, LANE_LIMIT = 4, 100, 700


def assert_within_capacity(running):
    requests = [claimed.request for claimed in running]
    reserves = [(request.settings.lane, request.settings.memory_reserve) for request in requests]
    assert sum(request.is_heavy for request in requests) <= 1
    assert sum(request.slots for request in requests) <= CAPACITY
    assert sum(reserve for _, reserve in reserves) <= FREE - FLOOR
    assert all(sum(reserve for lane, reserve in reserves if lane == name) <= LANE_LIMIT for name in "ab")


@pytest.mark.parametrize("seed", range(4))
def test_capacity_is_never_exceeded_and_every_run_starts_in_the_end(shelf, seed):
    """New runs never stop coming, and releases come late or twice."""
    chance = random.Random(seed)
    waiting, running, released, answers = [], [], [], set()

    def new_run(priority):
        return arrive(
            shelf,
            lane=chance.choice("ab"),
            lock=chance.random() < 0.8,
            slots=chance.choice([0, 0, 1, 1, 2, CAPACITY]),
            slot_capacity=CAPACITY,
            priority=priority,
            patience=10.0,
            memory_reserve=chance.randrange(50, 401, 50),
            memory_floor=FLOOR,
            lane_memory=LANE_LIMIT,
        )

    early = [new_run(chance.choice(["low", "normal"])) for _ in range(10)]
    waiting += early
    for second in range(150):
        if not any(run in waiting for run in early):
            break
        if len(waiting) < 12:
            waiting.append(new_run("high"))
        for run in chance.sample(waiting, len(waiting)):
            decision = ask(shelf, run, later=second)
            answers.add(getattr(decision, "kind", Start))
            run.live.publish_wait(decision if isinstance(decision, Wait) else None, None, None)
            if isinstance(decision, Start):
                shelf.queue.mark_running(run.run.id)
                waiting.remove(run)
                running.append(run)
                assert_within_capacity(running)
        if running:
            released.append(running.pop(chance.randrange(len(running))))
            shelf.queue.leave(released[-1].run.id)
            chance.choice([shelf.queue.leave, shelf.queue.step_back])(chance.choice(released).run.id)

    assert not any(run in waiting for run in early)
    assert answers >= {Start, WaitKind.LOCK, WaitKind.SLOTS}
