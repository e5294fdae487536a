"""`--prove` and `--fail-first`: the job must pass, go red on each mutant, and pass again."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

from guardrun.config.settings import Settings
from guardrun.experiments.mutants import NAMED_TESTS, Mutant, judged, trial_of
from guardrun.experiments.steps import Conclusion, Played, Script, Sources, Step, cut_short, replay
from guardrun.model import Breach, Exit, Proof, Role, Round, TestChanges, Trial, Verdict
from guardrun.store.snapshots import Bench

Deciding = list[list[Played]]  # for each mutant that has been begun, the rounds that decide on it


class Prove(NamedTuple):
    mutants: tuple[Mutant, ...]
    repeat: int = 1
    test_changes: TestChanges | None = None

    @staticmethod
    def takes() -> tuple[str, ...]:
        return "prove", "fail_first", "expect_fail", "expect_message", "repeat", "keep_going"

    @classmethod
    def of(cls, options: Mapping[str, Any], settings: Settings) -> Self:
        """The option `prove` has each patch's name and content."""
        expecting = Mutant(
            "", expect_fail=options.get("expect_fail"), expect_message=options.get("expect_message")
        )
        mutants = [expecting.with_patch(name, patch) for name, patch in options.get("prove", ())]
        if revision := options.get("fail_first"):
            mutants.insert(0, expecting._replace(name=revision, is_old_code=True))
        return cls(tuple(mutants), options.get("repeat") or 1)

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
        for _ in range(self.repeat):
            if (yield Step(title="on your source")).ending.verdict is not Verdict.PASS:
                return
        for mutant in self.mutants:
            rounds: list[Played] = []
            deciding.append(rounds)
            step = Step(Role.MUTANT, mutant.source, title=f"on {mutant.name}")
            for _ in range(self.repeat):
                rounds.append((yield step))
            if all(one.ending.verdict is Verdict.PASS for one in rounds):
                # A build's cache may have kept the code from before the mutant.
                rounds.clear()
                step = step._replace(bench=Bench.COLD, title=f"on {mutant.name}, in a cold workspace")
                for number in range(self.repeat):
                    rounds.append((yield step._replace(is_cold=not number)))
        yield Step(title="on your source again")

    def conclude(self, played: Sequence[Played], breach: Breach | None) -> Conclusion:
        deciding: Deciding = []
        replay(self._script(deciding), played)
        endings, trials = {one.ending.number: one.ending for one in played}, []
        of_mutants: list[list[Round]] = []
        for mutant, rounds in zip(self.mutants, deciding, strict=False):
            of_mutants.append([judged(mutant, played[0], one) for one in rounds])
            trials.append(trial_of(mutant, of_mutants[-1], self.repeat))
            endings |= {one.number: one for one in of_mutants[-1]}
        red = tuple(sorted({test for trial in trials for test in trial.red}))
        findings = {
            "proof": Proof(red, tuple(trials)) if trials else None,
            "rounds": tuple(endings.values()),
            "test_changes": self.test_changes,
        }
        if breach:
            return cut_short(played, breach)._replace(findings=findings)
        unproved = [one for rounds in of_mutants for one in rounds if one.verdict is not Verdict.FAIL]
        return Conclusion(self._ending(played[-1].ending, trials, unproved), findings)

    def _ending(self, last: Round, trials: Sequence[Trial], unproved: Sequence[Round]) -> Round:
        """`last` is a round on the run's own source. `unproved` are the mutants' rounds that were not red."""
        if last.verdict is Verdict.PASS and not unproved:
            return last._replace(
                message=f"Proved: the job passes, {self._what_went_red(trials)}, and it passes once restored."
            )
        # A survivor says more than a round without a verdict.
        deciding = max(unproved, key=lambda one: one.verdict is Verdict.PASS, default=last)
        if deciding.was_stopped:
            return deciding._replace(message=f"Round {deciding.number}: {deciding.message}")
        if unproved:
            named = len(trials) > 1
            causes = [f"{trial.name}: " * named + trial.remark for trial in trials if not trial.proved]
            cause = f"{'; '.join(causes[:NAMED_TESTS])}."
        elif trials:
            cause = f"the job does not pass with the files restored. {last.message}"
        else:
            where = "on your source" if self.mutants[0].is_old_code else "without the patch"
            cause = f"the job does not pass {where}. {last.message}"
        verdict = Verdict.NONE if deciding.verdict is Verdict.NONE else Verdict.FAIL
        return deciding._replace(verdict=verdict, exit_code=Exit.FAILED, message=f"Not proved: {cause}")

    def _what_went_red(self, trials: Sequence[Trial]) -> str:
        always = f" in each of {self.repeat:,} rounds" * (self.repeat > 1)
        if len(trials) > 1:
            return f"it goes red on all {len(trials):,} mutants{always}"
        return self.mutants[0].what_went_red(trials[0].red) + always


EXPERIMENT = Prove
