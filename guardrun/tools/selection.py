"""Which of a suite's tests a round is to run."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from guardrun import codec
from guardrun.store.run import Run
from guardrun.tools.tool import Chosen


class Selection(NamedTuple):
    only: tuple[Chosen, ...] | None = None  # None is all
    skip: tuple[str, ...] = ()  # ids
    is_required: bool = False  # there is no pass unless each of `only` has run
    is_same_source: bool = True  # as where the ids were heard. Those that go by an index hold only there.

    @property
    def is_by_id(self) -> bool:
        """If not, the command's own arguments must select them by name."""
        return all(test.id for test in self.only or ())

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(ascii(self).encode()).hexdigest()[:16]

    def test_for_ids(self) -> Callable[[str], bool]:
        only = {test.id for test in self.only} if self.only is not None and self.is_by_id else None
        skip = set(self.skip)
        return lambda test: (only is None or test in only) and test not in skip

    def for_the_job(self) -> bytes:
        """The content of GUARDRUN_SELECT."""
        only = None if self.only is None else [test.id for test in self.only]
        return json.dumps({"only": only, "skip": self.skip, "same_source": self.is_same_source}).encode()


def within(outer: Selection | None, inner: Selection | None) -> Selection | None:
    if outer is None or inner is None:
        return outer or inner
    only = outer.only if inner.only is None else inner.only
    return inner._replace(only=only, skip=(*outer.skip, *inner.skip))


def selection_of(run: Run) -> Selection | None:
    with suppress(FileNotFoundError):
        return codec.loads(Selection, run.selection_file.read_bytes())
    return None
