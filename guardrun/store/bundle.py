"""Carries a finished run's reports, dumps and samples from one machine to another.

A bundle is a tar stream, with each file's hash in its header. The side that receives one trusts nothing in
it, and takes only plain files under the names that a run has.
"""

import hashlib
import os
import shutil
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO

from guardrun.config.units import GIB, size
from guardrun.host.folders import files_under, remove_any, remove_tree
from guardrun.host.secrets import chunks_of
from guardrun.store.run import Run

LARGEST = 2 * GIB
MOST_FILES = 200_000
_HASH = "GUARDRUN.sha256"
_PARTS = ("results", "samples", "dumps", "files")


class Unfit(Exception):
    """A bundle that is damaged, too large, or names a place outside the run."""


class Outgoing:
    """A run's bundle, piece by piece. It takes no room, since the disk may be what has stopped the run."""

    def __init__(self, run: Run) -> None:
        self._members = {path: _member(run, path) for path in _files(run)}
        self.size = sum(len(one.tobuf()) + one.size + _padding(one) for one in self._members.values())
        self._rest = self._chunks()

    def next_piece(self, least: int) -> bytes:
        piece = bytearray()
        while len(piece) < least and (chunk := next(self._rest, None)) is not None:
            piece += chunk
        return bytes(piece)

    def _chunks(self) -> Iterator[bytes]:
        for path, member in self._members.items():
            yield member.tobuf()
            yield from chunks_of(path)
            yield bytes(_padding(member))


def _member(run: Run, path: Path) -> tarfile.TarInfo:
    member = tarfile.TarInfo(str(path.relative_to(run.path)))
    with open(path, "rb") as file:
        member.pax_headers = {_HASH: hashlib.file_digest(file, "sha256").hexdigest()}
        member.size = file.tell()
    return member


def _padding(member: tarfile.TarInfo) -> int:
    return -member.size % tarfile.BLOCKSIZE


def _files(run: Run) -> Iterator[Path]:
    for part in _PARTS:
        yield from [run / part] if (run / part).is_file() else files_under(run / part)


def receive(run: Run, total: int, next_piece: Callable[[], bytes]) -> None:
    """Fetch a bundle, and give the run its files: all of them, once each has matched its hash."""
    if total > LARGEST:
        raise Unfit(f"its files have {size(total)}, and the limit is {size(LARGEST)}")
    staging = run.scratch_folder / "incoming"
    remove_tree(staging)
    staging.mkdir(0o700, parents=True)
    with TemporaryFile(dir=staging) as bundle:
        while bundle.tell() < total:
            bundle.write(next_piece()[: total - bundle.tell()])
        bundle.seek(0)
        try:
            if total:
                _unpack(bundle, staging)
        except (tarfile.TarError, ValueError):
            raise Unfit("its list of files is damaged") from None
    for part in os.listdir(staging):
        if (staging / part).is_dir() == (part == "samples"):
            raise Unfit(f"its {part} is not what a run has under that name")
    for part in os.listdir(staging):
        remove_any(run / part)  # what the run was given has come back with the rest
        (staging / part).replace(run / part)


def _unpack(bundle: BinaryIO, folder: Path) -> None:
    made: set[Path] = set()  # folders count too, since each takes a block of the disk
    with tarfile.open(fileobj=bundle, mode="r:") as archive:
        for member in archive:
            name, parts = member.name, member.name.split("/")
            is_allowed = parts[0] in _PARTS and not {"", ".", ".."}.intersection(parts) and "\0" not in name
            is_plain = member.isreg() and not member.issparse()
            if not is_allowed or not is_plain or not (content := archive.extractfile(member)):
                raise Unfit(f"it has a file that is no part of a run, {name[:100]!r}")
            made.update((Path(name), *Path(name).parents))
            if len(made) > MOST_FILES:
                raise Unfit(f"it has more than {MOST_FILES:,} files and folders")
            os.makedirs((folder / name).parent, exist_ok=True)
            with open(folder / name, "x+b") as file:
                shutil.copyfileobj(content, file)
                file.seek(0)
                if hashlib.file_digest(file, "sha256").hexdigest() != member.pax_headers.get(_HASH):
                    raise Unfit(f"{name[:100]!r} does not match its hash")
        # tarfile takes a damaged header for the end.
        if archive.offset < os.fstat(bundle.fileno()).st_size:
            raise Unfit("its list of files is damaged")
