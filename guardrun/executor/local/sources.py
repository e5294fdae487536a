"""Gives each round its source: the checkout or a snapshot in a workspace, with or without a patch."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from guardrun.checkout import patches
from guardrun.checkout.changes import changes_between
from guardrun.checkout.escapes import moved_environment, moved_if_there
from guardrun.checkout.git import Git
from guardrun.checkout.sharing import READING, wait_for_last_readings
from guardrun.checkout.source import GIT_SECONDS, UNREADABLE, job_period, read_checkout, read_source
from guardrun.checkout.workspaces import SnapshotCheckout
from guardrun.errors import Refusal, explain
from guardrun.executor.local.restoring import restore_patched_files
from guardrun.host.deadline import Deadline
from guardrun.model import Breach, Source
from guardrun.results.finding import discover_reports
from guardrun.results.reports import LONGEST_DISCOVERY
from guardrun.results.rounds import check_exact_head
from guardrun.store.claimed import ClaimedRun
from guardrun.store.editions import read_history, write_history
from guardrun.store.files import remove
from guardrun.store.request import MUTANT_ROUND
from guardrun.store.workspaces import Workspace, is_a_workspace_being_left, take_workspace
from guardrun.words import counted, listed


class RoundSources:
    """Puts the source of each round in place, and notes in the record which source that was.

    Its methods block, and may raise a Refusal, an OSError or Overdue.
    """

    def __init__(self, claimed: ClaimedRun) -> None:
        self._claimed, self._asked = claimed, claimed.asked
        self._workspace: Workspace | None = None

    def read_checkout(self) -> Breach | None:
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

    def moves_before(self, number: int) -> bool:
        """Whether this round runs in a workspace that has yet to be taken."""
        return self._asked.snapshot is not None and number in (1, self._asked.rounds + 1)

    def move_in(self, number: int, deadline: Deadline) -> Breach | None:
        claimed, snapshot = self._claimed, self._asked.snapshot
        assert snapshot
        on_base = self._asked.is_on_base(number)
        if self._asked.settings.exact_head and (breach := check_exact_head(snapshot.source)):
            return breach
        self._wait_for_a_warm_workspace(deadline, for_base=on_base)
        self._workspace = take_workspace(claimed.store, self._asked, claimed.run.id, for_base=on_base)
        claimed.moved_to(self._workspace.path)
        if not on_base:
            source = snapshot.source._replace(
                workspace=str(self._workspace.path), changed_since_submission=False
            )
            claimed.source_read(source)
        self._in_workspace(deadline).check_out(
            snapshot.base if on_base and snapshot.base else snapshot.tested
        )
        return None

    def _wait_for_a_warm_workspace(self, deadline: Deadline, *, for_base: bool) -> None:
        """The last run frees the lock before its workspace, and another workspace would mean a cold build."""

        def is_over() -> bool:
            is_worth_waiting = is_a_workspace_being_left(self._claimed.store, self._asked, for_base=for_base)
            return not is_worth_waiting or not deadline.left

        Deadline(GIT_SECONDS, waiting_for="the last run's workspace").holds_in_time(is_over)
        if not deadline.left:
            raise deadline.overdue()

    def switch_code(self, number: int, deadline: Deadline) -> None:
        """For --fail-first: to the old code, or back."""
        snapshot = self._asked.snapshot
        assert snapshot and snapshot.reverted
        self._in_workspace(deadline).check_out(
            snapshot.reverted if number == MUTANT_ROUND else snapshot.tested
        )

    def switch_patch(self, number: int) -> None:
        """For --prove: apply the patch, or take it back."""
        claimed = self._claimed
        if number == MUTANT_ROUND:
            patches.apply_patch(claimed.run, claimed.request.checkout, self._claimed.environment)
        elif problems := restore_patched_files(claimed):
            raise Refusal(problems[0])
        elif not self._asked.snapshot:
            claimed.uses_checkout(READING)

    def forget_gradle_results(self) -> None:
        """Or Gradle would call a warm workspace's tests up to date, and leave nothing to compare."""
        if self._workspace and self._asked.has_rounds:
            for path in discover_reports(self._claimed.request, LONGEST_DISCOVERY).files:
                if "test-results" in path.parts and path.resolve().is_relative_to(self._workspace.path):
                    remove(path)

    def _in_workspace(self, deadline: Deadline) -> SnapshotCheckout:
        assert self._workspace
        return SnapshotCheckout(self._workspace, self._asked, self._claimed.environment, deadline)

    def command(self) -> tuple[str, ...]:
        command = self._claimed.request.command
        if self._workspace:
            return moved_if_there(self._asked.command[0], self._asked, self._workspace.path), *command[1:]
        return command

    def environment(self, environment: dict[str, str]) -> dict[str, str]:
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
