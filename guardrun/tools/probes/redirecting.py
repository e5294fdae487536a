"""Makes Python import from the tree under test what it would take from another checkout of the repository.

An editable install is the usual cause. What the tree cannot supply is loaded, and guardrun is told of it.
"""

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

_INSTALLED = ("/site-packages/", "/dist-packages/", "/node_modules/")
_PROBES = os.path.realpath(f"{__file__}/../..")  # the state directory may lie in a checkout


def install() -> None:
    tree, others = os.environ.get("GUARDRUN_CHECKOUT"), os.environ.get("GUARDRUN_OTHER_CHECKOUTS")
    if tree and others and not any(isinstance(finder, Redirector) for finder in sys.meta_path):
        _install(Redirector(tree, others.split("\n")))


def install_unless_probed(tree: str, others: Sequence[str]) -> None:
    """For a workspace's virtual environment, which has a copy of this file."""
    has_probe = any(folder.endswith("/guardrun-python") for folder in sys.path)
    if not (has_probe and "GUARDRUN_OTHER_CHECKOUTS" in os.environ):
        _install(Redirector(tree, others))


def _install(redirector: Redirector) -> None:
    # One that was started in another checkout is meant to work on that one.
    if os.path.exists("/proc/self/cwd") and not redirector.in_the_tree(os.getcwd()):
        sys.path[:] = [redirector.moved(folder) for folder in sys.path]
        for finder in sys.meta_path:
            redirector.move_maps_of(finder)
        sys.meta_path.insert(0, redirector)
    elif "pytest" in " ".join(getattr(sys, "orig_argv", ())[:3]):
        redirector.tell(os.getcwd())


class Redirector:
    def __init__(self, tree: str, others: Sequence[str]) -> None:
        # The longest first, since a worktree may lie inside another.
        self._tree, self._checkouts = tree, sorted([tree, *others], key=len, reverse=True)
        self._events = os.environ.get("GUARDRUN_EVENTS")
        self._built: set[str] = set()  # the modules that an editable install has compiled from another source
        self._left: list[tuple[str, str]] = []  # each folder that took the place of another's, with that one

    def in_the_tree(self, path: str) -> str | None:
        """Where a path of another checkout's source is in this tree. None for any other path."""
        real = os.path.realpath(path) + "/"
        top = next((top for top in self._checkouts if real.startswith(f"{top}/")), self._tree)
        if top == self._tree or any(part in real for part in _INSTALLED):
            return None
        installations = (sys.prefix, sys.base_prefix, _PROBES)
        if any(folder.startswith(f"{top}/") and real.startswith(f"{folder}/") for folder in installations):
            return None
        return self._tree + real[len(top) : -1]

    def moved(self, folder: str) -> str:
        if not os.path.isabs(folder) or not (here := self.in_the_tree(folder)):
            return folder
        self._left.append((here, folder))
        return here

    def move_maps_of(self, finder: object) -> None:
        """An editable install's finder knows each package, file or folder of data by its path."""
        module = sys.modules.get(getattr(finder, "__module__", ""))
        if "editable" not in getattr(module, "__name__", ""):
            return
        held = [*vars(finder).items(), *vars(module).items()]
        for table in (value for name, value in held if isinstance(value, dict) and not name.startswith("__")):
            before = len(self._left)
            table.update({name: self._moved_entry(entry) for name, entry in table.items()})
            # A snapshot of that very source may use its extensions, unless each import builds them anew.
            own = (
                os.environ.get("GUARDRUN_SNAPSHOT_OF") if not getattr(finder, "rebuild_flag", False) else None
            )
            if any(not (own and there.startswith(f"{own}/")) for _, there in self._left[before:]):
                wheel = getattr(finder, "known_wheel_files", {})
                self._built |= {name for name, file in wheel.items() if file.endswith(".so")}

    def _moved_entry(self, entry: object) -> object:
        if isinstance(entry, (list, set)):
            return type(entry)(map(self._moved_entry, entry))
        here = self.in_the_tree(entry) if isinstance(entry, str) and os.path.isabs(entry) else None
        if not here or (os.path.exists(str(entry)) and not os.path.exists(here)):
            return entry  # `find_spec` decides on what only the other checkout has
        self._left.append((os.path.dirname(here), os.path.dirname(str(entry)) + "/"))
        return here

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))  # type: ignore[arg-type]
        spec = next(filter(None, specs), None) or self._left_behind(name, path)
        if spec and spec.origin and name in self._built:
            self.tell(spec.origin)
        if not (spec and spec.has_location and spec.origin and (here := self.in_the_tree(spec.origin))):
            return spec
        if os.path.exists(here):
            from importlib.util import spec_from_file_location

            self._left.append((os.path.dirname(here), os.path.dirname(spec.origin)))
            return spec_from_file_location(name, here)
        if not _is_ignored(spec.origin):
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        if not spec.origin.endswith("version.py"):
            self.tell(spec.origin)
        return spec

    def _left_behind(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        """Such as an extension that was built in the other checkout."""
        folders = [
            there + folder[len(here) :]
            for folder in (path or [*sys.path, *(here for here, _ in self._left)])
            for here, there in self._left
            if f"{folder}/".startswith(f"{here}/")
        ]
        spec = PathFinder.find_spec(name, folders) if folders else None
        return spec if spec and spec.origin and _is_ignored(spec.origin) else None

    def tell(self, path: str) -> None:
        import json
        from contextlib import suppress

        with suppress(OSError), open(self._events or os.devnull, "a") as events:
            events.write(json.dumps({"event": "loaded", "test": path}) + "\n")


def _is_ignored(path: str) -> bool:
    import subprocess

    command = ["git", "-C", os.path.dirname(path), "check-ignore", "--quiet", path]
    try:
        return subprocess.run(command, capture_output=True, timeout=60, check=False).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        return True
