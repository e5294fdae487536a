"""Waits for a Python to import a test runner, and then adds the probe to that.

An entry point would do for pytest, but it would show among the installed packages.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from typing import Any


def attach(folder: str) -> None:
    # Bare, a script's `src:$PYTHONPATH` would have left an empty entry, which is the working directory.
    was_added_to = "GUARDRUN_EMPTY_PATH" in os.environ and os.environ.get("PYTHONPATH") != folder
    sys.path[:] = [os.getcwd() if one == folder else one for one in sys.path if one != folder or was_added_to]
    sys.meta_path.insert(0, _Waiting())
    if "GUARDRUN_OTHER_CHECKOUTS" in os.environ:
        from .redirecting import install

        install()


def _to_pytest(config: Any) -> None:
    config.default_plugins += (f"{__package__}.pytest_plugin",)


def _to_unittest(suite: Any) -> None:
    run = suite.TestSuite.run

    def heard_run(self: Any, result: Any, *more: Any, **named: Any) -> Any:
        if "GUARDRUN_EVENTS" not in os.environ:  # as it is inside a suite that is heard
            return run(self, result, *more, **named)
        from .unittests import hearing

        with hearing(self, result):
            return run(self, result, *more, **named)

    suite.TestSuite.run = heard_run


def _to_tox(request: Any) -> None:
    """tox passes on few variables. To name PYTHONPATH among them would let the user's own through."""
    make, folder = request.ExecuteRequest.__init__, os.path.dirname(os.path.dirname(__file__))

    def with_the_probe(self: Any, *values: Any, **named: Any) -> None:
        make(self, *values, **named)
        ours = {name: value for name, value in os.environ.items() if name.startswith("GUARDRUN_")}
        ours.pop("GUARDRUN_EMPTY_PATH", None)
        self.env = {
            **ours,
            **self.env,
            "PYTHONPATH": ":".join(filter(None, (self.env.get("PYTHONPATH"), folder))),
        }

    request.ExecuteRequest.__init__ = with_the_probe


class _Waiting:
    def __init__(self) -> None:
        self._steps = {
            "_pytest.config": _to_pytest,
            "unittest.suite": _to_unittest,
            "tox.execute.request": _to_tox,
        }

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        if not (step := self._steps.pop(name, None)):
            return None
        from importlib.util import find_spec

        spec = find_spec(name)
        loader: Any = spec and spec.loader
        if not hasattr(loader, "path"):  # any other serves many modules
            return spec

        def load(module: Any) -> None:
            del loader.exec_module
            loader.exec_module(module)
            try:  # noqa: SIM105 (to import contextlib would slow each start)
                step(module)
            except AttributeError:
                pass  # a version that the probe does not know

        loader.exec_module = load
        return spec
