"""Stops a far run by its key, for a run that no supervisor follows any more."""

from collections.abc import Mapping
from contextlib import suppress

from guardrun.config.settings import Settings
from guardrun.executor.remote.connection import Connection
from guardrun.executor.remote.contact import Contact, OutOfContact
from guardrun.executor.remote.messages import Errand, FarProgress, FarResult
from guardrun.host.deadline import Deadline

CONTACT_SECONDS = 20
STOP_SECONDS = 45  # beyond the grace; less than `guardrun cancel` waits
PAST_ANY_OUTPUT = 1 << 62


class GivenUp(Exception):
    """Ends a wait for the far side, because the run must stop and can wait no longer."""


class StopLimit:
    """How long a stop may take: a while without contact, and a while longer with it."""

    def __init__(self, settings: Settings) -> None:
        self._whole = Deadline(settings.grace + STOP_SECONDS, waiting_for="the far run to stop")
        self.heard()

    def heard(self) -> None:
        self._contact = Deadline(CONTACT_SECONDS, waiting_for="a connection")

    @property
    def left(self) -> float:
        return min(self._whole.left, self._contact.left)


def stop_far_run(settings: Settings, environment: Mapping[str, str], key: str) -> bool:
    """Whether the far side has confirmed that nothing of it is running, and that nothing will."""
    limit = StopLimit(settings)
    is_confirmed = False

    def check() -> None:
        if not limit.left:
            raise GivenUp

    def stop(connection: Connection) -> None:
        nonlocal is_confirmed
        connection.tell(Errand.CANCEL)
        while not connection.ask(Errand.LOOK, FarProgress, PAST_ANY_OUTPUT)[0].is_over:
            limit.heard()
            check()
        is_confirmed = connection.ask(Errand.COLLECT, FarResult)[0].stop_confirmed
        connection.tell(Errand.RELEASE)

    with Contact(settings, environment, key, check) as contact, suppress(GivenUp, OutOfContact):
        contact.persist(stop, despite_refusals=True)
    return is_confirmed
