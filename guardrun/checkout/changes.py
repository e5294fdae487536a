"""Which files of the source have changed. A commit that changes no file changes nothing."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from guardrun.checkout.git import Git
from guardrun.checkout.source import GIT_SECONDS, content_hash, has_version
from guardrun.config.checkouts import git_dirs
from guardrun.errors import Refusal
from guardrun.host.deadline import Deadline
from guardrun.host.globs import is_among
from guardrun.model import Breach, Doubt, DoubtKind, Exit, Source
from guardrun.store import batches
from guardrun.store.queue import Queue
from guardrun.store.request import Request
from guardrun.store.run import Run
from guardrun.store.source_history import CODE_FILE, CheckoutState, read_history
from guardrun.store.state import Store
from guardrun.tools import all_tools
from guardrun.tools.commands import runs_a_suite
from guardrun.words import listed, regex

Changes = dict[str, str]  # each file's new hash
MOST_MOVES = 50
_SOURCE_FOLDER = regex(r"(^|/)(src|lib|tests?|resources|fixtures|testdata|__tests__)/")
_DOCUMENT = regex(
    r"\.(md|rst|adoc)$|(^|/)(README|LICEN[CS]E|NOTICE|CHANGE\w+)[^/]*$|^docs?/.*\.(txt|png|svg)$"
)
_REPORT_START = regex(rb"\W*(<\?xml[^>]*>)?\s*<(testsuites?|tests)\b")


class SourceCheck(NamedTuple):
    """What a look at the source after a round has shown."""

    changed: tuple[str, ...] = ()  # the files whose changes count
    when: str = ""
    has_moved: bool = False  # the head has changed, or any file of the source
    is_content_the_same: bool = False  # as after a commit of what was there
    error: str | None = None  # why there was no look

    @property
    def has_changed(self) -> bool:
        return self.has_moved and not self.is_content_the_same


def changes_between(git: Git, then: CheckoutState, now: CheckoutState) -> Changes:
    """`now` must be what the checkout still holds."""
    committed = _committed_between(git, then.head, now.head)
    # An untracked file that is no code may well be a log or a result.
    code = {
        name
        for name, one in then.untracked.items()
        if one != now.untracked.get(name) and CODE_FILE.search(name)
    }
    changes = {}
    for name in sorted({*then.edits, *now.edits, *committed, *code}):
        on_disk = now.edits.get(name) or content_hash(git.folder / name).hex()
        if name in then.edits:
            is_same = then.edits[name] == on_disk
        elif name in then.untracked:
            is_same = has_version(git.folder / name, then.untracked[name])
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
    """Leaves out the files that are as one of these runs has left them."""
    rest = dict(changes)
    for run in runs:
        if not rest:
            break
        if history := read_history(run):
            rest = {name: content for name, content in rest.items() if history.changed.get(name) != content}
    return rest


def is_test_run(request: Request, *, has_tests: bool) -> bool:
    """Whether it is about tests, unlike a formatter or a `git pull`, which are meant to change the source."""
    settings = request.settings
    if settings.light or request.goes_by_exit_code:
        return False
    return (
        bool(settings.report)
        or has_tests
        or runs_a_suite(settings.guarded_commands, request.command, request.cwd)
    )


def is_bound_to_its_source(request: Request, *, has_tests: bool) -> bool:
    return not request.settings.allow_changes and is_test_run(request, has_tests=has_tests)


def that_count(changes: Changes, store: Store, request: Request) -> list[str]:
    """Leaves out the changes that are allowed, and those of the runs that this one goes with."""
    names = {name: content for name, content in changes.items() if not may_change(name, request)}
    return [*not_made_by(names, _company_of(store, request))]


def may_change(name: str, request: Request) -> bool:
    patterns = request.settings.may_change
    return is_among(request.checkout / name, patterns, request.cwd) or is_output(request.checkout, name)


def _company_of(store: Store, request: Request) -> Iterator[Run]:
    if request.batch:
        yield from batches.runs_of(store, request.batch)
    yield from awaited_by(store, request)


def awaited_by(store: Store, request: Request) -> Iterator[Run]:
    """The runs that it waits for, and those that they wait for."""
    awaited = [*request.after]
    for run in map(store.run, awaited):
        yield run
        with suppress(Refusal):
            awaited += [run_id for run_id in run.request().after if run_id not in awaited]


def is_output(top: Path, name: str) -> bool:
    """Whether a tool keeps this file up to date itself, or a run has written it as its report."""
    patterns = (pattern for tool in all_tools() for pattern in tool.kept_files)
    if any(fnmatchcase(f"/{name}", f"*/{pattern}") for pattern in patterns):
        return True
    if name.endswith(".xml") and not _SOURCE_FOLDER.search(name) and (top / name).is_file():
        with suppress(OSError), open(top / name, "rb") as file:
            return _REPORT_START.match(file.read(1000)) is not None
    return False


def is_document(name: str) -> bool:
    return bool(_DOCUMENT.search(name)) and not _SOURCE_FOLDER.search(name)


def undone_since(git: Git, began: float, then: CheckoutState) -> list[str]:
    """The files that a stash or a switch has had in another state meanwhile. Mostly it needs no git."""
    own, common = git_dirs(git.folder)
    logs = (own / "logs/HEAD", own / "reftable", common / "logs/refs", common / "logs/refs/stash")
    if not any(_is_touched_since(path, began) for path in logs):
        return []
    entries = git.attempt("log", "--walk-reflogs", f"-{MOST_MOVES}", "--date=unix", "--format=%H %gd").output
    visited = {
        commit.decode() for commit, at in re.findall(rb"(\w+) .*\{(\d+)\}", entries) if int(at) >= int(began)
    }
    suspects = {
        *then.edits,
        *(name for commit in visited for name in _committed_between(git, then.head, commit)),
    }
    # One that is missing has only its folder to show that it has been there.
    paths = {name: git.folder / name for name in sorted(suspects)}
    return [
        name
        for name, path in paths.items()
        if _is_touched_since(path if os.path.lexists(path) or name in then.edits else path.parent, began)
    ]


def _is_touched_since(path: Path, moment: float) -> bool:
    with suppress(OSError):
        return path.lstat().st_ctime > moment
    return False


def source_doubt(changed: Sequence[str], when: str) -> Doubt | None:
    if not changed:
        return None
    remedy = (
        "Run it again, with --snapshot if you go on editing. If the job itself writes such files, "
        "name them in may_change"
    )
    return Doubt(DoubtKind.SOURCE_CHANGED, f"{listed(changed, 3)} changed {when}", remedy)


def check_exact_head(source: Source | None, git_error: str = "") -> Breach | None:
    """Returns why the job may not start under exact_head, if it may not."""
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
