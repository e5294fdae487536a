"""Runs a compiled test program so that its output can be read on the way, and ends as that does."""

import mmap
import os
import select
import signal
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from typing import NoReturn

from .telling import Teller

TICK_SECONDS = 0.1
LONGEST_LINE = 1 << 16
_PASSED_ON = (signal.SIGTERM, signal.SIGINT, signal.SIGQUIT, signal.SIGHUP)


def main(tool: str, *command: str) -> NoReturn:
    with open("/proc/self/environ", "rb") as file:  # Python has added to its own copy
        environment = dict(
            os.fsdecode(entry).partition("=")[::2] for entry in file.read().split(b"\0") if entry
        )
    module = import_module(f"{__package__}.{tool}")
    program = Program(module.command_for(command, environment), environment)
    teller = Teller.taken_from(environment) if module.is_a_test(program) else None
    status = module.hear(program, teller) if teller else None
    if status is None:
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them
            signal.signal(number, signal.SIG_DFL)
        os.execvpe(program.path, [program.path, *program.arguments], environment)
    if status < 0:
        with suppress(OSError):
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    sys.exit(status)


class Program:
    def __init__(self, command: Sequence[str], environment: dict[str, str]) -> None:
        self.path, *self.arguments = command
        self.environment, self.pid = environment, 0
        self.open_line = b""  # what it has printed since its last newline

    def holds(self, text: bytes) -> bool:
        """This tells which harness it was built with, where running it could do anything."""
        with suppress(OSError, ValueError), open(self.path, "rb") as file:
            return mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ).find(text) >= 0
        return False

    def output_with(self, arguments: Sequence[str]) -> str | None:
        done = subprocess.run([self.path, *arguments], env=self.environment, capture_output=True, check=False)
        return None if done.returncode else done.stdout.decode(errors="replace")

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
        reading, writing = os.pipe()
        stdout, stderr = (writing if stream in streams else None for stream in (1, 2))
        child = subprocess.Popen(
            [self.path, *arguments], env=self.environment, stdout=stdout, stderr=stderr, close_fds=False
        )
        os.close(writing)
        self.pid, self.open_line = child.pid, b""
        for number in _PASSED_ON:
            if signal.getsignal(number) is not signal.SIG_IGN:
                signal.signal(number, lambda number, _: child.send_signal(number))
        while True:
            has_ended = child.poll() is not None  # what it has left behind may keep the pipe open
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
        return child.wait()


def write(data: bytes, stream: int = 1) -> None:
    with suppress(OSError):
        while data:
            data = data[os.write(stream, data) :]
