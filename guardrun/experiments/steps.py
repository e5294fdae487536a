"""What every experiment is made of. The executor plays its steps, and knows nothing else of it."""

from collections.abc import Callable, Generator, Sequence
from typing import NamedTuple, Protocol, Self, runtime_checkable

from guardrun.config.options import Options
from guardrun.model import Belief, Breach, Ending, Findings, Role, Round, TestChanges, Verdict
from guardrun.results.table import Table
from guardrun.store.snapshots import Frozen, WorkspaceKind
from guardrun.tools.selection import Selection


class Asked(NamedTuple):
    """What an experiment is made from."""

    options: Options
    patches: Sequence[tuple[str, bytes]] = ()  # the name and the content of each file of --prove
    expect_tests: int = 1  # of the whole suite
    builds_on_a_run: bool = False  # whose results are then its first round


class Step(NamedTuple):
    """One round that is to be played."""

    role: Role = Role.OWN
    source: Frozen | None = None  # None is the run's own
    workspace_kind: WorkspaceKind = WorkspaceKind.OWN
    title: str = ""  # for the line that says how it ended
    number: int | None = None  # the job's GUARDRUN_ROUND
    selection: Selection | None = None  # within the run's own
    is_cold: bool = False  # its workspace starts from nothing
    is_part: bool = False  # it runs the rest of a suite
    goes_on: bool = False  # a test that hangs or crashes in it is to cost only itself
    sought: str | None = None  # a pattern to look for in its output, if it fails


class Played(NamedTuple):
    """A step, and what came of it."""

    step: Step
    round: Round
    load_table: Callable[[], Table] = Table  # only when it is needed, since a run can have a thousand

    @property
    def ending(self) -> Ending:
        return self.round.ending

    @property
    def table(self) -> Table:
        return self.load_table()

    @property
    def is_evidence(self) -> bool:
        """Whether it has a verdict, and all of its results are believed."""
        return self.ending.verdict is not Verdict.NONE and self.ending.belief is Belief.ALL


class Conclusion(NamedTuple):
    ending: Ending
    findings: Findings = Findings()
    rounds: tuple[Round, ...] | None = None  # if it has added to what they say


class Words(NamedTuple):
    """An experiment's findings, for people."""

    headlines: Sequence[str] = ()  # they matter more than the run's message
    summary: Sequence[str] = ()  # for the lines that close a run
    tags: Sequence[str] = ()  # a few words each, for the last line
    details: Sequence[tuple[str, str]] = ()  # each with a label


class Sources(Protocol):
    """Makes other versions of a run's source, as the run is accepted. Each method may refuse."""

    def merge_base(self, revision: str, flag: str) -> Frozen: ...

    def with_old_code(self, revision: str) -> Frozen:
        """The merge base's code with the run's own tests."""

    def patched(self, name: str, patch: bytes) -> Frozen: ...

    def test_changes(self, base: Frozen) -> TestChanges: ...

    def commits_since(self, base: Frozen) -> tuple[Frozen, ...]:
        """The commits along the first parents, from the one after the base to the run's own head."""


class Experiment(Protocol):
    """A named tuple, since it is stored with the request and sent to the far machine."""

    @staticmethod
    def takes() -> tuple[str, ...]:
        """The options that it goes with."""

    @classmethod
    def of(cls, asked: Asked) -> Self: ...

    @property
    def rounds(self) -> int:
        """How many rounds are expected."""

    def next_step(self, played: Sequence[Played]) -> Step | None:
        """Returns None when it is over."""

    def conclude(self, played: Sequence[Played], breach: Breach | None) -> Conclusion:
        """Called after at least one round. `breach` is what kept the next step from being played."""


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
    return Conclusion(breach.ending(started=True)._replace(job=played[-1].ending.job))
