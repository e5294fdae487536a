"""Maven, with Surefire and Failsafe."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from guardrun.tools.commands import operands
from guardrun.tools.junit import JAR, jvm_method, report_of
from guardrun.tools.tool import Failed, Probing, Setup, Tool, beside, text_of

_TEST_GOALS = ("test", "integration-test", "verify", "package", "install", "deploy")
_VALUED = ("-pl", "--projects", "-P", "--activate-profiles", "-f", "--file", "-rf", "--resume-from")


class Maven(Tool):
    title = "Maven"
    hears = "Maven"
    build_files = ("pom.xml",)
    report_folders = ("target/surefire-reports/*.xml", "target/failsafe-reports/*.xml")
    option_variables = ("MAVEN_OPTS",)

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
        jar, option = probing.folder / JAR, "maven.test.additionalClasspath"
        files = (text_of(probing.cwd / name) for name in ("pom.xml", ".mvn/jvm.config"))
        if not jar.exists() or any(
            option in text for text in (probing.environment.get("MAVEN_OPTS", ""), *files)
        ):
            return {}  # it would displace the project's own
        # A module may have none of the selected tests.
        lenient = " -DfailIfNoTests=false -Dsurefire.failIfNoSpecifiedTests=false" if probing.selects else ""
        return {"MAVEN_OPTS": f"-D{option}={jar}{lenient}"}

    def against_daemons(self, scratch: Path) -> dict[str, str]:
        return {"MAVEN_OPTS": "-Dkotlin.compiler.daemon=false", "MVND_DAEMON_STORAGE": str(scratch / "mvnd")}

    def narrowed(self, arguments: Sequence[str], failed: Failed) -> list[str]:
        unit, integration = [], []
        for test in failed.tests:
            pattern = test.classname or test.name
            if method := jvm_method(test):
                pattern += f"#{method}*" if test.method.startswith(f"{method}[") else f"#{method}"
            report = report_of(test, failed.reports)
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
