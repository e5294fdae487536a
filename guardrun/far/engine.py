"""What a session asks of an engine. `builder` and `cluster` are the two that there are."""

from typing import NamedTuple, Protocol

from guardrun.executor.remote.messages import Order
from guardrun.model import Breach
from guardrun.store.run import Run
from guardrun.store.state import Store


class Standing(NamedTuple):
    """Where the run of one key is."""

    run: Run | None = None
    host: str | None = None
    job_id: str | None = None
    waiting_for: str | None = None  # in the engine's own queue
    is_over: bool = False
    # These count once it is over.
    interruption: Breach | None = None
    may_have_run: bool = True
    is_known_gone: bool = False  # even without a final record that says so


class Engine(Protocol):
    """Schedules the run of one key. Each method may be called again, also by another process."""

    store: Store  # has the repositories that source is sent to
    look_seconds: float  # between two looks

    def prepare(self) -> None:
        """A source is on its way, so `start` is likely to follow."""

    def start(self, order: Order) -> None:
        """Does nothing if the key has been started or cancelled before."""

    def cancel(self) -> None:
        """Ask for the stop. Afterwards nothing can start under this key."""

    def look(self) -> Standing: ...

    def release(self) -> None:
        """Remove what is kept only for the near side."""
