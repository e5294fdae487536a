"""Moves snapshots from one of guardrun's repositories to another, as git packs."""

import os
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from guardrun.checkout.git import GitError, complaint
from guardrun.checkout.repository import PINS, USERS_REFS, Repository
from guardrun.host.spawn import run_helper
from guardrun.store.files import replace_file
from guardrun.words import regex

_OBJECT = regex(r"[0-9a-f]{40,64}(\^\{tree\})?")


def users_refs(repository: Repository) -> dict[str, str]:
    return refs_under(repository, *USERS_REFS)


def refs_under(repository: Repository, *prefixes: str) -> dict[str, str]:
    listing = repository.git.text("for-each-ref", "--format=%(refname) %(objectname)", *prefixes)
    return dict(line.split(" ") for line in listing.split("\n") if line)


def shallow_commits(repository: Repository) -> tuple[str, ...]:
    with suppress(FileNotFoundError):
        return tuple((repository.path / "shallow").read_text().split())
    return ()


def known_objects(repository: Repository, names: Iterable[str]) -> list[str]:
    """The ids of those that the repository has."""
    if not (asked := _lines(filter(_OBJECT.fullmatch, names))):
        return []
    found = repository.git.text("cat-file", "--batch-check=%(objectname)", input=asked)
    return [line for line in found.split("\n") if not line.endswith(" missing")]


def write_pack(repository: Repository, wanted: Iterable[str], left_out: Iterable[str], pack: Path) -> None:
    revisions = _lines([*wanted, *(f"^{name}" for name in left_out)])
    options = "--revs", "--thin", "--delta-base-offset", "--quiet", "--stdout"
    _git_with_file(repository, ">", pack, "pack-objects", *options, input=revisions)


def add_pack(repository: Repository, pack: Path) -> None:
    """git checks each object against its id. Call this inside `writing`, as those below."""
    _git_with_file(repository, "<", pack, "index-pack", "--stdin", "--fix-thin")


def mark_shallow(repository: Repository, commits: Iterable[str]) -> None:
    """None is ever unmarked, since the parents of one that is here already would not be sent."""
    if new := set(commits).difference(marked := shallow_commits(repository)):
        replace_file(repository.path / "shallow", _lines([*marked, *new]))


def is_whole(repository: Repository, names: Iterable[str]) -> bool:
    """Whether all that leads to these objects is here."""
    options = "--objects", "--quiet", "--stdin", "--not", "--all"
    return repository.git.attempt("rev-list", *options, input=_lines(names)).succeeded


def set_refs(repository: Repository, refs: Mapping[str, str], pinned: Collection[str]) -> None:
    """Make the user's branches and tags these, and keep these snapshots."""
    before = refs_under(repository, PINS, *USERS_REFS)
    after = {**refs, **{f"{PINS}/{commit}": commit for commit in pinned}}
    gone = [f"delete {name}" for name in before if name not in after and not name.startswith(PINS)]
    changed = [f"update {name} {target}" for name, target in after.items() if before.get(name) != target]
    for commands in filter(None, (gone, changed)):  # apart, since a branch a/b may replace a branch a
        repository.git.run("update-ref", "--stdin", input=_lines(commands))


def _git_with_file(
    repository: Repository, redirection: str, file: Path, *arguments: str, input: bytes = b""
) -> None:
    """A pack can be too large for memory, where `Git.run` keeps its input and output."""
    command = ["/bin/sh", "-c", f'exec git "$@" {redirection}"$0"', str(file), *arguments]
    result = run_helper(command, repository.git.deadline, repository.git.environment, input=input)
    if not result.succeeded:
        raise GitError(f"git {arguments[0]} failed: {complaint(result)}")


def _lines(texts: Iterable[str]) -> bytes:
    return os.fsencode("".join(f"{text}\n" for text in texts))
