"""What a workspace gets of the checkout's ignored files, and of what earlier jobs have left in it."""

import os
import random
import sys

import pytest
from box import PASSED, ending
from checkouts import SUBMODULE, Shop, files

from guardrun.checkout import ignored
from guardrun.checkout.pruning import clean_snapshots
from guardrun.store.queue import Queue

FAILED = "completed fail 1"
SNAPSHOT = "--snapshot", "--no-report"


@pytest.fixture
def shop(box):
    shop = Shop(box)
    shop.sh("printf '%s\\n' build/ 'made*' '*.o' .env target/ __pycache__ >.gitignore; git commit -qam rules")
    return shop


def test_they_are_as_at_acceptance_whatever_the_user_and_the_last_job_did(shop, box):
    shop.sh("mkdir -p build/empty build/deep; echo 1 >build/deep/a; echo 2 >src/a.o; ln -s deep/a build/link")
    expected, request = files(box.work), shop.take()
    shop.sh("echo later >build/deep/a; rm src/a.o")
    workspace = shop.check_out(request)
    assert files(workspace) == expected and (workspace / "build/empty").is_dir()

    shop.sh(f"echo 3 >src/a.o; rm -r build/deep; ln -s {box / 'build/deep'} build/deep", workspace)
    assert files(shop.check_out(request)) == expected
    assert box.read("build/deep/a") == "later\n"
    assert files(shop.copy()) == files(box.work)


def test_what_is_left_out(shop, box, monkeypatch):
    monkeypatch.setattr(ignored, "MOST_COPIED", 100_000)
    shop.sh("""mkdir -p made-{large,small,cmake,cache} target build/__pycache__; git init -q build/clone
        head -c 90000 /dev/zero >made-large/a; head -c 20000 /dev/zero >made-small/a; mkfifo build/pipe
        touch Cargo.toml made-cmake/CMakeCache.txt {made-cache,target,build/__pycache__}/a""")
    request = shop.take(caches=(box / "made-cache",))

    assert request.snapshot.source.left_out == (
        "build/clone",
        "build/pipe",
        "made-cache",
        "made-cmake",
        "made-large",
    )
    assert files(shop.check_out(request)).keys() - set(
        shop.sh("git ls-files -co --exclude-standard").split()
    ) == {"made-small/a"}
    assert "made-cmake" in shop.refusal(cwd=box / "made-cmake")


def test_other_source_gets_only_settings_and_packages(shop, box):
    shop.sh(
        "echo 1 >.env; mkdir -p build/node_modules/.cache; touch build/app build/node_modules/.cache/browser"
    )
    (box / "build/.keep").touch()
    shop.sh("git add -f build/.keep; git commit -qm keep")
    shop.copy()
    request = shop.take(ref="main")
    workspace = shop.check_out(request)

    assert request.snapshot.source.left_out == ("build/app",)
    assert [
        (workspace / name).exists() for name in (".env", "build/node_modules/.cache/browser", "build/app")
    ] == [True, True, False]


def test_a_submodule_has_its_ignored_files_and_its_own_git(shop):
    shop.sh(
        f"{SUBMODULE} cd vendor/library; echo 2 >code; touch made; "
        "echo made >$(git rev-parse --git-path info/exclude)"
    )
    asking = "git submodule status | cut -c-41; git status -s; cd vendor/library; git diff; ls"

    assert {shop.sh(asking, shop.copy()) for _ in range(2)} == {shop.sh(asking)}
    assert shop.sh("git submodule update --init; cat vendor/library/code", shop.copy(ref="main")) == "1"


@pytest.mark.parametrize(
    "script",
    [
        "git sparse-checkout set tests; echo new >tests/opens",
        "git update-index --assume-unchanged src/price; echo new >src/price; rm .gitignore; mkdir empty",
        "echo new >src/price; git add src; git rm -q tests/opens",
        'ln -s "$PWD/src/price" link; ln -s ../home outside; git add -A; git commit -qm links',
        "git remote add origin https://example.org/shop.git",
    ],
)
def test_git_says_what_it_says_in_the_checkout(shop, script):
    shop.sh(script)
    asking = "git status --porcelain; git remote -v; ls -L"

    assert {shop.sh(asking, shop.copy()) for _ in range(2)} == {shop.sh(asking)}
    assert not shop.checkout.has_changed()


def test_files_stand_in_the_checkouts_order_and_a_changed_one_is_the_newest_here(shop, box):
    chance, names = random.Random(1), ["a.o", "b.o", "c.o", "src/price", "tests/opens"]
    shop.sh("touch -d @1 a.o b.o c.o")
    for _ in range(4):
        (left := shop.copy() / "made").touch()
        changed = chance.sample(names, 2)
        for name in changed:
            os.utime(box.write(name, str(chance.random())), (0, chance.randrange(2, 10**9)))
        workspace = shop.copy()
        orders = [
            sorted(names, key=lambda name: ((top / name).stat().st_mtime_ns, name))
            for top in (box.work, workspace)
        ]

        assert orders[0] == orders[1]
        assert all((workspace / name).stat().st_mtime_ns > left.stat().st_mtime_ns for name in changed)


def test_what_a_job_leaves_serves_its_own_command_though_another_came_between(shop, box):
    counting = "echo x >>made; wc -l <made"

    def count(script):
        box.run(script, *SNAPSHOT)
        return box.last.out.strip()

    assert [count(counting), count(f"{counting} "), count(counting)] == ["1", "1", "2"]


def test_a_tools_folder_serves_only_where_that_tool_is_expected(shop, box):
    shop.sh("touch Cargo.toml; echo 'false && cargo test; test -e target/app' >ci.sh")
    box.run("mkdir target; touch target/app", *SNAPSHOT)

    assert [ending(box.run(script, *SNAPSHOT)) for script in ("test -e target/app", "sh ci.sh")] == [
        FAILED,
        PASSED,
    ]


def test_a_run_that_waited_finds_the_awaited_work_before_the_checkouts(shop, box):
    shop.sh("mkdir build; echo stale >build/app")
    builder = box.submit("echo fresh | tee build/app made", *SNAPSHOT)
    box.finished(builder)
    waiting = "grep -q fresh build/app && test -e made"

    assert ending(box.run("grep -q stale build/app && ! test -e made", *SNAPSHOT)) == PASSED
    assert ending(box.finished(box.submit(waiting, *SNAPSHOT, "--after", builder))) == PASSED
    assert ending(box.run(waiting, *SNAPSHOT)) == FAILED


def test_the_copies_are_private_stored_once_and_go_with_their_snapshot(shop, box):
    shop.sh("echo secret >.env; echo 1 >a.o")
    for _ in range(2):
        shop.take()
        shop.sh("echo 2 >>a.o")
    stored = [*box.state.glob("snapshots/*/ignored/files/*")]

    assert [path.stat().st_mode & 0o777 for path in stored] == [0o600] * 3
    clean_snapshots(Queue(shop.store), box.work, box.env, apply=True)
    assert not any(path.exists() for path in stored)


def test_a_variable_leads_to_the_workspaces_own_file_or_environment(shop, box):
    shop.sh(
        f"{sys.executable} -m venv --without-pip ../venv; mkdir ../venv/share; echo 1 >../venv/share/data"
    )
    variables = {"UV_PROJECT_ENVIRONMENT": str(box.root / "venv"), "OUT": str(box / "made")}
    script = (
        "echo 2 | tee -a $OUT $UV_PROJECT_ENVIRONMENT/share/data; cat made $UV_PROJECT_ENVIRONMENT/share/data"
    )
    box.run(script, *SNAPSHOT, env=variables)

    assert box.last.out.split() == ["2", "2", "1", "2"]
    assert ((box.root / "venv/share/data").read_text(), (box / "made").exists()) == ("1\n", False)


def test_a_batch_shares_its_snapshot_with_the_test_runs_that_are_free_to_take_it(shop, box):
    extras = "snapshot = true", "", "snapshot = false", 'after = ["format"]'
    jobs = ['command = "false"\nname = "format"', *(f'command = "true"\n{extra}' for extra in extras)]
    box.write("../night.toml", "".join(f"[[job]]\n{job}\n" for job in jobs))
    box.guardrun("pause")

    assert [one["source"]["snapshot"] for one in box.json("batch", "../night.toml")] == [
        False,
        True,
        True,
        False,
        False,
    ]
