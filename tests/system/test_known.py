"""`guardrun verdict`, and a job's share of the CPUs."""

import os

import pytest
from box import bash, wait_for
from suites import HEARD, commit_heard

from guardrun import Client
from guardrun.guards.cpus import crowding, least_used


def verdict(box, **options):
    done = box.guardrun("verdict", *bash(HEARD), **options)
    return done.code, done.out


def test_a_pass_belongs_to_the_files_whatever_is_committed(box):
    commit_heard(box, {"gone": "", "price": "1"}, a="date +%N >report.txt")
    box.shell("echo 2 >price; rm gone; echo 3 >rates.csv; ln -s price link")
    record = box.run(HEARD)
    assert verdict(box)[0] == 0

    box.shell("git add price gone rates.csv link; git -c user.name=t -c user.email=t@t commit -qm more")
    from_a_hook = {"GIT_EXEC_PATH": box.shell("git --exec-path").out.strip(), "GIT_INDEX_FILE": ".git/index"}
    from_a_hook["PATH"] = f"{from_a_hook['GIT_EXEC_PATH']}:{box.env['PATH']}"
    assert box.json("verdict", *bash(HEARD), env=from_a_hook)["id"] == record["id"]
    assert Client(box.work, box.env).verdict(bash(HEARD)[1:]).verdict == "pass"


@pytest.mark.parametrize("flags", [(), ("--snapshot",)])
@pytest.mark.parametrize(
    ("change", "named"),
    [("echo 2 >price", "price"), ("touch new.py", "new.py"), ("echo 2 >build/data", ""), ("rm -r build", "")],
)
def test_any_change_makes_it_unknown(box, flags, change, named):
    commit_heard(box, {"price": "1", "build/data": "1"}, a="true")
    box.run(HEARD, *flags)
    assert verdict(box)[0] == 0
    box.shell(change)

    code, said = verdict(box)
    assert code == 65 and f"{named} changed since" in said


def test_other_variables_are_named_and_some_runs_do_not_count(box):
    commit_heard(box, a="true")
    for flags in ("--no-report", "--allow-changes"):
        box.run(HEARD, flags)
        assert verdict(box)[0] == 65
    box.run(HEARD)

    assert "other variables: DB" in verdict(box, env={"DB": "pg"})[1]


def test_a_later_pass_hides_no_failure_though_it_writes_the_same_outputs(box):
    commit_heard(
        box,
        a='mkdir -p build; date +%N | tee out.txt >build/out; [ -e "$BOX/again" ] || ! touch "$BOX/again"',
    )

    assert [box.run(HEARD)["verdict"] for _ in range(2)] == ["fail", "pass"]
    assert verdict(box)[0] == 1


def test_code_that_appears_during_a_run_was_not_tested(box):
    commit_heard(box, a="touch test_new.py")
    box.run(HEARD)

    assert verdict(box)[0] == 65


@pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")
def test_runs_side_by_side_get_different_cpus(box):
    script = "grep Cpus_allowed_list /proc/self/status; echo $PYTEST_XDIST_AUTO_NUM_WORKERS; hold {}"
    runs = [box.start(script.format(name), "--cpus", "1", "--light") for name in "ab"]
    wait_for(lambda: (box / "a").exists() and (box / "b").exists())
    box.release(2)
    (first, count), (second, _) = (run.finish().out.split()[1:] for run in runs)

    assert first != second and first.isdigit() and count == "1"


def test_the_least_used_cpus_are_taken_and_only_other_programs_load_is_noted():
    assert least_used(2, {0, 1, 2, 3}, [0, 0, 1, 3, 3]) == (1, 2)
    assert [bool(crowding(waited, by_others, 10, 2)) for waited, by_others in ((8, 15), (8, 1), (1, 15))] == [
        True,
        False,
        False,
    ]
