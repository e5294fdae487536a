"""Builds a request from what was asked for, and refuses one that could never work."""

import os
import re
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from guardrun import codec
from guardrun.api.context import Context
from guardrun.checkout.caches import check_caches
from guardrun.config.units import MIB, local_time, size
from guardrun.errors import Refusal, explain
from guardrun.experiments import asked_for, design_of, needs_snapshot
from guardrun.host import systemd
from guardrun.host.caller import Caller
from guardrun.host.jvm_agent import require_agent
from guardrun.host.lock import open_lock_file
from guardrun.store.request import Request, Submitted, lasting_variables
from guardrun.store.run import SELECTION_FILE
from guardrun.supervisor.enforcement import required_but
from guardrun.tools.commands import tool_calls

LARGEST_PATCH = 16 * MIB


def build(context: Context, caller: Caller, command: Sequence[str], options: Mapping[str, Any]) -> Request:
    """`options` are those of `config.options`, parsed, and other fields of the request or its submission."""
    if not command:
        raise Refusal("There is no command to run. Put it last, as in `guardrun run -- scripts/test.bash`.")
    place, settings, environment = context.place, context.settings, caller.environment
    temp_dir = environment.get("TMPDIR")
    if "prove" in options:
        options = {**options, "prove": [_read_patch(place.cwd, name) for name in options["prove"]]}
    of_submission = {name: options[name] for name in Submitted._fields if name in options}
    request = Request(
        command=tuple(command),
        cwd=place.cwd,
        checkout=place.checkout,
        settings=settings,
        queued_at=time.time(),
        umask=caller.umask,
        temp_dir=str(place.cwd / temp_dir) if temp_dir else None,
        origins={name: origin for name, origin in context.origins.items() if origin != "default"},
        variables=lasting_variables(environment),
        selection=options["chosen"].fingerprint if options.get("chosen") else None,
        experiment=design_of(asked_for(options, settings)),
        submission=Submitted(**of_submission) if options.get("submitted") else None,
        **{name: options[name] for name in Request._fields if name in options},
    )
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
    return request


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


def files_of(request: Request, options: Mapping[str, Any]) -> dict[str, bytes]:
    """What the run is given beside its request. The copy of its patches is for an export."""
    files = dict(options.get("earlier_files", {}))
    # Not from their files again, since one may be a pipe.
    if patches := [one["patch"] for one in request.experiment.data.get("mutants", ()) if one["patch"]]:
        files["patch.diff"] = os.fsencode("\n".join(patches))
    return files | ({SELECTION_FILE: codec.line(options["chosen"])} if options.get("chosen") else {})


def wants_snapshot(request: Request) -> bool:
    is_reused = request.submission is not None and request.submission.reuse
    is_asked_for = request.settings.snapshot or is_reused or request.is_remote or request.ref is not None
    is_asked_for = is_asked_for or bool(request.snapshot or request.shard)
    return is_asked_for or needs_snapshot(request.experiment)
