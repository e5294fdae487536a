"""The lanes that have finished runs, with running totals, so that nobody need open those runs to know."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from guardrun import codec
from guardrun.store.files import mutex, replace_file
from guardrun.store.state import Store

MUTEX_SECONDS = 2


class Limits(NamedTuple):
    keep_days: int
    keep_size: int


class Lane(NamedTuple):
    """One lane's finished runs."""

    size: int
    oldest: str  # a run's id
    oldest_ended_at: float
    newest: str
    limits: Limits  # in force when it was last looked at
    trimmed_until: str = ""  # the runs before this one have lost their logs and kept files already
    typed: tuple[str, ...] = ()  # the limits that its newest run got from a flag or a variable


class Totals(NamedTuple):
    lanes: dict[str, Lane]
    counted_at: float  # when every run was last measured; 0 if that is still to be done


def read(store: Store) -> Totals | None:
    with suppress(OSError, ValueError):
        return codec.loads(Totals, (store / "lanes.json").read_bytes())
    return None


def write(store: Store, totals: Totals) -> None:
    replace_file(store / "lanes.json", codec.line(totals), sync=False)


@contextmanager
def changing(store: Store) -> Iterator[Totals | None]:
    """The totals, which nobody else changes during the block."""
    with mutex(store / "locks/lanes", MUTEX_SECONDS):
        yield read(store)


@contextmanager
def sweeping(store: Store, seconds: float) -> Iterator[None]:
    """Held while old runs are removed."""
    with mutex(store / "locks/retention", seconds):
        yield
