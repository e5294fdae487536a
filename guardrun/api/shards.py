"""`submit --shards`: queues one snapshot as a batch of runs, each with a share of the tests."""

from collections.abc import Sequence

from guardrun.api import daemon, requests
from guardrun.api.batch import Batch, in_batch
from guardrun.api.context import Context
from guardrun.api.continuing import full_runs
from guardrun.api.requests import Draft, Plan
from guardrun.api.reuse import check_key
from guardrun.api.submit import Submitter, outliving, with_awaited_ids
from guardrun.config.settings import flag_for
from guardrun.errors import Refusal
from guardrun.host.caller import Caller
from guardrun.host.secrets import Secrets
from guardrun.model import Shard
from guardrun.results.parts import shard_selections, shares
from guardrun.results.table import Status
from guardrun.store import accepting, batches
from guardrun.tools.narrowing import narrowed_like
from guardrun.tools.selection import Selection
from guardrun.words import counted

Share = tuple[Sequence[str], Selection | None]  # a command, and its tests


def submit_shards(context: Context, caller: Caller, draft: Draft) -> Batch:
    store, lane, key = context.store, context.settings.lane, draft.options.key
    others = draft.options.given("repeat", "prove", "fail_first", "reuse")
    if others or draft.selection:
        other = flag_for(others[0] if others else "failed")
        raise Refusal(f"--shards runs one whole suite once, so it does not go with {other}. Leave one out.")
    daemon.check_can_serve(context)
    caller = outliving(caller)
    draft = with_awaited_ids(context, draft._replace(options=draft.options._replace(key=None)))
    with (
        accepting.storing(store),
        batches.keyed(store, lane, key) as existing,
        Submitter(context) as submitter,
    ):

        def plan(share: Share, shard: Shard) -> Plan:
            own = draft._replace(command=share[0], selection=share[1], shard=shard)
            return submitter.with_source(requests.plan_of(context, caller, own, submitted=True))

        whole = plan((draft.command, None), Shard(1, 1))
        if existing:
            records = [run.record() for run in existing]
            check_key(context, [whole], existing[-1:], f"batch {records[0].batch}")
        else:
            found, secrets = _shares(context, whole, draft.options.shards or 1)
            draft = draft._replace(secrets=draft.secrets | secrets)
            with batches.staged(store, lane, key) as batch:
                plans = [
                    plan(share, Shard(number, len(found), batch.id)) for number, share in enumerate(found, 1)
                ]
                records = [
                    submitter.store(in_batch(one, batch.id, draft.options.after)).record for one in plans
                ]
                batch.run_ids += [record.id for record in records]
    if any(record.outcome is None for record in records):
        daemon.wake(context)
    return Batch(records, bool(existing))


def _shares(context: Context, whole: Plan, count: int) -> tuple[list[Share], Secrets]:
    """Also returns the secrets of the run that they are made from, since its tests' names may hold some."""
    request, command = whole.request, whole.request.command
    if count == 1:
        return [(command, None)], Secrets({})
    if not (full := next(full_runs(context, request), None)):
        context.remark("No full run of this command has told of its tests yet, so this is one shard.")
        return [(command, None)], Secrets({})
    run, record, table = full
    found: list[Share]
    if table.takes_ids and request.settings.probes:
        found = [(command, selection) for selection in shard_selections(table, count)]
    elif record.source and whole.source and record.source.key == whole.source.key:  # so no test is new
        runnable = table.with_results(
            test._replace(status=Status.passed, id="") for test in table.ran.values()
        )
        found = []
        for share in shares(runnable, count):
            tests = tuple(map(runnable.chosen, share))
            narrowed = narrowed_like(run, request, request.settings.select, tests)
            found.append((narrowed, Selection(tests, is_required=True)))
    else:
        raise Refusal(
            "This suite's runner cannot leave tests out, so no shard could take those that are new since "
            f"run {record.id}. Run it whole on this source first."
        )
    if len(found) < count:
        context.remark(
            f"Its tests make only {counted(len(found), 'shard')}, since a file or a class stays whole."
        )
    return found, run.secrets()
