"""What holds runs back: pauses, filesystems on which a run was stopped, and patience that was renewed."""

import hashlib
import os
from contextlib import suppress

from guardrun import codec
from guardrun.host.moments import Moment
from guardrun.store.files import names_in, remove, replace_file, sync_folder, write_marker
from guardrun.store.state import Store

ALL_LANES = "*"


def pause(store: Store, lane: str) -> None:
    write_marker(store / "pauses" / lane)
    sync_folder(store / "pauses")


def resume(store: Store, lane: str) -> None:
    remove(*(store / "pauses" / name for name in paused(store) if lane in (name, ALL_LANES)))
    remove(*(store / "disk-holds" / name for name in names_in(store / "disk-holds")))


def paused(store: Store) -> list[str]:
    return names_in(store / "pauses")


def _name_of(mount: str) -> str:
    return hashlib.sha256(os.fsencode(mount)).hexdigest()[:16]


def hold_disk(store: Store, mount: str, until_free: int = 0) -> None:
    """After a disk stop. The hold lasts until the stopped run's own floor and margin are free again."""
    # All of it is in the name, since this may be the disk that is full.
    with suppress(OSError):
        write_marker(store / "disk-holds" / f"{_name_of(mount)}-{until_free}")


def _holds_on(store: Store, mount: str) -> list[str]:
    return [name for name in names_in(store / "disk-holds") if name.startswith(_name_of(mount))]


def is_disk_held(store: Store, mount: str) -> bool:
    return bool(_holds_on(store, mount))


def lift_disk_holds(store: Store, mount: str, free: int) -> None:
    """Those that this much free space satisfies. One that an earlier release made names no amount."""
    for name in _holds_on(store, mount):
        until_free = name.partition("-")[2]
        if not until_free.isdigit() or free >= int(until_free):
            remove(store / "disk-holds" / name)


def patience_renewals(store: Store) -> dict[str, Moment]:
    """Returns, for each priority and line, when a run last started because it had lost its patience."""
    with suppress(OSError, ValueError):
        return codec.loads(dict[str, Moment], (store / "patience.json").read_bytes())
    return {}


def renew_patience(store: Store, key: str, now: Moment) -> None:
    """Call it under the mutex of admission."""
    with suppress(OSError):
        replace_file(store / "patience.json", codec.line(patience_renewals(store) | {key: now}), sync=False)
