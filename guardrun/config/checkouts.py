"""Which checkout a directory is in, by git's own rules but without starting git."""

import hashlib
import os
import re
from pathlib import Path


def is_checkout(folder: Path) -> bool:
    """Whether git takes this for the top of a working tree. An empty or broken .git does not count."""
    git_dir, common = git_dirs(folder)
    head = git_dir / "HEAD"
    if os.path.islink(head):
        has_head = os.readlink(head).startswith("refs/")
    else:
        has_head = bool(re.match(r"ref:\s*refs/|[0-9a-fA-F]{40}", _short_text(head)))
    return has_head and os.path.isdir(common / "objects") and os.path.isdir(common / "refs")


def git_dirs(checkout: Path) -> tuple[Path, Path]:
    """Its own, and the one that it shares with the other worktrees of its repository."""
    git_dir = checkout / ".git"
    if (pointer := _short_text(git_dir)).startswith("gitdir: "):  # a linked worktree or a submodule
        git_dir = checkout / pointer.removeprefix("gitdir: ")
    return git_dir, git_dir / _short_text(git_dir / "commondir")


def worktrees_beside(checkout: Path) -> list[Path]:
    """The other checkouts of its repository."""
    common = Path(os.path.realpath(git_dirs(checkout)[1]))
    links = [pointer.parent / _short_text(pointer) for pointer in sorted(common.glob("worktrees/*/gitdir"))]
    found = (Path(os.path.realpath(link.parent)) for link in (common, *links) if link.name == ".git")
    return [folder for folder in found if folder != checkout and os.path.isdir(folder)]


def is_linked_worktree(folder: Path) -> bool:
    """Unlike a submodule, which is a part of the checkout around it."""
    pointer = _short_text(folder / ".git")
    return (
        pointer.startswith("gitdir: ") and (folder / pointer.removeprefix("gitdir: ") / "commondir").exists()
    )


def find_checkout(cwd: Path) -> Path:
    """The nearest checkout at or above the directory, or else the directory itself."""
    return next(filter(is_checkout, (cwd, *cwd.parents)), cwd)


def default_lane(checkout: Path) -> str:
    if not is_checkout(checkout):
        return "default"
    name = re.sub(r"[^\w.-]+", "_", checkout.name, flags=re.ASCII).lstrip(".-")[:40] or "checkout"
    return f"{name}-{hashlib.sha256(bytes(checkout)).hexdigest()[:6]}"


def _short_text(path: Path) -> str:
    """Empty unless it is a regular file that can be read: opening a FIFO would hang."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return ""
    with open(path, "rb") as file:
        return os.fsdecode(file.read(8192)).rstrip("\r\n")
