"""What guardrun's caller handed it, which the job must get unchanged."""

import os
import signal
from typing import NamedTuple

from guardrun.host.identity import environment
from guardrun.host.signals import CATCHABLE

# Python ignores these at start-up, so what the caller had is unknown. The default is the usual case.
_IGNORED_BY_PYTHON = {signal.SIGPIPE, signal.SIGXFSZ}


class Caller(NamedTuple):
    environment: dict[str, str]
    umask: int
    ignored_signals: frozenset[int] = frozenset()
    blocked_signals: frozenset[int] = frozenset()


def capture() -> Caller:
    """Note the caller's context, and make this process fit to start and wait for children."""
    ignored = {signum for signum in CATCHABLE if signal.getsignal(signum) == signal.SIG_IGN}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    umask = os.umask(0)
    os.umask(umask)
    try:
        variables = environment("self")  # os.environ has an LC_CTYPE of Python's own in the C locale
    except PermissionError:
        variables = dict(os.environ)
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    return Caller(variables, umask, frozenset(ignored - _IGNORED_BY_PYTHON), frozenset(blocked))
