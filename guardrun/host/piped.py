"""A helper that is talked to through pipes, such as ssh."""

import errno
import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import ExitStack

from guardrun.host.deadline import Deadline
from guardrun.host.reaper import reaper
from guardrun.host.spawn import inherited_descriptors, memory_file, posix_spawn
from guardrun.host.tree import kill_helper

EXIT_SECONDS = 0.5
KEPT_ERRORS = 4096


class Piped:
    """It has a session of its own, so it has no terminal to prompt on, and gets none of the user's Ctrl-C."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str]) -> None:
        if not (program := shutil.which(command[0], path=environment.get("PATH"))):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), command[0])
        with ExitStack() as ours, ExitStack() as theirs:
            self._errors = ours.enter_context(memory_file())
            stdin, self.input = os.pipe()
            theirs.callback(os.close, stdin)
            ours.callback(os.close, self.input)
            self.output, stdout = os.pipe()
            theirs.callback(os.close, stdout)
            ours.callback(os.close, self.output)
            streams = enumerate((stdin, stdout, self._errors.fileno()))
            actions: list[tuple[object, ...]] = [(os.POSIX_SPAWN_DUP2, fd, number) for number, fd in streams]
            actions += [(os.POSIX_SPAWN_CLOSE, descriptor) for descriptor in inherited_descriptors()]
            self._child = reaper.start(lambda: posix_spawn([program, *command[1:]], environment, actions))
            self._descriptors = ours.pop_all()

    def wait(self, seconds: float) -> int | None:
        """Its status, if it has ended by then."""
        Deadline(seconds, waiting_for="a helper to exit").holds_in_time(lambda: reaper.poll(self._child))
        return self._child.exit.status if self._child.exit else None

    def last_errors(self) -> list[str]:
        descriptor = self._errors.fileno()
        tail = os.pread(descriptor, KEPT_ERRORS, max(0, os.fstat(descriptor).st_size - KEPT_ERRORS))
        return [line.strip() for line in tail.decode(errors="replace").splitlines() if line.strip()]

    def close(self) -> None:
        """The end of its input asks it to exit. If it does not, it is killed with its children."""
        self._descriptors.close()
        self.wait(EXIT_SECONDS)
        kill_helper(self._child)
