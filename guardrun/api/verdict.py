"""What earlier runs say of a command, on the files that are in the checkout now. Nothing is run."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache, cached_property
from typing import NamedTuple

from guardrun.api.context import Context
from guardrun.checkout.changes import changes_between
from guardrun.checkout.files_key import FilesKey
from guardrun.checkout.git import Git
from guardrun.checkout.ignored import Ignored, ignored_changes, ignored_in
from guardrun.checkout.source import read_status, state_of
from guardrun.config.checkouts import is_checkout
from guardrun.config.variables import deciding_variables, fingerprint_of, marks_of
from guardrun.errors import Refusal
from guardrun.executor.local.environment import without_injections
from guardrun.host.deadline import Deadline
from guardrun.host.moments import CLOCK_GRAIN
from guardrun.model import Record, Verdict
from guardrun.store.known import PastRun, runs_of
from guardrun.store.request import JobKey
from guardrun.store.source_history import read_history
from guardrun.words import listed

COMPARING_SECONDS = 60  # for all of git's work on one question


class KnownVerdict(NamedTuple):
    verdict: Verdict
    record: Record | None  # of the run that has given it
    message: str


def known_verdict(context: Context, command: Sequence[str]) -> KnownVerdict:
    """A failure on these very files stands, however often they have passed."""
    cwd, checkout = context.place
    if not command:
        raise Refusal("There is no command. Put it last, after `--`.")
    if not is_checkout(checkout):
        raise Refusal(f"{cwd} is not in a git checkout, so nothing says which files a run has tested.")
    runs = runs_of(context.store, checkout, JobKey(tuple(command), os.path.relpath(cwd, checkout)))
    if not runs:
        return KnownVerdict(Verdict.NONE, None, "This command has not been run here.")
    now = _Now(context, runs)
    alike = [
        one
        for one in reversed(runs)
        if one.files and one.environment == now.environment and now.has_files_of(one)
    ]
    for verdict, word in (Verdict.FAIL, "failed"), (Verdict.PASS, "passed"):
        for one in (one for one in alike if one.verdict == verdict):
            with suppress(Refusal):  # it is no longer kept
                if not now.other_changes_since(one):
                    record = context.store.run(one.run).record()
                    if record.verdict is verdict:
                        return KnownVerdict(verdict, record, f"Run {one.run} {word} on these files.")
    why = "it is no longer kept"
    with suppress(Refusal):
        why = next(now.differences_from(runs[-1]), why)
    return KnownVerdict(
        Verdict.NONE, None, f"No run has tested this. The latest is {runs[-1].run}, and {why}."
    )


class _Now:
    """The checkout and the caller, as they are."""

    def __init__(self, context: Context, runs: Sequence[PastRun]) -> None:
        self._context, self._runs = context, runs
        self._git = Git.in_checkout(
            context.place.checkout, context.environment, Deadline(COMPARING_SECONDS, waiting_for="git")
        )
        self._status = read_status(self._git, context.store.path, with_ignored=True)
        self._state = state_of(self._git, self._status)
        self._variables = deciding_variables(without_injections(context.environment, nested=False))
        self.environment = fingerprint_of(self._variables)
        self._key_without = cache(FilesKey(self._status, self._state).without)

    def has_files_of(self, run: PastRun) -> bool:
        # Each set of outputs costs a key, so those that cannot be the same are told apart first.
        return all(name in self._state.untracked for name in run.outputs) and run.files == self._key_without(
            frozenset(run.outputs)
        )

    @cached_property
    def _ignored(self) -> Ignored:
        return ignored_in(self._git, self._status, self._context.settings)

    def other_changes_since(self, known: PastRun) -> list[str]:
        """Returns those of its outputs and of the ignored files that are no longer as it has left them."""
        run, top, settings = self._context.store.run(known.run), self._git.folder, self._context.settings
        if snapshot := run.request().snapshot:
            return [] if snapshot.signature == self._ignored.signature(top, settings) else ["an ignored file"]
        history = read_history(run)
        changes = ignored_changes(
            self._ignored,
            top,
            settings,
            history.left.ignored if history and history.left else (),
            known.ended,
        )
        changes |= {name: at for name in known.outputs if (at := (top / name).lstat().st_ctime) > known.ended}
        # A later run of the same command writes its reports again, and must not hide this one's failure so.
        later = [one for one in self._runs if one.began > known.ended and known.verdict == Verdict.FAIL]
        return [
            name
            for name, at in changes.items()
            if not any(one.began - CLOCK_GRAIN <= at <= one.ended for one in later)
        ]

    def differences_from(self, known: PastRun) -> Iterator[str]:
        run = self._context.store.run(known.run)
        if known.verdict == Verdict.NONE:
            yield "that has no verdict"
        if not known.files:
            yield "that does not count: it was no whole run, or its files were not held still"
        if not self.has_files_of(known) and (history := read_history(run)):
            then = history.started or history.accepted
            new = self._state.untracked.keys() - then.untracked.keys() - {*known.outputs}
            changed = [*changes_between(self._git, then, self._state), *sorted(new)]
            yield f"{listed(changed, 3) if changed else 'an untracked file'} changed since"
        if known.environment != self.environment:
            differing = sorted(
                {name for name, _ in marks_of(self._variables).items() ^ run.variable_marks().items()}
            )
            yield f"it had other variables: {listed(differing, 5) or 'which is not known'}"
        if changed := self.other_changes_since(known):
            yield f"{listed(changed, 3)} changed since"
