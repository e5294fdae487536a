"""Maven, with Surefire and Failsafe."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from guardrun.tools.commands import operands, with_values_apart
from guardrun.tools.junit import agent_option, jvm_method, report_of
from guardrun.tools.tool import Probing, Setup, Tool, Wanted, beside

_TEST_GOALS = ("test", "integration-test", "verify", "package", "install", "deploy")
_VALUED = ("-pl", "--projects", "-P", "--activate-profiles", "-f", "--file", "-rf", "--resume-from")


class Module(NamedTuple):
    folder: str
    artifact: str
    dependencies: list[str]

    def is_among(self, names: Sequence[str]) -> bool:
        return any(
            os.path.normpath(name) == self.folder or name.endswith(f":{self.artifact}") for name in names
        )


def _modules_below(folder: Path, top: Path) -> Iterator[Module]:
    from xml.etree.ElementTree import ParseError, parse

    try:
        pom = parse(folder / "pom.xml").getroot()
    except (OSError, ParseError):
        return
    needed = [one.text or "" for one in pom.iterfind("{*}dependencies/{*}dependency/{*}artifactId")]
    yield Module(os.path.relpath(folder, top), pom.findtext("{*}artifactId", ""), needed)
    for module in pom.iterfind(".//{*}modules/{*}module"):
        if folder in (inner := Path(os.path.normpath(folder / (module.text or "").strip()))).parents:
            yield from _modules_below(inner, top)


class Maven(Tool):
    title = "Maven"
    hears = "Maven"
    build_files = ("pom.xml",)
    report_folders = ("target/surefire-reports/*.xml", "target/failsafe-reports/*.xml")
    option_variables = ("MAVEN_OPTS",)
    kept_files = ("dependency-reduced-pom.xml", ".flattened-pom.xml")
    build_folders = ("target",)
    ignored_inputs = ("maven-wrapper.jar",)
    usage_error = (
        r"^(?:Unable to parse command line options: |\[ERROR\] (?=Unknown lifecycle phase))([^.\n]+)"
    )

    def setup_in(self, checkout: Path) -> Setup | None:
        if not self.is_used_in(checkout):
            return None
        poms = self.module_files(checkout)
        return Setup(
            suite=("./mvnw" if (checkout / "mvnw").is_file() else "mvn", "test"),
            guarded_command="mvn",
            caches=beside(poms, "target", checkout),
            shared_folder="~/.m2",
            heap_files=(checkout / ".mvn/jvm.config", checkout / ".mvn/maven.config", *poms),
        )

    def starts_tests(self, program: str, arguments: Sequence[str]) -> bool:
        if any(re.fullmatch(r"-D(skipTests|maven\.test\.skip)(=true)?", argument) for argument in arguments):
            return False
        return any(
            goal in _TEST_GOALS or re.search(r"(surefire|failsafe).*:(integration-)?test(@|$)", goal)
            for goal in operands(arguments, _VALUED)
        )

    def probe_variables(self, probing: Probing) -> dict[str, str]:
        if not (agent := agent_option(probing.folder)):
            return {}
        # A module may have none of the selected tests.
        lenient = " -DfailIfNoTests=false -Dsurefire.failIfNoSpecifiedTests=false" if probing.selects else ""
        return {"MAVEN_OPTS": agent + lenient}

    def instead_of_publishing(self, arguments: Sequence[str]) -> str | None:
        goals = [
            goal for goal in operands(arguments, _VALUED) if goal.rpartition(":")[2] in ("install", "deploy")
        ]
        return f"Run verify in place of {goals[0]}" if goals else None

    def takes_other_code(self, arguments: Sequence[str], cwd: Path) -> tuple[str, str] | None:
        words = with_values_apart(arguments)
        lists = [names for option, names in pairwise(words) if option in ("-pl", "--projects")]
        chosen = [name for names in lists for name in names.split(",")]
        if not chosen or {"-am", "--also-make"}.intersection(arguments):
            return None
        modules = [*_modules_below(cwd, cwd)]
        left_out = [name[1:] for name in chosen if name[:1] in ("!", "-")]
        wanted = [name.lstrip("+?") for name in chosen if name[:1] not in ("!", "-")]
        built = [
            one for one in modules if (not wanted or one.is_among(wanted)) and not one.is_among(left_out)
        ]
        needed = {name for module in built for name in module.dependencies} - {one.artifact for one in built}
        if taken := sorted(needed.intersection(one.artifact for one in modules)):
            cause = f"with -pl, Maven takes {taken[0]} from its local repository, and not from this tree"
            return cause, "Add -am"
        return None

    def against_daemons(self, scratch: Path) -> dict[str, str]:
        return {"MAVEN_OPTS": "-Dkotlin.compiler.daemon=false", "MVND_DAEMON_STORAGE": str(scratch / "mvnd")}

    def narrowed(self, arguments: Sequence[str], wanted: Wanted) -> list[str]:
        unit, integration = [], []
        for test in wanted.tests:
            pattern = test.classname or test.name
            if method := jvm_method(test):
                pattern += f"#{method}*" if test.method.startswith(f"{method}[") else f"#{method}"
            report = report_of(test, wanted.reports)
            if report and "failsafe-reports" in report.parts:
                integration.append(pattern)
            else:
                unit.append(pattern)

        def choosing(option: str, plugin: str, patterns: Collection[str]) -> list[str]:
            # Other modules have none of these tests, and that must not fail them.
            chosen = ",".join(dict.fromkeys(patterns)) or "None"
            return [f"-D{option}={chosen}", f"-D{plugin}.failIfNoSpecifiedTests=false"]

        earlier = re.compile(r"-D((it\.)?test|\w+\.failIfNoSpecifiedTests)=")
        words = [word for word in arguments if not earlier.match(word)] + choosing("test", "surefire", unit)
        if integration or {"integration-test", "verify", "install"}.intersection(arguments):
            words += [*choosing("it.test", "failsafe", integration), "-Dit.failIfNoSpecifiedTests=false"]
        return words


TOOL = Maven()
