"""What a run remembers of the checkout's files, so that it can later be told which of them have changed."""

from contextlib import suppress
from typing import NamedTuple

from guardrun import codec
from guardrun.store.files import replace_file
from guardrun.store.run import Run


class Edition(NamedTuple):
    """The content of a checkout at one moment: a commit, and a hash of each file that differs from it."""

    head: str | None
    edits: dict[str, str]
    untracked: dict[str, str]  # so that `git add` of one is no change; empty if there are very many


class SourceHistory(NamedTuple):
    accepted: Edition
    started: Edition | None = None  # what the job found
    changed_before: tuple[str, ...] = ()  # between those two, less the changes that do not count
    changed: dict[str, str] = {}  # noqa: RUF012 (the files that changed while its job ran, with their new hashes)


def history_file(accepted: Edition) -> dict[str, bytes]:
    """For `accept`."""
    return {"source.json": codec.line(SourceHistory(accepted))}


def read_history(run: Run) -> SourceHistory | None:
    with suppress(OSError, ValueError):
        return codec.loads(SourceHistory, (run / "source.json").read_bytes())
    return None


def write_history(run: Run, history: SourceHistory) -> None:
    with suppress(OSError):
        replace_file(run / "source.json", codec.line(history), sync=False)
