"""What a workspace looks like to a job, what it keeps between runs, and when it is removed."""

import shutil

import pytest
from checkouts import Shop, files

from guardrun.checkout.pruning import is_pruning_due, prune_snapshots
from guardrun.checkout.snapshots import Snapshots
from guardrun.store import accepting
from guardrun.store.workspaces import all_workspaces


@pytest.fixture
def shop(box):
    return Shop(box)


def test_the_job_sees_the_users_head_tags_and_edits_even_without_the_checkout(shop, box):
    shop.sh("""git tag -am one v1; git checkout -qb feature/mine; git commit -qm second --allow-empty
        echo new >src/price; echo x >stray; echo y >added; git add added""")
    look = "git describe --dirty; git branch; git log --format=%H; git status --porcelain; git ls-files"
    expected, request = shop.sh(look), shop.take()
    shutil.rmtree(box.work)

    assert shop.sh(look, workspace := shop.check_out(request)) == expected
    assert workspace.name == "work"


@pytest.mark.parametrize(
    "mess",
    [
        "echo xxx >src/price; rm tests/opens; touch stray; git init -q nested",
        "git update-index --assume-unchanged src/price; echo xxx >src/price; touch .git/index.lock",
        "touch stray; git add -A; git commit -qm job; echo stray >>.git/info/exclude",
        "rm -rf .git src; ln -s $BOX/work/src src",
    ],
)
def test_a_workspace_keeps_only_ignored_output_whatever_the_last_job_did(shop, box, mess):
    shop.sh("echo '*.log' >>.git/info/exclude; echo gone >was-untracked.md")
    shop.sh(f"mkdir build; touch build/warm own.log; {mess}", first := shop.copy())
    shop.sh("rm was-untracked.md")

    assert shop.copy() == first
    assert files(first) == files(box.work) | dict.fromkeys(("build/warm", "own.log"), (b"", False))


def test_a_checkout_that_was_cut_short_is_not_built_upon(shop, box):
    shop.sh("mkdir build; touch build/half", shop.copy())
    shop.workspace.whole_marker.unlink()
    shop.workspace.index.with_suffix(".lock").touch()

    assert files(shop.copy()) == files(box.work)


def test_two_versions_of_a_file_never_share_a_second(shop):
    first = (shop.copy() / "src/price").stat().st_mtime
    shop.sh("echo new >src/price")

    assert int((shop.copy() / "src/price").stat().st_mtime) > int(first)


def test_ignored_paths_are_linked_while_they_are_asked_for(shop, box):
    shop.sh("mkdir build; echo x >build/tool")
    workspace = shop.copy(snapshot_link=("build",))

    assert (workspace / "build").readlink() == box / "build"
    assert shop.sh("git status --porcelain", workspace) == ""
    assert not (shop.copy() / "build").is_symlink()
    assert box.read("build/tool") == "x\n"
    assert "src is not ignored" in shop.refusal(snapshot_link=("src",))


def test_retention_keeps_only_what_unfinished_runs_need(shop, box):
    def blob(text):
        shop.sh(f"echo {text} >src/price")
        return shop.sh("git hash-object src/price")

    def is_kept(blob):
        return box.shell(f"git -C {box.state}/snapshots/*.git cat-file -e {blob}").code == 0

    old, _ = blob("old-edit"), shop.copy()
    queued, request = blob("queued-edit"), shop.take()
    accepted = accepting.accept(shop.store, request, request.first_record(""), {})
    accepted.claim.__exit__()
    at_once = {"default": 0}
    assert not is_pruning_due(shop.store, {"default": 30, "other": 0})
    with Snapshots(shop.store, box.env) as snapshots:
        unstored, _ = blob("unstored-edit"), snapshots.take(shop.request(), lambda _: None)
        prune_snapshots(shop.store, at_once)
        assert is_kept(unstored)
    prune_snapshots(shop.store, at_once)

    assert (is_kept(old), is_kept(queued), all_workspaces(shop.store)) == (False, True, [])
    accepting.discard(shop.store, accepted.run)
    prune_snapshots(shop.store, at_once)
    assert [*box.state.glob("snapshots/*"), *box.state.glob("trash/*")] == []
