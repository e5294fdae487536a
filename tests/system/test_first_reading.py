"""What a person or an agent reads first is enough to act on."""

import sys

import pytest
from box import wait_for

PYTEST = sys.executable, "-m", "pytest", "-p", "no:cacheprovider"


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("go test", "`guardrun run -- go test`"),
        ("pytest", "`guardrun run -- pytest`"),
        ("kill", "cancel"),
        ("stauts", "status"),
        ("run --at 1h true", "`guardrun submit` does"),
        ("run --timeuot 1h true", "--timeout"),
    ],
)
def test_advice_fits_the_mistake(box, words, advice):
    assert advice in box.refusal(*words.split())


@pytest.mark.parametrize("command", ["run", "submit", "rerun", "batch"])
def test_short_help_fits_a_screen_and_long_help_has_everything(box, command):
    short, long = (box.guardrun(command, flag).out for flag in ("-h", "--help"))

    assert short.count("\n") <= 40 and "example:" in short
    assert "--inode-floor" in long and "--inode-floor" not in short


def test_wait_takes_the_last_run(box):
    box.run("true")
    box.run("exit 7")

    assert box.guardrun("wait").code == 7


def test_brief_shows_each_cause_with_its_difference_and_show_takes_the_tools_id(box):
    box.write(
        "tests/test_cart.py",
        """import pytest
@pytest.mark.parametrize("size", range(70))
def test_fits(size): raise ValueError(f"no room for {size}")
def test_total():
    print("two", "apples")
    assert ["x" * 80, "apple"] == ["x" * 80, "pear"]
""",
    )
    brief = box.guardrun("run", "--brief", "--", *PYTEST).err

    assert brief.count("no room") == 1 and "'apple' != 'pear'" in brief
    assert "two apples" in box.guardrun("show", "--test", "tests/test_cart.py::test_total").out


def test_status_names_the_round_and_a_verdict_that_is_lost_already(box):
    box.commit(code="1")
    box.start("test $GUARDRUN_ROUND = 1 || hold", "--repeat", "3", "--snapshot")
    wait_for(lambda: "round 2 of 3" in box.guardrun("status").out)
    box.submit("true", "--report", "auto")
    assert "no verdict" not in box.guardrun("status").out

    box.write("code", "22")
    assert "will have no verdict: code changed" in box.guardrun("status").out


def test_a_commit_during_a_run_is_no_change_of_source(box):
    box.commit(code="1")
    box.write("code", "2")
    record = box.run("git -c user.name=t -c user.email=t@t commit -qam second", "--expect-tests", "0")

    assert record["verdict"] == "pass"
    assert "changed" not in box.last.err + box.guardrun("show").out
