"""What holds submitted runs back: pauses, and filesystems on which a run was stopped."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from guardrun.store.files import names_in, remove, sync_folder, write_file
from guardrun.store.state import Store

ALL_LANES = "*"


def pause(store: Store, lane: str) -> None:
    write_file(store / "pauses" / lane, b"")
    sync_folder(store / "pauses")


def resume(store: Store, lane: str) -> None:
    remove(*(store / "pauses" / name for name in paused(store) if lane in (name, ALL_LANES)))
    remove(*(store / "disk-holds" / name for name in names_in(store / "disk-holds")))


def paused(store: Store) -> list[str]:
    return names_in(store / "pauses")


def _disk_hold(store: Store, mount: str) -> Path:
    return store / "disk-holds" / hashlib.sha256(os.fsencode(mount)).hexdigest()[:16]


def hold_disk(store: Store, mount: str) -> None:
    with suppress(OSError):
        write_file(_disk_hold(store, mount), b"")  # empty, since this may be the disk that is full


def is_disk_held(store: Store, mount: str) -> bool:
    return _disk_hold(store, mount).exists()


def release_disk(store: Store, mount: str) -> None:
    remove(_disk_hold(store, mount))
