"""Publishes a run's live status, which other runs and `status` read."""

import os
import time
from contextlib import suppress
from functools import cached_property

from guardrun import codec
from guardrun.host.identity import myself
from guardrun.model import TestsSoFar, Wait, WaitKind
from guardrun.store.files import FixedFile, remove, replace_file
from guardrun.store.run import HeardAt, LiveStatus, Run


class Publisher:
    """For the holder of the run's claim. Each change is written at once, and a failed write ends no run."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._status = LiveStatus(myself().identity, at=0.0)
        self._tests: TestsSoFar | None = None

    def publish_keeper(self) -> None:
        self._publish(self._status._replace(keeper_pid=os.getpid()))

    def publish_supervisor(self, cgroup: str) -> None:
        self._publish(self._status._replace(watcher=myself().identity, cgroup=cgroup))

    def publish_wait(self, wait: Wait | None, sentence: str | None, ends_at: float | None) -> None:
        is_short = wait is not None and wait.kind is WaitKind.MEMORY
        self._publish(
            self._status._replace(
                waiting=wait, waiting_for=sentence, short_of_memory=is_short, ends_at=ends_at
            )
        )

    def publish_readings(
        self, *, memory: int, cpu_share: float, output_at: float | None, ends_at: float, stopping: bool
    ) -> None:
        self._publish(
            self._status._replace(
                memory=memory, cpu_share=cpu_share, output_at=output_at, ends_at=ends_at, stopping=stopping
            )
        )

    def publish_tests(self, so_far: TestsSoFar | None) -> None:
        """In a file of their own, since the scheduler reads the other for every run."""
        before, self._tests = self._tests, so_far
        with suppress(OSError):
            if so_far and so_far != before:
                replace_file(self._run / "so-far.json", codec.line(HeardAt(time.time(), so_far)), sync=False)
            elif before and not so_far:
                remove(self._run / "so-far.json")

    def publish_round(self, title: str) -> None:
        self._publish(self._status._replace(round=title))

    def publish_memory(self, memory: int) -> None:
        self._publish(self._status._replace(memory=memory))

    def publish_stopping(self) -> None:
        self._publish(self._status._replace(stopping=True))

    def publish_stopped(self) -> None:
        self._publish(self._status._replace(memory=0, stopping=False))

    def _publish(self, status: LiveStatus) -> None:
        self._status = status._replace(at=time.time())
        with suppress(OSError):
            self._status_file.write(self._status)

    @cached_property
    def _status_file(self) -> FixedFile[LiveStatus]:
        return FixedFile(LiveStatus, os.open(self._run / "pulse", os.O_WRONLY | os.O_CREAT, 0o600))
