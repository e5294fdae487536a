"""Which tracked files have other content than they had. A commit that changes no file changes nothing."""

from collections.abc import Iterable

from guardrun.checkout.git import Git
from guardrun.checkout.source import GIT_SECONDS, content_hash
from guardrun.host.deadline import Deadline
from guardrun.model import Breach, Exit, Source
from guardrun.store.editions import Edition, read_history
from guardrun.store.queue import Queue
from guardrun.store.request import Request
from guardrun.store.run import Run

Changes = dict[str, str]  # each file's new hash


def changes_between(git: Git, then: Edition, now: Edition) -> Changes:
    """`now` must be what the checkout still holds."""
    committed = _committed_between(git, then.head, now.head)
    changes = {}
    for name in sorted({*then.edits, *now.edits, *committed}):
        on_disk = now.edits.get(name) or content_hash(git.folder / name).hex()
        if (before := then.edits.get(name, then.untracked.get(name))) is not None:
            is_same = before == on_disk
        elif name in now.edits and name in committed:  # as after `git reset HEAD~`
            is_same = git.attempt("hash-object", "--", name).output.decode().strip() == committed[name]
        else:
            is_same = False
        if not is_same:
            changes[name] = on_disk
    return changes


def _committed_between(git: Git, old: str | None, new: str | None) -> dict[str, str]:
    """The files that differ, each with the id of its old content."""
    if old == new:
        return {}
    old, new = (commit or git.text("hash-object", "-t", "tree", "--stdin") for commit in (old, new))
    rows = git.entries("diff-tree", "-r", "-z", "--no-renames", old, new)
    return {name: row.split()[2] for row, name in zip(rows[::2], rows[1::2], strict=True)}


def not_made_by(changes: Changes, runs: Iterable[Run]) -> Changes:
    """Less the files that are as one of these runs has left them."""
    rest = dict(changes)
    for run in runs:
        if not rest:
            break
        if history := read_history(run):
            rest = {name: content for name, content in rest.items() if history.changed.get(name) != content}
    return rest


def check_exact_head(source: Source | None, git_error: str = "") -> Breach | None:
    """Before the job."""
    if source is None and git_error:
        cause, remedy = git_error, ""
    elif source is None:
        cause, remedy = "git could not say what is checked out", "Run in a git checkout"
    elif source.dirty:
        cause, remedy = "tracked files have uncommitted changes", "Commit or stash them"
    elif source.changed_since_submission:
        cause, remedy = "the source has changed since the run was queued", "Queue it again"
    else:
        return None
    return Breach(None, f"exact_head is set, and {cause}", remedy, Exit.NO_EVIDENCE)


def wait_for_last_readings(queue: Queue, request: Request) -> None:
    """A run that has given up its turn still reads the source, and must not see the next job's edits."""

    def is_reading(run: Run) -> bool:
        journal, theirs = run.journal(), queue.request(run.id)
        is_here = theirs is not None and theirs.checkout == request.checkout and not theirs.snapshot
        return bool(is_here and journal and journal.released_at and run.is_alive())

    deadline = Deadline(GIT_SECONDS, waiting_for="the last run's git status")
    deadline.holds_in_time(lambda: not any(is_reading(queue.store.run(run_id)) for run_id in queue.watched()))
