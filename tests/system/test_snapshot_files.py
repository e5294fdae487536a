"""What a snapshot holds, and what it refuses."""

import pytest
from checkouts import SUBMODULE, Shop, files

from guardrun.checkout import freezing, repository
from guardrun.checkout.index import Index
from guardrun.checkout.source import read_checkout


@pytest.fixture
def shop(box):
    return Shop(box)


def fingerprints(folder):
    return {
        path: (path.lstat().st_mtime_ns, path.lstat().st_ctime_ns) for path in (folder, *folder.rglob("*"))
    }


FILTER = """git config filter.flip.clean rev; git config filter.flip.smudge rev
    echo '*.bin filter=flip' >.gitattributes; echo abc >data.bin; git add -A; git commit -qm filtered; """


EDITS = {
    "all the usual": """echo staged >src/price; git add -A; echo new >src/price; rm tests/opens
        echo x >'odd "name'$'\\n\\xff'; echo y >-dash; ln -s nowhere link; echo z >run; chmod +x run""",
    "file for folder": "rm -r src tests/opens; echo x >src; mkdir tests/opens; echo y >tests/opens/a",
    "a folder becomes a link": "mv src moved; ln -s moved src",
    "ignored but added": "mkdir build; echo x >build/kept; git add -f build/kept",
    "removed from the index only": "git rm -q --cached src/price; echo new >src/price",
    "hidden edits": """git update-index --assume-unchanged src/price; echo hidden >src/price
        git update-index --skip-worktree tests/opens; echo hidden >tests/opens""",
    "a hidden deletion": "git update-index --assume-unchanged src/price; rm src/price",
    "sparse": "git sparse-checkout set --sparse-index src",
    "a conflict": """git checkout -qb other; echo a >src/price; git commit -qam a; git checkout -q main
        echo b >src/price; git commit -qam b; git merge other || true""",
    "a submodule": SUBMODULE
    + "git config diff.ignoreSubmodules all; cd vendor/library; echo 2 >code; echo 3 >new",
    "a nested repository": "git init -q inner; echo x >inner/a",
    "a filter": FILTER + "echo xyz >new.bin",
    "crlf": """echo '*.bat text eol=crlf' >.gitattributes; printf 'a\\r\\n' | tee kept.bat >edited.bat
        git add -A; git commit -qm crlf; printf 'b\\r\\n' >edited.bat""",
    "autocrlf": "git config core.autocrlf true; rm -r src tests .gitignore; git checkout -q .",
    "no commit yet": "rm -rf .git; git init -q; git add src",
    "sha256": "rm -rf .git; git init -q --object-format=sha256; git add src; git commit -qm first",
    "shallow": """git commit -qm second --allow-empty; git clone -q --depth 1 file://$PWD ../shallow
        rm -rf .git; mv ../shallow/.git .""",
}


@pytest.mark.parametrize("edit", EDITS.values(), ids=EDITS)
def test_the_workspace_has_the_checkouts_files_and_the_checkout_is_only_read(shop, box, edit):
    shop.sh(edit)
    shop.sh("""for hook in post-index-change reference-transaction post-checkout; do
        printf '#!/bin/sh\\ntouch "$BOX/hook"' >.git/hooks/$hook; chmod +x .git/hooks/$hook; done""")
    before = fingerprints(box.work)
    workspace = shop.copy()

    assert files(workspace) == files(box.work)
    assert fingerprints(box.work) == before
    assert not (box.root / "hook").exists()
    assert not shop.checkout.has_changed()
    shop.sh("git status", workspace)


def test_a_file_that_is_away_just_as_it_is_read_is_no_part_of_the_snapshot(shop, box, monkeypatch):
    shop.sh("mkdir build; echo made >build/product; touch -d yesterday build/product; echo x >draft")
    read = Index.add_from_disk

    def while_an_editor_saves(*arguments):
        shop.sh("mv draft ..")
        read(*arguments)
        shop.sh("mv ../draft .")

    monkeypatch.setattr(Index, "add_from_disk", while_an_editor_saves)

    assert files(box.work).keys() - files(shop.copy()).keys() == {"draft"}


def test_a_linked_worktree_is_a_checkout_too(shop, box):
    shop.sh("git worktree add -q ../second; echo new >../second/src/price")
    second = box.root / "second"

    assert files(shop.copy(cwd=second, checkout=second)) == files(second)


def test_the_locks_of_a_snapshot_that_was_cut_short_are_cleared(shop, box):
    shop.take()
    [folder] = box.state.glob("snapshots/*")
    (folder / "scratch").mkdir()
    (folder / "refs/heads/main.lock").touch()
    shop.sh("echo new >src/price; git commit -qam second")

    assert files(shop.copy()) == files(box.work)


def test_a_ref_brings_its_own_submodule_commit_and_filtered_files(shop, box):
    shop.sh(SUBMODULE + FILTER + "git tag then")
    expected = files(box.work)
    shop.sh("(cd vendor/library; echo 2 >code; git commit -qam two); git commit -qam newer; touch stray")
    request = shop.take(ref="then")

    assert files(shop.check_out(request)) == expected
    assert request.snapshot.source.branch is None
    shop.sh("echo other >data.bin")
    assert "does not hold data.bin as of" in shop.refusal(ref="then")
    shop.sh("git checkout data.bin; git rm -qf vendor/library")
    assert "has a submodule at" in shop.refusal(ref="then")


def test_fail_first_takes_back_everything_but_the_tests(shop, box):
    expected = files(box.work)
    shop.sh("""git checkout -qb mine; rm -r src; echo x >src; echo new >added; echo changed >tests/opens
        git add -A; git commit -qm fix; echo new >test_top.py; git checkout -q main
        git commit -qm later --allow-empty; git checkout -q mine""")
    tests = {name: version for name, version in files(box.work).items() if "test" in name}

    assert (
        files(shop.check_out(shop.take(fail_first="main"), shop.experiment.mutants[0].source))
        == expected | tests
    )
    assert "there is no fix to take back" in shop.refusal(fail_first="HEAD")


def test_what_cannot_be_frozen_is_refused_by_name(shop, box, monkeypatch):
    assert "--ref nowhere: there is no such commit" in shop.refusal(ref="nowhere")
    assert "no such commit" in shop.refusal(against="--output=x")
    assert "not in a git checkout" in shop.refusal(cwd=box.home, checkout=box.home)
    shop.sh("git checkout -q --orphan other; git commit -qm other")
    assert "shares no commit" in shop.refusal(against="main")
    shop.sh("truncate -s 51M java.hprof")
    assert "java.hprof has 51 MiB, and the limit for one is 50 MiB" in shop.refusal()
    monkeypatch.setattr(freezing, "MOST_UNTRACKED", 3)
    shop.sh("rm java.hprof; mkdir node_modules; touch a node_modules/{a,b,c}")
    assert "4 untracked files, many of them in " + str(box / "node_modules") in shop.refusal()


@pytest.mark.parametrize("kind", ["large", "partial"])
def test_a_history_that_cannot_be_copied_is_left_out_aloud(shop, box, monkeypatch, kind):
    shop.sh("echo new >src/price; git commit -qam second; git config uploadpack.allowFilter true; git gc -q")
    if kind == "large":
        monkeypatch.setattr(repository, "LARGEST_HISTORY", 0)
    else:
        shop.sh("git clone -q --filter=blob:none file://$PWD ../partial; rm -rf .git; mv ../partial/.git .")
    workspace = shop.copy()

    assert files(workspace) == files(box.work)
    assert shop.sh("git log --format=%H", workspace) == shop.sh("git rev-parse HEAD")
    assert "a clone without it" in shop.notes[0]


def test_each_edit_in_a_dirty_submodule_changes_the_fingerprint(shop, box):
    shop.sh(SUBMODULE)
    sources = []
    for edit in ("true", "echo x >new", "echo 2 >code", "echo 3 >code"):
        shop.sh(edit, box / "vendor/library")
        sources.append(read_checkout(box.work, box.env).source)

    assert [source.dirty for source in sources] == [False, False, True, True]
    assert len({source.fingerprint for source in sources}) == 3
    assert [bool(source.untracked) for source in sources] == [False, True, True, True]
