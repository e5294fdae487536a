"""Asks for an earlier run's command again, on today's source. The earlier run stays as it is."""

from copy import copy
from typing import Any, NamedTuple

from guardrun.api import history
from guardrun.api.context import Context
from guardrun.config.resolve import Place
from guardrun.config.settings import DECLARED, Settings
from guardrun.errors import Refusal
from guardrun.results.finding import AUTO
from guardrun.results.rounds import own_rounds
from guardrun.results.table import Status
from guardrun.store.request import Request
from guardrun.store.run import Run
from guardrun.store.workspaces import is_in_a_workspace
from guardrun.tools.junit import as_it_would_pass
from guardrun.tools.narrowing import narrowed
from guardrun.tools.selection import Selection, selection_of
from guardrun.tools.tool import Failed


class Rerun(NamedTuple):
    """What to give `plan_run` or `submit`."""

    context: Context
    command: list[str]
    options: dict[str, Any]


def plan_rerun(context: Context, reference: str, *, only_failed: bool) -> Rerun:
    """The context's flags go on top of the earlier run's settings."""
    run = history.find(context, reference)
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
    if earlier.submission and earlier.submission.job_variables:
        context.remark(f"The `env` that its batch gave run {run.id} was not kept. The rerun gets your own.")
    command, selection = list(earlier.command), selection_of(run)
    if only_failed:
        if record.outcome is None:
            raise Refusal(f"Run {run.id} is still {record.state}. Wait for it, or leave out --failed.")
        failed = _failed_in(context, run, earlier)
        if again.settings.select or not again.settings.probes or not all(test.id for test in failed.tests):
            command = narrowed(command, again.settings.select, failed)
            failed = failed._replace(tests=[as_it_would_pass(test._replace(id="")) for test in failed.tests])
        selection = Selection(tuple(failed.tests), is_required=True)
        if "expect_tests" not in context.flags:
            again.settings = again.settings._replace(expect_tests=len(failed.tests))
        # A selection that matches nothing often exits 0, so the reports that were only found must now judge.
        if not again.settings.report and "report" not in context.flags:
            again.settings = again.settings._replace(report=(AUTO,))
    return Rerun(
        again, command, {"rerun_of": run.id, "chosen": selection and selection._replace(is_same_source=False)}
    )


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


def _failed_in(context: Context, run: Run, request: Request) -> Failed:
    tests = {
        key: table.chosen(test)
        for table in (one.table(context.store, whole=True).by_id for one in own_rounds(run.record()))
        for key, test in (table.failed | table.hung | table.crashed).items()
        if test.status is not Status.build_failures
    }
    if not tests:
        raise Refusal(f"No test of run {run.id} is known to have failed or hung. Leave out --failed.")
    reports = [
        path.relative_to(kept) for kept in run.files_folder.glob("*") for path in kept.rglob("TEST-*.xml")
    ]
    return Failed([*tests.values()], reports, request.cwd, request.checkout)
