"""What a run remembers of the checkout's files, so that it can later be told which of them have changed."""

from contextlib import suppress
from typing import NamedTuple

from guardrun import codec
from guardrun.model import Source
from guardrun.store.files import replace_file
from guardrun.store.run import Run
from guardrun.words import regex

MOST_UNTRACKED_KEPT = 200  # beside those that are code
CODE_FILE = regex(
    r"\.(py[ix]?|java|kts?|scala|groovy|clj[cs]?|[cm]?[jt]sx?|vue|svelte|go|rs|[ch](pp|xx)?|cc|hh|cs|fs"
    r"|rb|php|pl|pm|lua|swift|m|mm|dart|exs?|erl|hs|ml|jl|[rR]|zig|sql|proto|(ba|z)?sh|bats)$"
)


class CheckoutState(NamedTuple):
    """What a checkout held at one moment: a commit, and a hash of each file that differs from that."""

    head: str | None
    edits: dict[str, str]
    untracked: dict[str, str]
    source: Source | None = None  # what the record says of it; earlier releases did not keep that here
    ignored: tuple[str, ...] = ()  # the outermost paths, if those were asked for
    files: str = ""  # a key of its files less `outputs`, whatever the head is, if that was asked for
    outputs: tuple[str, ...] = ()  # the untracked files that a job has written

    def trimmed(self) -> "CheckoutState":
        """Untracked files that are no code are kept only so that `git add` of one is no change."""
        if len(self.untracked) <= MOST_UNTRACKED_KEPT:
            return self
        return self._replace(
            untracked={name: one for name, one in self.untracked.items() if CODE_FILE.search(name)}
        )


class SourceHistory(NamedTuple):
    accepted: CheckoutState
    started: CheckoutState | None = None  # what the job found
    changed_before: tuple[str, ...] = ()  # between those two, less the changes that do not count
    changed: dict[str, str] = {}  # noqa: RUF012 (the files that changed while its job ran, with their new hashes)
    left: CheckoutState | None = None  # what its last round has left, without the files that it has read


def history_file(accepted: CheckoutState) -> dict[str, bytes]:
    """Returns the file for `accept`."""
    return {"source.json": codec.line(SourceHistory(accepted.trimmed()))}


def read_history(run: Run) -> SourceHistory | None:
    with suppress(OSError, ValueError):
        return codec.loads(SourceHistory, (run / "source.json").read_bytes())
    return None


def write_history(run: Run, history: SourceHistory) -> None:
    started = history.started and history.started.trimmed()
    with suppress(OSError):
        kept = history._replace(accepted=history.accepted.trimmed(), started=started)
        replace_file(run / "source.json", codec.line(kept), sync=False)
