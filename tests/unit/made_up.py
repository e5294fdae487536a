"""Made-up rounds, on which an experiment can be played without a process."""

from functools import partial

from shelf import request_for

from guardrun.config.options import Options
from guardrun.experiments import asked_for, design_of, experiment_of, with_sources
from guardrun.experiments.steps import Asked, Played
from guardrun.model import Breach, Doubt, DoubtKind, JobExit, Reason, Round, TestChanges
from guardrun.results.hearing import Heard
from guardrun.results.judge import judge, weigh
from guardrun.results.observed import Observed
from guardrun.results.reports import Reports
from guardrun.results.table import Result, Status, Table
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


def experiment(commits=0, shard=None, earlier=False, **options):
    """As a keeper has it: stored, and read again."""
    asked = Asked(Options.of(**options), options.get("prove", ()), 0 if shard else 1, bool(earlier))
    return experiment_of(with_sources(design_of(asked_for(asked)), NamedSources(commits)))


def heard(step, tests, outcome, *, stop_after=None):
    """The table of a runner that has these tests, and takes the step's selection.

    `outcome(test, ran_before)` gives what `table` takes. It stops at a hang or a crash, or after so many.
    """
    is_due, results, ran = (step.selection or Selection()).test_for_ids(), {}, []
    is_due = partial(is_due, unit="")
    for test in tests:
        is_over = len(ran) == stop_after or (ran and results[ran[-1]].status.is_unfinished)
        text = "left_out" if not is_due(test) else "planned" if is_over else outcome(test, ran)
        status, _, message = text.partition(": ")
        results[test] = Result(test, Status[status], message, id=test)
        ran += [test] * (is_due(test) and not is_over)
    return Table(results.values(), selects=True)


def round_of(step, number, happened):
    """What happened is a table, an exit code, a breach, a doubt or a matched line, or a tuple of those."""
    parts = happened if type(happened) is tuple else (happened,)
    tests, code, breach, doubt, line = (
        next((one for one in parts if isinstance(one, kind)), None)
        for kind in (Table, int, Breach, Doubt, str)
    )
    job = JobExit(int(bool(tests and tests.failures)) if code is None else code)
    is_heard = tests and tests.selects
    seen = Observed(
        request_for(), job, breach, tests, Reports(None if is_heard else tests), Heard() if is_heard else None
    )
    ending = weigh(
        judge(seen._replace(selection=step.selection, is_part=step.is_part)), filter(None, [doubt])
    )
    played = Round(ending, number, step.role, matched_line=line, cold=step.is_cold)
    return Played(step, played, lambda: tests or Table())


def doubt(kind):
    return Doubt(DoubtKind(kind), "it is odd", "Look")


def kinds(ending):
    return [one.kind for one in ending.doubts]


def verdict_of(reports, **settings):
    """That of a job that writes these reports, and exits with 0."""
    request = request_for(settings={"report": ("*.xml",), **settings})
    return judge(Observed(request, JobExit(0), table=reports.table, reports=reports)).verdict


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
