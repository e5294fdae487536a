"""The commands of `rerun --failed`. tests/tools shows that the real tools take them."""

import shlex
from pathlib import Path

import pytest

from guardrun.errors import Refusal
from guardrun.tools.narrowing import MOST_SELECTED, narrowed
from guardrun.tools.tool import Chosen, Wanted


@pytest.fixture
def narrow(tmp_path):
    """Each test is written CLASS#METHOD."""

    def narrow(command, *tests, select=(), reports=(), folder="."):
        parts = [test.partition("#")[::2] for test in tests]
        stored = [Chosen(".".join(filter(None, part)), part[0] if part[1] else "") for part in parts]
        wanted = Wanted(stored, [Path(report) for report in reports], tmp_path / folder, tmp_path)
        return " ".join(narrowed(shlex.split(command), select, wanted))

    return narrow


@pytest.mark.parametrize(
    ("test", "pattern"),
    [
        ("a.CartTest#pays", "a.CartTest#pays"),
        ("a.CartTest#pays(int)[2]", "a.CartTest#pays"),
        ("a.CartTest#pays[2]", "a.CartTest#pays*"),
        ("a.CartTest$Empty#pays", "a.CartTest$Empty#pays"),
        ("a.CartTest#[1] true", "a.CartTest"),
        ("a.CartTest#initializationError", "a.CartTest"),
    ],
)
def test_maven_gets_a_pattern_in_place_of_the_earlier_one(narrow, test, pattern):
    assert narrow("./mvnw -q -Dtest=Cart* test", test) == (
        f"./mvnw -q test -Dtest={pattern} -Dsurefire.failIfNoSpecifiedTests=false"
    )


def test_maven_runs_no_unit_test_for_a_failed_integration_test(narrow):
    words = narrow("mvn verify", "a.ShopIT#opens", reports=["target/failsafe-reports/TEST-a.ShopIT.xml"])

    assert {"-Dtest=None", "-Dit.test=a.ShopIT#opens"} <= set(words.split())


def test_gradle_gets_only_the_tasks_that_had_a_failure(narrow):
    reports = [
        "build/test-results/test/TEST-a.CartTest.xml",
        "web/api/build/test-results/slowTest/TEST-b.ApiTest.xml",
    ]
    tests = "a.CartTest#pays()", "b.ApiTest#[1] true", "b.ApiTest#[2] false"

    assert narrow("./gradlew clean check --tests '*' -x lintTest", *tests, reports=reports) == (
        "./gradlew clean -x lintTest :test --tests a.CartTest.pays :web:api:slowTest --tests b.ApiTest"
    )


def test_pytest_gets_node_ids_in_place_of_its_targets(narrow, tmp_path):
    (tmp_path / "tests").mkdir()
    (tmp_path / "tests/test_cart.py").touch()
    test = "tests.test_cart.TestSmall#test_pays[1.5]"

    assert narrow("python -m pytest --cov tests tests", test) == (
        "python -m pytest --cov tests tests/test_cart.py::TestSmall::test_pays[1.5]"
    )
    assert narrow("pytest", test, folder="tests") == "pytest test_cart.py::TestSmall::test_pays[1.5]"
    assert narrow("pytest .", "#tests.test_cart") == "pytest tests/test_cart.py"
    with pytest.raises(Refusal, match="finds no file for the test"):
        narrow("pytest", "tests.test_moved#test_pays")


def test_select_is_filled_in_once_for_each_test(narrow):
    tests = "Cart#pays", "Cart#{class}"

    assert narrow("./suite --only=old", *tests, select=["--only={method}"]) == (
        "./suite --only=pays --only={class}"
    )
    assert narrow("./suite", *tests, select=["{class}"]) == "./suite Cart"
    assert narrow("sh -c './suite -v'", "Cart#is free", select=["{test}"]) == (
        "sh -c ./suite -v 'Cart.is free'"
    )


@pytest.mark.parametrize(
    ("command", "count", "said"),
    [
        ("make test", 1, "does not know how to select tests for make"),
        ("sh -c 'mvn test | tail'", 1, "inside a shell command"),
        ("bash -lc 'mvn test && true'", 1, "inside a shell command"),
        ("mvn test", MOST_SELECTED + 1, "the limit is 500"),
    ],
)
def test_a_command_that_cannot_be_narrowed_is_refused(narrow, command, count, said):
    with pytest.raises(Refusal, match=said):
        narrow(command, *(f"Cart#test{number}" for number in range(count)))


@pytest.mark.parametrize("shell", ["bash -lc", "bash -euo pipefail -c", "env CI=1 /bin/sh -c"])
def test_the_selection_goes_inside_any_shells_script(narrow, shell):
    assert narrow(f"{shell} 'CI=1 ./suite'", "Cart#pays", select=["{method}"]) == f"{shell} CI=1 ./suite pays"
