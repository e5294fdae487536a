"""Which finished runs are removed."""

import pytest

from guardrun.config.units import KIB
from guardrun.ending.retention import count_finished, remove_old_runs
from guardrun.store import hooks, lanes


@pytest.fixture
def home(tmp_path):
    (tmp_path / ".config/guardrun").mkdir(parents=True)
    return tmp_path


def finished(shelf, lane, days_ago=1, kib=0, typed=True, **limits):
    origins = {name: f"--{name.replace('_', '-')}" for name in limits if typed}
    claimed = shelf.finish(
        shelf.accept(settings={"lane": lane, **limits}, origins=origins), days_ago=days_ago
    )
    (claimed.run / "padding").write_bytes(b"x" * kib * KIB)
    claimed.is_due = count_finished(shelf.store, [(claimed.run, claimed.record, claimed.request)])
    return claimed


def kept_after_a_sweep(shelf, home, runs):
    remove_old_runs(shelf.store, {"HOME": str(home)})
    return [claimed.run.path.exists() for claimed in runs]


def test_a_lanes_keep_days_removes_only_its_own_runs(shelf, home):
    runs = [
        finished(shelf, "release", 100, keep_days=365),
        finished(shelf, "plain", 10),
        finished(shelf, "scratch"),
    ]
    assert [claimed.is_due for claimed in runs] == [False] * 3
    runs.append(finished(shelf, "scratch", days_ago=0, keep_days=0))

    assert kept_after_a_sweep(shelf, home, runs) == [True, True, False, True]


def test_lanes_share_a_keep_size_only_if_it_is_the_same(shelf, home):
    runs = [
        finished(shelf, "roomy", kib=900),
        finished(shelf, "a", kib=200, keep_size=500 * KIB),
        finished(shelf, "b", kib=200, keep_size=500 * KIB),
        finished(shelf, "b", kib=200, keep_size=500 * KIB),
    ]

    assert kept_after_a_sweep(shelf, home, runs) == [True, False, True, True]
    assert sorted(lanes.read(shelf.store).lanes) == ["b", "roomy"]
    assert not finished(shelf, "roomy").is_due


def test_a_run_that_a_queued_one_is_to_follow_is_spared(shelf, home):
    awaited, other = finished(shelf, "a", 40), finished(shelf, "a", 40)
    follower = shelf.accept(submitted=True, after=(awaited.run.id,))
    assert kept_after_a_sweep(shelf, home, [awaited, other]) == [True, False]
    shelf.finish(follower)

    assert kept_after_a_sweep(shelf, home, [awaited]) == [False]


def test_a_run_whose_hook_is_due_is_spared(shelf, home):
    runs = [finished(shelf, "a", 40), finished(shelf, "a", 40)]
    hooks.mark_due(shelf.store, runs[0].run)

    assert kept_after_a_sweep(shelf, home, runs) == [True, False]


def test_a_changed_config_file_reaches_a_lane_that_no_longer_runs(shelf, home):
    runs = [
        finished(shelf, "raised", 40),
        finished(shelf, "lowered", 10),
        finished(shelf, "typed", 10, keep_days=20),
    ]
    (home / ".config/guardrun/config.toml").write_text("keep_days = 5\n[lanes.raised]\nkeep_days = 90\n")

    assert kept_after_a_sweep(shelf, home, runs) == [True, False, True]


def test_nothing_is_removed_by_a_broken_config_file(shelf, home):
    runs = [finished(shelf, "a", 40)]
    (home / ".config/guardrun/config.toml").write_text("keep_days = 365 days\n")

    assert kept_after_a_sweep(shelf, home, runs) == [True]


def test_runs_that_were_never_counted_are_found(shelf, home):
    runs = [shelf.finish(shelf.accept(settings={"lane": "a"}), days_ago=days) for days in (40, 20)]
    runs.append(finished(shelf, "b"))

    assert runs[-1].is_due
    assert kept_after_a_sweep(shelf, home, runs) == [False, True, True]
