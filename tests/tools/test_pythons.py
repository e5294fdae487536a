"""The core tests, on the newest Python from another builder, and on the oldest libraries that are allowed."""

import re
import subprocess
import sys
import tomllib

import pytest
from box import PROJECT, TOOLS

CONDA_PYTHON = TOOLS / "python3.14/bin/python"
PACKAGE = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
TEST_LIBRARIES = ["pytest", "hypothesis", "jsonschema", "markdown-it-py", "playwright"]
# Between them, these reach each library, and each system call that Pythons differ in.
CORE_TESTS = [
    "unit/test_properties.py",
    "unit/test_process_core.py",
    "unit/test_configuration.py",
    "unit/test_hook.py",
    "system/test_helpers.py",
    "long/test_exhaustion.py",
    "long/test_doctor.py",
    "long/test_odd_machines.py::test_a_run_needs_no_socket",
    "system/test_store.py::test_events_are_json_lines",
    "long/test_odd_machines.py::test_the_holder_takes_a_deleted_lock_file_again",
    "system/test_lock.py::test_foreground_and_submitted_runs_take_turns_in_order_of_arrival",
    "system/test_reaping.py::test_what_a_clean_exit_leaves_behind_is_reaped",
    "system/test_reaping.py::test_after_a_double_crash_the_next_comer_recovers_the_run",
    "system/test_wrapper.py::test_a_flood_arrives_whole_and_so_do_both_ends_of_its_log",
    "system/test_wrapper.py::test_the_job_has_its_callers_umask_signals_environment_and_descriptors",
    "system/test_deadlines.py::test_a_pattern_that_backtracks_is_dropped_and_freezes_no_guard",
    "system/test_memory.py::test_memory_that_is_in_nobodys_rss_counts",
    "system/test_memory.py::test_pages_that_forks_share_count_once",
]
# For pydantic, shtab, jinja2 and rich.
LIBRARY_TESTS = [
    "system/test_settings.py",
    "system/test_conventions.py::test_bash_completes_commands_and_flags",
    "long/test_report.py::test_names_stay_text_in_markdown",
    "long/test_report.py::test_an_empty_history_is_said_to_be_empty",
    "system/test_terminal.py",
]


def lowest_versions():
    bounds = (re.match(r"([\w-]+)>=([\d.]+)", requirement) for requirement in PACKAGE["dependencies"])
    return [f"{bound[1]}=={bound[2]}" for bound in bounds]


def run_in_new_environment(folder, python, requirements, tests):
    subprocess.run([python, "-m", "venv", folder], check=True, timeout=120)
    install = [folder / "bin/pip", "install", "--quiet", PROJECT, *TEST_LIBRARIES, *requirements]
    subprocess.run(install, check=True, timeout=600)
    options = ["-q", "--tb=short", "-p", "no:cacheprovider", f"--basetemp={folder / 'tmp'}"]
    return subprocess.run([folder / "bin/pytest", *options, *tests], cwd=PROJECT / "tests", timeout=900)


@pytest.mark.needs(str(CONDA_PYTHON))
def test_on_conda_forges_python(tmp_path):
    assert run_in_new_environment(tmp_path / "venv", CONDA_PYTHON, [], CORE_TESTS).returncode == 0


def test_with_the_lowest_versions(tmp_path):
    tests = CORE_TESTS + LIBRARY_TESTS

    assert run_in_new_environment(tmp_path / "venv", sys.executable, lowest_versions(), tests).returncode == 0
