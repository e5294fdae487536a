"""Compiles the JVM agent of jvm_mode clamp, and the JUnit probe. Without its compiler, each is left out."""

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
PROBE_SOURCES = "guardrun/tools/probes/junit"
PROBE = "guardrun/tools/probes/junit-probe.jar"
SERVICES = {"TestExecutionListener": "guardrun.Listener", "PostDiscoveryFilter": "guardrun.Selector"}


class CompilingHook(BuildHookInterface):
    """Puts the two files into a wheel, or beside their sources for an editable install."""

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

        build(PROBE, self._compile_probe, "JUnit's tests will not be selected by id")
        if build(AGENT, self._compile_agent, "jvm_mode clamp will not be available") and not is_editable:
            # The library suits any Python, but only a machine like this one.
            platform = next(tag for tag in platform_tags() if not tag.startswith(("manylinux", "musllinux")))
            build_data.update(tag=f"py3-none-{platform}", pure_python=False)

    def _compile_agent(self, library: Path) -> None:
        compiler = shlex.split(os.environ.get("CC") or "cc")
        subprocess.run(
            [*compiler, "-shared", "-fPIC", "-O2", "-o", library, AGENT_SOURCE], cwd=self.root, check=True
        )

    def _compile_probe(self, jar: Path) -> None:
        sources, classes = Path(self.root, PROBE_SOURCES), Path(self._workspace.name)
        files = sorted(sources.glob("*.java"))
        for package, declaration, name in re.findall(
            r"(?m)^([\w.]+): (\w+ (\w+).*)", (sources / "api.txt").read_text()
        ):
            files.append(classes / f"{name}.java")
            files[-1].write_text(f"package org.junit.platform.{package}; public {declaration}")
        options = "-source", "8", "-target", "8", "-Xlint:-options"
        subprocess.run([os.environ.get("JAVAC") or "javac", *options, "-d", classes, *files], check=True)
        with ZipFile(jar, "w") as archive:
            for file in sorted(classes.glob("guardrun/*.class")):
                archive.write(file, file.relative_to(classes))
            for service, provider in SERVICES.items():
                archive.writestr(f"META-INF/services/org.junit.platform.launcher.{service}", provider)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._workspace.cleanup()
