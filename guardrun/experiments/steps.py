"""What every experiment is made of. The executor plays its steps, and knows nothing else of it."""

from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

from guardrun.config.settings import Settings
from guardrun.model import Breach, Role, Round, TestChanges, Verdict
from guardrun.results.table import Table
from guardrun.results.verdict import stopped
from guardrun.store.snapshots import Bench, Frozen
from guardrun.tools.selection import Selection


class Step(NamedTuple):
    """One round that is to be played."""

    role: Role = Role.OWN
    source: Frozen | None = None  # None is the run's own
    bench: Bench = Bench.OWN
    title: str = ""  # for the line that says how it ended
    number: int | None = None  # the job's GUARDRUN_ROUND
    selection: Selection | None = None  # within the run's own
    is_cold: bool = False  # its workspace starts from nothing


class Played(NamedTuple):
    """A step, and what came of it."""

    step: Step
    ending: Round
    load_table: Callable[[], Table] = Table  # only when it is needed, since a run can have a thousand

    @property
    def table(self) -> Table:
        return self.load_table()

    @property
    def has_verdict(self) -> bool:
        return self.ending.verdict is not Verdict.NONE


class Conclusion(NamedTuple):
    ending: Round
    findings: Mapping[str, Any] = {}  # for the record's fields of those names


class Sources(Protocol):
    """Makes other versions of a run's source, as the run is accepted. Each method may refuse."""

    def merge_base(self, revision: str, flag: str) -> Frozen: ...

    def with_old_code(self, revision: str) -> Frozen:
        """The merge base's code with the run's own tests."""

    def patched(self, name: str, patch: bytes) -> Frozen: ...

    def test_changes(self, base: Frozen) -> TestChanges: ...

    def commits_since(self, base: Frozen) -> tuple[Frozen, ...]:
        """Along the first parents, from the one after the base to the run's own head."""


class Experiment(Protocol):
    """A named tuple, since it is stored with the request and sent to the far machine."""

    @staticmethod
    def takes() -> tuple[str, ...]:
        """The options that it goes with."""

    @classmethod
    def of(cls, options: Mapping[str, Any], settings: Settings) -> Self: ...

    @property
    def rounds(self) -> int:
        """As many as are expected."""

    def next_step(self, played: Sequence[Played]) -> Step | None:
        """None when it is over."""

    def conclude(self, played: Sequence[Played], breach: Breach | None) -> Conclusion:
        """After at least one round. `breach` is what kept the next step from being played."""


@runtime_checkable
class NeedsSnapshot(Experiment, Protocol):
    """An experiment that comes back to its source, or plays rounds on other versions of it."""

    def with_sources(self, sources: Sources) -> Self: ...


Script = Generator[Step, Played, None]  # an experiment that is easier to write as a story


def replay(script: Script, played: Sequence[Played]) -> Step | None:
    """Tell the script what came of each of its steps. Returns the one that it then asks for."""
    try:
        step = next(script)
        for one in played:
            step = script.send(one)
    except StopIteration:
        return None
    return step


def cut_short(played: Sequence[Played], breach: Breach) -> Conclusion:
    return Conclusion(stopped(breach, started=True)._replace(job=played[-1].ending.job))
