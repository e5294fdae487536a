"""Which source a run has tested, and what is said and reused when that changes."""

import json
import shutil

import pytest
from box import PASSED, ending, wait_for
from suites import commit_suite, git_that_first


@pytest.fixture
def shop(box):
    return commit_suite(box)


def test_reuse_needs_the_same_job_files_settings_and_kind(shop):
    shop.write("code", "new\n")
    first = shop.run("./suite", "--snapshot")["id"]
    shop.guardrun("pause")
    assert shop.submit("./suite", "--reuse") == first

    others = [
        shop.submit("./suite", "--reuse", *flags) for flags in (("--fail-on-flaky",), ("--repeat", "2"))
    ]
    shop.guardrun("cancel", others[0])
    (shop.root / "batch.toml").write_text(
        "reuse = true\n"
        + '[[job]]\ncommand = "./suite"\n' * 2
        + '[[job]]\ncommand = "./suite"\nenv.DB = "pg"\n'
    )
    one, twin, with_env = (record["id"] for record in shop.json("batch", shop.root / "batch.toml"))

    assert len({first, *others, shop.submit("./suite", "--reuse", "--fail-on-flaky"), one, with_env}) == 6
    assert one == twin
    shop.commit()  # the same files, but a job can see its HEAD
    assert shop.submit("./suite", "--reuse") != first


def test_a_source_that_changed_shows_on_the_verdict_line_and_in_the_list(shop):
    shop.start("hold", "--no-report")
    shop.holding()
    waiter = shop.start("./suite")
    shop.waiting("heavy lock")
    shop.write("code", "edited\n")
    shop.release()

    assert "source changed since submission" in waiter.finish().err.splitlines()[-1]
    _, second, first = shop.guardrun("list").out.splitlines()
    assert "changed during the run" in first
    assert "changed since submission" in second


def test_the_next_jobs_edits_are_not_taken_for_this_ones(shop):
    last_status = '[[ -e holding && " $* " = *" status "* ]] && touch second && read -t 50 <>"$BOX/gate"'
    waiting_git = git_that_first(shop, last_status)
    first = shop.start("hold", "--no-report", env=waiting_git)
    shop.holding()
    second = shop.start("echo next >code", "--no-report")
    shop.waiting("heavy lock")
    shop.release()
    wait_for((shop / "second").exists)
    next_id = shop.records()[1]["id"]
    wait_for(lambda: '"admitted": true' in (shop.folder(next_id) / "journal").read_text())
    shop.release()

    assert first.finish().code == second.finish().code == 0
    assert [record["source"]["changed_during_run"] for record in shop.records()] == [False, True]


def test_exact_head_notes_untracked_files(shop):
    shop.write("tests/new", "true")
    record = shop.run("./suite", "--exact-head")

    assert (ending(record), record["source"]["dirty"]) == (PASSED, False)
    assert record["notes"] == ["The head does not hold 1 untracked file: tests/new."]


def test_a_state_directory_in_the_checkout_is_not_source_and_its_runs_are_not_walked(shop):
    inside = {"GUARDRUN_STATE_DIR": str(shop / "st[a]te")}
    recording_git = git_that_first(shop, f'{shutil.which("git")} "$@" >>"$BOX/seen"')
    shop.write("code", "edited\n")
    shop.guardrun("run", "./suite", env=inside)

    shop.guardrun("run", "--result", shop.root / "result", "./suite", env=inside | recording_git)

    source, seen = json.loads((shop.root / "result").read_text())["source"], (shop.root / "seen").read_text()
    assert (source["dirty"], source["untracked"], source["changed_during_run"]) == (True, "", False)
    assert "st[a]te/format" in seen
    assert "st[a]te/runs" not in seen


@pytest.mark.needs("root")
def test_another_owners_checkout_gives_gits_error_until_it_is_declared_safe(shop):
    shop.shell("chown -R 12345 .")
    safe = {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": "safe.directory",
        "GIT_CONFIG_VALUE_0": str(shop.work),
    }

    assert "dubious ownership" in shop.run("./suite")["notes"][0]
    assert "safe.directory" in shop.refusal("run", "--snapshot", "./suite")
    assert "dubious ownership" in shop.guardrun("submit", "--exact-head", "./suite").err
    assert ending(shop.finished(shop.submit("./suite", "--exact-head", env=safe))) == PASSED
    assert ending(shop.run("./suite", "--snapshot", env=safe)) == PASSED
