"""The line between keeper and supervisor. A message is one byte, and the line's end is the other's death."""

import os
from contextlib import suppress
from enum import IntEnum


class Message(IntEnum):
    """Values below these are signal numbers, which the keeper passes on."""

    SUSPEND = 128
    RESUME = 129
    HEARTBEAT = 130
    JOB_STARTED = 131
    JOB_ENDED = 132
    MID_LINE = 133
    STEPPED_BACK = 134
    DONE = 135
    LOCK_REOPENED = 136
    STAYS = 137  # as the minder of a kept daemon


class Channel:
    """One watcher's end of the line. It is two pipes, since sandboxes refuse calls on sockets."""

    def __init__(self, incoming: int, outgoing: int) -> None:
        self.descriptor, self._outgoing = incoming, outgoing
        self.is_closed = False

    @classmethod
    def pair(cls) -> tuple["Channel", "Channel"]:
        one_reads, other_writes = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        other_reads, one_writes = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        return cls(one_reads, one_writes), cls(other_reads, other_writes)

    def send(self, message: int) -> None:
        """Raises, unless the other is dead, or has been stopped for so long that the pipe is full."""
        with suppress(BrokenPipeError, BlockingIOError):
            os.write(self._outgoing, bytes([message]))

    def receive(self) -> bytes:
        messages = b""
        with suppress(BlockingIOError):
            while not self.is_closed:
                data = os.read(self.descriptor, 4096)
                self.is_closed = not data
                messages += data
        return messages

    def close(self) -> None:
        os.close(self.descriptor)
        os.close(self._outgoing)
