"""The command and the environment of one round: the user's, with the probes and the two files added."""

from collections.abc import Mapping
from typing import NamedTuple

from guardrun.executor.local.environment import job_environment, together
from guardrun.executor.local.sources import RoundSources
from guardrun.experiments.steps import Step
from guardrun.store.claimed import ClaimedRun
from guardrun.store.files import create_with_room
from guardrun.store.run import job_events_file, job_selection_file
from guardrun.tools import all_tools
from guardrun.tools.narrowing import narrowed
from guardrun.tools.probing import probe_variables
from guardrun.tools.selection import Selection
from guardrun.tools.tool import Wanted


class Job(NamedTuple):
    command: tuple[str, ...]
    environment: dict[str, str]
    selection: Selection | None


def job_of_round(
    claimed: ClaimedRun,
    sources: RoundSources,
    step: Step,
    number: int,
    selection: Selection | None,
    for_daemon: Mapping[str, str],
) -> Job:
    run, request = claimed.run, claimed.request
    command, environment = sources.other_checkouts.command(), sources.other_checkouts.environment()
    environment.pop("GUARDRUN_SELECT", None)  # to the user, it is the setting `select`
    own = {"GUARDRUN_EVENTS": str(job_events_file(run, number))}
    run.scratch_folder.mkdir(0o700, exist_ok=True)
    create_with_room(job_events_file(run, number))
    if selection and selection.is_by_id:
        job_selection_file(run, number).write_bytes(selection.for_the_job())
        own["GUARDRUN_SELECT"] = str(job_selection_file(run, number))
    elif step.selection:
        wanted = Wanted(step.selection.only or (), (), request.cwd, request.checkout)
        command = tuple(narrowed(command, request.settings.select, wanted))
    added = [claimed.record.injected | dict(for_daemon), own]
    if request.settings.probes:
        added += probe_variables(request, environment, selects=bool(selection))
    variables = job_environment(environment, run.id, together(added))
    if cpus := claimed.journal.cpus:
        variables = {name: str(len(cpus)) for tool in all_tools() for name in tool.cpu_variables} | variables
    if step.number:
        variables["GUARDRUN_ROUND"] = str(step.number)
    return Job(command, variables, selection)
