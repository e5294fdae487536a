"""Runs in a real state directory, without processes."""

import os
import time
from pathlib import Path

from guardrun.config.settings import Settings
from guardrun.experiments import design_of
from guardrun.experiments.repeat import Repeat
from guardrun.model import Ending, Outcome, Verdict, timestamp
from guardrun.store import accepting
from guardrun.store.claimed import ClaimedRun
from guardrun.store.queue import Queue
from guardrun.store.request import Request, Submitted
from guardrun.store.state import Store

PASS = Ending(Outcome.COMPLETED, Verdict.PASS, 0, "The job exited with 0.")


def request_for(*, settings=None, **fields):
    nothing_scarce = {"disk_floor": 0, "inode_floor": 0, "memory_reserve": 0, "memory_floor": 0}
    usual = {"command": ("job",), "cwd": Path("/"), "checkout": Path("/"), "queued_at": time.time()}
    submission = {name: fields.pop(name) for name in fields.keys() & Submitted._fields}
    if fields.pop("submitted", False) or submission:
        fields["submission"] = Submitted(**submission)
    if repeat := fields.pop("repeat", None):
        fields["experiment"] = design_of(Repeat(repeat))
    return Request(**usual | fields, settings=Settings(**nothing_scarce | (settings or {})))


class Shelf:
    """A state directory whose runs are claimed by the test, as if it were their keeper."""

    def __init__(self, path):
        self.store = Store(path)
        self.store.create()
        self.queue = Queue(self.store)
        self._descriptors = []

    def accept(self, **fields):
        request = request_for(**fields)
        run, record, claim = accepting.accept(self.store, request, request.first_record(""), {})
        self._descriptors.append(claim.descriptor)
        return ClaimedRun(self.store, run, claim, request, record)

    def finish(self, claimed, ending=PASS, days_ago=0):
        claimed.finished(ending)
        claimed.record = claimed.record._replace(finished_at=timestamp(time.time() - days_ago * 86400))
        claimed.run.save(claimed.record, sync=False)
        claimed.leave()
        claimed.claim.release()
        return claimed

    def close(self):
        for descriptor in self._descriptors:
            os.close(descriptor)
