"""`cargo test` and nextest."""

import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from guardrun.config.home import home_or_stand_in
from guardrun.tools.commands import operands, without_option
from guardrun.tools.tool import OWN_OUTPUT, Probing, Setup, Tool, Wanted, text_of

_OUTPUT_FOLDERS = {
    "target-dir": ("CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR"),
    "build-dir": ("CARGO_BUILD_BUILD_DIR",),
}


class Cargo(Tool):
    title = "cargo"
    hears = "cargo test, nextest"
    build_files = ("Cargo.toml",)
    build_folders = ("target",)
    kept_files = ("Cargo.lock", "*proptest-regressions*")
    usage_error = r"^error: (unexpected argument .+(?=(?:\n.*){1,6}Usage: cargo)|Unrecognized option: '.+)"

    def setup_in(self, checkout: Path) -> Setup | None:
        if not self.is_used_in(checkout):
            return None
        return Setup(("cargo", "test"), guarded_command="cargo", caches=("target",), shared_folder="~/.cargo")

    def starts_tests(self, program: str, arguments: Sequence[str]) -> bool:
        words = [word for word in operands(arguments, ("-C", "-Z", "--config", "--color")) if word[:1] != "+"]
        is_test = words[:1] in (["test"], ["t"]) or words[:2] in (["nextest", "run"], ["nextest", "r"])
        return is_test and not {"--no-run", "--list"}.intersection(arguments)

    def probe_variables(self, probing: Probing) -> dict[str, str]:
        """cargo starts each test program through its `runner`, and the doctests through RUSTDOC."""
        environment, config = probing.environment, _configuration(probing.environment, probing.cwd)
        if not probing.can_execute:
            return {}
        variables = {}
        for target in (f"{os.uname().machine}-unknown-linux-{libc}" for libc in ("gnu", "musl")):
            name = f"CARGO_TARGET_{target.upper().replace('-', '_')}_RUNNER"
            variables[name] = f"{probing.folder}/start libtest {target}"
        if "CARGO_BUILD_RUSTDOC" not in environment and not re.search(r"\brustdoc\s*=", config):
            variables["RUSTDOC"] = str(probing.folder / "rustdoc")
        return {name: value for name, value in variables.items() if name not in environment}

    def narrowed(self, arguments: Sequence[str], wanted: Wanted) -> list[str] | None:
        """Only for nextest, which starts each test by itself, so that its probe can leave none out."""
        if "nextest" not in arguments:
            return None
        kept = without_option(without_option(arguments, "-E"), "--filterset")
        end = kept.index("--") if "--" in kept else len(kept)
        tests = " | ".join(dict.fromkeys(f"test(={test.method})" for test in wanted.tests))
        return [*kept[:end], "-E", tests, *kept[end:]]

    def own_output(self, environment: Mapping[str, str], cwd: Path, workspace: Path | None) -> dict[str, str]:
        """Two copies of a crate that share a folder get one program, by the times of their files."""
        config, variables = _configuration(environment, cwd), {}
        for setting, names in _OUTPUT_FOLDERS.items():
            configured = re.findall(rf"""\b{setting}\s*=\s*["']([^"']+)""", config)
            shared = next(filter(None, (*map(environment.get, names), *configured)), "")
            if setting == "target-dir" and not shared and (cwd / "target").is_symlink():
                shared = str(cwd / "target")
            if not shared.startswith(("/", "..", "{")) or "{workspace-" in shared:
                continue
            apart = Path(shared, f"guardrun-{hashlib.sha256(bytes(cwd)).hexdigest()[:8]}")
            variables[names[0]] = str(workspace / OWN_OUTPUT / setting if workspace else apart)
        return variables


def _configuration(environment: Mapping[str, str], cwd: Path) -> str:
    """The text of each file that cargo would read here."""
    home = environment.get("CARGO_HOME") or f"{home_or_stand_in(environment)}/.cargo"
    folders = [*(folder / ".cargo" for folder in (cwd, *cwd.parents)), Path(home)]
    return "\n".join(text_of(folder / name) for folder in folders for name in ("config.toml", "config"))


TOOL = Cargo()
