"""Gives each round its source: the checkout itself, or a git tree in a workspace."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from guardrun.checkout.changes import changes_between, check_exact_head, wait_for_last_readings
from guardrun.checkout.escapes import moved_environment, moved_if_there
from guardrun.checkout.git import Git
from guardrun.checkout.source import GIT_SECONDS, UNREADABLE, job_period, read_checkout, read_source
from guardrun.checkout.workspaces import SnapshotCheckout
from guardrun.errors import explain
from guardrun.experiments.steps import Step
from guardrun.host.deadline import Deadline
from guardrun.model import Breach, Source
from guardrun.results.finding import discover_reports
from guardrun.results.reports import LONGEST_DISCOVERY, is_taken_for_up_to_date
from guardrun.store.claimed import ClaimedRun
from guardrun.store.editions import read_history, write_history
from guardrun.store.files import remove
from guardrun.store.snapshots import Bench, Frozen
from guardrun.store.workspaces import Workspace, is_a_workspace_being_left, take_workspace
from guardrun.words import counted, listed


class RoundSources:
    """Puts the source of each round in place, and notes in the record which source that was.

    Its methods block, and may raise a Refusal, an OSError or Overdue.
    """

    def __init__(self, claimed: ClaimedRun) -> None:
        self._claimed, self._asked = claimed, claimed.asked
        self._workspace: Workspace | None = None  # of the present round
        self._benches: dict[Bench, Workspace | None] = {}
        self._checked_out: dict[Bench, Frozen] = {}

    def _read_checkout(self) -> Breach | None:
        """Before the first round of a run without a snapshot."""
        claimed, is_exact = self._claimed, self._asked.settings.exact_head
        try:
            reading = read_checkout(self._asked.checkout, self._claimed.environment, claimed.store.path)
        except UNREADABLE as error:
            claimed.source_read(None)
            claimed.note(f"The source is not recorded: {explain(error)}.")
            return check_exact_head(None, explain(error)) if is_exact else None
        wait_for_last_readings(claimed.queue, self._asked)
        source = reading.source if reading else None
        if source and (when_queued := claimed.record.source):
            source = _with_changes_since(source, when_queued)
            if source.changed_since_submission:
                claimed.note("The source changed between submission and start.")
        claimed.source_read(source)
        claimed.edition_at_start = reading.edition if reading else None
        if is_exact and reading and reading.untracked:
            names = [str(path.relative_to(self._asked.checkout)) for path in reading.untracked]
            claimed.note(
                f"The head does not hold {counted(len(names), 'untracked file')}: {listed(names, 3)}."
            )
        return check_exact_head(source) if is_exact else None

    def is_new_place(self, step: Step) -> bool:
        return step.bench not in self._benches

    def put_in_place(self, step: Step, deadline: Deadline) -> Breach | None:
        claimed, snapshot = self._claimed, self._asked.snapshot
        if not snapshot:
            is_first, self._benches = self.is_new_place(step), {step.bench: None}
            return self._read_checkout() if is_first else None
        if self._asked.settings.exact_head and (breach := check_exact_head(snapshot.source)):
            return breach
        if self.is_new_place(step):
            self._wait_for_a_warm_workspace(step.bench, deadline)
            self._benches[step.bench] = take_workspace(claimed.store, self._asked, claimed.run.id, step.bench)
        self._workspace = self._benches[step.bench]
        assert self._workspace
        claimed.moved_to(self._workspace.path)
        if step.bench is Bench.OWN:
            claimed.source_read(
                snapshot.source._replace(workspace=str(self._workspace.path), changed_since_submission=False)
            )
        source = step.source or snapshot.tested
        if self._checked_out.get(step.bench) != source:
            self._checked_out[step.bench] = source
            SnapshotCheckout(self._workspace, self._asked, claimed.environment, deadline).check_out(source)
        return None

    def _wait_for_a_warm_workspace(self, bench: Bench, deadline: Deadline) -> None:
        """The last run frees the lock before its workspace, and another workspace would mean a cold build."""

        def is_over() -> bool:
            is_worth_waiting = is_a_workspace_being_left(self._claimed.store, self._asked, bench)
            return not is_worth_waiting or not deadline.left

        Deadline(GIT_SECONDS, waiting_for="the last run's workspace").holds_in_time(is_over)
        if not deadline.left:
            raise deadline.overdue()

    def forget_old_results(self) -> None:
        """Or a tool would call a warm workspace's tests up to date, and leave nothing to compare."""
        if self._workspace and self._asked.has_rounds:
            for path in discover_reports(self._claimed.request, LONGEST_DISCOVERY).files:
                if is_taken_for_up_to_date(path) and path.resolve().is_relative_to(self._workspace.path):
                    remove(path)

    def command(self) -> tuple[str, ...]:
        command = self._claimed.request.command
        if self._workspace:
            return moved_if_there(self._asked.command[0], self._asked, self._workspace.path), *command[1:]
        return command

    def environment(self) -> Mapping[str, str]:
        environment = self._claimed.environment
        if self._workspace:
            return moved_environment(environment, self._asked, self._workspace.path)
        return environment


def read_while_waiting(claimed: ClaimedRun, environment: Mapping[str, str]) -> None:
    """Give a foreground run that has to wait what a submitted one has: the source that its user meant."""
    if claimed.record.source is None:
        claimed.source_read(read_source(claimed.asked.checkout, environment, claimed.store.path))


def read_again(claimed: ClaimedRun) -> Source | None:
    """The record's source once the job has ended. `changed_during_run` stays None if git fails."""
    source, started_at = claimed.record.source, claimed.journal.started_at
    if source is None or started_at is None:
        return source
    environment = claimed.environment
    try:
        if source.workspace:
            workspace = Workspace(claimed.store, Path(source.workspace))
            deadline = Deadline(GIT_SECONDS, waiting_for="git")
            checkout = SnapshotCheckout(workspace, claimed.asked, environment, deadline)
            return source._replace(changed_during_run=checkout.has_changed())
        after = read_checkout(claimed.asked.checkout, environment, claimed.store.path, job_period(started_at))
    except UNREADABLE as error:
        claimed.note(f"The source could not be checked after the run: {explain(error)}.")
        return source
    if after is None:
        return source
    changed = after.source.fingerprint != source.fingerprint
    if changed and claimed.edition_at_start and (history := read_history(claimed.run)):
        git = Git.in_checkout(claimed.asked.checkout, environment, Deadline(GIT_SECONDS, waiting_for="git"))
        with suppress(*UNREADABLE):
            changes = changes_between(git, claimed.edition_at_start, after.edition)
            write_history(claimed.run, history._replace(changed=changes))
    # Now that the job's own output can be told from the untracked files that it was given.
    return source._replace(changed_during_run=changed, untracked=after.source.untracked)


def _with_changes_since(source: Source, earlier: Source) -> Source:
    return source._replace(
        changed_since_submission=source.fingerprint != earlier.fingerprint,
        untracked_changed=None if earlier.untracked is None else source.untracked != earlier.untracked,
    )
