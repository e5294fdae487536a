"""A run's evidence as one archive. The request stays out: its `on_finish` may hold a secret."""

import hashlib
import io
import os
import tarfile
import time
from tempfile import TemporaryFile
from typing import BinaryIO

from guardrun.store import log
from guardrun.store.run import Run

_FILES = ("run.json", "events.jsonl", "patch.diff")
_FOLDERS = ("files", "dumps", "results")


def write_archive(run: Run, destination: BinaryIO) -> list[str]:
    sums: dict[str, str] = {}
    with tarfile.open(fileobj=destination, mode="w:gz", compresslevel=6) as archive:

        def add(name: str, content: io.BufferedIOBase) -> None:
            content.seek(0)
            sums[name] = hashlib.file_digest(content, "sha256").hexdigest()
            entry = tarfile.TarInfo(f"guardrun-{run.id}/{name}")
            entry.size, entry.mtime, entry.mode = content.seek(0, os.SEEK_END), int(time.time()), 0o644
            content.seek(0)
            archive.addfile(entry, content)

        nested = (path for folder in _FOLDERS for path in sorted((run / folder).rglob("*")))
        for path in (*(run / name for name in _FILES), *nested):
            if path.is_file():
                with open(path, "rb") as file:
                    add(str(path.relative_to(run.path)), file)
        with TemporaryFile() as joined:
            cursor = 0
            for offset, piece in log.read(run):
                if offset > cursor:
                    joined.write(f"\nguardrun: {log.gap_notice(offset - cursor)}\n".encode())
                joined.write(piece)
                cursor = offset + len(piece)
            add("output.log", joined)
        add("SHA256SUMS", io.BytesIO(os.fsencode("".join(map(_manifest_line, sums.items())))))
    return list(sums)


def _manifest_line(entry: tuple[str, str]) -> str:
    name, digest = entry
    escaped = name.replace("\\", "\\\\").replace("\n", "\\n").replace("\r", "\\r")
    return ("\\" if escaped != name else "") + f"{digest}  {escaped}\n"
