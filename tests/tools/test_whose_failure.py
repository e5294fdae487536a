"""--against, --fail-first and rerun --failed, with the real Maven, Gradle and pytest."""

from typing import NamedTuple

import pytest
from box import PASSED, PATIENCE, Done, ending
from real_projects import gradle_project, maven_project, needs_gradle, needs_maven, pytest_project


class Project(NamedTuple):
    box: object
    command: list[str]
    code: str

    def edit(self, old, new):
        text = self.box.read(self.code)
        assert old in text
        self.box.write(self.code, text.replace(old, new))

    def guardrun(self, *words):
        """The new record, after as many as three builds."""
        process = self.box.spawn("guardrun", *words)
        output, errors = process.communicate(timeout=3 * PATIENCE)
        self.box.last = Done(process.returncode, output, errors.decode())
        return self.box.records()[-1]

    def run(self, *flags):
        return self.guardrun("run", *flags, "--", *self.command)


def project(box, tool, *tests):
    if tool == "pytest":
        return Project(box, pytest_project(box, *tests), "shop.py")
    make, framework = (maven_project, "junit4") if tool == "maven" else (gradle_project, "junit5")
    return Project(box, make(box, framework, *tests), "src/main/java/shop/Cart.java")


every_tool = pytest.mark.parametrize(
    "tool", [pytest.param("maven", marks=needs_maven), pytest.param("gradle", marks=needs_gradle), "pytest"]
)


@every_tool
def test_against_tells_my_failure_from_the_bases_and_rerun_selects_them(box, tool):
    shop = project(box, tool, "cart", "broken")
    base = box.commit()
    shop.edit(">= 50", "> 50")
    first = shop.run("--against", "HEAD")
    comparison = first["comparison"]

    assert (first["verdict"], comparison["base"]) == ("fail", base)
    assert ["cart" in test.lower() for test in comparison["new"]] == [True]
    assert ["broken" in test.lower() for test in comparison["also_on_base"]] == [True, True]
    assert "1 failure is new" in box.last.err

    shop.edit("> 50", ">= 50")
    again = shop.guardrun("rerun", "--failed")
    counts = again["tests"]

    assert (counts["passed"], counts["failed"] + counts["errored"], counts["skipped"]) == (1, 2, 0)
    assert box.json("compare", first["id"], again["id"])["fixed"] == comparison["new"]


@every_tool
def test_fail_first_names_the_test_that_the_fix_turned_green(box, tool):
    shop = project(box, tool)
    shop.edit(">= 50", "> 50")
    box.commit()
    project(box, tool, "cart")
    record = shop.run("--fail-first", "HEAD")

    assert ending(record) == PASSED, box.last.err
    [red] = record["proof"]["red"]
    assert "fifty" in red.lower()


@pytest.mark.parametrize("tool", [pytest.param("maven", marks=needs_maven), "pytest"])
def test_a_test_that_does_not_compile_on_the_old_code_is_no_proof(box, tool):
    shop = project(box, tool, "cart")
    shop.edit("shipping(", "postage(")
    box.commit()
    shop.edit("postage(", "shipping(")
    record = shop.run("--fail-first", "HEAD")

    assert (ending(record), record["proof"]["red"]) == ("completed none 1", [])
    assert "to build" in record["message"]


def test_a_base_that_does_not_load_blames_nobody(box):
    shop = project(box, "pytest", "cart")
    shop.edit("def shipping", "fed shipping")
    box.commit()
    shop.edit("fed shipping", "def shipping")
    shop.edit(">= 50", "> 50")
    record = shop.run("--against", "HEAD")

    assert (record["verdict"], record["comparison"]) == ("fail", None)
    assert "did not build" in record["message"]


@needs_gradle
def test_gradle_runs_its_tests_again_in_a_warm_workspace(box):
    shop = project(box, "gradle", "cart")
    box.commit()
    record = shop.run("--snapshot", "--repeat", "2", "--report", "auto")

    assert [one["tests"]["passed"] for one in record["rounds"]] == [2, 2]
