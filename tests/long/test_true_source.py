"""A verdict is about the source that it names: a checkout that changes, and code from another one."""

import os
import random
import shutil
import subprocess
import sys
import sysconfig

import pytest
from box import PASSED, ending
from checkouts import Shop, files
from suites import HEARD, HOLD, commit_heard, counts, ran

NO_VERDICT = "completed none 65"
GIT = "git -c user.name=t -c user.email=t@t"


@pytest.mark.parametrize(
    ("meanwhile", "expected"),
    [
        ("echo other >code", NO_VERDICT),
        (f"{GIT} stash -q; git stash pop -q", NO_VERDICT),
        (f"{GIT} stash push -q code; git stash pop -q", NO_VERDICT),
        ("git checkout -q other; git checkout -q -", NO_VERDICT),
        ("git update-index --assume-unchanged more; echo hidden >more", NO_VERDICT),
        ("git update-index --assume-unchanged more; rm more", NO_VERDICT),
        ("git update-index --skip-worktree more; echo hidden >more", NO_VERDICT),
        ("rm $GUARDRUN_STATE_DIR/runs/*/*/source.json; echo newer >code", NO_VERDICT),
        ("git update-index --skip-worktree code more", PASSED),
        (f"{GIT} commit -qam mine", PASSED),
        ("git checkout -qb renamed; git add code; git reset -q", PASSED),
        ("echo newer >uv.lock; echo x >stray; touch code", PASSED),
    ],
)
def test_what_happens_to_the_checkout_during_a_test_run(box, meanwhile, expected):
    commit_heard(box, {"code": "old\n", "more": "old\n", "uv.lock": ""}, a=HOLD)
    box.shell(
        f"git checkout -qb other; echo new >more; {GIT} commit -qam other; git checkout -q -; echo mine >code"
    )
    box.start(HEARD)
    run_id = box.holding()["id"]
    assert box.shell(f"set -e; {meanwhile}").code == 0
    box.release()

    assert ending(record := box.finished(run_id)) == expected
    assert counts(record) == {"passed": 1}


def test_only_a_test_run_is_bound_to_its_source(box):
    commit_heard(box, {"code": "old\n"}, a="date +%N >code; false")

    assert ending(box.run(HEARD)) == "completed none 1"
    assert ending(box.run(HEARD, "--allow-changes")) == "completed fail 1"
    assert ending(box.run("echo tidy >code")) == PASSED
    assert ending(box.run("sed -i s/tidy/x/ code", "--guarded-commands", "sed -i")) == NO_VERDICT


def test_a_run_that_has_lost_its_verdict_is_not_started_unless_it_waited_for_the_change(box):
    commit_heard(box, {"code": "old\n"}, a="true")
    box.guardrun("pause")
    pull = box.submit("echo new >code")
    follower = box.submit(HEARD, "--report", "auto", "--after", pull)
    stranger = box.submit(HEARD, "--report", "auto", "--priority", "low")
    assert "--snapshot" in box.last.err
    box.guardrun("resume")

    assert [ending(box.finished(one)) for one in (follower, stranger)] == [PASSED, "not_started none 65"]
    assert ran(box) == ["a"]


@pytest.mark.parametrize(
    ("name", "writing"), [("code", "echo {} >"), ('"two\nlines\\', "echo {} >"), ("link", "ln -sf {} ")]
)
def test_exact_head_sees_an_edit_that_git_is_told_to_overlook(box, name, writing):
    box.commit(other="")
    box.shell(f"{writing.format('old')}'{name}'; git add -A; {GIT} commit -qm old")
    box.shell(f"git update-index --assume-unchanged '{name}'")
    assert ending(box.run("true", "--exact-head")) == PASSED
    box.shell(f"{writing.format('new')}'{name}'")

    assert ending(box.run("true", "--exact-head")) == "not_started none 65"


@pytest.mark.needs("setpriv")
@pytest.mark.parametrize("options", [(), ("--snapshot",)])
def test_what_this_account_cannot_read_and_does_not_need_stops_no_run(box, options):
    if not os.geteuid():
        box.prefix = ("setpriv", "--bounding-set=-dac_override,-dac_read_search")
    box.commit(**{".gitignore": "data\n.env\n"})
    (box / "data").mkdir(0)
    (box / ".env").touch(0)
    of_tools = {"CARGO_HOME": str(box / "data"), "GOENV": str(box / "data/env")}

    assert ending(box.run("true", *options, env=of_tools)) == PASSED
    (box / "data").rmdir()


def editable(folder, pointer):
    """A virtual environment with pytest, and with this line as the .pth file of an editable install."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    [packages] = folder.glob("lib/*/site-packages")
    (packages / "shop.pth").write_text(f"{pointer}\n{sysconfig.get_path('purelib')}\n")
    return packages


FINDER = """import importlib.util, sys
class Finder:
    def find_spec(name, path=None, target=None):
        return importlib.util.spec_from_file_location(name, %r) if name == "shop" else None
sys.meta_path.append(Finder)
"""


@pytest.fixture
def shop(box):
    """Its package is `old` at HEAD, and `new` on disk."""
    box.commit(**{".gitignore": ".venv\n__pycache__\nbuilt.py\n", "src/shop/__init__.py": "print('old')"})
    box.write("src/shop/__init__.py", "print('new')")
    return box


@pytest.mark.parametrize("has_finder", [False, True])
@pytest.mark.parametrize("python", [". .venv/bin/activate; python", "$BOX/work/.venv/bin/python"])
def test_an_editable_install_follows_the_tree_under_test(shop, has_finder, python):
    packages = editable(shop / ".venv", "import finder" if has_finder else shop / "src")
    (packages / "finder.py").write_text(FINDER % str(shop / "src/shop/__init__.py"))
    shop.write("src/shop/added.py")
    shop.write("src/shop/built.py")

    assert (ending(shop.run(f"{python} -c 'import shop'", "--ref", "HEAD")), shop.last.out) == (
        PASSED,
        "old\n",
    )
    assert ending(shop.run(f"{python} -c 'import shop.added'", "--ref", "HEAD")) == "completed fail 1"
    assert ending(shop.run(f"{python} -c 'import shop.built'", "--ref", "HEAD")) == NO_VERDICT


def test_the_probes_are_no_source_to_redirect_when_the_state_directory_is_in_the_checkout(shop):
    shop.write("test_shop.py", "def test_it(): pass")
    shop.env["GUARDRUN_STATE_DIR"] = str(shop / "state")

    assert "1 passed" in shop.guardrun("run", "--snapshot", sys.executable, "-m", "pytest").err


@pytest.mark.parametrize("has_finder", [False, True])
def test_the_checkouts_environment_is_redirected_without_any_variable(shop, has_finder):
    packages = editable(shop / ".venv", "import finder" if has_finder else shop / "src")
    (packages / "finder.py").write_text(FINDER % str(shop / "src/shop/__init__.py"))
    job = "env -i .venv/bin/python -I -c 'import shop, time; time.sleep(1)'"

    assert (ending(shop.run(job, "--ref", "HEAD")), shop.last.out) == (PASSED, "old\n")


def test_a_python_that_the_probe_cannot_reach_gives_no_verdict_on_the_checkouts_code(shop):
    editable(shop.root / "elsewhere", shop / "src")
    job = "$BOX/elsewhere/bin/python -c 'import shop, time; time.sleep(1)'"

    assert ending(shop.run(f"PYTHONPATH= {job}", "--ref", "HEAD")) == NO_VERDICT
    assert (ending(shop.run(f"PYTHONPATH=src {job}", "--ref", "HEAD")), shop.last.out) == (PASSED, "old\n")
    assert ending(shop.run("cd $BOX/work; sleep 1", "--ref", "HEAD")) == NO_VERDICT


def test_a_job_installs_into_its_own_environment_and_the_systems_customising_still_runs(shop):
    packages = editable(shop / ".venv", shop / "src")
    (shop.home / "sitecustomize.py").write_text("print('customised')")
    (packages / "more.pth").write_text(str(shop.home))
    before = files(shop / ".venv")
    job = """python -c 'import sysconfig; open(sysconfig.get_path("purelib") + "/new.py", "w")'"""
    record = shop.run(job, "--snapshot", env={"PATH": f"{shop / '.venv/bin'}:{shop.env['PATH']}"})

    assert (ending(record), shop.last.out, files(shop / ".venv")) == (PASSED, "customised\n", before)


@pytest.mark.needs("node")
def test_a_worktree_gets_no_pass_on_the_packages_of_the_checkout_around_it(box):
    test = "require('node:test')('a', () => require('lib') + require('other'))"
    box.commit(**{".gitignore": "node_modules\ninner\n", "packages/lib/index.js": "", "a.test.js": test})
    (box.home / "index.js").touch()
    box.shell(
        "mkdir node_modules; ln -s ../packages/lib node_modules; ln -s ~ node_modules/other; git "
        "worktree add -q inner"
    )

    assert ending(box.run("node --test a.test.js")) == PASSED
    assert ending(box.run("node --test a.test.js", "--snapshot")) == PASSED
    assert ending(box.run("node --test a.test.js", cwd=box / "inner")) == NO_VERDICT


def test_ignored_inputs_are_renewed_and_only_what_has_changed_is_copied(box):
    shop = Shop(box)
    shop.sh(
        "echo node_modules >>.gitignore; echo .env >>.gitignore; mkdir -p node_modules/{a,b}; echo 1 | "
        "tee .env node_modules/{a,b}/{x,y}"
    )
    workspace = shop.copy()
    kept = (workspace / "node_modules/a/x").stat().st_ctime_ns
    shop.sh("echo spoilt >node_modules/a/y; touch node_modules/extra", workspace)
    shop.sh("rm -r .env node_modules/b tests/opens")

    assert files(shop.copy()) == files(box.work)
    assert (workspace / "node_modules/a/x").stat().st_ctime_ns == kept


def test_reuse_goes_by_the_ignored_inputs(box):
    box.commit(**{".gitignore": ".env"})
    box.write(".env", "DB=a")
    first = box.submit("true", "--reuse")
    assert box.submit("true", "--reuse") == first
    box.write(".env", "DB=other")

    assert box.submit("true", "--reuse") != first


@pytest.mark.needs("namespaces")
def test_ignored_inputs_are_held_to_the_floor(box):
    box.commit(**{".gitignore": "node_modules"})
    box.shell("mkdir node_modules; head -c 20M /dev/zero >node_modules/large")
    box.mount_small_disk(box.state)

    assert ending(box.run("true", "--snapshot", "--disk-floor", "50MiB")) == "not_started disk_floor none 75"


@pytest.mark.parametrize(
    ("gone", "is_warm"),
    [("README.md", True), ("out.xml", True), ("src/notes.md", False), ("rates.txt", False)],
)
def test_build_output_goes_with_any_file_that_it_could_be_made_of(box, gone, is_warm):
    box.commit(**{".gitignore": "build", gone: "<testsuite/>"})
    flags = "--snapshot", "--no-report", "--caches", "~/cache/{cwd_slug}", "--caches", "build"
    box.run("mkdir -p build ~/cache/${PWD//\\//_}; touch build/old", *flags)
    (box / gone).unlink()
    record = box.run("test -e build/old", *flags)

    assert (record["verdict"] == "pass", any(box.home.glob("cache/*"))) == (is_warm, is_warm)
    assert any(gone in note for note in record["notes"]) is not is_warm


def test_a_ref_has_the_bytes_that_checking_it_out_would_give(box):
    shop = Shop(box)
    shop.sh("""printf '*.bat eol=crlf\\n*.id ident\\n' >.gitattributes; echo a >a.bat; echo '$Id$' >a.id
        git add -A; git commit -qm more; rm a.*; git checkout -q .""")
    assert files(shop.copy(ref="HEAD")) == files(box.work)

    shop.sh("git config core.autocrlf true; rm -r src tests a.* .git?*; git checkout -q .")
    assert files(shop.copy(ref="HEAD")) == files(box.work)


POM = "<project><artifactId>%s</artifactId>%s</project>"


def test_maven_may_neither_publish_other_source_nor_take_a_module_from_elsewhere(box):
    needs_core = "<dependencies><dependency><artifactId>core</artifactId></dependency></dependencies>"
    modules = "<modules><module>core</module><module>app</module></modules>"
    box.write("mvnw", "#!/bin/sh").chmod(0o755)
    box.commit(
        **{
            "pom.xml": POM % ("all", modules),
            "core/pom.xml": POM % ("core", ""),
            "app/pom.xml": POM % ("app", needs_core),
        }
    )

    assert "verify in place of install" in box.refusal(
        "run", "--against", "HEAD", "./mvnw", "clean", "install"
    )
    assert ending(box.run("./mvnw -pl app test")) == PASSED
    assert ending(box.run("./mvnw -pl :app test", "--snapshot")) == NO_VERDICT
    assert "Add -am" in box.last.err
    for choice in ("core", "app -am", "app,core"):
        assert ending(box.run(f"./mvnw -pl {choice} install", "--snapshot")) == PASSED


CHANGES = (
    "echo $N >src/$A",
    "printf '%s\\r\\n' $N >src/$A",
    "rm -f src/$A",
    "[ ! -e src/$A ] || mv src/$A src/x$N",
    "[ ! -e src/$A ] || chmod +x src/$A",
    "echo '* text eol=crlf' >.gitattributes",
    "echo '* text=auto' >.gitattributes",
    "git config core.autocrlf true",
    "git config core.fileMode false",
    "git add -A; git commit -qm $N --allow-empty",
    "git add -A; git commit -qm $N --allow-empty; git checkout -qf $A || git checkout -qb $A",
)
# Like many a real one, it never deletes what it has made.
BUILD = "mkdir -p build src; cp -p src/* build/ 2>/dev/null; true"


@pytest.mark.parametrize("seed", range(3))
def test_a_warm_workspace_is_as_good_as_a_fresh_copy(box, seed, monkeypatch):
    monkeypatch.setattr("guardrun.checkout.workspaces.wait_for_a_later_second", lambda _: None)
    shop, chance = Shop(box), random.Random(seed)
    for number in range(12):
        for change in chance.sample(CHANGES, 2):
            shop.sh(f"mkdir -p src; N={number} A={chance.choice('abc')}; {change}")
        shutil.rmtree(fresh := box.root / "fresh", ignore_errors=True)
        shutil.copytree(box.work, fresh, ignore=shutil.ignore_patterns(".git"))
        for folder in (fresh, workspace := shop.copy()):
            box.shell(BUILD, cwd=folder)

        assert files(workspace) == files(fresh)
        assert not os.path.lexists(box / "build")
