"""The build daemons that are kept between runs.

Each has a folder, with its registry and a note of who it is.
"""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import NamedTuple

from guardrun import codec
from guardrun.host.folders import remove_tree
from guardrun.host.identity import Identity, find
from guardrun.store.files import mutex, names_in, replace_file
from guardrun.store.queue import Queue
from guardrun.store.state import Store


class KeptDaemon(NamedTuple):
    tool: str
    checkout: Path
    run: str  # that is using it, or has used it last
    until: float = 0
    daemon: Identity | None = None
    minder: Identity | None = None  # its ancestor, which adopts what its builds orphan

    @property
    def identities(self) -> list[Identity]:
        return [one for one in (self.minder, self.daemon) if one]

    @property
    def is_alive(self) -> bool:
        return bool(self.identities) and all(map(find, self.identities))


class DaemonPlace:
    """The place of one daemon. Change it only under `changing`."""

    def __init__(self, store: Store, key: str) -> None:
        self._store, self.key, self.folder = store, key, store / "daemons" / key
        self.registry = self.folder / "registry"

    def changing(self) -> AbstractContextManager[None]:
        return mutex(self._store / "locks/daemons")

    def read(self) -> KeptDaemon | None:
        with suppress(OSError, ValueError):
            return codec.loads(KeptDaemon, (self.folder / "kept.json").read_bytes())
        return None

    def write(self, kept: KeptDaemon) -> None:
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        replace_file(self.folder / "kept.json", codec.line(kept), sync=False)

    def is_in_use(self, kept: KeptDaemon) -> bool:
        return not kept.until and Queue(self._store).is_active(kept.run)

    def take_out_if_idle(self, *, only_if_due: bool = False) -> KeptDaemon | None:
        """Forgets it, and returns it to be stopped."""
        with self.changing():
            kept = self.read()
            if kept and (
                self.is_in_use(kept) or (only_if_due and time.time() < kept.until and kept.is_alive)
            ):
                return None
            with suppress(OSError):
                remove_tree(self.folder)
        return kept


def daemon_places(store: Store) -> Iterator[DaemonPlace]:
    return (DaemonPlace(store, key) for key in names_in(store / "daemons"))


def kept_daemons(store: Store) -> list[KeptDaemon]:
    return [kept for place in daemon_places(store) if (kept := place.read()) and kept.is_alive]
