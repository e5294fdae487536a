"""What can be asked of one run, by flag or in a batch. Unlike a setting, it has no file or variable."""

from typing import NamedTuple

from guardrun.config import kinds
from guardrun.config.kinds import BOOLEAN, PATH, TEXT, TIME, Kind

MOST_ROUNDS = 1000
MOST_SHARDS = 256
REVISION = TEXT._replace(metavar="REV")


class Option(NamedTuple):
    kind: Kind
    meaning: str


OPTIONS = {
    "name": Option(TEXT, "a name to show beside the id"),
    "until": Option(TIME, "start nothing after this time, and stop what is running then"),
    "fresh": Option(BOOLEAN, "delete the lane's caches just before each round"),
    "repeat": Option(kinds.count(1, MOST_ROUNDS), "run this many rounds in one turn"),
    "spinners": Option(kinds.count(0, 256), "load the machine with this many CPU spinners"),
    "keep_going": Option(BOOLEAN, "go on after a test that hangs or crashes, or with --repeat after a round"),
    "prove": Option(
        kinds.several(PATH._replace(metavar="PATCH")),
        "show that the job passes, fails with the patch, and passes again",
    ),
    "expect_fail": Option(TEXT._replace(metavar="TEST"), "the test that each mutant must break"),
    "expect_message": Option(kinds.PATTERN, "what the failure of that test must match"),
    "triage": Option(BOOLEAN, "find out why each test failed: flaky, order, old, or new since which commit"),
    "shards": Option(kinds.count(1, MOST_SHARDS), "split the suite into this many runs, with one verdict"),
    "ref": Option(REVISION, "test this commit, in a snapshot"),
    "against": Option(
        REVISION, "if the job fails, run it on the merge base too, and say which failures are new"
    ),
    "fail_first": Option(REVISION, "show that your tests fail on the merge base's code, and pass on yours"),
    "reuse": Option(BOOLEAN, "return the lane's run of the same job on the same files, if there is one"),
    "key": Option(TEXT._replace(metavar="KEY"), "the same key in a lane returns the same run"),
    "after": Option(kinds.several(TEXT._replace(metavar="RUN")), "start only once that run has passed"),
    "at": Option(TIME, "start no earlier than this: 07:00, ISO 8601, or a duration from now"),
}
ONLY_WHEN_SUBMITTED = ("reuse", "key", "after", "at", "shards")
