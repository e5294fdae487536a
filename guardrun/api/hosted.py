"""A foreground run for a program that must not become its keeper."""

import os
import subprocess
from collections.abc import Callable
from contextlib import suppress

from guardrun.api import control, follow
from guardrun.api.context import Context
from guardrun.api.requests import Plan
from guardrun.api.run import accept
from guardrun.ending.hooks import HOOK_SECONDS
from guardrun.errors import Refusal, explain
from guardrun.host.installation import own_command, service_environment
from guardrun.model import Record
from guardrun.store import accepting
from guardrun.store.claimed import ClaimedRun

WIND_UP_SECONDS = HOOK_SECONDS + 15


def run_to_its_end(context: Context, plan: Plan) -> Record:
    """The keeper is a child process, and the job's output goes to the log. Ctrl-C here cancels the run."""
    plan = plan._replace(request=plan.request._replace(log_only=True))
    claimed = accept(context.store, plan, with_environment=True)
    run = claimed.run
    try:
        keeper = start_keeper(context, claimed)
    except OSError as error:
        accepting.discard(context.store, run)
        raise Refusal(f"Cannot start the run's keeper: {explain(error)}.") from None
    finally:
        os.close(claimed.claim.descriptor)
    try:
        for _ in follow.until_over(context, [run], seconds=None):
            pass
    except BaseException:
        control.cancel(context, [run])
        raise
    finally:
        with suppress(subprocess.TimeoutExpired):
            keeper.wait(WIND_UP_SECONDS)
    return run.record()


def start_keeper(
    context: Context, claimed: ClaimedRun, before_exec: Callable[[], None] | None = None
) -> subprocess.Popen[bytes]:
    """The keeper inherits the claim, so there is no moment at which the run looks abandoned."""
    claim = claimed.claim.descriptor
    return subprocess.Popen(
        [*own_command(), "internal", "keep", str(context.store.path), claimed.run.id, "--claim", str(claim)],
        cwd="/",
        env=service_environment(context.environment),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        pass_fds=[claim],
        start_new_session=True,
        preexec_fn=before_exec,
    )
