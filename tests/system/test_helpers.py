"""`run_helper` inside a program that is not guardrun."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor
from subprocess import Popen

import pytest
from box import process_state, wait_for

from guardrun.host.deadline import Deadline, Overdue
from guardrun.host.spawn import run_helper


def run(script, seconds=45, **options):
    return run_helper(["sh", "-c", script], Deadline(seconds, waiting_for="the test's helper"), **options)


def test_a_helper_gets_its_input_and_folder(tmp_path):
    result = run("cat; pwd; echo oops >&2; exit 3", input=b"x" * 200_000, cwd=tmp_path)

    assert tuple(result) == (3, b"x" * 200_000 + os.fsencode(f"{tmp_path}\n"), "oops")
    assert not result.succeeded


def test_a_killed_helper_has_a_shells_status_and_no_words_of_it():
    result = run("kill -KILL $$")

    assert (result.status, result.errors) == (137, "")


@pytest.mark.parametrize("disposition", [signal.SIG_DFL, signal.SIG_IGN])
def test_each_thread_gets_its_own_helpers_status(disposition):
    before = signal.signal(signal.SIGCHLD, disposition)
    try:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(lambda code: run(f"exit {code}").status, range(8))) == list(range(8))
    finally:
        signal.signal(signal.SIGCHLD, before)


def test_the_hosts_own_children_keep_their_exit_codes():
    with Popen(["sh", "-c", "exit 7"]) as child:
        wait_for(lambda: not process_state(child.pid))
        assert run("true").succeeded
        assert child.wait() == 7


def test_what_is_missing_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="'sh'"):
        run("true", environment={"PATH": str(tmp_path)})
    with pytest.raises(FileNotFoundError, match="nowhere"):
        run("true", cwd=tmp_path / "nowhere")


def test_at_the_deadline_a_helper_goes_with_its_children(tmp_path):
    with pytest.raises(Overdue):
        run("sleep 50 & echo $! >child; wait", seconds=0.5, cwd=tmp_path)

    wait_for(lambda: not process_state(int((tmp_path / "child").read_text())), 10)
