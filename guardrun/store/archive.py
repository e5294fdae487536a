"""A run's evidence as one archive. The request stays out: its `on_finish` may hold a secret."""

import hashlib
import os
import tarfile
import time
from collections.abc import Iterable, Iterator
from tempfile import TemporaryFile
from typing import BinaryIO

from guardrun.host.secrets import chunks_of
from guardrun.store import log
from guardrun.store.run import Run

_FILES = ("run.json", "events.jsonl", "patch.diff")
_FOLDERS = ("files", "dumps", "results")


def write_archive(run: Run, destination: BinaryIO) -> list[str]:
    sums: dict[str, str] = {}
    secrets = run.secrets()
    with tarfile.open(fileobj=destination, mode="w:gz", compresslevel=6) as archive:

        def add(name: str, chunks: Iterable[bytes]) -> None:
            with TemporaryFile() as content:
                content.writelines(secrets.masked_stream(chunks))
                entry = tarfile.TarInfo(f"guardrun-{run.id}/{name}")
                entry.size, entry.mtime, entry.mode = content.tell(), int(time.time()), 0o644
                content.seek(0)
                sums[name] = hashlib.file_digest(content, "sha256").hexdigest()
                content.seek(0)
                archive.addfile(entry, content)

        nested = (path for folder in _FOLDERS for path in sorted((run / folder).rglob("*")))
        for path in (*(run / name for name in _FILES), *nested):
            if path.is_file():
                add(str(path.relative_to(run.path)), chunks_of(path))
        add("output.log", _joined_log(run))
        add("SHA256SUMS", [os.fsencode("".join(map(_manifest_line, sums.items())))])
    return list(sums)


def _joined_log(run: Run) -> Iterator[bytes]:
    cursor = 0
    for offset, piece in log.read(run):
        if offset > cursor:
            yield f"\nguardrun: {log.gap_notice(offset - cursor)}\n".encode()
        yield piece
        cursor = offset + len(piece)


def _manifest_line(entry: tuple[str, str]) -> str:
    name, digest = entry
    escaped = name.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")
    return ("\\" if escaped != name else "") + f"{digest}  {escaped}\n"
