"""Made-up rounds, on which an experiment can be played without a process."""

from guardrun.config.settings import Settings
from guardrun.experiments import asked_for, design_of, experiment_of, with_sources
from guardrun.experiments.steps import Played
from guardrun.model import Breach, JobExit, Reason, TestChanges
from guardrun.results.reading import Findings, Heard
from guardrun.results.table import Result, Status, Table
from guardrun.results.verdict import Circumstances, judge_round
from guardrun.store.snapshots import Frozen
from guardrun.tools.selection import Selection

HANG = Breach(Reason.STALLED, "it hung", exit_code=124)
FULL_DISK = Breach(Reason.DISK_FLOOR, "the disk is full")


class NamedSources:
    """Each source's commit is its name."""

    def __init__(self, commits):
        self.commits = commits

    def merge_base(self, revision, flag):
        return Frozen(revision, "b" * 40)

    def with_old_code(self, revision):
        return Frozen(revision)

    def patched(self, name, patch):
        return Frozen(name)

    def test_changes(self, base):
        return TestChanges()

    def commits_since(self, base):
        return tuple(Frozen(str(number), str(number)) for number in range(self.commits))


def table(**tests):
    """Each test's status, or for a failed one "failed: MESSAGE"."""
    parts = {name: text.partition(": ") for name, text in tests.items()}
    return Table(Result(name, Status[status], message) for name, (status, _, message) in parts.items())


def experiment(commits=0, **options):
    """As a keeper has it: stored, and read again."""
    return experiment_of(with_sources(design_of(asked_for(options, Settings())), NamedSources(commits)))


def heard(step, tests, outcome, *, stop_after=None):
    """The table of a runner that has these tests, and takes the step's selection.

    `outcome(test, ran_before)` gives what `table` takes. It stops at a hang or a crash, or after so many.
    """
    is_due, results, ran = (step.selection or Selection()).test_for_ids(), {}, []
    for test in tests:
        is_over = len(ran) == stop_after or (ran and results[ran[-1]].status.is_unfinished)
        text = "left_out" if not is_due(test) else "planned" if is_over else outcome(test, ran)
        status, _, message = text.partition(": ")
        results[test] = Result(test, Status[status], message, id=test)
        ran += [test] * (is_due(test) and not is_over)
    return Table(results.values(), selects=True)


def round_of(step, number, happened):
    """What happened is a table, an exit code or a breach, or a table with one of the other two."""
    parts = happened if type(happened) is tuple else (happened,)
    tests, code, breach = (
        next((one for one in parts if isinstance(one, kind)), None) for kind in (Table, int, Breach)
    )
    job = JobExit(int(bool(tests and tests.failures)) if code is None else code)
    findings = Findings(tests, heard=Heard() if tests and tests.selects else None)
    circumstances = Circumstances(selection=step.selection)
    ending = judge_round(job, breach, findings, Settings(), circumstances)._replace(
        number=number, role=step.role
    )
    return Played(step, ending, lambda: tests or Table())


def play(experiment, script):
    """`script` says what happens in a step, or lists that for each round.

    Returns the rounds and the conclusion.
    """
    played = []
    while step := experiment.next_step(played):
        assert len(played) < 2000
        if not callable(script) and len(played) == len(script):
            return played, experiment.conclude(played, FULL_DISK)
        played.append(
            round_of(step, len(played) + 1, script(step) if callable(script) else script[len(played)])
        )
    assert callable(script) or len(played) == len(script), "it ended early"
    return played, experiment.conclude(played, None)


def summary(conclusion):
    return f"{conclusion.ending.verdict} {int(conclusion.ending.exit_code)}"
