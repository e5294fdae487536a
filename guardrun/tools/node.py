"""node's own test runner, jest and vitest, and the package managers that start them."""

import re
from collections.abc import Sequence
from pathlib import Path

from guardrun.tools.tool import NODE_FOLDER, Probing, Setup, Tool, text_of

_LOCK_FILES = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn"}
_TEST_SCRIPT = r'"test"\s*:\s*"(?!echo )((?:[^"\\]|\\.)*)"'


class Node(Tool):
    title = "node"
    hears = "node --test, jest, vitest"
    build_files = ("package.json",)
    option_variables = ("NODE_OPTIONS",)
    kept_files = (
        "package-lock.json",
        "yarn.lock",
        "pnpm-lock.yaml",
        "*.snap",
        "*.tsbuildinfo",
        "next-env.d.ts",
    )
    ignored_inputs = ("node_modules", ".npmrc")
    usage_error = r"^(?:\S*node: (?=bad option)|CACError: |\s*(?=Unrecognized option \"))(.+)"

    def setup_in(self, checkout: Path) -> Setup | None:
        if not (script := re.search(_TEST_SCRIPT, text_of(checkout / "package.json"))):
            return None
        manager = next((name for file, name in _LOCK_FILES.items() if (checkout / file).exists()), "npm")
        is_heard = not {"jest", "vitest", "--test"}.isdisjoint(script[1].split())
        return Setup((manager, "test"), guarded_command="node", caches=(), gives_results=is_heard)

    def starts_tests(self, program: str, arguments: Sequence[str]) -> bool:
        words = [word for word in arguments if not word.startswith("-")]
        if program == "node":
            return "--test" in arguments
        if program in ("jest", "vitest"):
            return "--listTests" not in arguments and words[:1] not in (["list"], ["init"])
        script = words[1:2] if words[:1] in (["run"], ["run-script"], ["exec"]) else words[:1]
        return any(re.fullmatch(r"t|test(:.*)?|jest|vitest", word) for word in script)

    def probe_variables(self, probing: Probing) -> dict[str, str]:
        return {"NODE_OPTIONS": f"--require={probing.folder / NODE_FOLDER / 'node.cjs'}"}


TOOL = Node()
