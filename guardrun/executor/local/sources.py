"""Gives each round its source: the checkout itself, or a git tree in a workspace."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from guardrun.checkout.caches import check_caches, clean
from guardrun.checkout.changes import (
    changes_between,
    check_exact_head,
    check_unchanged,
    is_bound_to_its_source,
    that_count,
    undone_since,
    wait_for_last_readings,
)
from guardrun.checkout.git import Git
from guardrun.checkout.others import Others
from guardrun.checkout.repository import BelowFloor
from guardrun.checkout.source import GIT_SECONDS, UNREADABLE, Period, SourceReading, job_period, read_checkout
from guardrun.checkout.workspaces import SnapshotCheckout
from guardrun.errors import Refusal, explain
from guardrun.experiments.steps import Step
from guardrun.host.deadline import Deadline
from guardrun.model import Breach, Reason, Source, epoch
from guardrun.results.finding import discover_reports
from guardrun.results.reports import LONGEST_DISCOVERY, is_taken_for_up_to_date
from guardrun.store.claimed import ClaimedRun
from guardrun.store.editions import Edition, SourceHistory, read_history, write_history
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
        self.others: Others  # once a source is in place

    def _read_checkout(self) -> Breach | None:
        """Before the first round of a run without a snapshot."""
        claimed, is_exact = self._claimed, self._asked.settings.exact_head
        try:
            reading = _read(claimed, claimed.environment)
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
        changed = self._changed_since_acceptance(reading.edition) if reading else []
        if is_exact and reading and reading.untracked:
            names = [str(path.relative_to(self._asked.checkout)) for path in reading.untracked]
            claimed.note(
                f"The head does not hold {counted(len(names), 'untracked file')}: {listed(names, 3)}."
            )
        if is_exact and (breach := check_exact_head(source)):
            return breach
        is_bound = changed and is_bound_to_its_source(self._asked, has_tests=False)
        return check_unchanged(changed, "after the run was accepted") if is_bound else None

    def _changed_since_acceptance(self, now: Edition) -> list[str]:
        claimed, changed = self._claimed, []
        history = read_history(claimed.run) or SourceHistory(now)
        if history.accepted != now:
            changes = changes_between(_git_in_checkout(claimed), history.accepted, now)
            changed = that_count(changes, claimed.store, self._asked)
        write_history(claimed.run, history._replace(started=now, changed_before=tuple(changed)))
        return changed

    def is_new_place(self, step: Step) -> bool:
        return step.bench not in self._benches

    def put_in_place(self, step: Step, deadline: Deadline) -> Breach | None:
        claimed, snapshot = self._claimed, self._asked.snapshot
        if not snapshot:
            is_first, self._benches = self.is_new_place(step), {step.bench: None}
            self.others = Others(self._asked, None, claimed.environment)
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
        self.others = Others(self._asked, self._workspace.path, claimed.environment)
        if self._checked_out.get(step.bench) == source and not step.is_cold:
            return None
        self._checked_out[step.bench] = source
        checkout = SnapshotCheckout(self._workspace, self._asked, claimed.environment, deadline)
        try:
            gone = checkout.check_out(source, is_cold=step.is_cold)
        except BelowFloor as problem:
            return Breach(Reason.DISK_FLOOR, f"the ignored files that it needs were not copied: {problem}")
        if gone:
            claimed.note(f"The workspace's build output was deleted, since this source has no {gone}.")
        if gone or step.is_cold:
            self._clear_own_caches()
        return None

    def _clear_own_caches(self) -> None:
        """Those outside the workspace that are named after it."""
        claimed = self._claimed
        own = [cache for cache in claimed.settings.caches if cache not in self._asked.settings.caches]
        outside = [cache for cache in own if not cache.is_relative_to(claimed.request.checkout)]
        environment, spared = claimed.environment, [claimed.run.id]
        check_caches(claimed.settings._replace(caches=tuple(outside)), claimed.request.checkout, environment)
        for cache in clean(claimed.queue, outside, environment, apply=True, spared_runs=spared):
            if cache.kept_because:
                raise Refusal(f"{cache.path} holds the build of other source, and {cache.kept_because}")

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


def _read(
    claimed: ClaimedRun, environment: Mapping[str, str], job: Period | None = None
) -> SourceReading | None:
    return read_checkout(claimed.asked.checkout, environment, claimed.store.path, job)


def _git_in_checkout(claimed: ClaimedRun) -> Git:
    return Git.in_checkout(
        claimed.asked.checkout, claimed.environment, Deadline(GIT_SECONDS, waiting_for="git")
    )


def read_while_waiting(claimed: ClaimedRun, environment: Mapping[str, str]) -> None:
    """Give a foreground run that has to wait what a submitted one has: the source that its user meant."""
    if claimed.record.source is None:
        with suppress(*UNREADABLE):
            if reading := _read(claimed, environment):
                write_history(claimed.run, SourceHistory(reading.edition))
                claimed.source_read(reading.source)


def read_again(claimed: ClaimedRun) -> Breach | None:
    """Once the job has ended, note in the record whether its source has changed.

    That stays None if git fails. Returns what would cost a test run its verdict.
    """
    source, started_at, asked = claimed.record.source, claimed.journal.started_at, claimed.asked
    if source is None or started_at is None:
        return None
    try:
        if source.workspace:
            workspace = Workspace(claimed.store, Path(source.workspace))
            deadline = Deadline(GIT_SECONDS, waiting_for="git")
            has_changed = SnapshotCheckout(workspace, asked, claimed.environment, deadline).has_changed()
            claimed.source_read(source._replace(changed_during_run=has_changed))
            return None
        if not (after := _read(claimed, claimed.environment, job_period(started_at))):
            return None
        history = read_history(claimed.run) or SourceHistory(after.edition)
        git, started = _git_in_checkout(claimed), history.started or after.edition
        has_changed = after.source.fingerprint != source.fingerprint
        if changes := changes_between(git, started, after.edition) if has_changed else {}:
            write_history(claimed.run, history._replace(changed=changes))
        undone = [name for name in undone_since(git, epoch(started_at), started) if name not in changes]
    except UNREADABLE as error:
        claimed.note(f"The source could not be checked after the run: {explain(error)}.")
        return None
    # Now the job's own output can be told from the untracked files that it was given.
    claimed.source_read(
        source._replace(changed_during_run=has_changed or bool(undone), untracked=after.source.untracked)
    )
    if has_changed and not history.started:  # a full disk has refused the note of what they held
        return check_unchanged(["tracked files"], "during the run")
    changed_back = that_count(dict.fromkeys(undone, ""), claimed.store, asked)
    return (
        check_unchanged(history.changed_before, "after the run was accepted")
        or check_unchanged(that_count(changes, claimed.store, asked), "during the run")
        or check_unchanged(changed_back, "and changed back during the run")
    )


def _with_changes_since(source: Source, earlier: Source) -> Source:
    return source._replace(
        changed_since_submission=source.fingerprint != earlier.fingerprint,
        untracked_changed=None if earlier.untracked is None else source.untracked != earlier.untracked,
    )
