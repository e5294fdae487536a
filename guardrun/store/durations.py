"""How long each job's latest rounds took, so that an estimate need open no finished run."""

from contextlib import suppress
from pathlib import Path

from guardrun import codec
from guardrun.store.files import remove_older_than, replace_file
from guardrun.store.state import Store

REMEMBERED = 5
FORGOTTEN_AFTER = 90 * 86400


def _file(store: Store, job_signature: str) -> Path:
    return store.path.joinpath("durations", job_signature)


def recall(store: Store, job_signature: str) -> tuple[float, ...]:
    """Seconds for one round, oldest first."""
    with suppress(OSError, ValueError):
        return codec.loads(tuple[float, ...], _file(store, job_signature).read_bytes())
    return ()


def remember(store: Store, job_signature: str, seconds: float) -> None:
    latest = (*recall(store, job_signature), round(seconds, 2))[-REMEMBERED:]
    path = _file(store, job_signature)
    with suppress(OSError):
        path.parent.mkdir(0o700, exist_ok=True)
        replace_file(path, codec.line(latest), sync=False)


def forget_old(store: Store) -> None:
    remove_older_than(FORGOTTEN_AFTER, store / "durations")
