"""Accepts a foreground run: one that starts as soon as it has its turn, and needs no daemon."""

from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from guardrun.api import requests
from guardrun.api.context import Context
from guardrun.api.requests import Draft, Plan
from guardrun.config.resolve import Inheritance
from guardrun.config.variables import fingerprint_of
from guardrun.executor.local.environment import without_injections
from guardrun.experiments import with_sources
from guardrun.host.caller import Caller
from guardrun.host.deadline import Deadline
from guardrun.host.secrets import Secrets
from guardrun.store import accepting, nesting
from guardrun.store.claimed import ClaimedRun
from guardrun.store.source_history import history_file
from guardrun.store.state import Store

if TYPE_CHECKING:
    from guardrun.checkout.snapshots import Snapshots

ACCEPT_SECONDS = 60


def plan_run(context: Context, caller: Caller, draft: Draft, *, becomes_keeper: bool = False) -> Plan:
    enclosing = nesting.enclosing_runs(context.queue)
    nested = nesting.has_the_turn(context.settings, enclosing)
    inside, is_in_its_source = None, False
    if enclosing:
        outer_run, outer = enclosing[0]
        inside, journal = outer_run.id, outer_run.journal()
        is_in_its_source = context.place.checkout in (outer.checkout, journal and journal.workspace)
        if nested and not outer.settings.light and not (draft.rerun_of or draft.continues):
            context = context.inside(Inheritance(outer_run.id, outer.settings, is_in_its_source))
    caller = caller._replace(environment=without_injections(caller.environment, nested=True))
    plan = requests.plan_of(context, caller, draft, nested=nested, inside=inside)
    request = plan.request
    if is_in_its_source and "snapshot" not in context.flags:
        # The outer run has settled what is tested, and looks for the reports there.
        request = request._replace(settings=request.settings._replace(snapshot=False))
    plan = plan._replace(request=request)
    return _with_own_snapshot(context, plan, becomes_keeper) if requests.wants_snapshot(request) else plan


def _with_own_snapshot(context: Context, plan: Plan, becomes_keeper: bool) -> Plan:
    from guardrun.checkout.snapshots import Snapshots
    from guardrun.supervisor.preloading import OF_A_LOCAL_RUN, OF_A_REMOTE_RUN, Preloading

    watchers_code = OF_A_REMOTE_RUN if plan.request.is_remote else OF_A_LOCAL_RUN
    preloading = Preloading(watchers_code) if becomes_keeper else None
    with ExitStack() as stack:
        plan = with_snapshot(plan, stack.enter_context(Snapshots(context.store, context.environment)))
        if preloading:
            preloading.finish()
        return plan._replace(when_stored=stack.pop_all().close)


def with_snapshot(plan: Plan, snapshots: "Snapshots") -> Plan:
    derive = partial(with_sources, plan.request.experiment)
    snapshot, experiment = snapshots.take(plan.request, derive)
    request = plan.request._replace(snapshot=snapshot, experiment=experiment)
    request = request._replace(
        inputs=fingerprint_of(snapshot.tested.commit, snapshot.signature, request.environment)
    )
    return plan._replace(request=request, state=snapshots.states.get(snapshot.tested.commit))


def accept(store: Store, plan: Plan, *, with_environment: bool) -> ClaimedRun:
    """Store the run, claimed by this process. The environment is needed if another is to be its keeper."""
    request, files = plan.request, plan.files
    if with_environment:
        files = files | accepting.environment_file(plan.caller.environment)

    secrets = Secrets.among(plan.caller.environment) | Secrets.in_env_files(request.checkout) | plan.secrets
    files = files | accepting.secrets_file(secrets)
    if plan.state:
        files = files | history_file(plan.state)
    record = request.first_record("")._replace(source=plan.source)

    def store_run() -> accepting.Accepted:
        with accepting.storing(store):
            return accepting.accept(store, request, record, files)

    try:
        accepted = Deadline(ACCEPT_SECONDS, waiting_for=f"the state directory {store.path}").call(store_run)
    finally:
        plan.when_stored()
    return ClaimedRun(store, accepted.run, accepted.claim, request, accepted.record)
