"""Queues the jobs of a batch file, all or none."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from guardrun.api import daemon, requests
from guardrun.api.batch_file import BatchJob, read_batch
from guardrun.api.context import Context
from guardrun.api.requests import Draft, Plan
from guardrun.api.reuse import check_key
from guardrun.api.submit import Submitter, outliving
from guardrun.checkout.changes import is_test_run
from guardrun.config.options import Options
from guardrun.errors import Refusal
from guardrun.host.caller import Caller
from guardrun.model import Record
from guardrun.store import accepting, batches
from guardrun.tools.runners import expected_in
from guardrun.tools.scripts import read_ahead


class Batch(NamedTuple):
    records: list[Record]
    is_existing: bool  # its key named a batch that was there already, so nothing was queued


def submit_batch(context: Context, caller: Caller, file: Path, options: Options) -> Batch:
    """`options` may have the batch's `key`, and an `at` and an `until` for all of its jobs."""
    store, lane, key = context.store, context.settings.lane, options.key
    daemon.check_can_serve(context)
    jobs = read_batch(context.place.cwd / file, context.place.cwd, context.environment)
    with (
        accepting.storing(store),
        batches.keyed(store, lane, key) as existing,
        Submitter(context) as submitter,
    ):
        plans = _plan_all(context, submitter, outliving(caller), jobs, options)
        if existing:
            records = [run.record() for run in existing]
            check_key(context, plans, existing, f"batch {records[0].batch}")
        else:
            with submitter.storing(plans):
                records = _store_all(context, submitter, jobs, plans, key)
    if any(record.outcome is None for record in records):
        daemon.wake(context)
    return Batch(records, bool(existing))


def _plan_all(
    context: Context, submitter: Submitter, caller: Caller, jobs: list[BatchJob], given: Options
) -> list[Plan]:
    asked, plans = [], []
    for job, make_context in zip(
        jobs, context.for_jobs([(job.cwd, job.layers) for job in jobs]), strict=True
    ):
        with _naming(job):
            draft = Draft(job.command, _with_stricter_times(job.options, given), variables=job.environment)
            asked.append(requests.plan_of(make_context(), caller, draft, submitted=True))
    for job, plan in zip(jobs, _sharing_snapshots(jobs, asked), strict=True):
        with _naming(job):
            plans.append(submitter.with_source(plan))
    return plans


@contextmanager
def _naming(job: BatchJob) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        raise Refusal(f"{job.place}: {refusal}", refusal.exit_code) from None


def _sharing_snapshots(jobs: list[BatchJob], plans: list[Plan]) -> Iterator[Plan]:
    """If one job tests a snapshot of a checkout, so does each test run there that is free to."""
    frozen = [one.request for one in plans if requests.wants_snapshot(one.request) and not one.request.ref]
    checkouts, commands = {one.checkout for one in frozen}, {one.command for one in frozen}
    in_place: set[str | None] = set()  # the jobs that work in a checkout itself
    for job, plan in zip(jobs, plans, strict=True):
        request = plan.request
        is_free = (
            request.checkout in checkouts
            and "snapshot" not in request.origins
            and in_place.isdisjoint(job.after)
        )
        has_tests = request.command in commands or bool(expected_in(read_ahead(request.command, request.cwd)))
        if is_free and is_test_run(request, has_tests=has_tests):
            request = request._replace(settings=request.settings._replace(snapshot=True))
        if not requests.wants_snapshot(request):
            in_place.add(request.name)
        yield plan._replace(request=request)


def _with_stricter_times(own: Options, given: Options) -> Options:
    return own._replace(
        at=max(filter(None, (own.at, given.at)), default=None),
        until=min(filter(None, (own.until, given.until)), default=None),
    )


def in_batch(plan: Plan, batch: str, after: tuple[str, ...]) -> Plan:
    assert plan.request.submission
    submission = plan.request.submission._replace(batch=batch, after=after)
    return plan._replace(request=plan.request._replace(submission=submission))


def _store_all(
    context: Context, submitter: Submitter, jobs: list[BatchJob], plans: list[Plan], key: str | None
) -> list[Record]:
    records: list[Record] = []
    id_of: dict[str | None, str] = {}
    with batches.staged(context.store, context.settings.lane, key) as batch:
        for job, plan in zip(jobs, plans, strict=True):
            record = submitter.store(
                in_batch(plan, batch.id, tuple(id_of[name] for name in job.after))
            ).record
            records.append(record._replace(batch=batch.id))  # a run that is reused is in this batch too
            batch.run_ids.append(record.id)
            id_of[plan.request.name] = record.id
    return records
