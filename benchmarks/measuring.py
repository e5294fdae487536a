"""Clocks and counters."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import TypeVar

import psutil

from guardrun.host.deadline import Deadline

MIB = 1 << 20
Row = tuple[str, str, list[str]]  # the measure, its target, and a cell for each tool
Rows = Iterator[Row]
Subject = TypeVar("Subject")


def seconds_of(action: Callable[[], object]) -> float:
    began = time.perf_counter()
    action()
    return time.perf_counter() - began


def in_turns(subjects: Sequence[Subject], measure: Callable[[Subject], float], times: int) -> list[float]:
    """The median for each. They take turns, so that a busy moment hits all alike."""
    rounds = [[measure(subject) for subject in subjects] for _ in range(times)]
    return [median(column) for column in zip(*rounds, strict=True)]


def interleaved(actions: Sequence[Callable[[], object]], times: int) -> list[float]:
    """The median time of each, after a warm-up."""
    for action in actions:
        action()
    return in_turns(actions, seconds_of, times)


def added_time(action: Callable[[], object], without: Callable[[], object], pairs: int) -> float:
    """The median difference within a pair. For a small one, two medians would mostly differ by noise."""
    action()
    return median(seconds_of(action) - seconds_of(without) for _ in range(pairs))


def ms(seconds: float) -> str:
    decimals = 1 if seconds < 0.01 else 0
    return f"{seconds * 1000:,.{decimals}f} ms"


def mib(size: float) -> str:
    return f"{size / MIB:.1f} MiB"


def wait_for(condition: Callable[[], object]) -> None:
    Deadline(120, waiting_for="the benchmark").wait(condition, longest_pause=0.005)


def cpu_seconds(pids: Iterable[int]) -> float:
    """From the scheduler's nanoseconds."""
    files = (path for pid in pids for path in Path(f"/proc/{pid}/task").glob("*/schedstat"))
    return sum(int(path.read_text().split()[0]) for path in files) / 1e9


def core_shares(groups: Sequence[Sequence[int]], seconds: float) -> list[float]:
    before = [cpu_seconds(group) for group in groups]
    time.sleep(seconds)
    return [(cpu_seconds(group) - then) / seconds for group, then in zip(groups, before, strict=True)]


def pss(pids: Iterable[int]) -> int:
    return sum(psutil.Process(pid).memory_full_info().pss for pid in pids)
