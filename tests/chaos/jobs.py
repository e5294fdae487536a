"""The storm's jobs. Each writes what really happens to it into a diary, to be held against its record."""

import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from box import PROGRAMS

SLOT_CAPACITY = 3
PRIORITIES = ("high", "normal", "low")


class Kind(NamedTuple):
    weight: int
    script: str
    expected: str  # its ending, if no fault touches it
    flags: tuple[str, ...] = ()
    has_report: bool = False
    counts: dict[str, int] | None = None  # the true ones, for a suite that is heard
    most_rounds: int = 1
    has_snapshot: bool = False
    sequel: str | None = None  # the kind of job that follows it
    doubts: tuple[str, ...] = ()  # the true ones, unless its source changes


# The file is deleted while it is open, so its space comes back when the job is gone.
_FILL = """exec 8>$BOX/work/disk/$$; rm $BOX/work/disk/$$; trap '' TERM
    for _ in {1..2000}; do head -c 1M /dev/zero >&8 || { say overran; break; }; sleep 0.01; done"""
_HOG = f"{sys.executable} {PROGRAMS / 'hog.py'} 400 0 50 | (read && say overran)"
_FORK = "for _ in {1..10}; do (trap '' TERM; setsid sleep 50 &); done; end 0"
_LINGER = "trap 'exit 0' TERM; sleep 50 & wait; say overslept"
_TORN = """suite ok1; printf '{"event": "ended", "te' >>$GUARDRUN_EVENTS"""
_CHATTY = """yes '{"event": "ended", "test": "ok1", "status": "passed"}' | head -n 9000 >>$GUARDRUN_EVENTS"""
_PASSED, _FAILED = "completed pass 0", "completed fail 1"
_TWO, _THREE, _RED = {"passed": 2}, {"passed": 3}, {"passed": 2, "failed": 1}
KINDS = {
    "pass": Kind(8, "sleep 0.2; end 0", "completed pass 0"),
    "fail": Kind(2, "sleep 0.1; end 3", "completed fail 3"),
    "green": Kind(5, "report 3 0; end 0", "completed pass 0", has_report=True),
    "red": Kind(3, "report 2 1; end 1", "completed fail 1", has_report=True),
    "masked": Kind(2, "report 1 2; end 0", "completed fail 1", has_report=True),  # as with `|| true`
    "stale": Kind(2, "end 0", "completed none 65", has_report=True, doubts=("bad_evidence", "no_tests")),
    "fork": Kind(3, _FORK, "completed pass 0"),
    "flood": Kind(2, "head -c 20M /dev/zero; end 0", "completed pass 0"),
    "hang": Kind(2, "sleep 50; say overslept", "interrupted stalled none 124", ("--stall", "1s")),
    "linger": Kind(2, _LINGER, "interrupted timeout none 124", ("--timeout", "2s")),
    "fill": Kind(1, _FILL, "interrupted disk_floor none 75"),
    "hog": Kind(1, _HOG, "interrupted memory_limit none 75", ("--memory", "40m")),
    "ignored input": Kind(3, "[[ $(<data/rate) = 7 ]]; end $?", _PASSED),
    "warm": Kind(3, f"{PROGRAMS}/gradle 'sleep 0.1'; end $?", _PASSED, ("--keep-daemon", "3s")),
    "heard": Kind(2, "suite ok1 file.sets file.needs; end $?", _PASSED, counts=_THREE, sequel="shards"),
    "heard red": Kind(2, "suite ok1 bad ok2; end $?", _FAILED, counts=_RED, sequel="rerun"),
    "torn": Kind(1, f"{_TORN}; end 0", "completed none 65", counts={"passed": 1}, doubts=("bad_evidence",)),
    "chatty": Kind(1, f"{_CHATTY}; suite ok1 ok2; end $?", _PASSED, counts=_TWO),
    "cut": Kind(
        1,
        "suite ok1 file.sets file.slow file.needs; end $?",
        "interrupted timeout none 124",
        ("--timeout", "2s"),
        has_snapshot=True,
        sequel="rest",
    ),
    "parts": Kind(
        1,
        "suite bad hangs ok1 ok2; end $?",
        _FAILED,
        ("--keep-going", "--test-timeout", "1s"),
        counts=_RED | {"unfinished": 1},
        most_rounds=2,
    ),
    "proof": Kind(
        1,
        "suite ok1 price; end $?",
        _PASSED,
        ("--prove", "../m.patch"),
        counts=_TWO,
        most_rounds=3,
        has_snapshot=True,
    ),
    "triage": Kind(
        1,
        "suite ok1 dirties victim; end $?",
        _FAILED,
        ("--triage", "--repeat", "1"),
        counts=_RED,
        most_rounds=5,
        has_snapshot=True,
    ),
    # These only follow another job, whose command they have.
    "rerun": Kind(0, "", _FAILED, ("--failed",), counts={"failed": 1}),
    "rest": Kind(0, "", _PASSED, ("--unfinished", "--timeout", "1m"), counts={"passed": 4}),
    "shards": Kind(0, "", _PASSED, ("--shards", "2", "--disk-floor", "1m"), counts=_THREE, most_rounds=2),
}
_VERBS = """
ulimit -Sn hard; ulimit -Su hard # a later round inherits the limits that a fault has given its watchers
[[ -e $DIARY.rest ]] && DIARY=$(<$DIARY.rest) is_the_rest=yes # it has the first part's variables
say() { echo "$*" >>"$DIARY"; }
tell() { echo "{\\"event\\": \\"$1\\", \\"test\\": \\"$2\\"$3}" >>$GUARDRUN_EVENTS; }
is_wanted() {
    [[ $GUARDRUN_SELECT ]] || return 0
    local chosen=$(<$GUARDRUN_SELECT)
    local only=${chosen%%skip*} skip=${chosen#*skip}
    [[ ${skip%%]*} != *\\"$1\\"* && ( $only = *null* || $only = *\\"$1\\"* ) ]]
}
passes() {
    case $1 in
        bad) false ;;
        hangs) sleep 50 ;;
        file.sets) is_set=1 ;;
        file.slow) [[ $is_the_rest ]] || sleep 50 ;;
        file.needs) [[ $is_set ]] ;;
        price) [[ $(<price) = 10 ]] ;;
        dirties) is_dirty=1 ;;
        victim) [[ ! $is_dirty ]] ;;
    esac
}
suite() {
    local test status code=0
    for test; do tell planned $test ", \\"group\\": \\"${test%.*}\\""; done
    for test; do
        is_wanted $test || continue
        tell started $test; say began $test
        passes $test && status=passed || status=failed code=1
        say $status $test
        tell ended $test ", \\"status\\": \\"$status\\", \\"message\\": \\"$SHOP_TOKEN ${SHOP_TOKEN:5:14}\\""
    done
    return $code
}
look() { read -r edition <edition; say edition $edition; }
list_files() {
    for name in .gitignore *; do [[ -f $name ]] && read -r line <$name && say file $name $line; done
}
end() { look; say ended $1; exit $1; }
report() {
    local rows= n
    for ((n = 0; n < $1; n++)); do rows+="<testcase name='good$n'/>"; done
    for ((n = 0; n < $2; n++)); do rows+="<testcase name='bad$n'><failure/></testcase>"; done
    say tests $1 $2; mkdir -p build; echo "<testsuite>$rows</testsuite>" >$report
}
# The witnesses are locks of the storm's own, which a job gets at once if guardrun was right to start it.
take_lock() { exec 9>>$BOX/witness; flock -n 9 || say overlapped; }
take_slots() {
    local wanted=$1 n
    exec 8>>$BOX/witness-mutex 5>>$BOX/witness-5 6>>$BOX/witness-6 7>>$BOX/witness-7; flock 8
    for n in 5 6 7; do ((wanted)) && flock -n $n && ((wanted--)); done
    exec 8>&-; ((wanted == 0)) || say overlapped
}
"""


@dataclass
class Job:
    number: int
    kind: str
    is_heavy: bool
    slots: int
    priority: str
    is_submitted: bool
    has_snapshot: bool
    diary: Path
    first_edition: int  # of the checkout, when the job was asked for
    allows_changes: bool = True
    earlier: "Job | None" = None  # the job that this one follows
    last_edition: int | None = None  # when it was seen to have been accepted
    client: object = None
    run_id: str | None = None
    batch: str | None = None  # of shards
    is_acknowledged: bool = False
    record: dict | None = None
    in_line_at: str | None = None  # later than its queued_at, by the time that its snapshot takes
    suffered: set[str] = field(default_factory=set)  # faults that may change its ending
    endured: set[str] = field(default_factory=set)  # faults that must not

    @classmethod
    def draw(cls, chance, number, diary, edition):
        [kind] = chance.choices(list(KINDS), [kind.weight for kind in KINDS.values()])
        [turn] = chance.choices(["lock", "slots", "none"], [3, 4, 3])
        is_heavy = turn == "lock" or kind == "fill"
        slots = chance.choice([1, 1, 1, 2, SLOT_CAPACITY]) if turn == "slots" and not is_heavy else 0
        has_snapshot = (chance.random() < 0.3 and kind != "fill") or KINDS[kind].has_snapshot
        priority, is_submitted = chance.choice(PRIORITIES), chance.random() < 0.5
        return cls(
            number,
            kind,
            is_heavy,
            slots,
            priority,
            is_submitted,
            has_snapshot,
            diary,
            edition,
            chance.random() < 0.6,
        )

    def sequel(self, number, diary, edition):
        kind = KINDS[self.kind].sequel
        how = (
            self.is_heavy,
            self.slots,
            self.priority,
            kind == "shards",
            self.has_snapshot or kind == "shards",
        )
        return Job(
            number,
            kind,
            *how,
            diary,
            self.first_edition if kind == "rest" else edition,
            self.allows_changes,
            self,
        )

    @property
    def is_bound_to_its_source(self):
        kind = KINDS[self.kind]
        return bool(kind.has_report or kind.counts) and not self.has_snapshot and not self.allows_changes

    @property
    def lane(self):
        return self.earlier.lane if self.earlier else f"lane-{self.number % 3}"

    @property
    def report(self):
        """In a workspace, each run finds the report of the one before it."""
        return "build/report.xml" if self.has_snapshot else f"build/{self.number}.xml"

    @property
    def words(self):
        words = ["submit" if self.is_submitted else "run", "--name", f"job-{self.number}"]
        words += ["--lane", self.lane, "--priority", self.priority, *KINDS[self.kind].flags]
        if self.earlier and self.kind != "shards":
            return ["rerun", self.earlier.run_id, *words[1:]]
        words += ["--allow-changes"] * self.allows_changes
        if self.slots:
            words += ["--slots", str(self.slots)]
        elif not self.is_heavy:
            words += ["--no-lock"]
        if self.has_snapshot:
            words += ["--snapshot", "--disk-floor", "1m"]  # the state disk is smaller than the usual floor
        if KINDS[self.kind].has_report:
            words += ["--report", self.report]
        return [*words, "bash", "-c", (self.earlier or self)._script]

    @property
    def _script(self):
        steps = [f"job={self.number} report={self.report}", _VERBS, "say started", "look"]
        steps.append("[[ $PWD != */workspaces/* ]] || list_files")
        if self.is_heavy:
            steps.append("take_lock")
        if self.slots:
            steps.append(f"take_slots {self.slots}")
        # Only the job's own shell keeps the witnesses: an orphan may survive a double crash.
        return "\n".join([*steps, f"({KINDS[self.kind].script}) 5>&- 6>&- 7>&- 9>&-", "exit"])

    @property
    def entries(self):
        return self.diary.read_text().splitlines() if self.diary.exists() else []

    def said(self, verb):
        """The other words of each entry that starts with this one."""
        return [rest for first, *rest in map(str.split, self.entries) if first == verb]

    def __str__(self):
        how = [self.kind, "submitted" if self.is_submitted else "foreground", self.priority]
        how.append("heavy" if self.is_heavy else f"{self.slots} slots")
        how += ["snapshot"] if self.has_snapshot else []
        return f"job {self.number} ({', '.join([*how, *self.suffered, *self.endured])}; run {self.run_id})"
