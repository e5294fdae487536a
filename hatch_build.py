"""Compiles the JVM agent of jvm_mode clamp, and the JVM probes. Without its compiler, each is left out."""

import os
import re
import shlex
import subprocess
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zipfile import ZipFile

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from packaging.tags import platform_tags

AGENT_SOURCE = "guardrun/native/clamp.c"
AGENT = "guardrun/native/clamp.so"
PROBES = "guardrun/tools/probes"
# Each jar, with its files beside the classes. A class that needs a test framework is among the listeners.
JARS = {
    "agent.jar": {"META-INF/MANIFEST.MF": "Premain-Class: guardrun.Agent\nBoot-Class-Path: agent.jar\n"},
    "listeners.jar": {
        "META-INF/services/org.junit.platform.launcher.TestExecutionListener": "guardrun.PlatformListener",
        "META-INF/services/org.junit.platform.launcher.PostDiscoveryFilter": "guardrun.PlatformFilter",
        "META-INF/services/org.testng.ITestNGListener": "guardrun.TestNgListener",
    },
}


class CompilingHook(BuildHookInterface):
    """Puts those files into a wheel, or beside their sources for an editable install."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._workspace = TemporaryDirectory()
        is_editable = version == "editable"

        def build(name: str, make: Callable[[Path], None], loss: str) -> bool:
            made = Path(self.root, name) if is_editable else Path(self._workspace.name, Path(name).name)
            try:
                make(made)
            except (OSError, subprocess.CalledProcessError) as error:
                self.app.display_warning(f"{loss}: {error}")
                return False
            if not is_editable:
                build_data["force_include"][str(made)] = name
            return True

        for jar in JARS:
            build(f"{PROBES}/{jar}", self._make_jar, "the tests of Maven and Gradle will not be followed")
        if build(AGENT, self._compile_agent, "jvm_mode clamp will not be available") and not is_editable:
            # The library suits any Python, but only a machine like this one.
            platform = next(tag for tag in platform_tags() if not tag.startswith(("manylinux", "musllinux")))
            build_data.update(tag=f"py3-none-{platform}", pure_python=False)

    def _compile_agent(self, library: Path) -> None:
        compiler = shlex.split(os.environ.get("CC") or "cc")
        subprocess.run(
            [*compiler, "-shared", "-fPIC", "-O2", "-o", library, AGENT_SOURCE], cwd=self.root, check=True
        )

    def _make_jar(self, jar: Path) -> None:
        if not (classes := Path(self._workspace.name, "guardrun")).exists():
            self._compile_probes(classes.parent)
        with ZipFile(jar, "w") as archive:
            for name, text in JARS[jar.name].items():
                archive.writestr(name, text)
            for file in sorted(classes.glob("*.class")):
                if file.name.startswith(("Platform", "TestNg")) == (jar.name == "listeners.jar"):
                    archive.write(file, f"guardrun/{file.name}")

    def _compile_probes(self, folder: Path) -> None:
        sources = Path(self.root, PROBES, "jvm")
        files, api = sorted(sources.glob("*.java")), (sources / "api.txt").read_text()
        for package, declaration, name in re.findall(r"(?m)^([\w.]+): (\w+ (\w+).*)", api):
            files.append(folder / f"{name}.java")
            files[-1].write_text(f"package {package}; public {declaration}")
        options = "-source", "8", "-target", "8", "-Xlint:-options"
        subprocess.run([os.environ.get("JAVAC") or "javac", *options, "-d", folder, *files], check=True)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._workspace.cleanup()
