"""The engine of ssh://: this machine's own queue, lock and workspaces."""

import os
import time
from collections.abc import Mapping

from guardrun.ending import housekeeping
from guardrun.executor.remote.messages import Address, Order
from guardrun.far.engine import Standing
from guardrun.far.runs import far_context, start_run
from guardrun.host.spawn import fork_detached
from guardrun.store.claimed import ClaimedRun
from guardrun.store.far import Key, forget_key, old_keys
from guardrun.store.run import Run
from guardrun.store.state import is_id
from guardrun.supervisor.preloading import OF_A_LOCAL_RUN, Preloading


class Builder:
    look_seconds = 0.02

    def __init__(self, address: Address, environment: Mapping[str, str]) -> None:
        self._lane, self._environment = address.lane, environment
        # A typo in the settings here must not keep a run from being followed or stopped.
        context = far_context(environment, address.lane, lenient=True)
        self.store, self._queue = context.store, context.queue
        self._key = Key(self.store, address.key)
        self._next_recovery = 0.0
        self._preloading: Preloading | None = None

    def prepare(self) -> None:
        self._preloading = self._preloading or Preloading(OF_A_LOCAL_RUN)

    def start(self, order: Order) -> None:
        if self._preloading:
            self._preloading.finish()
        context = far_context(self._environment, self._lane, light=order.request.settings.light)
        start_run(context, self._key, order, _fork_keeper)

    def cancel(self) -> None:
        if not self._key.take(Key.CANCELLED) and (run := self._run()) and self._queue.is_active(run.id):
            run.ask_to_cancel()
            self._queue.wake(run.id)

    def look(self) -> Standing:
        host = os.uname().nodename
        if (run := self._run()) is None:
            # If it was not cancelled, its state directory has been deleted.
            was_cancelled = self._key.holder() == Key.CANCELLED
            return Standing(
                host=host, is_over=True, may_have_run=not was_cancelled, is_known_gone=was_cancelled
            )
        is_over = self._queue.is_over(run) and not self._queue.restore(run)
        if not is_over and not run.is_alive() and time.monotonic() >= self._next_recovery:
            self._next_recovery = time.monotonic() + housekeeping.RETRY_SECONDS
            housekeeping.start(self.store, self._environment, run)
        # Retention removes only finished runs.
        return Standing(run, host, is_over=is_over, is_known_gone=not run.path.exists())

    def release(self) -> None:
        """The run stays in this machine's history, like any other."""
        for key in old_keys(self.store):
            if not self._queue.is_active(key.holder() or ""):
                forget_key(self.store, key)

    def _run(self) -> Run | None:
        holder = self._key.holder()
        return self.store.run(holder) if holder and holder != Key.CANCELLED and is_id(holder) else None


def _fork_keeper(claimed: ClaimedRun) -> None:
    """It inherits the claim and nothing of the connection, which it outlives."""
    from guardrun.supervisor.submitted import keep_stored_run

    claim = claimed.claim.descriptor
    fork_detached(lambda: keep_stored_run(claimed.store, claimed.run, claim, needs_scope=False), claim)
