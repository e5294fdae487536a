"""Queues a run for the daemon."""

from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path
from typing import NamedTuple

from guardrun.api import daemon, history, requests
from guardrun.api.context import Context
from guardrun.api.requests import Draft, Plan
from guardrun.api.reuse import asks_for_reuse, check_key, reusable_run
from guardrun.api.run import accept, with_snapshot
from guardrun.checkout.changes import check_exact_head
from guardrun.checkout.snapshots import Snapshots
from guardrun.checkout.source import UNREADABLE, read_checkout
from guardrun.errors import Refusal, explain
from guardrun.executor.local.environment import without_injections
from guardrun.host.caller import Caller
from guardrun.model import Breach, Record
from guardrun.scheduler.decision import hopeless
from guardrun.scheduler.reading import Entry, Reading
from guardrun.store import accepting
from guardrun.store.snapshots import reusing
from guardrun.store.source_history import CheckoutState
from guardrun.words import listed

_SERVICE_VARIABLES = ("NOTIFY_SOCKET", "WATCHDOG_USEC", "WATCHDOG_PID")  # a timer's service has these


class Submission(NamedTuple):
    """The answer to a submission."""

    record: Record
    is_existing: bool  # its key, or --reuse, found a run that was there already, so nothing was queued


def submit(context: Context, caller: Caller, draft: Draft) -> Submission:
    """Once this returns, the run is safely on disk, and a daemon has been asked to start it."""
    store = context.store
    daemon.check_can_serve(context)
    plan = requests.plan_of(context, outliving(caller), with_awaited_ids(context, draft), submitted=True)
    with accepting.storing(store), Submitter(context) as submitter:
        plan = submitter.with_source(plan)
        with submitter.storing([plan]), accepting.keyed(store, plan.request) as keyed:
            submission = Submission(keyed.record(), True) if keyed else submitter.store(plan)
        if keyed:
            check_key(context, [plan], [keyed], f"run {keyed.id}")
    if submission.record.outcome is None:
        daemon.wake(context)
    return submission


def with_awaited_ids(context: Context, draft: Draft) -> Draft:
    """Turns each name or batch of --after into the ids of its runs."""
    references = history.with_whole_batches(context, draft.options.after)
    after = tuple(run.record().id for run in history.find_all(context, references))
    if gone := history.missing_members(context, references):
        raise Refusal(f"Whether {listed(gone, 3)} passed is no longer known. Leave out --after.")
    return draft._replace(options=draft.options._replace(after=after))


def outliving(caller: Caller) -> Caller:
    """The caller, less what belongs to a run or a service that will be gone when the job starts."""
    environment = without_injections(caller.environment, nested=False)
    kept = {name: value for name, value in environment.items() if name not in _SERVICE_VARIABLES}
    return caller._replace(environment=kept)


class Submitter(ExitStack):
    """Plans and stores the runs of one command, within a `with`. It reads or freezes each checkout once."""

    def __init__(self, context: Context) -> None:
        super().__init__()
        self._context = context
        self._snapshots = self.enter_context(Snapshots(context.store, context.environment))
        self._sources: dict[Path, CheckoutState | str | None] = {}  # text is git's error

    def with_source(self, plan: Plan) -> Plan:
        """Reads or freezes its source. It refuses now what would otherwise only be refused in the night."""
        request = plan.request
        _refuse(hopeless(Entry.unqueued(request), Reading(self._context.queue)))
        git_error = ""
        if requests.wants_snapshot(request):
            plan = with_snapshot(plan, self._snapshots)
        elif isinstance(found := self._source_of(request.checkout), str):
            git_error = found
        else:
            plan = plan._replace(state=found)
        if request.settings.exact_head:
            _refuse(check_exact_head(plan.source, git_error))
        return plan

    def _source_of(self, checkout: Path) -> CheckoutState | str | None:
        if checkout not in self._sources:
            try:
                environment, state_dir = self._context.environment, self._context.store.path
                self._sources[checkout] = read_checkout(checkout, environment, state_dir)
            except UNREADABLE as error:
                self._sources[checkout] = explain(error)
        return self._sources[checkout]

    def storing(self, plans: Iterable[Plan]) -> AbstractContextManager[None]:
        """Call `store` inside this."""
        if any(map(asks_for_reuse, plans)):
            return reusing(self._context.store.path)
        return nullcontext()

    def store(self, plan: Plan) -> Submission:
        if asks_for_reuse(plan) and (record := reusable_run(self._context.store, plan)):
            return Submission(record, is_existing=True)
        claimed = accept(self._context.store, plan, with_environment=True)
        with claimed.claim:
            return Submission(claimed.masked_record, is_existing=False)


def _refuse(breach: Breach | None) -> None:
    if breach:
        remedy = f" {breach.remedy}." if breach.remedy else ""
        raise Refusal(f"Not queued: {breach.cause}.{remedy}", breach.exit_code)
