"""The state that the supervisor's tasks have in common."""

import threading

from guardrun.executor.local.build_daemon import BuildDaemon
from guardrun.executor.local.channel import Channel
from guardrun.executor.local.resources import Resources
from guardrun.host.loop import Wakeup
from guardrun.host.reaper import Child
from guardrun.host.tree import OwnTree
from guardrun.model import Breach, Reason
from guardrun.store.ledger import Ledger


class Supervision:
    """The supervisor's resources, the job's tree, and the reasons to stop that its tasks have found."""

    def __init__(self, resources: Resources, channel: Channel) -> None:
        self.claimed, self.caller, self.announcer = resources.claimed, resources.caller, resources.announcer
        self.output, self.wakeup_pipe, self.lock = resources.output, resources.wakeup_pipe, resources.lock
        self.enclosure, self.job_cgroup = resources.enclosure, resources.job_cgroup
        self.keeper = resources.keeper
        self.channel = channel
        self.tree = OwnTree(Ledger(self.claimed.run).record, self.job_cgroup)
        self.build_daemon = BuildDaemon(self.claimed, self.tree)
        self.wakeup = Wakeup()  # for the task that leads the run
        self.monitor_wakeup = Wakeup()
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
            self.wakeup_pipe.wake()

    def forget_tests_breaches(self) -> None:
        """For the next round. Any other reason to stop outlasts the round in which it came."""
        for reason in Reason:
            if reason.is_of_the_tests:
                self._breaches.pop(reason, None)

    def warn(self, text: str) -> None:
        self.claimed.events.note("warning", text=text)
        self.announcer.say(text)
