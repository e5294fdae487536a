"""A run's output, capped while it is written.

The log is a folder of segments, each named by its offset in the output. The first holds the head and is
kept; the oldest of the others is deleted as a new one starts. A gap between two is bytes that were dropped.
"""

import os
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from guardrun.config.units import size
from guardrun.host.secrets import MARGIN
from guardrun.store.files import names_in, remove
from guardrun.store.run import Run

TAIL_SEGMENTS = 4
_READ_BYTES = 1 << 20


class Segment(NamedTuple):
    start: int
    end: int
    path: Path


def segments(run: Run) -> list[Segment]:
    found = []
    for name in names_in(run / "log"):
        path = run / "log" / name
        with suppress(FileNotFoundError, ValueError):
            found.append(Segment(int(name), int(name) + path.stat().st_size, path))
    return found


def end_of(run: Run) -> int:
    return max((segment.end for segment in segments(run)), default=0)


def read(run: Run, cursor: int = 0) -> Iterator[tuple[int, bytes]]:
    """The kept output from `cursor` on, each piece with its offset."""
    for segment in segments(run):
        if segment.end > cursor:
            with suppress(FileNotFoundError), open(segment.path, "rb") as file:
                cursor = max(cursor, segment.start)
                file.seek(cursor - segment.start)
                while piece := file.read(_READ_BYTES):
                    yield cursor, piece
                    cursor += len(piece)


def gap_notice(dropped: int) -> str:
    return f"[{size(dropped)} of output was dropped here]"


def start_of_last_lines(run: Run, count: int) -> int:
    kept = segments(run)
    end = kept[-1].end if kept else 0
    if count == 0:
        return end
    for segment in reversed(kept):
        with suppress(FileNotFoundError), open(segment.path, "rb") as file:
            # The output's last byte is left out: a newline there ends a line, and starts none.
            for stop in range(min(segment.end, end - 1), segment.start, -_READ_BYTES):
                start = max(segment.start, stop - _READ_BYTES)
                file.seek(start - segment.start)
                pieces = file.read(stop - start).rsplit(b"\n", count)
                if len(pieces) > count:
                    return start + len(pieces[0]) + 1
                count -= len(pieces) - 1
    return 0


def masked_part(run: Run, start: int, end: int) -> bytes:
    """Returns those bytes of the output without any secret, even one that lies across their ends."""
    data, before, after = b"", 0, 0
    for offset, piece in read(run, max(0, start - MARGIN)):
        if offset >= end + MARGIN:
            break
        before += min(len(piece), max(0, start - offset))
        data += piece[: end + MARGIN - offset]
        after = max(0, min(offset + len(piece), end + MARGIN) - end)
    return run.secrets().masked_bytes(data, before, len(data) - after) if data else b""


def last_lines(run: Run, count: int, most_bytes: int = 8192) -> list[str]:
    """Returns them for a view, and so with the secrets masked."""
    data = b"".join(piece for _, piece in read(run, max(0, end_of(run) - 2 * most_bytes)))
    return (
        run.secrets()
        .masked_bytes(data, max(0, len(data) - most_bytes))
        .decode(errors="replace")
        .splitlines()[-count:]
    )


class LogWriter:
    """Never raises: output that cannot be kept is counted, and the job goes on."""

    def __init__(self, run: Run, limit: int) -> None:
        self._run = run
        self._head_bytes, self._segment_bytes = limit // 2, limit // 2 // TAIL_SEGMENTS
        self._lock = threading.Lock()
        earlier = segments(run)  # those of a supervisor that has died
        self._tail = deque(segment.path for segment in earlier if segment.start >= self._head_bytes)
        self._descriptor: int | None = None
        self._room = 0
        self.written = earlier[-1].end if earlier else 0

    @property
    def dropped(self) -> int:
        return self.written - sum(segment.end - segment.start for segment in segments(self._run))

    def write(self, chunk: bytes) -> None:
        with self._lock:
            view = memoryview(chunk)
            end = self.written + len(view)
            try:
                while view:
                    count = os.write(self._segment_with_room(), view[: self._room])
                    view = view[count:]
                    self._count(count)
            except OSError:
                self._abandon_segment()
                self.written = end

    def write_from(self, pipe: int, count: int) -> int:
        """Move bytes that wait in a pipe into the log, without reading them. Returns how many it moved."""
        moved = 0
        with self._lock, suppress(OSError):  # `write` gets the rest, and counts what cannot be kept
            while moved < count:
                segment = self._segment_with_room()
                if not (step := os.splice(pipe, segment, min(count - moved, self._room))):
                    break
                moved += step
                self._count(step)
        return moved

    def _count(self, count: int) -> None:
        self._room -= count
        self.written += count

    def _segment_with_room(self) -> int:
        if self._descriptor is not None and self._room:
            return self._descriptor
        return self._open_segment()

    def _open_segment(self) -> int:
        self._abandon_segment()
        (self._run / "log").mkdir(0o700, exist_ok=True)
        path = self._run / "log" / f"{self.written:016d}"
        is_head = self.written < self._head_bytes
        while not is_head and len(self._tail) >= TAIL_SEGMENTS:
            remove(self._tail.popleft())
        self._descriptor = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)  # splice refuses O_APPEND
        self._path = path
        self._room = self._head_bytes - self.written if is_head else self._segment_bytes
        if not is_head:
            self._tail.append(path)
        return self._descriptor

    def _abandon_segment(self) -> None:
        descriptor, self._descriptor, self._room = self._descriptor, None, 0
        if descriptor is not None:
            with suppress(OSError, ValueError):
                is_empty = not os.fstat(descriptor).st_size
                os.close(descriptor)
                if is_empty:  # on a full disk, each chunk would leave one
                    remove(self._path)
                    self._tail.remove(self._path)
