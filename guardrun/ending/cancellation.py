"""The breaches of a run that somebody ended."""

import signal

from guardrun.host.signals import signal_name
from guardrun.model import Breach, Exit, Reason


def cancelled(cause: str, signum: int = signal.SIGTERM) -> Breach:
    return Breach(Reason.CANCELLED, cause, exit_code=Exit.SIGNALLED + signum)


def cancelled_by(signum: int) -> Breach:
    breach = cancelled(f"cancelled by {signal_name(signum)}", signum)
    return breach._replace(is_on_purpose=signum == signal.SIGINT)


CANCEL_REQUESTED = cancelled("cancelled with `guardrun cancel`")._replace(is_on_purpose=True)


def while_waiting(breach: Breach) -> Breach:
    """For a foreground run that was killed before its turn, as a shell call is when it takes too long."""
    if breach.reason is not Reason.CANCELLED:
        return breach
    return breach._replace(remedy="It was still waiting. `guardrun submit` keeps a place in line without you")
