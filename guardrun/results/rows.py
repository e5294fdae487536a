"""What every report format is read into."""

from enum import IntEnum
from typing import NamedTuple

LONGEST_MESSAGE = 200
LONGEST_NAME = 500


class Status(IntEnum):
    """From best to worst. The names are the counts of `Tests`."""

    filtered = 0
    skipped = 1
    passed = 2
    flaky = 3
    preparation_failed = 4
    failed = 5
    errored = 6
    build_failures = 7

    @property
    def is_failure(self) -> bool:
        return self > Status.flaky


class Result(NamedTuple):
    name: str
    status: Status
    message: str = ""
    extra_attempts: int = 0


Results = dict[tuple[str, ...], Result]  # by whatever tells two tests apart in that format


def first_line(text: str) -> str:
    return text.strip().partition("\n")[0].strip()[:LONGEST_MESSAGE]
