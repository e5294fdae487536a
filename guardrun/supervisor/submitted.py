"""The start of a keeper whose run was accepted by another process: `submit`, or a `guardrun.Client`."""

import os
from contextlib import suppress
from functools import partial

from guardrun.ending import housekeeping, recovery
from guardrun.errors import Refusal
from guardrun.executor.local.announcer import SilentAnnouncer
from guardrun.experiments import with_sources
from guardrun.host.caller import Caller
from guardrun.host.signals import hold_signals
from guardrun.model import Breach, Reason
from guardrun.store import batches
from guardrun.store.claimed import ClaimedRun
from guardrun.store.files import Claim
from guardrun.store.phase import Answer, Event
from guardrun.store.queue import Queue
from guardrun.store.run import Run
from guardrun.store.state import Store
from guardrun.supervisor.keeper import keep


def keep_stored_run(store: Store, run: Run, inherited_claim: int | None, *, needs_scope: bool) -> int:
    """Returns this process's exit code, which is 1 if the run could be neither kept nor ended."""
    hold_signals()
    if inherited_claim is not None:
        os.set_inheritable(inherited_claim, False)
    claim = run.claim() if inherited_claim is None else Claim(inherited_claim)
    if claim is None:
        return 0
    with claim, suppress(Refusal):
        # Read again under the claim: another keeper may have had the run since the daemon looked.
        claimed = recovery.resume(store, run, claim)
        if claimed.request.batch in batches.still_open(store):
            return 0
        if claimed.answer_to(Event.KEEPER_STARTED) is Answer.WATCH:
            caller = Caller(run.environment(), claimed.request.umask)
            _make_missing_mutant(claimed, caller)
            keep(claimed, caller, SilentAnnouncer(), needs_scope=needs_scope)
            return 0
    recovery.settle(store, run, recovery.lost("the environment that was stored with it cannot be read"))
    housekeeping.start(store, os.environ, run)
    return 1 if Queue(store).is_active(run.id) else 0


def _make_missing_mutant(claimed: ClaimedRun, caller: Caller) -> None:
    """For a --prove that release 0.1 has queued, which was to apply its patch only in its turn."""
    request = claimed.asked
    mutants = request.experiment.data.get("mutants", ())
    if not mutants or mutants[0]["source"]:
        return
    from guardrun.checkout.snapshots import Snapshots

    mutants[0]["patch"] = os.fsdecode(claimed.run.patch_file.read_bytes())
    with Snapshots(claimed.store, caller.environment) as snapshots:
        try:
            taken, experiment = snapshots.take(request, partial(with_sources, request.experiment))
        except Refusal as refusal:
            claimed.stopped_by(Breach(Reason.PREFLIGHT_FAILED, str(refusal).rstrip(".")))
            raise
        claimed.request_upgraded(request._replace(snapshot=taken.snapshot, experiment=experiment))
