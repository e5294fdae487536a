"""Gradle."""

import os
import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

from guardrun.guards.jvm import property_option
from guardrun.tools.commands import operands, with_previous, without_option
from guardrun.tools.junit import agent_option, jvm_method, report_of
from guardrun.tools.tool import Chosen, Probing, Setup, Tool, Wanted, beside

# Also integrationTest and testDebugUnitTest, but not the tasks that only prepare those.
_TEST_TASK = r"test|(?!assemble|bundle|clean|compile|install|lint)\w+Tests?"
_EXCLUDING = ("-x", "--exclude-task")
_VALUED = (
    *(*_EXCLUDING, "-p", "--project-dir", "-b", "--build-file", "-g", "-I", "--tests", "--task"),
    *("--configuration", "--args", "--group", "--groups", "--dependency", "--property"),
)


class Gradle(Tool):
    title = "Gradle"
    hears = "Gradle"
    build_files = ("settings.gradle", "settings.gradle.kts", "build.gradle", "build.gradle.kts")
    report_folders = ("build/test-results/**/*.xml",)
    option_variables = ("GRADLE_OPTS",)
    kept_files = ("*gradle.lockfile", "kotlin-js-store/*")
    build_folders = ("build", ".gradle", ".kotlin")
    ignored_inputs = ("local.properties", "gradle.properties", "gradle-wrapper.jar")
    how_to_run_again = "Pass --rerun after Gradle's test task"
    usage_error = r"^(?:> )?(Unknown command-line option '.+')"

    def setup_in(self, checkout: Path) -> Setup | None:
        if not self.is_used_in(checkout):
            return None
        scripts = self.module_files(checkout)
        return Setup(
            suite=("./gradlew" if (checkout / "gradlew").is_file() else "gradle", "test"),
            guarded_command="gradle",
            caches=(".gradle", *beside(scripts, "build", checkout)),
            needs_sockets=True,
            settings={"keep_daemon": "10m"},
            heap_files=(checkout / "gradle.properties", *scripts),
        )

    def is_build_folder(self, folder: Path) -> bool:
        """A module needs no build file of its own."""
        has_its_layout = (folder / "tmp").is_dir() and (folder / "classes").is_dir()
        return super().is_build_folder(folder) or (folder.name == "build" and has_its_layout)

    def starts_tests(self, program: str, arguments: Sequence[str]) -> bool:
        if "-m" in arguments:  # a dry run
            return False
        excluded = [task for option, task in pairwise(arguments) if option in _EXCLUDING]
        for path in operands(arguments, _VALUED):
            task = path.rpartition(":")[2]
            if task in ("build", "check") and not {"test", "check"} & set(excluded):
                return True
            if re.fullmatch(_TEST_TASK, task):
                return True
        return False

    def probe_variables(self, probing: Probing) -> dict[str, str]:
        if not (agent := agent_option(probing.folder)):
            return {}
        return {"GRADLE_OPTS": agent, **({"GUARDRUN_ANEW": "1"} if probing.must_run_anew else {})}

    def instead_of_publishing(self, arguments: Sequence[str]) -> str | None:
        tasks = [task for task in operands(arguments, _VALUED) if re.search(r"(^|:)(publish\w*|pTML)$", task)]
        return f"Leave out {tasks[0]}, or run check in its place" if tasks else None

    def against_daemons(self, scratch: Path) -> dict[str, str]:
        return _daemon_options(scratch / "gradle", "-Dorg.gradle.daemon=false")

    def with_kept_daemon(self, folder: Path, seconds: float) -> dict[str, str]:
        # guardrun ends it in time. Its own limit is for the case that guardrun is gone.
        return _daemon_options(
            folder, f"-Dorg.gradle.daemon.idletimeout={min(int(seconds + 60) * 1000, 2**31 - 1)}"
        )

    def last_daemon_in(self, folder: Path) -> int | None:
        log = max(folder.glob("*/daemon-[0-9]*.out.log"), key=os.path.getmtime, default=None)
        return int(re.sub(r"\D", "", log.name)) if log else None

    def skips_tests_for(self, report: Path) -> bool:
        return "test-results" in report.parts and report.name.startswith("TEST-")

    def narrowed(self, arguments: Sequence[str], wanted: Wanted) -> list[str]:
        filters: dict[str, list[str]] = {}
        for test in wanted.tests:
            pattern = test.classname or test.name
            if method := jvm_method(test):
                pattern += f".{method}"
            filters.setdefault(_task_of(test, arguments, wanted), []).append(pattern)

        runs_tests = re.compile(r"(.*:)?(test|check|build|\w+Test)")
        kept = [
            word
            for previous, word in with_previous(without_option(arguments, "--tests"))
            if previous in _VALUED or not (runs_tests.fullmatch(word) or word in filters)
        ]
        for task, patterns in filters.items():
            kept += [task, *(word for pattern in dict.fromkeys(patterns) for word in ("--tests", pattern))]
        return kept


def _daemon_options(registry: Path, option: str) -> dict[str, str]:
    own_registry = property_option("org.gradle.daemon.registry.base", registry)
    no_kotlin_daemon = "-Dorg.gradle.project.kotlin.compiler.execution.strategy=in-process"
    return {"GRADLE_OPTS": f"{option} {own_registry} {no_kotlin_daemon}"}


def _task_of(test: Chosen, arguments: Sequence[str], wanted: Wanted) -> str:
    """With its project, since a filter fails every task in which it matches nothing."""
    report = report_of(test, wanted.reports)
    if report is None or report.parts[-4:-2] != ("build", "test-results"):
        return "test"
    *project, _, _, task, _ = report.parts
    if wanted.cwd != wanted.checkout or {"-p", "--project-dir"}.intersection(arguments):
        return task  # the folders need not start at the build's root
    return ":".join(["", *project, task])


TOOL = Gradle()
