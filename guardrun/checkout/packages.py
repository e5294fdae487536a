"""Copies the checkout's installed packages into a workspace, so that its job cannot spoil the user's."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

from guardrun.checkout.other_checkouts import OtherCheckouts
from guardrun.checkout.virtualenvs import is_virtual_environment, make_workspace_venv
from guardrun.host.folders import SCRATCH, copy_file, remove_any


def copy_packages(
    original: Path, copy: Path, others: OtherCheckouts, make_room: Callable[[int], object]
) -> None:
    """`make_room` raises if there is none."""
    if not is_virtual_environment(original):
        _mirror(original, copy, others, make_room)
        return
    for folder in make_workspace_venv(original, copy, others):
        _mirror(folder, copy / folder.name, others, make_room)


def _mirror(original: Path, copy: Path, others: OtherCheckouts, make_room: Callable[[int], object]) -> None:
    top = os.path.realpath(original)
    due = [*_differences(top, str(copy))]
    make_room(sum(status.st_blocks * 512 for _, _, status in due))
    for source, target, status in due:
        if stat.S_ISDIR(status.st_mode):
            os.makedirs(target)
            continue
        if stat.S_ISREG(status.st_mode):
            copy_file(source, target, status.st_mode)
        elif stat.S_ISLNK(status.st_mode):
            leads_to = os.path.normpath(os.path.join(os.path.dirname(source), os.readlink(source)))
            is_inside = leads_to.startswith(f"{top}/")
            os.symlink(
                os.path.relpath(leads_to, os.path.dirname(source))
                if is_inside
                else others.moved_source(leads_to),
                target,
            )
        else:
            continue
        os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns), follow_symlinks=False)


def _differences(top: str, copy: str) -> Iterator[tuple[str, str, os.stat_result]]:
    """What is to be copied, each folder before its content. It removes what is in the way, or has gone."""
    pending = [(top, copy, False)]
    while pending:
        source, target, is_new = pending.pop()
        status, present = os.lstat(source), None
        if not is_new:
            with suppress(FileNotFoundError):
                present = os.lstat(target)
        if present is None or _likeness(present) != _likeness(status):
            is_new = True
            if present:
                remove_any(Path(target))
            yield source, target, status
        if stat.S_ISDIR(status.st_mode):
            names = set(os.listdir(source)).difference(SCRATCH)
            # What a job has added to a tool's cache keeps the next one warm.
            if not is_new and "/.cache/" not in f"{target.removeprefix(copy)}/":
                for name in set(os.listdir(target)).difference(names, SCRATCH, [".cache"]):
                    remove_any(Path(target, name))
            pending += ((f"{source}/{name}", f"{target}/{name}", is_new) for name in names)


def _likeness(status: os.stat_result) -> tuple[int, ...]:
    if stat.S_ISDIR(status.st_mode):
        return ()
    return status.st_mode, status.st_mtime_ns, 0 if stat.S_ISLNK(status.st_mode) else status.st_size
