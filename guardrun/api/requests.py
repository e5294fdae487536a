"""Makes the plan of a run from what was asked for, and refuses one that could never work."""

import hashlib
import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from guardrun import __version__, codec
from guardrun.api.context import Context
from guardrun.checkout.caches import check_caches
from guardrun.config.options import Options
from guardrun.config.units import MIB, local_time, size
from guardrun.config.variables import deciding_variables, fingerprint_of, marks_of
from guardrun.errors import Refusal, explain
from guardrun.experiments import asked_for, design_of, needs_snapshot
from guardrun.experiments.steps import Asked
from guardrun.host import systemd
from guardrun.host.caller import Caller, ProcessLimits
from guardrun.host.jvm_agent import require_agent
from guardrun.host.lock import open_lock_file
from guardrun.host.secrets import Secrets
from guardrun.model import Round, Shard, Source
from guardrun.store.request import Request, Submitted, lasting_variables
from guardrun.store.run import BATCH_VARIABLES_FILE, MARKS_FILE, PATCH_FILE, SELECTION_FILE, VARIABLES_FILE
from guardrun.store.snapshots import Snapshot
from guardrun.store.source_history import CheckoutState
from guardrun.supervisor.enforcement import required_but
from guardrun.tools.commands import tool_calls
from guardrun.tools.selection import Selection

LARGEST_PATCH = 16 * MIB


class Draft(NamedTuple):
    """What is asked of a run, before the settings and the caller are added to it."""

    command: Sequence[str]
    options: Options = Options()
    selection: Selection | None = None  # the tests that it is to run, if not all
    variables: Mapping[str, str] = {}  # those that a batch gives it, beside the caller's
    shard: Shard | None = None
    # The rest comes from an earlier run.
    rerun_of: str | None = None
    continues: str | None = None
    environment: Mapping[str, str] | None = None  # in place of the caller's variables
    snapshot: Snapshot | None = None
    earlier: Round | None = None  # what that run has found, which is this one's first round
    earlier_files: Mapping[str, bytes] = {}  # the tests of that round
    secrets: Secrets = Secrets({})


class Plan(NamedTuple):
    """A run that has passed its checks, and is ready to be stored."""

    request: Request
    caller: Caller  # with the environment that its job starts from
    files: dict[str, bytes]  # what the run is given beside its request
    state: CheckoutState | None = None  # of the checkout, if that has been read
    secrets: Secrets = Secrets({})  # those of the run that it is made from
    when_stored: Callable[[], object] = lambda: None

    @property
    def source(self) -> Source | None:
        return self.request.snapshot.source if self.request.snapshot else self.state and self.state.source


def plan_of(
    context: Context,
    caller: Caller,
    draft: Draft,
    *,
    submitted: bool = False,
    nested: bool = False,
    inside: str | None = None,
) -> Plan:
    if not draft.command:
        raise Refusal("There is no command to run. Put it last, as in `guardrun run -- scripts/test.bash`.")
    caller = caller._replace(environment=_environment(caller.environment, draft))
    place, settings, options, environment = context.place, context.settings, draft.options, caller.environment
    temp_dir = environment.get("TMPDIR")
    patches = [_read_patch(place.cwd, name) for name in options.prove]
    submission = Submitted(
        options.after, options.at, reuse=options.reuse, job_variables=_fingerprint(draft.variables)
    )
    request = Request(
        command=tuple(draft.command),
        cwd=place.cwd,
        checkout=place.checkout,
        settings=settings,
        queued_at=time.time(),
        submission=submission._replace(limits=ProcessLimits.of_this_process()) if submitted else None,
        snapshot=draft.snapshot,
        umask=caller.umask,
        temp_dir=str(place.cwd / temp_dir) if temp_dir else None,
        name=options.name,
        key=options.key,
        until=options.until,
        fresh=options.fresh,
        spinners=options.spinners,
        ref=options.ref,
        rerun_of=draft.rerun_of,
        continues=draft.continues,
        earlier=draft.earlier,
        shard=draft.shard,
        selection=draft.selection and draft.selection.fingerprint,
        nested=nested,
        inside=inside,
        release=__version__,
        origins={name: origin for name, origin in context.origins.items() if origin != "default"},
        variables=lasting_variables(environment),
        environment=fingerprint_of(deciding := deciding_variables(environment)),
    )
    expected = 0 if draft.shard or request.goes_by_exit_code else settings.expect_tests
    experiment = asked_for(Asked(options, patches, expected, builds_on_a_run=draft.earlier is not None))
    request = request._replace(experiment=design_of(experiment))
    _check(request, environment)
    files = _files_of(draft, [patch for _, patch in patches])
    files[MARKS_FILE] = codec.line(marks_of(deciding))
    if draft.shard or draft.continues:  # it can be continued even if it never starts
        files[VARIABLES_FILE] = codec.line(deciding)
    return Plan(request, caller, files, secrets=draft.secrets)


def _environment(callers: Mapping[str, str], draft: Draft) -> dict[str, str]:
    if draft.environment is None:
        return {**callers, **draft.variables}
    deciding = deciding_variables(callers)
    return {**{name: value for name, value in callers.items() if name not in deciding}, **draft.environment}


def _fingerprint(variables: Mapping[str, str]) -> str | None:
    return hashlib.sha256(ascii(sorted(variables.items())).encode()).hexdigest()[:16] if variables else None


def _check(request: Request, environment: Mapping[str, str]) -> None:
    settings = request.settings
    _check_options(request)
    names_a_cluster = any(re.match("-M|--clusters?(=|$)", word) for word in settings.slurm_args)
    if not request.is_remote:
        _check_this_machine(request, environment)
    elif settings.on.startswith("slurm:") and not settings.slurm_spool:
        raise Refusal(
            "A Slurm run needs slurm_spool: a directory that the login host and the nodes share. "
            "Set it in ~/.config/guardrun/config.toml."
        )
    elif settings.on.startswith("slurm:") and names_a_cluster:
        raise Refusal(
            "slurm_args names another cluster, where guardrun cannot follow a job. Take --clusters out, "
            "and use that cluster's login host: --on slurm://LOGIN/PARTITION."
        )


def _check_this_machine(request: Request, environment: Mapping[str, str]) -> None:
    settings = request.settings
    require_agent(settings)
    if request.fresh:
        check_caches(settings, request.checkout, environment)
    if request.is_heavy:
        os.close(open_lock_file(settings.lock_file))
    if settings.cgroup == "require" and not request.nested:
        try:
            systemd.check_manager()
        except systemd.Unavailable as problem:
            raise required_but(problem) from None


def _check_options(request: Request) -> None:
    if request.ref or needs_snapshot(request.experiment):
        for tool, arguments in tool_calls(request.command):
            if remedy := tool.instead_of_publishing(arguments):
                raise Refusal(
                    f"{tool.title} would publish a build of other source than yours, where your own "
                    f"builds would find it. {remedy}."
                )
    if request.fresh and not request.settings.caches:
        raise Refusal("--fresh deletes the lane's caches, and none are set. Name them with caches.")
    if request.until and request.until <= max(request.queued_at, request.at or 0):
        limit = f"--at ({local_time(request.at)})" if request.at and request.at > request.queued_at else "now"
        raise Refusal(
            f"--until ({local_time(request.until)}) is not later than {limit}, so nothing could start."
        )


def _read_patch(cwd: Path, name: str) -> tuple[str, bytes]:
    try:
        with open(cwd / name, "rb") as file:
            patch = file.read(LARGEST_PATCH + 1)
    except OSError as error:
        raise Refusal(f"--prove: {explain(error)}. Make the patch with `git diff`.") from None
    if len(patch) > LARGEST_PATCH:
        raise Refusal(f"--prove {name}: it is larger than {size(LARGEST_PATCH)}. Make a smaller patch.")
    return os.path.basename(name), patch


def _files_of(draft: Draft, patches: Sequence[bytes]) -> dict[str, bytes]:
    files = {
        **draft.earlier_files,
        PATCH_FILE: b"\n".join(patches),  # for an export
        SELECTION_FILE: codec.line(draft.selection) if draft.selection else b"",
        BATCH_VARIABLES_FILE: codec.line(dict(draft.variables)) if draft.variables else b"",
    }
    return {name: content for name, content in files.items() if content}


def wants_snapshot(request: Request) -> bool:
    is_reused = request.submission is not None and request.submission.reuse
    is_asked_for = request.settings.snapshot or is_reused or request.is_remote or request.ref is not None
    is_asked_for = is_asked_for or bool(request.snapshot or request.shard)
    return is_asked_for or needs_snapshot(request.experiment)
