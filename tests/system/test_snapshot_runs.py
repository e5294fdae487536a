"""Runs of a snapshot."""

import os
import shutil
import signal

import pytest
from box import PASSED, ending, kill_all_watchers, wait_for
from suites import SETTINGS, commit_suite, git_that_first

NO_REPORT = ("--snapshot", "--no-report")


@pytest.fixture
def shop(box):
    return commit_suite(box)


def test_a_queued_snapshot_needs_nothing_of_the_checkout(shop):
    shop.write("tests/new", "grep -q new code")
    shop.write("code", "new\n")
    shop.guardrun("pause")
    run_id = shop.submit("cd ..; ./suite", "--snapshot", "--report", shop / "report.xml", cwd=shop / "tests")
    assert "1 untracked file: tests/new" in shop.last.err
    lane = shop.record(run_id)["lane"]
    shutil.rmtree(shop.work)
    shop.guardrun("resume", "--lane", lane, cwd=shop.home)
    record = shop.finished(run_id)

    assert (ending(record), record["tests"]["passed"]) == (PASSED, 2)
    assert record["source"]["changed_since_submission"] is record["source"]["changed_during_run"] is False


def test_a_batch_tests_the_commits_as_they_were_when_it_was_accepted(shop):
    shop.shell("git tag release")
    shop.commit(code="new\n")
    jobs = [("old", 'ref = "release"'), ("new", "snapshot = true")]
    batch = shop.root / "batch.toml"
    batch.write_text(
        "".join(f'[[job]]\ncommand = "grep -q {text} code && ./suite"\n{source}\n' for text, source in jobs)
    )
    shop.guardrun("pause")
    queued = shop.json("batch", batch)
    shop.commit(code="later\n")
    shop.shell("git tag --force release")
    shop.guardrun("resume")

    assert [ending(shop.finished(record["id"])) for record in queued] == [PASSED, PASSED]


def test_paths_in_the_checkout_follow_the_job(shop):
    shop.write("bin/where", '#!/bin/bash\necho "$0 $1 $PWD $(printenv PYTHONPATH GIT_DIR)"').chmod(0o755)
    variables = {"PYTHONPATH": f"{shop / 'bin'}:{shop / 'build'}", "GIT_DIR": str(shop / ".git")}
    done = shop.guardrun(
        "run", *NO_REPORT, "--no-probes", shop / "bin/where", f"--in={shop / 'code'}", env=variables
    )
    here = shop.records()[0]["source"]["workspace"]

    assert done.out == f"{here}/bin/where --in={here}/code {here} {here}/bin:{shop / 'build'}\n"


def test_a_run_inside_a_snapshot_stays_there_with_its_limits(shop):
    shop.write("guardrun.toml", SETTINGS + 'snapshot = true\nmemory = "500MiB"\n')
    outer = shop.run("guardrun run ./suite", "--memory", "600MiB")
    inner = shop.records()[1]

    assert (ending(outer), inner["cwd"]) == (PASSED, outer["source"]["workspace"])
    assert (inner["source"]["snapshot"], inner["memory_limit"]) == (False, 600 << 20)


def test_a_workspace_is_nobody_elses_until_its_run_is_over(shop):
    shop.start("mkdir build; hold", *NO_REPORT, "--no-lock")
    first = shop.holding()
    beside = shop.run("test ! -e build", *NO_REPORT)
    kept, deleted = shop.json("clean", "--apply")["workspaces"]

    assert ending(beside) == PASSED
    assert (kept["path"], kept["kept_because"]) == (
        first["source"]["workspace"],
        f"run {first['id']} is using it",
    )
    assert (deleted["path"], os.path.exists(deleted["path"])) == (beside["source"]["workspace"], False)

    kill_all_watchers(first["pids"])
    after = shop.run("test -e build && echo edited >code", *NO_REPORT, "--caches", "build")

    assert (ending(after), after["source"]["changed_during_run"]) == (PASSED, True)


def test_the_next_run_in_line_gets_the_warm_workspace(shop):
    last_look = '[[ "$*" = *diff-files\\ --quiet* ]] && touch "$BOX/work/second" && read -t 50 <>"$BOX/gate"'
    first = shop.start("mkdir build; hold", *NO_REPORT, env=git_that_first(shop, last_look))
    shop.holding()
    second = shop.start("test -e build", *NO_REPORT, "--caches", "build")
    shop.waiting("heavy lock")
    shop.release()
    wait_for((shop / "second").exists)  # the first has given up its turn, and still has its workspace
    journal = shop.folder(shop.records()[1]["id"]) / "journal"
    wait_for(lambda: '"admitted": true' in journal.read_text())
    shop.release()

    assert first.finish().code == second.finish().code == 0


def test_caches_follow_the_workspace_and_other_lanes_are_only_listed(shop):
    cache = ("--caches", f"{shop.home}/{{cwd_slug}}", "--caches", "build")
    fill = 'mkdir build "$HOME/${PWD//\\//_}" && head -c 100000 /dev/zero >"$HOME/${PWD//\\//_}/data"'
    record = shop.run(fill, *NO_REPORT, *cache, "--lane", "theirs", "--fresh", "--repeat", "2")
    workspace = record["source"]["workspace"]
    theirs = f"{shop.home}/{workspace.replace('/', '_')}"
    assert (ending(record), record["removed_caches"]) == (PASSED, [theirs, f"{workspace}/build"])

    rows = [line.split()[2:4] for line in shop.guardrun("clean", "--all-lanes", "--apply").out.splitlines()]
    assert sorted(row for row in rows if row[:1] == ["theirs"]) == [["theirs", theirs], ["theirs", workspace]]
    assert os.path.exists(theirs) and os.path.exists(workspace)

    assert shop.guardrun("clean", "--apply", "--lane", "theirs", *cache).code == 0
    assert not os.path.exists(theirs) and not os.path.exists(workspace)


def test_ctrl_c_ends_a_slow_checkout_and_its_git(shop):
    slow = '[[ "$*" = *"--reset -u"* ]] && touch "$BOX/work/holding" && sleep 50'
    run = shop.start("true", *NO_REPORT, env=git_that_first(shop, slow))
    wait_for((shop / "holding").exists)
    run.send_signal(signal.SIGINT)

    assert run.finish().code == 130
    assert ending(shop.records()[0]) == "not_started cancelled none 130"
    assert not [command for command in shop.processes().values() if "git" in command]
    assert ending(shop.run("./suite", "--snapshot")) == PASSED


@pytest.mark.needs("namespaces")
def test_the_workspaces_filesystem_is_held_to_the_floor(shop):
    shop.mount_small_disk(shop.state)
    record = shop.run("true", *NO_REPORT, "--disk-floor", "100MiB")

    assert ending(record) == "not_started disk_floor none 75"


@pytest.mark.needs("namespaces")
def test_a_full_disk_is_a_limit_whichever_step_of_git_meets_it(shop):
    """git has other words for it in each step, and in some it names no cause."""
    state = shop.mount_small_disk(shop.state, "size=4m")
    shop.run("true", *NO_REPORT)
    shop.housekeeping_done()
    shop.shell("git branch topic")
    shop.write("code", "new\n")
    for free_pages in range(3):
        (state / "ballast").write_bytes(b"")
        (state / "ballast").write_bytes(bytes(shutil.disk_usage(state).free - free_pages * 4096))

        done = shop.guardrun("run", *NO_REPORT, "--", "true")

        assert done.code == 75, done.err
        assert "No snapshot was taken" in done.err and "Free some space there" in done.err


def test_a_file_that_goes_just_as_git_reads_it_is_left_out(shop):
    shop.write("draft", "soon gone\n")
    shop.write("code", "new\n")
    complaint = 'error: open("draft"): No such file or directory\nfatal: Unable to process path draft'
    race = f"""[[ "$*" = *"update-index --add"* ]] && rm {shop / "draft"} 2>/dev/null &&
        echo '{complaint}' >&2 && exit 128"""

    record = shop.run("test ! -e draft && grep -q new code", *NO_REPORT, env=git_that_first(shop, race))

    assert ending(record) == PASSED
