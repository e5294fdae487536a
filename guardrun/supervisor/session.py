"""What the two watchers share, and the state that the supervisor's tasks have in common."""

import threading
from typing import NamedTuple

from guardrun.host.caller import Caller
from guardrun.host.cgroup import Enclosure, JobCgroup
from guardrun.host.identity import Identity
from guardrun.host.lock import HeavyLock
from guardrun.host.loop import Wakeup
from guardrun.host.reaper import Child
from guardrun.host.tree import OwnTree
from guardrun.model import Breach, Reason
from guardrun.store.ledger import Ledger
from guardrun.store.queue import Bell
from guardrun.supervisor.channel import Channel
from guardrun.supervisor.output import Output
from guardrun.supervisor.reporter import Reporter
from guardrun.supervisor.tenure import Tenure


class Shared(NamedTuple):
    """Opened by the keeper before it forks, so that both watchers hold it."""

    tenure: Tenure
    caller: Caller
    reporter: Reporter
    output: Output
    bell: Bell
    lock: HeavyLock | None
    enclosure: Enclosure
    job_cgroup: JobCgroup | None
    keeper: Identity


class Session:
    def __init__(self, shared: Shared, channel: Channel) -> None:
        self.tenure, self.caller, self.reporter = shared.tenure, shared.caller, shared.reporter
        self.output, self.bell, self.lock = shared.output, shared.bell, shared.lock
        self.enclosure, self.job_cgroup, self.keeper = shared.enclosure, shared.job_cgroup, shared.keeper
        self.channel = channel
        self.tree = OwnTree(Ledger(self.tenure.run).record, self.job_cgroup)
        self.wakeup = Wakeup()  # for the task that leads the run
        self.watch_wakeup = Wakeup()
        self.hurry = threading.Event()
        self.job: Child | None = None
        self.is_suspended = False
        self._breaches: dict[Reason | None, Breach] = {}

    @property
    def breach(self) -> Breach | None:
        """The first reason to stop."""
        return next(iter(list(self._breaches.values())), None)

    def stop(self, breach: Breach) -> None:
        """Ask for the run to end. Any thread may."""
        is_news = breach.reason not in self._breaches
        self._breaches.setdefault(breach.reason, breach)
        if is_news or (breach.urgent and not self.hurry.is_set()):
            if breach.urgent:
                self.hurry.set()
            self.bell.ring()

    def forget_hang(self) -> None:
        """For the next round. Any other reason to stop outlasts the round in which it came."""
        for reason in (Reason.TIMEOUT, Reason.STALLED):
            self._breaches.pop(reason, None)

    def warn(self, text: str) -> None:
        self.tenure.events.note("warning", text=text)
        self.reporter.say(text)
