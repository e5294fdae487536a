"""Plays a run's experiment: which step is next, how its round has ended, and what the rounds come to."""

from functools import lru_cache, partial

from guardrun.config.settings import flag_for
from guardrun.executor.local.observing import Witness, matching_line, observe
from guardrun.executor.local.sources import check_source
from guardrun.experiments import experiment_of
from guardrun.experiments.steps import Played, Step
from guardrun.model import Breach, Ending, Role, Round
from guardrun.results.dialects.build_output import build_error
from guardrun.results.judge import judge, remarks
from guardrun.results.observed import Observed
from guardrun.results.parts import OF_THE_SUITE, are_results_sound, whole
from guardrun.results.table_files import load_table
from guardrun.store.claimed import ClaimedRun
from guardrun.tools.selection import Selection, selection_of, within
from guardrun.words import sentence

FAILURES_PER_ROUND = 10
TABLES_IN_MEMORY = 256


class Rounds:
    """A run's experiment, and what has been played of it.

    The supervisor and recovery both go through this.
    """

    def __init__(self, claimed: ClaimedRun) -> None:
        self._claimed, self._experiment = claimed, experiment_of(claimed.asked.experiment)
        self._load_table = lru_cache(TABLES_IN_MEMORY)(partial(load_table, claimed.run, whole=True))
        self._selection = selection_of(claimed.run)
        self.played: list[Played] = []
        for one in claimed.record.rounds or ():
            self._add(self.next_step() or Step(one.role), one)

    @property
    def has_begun(self) -> bool:
        return any(one.step.role is not Role.EARLIER for one in self.played)

    def next_step(self) -> Step | None:
        return self._experiment.next_step(self.played)

    def selection_of(self, step: Step) -> Selection | None:
        selection = within(self._selection, step.selection)
        # Other source may well lack some of the tests.
        return selection._replace(is_required=False) if selection and step.role is not Role.OWN else selection

    def close_round(self, step: Step, witness: Witness) -> Ending:
        """Judge the round in the journal, whose processes are gone."""
        claimed, journal = self._claimed, self._claimed.journal
        seen = observe(claimed, step, self.selection_of(step), witness)
        # The next job may overwrite the reports, so recovery must not trust a second look that differs.
        if journal.verdict is None:
            claimed.verdict_given(judge(seen).verdict)
        elif journal.verdict is not judge(seen).verdict:
            seen = seen._replace(lost_results="its supervisor died, and its results have changed since")
        witness.reports_are_read()
        seen = seen._replace(source=check_source(claimed))
        ending = judge(seen)
        is_first_round = journal.round == 1
        for remark in remarks(seen, ending, is_first_round=is_first_round):
            claimed.note(remark)
        if is_first_round and (idle_limits := _without_effect(seen, step)):
            claimed.note(idle_limits)
        played = Round(
            ending,
            journal.round,
            journal.role,
            on_base=journal.role is Role.BASE,
            build_error=build_error(seen.output),
            matched_line=matching_line(step.sought, seen.output) if step.sought else None,
            cold=journal.is_cold,
        )
        if claimed.request.has_rounds:
            claimed.round_judged(_in_brief(played))
        claimed.events.note(
            "round_ended", round=played.number, verdict=ending.verdict, exit_code=ending.exit_code
        )
        self._add(step, played)
        return ending

    def _add(self, step: Step, one: Round) -> None:
        self.played.append(Played(step, one, partial(self._load_table, one.number)))

    def conclude(self, breach: Breach | None) -> Ending:
        """Returns the ending of the whole run.

        `breach` is what kept a step that was due from being played.
        """
        if not self.has_begun:
            assert breach, "every experiment has a first step"
            return breach.ending(started=False)
        ending, findings, rounds = self._experiment.conclude(self.played, breach)
        findings = findings._replace(can_continue=self._can_continue(ending))
        if findings.can_continue:
            self._claimed.keep_variables()
        self._claimed.concluded(findings, rounds and tuple(map(_in_brief, rounds)))
        return ending

    def _can_continue(self, ending: Ending) -> bool:
        if not ending.tests or self._experiment.rounds > 1 or not are_results_sound(ending):
            return False
        parts = [one for one in self.played if one.step.role in OF_THE_SUITE]
        if not parts or not (ending.was_stopped or ending.tests.unfinished):
            return False
        table, last = whole([one.table for one in parts]), parts[-1]
        if last.ending.was_stopped:
            return table.takes_ids and (bool(table.outstanding) or table.has_more)
        return table.takes_ids and bool(last.table.outstanding)


def _in_brief(one: Round) -> Round:
    return one._replace(ending=one.ending._replace(failures=one.failures[:FAILURES_PER_ROUND]))


def _without_effect(seen: Observed, step: Step) -> str | None:
    """Returns a note on the limits that need a runner's events, if there were none."""
    settings = seen.request.settings
    asked = {
        "test_timeout": settings.test_timeout,
        "fail_fast": settings.fail_fast and not (seen.jvms and seen.table),  # its reports were followed
        "keep_going": step.goes_on,
    }
    flags = [flag_for(name) for name, is_set in asked.items() if is_set]
    if not flags or seen.heard:
        return None
    reasons = (f"As to {one.name}, {one.why}" for one in seen.runners if one.why)
    remedy = next(
        reasons, "Use a runner that `guardrun doctor` lists as heard, or have yours write to GUARDRUN_EVENTS"
    )
    cause = f"{' and '.join(flags)} had no effect, since no test was heard"
    return sentence(cause, remedy if settings.probes else "Turn probes on")
