"""Starts, stops and installs the daemon."""

import os

from guardrun.api.context import Context
from guardrun.config.settings import flag_for, variable_for
from guardrun.daemon import control, unit
from guardrun.errors import Refusal
from guardrun.host import installation, systemd
from guardrun.host.caller import ends_background_processes
from guardrun.store import presence
from guardrun.store.accepting import storing
from guardrun.store.files import replace_file
from guardrun.store.wakeups import DAEMON


def check_can_serve(context: Context) -> None:
    """Refuse to queue a run that no daemon could start."""
    if sandbox := ends_background_processes(context.environment):
        raise Refusal(
            f"This is inside {sandbox}, which ends a daemon together with the shell call that started it, so "
            "a queued run would never finish. Use `guardrun run`, which waits for its turn all the same."
        )
    control.check_reachable(context.store)


def wake(context: Context) -> None:
    """For runs that are stored already, so a daemon that cannot start is no reason to fail."""
    try:
        control.start(context.store, context.environment, {})
    except (Refusal, OSError) as problem:
        context.remark(f"Queued, but not started. {problem}")
    context.queue.wake(DAEMON)


def start(context: Context) -> None:
    with storing(context.store):
        check_can_serve(context)
    control.start(context.store, context.environment, own_settings(context))


def stop(context: Context) -> bool:
    """False if none was running. Running jobs stay guarded."""
    return control.stop(context.store)


def own_settings(context: Context) -> dict[str, str]:
    """As variables. The daemon reads the config files itself, but would not know of a flag or a variable."""
    values = {"keep_days": str(context.settings.keep_days), "keep_size": f"{context.settings.keep_size}B"}
    return {
        variable_for(name): text
        for name, text in values.items()
        if context.origins[name] in (flag_for(name), variable_for(name))
    }


def install(context: Context) -> list[str]:
    """Write the systemd user service, and enable it where that can be done. Returns what to tell the user."""
    path = unit.path(context.environment)
    text = unit.render(context.store.path, own_settings(context) | installation.import_path())
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_file(path, os.fsencode(text), mode=0o644)
    remarks = [f"Wrote {path}."]
    try:
        systemd.ask("systemctl", "--user", "daemon-reload")
        systemd.ask("systemctl", "--user", "enable", unit.NAME)
        remarks.append(
            "It is enabled: it starts when you log in, and with `submit` or `guardrun daemon start`."
        )
    except systemd.Unavailable as problem:
        remarks.append(
            f"It is not enabled ({problem}). Run `systemctl --user enable --now guardrun` where that works."
        )
    if not systemd.has_linger():
        remarks.append(
            "Without linger, systemd ends your services and their jobs when you log out, "
            "and starts none at boot. Turn it on with `loginctl enable-linger`."
        )
    if (daemon := presence.read(context.store)) and not daemon.under_systemd:
        remarks.append(
            "A daemon is running outside systemd. `guardrun daemon stop` makes way for the service."
        )
    return remarks
