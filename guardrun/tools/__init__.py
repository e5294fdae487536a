"""The build tools that guardrun knows, a module each. Nothing outside this package names one.

The hook reads `PROGRAMS` before every shell call of an agent, so this imports no tool until it is asked for.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from pathlib import Path

    from guardrun.tools.tool import Tool

# Each tool's module, with the programs that start it. The first of those stands for the others.
PROGRAMS = {
    "kompile": ("test.bash",),
    "maven": ("mvn", "mvnw", "mvnd"),
    "gradle": ("gradle", "gradlew"),
    "pytest": ("pytest", "py.test"),
    "node": ("node", "npm", "npx", "pnpm", "yarn", "jest", "vitest"),
    "cargo": ("cargo",),
    "go": ("go",),
    "sbt": ("sbt",),
}
OWN_SCRIPT = "scripts/test.bash"
USUAL_SUITES = (OWN_SCRIPT, "mvn", "gradle")  # what `guarded_commands` is, unless it is set


def all_tools() -> "list[Tool]":
    return [*map(_loaded, PROGRAMS)]


def tool_called(program: str) -> "Tool | None":
    name = os.path.basename(program)
    return next((_loaded(module) for module, programs in PROGRAMS.items() if name in programs), None)


def usual_name(program: str) -> str:
    """Without its folder, and the same for the launchers of one tool."""
    name = os.path.basename(program)
    return next((programs[0] for programs in PROGRAMS.values() if name in programs), name)


def builder_of(folder: "Path") -> "Tool | None":
    """The tool whose build folder or cache this is."""
    name = folder.name
    return next(
        (one for one in all_tools() if name in one.build_folders and one.is_build_folder(folder)), None
    )


def starts_a_jvm(program: str) -> bool:
    return usual_name(program) in ("java", "mvn", "gradle", "sbt")


def _loaded(module: str) -> "Tool":
    __import__(f"{__name__}.{module}")
    tool: Tool = sys.modules[f"{__name__}.{module}"].TOOL
    return tool
