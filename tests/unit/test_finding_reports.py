"""Where reports are looked for, and how their tests are stored."""

import errno
import json
import os
from pathlib import Path

import pytest
from dialects import FAILURE, read, row, unknown

from guardrun.host.globs import Search
from guardrun.results.table import Result, Status
from guardrun.results.table_files import load_table, save_table
from guardrun.store.run import Run
from guardrun.tools import report_locations


def make(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def found(root, patterns, exclusions=()):
    search = Search(root, exclusions)
    for pattern in patterns:
        search.add(pattern)
    return {str(path.relative_to(root)) for path in search.files}


@pytest.mark.parametrize(
    ("command", "patterns"),
    [
        (["scripts/test.bash", "--log", "r.xml", "--test", "a"], ["r.xml"]),
        (["scripts/test.bash", "--log", "debug.txt"], []),
        (["pytest", "--junitxml=out/[1]"], ["out/[[]1]"]),
        (["bash", "-ec", "make && pytest --junit-xml 'my out.xml'; echo done"], ["my out.xml"]),
        (["bash", "-c", "pytest --junitxml=a.xml|cat; echo 'unclosed"], ["a.xml"]),
        (["suite", "--gtest_output=xml:g.xml"], ["g.xml"]),
        (["node", "--test-reporter-destination=stdout", "--test-reporter-destination=n.xml"], ["n.xml"]),
        (["pytest", "--junitxml"], []),
    ],
)
def test_the_commands_own_options(command, patterns):
    assert report_locations.named_by_command(command) == patterns


def test_the_usual_folders_of_every_module(tmp_path):
    wanted = {
        "target/surefire-reports/TEST-a.xml",
        "[x]/target/failsafe-reports/TEST-a.xml",
        "libs/core/build/test-results/integration/TEST-a.xml",
        "src/a/b/c/d/target/surefire-reports/TEST-a.xml",
        "submodule/target/surefire-reports/TEST-a.xml",
    }
    decoys = ("node_modules/a", ".worktrees/a", "src/test/resources", "a/b/c/d", "target/it")
    make(tmp_path, *wanted, "pom.xml", "src/a/b/pom.xml", "submodule/.git", "target/site/x.xml")
    make(tmp_path, *(f"{decoy}/target/surefire-reports/TEST-a.xml" for decoy in decoys))
    (tmp_path / "loop").symlink_to(".")
    usual = report_locations.in_usual_folders(tmp_path, cpu_seconds=10)

    assert (found(tmp_path, usual.patterns), usual.is_complete) == (wanted, True)


def test_another_checkout_below_a_plain_folder_is_left_alone(tmp_path):
    make(tmp_path, "lane/.git", "lane/pom.xml", "lane/target/surefire-reports/TEST-a.xml")

    assert report_locations.in_usual_folders(tmp_path, cpu_seconds=10).patterns == []


def test_folders_of_only_old_reports_can_be_passed_over(tmp_path):
    old, new, linked = (f"{module}/build/test-results/test/TEST-a.xml" for module in ("old", "new", "linked"))
    make(tmp_path, old, new, linked)
    os.utime(tmp_path / old, (1000, 1000))
    (tmp_path / "linked/build/test-results/broken.xml").symlink_to("absent")
    usual = report_locations.in_usual_folders(tmp_path, cpu_seconds=10, written_since=2000)

    assert found(tmp_path, usual.patterns) == {new, linked}


def test_a_search_that_runs_out_of_time_says_so(tmp_path):
    assert not report_locations.in_usual_folders(tmp_path, cpu_seconds=0).is_complete


@pytest.mark.parametrize("exclusion", ["out/old", "out/old/**", "**/old/*.xml", "**/b.xml"])
def test_exclusions(tmp_path, exclusion):
    make(tmp_path, "out/a.xml", "out/old/b.xml")

    assert found(tmp_path, ["out/**/*.xml"], [exclusion]) == {"out/a.xml"}


def test_each_test_is_stored_with_its_duration_file_and_suite(tmp_path):
    junit = unknown(row("a", time="1.5", file="c.py"), row("a", FAILURE, time="-3"), name="shop")
    kompile = '<tests><test file="a.kts" name="p.a" success="true" time="392"/></tests>'
    run = Run("id", tmp_path)
    save_table(run, 1, read(tmp_path, junit, kompile).table)

    assert [(one.name, one.status, one.seconds, *one.origin[:3]) for one in load_table(run, 1).results] == [
        ("C.a", Status.passed, 1.5, "C", "c.py", "shop"),
        ("p.a", Status.passed, 0.392, "p", "a.kts", ""),
        ("C.a", Status.failed, None, "C", "", "shop"),
    ]
    assert load_table(run, 1, whole=True).failed["C.a"].message == "no"
    assert load_table(run, 2).results == []


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ({"flaky": ["C.a"]}, [Result("C.a", Status.flaky)]),
        ({"passed": [1]}, []),
        ({"passed": ["a"], "details": {"passed": {"seconds": [], "origins": []}}, "origins": []}, []),
        ([], []),
    ],
    ids=["format-1", "no-names", "short-details", "no-object"],
)
def test_older_and_damaged_results(tmp_path, content, expected):
    make(tmp_path, "results/round-1.json")
    (tmp_path / "results/round-1.json").write_text(json.dumps(content))

    assert load_table(Run("id", tmp_path), 1).results == expected


def test_a_table_that_cannot_be_opened_just_now_is_not_taken_for_an_empty_one(tmp_path, monkeypatch):
    def lacking_descriptors(_):
        raise OSError(errno.EMFILE, "Too many open files")

    monkeypatch.setattr(Path, "read_bytes", lacking_descriptors)
    with pytest.raises(OSError, match="Too many"):
        load_table(Run("id", tmp_path), 1, whole=True)
