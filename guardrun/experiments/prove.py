"""`--prove` and `--fail-first`: the job must pass, go red on each mutant, and pass again."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from guardrun.experiments.mutants import NAMED_TESTS, Mutant, MutantRound, attempt_of, trial_of
from guardrun.experiments.steps import (
    Asked,
    Conclusion,
    Played,
    Script,
    Sources,
    Step,
    Words,
    cut_short,
    replay,
)
from guardrun.model import (
    Breach,
    Doubt,
    DoubtKind,
    Ending,
    Exit,
    Findings,
    Proof,
    Record,
    Role,
    TestChanges,
    Trial,
    Verdict,
)
from guardrun.results.judge import weigh
from guardrun.store.snapshots import WorkspaceKind
from guardrun.words import counted, listed

Deciding = list[list[Played]]  # for each mutant that has been begun, the rounds that decide on it


class Prove(NamedTuple):
    mutants: tuple[Mutant, ...]
    repeat: int = 1
    test_changes: TestChanges | None = None

    @staticmethod
    def takes() -> tuple[str, ...]:
        return "prove", "fail_first", "expect_fail", "expect_message", "repeat", "keep_going"

    @classmethod
    def of(cls, asked: Asked) -> Self:
        options = asked.options
        expecting = Mutant("", expect_fail=options.expect_fail, expect_message=options.expect_message)
        mutants = [expecting.with_patch(name, patch) for name, patch in asked.patches]
        if options.fail_first:
            mutants.insert(0, expecting._replace(name=options.fail_first, is_old_code=True))
        return cls(tuple(mutants), options.repeat or 1)

    @property
    def rounds(self) -> int:
        return self.repeat * (1 + len(self.mutants)) + 1

    def with_sources(self, sources: Sources) -> Self:
        bases = [sources.merge_base(one.name, "--fail-first") for one in self.mutants if one.is_old_code]
        mutants = tuple(mutant.frozen_by(sources) for mutant in self.mutants)
        return self._replace(mutants=mutants, test_changes=sources.test_changes(bases[0]) if bases else None)

    def next_step(self, played: Sequence[Played]) -> Step | None:
        step, number = replay(self._script([]), played), len(played) + 1
        return step and step._replace(title=f"Round {number}, {step.title}", number=number)

    def _script(self, deciding: Deciding) -> Script:
        has_passed_cold = False
        for _ in range(self.repeat):
            if (own := (yield Step(title="on your source"))).ending.verdict is not Verdict.PASS:
                return
            has_passed_cold |= own.round.cold
        for mutant in self.mutants:
            rounds: list[Played] = []
            deciding.append(rounds)
            step = Step(Role.MUTANT, mutant.source, title=f"on {mutant.name}", sought=mutant.expect_message)
            for _ in range(self.repeat):
                rounds.append((yield step))
            if all(one.ending.verdict is Verdict.PASS for one in rounds):
                # A build's cache may have kept the code from before the mutant.
                rounds.clear()
                step = step._replace(
                    workspace_kind=WorkspaceKind.COLD, title=f"on {mutant.name}, in a cold workspace"
                )
                for number in range(self.repeat):
                    rounds.append((yield step._replace(is_cold=not number)))
        cold = [one for rounds in deciding for one in rounds if one.round.cold]
        if not has_passed_cold and any(one.ending.verdict is Verdict.FAIL for one in cold):
            # Any source may fail there, for want of what an earlier build has left.
            yield Step(
                workspace_kind=WorkspaceKind.COLD, title="on your source, in a cold workspace", is_cold=True
            )
        else:
            yield Step(title="on your source again")

    def conclude(self, played: Sequence[Played], breach: Breach | None) -> Conclusion:
        deciding: Deciding = []
        replay(self._script(deciding), played)
        of_mutants = [
            [attempt_of(mutant, played[0], one) for one in rounds]
            for mutant, rounds in zip(self.mutants, deciding, strict=False)
        ]
        trials = [
            trial_of(mutant, some, self.repeat)
            for mutant, some in zip(self.mutants, of_mutants, strict=False)
        ]
        if played[-1].step.role is Role.OWN and played[-1].step.is_cold and not _has_passed(played[-1]):
            trials = [_unless_cold(*pair) for pair in zip(trials, of_mutants, strict=True)]
        attempts = [one for some in of_mutants for one in some]
        rounds = {one.round.number: one.round for one in played} | {
            one.round.number: one.round for one in attempts
        }
        red = tuple(sorted({test for trial in trials for test in trial.red}))
        findings = Findings(
            proof=Proof(red, tuple(trials)) if trials else None, test_changes=self.test_changes
        )
        ending = cut_short(played, breach).ending if breach else self._ending(played[-1], trials, attempts)
        return Conclusion(ending, findings, tuple(rounds.values()))

    def _ending(self, last: Played, trials: Sequence[Trial], attempts: Sequence[MutantRound]) -> Ending:
        """`last` is a round on the run's own source."""
        unproved = [one.round for one in attempts if one.objection]
        if _has_passed(last) and not unproved:
            message = f"Proved: the job passes, {self._what_went_red(trials)}, and it passes once restored."
            return last.ending._replace(message=message)
        # A survivor says more than a round that could not be judged.
        deciding = max(unproved, key=lambda one: one.verdict is Verdict.PASS, default=last.round)
        if deciding.ending.was_stopped:
            return deciding.ending._replace(message=f"Round {deciding.number}: {deciding.message}")
        remarks = [
            f"{trial.name}: {trial.remark}" if len(trials) > 1 else trial.remark
            for trial in trials
            if not trial.proved
        ]
        where = "with the files restored" if trials else "on your source"
        cause = "; ".join(remarks[:NAMED_TESTS]) or f"the job does not pass {where}. {last.ending.message}"
        cause = cause.rstrip(".")
        is_refuted = (
            deciding.verdict is Verdict.PASS if unproved else deciding.verdict is Verdict.FAIL and not remarks
        )
        if is_refuted:
            ending = deciding.ending._replace(verdict=Verdict.FAIL)
        else:
            doubt = Doubt(DoubtKind.NOT_PROVED, cause, f"See round {deciding.number} in `guardrun show`")
            claim = deciding.ending._replace(verdict=Verdict.PASS, doubts=())
            ending = weigh(claim, (doubt, *(deciding.doubts or ())))
        return ending._replace(exit_code=Exit.FAILED, message=f"Not proved: {cause}.")

    def _what_went_red(self, trials: Sequence[Trial]) -> str:
        always = f" in each of {self.repeat:,} rounds" if self.repeat > 1 else ""
        if len(trials) > 1:
            return f"it goes red on all {len(trials):,} mutants{always}"
        return self.mutants[0].what_went_red(trials[0].red) + always


def _has_passed(played: Played) -> bool:
    return played.ending.verdict is Verdict.PASS


def _unless_cold(trial: Trial, attempts: Sequence[MutantRound]) -> Trial:
    """For a proof whose own source has not passed in a cold workspace."""
    if not trial.proved or not any(one.round.cold for one in attempts):
        return trial
    remark = "it went red only in a cold workspace, where your own source does not pass either"
    return trial._replace(proved=False, remark=remark)


def describe(record: Record) -> Words:
    assert record.proof
    lines = [
        f"{trial.name}: {trial.result}, red in {trial.red_rounds} of {counted(trial.rounds, 'round')}"
        + (f" ({listed(trial.red, NAMED_TESTS)})" if trial.red else "")
        for trial in record.proof.mutants
    ]
    red = [("Went red", listed(record.proof.red, 2 * NAMED_TESTS))] if record.proof.red else []
    return Words(
        summary=lines if len(lines) > 1 else (), details=[*(("Mutants", line) for line in lines), *red]
    )


EXPERIMENT = Prove
