"""What the two sides of a remote run say to each other.

The near side asks for one step at a time, and the far side answers. Every step is about one key, and may be
asked for again over a new connection. A field with a default can be added; any other change needs a new
`VERSION`.
"""

from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from guardrun.checkout.git import object_format_of
from guardrun.config.units import MIB
from guardrun.model import Breach, Record, TestsSoFar
from guardrun.store.request import Request

VERSION = 3
GREETING = b"guardrun far %d" % VERSION
PIECE_BYTES = 4 * MIB  # of a pack, of the output or of the results, in one message


class Errand(StrEnum):
    OPEN = "open"  # an `Address`; the first step of each connection
    OFFER = "offer"  # a `History`, answered with `Holdings`
    UPLOAD = "upload"  # a piece of a git pack
    UNPACK = "unpack"  # answered with whether the offered history is now whole there
    START = "start"  # an `Order`
    LOOK = "look"  # a cursor, answered with `FarProgress` and the output from there on
    CANCEL = "cancel"
    COLLECT = "collect"  # answered with a `FarResult`
    DOWNLOAD = "download"  # answered with the next piece of the run's files
    RELEASE = "release"  # the near side has all that it needs
    CHECK = "check"  # for `doctor`


class Address(NamedTuple):
    """Which run a connection is about, and where it is to be found."""

    key: str
    lane: str
    partition: str | None = None  # with Slurm
    spool: str | None = None


class History(NamedTuple):
    """What the far repository must hold before the run can start."""

    repository: str  # its name there
    commits: tuple[str, ...]
    refs: dict[str, str]  # the user's branches and tags
    shallow: tuple[str, ...]  # commits whose parents are not sent

    @property
    def object_format(self) -> str:
        return object_format_of(self.commits[0])


class Holdings(NamedTuple):
    """What the far repository has already, with all that leads to it."""

    snapshots: tuple[str, ...]
    tips: tuple[str, ...]


class Order(NamedTuple):
    """The job, less all that belongs to the near machine."""

    request: Request
    settings: tuple[str, ...]  # the names of those in `request` that count; the others are the far side's
    variables: dict[str, str]
    home: Path | None  # the near one, which the paths of caches may start with
    remote_command: tuple[str, ...]  # for a Slurm node
    slurm_args: tuple[str, ...]
    files: dict[str, str] = {}  # noqa: RUF012 (those of `Run.given_files`)


class Readings(NamedTuple):
    """Of a running job. Times are spans, since the two clocks may differ."""

    memory: int
    cpu_share: float
    seconds_since_output: float | None
    seconds_left: float


class FarProgress(NamedTuple):
    """Where the far run is. It comes with the output that begins at `offset`."""

    offset: int
    is_over: bool  # and this is the end of its output
    host: str | None = None
    run_id: str | None = None
    job_id: str | None = None
    waiting_for: str | None = None
    seconds_since_start: float | None = None
    readings: Readings | None = None
    tests: TestsSoFar | None = None


class FarResult(NamedTuple):
    """How it ended there."""

    record: Record | None  # a final one
    interruption: Breach | None  # by the engine, which overrides the record
    may_have_run: bool
    stop_confirmed: bool
    size: int = 0  # of its files, to be downloaded
