"""Builds a request from what was asked for, and refuses one that could never work."""

import os
import re
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from guardrun.api.context import Context
from guardrun.checkout import patches
from guardrun.checkout.caches import check_caches
from guardrun.config.units import MIB, local_time, size
from guardrun.errors import Refusal, explain
from guardrun.host import systemd
from guardrun.host.caller import Caller
from guardrun.host.jvm_agent import require_agent
from guardrun.host.lock import open_lock_file
from guardrun.store.request import Request, lasting_variables
from guardrun.supervisor.enforcement import required_but

LARGEST_PATCH = 16 * MIB


def build(context: Context, caller: Caller, command: Sequence[str], options: Mapping[str, Any]) -> Request:
    """`options` are those of `config.options`, parsed, and any other fields of the request."""
    if not command:
        raise Refusal("There is no command to run. Put it last, as in `guardrun run -- scripts/test.bash`.")
    place, settings, environment = context.place, context.settings, caller.environment
    temp_dir = environment.get("TMPDIR")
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
        **{**options, "prove": "prove" in options or "fail_first" in options},
    )
    _check_options(request, has_patch="prove" in options)
    if request.against and request.repeat:  # a rate needs every round
        request = request._replace(keep_going=True)
    if not request.is_remote:
        _check_this_machine(request, environment)
    elif settings.on.startswith("slurm:") and not settings.slurm_spool:
        raise Refusal(
            "A Slurm run needs slurm_spool: a directory that the login host and the nodes share. "
            "Set it in ~/.config/guardrun/config.toml."
        )
    elif settings.on.startswith("slurm:") and any(
        re.match("-M|--clusters?(=|$)", word) for word in settings.slurm_args
    ):
        raise Refusal(
            "slurm_args names another cluster, where guardrun cannot follow a job. Take --clusters "
            "out, and use "
            "that cluster's login host: --on slurm://LOGIN/PARTITION."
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


def _check_options(request: Request, *, has_patch: bool) -> None:
    proof = "--fail-first" if request.fail_first else "--prove"
    if request.fail_first and has_patch:
        raise Refusal("--fail-first is --prove with a patch that guardrun makes. Leave out one of them.")
    if request.prove and (request.repeat or request.keep_going):
        raise Refusal(f"{proof} has its own three rounds. Leave out --repeat and --keep-going.")
    if request.prove and request.against:
        raise Refusal(f"{proof} needs a job that passes, and --against one that fails. Make them two runs.")
    if request.keep_going and not request.repeat:
        raise Refusal("--keep-going goes past failed rounds. Add --repeat N.")
    if request.expect_fail and not request.fail_first and not (has_patch and request.settings.report):
        raise Refusal(
            "--expect-fail names a test in the reports of --prove. Add --prove PATCH and --report GLOB."
        )
    if request.fresh and not request.settings.caches:
        raise Refusal("--fresh deletes the lane's caches, and none are set. Name them with caches.")
    if request.until and request.until <= max(request.queued_at, request.at or 0):
        limit = f"--at ({local_time(request.at)})" if request.at and request.at > request.queued_at else "now"
        raise Refusal(
            f"--until ({local_time(request.until)}) is not later than {limit}, so nothing could start."
        )


def patch_file(
    options: Mapping[str, Any], request: Request, environment: Mapping[str, str]
) -> dict[str, bytes]:
    """The run's own copy of its patch, once that is known to apply."""
    if "prove" not in options:
        return {}
    from tempfile import TemporaryDirectory

    try:
        with open(request.cwd / options["prove"], "rb") as file:
            patch = file.read(LARGEST_PATCH + 1)
        if len(patch) > LARGEST_PATCH:
            raise Refusal(f"it is larger than {size(LARGEST_PATCH)}")
        with TemporaryDirectory(prefix="guardrun-") as folder:
            Path(folder, patches.PATCH).write_bytes(patch)
            if not request.ref:  # whose files are not there before the turn
                patches.stage(Path(folder, patches.PATCH), request.checkout, Path(folder), environment)
    except (OSError, Refusal) as error:
        raise Refusal(
            f"--prove {options['prove']}: {explain(error)}. Make the patch with `git diff`."
        ) from None
    return {patches.PATCH: patch}
