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
    # Whole units, with the tests in them that are not known yet
    only_units: tuple[str, ...] = ()
    skip_units: tuple[str, ...] = ()

    @property
    def is_by_id(self) -> bool:
        """If not, the command's own arguments must select them by name."""
        return all(test.id for test in self.only or ())

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(ascii(self).encode()).hexdigest()[:16]

    def test_for_ids(self) -> Callable[[str, str], bool]:
        """Returns whether a test with that id and unit is due. A runner need not know of units."""
        only = {test.id for test in self.only} if self.only is not None and self.is_by_id else None
        skip, units = set(self.skip), set(self.skip_units)
        return lambda test, unit: (only is None or test in only) and test not in skip and unit not in units

    def for_the_job(self) -> bytes:
        """The content of GUARDRUN_SELECT."""
        only = None if self.only is None else [test.id for test in self.only]
        units = {"only_units": self.only_units, "skip_units": self.skip_units}
        content = {"only": only, "skip": self.skip, "same_source": self.is_same_source}
        return json.dumps(content | {name: one for name, one in units.items() if one}).encode()


def within(outer: Selection | None, inner: Selection | None) -> Selection | None:
    if outer is None or inner is None:
        return outer or inner
    if inner.only is None:
        inner = inner._replace(only=outer.only, only_units=outer.only_units)
    return inner._replace(skip=(*outer.skip, *inner.skip), skip_units=(*outer.skip_units, *inner.skip_units))


def selection_of(run: Run) -> Selection | None:
    with suppress(FileNotFoundError):
        return codec.loads(Selection, run.selection_file.read_bytes())
    return None
