import os
import shutil
import signal
import subprocess
from functools import cache

import pytest
from box import NAMESPACES, PROGRAMS, PROJECT, RELEASES, Box
from programs import faults
from shelf import Shelf

# The tests that share one of these go to one worker, so that it is made only once.
COSTLY_FIXTURES = {"feed_test", "java", "night"}


def pytest_addoption(parser):
    parser.addoption("--bare-kernel", action="store_true", help="hide pidfd and /proc's children file")
    parser.addoption("--no-skips", action="store_true", help="fail a test that this machine cannot run")


def pytest_configure(config):
    config.addinivalue_line("markers", "needs(*things): programs on PATH, files, root, namespaces or history")
    config.addinivalue_line("markers", "xdist_group(name): for one worker; means nothing without xdist")
    if config.getoption("--bare-kernel"):
        faults.bare_kernel(True)
    # Under `nohup`, `&` or `perf` some signals are ignored, and guardrun would rightly pass that on to jobs.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for signum in signal.valid_signals() - {signal.SIGPIPE, signal.SIGXFSZ}:  # Python's own two
        if signal.getsignal(signum) is signal.SIG_IGN:
            signal.signal(signum, signal.SIG_DFL)


@pytest.hookimpl(tryfirst=True)  # before xdist reads the marks
def pytest_collection_modifyitems(items):
    for item in items:
        for name in COSTLY_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.xdist_group(name))


@cache
def is_here(thing):
    if thing == "root":
        return os.geteuid() == 0
    if thing == "history":  # a shallow clone or an unpacked archive has no earlier release in it
        command = ["git", "-C", PROJECT, "cat-file", "-e", RELEASES[0]]
        return is_here("git") and subprocess.run(command, check=False, capture_output=True).returncode == 0
    if thing == "namespaces":
        return is_here("nsenter") and subprocess.run([*NAMESPACES, "true"], check=False).returncode == 0
    return bool(shutil.which(thing)) or os.path.exists(thing)


def pytest_runtest_setup(item):
    for thing in (thing for mark in item.iter_markers("needs") for thing in mark.args):
        if not is_here(thing):
            (pytest.fail if item.config.getoption("--no-skips") else pytest.skip)(f"needs {thing}")


@pytest.fixture
def box(tmp_path_factory, pytestconfig):
    box = Box(tmp_path_factory.mktemp("box"))
    # One cache of validated settings for all, which spares each test a quarter of a second.
    box.env["XDG_CACHE_HOME"] = str(tmp_path_factory.getbasetemp() / "cache")
    if pytestconfig.getoption("--bare-kernel"):
        box.inject(bare_kernel=True)
    yield box
    box.close()


@pytest.fixture
def shelf(tmp_path):
    shelf = Shelf(tmp_path / "state")
    yield shelf
    shelf.close()


@pytest.fixture(scope="session")
def java(tmp_path_factory):
    """The words that run programs/Probe.java, less `java` and its options."""
    classes = tmp_path_factory.mktemp("classes")
    subprocess.run(["javac", "-d", classes, PROGRAMS / "Probe.java"], check=True, timeout=120)
    return f"-cp {classes} Probe"
