"""`go test`."""

import re
from collections.abc import Sequence
from pathlib import Path

from guardrun.config.home import xdg_home
from guardrun.tools.commands import has_option
from guardrun.tools.tool import Probing, Setup, Tool, text_of


class Go(Tool):
    title = "Go"
    hears = "go test"
    build_files = ("go.mod", "go.work")
    option_variables = ("GOFLAGS",)
    kept_files = ("go.sum", "go.work.sum")
    cached_output = r"\bok .*\(cached\)(?!.*no tests to run)"
    usage_error = r"^(flag provided but not defined: .+)\n(?:usage: go test|Usage of \S+\.test:)"

    def setup_in(self, checkout: Path) -> Setup | None:
        if not self.is_used_in(checkout):
            return None
        return Setup(
            ("go", "test", "./..."), guarded_command="go", caches=(), shared_folder="~/.cache/go-build"
        )

    def starts_tests(self, program: str, arguments: Sequence[str]) -> bool:
        subcommand = arguments[2:3] if arguments[:1] == ["-C"] else arguments[:1]
        return [*subcommand] == ["test"] and not has_option(arguments, "-c", "-list")

    def probe_variables(self, probing: Probing) -> dict[str, str]:
        environment = probing.environment
        file = environment.get("GOENV") or xdg_home("XDG_CONFIG_HOME", ".config", environment) / "go/env"
        # The variable hides what `go env -w` has saved.
        saved = [] if environment.get("GOFLAGS") else re.findall(r"(?m)^GOFLAGS=(.+)", text_of(Path(file)))
        own = " ".join([environment.get("GOFLAGS", ""), *saved])
        if "-toolexec" in own or not probing.can_execute:
            return {}
        anew = ["-count=1"] if probing.must_run_anew and "-count" not in own else []
        return {"GOFLAGS": " ".join([*saved, f"-toolexec={probing.folder / 'go.sh'}", *anew])}


TOOL = Go()
