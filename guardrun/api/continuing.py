"""What a run takes over from an earlier one, for `rerun --unfinished` and `rerun --triage`."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice

from guardrun.api import history
from guardrun.api.context import Context
from guardrun.api.requests import Draft
from guardrun.api.suites import suite_of
from guardrun.checkout.changes import changes_between, may_change
from guardrun.checkout.git import Git
from guardrun.checkout.ignored import ignored_changes, ignored_in
from guardrun.checkout.source import GIT_SECONDS, job_period, read_checkout, read_status
from guardrun.config.variables import deciding_variables, fingerprint_of
from guardrun.errors import Refusal
from guardrun.host.deadline import Deadline
from guardrun.model import Outcome, Record, Role, Round, Source, Verdict, epoch
from guardrun.results.believed import believed, rounds_of, suite_table
from guardrun.results.parts import OF_THE_SUITE, are_results_sound, whole
from guardrun.results.table import Status, Table
from guardrun.results.table_files import encoded, load_table
from guardrun.store.request import Request
from guardrun.store.run import EARLIER_FILES, Run
from guardrun.store.source_history import read_history
from guardrun.tools.narrowing import narrowed_like
from guardrun.tools.selection import Selection
from guardrun.words import listed

LOOK_BACK_RUNS = 2000


def building_on(context: Context, run: Run, draft: Draft) -> Draft:
    """Gives the draft that run's source. Without a snapshot, the checkout must still hold it."""
    request, record = run.request(), run.record()
    if draft.options.given("ref", "shards"):
        raise Refusal(f"This builds on run {run.id} and its source, so it takes neither --ref nor --shards.")
    if request.experiment.rounds > 1:
        raise Refusal(f"Run {run.id} ran its suite several times, so it has no one result to build on.")
    if not request.snapshot and (problem := _why_gone(context, run, record)):
        raise Refusal(
            f"The source of run {run.id} is gone: {problem}. Run the whole suite again, and use "
            "--snapshot to keep it."
        )
    assert record.ending
    if not are_results_sound(record.ending):
        doubt = min(record.doubts or (), key=lambda one: one.kind.belief)
        raise Refusal(f"The results of run {run.id} are in doubt: {doubt.cause}. Run the whole suite again.")
    return draft._replace(snapshot=request.snapshot, options=draft.options._replace(ref=request.ref))


def _why_gone(context: Context, run: Run, record: Record) -> str | None:
    checkout, then, source = context.place.checkout, read_history(run), record.source
    period = job_period(record.started_at, record.finished_at) if record.started_at else None
    now = read_checkout(checkout, context.environment, context.store.path, period)
    if not now or not now.source or not then or not source:
        return "git cannot say what it was"
    git = Git.in_checkout(checkout, context.environment, Deadline(GIT_SECONDS, waiting_for="git"))
    changes, request = (
        [*then.changed, *changes_between(git, then.started or then.accepted, now)],
        run.request(),
    )
    if changed := [name for name in dict.fromkeys(changes) if not may_change(name, request)]:
        return f"{listed(changed, 3)} changed since"
    if source.changed_during_run and not then.changed:
        return "the checkout was switched while it ran"
    # A commit may have made tracked files of them, which changes nothing.
    if now.source.untracked != source.untracked and now.source.fingerprint == source.fingerprint:
        return "its untracked files have changed since"
    ignored = ignored_in(git, read_status(git, context.store.path, with_ignored=True), request.settings)
    ended, earlier = epoch(record.finished_at or record.queued_at), then.left.ignored if then.left else ()
    touched = ignored_changes(ignored, checkout, request.settings, earlier, ended)
    if changed := [name for name in touched if not may_change(name, request)]:
        return f"the ignored {listed(changed, 3)} changed since"
    return None


def beginning_with(run: Run, table: Table, draft: Draft) -> Draft:
    """Makes what that run has found the draft's first round."""
    record = run.unmasked_record()
    ending, own = record.ending, rounds_of(record, *OF_THE_SUITE)
    assert ending
    if len(own) == 1:  # without what a comparison or triage has added
        ending = ending._replace(message=own[0].ending.message)
    files = dict(zip(EARLIER_FILES, encoded(table), strict=True))
    return draft._replace(earlier=Round(ending, 1, Role.EARLIER), earlier_files=files)


def failure_of(context: Context, run: Run) -> Table:
    record = run.record()
    table = suite_table(context.store, record)
    if record.verdict is not Verdict.FAIL or not (table.failed or table.crashed):
        raise Refusal(f"No test is known to have failed run {run.id}, so there is none to examine.")
    return table


def unfinished_of(
    context: Context, run: Run, selection: Selection | None
) -> tuple[Table, list[str], Selection | None]:
    """What it has found, and the command and the selection that go on from there."""
    request, record = run.request(), run.record()
    if (later := history.last_part(context.store, run)).id != run.id:
        raise Refusal(f"Run {later.id} has gone on with run {run.id}. Name that one.")
    for one in rounds_of(record, Role.OWN):
        if one.tests and one.tests.ran and not load_table(run, one.number).results:
            raise Refusal(f"The list of tests of run {run.id} was not kept. Run the whole suite again.")
    table = suite_table(context.store, record)
    nothing_left = f"Run {run.id} has no test left to run. `guardrun rerun {run.id}` runs them all again."
    if not table.outstanding and (
        record.outcome is Outcome.COMPLETED or (table.takes_ids and not table.has_more)
    ):
        raise Refusal(nothing_left)
    if (
        record.doubts is None
        and record.outcome is Outcome.COMPLETED
        and record.verdict is Verdict.NONE
        and table.failures
    ):
        raise Refusal(f"The failures of run {run.id} are in doubt. Run the whole suite again.")
    if (table.takes_ids and context.settings.probes) or (request.shard and not table.results):
        return table, [*request.command], selection
    if not request.continues:  # or else it has the plan already
        if not (full := next(_plans_for(context, request, record.source), None)):
            raise Refusal(
                f"The runner of run {run.id} cannot leave tests out, and no full run on the same source says "
                "which tests there are. Run the whole suite again."
            )
        known = {test.name for test in table.results if test.status > Status.cut_off}
        planned = (
            test._replace(status=Status.planned) for test in full.ran.values() if test.name not in known
        )
        table = whole([table, table.with_results(planned)])
    if not (rest := [table.chosen(test)._replace(id="") for test in table.outstanding]):
        raise Refusal(nothing_left)
    if "expect_tests" not in context.flags:
        context.settings = context.settings._replace(expect_tests=min(1, context.settings.expect_tests))
    command = narrowed_like(run, request, context.settings.select, rest)
    by_name = Table(table.results, fail_on_flaky=table.fail_on_flaky)
    return by_name, command, Selection(tuple(rest), is_required=True)


def _plans_for(context: Context, request: Request, source: Source | None) -> Iterator[Table]:
    for _, record, table in full_runs(context, request):
        if source and record.source and record.source.key == source.key:
            yield table


def full_runs(context: Context, request: Request) -> Iterator[tuple[Run, Record, Table]]:
    """Yields the runs of the same suite in which every test got a result, on any machine.

    The newest comes first.
    """
    seen: set[str] = set()
    for run in islice(context.store.runs(newest_first=True), LOOK_BACK_RUNS):
        with suppress(Refusal, OSError):
            record = run.record()
            if (
                record.lane != request.settings.lane
                or not record.tests
                or record.outcome is not Outcome.COMPLETED
            ):
                continue
            theirs = run.request()
            if theirs.job_key.suite != request.job_key.suite or theirs.experiment.rounds > 1:
                continue
            if record.shard and record.shard.batch not in seen:
                seen.add(record.shard.batch)
                record, table = suite_of(context.store, record.shard.batch)
            elif theirs.selection:
                continue
            else:
                table = suite_table(context.store, record)
            table = believed(table, record.ending) if record.ending else Table()
            if table.ran and not table.outstanding and _is_whole(record, table):
                yield run, record, table


def _is_whole(record: Record, table: Table) -> bool:
    """After a failure, many a tool never comes to its other tests."""
    if record.verdict is not Verdict.PASS:
        return (
            record.verdict is Verdict.FAIL and all(test.id for test in table.results) and not table.has_more
        )
    # The tests of a runner that is not heard run in each part.
    has_unheard = not all(one.heard for one in record.runners or ())
    return not (record.tests and record.tests.partial) or (has_unheard and table.takes_ids)


def variables_of(run: Run, environment: Mapping[str, str]) -> dict[str, str]:
    """Returns those that the run's job had. A caller with the very same ones can stand in for them."""
    own = deciding_variables({**environment, **(run.batch_variables() or {})})
    if (kept := run.kept_variables()) is None and fingerprint_of(own) != run.request().environment:
        raise Refusal(
            f"The variables of run {run.id} were not kept, and yours are not known to be the same. "
            "Go on from the shell that started it, or run the whole suite again."
        )
    return own if kept is None else kept
