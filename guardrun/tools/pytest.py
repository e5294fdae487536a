"""pytest, and the other tools of Python."""

import base64
import hashlib
import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from guardrun.config.home import xdg_home
from guardrun.errors import Refusal
from guardrun.tools.commands import has_option, with_previous
from guardrun.tools.tool import PYTHON_FOLDER, REPORT_FILE, Chosen, Probing, Setup, Tool, Wanted, text_of

_VALUED = (
    *("-c", "-k", "-m", "-o", "-p", "--basetemp", "--confcutdir", "--config-file", "--cov", "--deselect"),
    *("--ignore", "--ignore-glob", "--rootdir"),
)
_OWN_FILES = ("pytest.ini", "pytest.toml", "conftest.py", "test_*.py", "test*/conftest.py", "test*/test_*.py")
_ADDS_TO_THE_PATH = r"[:=]\"?\$+[{(]?PYTHONPATH"
_SHARED_FILES = ("pyproject.toml", "setup.cfg", "tox.ini")


class Pytest(Tool):
    title = "pytest"
    hears = "pytest, unittest, Django, tox, nox"
    report_options = ("--junitxml", "--junit-xml")
    path_variables = ("PYTHONPATH",)
    cpu_variables = ("PYTEST_XDIST_AUTO_NUM_WORKERS", "DJANGO_TEST_PROCESSES", "PYTHON_CPU_COUNT")
    kept_files = ("uv.lock", "poetry.lock", "pdm.lock", "Pipfile.lock", "pixi.lock", "*.egg-info/*", "*.pyc")
    ignored_inputs = ("_version.py", "local_settings.py")
    build_folders = ("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".tox", ".nox")
    other_programs = r"python[\d.]*|pypy3?|tox|nox|uv|poetry|pdm|hatch|coverage|mypy|ruff|django-admin"
    how_to_get_a_report = "pytest writes a report only with --junitxml=FILE."
    usage_error = (
        r"^(?:.+: error: (?=.*\n  inifile:)"
        r"|ERROR: (?=file or directory not found|not found: |Wrong expression))(.+)"
    )

    def setup_in(self, checkout: Path) -> Setup | None:
        has_own_file = any(any(checkout.glob(pattern)) for pattern in _OWN_FILES)
        if not has_own_file and not any("pytest" in text_of(checkout / name) for name in _SHARED_FILES):
            return None
        suite = ("pytest", *self.report_arguments((), checkout))
        return Setup(suite, guarded_command="pytest", caches=(".pytest_cache",))

    def report_arguments(self, given: Sequence[str], checkout: Path) -> list[str]:
        return [] if has_option(given, *self.report_options) else [f"--junitxml={REPORT_FILE}"]

    def probe_variables(self, probing: Probing) -> dict[str, str]:
        variables = {"PYTHONPATH": str(probing.folder / PYTHON_FOLDER)}
        adds_to_it = re.search(_ADDS_TO_THE_PATH, re.sub(r"\$\{PYTHONPATH:?\+.*?\}", "", probing.scripts))
        return variables | (
            {"GUARDRUN_EMPTY_PATH": "1"} if adds_to_it and not probing.environment.get("PYTHONPATH") else {}
        )

    def environments(
        self, environment: Mapping[str, str], cwd: Path, programs: Collection[str]
    ) -> dict[str, Path]:
        names = ("UV_PROJECT_ENVIRONMENT", "VIRTUAL_ENV")
        found = {name: Path(value) for name in names if (value := environment.get(name, "")).startswith("/")}
        if "poetry" in programs and "VIRTUAL_ENV" not in found and (own := _of_poetry(environment, cwd)):
            found["VIRTUAL_ENV"] = own
        return found

    def narrowed(self, arguments: Sequence[str], wanted: Wanted) -> list[str]:
        kept = []
        roots = _up_to(wanted.checkout, wanted.cwd)
        for previous, word in with_previous(arguments):
            path = wanted.cwd / word.partition("::")[0]
            is_target = path.is_dir() or (path.suffix == ".py" and path.is_file())
            if is_target and word and previous not in _VALUED:
                roots += _up_to(wanted.cwd, path)
            else:
                kept.append(word)
        return [*kept, *dict.fromkeys(_node_id(test, roots, wanted.cwd) for test in wanted.tests)]


def _of_poetry(environment: Mapping[str, str], cwd: Path) -> Path | None:
    """Poetry names an environment after its project's path, so it would find none for a workspace."""
    project = next((one for one in (cwd, *cwd.parents) if (one / "pyproject.toml").is_file()), None)
    if project is None or (project / ".venv").is_dir():
        return None
    cache = (
        environment.get("POETRY_CACHE_DIR") or xdg_home("XDG_CACHE_HOME", ".cache", environment) / "pypoetry"
    )
    folder = Path(environment.get("POETRY_VIRTUALENVS_PATH") or f"{cache}/virtualenvs")
    key = base64.urlsafe_b64encode(hashlib.sha256(bytes(project.resolve())).digest()).decode()[:8]
    chosen = re.search(rf'{key}"?\]\s*minor = "([\d.]+)"', text_of(folder / "envs.toml"))
    return max(folder.glob(f"*-{key}-py{chosen[1] if chosen else '*'}"), key=os.path.getmtime, default=None)


def _up_to(top: Path, path: Path) -> list[Path]:
    return [path, *(parent for parent in path.parents if parent.is_relative_to(top))]


def _node_id(test: Chosen, roots: Sequence[Path], cwd: Path) -> str:
    """pytest writes tests/test_cart.py::TestCart as tests.test_cart.TestCart, and names no root."""
    if test.classname:
        parts, method = test.classname.split("."), [test.method]
    else:  # a module that could not be imported is itself the test
        parts, method = test.name.split("."), []
    for length in range(len(parts), 0, -1):
        for root in roots:
            if (file := root / f"{'/'.join(parts[:length])}.py").is_file():
                return "::".join([os.path.relpath(file, cwd), *parts[length:], *method])
    raise Refusal(f"--failed finds no file for the test {test.name}. It may have moved: leave out --failed.")


TOOL = Pytest()
