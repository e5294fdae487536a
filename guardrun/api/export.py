"""A run's evidence as one archive, masked. The request stays out: its `on_finish` may hold a secret."""

import hashlib
import json
import os
import tarfile
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

from guardrun import codec
from guardrun.host.folders import files_under
from guardrun.host.secrets import Secrets, chunks_of
from guardrun.results.table_files import masked_files
from guardrun.store import log
from guardrun.store.events import JOB_TEXTS
from guardrun.store.run import Run


def write_archive(run: Run, destination: BinaryIO) -> list[str]:
    """Returns the names of its files."""
    sums: dict[str, str] = {}
    with tarfile.open(fileobj=destination, mode="w:gz", compresslevel=6) as archive:

        def add(name: str, chunks: Iterable[bytes]) -> None:
            while name in sums:  # two names may differ only in what is masked
                name += "~"
            with TemporaryFile() as content:
                content.writelines(chunks)
                entry = tarfile.TarInfo(f"guardrun-{run.id}/{name}")
                entry.size, entry.mtime, entry.mode = content.tell(), int(time.time()), 0o644
                content.seek(0)
                sums[name] = hashlib.file_digest(content, "sha256").hexdigest()
                content.seek(0)
                archive.addfile(entry, content)

        for name, chunks in _contents(run, run.secrets()):
            add(name, chunks)
        add("SHA256SUMS", [os.fsencode("".join(map(_manifest_line, sums.items())))])
    return list(sums)


def _contents(run: Run, secrets: Secrets) -> Iterator[tuple[str, Iterable[bytes]]]:
    yield run.record_file.name, [codec.line(run.record())]
    if run.events_file.exists():
        yield run.events_file.name, _events(run, secrets)
    for path, content in masked_files(run):
        yield str(path.relative_to(run.path)), [content]
    for path in (*filter(Path.exists, [run.patch_file]), *files_under(run.dumps_folder)):
        yield str(path.relative_to(run.path)), secrets.masked_stream(chunks_of(path))
    for path in files_under(run.files_folder):
        top, of_round, *of_the_job = path.relative_to(run.path).parts
        name = "/".join([top, of_round, secrets.masked("/".join(of_the_job))])
        yield name, secrets.masked_stream(chunks_of(path))
    yield "output.log", secrets.masked_stream(_joined_log(run))


def _events(run: Run, secrets: Secrets) -> Iterator[bytes]:
    for line in run.events_file.read_bytes().splitlines():
        with suppress(ValueError):  # a full disk has torn it
            event = json.loads(line)
            yield codec.line(
                event | {name: secrets.masked(event[name] or "") for name in JOB_TEXTS if name in event}
            )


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
