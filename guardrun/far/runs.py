"""Makes an ordinary run on this machine of an order from another."""

import os
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from guardrun import __version__
from guardrun.api.context import Context
from guardrun.api.requests import Plan
from guardrun.api.run import accept
from guardrun.config.home import home_of
from guardrun.config.settings import Settings, variable_for
from guardrun.errors import Refusal
from guardrun.executor.remote.messages import Order
from guardrun.host.caller import Caller
from guardrun.host.jvm_agent import require_agent
from guardrun.store import accepting
from guardrun.store.claimed import ClaimedRun
from guardrun.store.far import Key
from guardrun.store.request import Request, lasting_variables
from guardrun.store.run import GIVEN_FILES

Keeper = TypeVar("Keeper")
# They name the connection, which the job outlives.
_OF_THE_LOGIN = ("SSH_AUTH_SOCK", "SSH_CLIENT", "SSH_CONNECTION")


def far_context(
    environment: Mapping[str, str], lane: str, *, light: bool = False, lenient: bool = False
) -> Context:
    """This machine's own settings. No checkout's file is read: the near side has done that."""
    flags = {"lane": lane, "on": "local", "light": light}
    return Context(Path("/"), environment, flags, remark=lambda _: None, lenient=lenient)


def start_run(
    context: Context, key: Key, order: Order, start_keeper: Callable[[ClaimedRun], Keeper]
) -> Keeper | None:
    """Returns its keeper, or None if the key was taken already."""
    if key.holder():
        return None
    plan = _plan(context, key, order)
    claimed = accept(context.store, plan, with_environment=True)
    try:
        if not key.take(claimed.run.id):
            accepting.discard(context.store, claimed.run)
            return None
        return start_keeper(claimed)
    finally:
        os.close(claimed.claim.descriptor)


def _plan(context: Context, key: Key, order: Order) -> Plan:
    environment = {name: value for name, value in context.environment.items() if name not in _OF_THE_LOGIN}
    # A job that calls guardrun itself must neither be sent on, nor look for its outer run in another lane.
    environment |= order.variables | {
        variable_for("on"): "local",
        variable_for("lane"): context.settings.lane,
    }
    request: Request = order.request._replace(
        settings=_settings(context, order),
        queued_at=time.time(),
        temp_dir=environment.get("TMPDIR"),
        key=key.text,
        log_only=True,
        release=__version__,
        variables=lasting_variables(environment),
    )
    require_agent(request.settings)
    assert request.snapshot
    files = {name: order.files[name].encode() for name in GIVEN_FILES if name in order.files}
    return Plan(request, Caller(environment, request.umask), files)


def _settings(context: Context, order: Order) -> Settings:
    if unknown := set(order.settings).difference(Settings._fields):
        raise Refusal(f"Its guardrun does not know the setting {min(unknown)}. Upgrade it.")
    own = context.settings
    settings = own._replace(**{name: getattr(order.request.settings, name) for name in order.settings})
    return settings._replace(
        memory_reserve=min(settings.memory_reserve, settings.memory),
        log_limit=max(settings.log_limit, own.log_limit),  # it is how far the near side may fall behind
        caches=tuple(_in_this_home(cache, order, context) for cache in settings.caches),
        snapshot_link=(),
    )


def _in_this_home(cache: Path, order: Order, context: Context) -> Path:
    home = home_of(context.environment)
    if (
        home
        and order.home
        and cache.is_relative_to(order.home)
        and not cache.is_relative_to(order.request.checkout)
    ):
        return Path(os.path.realpath(home)) / cache.relative_to(order.home)
    return cache
