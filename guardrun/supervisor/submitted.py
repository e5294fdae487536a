"""The start of a keeper whose run was accepted by another process: `submit`, or a `guardrun.Client`."""

import os
from contextlib import suppress

from guardrun.ending import housekeeping, recovery
from guardrun.errors import Refusal
from guardrun.executor.local.announcer import SilentAnnouncer
from guardrun.host.caller import Caller
from guardrun.host.signals import hold_signals
from guardrun.model import Breach, Reason
from guardrun.store import batches, released
from guardrun.store.files import Claim
from guardrun.store.phase import Answer, Event, Phase
from guardrun.store.queue import Queue
from guardrun.store.run import Run
from guardrun.store.state import Store
from guardrun.supervisor.keeper import keep


def keep_stored_run(store: Store, run: Run, inherited_claim: int | None, *, needs_scope: bool) -> int:
    """Returns this process's exit code, which is 1 if the run could be neither kept nor ended."""
    hold_signals()
    if run.later_release():
        return 1
    if inherited_claim is not None:
        os.set_inheritable(inherited_claim, False)
    claim = run.claim() if inherited_claim is None else Claim(inherited_claim)
    if claim is None:
        return 0
    with claim, suppress(Refusal):
        # Read again under the claim: another keeper may have had the run since the daemon looked.
        claimed = recovery.resume(store, run, claim)
        request = claimed.request
        if request.batch in batches.still_open(store):
            return 0
        if claimed.phase is Phase.QUEUED and released.lacks_its_mutant(request.experiment.data):
            cause = "release 0.1 queued this proof without making its mutant"
            claimed.stopped_by(Breach(Reason.PREFLIGHT_FAILED, cause, "Submit it again"))
        if claimed.answer_to(Event.KEEPER_STARTED) is Answer.WATCH:
            caller = Caller(run.environment(), request.umask)
            keep(claimed, caller, SilentAnnouncer(), needs_scope=needs_scope)
            return 0
    recovery.settle(store, run, recovery.lost("the environment that was stored with it cannot be read"))
    housekeeping.start(store, os.environ, run)
    return 1 if Queue(store).is_active(run.id) else 0
