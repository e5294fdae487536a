"""What guardrun's caller handed it, which the job must get unchanged."""

import os
import resource
import signal
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from guardrun.host.identity import arguments, environment
from guardrun.host.signals import CATCHABLE

# Python ignores these at start-up, so what the caller had is unknown. The default is the usual case.
_IGNORED_BY_PYTHON = {signal.SIGPIPE, signal.SIGXFSZ}
_SANDBOX_PROGRAMS = ("bwrap", "codex-linux-sandbox")


class Caller(NamedTuple):
    environment: dict[str, str]
    umask: int
    ignored_signals: frozenset[int] = frozenset()
    blocked_signals: frozenset[int] = frozenset()


class ProcessLimits(NamedTuple):
    """A process's soft limits and niceness, which its children inherit."""

    soft: dict[str, int]  # by names such as RLIMIT_NOFILE
    niceness: int

    @classmethod
    def of_this_process(cls) -> "ProcessLimits":
        names = (name for name in dir(resource) if name.startswith("RLIMIT_"))
        limits = {name: resource.getrlimit(getattr(resource, name))[0] for name in names}
        return cls(limits, os.getpriority(os.PRIO_PROCESS, 0))

    def adopt(self) -> None:
        """Gives them to this process, as far as its own hard limits and its rights allow."""
        with suppress(OSError):
            os.setpriority(os.PRIO_PROCESS, 0, self.niceness)
        for name, soft in self.soft.items():
            with suppress(OSError, ValueError, AttributeError):
                _, hard = resource.getrlimit(kind := getattr(resource, name))
                is_above = hard != resource.RLIM_INFINITY and not 0 <= soft <= hard
                resource.setrlimit(kind, (hard if is_above else soft, hard))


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


def ends_background_processes(environment: Mapping[str, str]) -> str | None:
    """The sandbox's name, if this is one. A container's PID namespace lasts, so that alone is no sign."""
    has_no_network = "CODEX_SANDBOX_NETWORK_DISABLED" in environment
    if has_no_network or "CODEX_THREAD_ID" in environment:
        first_program = os.path.basename(next(iter(arguments(1)), ""))
        if has_no_network or first_program in _SANDBOX_PROGRAMS:
            return "Codex's sandbox"
    return None
