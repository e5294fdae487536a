"""Runs a compiled test program so that its output can be read on the way, and ends as that does."""

import mmap
import os
import select
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from .telling import Teller

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

TICK_SECONDS = 0.1
LONGEST_LINE = 1 << 16
_PASSED_ON = (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP)
_IGNORED_BY_PYTHON = (signal.SIGPIPE, signal.SIGXFSZ)


def main(tool: str, *command: str) -> "NoReturn":
    entries = text_of("/proc/self/environ").split("\0")  # Python has added to its own copy
    environment = dict(entry.partition("=")[::2] for entry in entries if entry)
    module = __import__(f"{__package__}.{tool}", fromlist=["hear"])
    program = Program(module.command_for(command, environment), environment)
    teller = Teller.taken_from(environment) if module.is_a_test(program) else None
    status = module.hear(program, teller) if teller else None
    if status is None:
        for number in _IGNORED_BY_PYTHON:
            signal.signal(number, signal.SIG_DFL)
        os.execvpe(program.path, [program.path, *program.arguments], environment)
    if status < 0:
        with suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status)


class Program:
    def __init__(self, command: Sequence[str], environment: dict[str, str]) -> None:
        self.path, *self.arguments = command
        self.environment, self.pid, self._is_running = environment, 0, False
        self.open_line = b""  # what it has printed since its last newline

    def holds(self, text: bytes) -> bool:
        """This tells which harness it was built with, where running it could do anything."""
        with suppress(OSError, ValueError), open(self.path, "rb") as file:
            return mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ).find(text) >= 0
        return False

    def output_with(self, arguments: Sequence[str]) -> str | None:
        pid, reading = self._spawn(arguments, piped=(1,), silenced=(2,))
        with open(reading, errors="replace", encoding="utf-8") as pipe:
            output = pipe.read()
        return None if os.waitpid(pid, 0)[1] else output

    def run(
        self,
        arguments: Sequence[str],
        read: Callable[[bytes], object],
        *,
        streams: Sequence[int] = (1,),
        echo: bool = True,
        tick: Callable[[], object] = lambda: None,
    ) -> int:
        """Give `read` each line of these streams. Returns the exit code, or less than 0 for a signal."""
        self.pid, reading = self._spawn(arguments, piped=streams)
        self.open_line, self._is_running = b"", True
        for number in _PASSED_ON:
            if signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, self._pass_on)
        while True:
            # What it has left behind may keep the pipe open.
            has_ended = os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOWAIT | os.WNOHANG) is not None
            if select.select([reading], [], [], 0 if has_ended else TICK_SECONDS)[0]:
                if not (piece := os.read(reading, LONGEST_LINE)):
                    break
                if echo:
                    write(piece, streams[0])
                *lines, self.open_line = (self.open_line + piece).split(b"\n")
                for line in lines:
                    read(line + b"\n")
                if len(self.open_line) > LONGEST_LINE:
                    read(self.open_line)
                    self.open_line = b""
            elif has_ended:
                break
            tick()
        if self.open_line:
            read(self.open_line)
        os.close(reading)
        os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOWAIT)
        self._is_running = False  # before it is reaped, which frees its PID for another process
        return os.waitstatus_to_exitcode(os.waitpid(self.pid, 0)[1])

    def _pass_on(self, number: int, _: object) -> None:
        if self._is_running:
            os.kill(self.pid, number)

    def _spawn(
        self, arguments: Sequence[str], *, piped: Sequence[int], silenced: Sequence[int] = ()
    ) -> tuple[int, int]:
        """Returns its PID, and the pipe from which to read the `piped` streams."""
        reading, writing = os.pipe()
        actions = [
            *((os.POSIX_SPAWN_DUP2, writing, stream) for stream in piped),
            *((os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in silenced),
        ]
        command = [self.path, *arguments]
        pid = os.posix_spawnp(
            self.path, command, self.environment, file_actions=actions, setsigdef=_IGNORED_BY_PYTHON
        )
        os.close(writing)
        return pid, reading


def write(data: bytes, stream: int = 1) -> None:
    with suppress(OSError):
        while data:
            data = data[os.write(stream, data) :]


def text_of(path: str) -> str:
    with open(path, "rb") as file:
        return os.fsdecode(file.read())


def parent_of(pid: int) -> int:
    return int(text_of(f"/proc/{pid}/stat").rpartition(")")[2].split()[1])


def folders_up_from(folder: str) -> Iterator[str]:
    yield folder
    while folder != "/":
        yield (folder := os.path.dirname(folder))
