"""The storm's jobs. Each writes what really happens to it into a diary, to be held against its record."""

import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from box import PROGRAMS


class Kind(NamedTuple):
    weight: int
    script: str
    expected: str  # its ending, if no fault touches it
    flags: tuple[str, ...] = ()


# The file is deleted while it is open, so its space comes back when the job is gone.
_FILL = """exec 8>disk/$$; rm disk/$$; trap '' TERM
    for _ in {1..2000}; do head -c 1M /dev/zero >&8 || { say overran; break; }; sleep 0.01; done"""
_HOG = f"{sys.executable} {PROGRAMS / 'hog.py'} 400 0 50 | (read && say overran)"
KINDS = {
    "pass": Kind(8, "sleep 0.2; end 0", "completed pass 0"),
    "fail": Kind(3, "sleep 0.1; end 3", "completed fail 3"),
    "fork": Kind(
        3, "for _ in {1..10}; do (trap '' TERM; setsid sleep 50 &); done; end 0", "completed pass 0"
    ),
    "flood": Kind(2, "head -c 20M /dev/zero; end 0", "completed pass 0"),
    "hang": Kind(2, "sleep 50; say overslept", "interrupted stalled none 124", ("--stall", "1s")),
    "linger": Kind(
        2,
        "trap 'exit 0' TERM; sleep 50 & wait; say overslept",
        "interrupted timeout none 124",
        ("--timeout", "2s"),
    ),
    "fill": Kind(1, _FILL, "interrupted disk_floor none 75", ("--lock",)),
    "hog": Kind(1, _HOG, "interrupted memory_limit none 75", ("--memory", "40m")),
}


@dataclass
class Job:
    number: int
    kind: str
    is_heavy: bool
    is_submitted: bool
    diary: Path
    client: object = None
    run_id: str | None = None
    is_acknowledged: bool = False
    record: dict | None = None
    suffered: set[str] = field(default_factory=set)

    @property
    def script(self):
        # Only the job's own shell keeps the witness's lock: an orphan may survive a double crash.
        witness = "exec 9>>witness; flock -n 9 || say overlapped;" * self.is_heavy
        verbs = f'say() {{ echo "$*" >>{self.diary}; }}; end() {{ say ended $1; exit $1; }};'
        return f"{verbs} say started; {witness} ({KINDS[self.kind].script}) 9>&-; exit"

    @property
    def entries(self):
        return self.diary.read_text().splitlines() if self.diary.exists() else []

    def __str__(self):
        how = ("submitted" if self.is_submitted else "foreground", "heavy" if self.is_heavy else "unlocked")
        return f"job {self.number} ({self.kind}, {', '.join([*how, *self.suffered])}; run {self.run_id})"
