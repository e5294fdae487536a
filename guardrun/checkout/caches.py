"""Frees a lane's own caches and workspaces: exact directories, and only while nothing uses them."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from guardrun.checkout.git import Git
from guardrun.config.checkouts import find_checkout, is_checkout
from guardrun.config.home import home_of
from guardrun.config.settings import Settings
from guardrun.errors import Refusal, explain
from guardrun.host.deadline import Deadline
from guardrun.host.folders import disk_usage, mount_within, remove_tree, walk
from guardrun.host.identity import lineage
from guardrun.host.survey import users_of
from guardrun.store.queue import Queue
from guardrun.store.workspaces import Workspace, is_in_a_workspace
from guardrun.words import listed

CLEAN_SECONDS = 600


class Cache(NamedTuple):
    """A directory that could be deleted to free space, and what became of it."""

    path: Path
    size: int = 0
    exists: bool = True
    kept_because: str | None = None
    removed: bool = False
    spared: tuple[Path, ...] = ()  # the tracked files and the repositories in it, which are never deleted


def check_caches(settings: Settings, checkout: Path, environment: Mapping[str, str]) -> None:
    precious = {"the checkout": checkout, "the state directory": settings.state_dir}
    if home := home_of(environment):
        precious = {"home": home, **precious}
    # A run inside a snapshot has its checkout, and so its build output, in the state directory.
    is_in_snapshot = is_in_a_workspace(settings.state_dir, checkout)
    never = "and is never deleted. Name the cache itself"
    for cache in settings.caches:
        real = Path(os.path.realpath(cache))
        for what, path in precious.items():
            if path.is_relative_to(cache) or Path(os.path.realpath(path)).is_relative_to(real):
                raise Refusal(f"caches: {cache} is or holds {what}, {never}.")
        if real.is_relative_to(os.path.realpath(checkout / ".git")):
            raise Refusal(f"caches: {cache} is part of git's own files, {never}.")
        is_own_build_output = is_in_snapshot and real.is_relative_to(checkout)
        if real.is_relative_to(os.path.realpath(settings.state_dir)) and not is_own_build_output:
            raise Refusal(f"caches: {cache} is part of the state directory, {never}.")


def clean(
    queue: Queue,
    caches: Iterable[Path],
    environment: Mapping[str, str],
    *,
    apply: bool,
    spared_runs: Collection[str] = (),
) -> list[Cache]:
    """Measure caches that `check_caches` has allowed, and with `apply` delete the idle ones.

    `spared_runs` are those on whose behalf this is done, which do not count as users.
    """
    paths = list(dict.fromkeys(caches))
    present = [path for path in paths if os.path.lexists(path)]
    # Measured first: that can take minutes, and who uses a cache must be known at the last moment.
    spared = {path: () if _obstacle(path) else _precious_in(path, environment) for path in present}
    sizes = {
        path: 0 if _obstacle(path) else max(0, disk_usage(path) - sum(map(disk_usage, spared[path])))
        for path in present
    }
    users = _users(queue, present, spared_runs) if present else {}
    found = []
    for path in paths:
        cache = Cache(path, sizes.get(path, 0), path in sizes, spared=spared.get(path, ()))
        if cache.exists:
            cache = cache._replace(kept_because=_obstacle(path) or users.get(path))
        found.append(_remove(cache, path) if apply and cache.exists and not cache.kept_because else cache)
    return found


def _precious_in(cache: Path, environment: Mapping[str, str]) -> tuple[Path, ...]:
    """What no build makes again: repositories, and the files that the checkout around the cache tracks."""
    found = []
    for folder in walk(cache):
        names = {*folder.subfolders, *(file.name for file in folder.files)}
        if {"HEAD", "objects", "refs"} <= names or (".git" in names and is_checkout(folder.path)):
            found.append(folder.path)
            folder.subfolders.clear()
    if is_checkout(checkout := find_checkout(cache.parent)):
        git = Git.in_checkout(checkout, environment, Deadline(CLEAN_SECONDS, waiting_for="git"))
        tracked = git.entries("ls-files", "-z", "--", f":(literal){cache.relative_to(checkout)}")
        found += [checkout / name for name in tracked]
    return tuple(dict.fromkeys(found))


def what_was_spared(cache: Cache) -> str:
    names = [os.path.relpath(path, cache.path.parent) for path in cache.spared]
    return f"tracked files and repositories stay: {listed(names, 3)}"


def _obstacle(path: Path) -> str | None:
    if os.path.realpath(path) != str(path):
        return f"a symbolic link leads from it to {os.path.realpath(path)}"
    if os.path.lexists(path) and not path.is_dir():
        return "it is not a directory"
    if mount := mount_within(path):
        return f"{mount} is a mount point"
    return None


def clean_workspaces(queue: Queue, workspaces: Sequence[Workspace], *, apply: bool) -> list[Cache]:
    """The same for workspaces. One that a person is looking around in stays too."""
    sizes = [disk_usage(workspace.path) for workspace in workspaces]
    users = processes_using(queue, [workspace.path for workspace in workspaces]) if workspaces else {}
    found = []
    for workspace, size in zip(workspaces, sizes, strict=True):
        cache = Cache(workspace.path, size, kept_because=users.get(workspace.path))
        if run_id := workspace.user():
            cache = cache._replace(kept_because=f"run {run_id} is using it")
        elif mount := mount_within(workspace.path):
            cache = cache._replace(kept_because=f"{mount} is a mount point")
        elif apply and not cache.kept_because:
            trash = workspace.discard_if_idle()
            cache = _remove(cache, trash) if trash else cache._replace(kept_because="a run has just taken it")
        found.append(cache)
    return found


def processes_using(queue: Queue, paths: Sequence[Path]) -> dict[Path, str]:
    # guardrun's own command line, and that of the shell that typed it, may well name the cache.
    watchers = {process.pid for process in lineage()}
    for status in filter(None, (queue.store.run(other).live_status() for other in queue.watched())):
        watchers |= {status.watcher.pid, status.keeper_pid}
    return {
        path: f"process {process.pid} ({process.name}) has it {how}"
        for path, (process, how) in users_of(paths, ignoring_arguments_of=watchers).items()
    }


def _users(queue: Queue, paths: Sequence[Path], spared_runs: Collection[str]) -> dict[Path, str]:
    users = processes_using(queue, paths)
    for run, request in queue.running():
        if run.id in spared_runs:
            continue
        if (journal := run.journal()) and journal.workspace:
            request = request.in_workspace(journal.workspace)
        for path in paths:
            if any(_overlap(path, other) for other in request.settings.caches):
                users[path] = f"run {run.id} is running, and lists it as its own"
    return users


def _overlap(one: Path, other: Path) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)


def _remove(cache: Cache, folder: Path) -> Cache:
    try:
        _remove_all_but(folder, {*cache.spared}, {parent for path in cache.spared for parent in path.parents})
    except OSError as error:
        return cache._replace(kept_because=f"it could not be removed ({explain(error)})")
    return cache._replace(removed=True)


def _remove_all_but(path: Path, spared: Collection[Path], their_folders: Collection[Path]) -> None:
    if path in spared:
        return
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
    elif path in their_folders:
        for entry in path.iterdir():
            _remove_all_but(entry, spared, their_folders)
    else:
        remove_tree(path)
