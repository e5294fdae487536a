"""Asks for an earlier run's command again. The earlier run keeps its verdict."""

from copy import copy

from guardrun.api import history
from guardrun.api.context import Context
from guardrun.api.continuing import beginning_with, building_on, failure_of, unfinished_of, variables_of
from guardrun.api.requests import Draft
from guardrun.config.options import Options
from guardrun.config.resolve import Place
from guardrun.config.settings import AUTO, DECLARED, Settings
from guardrun.errors import Refusal
from guardrun.executor.local.environment import without_injections
from guardrun.model import Role
from guardrun.results.believed import is_in_parts, rounds_of, suite_table
from guardrun.results.table import Status
from guardrun.results.table_files import load_table
from guardrun.store.request import Request
from guardrun.store.run import Run
from guardrun.store.workspaces import is_in_a_workspace
from guardrun.tools.junit import as_it_would_pass
from guardrun.tools.narrowing import narrowed_like
from guardrun.tools.selection import Selection, selection_of
from guardrun.tools.tool import Chosen


def plan_rerun(context: Context, reference: str, options: Options) -> tuple[Context, Draft]:
    """Returns what to give `plan_run` or `submit`.

    The context's flags go on top of the earlier run's settings.
    """
    run = history.find(context, reference)
    try:
        return _rerun_of(context, run, options)
    except Refusal as refusal:  # it may name a test
        raise Refusal(run.secrets().masked(str(refusal)), refusal.exit_code) from None


def _rerun_of(context: Context, run: Run, options: Options) -> tuple[Context, Draft]:
    record, earlier = run.record(), run.request()
    if is_in_a_workspace(context.store.path, earlier.cwd):
        raise Refusal(
            f"Run {run.id} was started inside the snapshot of run {earlier.inside}. Rerun that one."
        )
    if not earlier.cwd.is_dir():
        raise Refusal(f"Run {run.id} was made in {earlier.cwd}, which is gone. Use `guardrun run`.")
    again = copy(context)
    again.place = Place(earlier.cwd, earlier.checkout)
    today = _taken_from_today(context, earlier)
    again.settings = _merged(earlier.settings, context.settings, today)
    again.origins = earlier.origins | {name: context.origins[name] for name in today}
    draft = Draft(
        earlier.command, options, selection_of(run), _batch_variables(run, earlier), rerun_of=run.id
    )._replace(secrets=run.secrets())
    if (asked := options.given("failed", "unfinished", "triage")) and record.outcome is None:
        raise Refusal(f"Run {run.id} is still {record.state}. Wait for it, or leave out --{asked[0]}.")
    if options.unfinished and options.failed:
        raise Refusal("--unfinished never runs a failed test again, so it does not go with --failed.")
    if options.unfinished:
        draft = building_on(again, run, draft)._replace(continues=run.id, rerun_of=None, shard=earlier.shard)
        table, command, selection = unfinished_of(again, run, draft.selection)
        variables = variables_of(run, without_injections(context.environment, nested=False))
        draft = draft._replace(command=command, selection=selection, environment=variables)
        return again, beginning_with(run, table, draft)
    if options.failed:
        command, selection = _only_failed(again, run, earlier)
        draft = draft._replace(command=command, selection=selection)
    elif options.triage:
        return again, beginning_with(run, failure_of(again, run), building_on(again, run, draft))
    return again, draft._replace(selection=draft.selection and draft.selection._replace(is_same_source=False))


def _batch_variables(run: Run, earlier: Request) -> dict[str, str]:
    variables = run.batch_variables()
    if variables is None and earlier.submission and earlier.submission.job_variables:
        raise Refusal(
            f"The `env` that its batch gave run {run.id} was not kept, so a rerun would test something else. "
            "Queue the batch again."
        )
    return variables or {}


def _only_failed(context: Context, run: Run, earlier: Request) -> tuple[list[str], Selection]:
    """This changes the context's settings, since a selection that matches nothing often exits 0."""
    command, tests, settings = list(earlier.command), _failed_in(context, run), context.settings
    if settings.select or not settings.probes or not all(test.id for test in tests):
        command = narrowed_like(run, earlier, settings.select, tests)
        tests = [as_it_would_pass(test._replace(id="")) for test in tests]
    if "expect_tests" not in context.flags:
        context.settings = context.settings._replace(expect_tests=1)
    if not settings.report and "report" not in context.flags:
        context.settings = context.settings._replace(report=(AUTO,))
    return command, Selection(tuple(tests), is_required=True)


def _taken_from_today(context: Context, earlier: Request) -> set[str]:
    names = {"state_dir", *context.flags}
    names.update(name for name in DECLARED if context.origins[name] == "light")
    if earlier.origins and "queue_timeout" not in earlier.origins:  # its default depends on --submit
        names.add("queue_timeout")
    if context.settings.select and context.place.checkout == earlier.checkout:  # it may be set only now
        names.add("select")
    return names


def _merged(earlier: Settings, today: Settings, names: set[str]) -> Settings:
    """A limit that is given now takes along the earlier ones that would contradict it."""
    merged = earlier._replace(**{name: getattr(today, name) for name in names})
    if "jvm_max_heap" not in names:
        merged = merged._replace(jvm_max_heap=max(merged.jvm_max_heap, merged.jvm_heap))
    if "jvm_heap" not in names:
        merged = merged._replace(jvm_heap=min(merged.jvm_heap, merged.jvm_max_heap))
    if "memory_reserve" not in names and names & {"memory", "lane_memory"}:
        limits = merged.memory, merged.lane_memory or merged.memory
        merged = merged._replace(memory_reserve=min(merged.memory_reserve, *limits))
    return merged


def _failed_in(context: Context, run: Run) -> list[Chosen]:
    """Adds the tests that triage has found to make them fail.

    One that is in doubt is worth running again too.
    """
    record = run.unmasked_record()
    of_rounds = (load_table(run, one.number, whole=True) for one in rounds_of(record, Role.OWN))
    tables = [suite_table(context.store, record)] if is_in_parts(record) else of_rounds
    polluters = {name for cause in record.triage or () for name in cause.polluters}
    tests = {
        key: table.chosen(test)
        for table in (table.by_id for table in tables)
        for key, test in table.worst.items()
        if key in table.failed or test.status in (Status.hung, Status.crashed) or test.name in polluters
        if test.status is not Status.build_failures
    }
    if not tests:
        raise Refusal(f"No test of run {run.id} is known to have failed or hung. Leave out --failed.")
    return [*tests.values()]
