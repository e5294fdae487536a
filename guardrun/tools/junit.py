"""What Maven and Gradle have in common: how JUnit's tests are named."""

import re
from collections.abc import Iterable
from pathlib import Path

from guardrun.tools.tool import Chosen
from guardrun.words import regex

JAR = "agent.jar"  # among the probes, if guardrun was installed with a JDK at hand
_JVM_METHOD = regex(r"(?P<plain>[\w$]+)(\[.*\])?|(?P<called>[^()\[\]]+)\(.*")  # pays[2], or pays(int)[2]
_NOT_METHODS = ("initializationError", "classMethod", "executionError")  # failures of a whole class


def agent_option(folder: Path) -> str:
    """For the JVM of a build tool. Empty if there is no agent."""
    return f"-javaagent:{folder / JAR}={folder}" if (folder / JAR).exists() else ""


def jvm_method(test: Chosen) -> str | None:
    """None where the report has only a display name, such as "[1] true": then the whole class must run."""
    found = _JVM_METHOD.fullmatch(test.method)
    if found is None:
        return None
    name = found["plain"] or found["called"]
    return None if name in _NOT_METHODS else name


def as_it_would_pass(test: Chosen) -> Chosen:
    """The failure of a whole class has a name that no test has, so its class stands for it."""
    is_of_the_class = test.classname and test.method in ("", test.classname, *_NOT_METHODS)
    return test._replace(name=test.classname) if is_of_the_class else test


def report_of(test: Chosen, reports: Iterable[Path]) -> Path | None:
    """Maven and Gradle name a report after its class, in a folder that says what ran it."""
    outer = test.classname.partition("$")[0]
    return next((path for path in reports if re.match(rf"TEST-{re.escape(outer)}[.$#-]", path.name)), None)
