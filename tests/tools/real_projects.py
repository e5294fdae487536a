"""Small projects for the real build tools, which run offline.

Each function copies a project with the named tests into a box, and returns the command that runs them. The
Java and pytest projects test `shipping`, which is free from `>= 50`, and have these tests:

| Name   | What it holds                                                   | For                        |
|--------|-----------------------------------------------------------------|----------------------------|
| cart   | two tests that pass, and one that is skipped                    | all                        |
| broken | a wrong value, and an exception with a cause                    | all                        |
| hang   | a test that makes the file `holding` and waits                  | all                        |
| flaky  | a test that fails until the file `tried` is there, and makes it | junit4, testng, pytest     |
| shared | tests that share a name in the report, of which one fails       | junit5, testng, node       |
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from box import TOOLS

PROJECTS = Path(__file__).parent / "projects"
OTHER = "-other" * ("OTHER_VERSIONS" in os.environ)  # as `make test-versions` sets it
GRADLE = TOOLS / f"gradle{OTHER}/bin/gradle"
DEBIAN_REPOSITORY = "/usr/share/maven-repo"
JARS = ("/usr/share/java/junit4.jar", "/usr/share/java/junit-jupiter.jar", "/usr/share/java/testng.jar")

needs_maven = pytest.mark.needs("mvn", "javac", f"{DEBIAN_REPOSITORY}/org/apache/maven/surefire", *JARS)
needs_gradle = pytest.mark.needs(str(GRADLE), "javac", *JARS)
needs_node = pytest.mark.needs("node")


def _java_project(box, framework, tests):
    shutil.copytree(PROJECTS / "java", box.work, dirs_exist_ok=True)
    # In builds this short, the optimising compiler costs a third of the CPU time and gains nothing.
    box.env["JAVA_TOOL_OPTIONS"] = "-XX:TieredStopAtLevel=1"
    for test in tests:
        name = f"{test.title()}Test.java"
        box.write(f"src/test/java/shop/{name}", (PROJECTS / framework / name).read_text())


def maven_project(box, framework, *tests):
    """`framework` is junit4, junit5 or testng."""
    _java_project(box, framework, tests)
    return [
        "mvn",
        "--offline",
        "--batch-mode",
        f"-Dmaven.repo.local={DEBIAN_REPOSITORY}",
        f"-P{framework}",
        "test",
    ]


def gradle_project(box, framework, *tests):
    _java_project(box, framework, tests)
    box.write("gradle.properties", f"framework={framework}\n")
    box.env["JAVA_HOME"] = str(Path(shutil.which("javac")).resolve().parents[1])
    # Shared by the boxes of one pytest process, since Gradle is slow to fill it.
    box.env["GRADLE_USER_HOME"] = str(home := box.root.parent / "gradle-home")
    if not home.exists():  # filling it is no part of any test
        warm_up = [GRADLE, "--offline", "--no-daemon", f"--project-cache-dir={home}/project", "help"]
        subprocess.run(warm_up, cwd=box.work, env=box.env, capture_output=True, timeout=300)
    return [str(GRADLE), "--offline", "--console=plain", "test"]


def pytest_project(box, *tests):
    for name in (".gitignore", "shop.py", *(f"test_{test}.py" for test in tests)):
        shutil.copy(PROJECTS / "pytest" / name, box.work)
    return [sys.executable, "-m", "pytest", "--junitxml=out.xml"]


def node_project(box, *tests):
    for name in (".gitignore", *(f"{test}.test.js" for test in tests)):
        shutil.copy(PROJECTS / "node" / name, box.work)
    to_stdout = ["--test-reporter=tap", "--test-reporter-destination=stdout"]
    return ["node", "--test", *to_stdout, "--test-reporter=junit", "--test-reporter-destination=out.xml"]
