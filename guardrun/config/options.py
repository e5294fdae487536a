"""What can be asked of one run, by flag or in a batch. Unlike a setting, it has no file or variable."""

from typing import Any, NamedTuple

from guardrun.config import kinds
from guardrun.config.kinds import BOOLEAN, PATH, TEXT, TIME, Kind

MOST_ROUNDS = 1000
MOST_SHARDS = 256
REVISION = TEXT._replace(metavar="REV")
ONLY_WHEN_SUBMITTED = ("reuse", "key", "after", "at", "shards")
ONLY_FOR_A_RERUN = ("failed", "unfinished")


class Option(NamedTuple):
    kind: Kind
    meaning: str


_declarations: list[Option] = []


def option(kind: Kind, meaning: str, default: Any = None) -> Any:
    _declarations.append(Option(kind, meaning))
    return default


def switch(meaning: str) -> Any:
    return option(BOOLEAN, meaning, False)


# fmt: off
class Options(NamedTuple):
    """The options of one run. Times are seconds since the epoch."""

    name: str | None = option(TEXT, "a name to show beside the id")
    until: float | None = option(TIME, "start nothing after this time, and stop what is running then")
    fresh: bool = switch("delete the lane's caches just before each round")
    repeat: int | None = option(kinds.count(1, MOST_ROUNDS), "run this many rounds in one turn")
    spinners: int = option(kinds.count(0, 256), "load the machine with this many CPU spinners", 0)
    keep_going: bool = switch("go on after a test that hangs or crashes, or with --repeat after a round")
    prove: tuple[str, ...] = option(
        kinds.several(PATH._replace(metavar="PATCH")),
        "show that the job passes, fails with the patch, and passes again", ())
    expect_fail: str | None = option(TEXT._replace(metavar="TEST"), "the test that each mutant must break")
    expect_message: str | None = option(kinds.PATTERN, "what the failure of that test must match")
    triage: bool = switch("find out why each test failed: flaky, order, old, or new since which commit")
    shards: int | None = option(
        kinds.count(1, MOST_SHARDS), "split the suite into this many runs, with one verdict")
    ref: str | None = option(REVISION, "test this commit, in a snapshot")
    against: str | None = option(
        REVISION, "if the job fails, run it on the merge base too, and say which failures are new")
    fail_first: str | None = option(
        REVISION, "show that your tests fail on the merge base's code, and pass on yours")
    reuse: bool = switch("return the lane's run of the same job on the same files, if there is one")
    key: str | None = option(TEXT._replace(metavar="KEY"), "the same key in a lane returns the same run")
    after: tuple[str, ...] = option(
        kinds.several(TEXT._replace(metavar="RUN")), "start only once that run or batch has passed", ())
    at: float | None = option(TIME, "start no earlier than this: 07:00, ISO 8601, or a duration from now")
    failed: bool = switch("run only the tests that failed, hung or crashed")
    unfinished: bool = switch(
        "run only the tests that have no result, and give the verdict of the whole suite")

    @classmethod
    def of(cls, **parsed: Any) -> "Options":
        """Made of parsed values by name, in which an empty one is not given."""
        given: dict[str, Any] = {
            name: tuple(one) if isinstance(one, list) else one for name, one in parsed.items() if one
        }
        return cls(**given)

    def given(self, *names: str) -> list[str]:
        """Those of these options that were given."""
        return [name for name in names if getattr(self, name)]
# fmt: on


RERUN_OPTIONS = dict(zip(Options._fields, _declarations, strict=True))
OPTIONS = {name: option for name, option in RERUN_OPTIONS.items() if name not in ONLY_FOR_A_RERUN}
