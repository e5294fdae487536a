"""Gives each round its source: the checkout itself, or a git tree in a workspace."""

from collections.abc import Mapping
from contextlib import suppress

from guardrun.checkout.caches import check_caches, clean
from guardrun.checkout.changes import (
    SourceCheck,
    changes_between,
    check_exact_head,
    is_bound_to_its_source,
    source_doubt,
    that_count,
    undone_since,
    wait_for_last_readings,
)
from guardrun.checkout.files_key import with_key
from guardrun.checkout.git import Git, GitError
from guardrun.checkout.other_checkouts import OtherCheckouts
from guardrun.checkout.repository import BelowFloor
from guardrun.checkout.source import GIT_SECONDS, UNREADABLE, Period, job_period, read_checkout
from guardrun.checkout.workspaces import SnapshotCheckout, has_products
from guardrun.errors import Refusal, explain
from guardrun.experiments.steps import Step
from guardrun.host.deadline import Deadline
from guardrun.model import Breach, Exit, Reason, Role, Source, epoch
from guardrun.results.reports import LONGEST_DISCOVERY, in_usual_places, is_taken_for_up_to_date
from guardrun.store.claimed import ClaimedRun
from guardrun.store.files import remove
from guardrun.store.snapshots import Frozen, WorkspaceKind
from guardrun.store.source_history import CheckoutState, SourceHistory, read_history, write_history
from guardrun.store.workspaces import Workspace, is_a_workspace_being_left, take_workspace
from guardrun.words import counted, listed

_BEFORE_THE_START = "after the run was accepted"


class RoundSources:
    """Puts the source of each round in place, and notes in the record which source that was.

    Its methods block, and may raise a Refusal, an OSError or Overdue.
    """

    def __init__(self, claimed: ClaimedRun) -> None:
        self._claimed, self._asked = claimed, claimed.asked
        self._workspace: Workspace | None = None  # of the present round
        self._workspaces: dict[WorkspaceKind, Workspace | None] = {}
        self._checked_out: dict[WorkspaceKind, Frozen] = {}
        self.other_checkouts: OtherCheckouts  # once a source is in place
        self.is_cold = False  # the present round's workspace has no build output

    def _read_checkout(self) -> Breach | None:
        """Notes the source before the first round of a run without a snapshot."""
        claimed, is_exact = self._claimed, self._asked.settings.exact_head
        try:
            state = _read(claimed, claimed.environment)
        except UNREADABLE as error:
            claimed.source_read(None)
            claimed.note(f"The source is not recorded: {explain(error)}.")
            return check_exact_head(None, explain(error)) if is_exact else None
        wait_for_last_readings(claimed.queue, self._asked)
        source = state.source if state else None
        if source and (when_queued := claimed.record.source):
            source = _with_changes_since(source, when_queued)
        claimed.source_read(source)
        changed = self._changed_since_acceptance(state) if state else []
        if is_exact and state and (names := [*state.untracked]):
            claimed.note(
                f"The head does not hold {counted(len(names), 'untracked file')}: {listed(names, 3)}."
            )
        if is_exact and (breach := check_exact_head(source)):
            return breach
        doubt = source_doubt(changed, _BEFORE_THE_START)
        if doubt and is_bound_to_its_source(self._asked, has_tests=False):
            return Breach(None, doubt.cause, doubt.remedy, Exit.NO_EVIDENCE, doubt=doubt.kind)
        return None

    def _changed_since_acceptance(self, now: CheckoutState) -> list[str]:
        claimed = self._claimed
        history = read_history(claimed.run) or SourceHistory(now)
        changes = (
            changes_between(_git_in_checkout(claimed), history.accepted, now)
            if history.accepted != now
            else {}
        )
        if changes and (source := claimed.record.source) and source.changed_since_submission:
            claimed.note("The source changed between submission and start.")
        changed = that_count(changes, claimed.store, self._asked)
        write_history(claimed.run, history._replace(started=now, changed_before=tuple(changed)))
        return changed

    def is_new_place(self, step: Step) -> bool:
        return step.workspace_kind not in self._workspaces

    def put_in_place(self, step: Step, deadline: Deadline) -> Breach | None:
        claimed, snapshot = self._claimed, self._asked.snapshot
        if not snapshot:
            is_first, self._workspaces = self.is_new_place(step), {step.workspace_kind: None}
            self.other_checkouts = OtherCheckouts(self._asked, None, claimed.environment)
            return self._read_checkout() if is_first else None
        if self._asked.settings.exact_head and (breach := check_exact_head(snapshot.source)):
            return breach
        if self.is_new_place(step):
            self._wait_for_a_warm_workspace(step.workspace_kind, deadline)
            self._workspaces[step.workspace_kind] = take_workspace(
                claimed.store, self._asked, claimed.run.id, step.workspace_kind
            )
        self._workspace = self._workspaces[step.workspace_kind]
        assert self._workspace
        claimed.moved_to(self._workspace.path)
        if (
            step.workspace_kind is WorkspaceKind.OWN
            and not (claimed.record.source or snapshot.source).workspace
        ):
            claimed.source_read(
                snapshot.source._replace(workspace=str(self._workspace.path), changed_since_submission=False)
            )
        source = step.source or snapshot.tested
        self.other_checkouts = OtherCheckouts(
            self._asked,
            self._workspace.path,
            claimed.environment,
            has_products=has_products(self._asked, source),
        )
        self.is_cold = step.is_cold or not self._workspace.whole_marker.exists()
        if self._checked_out.get(step.workspace_kind) == source and not step.is_cold:
            return None
        self._checked_out[step.workspace_kind] = source
        checkout = SnapshotCheckout(self._workspace, self._asked, claimed.environment, deadline)
        try:
            gone = checkout.check_out(source, is_cold=step.is_cold)
        except BelowFloor as problem:
            return Breach(Reason.DISK_FLOOR, f"the ignored files that it needs were not copied: {problem}")
        if gone:
            claimed.note(f"The workspace's build output was deleted, since this source has no {gone}.")
        if gone or step.is_cold:
            self.is_cold = True
            self._clear_own_caches()
        return None

    def _clear_own_caches(self) -> None:
        """Clears the caches outside the workspace that are named after it."""
        claimed = self._claimed
        own = [cache for cache in claimed.settings.caches if cache not in self._asked.settings.caches]
        outside = [cache for cache in own if not cache.is_relative_to(claimed.request.checkout)]
        environment, spared = claimed.environment, [claimed.run.id]
        check_caches(claimed.settings._replace(caches=tuple(outside)), claimed.request.checkout, environment)
        for cache in clean(claimed.queue, outside, environment, apply=True, spared_runs=spared):
            if cache.kept_because:
                raise Refusal(f"{cache.path} holds the build of other source, and {cache.kept_because}")

    def _wait_for_a_warm_workspace(self, kind: WorkspaceKind, deadline: Deadline) -> None:
        """The last run frees the lock before its workspace, and another workspace would mean a cold build."""

        def is_over() -> bool:
            is_worth_waiting = is_a_workspace_being_left(self._claimed.store, self._asked, kind)
            return not is_worth_waiting or not deadline.left

        Deadline(GIT_SECONDS, waiting_for="the last run's workspace").holds_in_time(is_over)
        if not deadline.left:
            raise deadline.overdue()

    def forget_old_results(self) -> None:
        """Otherwise a tool would call a warm workspace's tests up to date, and leave nothing to compare."""
        if self._workspace and self._asked.has_rounds:
            for path in in_usual_places(self._claimed.request, LONGEST_DISCOVERY).files:
                if is_taken_for_up_to_date(path) and path.resolve().is_relative_to(self._workspace.path):
                    remove(path)


def _read(
    claimed: ClaimedRun, environment: Mapping[str, str], job: Period | None = None
) -> CheckoutState | None:
    return read_checkout(
        claimed.asked.checkout, environment, claimed.store.path, job, with_key if job else None
    )


def _git_in_checkout(claimed: ClaimedRun) -> Git:
    return Git.in_checkout(
        claimed.asked.checkout, claimed.environment, Deadline(GIT_SECONDS, waiting_for="git")
    )


def read_while_waiting(claimed: ClaimedRun, environment: Mapping[str, str]) -> None:
    """Give a foreground run that has to wait what a submitted one has: the source that its user meant."""
    if claimed.record.source is None:
        with suppress(*UNREADABLE):
            if state := _read(claimed, environment):
                write_history(claimed.run, SourceHistory(state))
                claimed.source_read(state.source)


def check_source(claimed: ClaimedRun) -> SourceCheck:
    """Looks at the source after a round, and notes in the record whether it has changed."""
    history = read_history(claimed.run)
    # The record is not saved at once, so recovery may find it without the source.
    source = claimed.record.source or (history and history.started and history.started.source)
    if not source:
        return SourceCheck(error="its record has lost it" if claimed.settings.exact_head else None)
    try:
        check, source = (
            _check_workspace(claimed, source)
            if source.snapshot
            else _check_checkout(claimed, source, history)
        )
    except UNREADABLE as error:
        return SourceCheck(error=explain(error).rstrip("."))
    has_changed = bool(source.changed_during_run) or check.has_changed
    claimed.source_read(source._replace(changed_during_run=has_changed))
    return check


def _check_workspace(claimed: ClaimedRun, source: Source) -> tuple[SourceCheck, Source]:
    """Only the job can have changed that."""
    if not claimed.journal.workspace or claimed.journal.role not in (Role.OWN, Role.MUTANT):
        return SourceCheck(), source
    workspace, deadline = (
        Workspace(claimed.store, claimed.journal.workspace),
        Deadline(GIT_SECONDS, waiting_for="git"),
    )
    checkout = SnapshotCheckout(workspace, claimed.asked, claimed.environment, deadline)
    return SourceCheck(has_moved=checkout.has_changed()), source


def _check_checkout(
    claimed: ClaimedRun, source: Source, history: SourceHistory | None
) -> tuple[SourceCheck, Source]:
    started_at = claimed.journal.started_at or claimed.record.queued_at
    after = _read(claimed, claimed.environment, job_period(started_at))
    if not after or not after.source:
        raise GitError("it is no longer a git checkout")
    has_moved = after.source.fingerprint != source.fingerprint
    # Now the job's own output can be told from the untracked files that it was given.
    source = source._replace(untracked=after.source.untracked)
    if not history or not history.started:  # a full disk has refused the note of what they held
        return SourceCheck(("tracked files",) if has_moved else (), "during the run", has_moved), source
    git = _git_in_checkout(claimed)
    changes = history.changed | changes_between(git, history.started, after)
    undone = {
        name: "" for name in undone_since(git, epoch(started_at), history.started) if name not in changes
    }
    during = that_count(changes, claimed.store, claimed.asked)
    changed_back = that_count(undone, claimed.store, claimed.asked)
    has_moved = has_moved or bool(undone or during)
    left = after._replace(edits={}, untracked={}, files="" if during or changed_back else after.files)
    write_history(claimed.run, history._replace(changed=changes, left=left))
    when = "during the run" if during else "and changed back during the run"
    check = SourceCheck(
        tuple(during or changed_back), when, has_moved, is_content_the_same=not (changes or undone)
    )
    if history.changed_before:
        return check._replace(changed=history.changed_before, when=_BEFORE_THE_START), source
    return check, source


def _with_changes_since(source: Source, earlier: Source) -> Source:
    return source._replace(
        changed_since_submission=source.fingerprint != earlier.fingerprint,
        untracked_changed=None if earlier.untracked is None else source.untracked != earlier.untracked,
    )
