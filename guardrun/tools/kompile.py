"""kompile, a Kotlin build tool that projects start through their scripts/test.bash."""

from collections.abc import Sequence
from pathlib import Path

from guardrun.tools.commands import has_option
from guardrun.tools.tool import REPORT_FILE, Setup, Tool, text_of


class Kompile(Tool):
    title = "kompile"
    how_to_get_a_report = "If it runs kompile, that writes a report only with --log FILE.xml."

    def is_used_in(self, folder: Path) -> bool:
        scripts = (text_of(folder / "scripts" / name) for name in ("test.bash", "build.bash"))
        return (folder / "scripts/test.bash").is_file() and any("kompile" in text.lower() for text in scripts)

    def setup_in(self, checkout: Path) -> Setup | None:
        if not self.is_used_in(checkout):
            return None
        return Setup(
            suite=("scripts/test.bash", *self.report_arguments((), checkout)),
            guarded_command="scripts/test.bash",
            caches=("~/.aibuildcaches/{cwd_slug}",),
            select=("--test", "{method}"),
            shared_folder="~/.aibuildcaches",
            heap_files=tuple(sorted(checkout.glob("scripts/*.bash"))),
        )

    def report_arguments(self, given: Sequence[str], checkout: Path) -> list[str]:
        if has_option(given, "--log") or not self.is_used_in(checkout):
            return []
        # Its script tests everything only if it gets no argument.
        return ["--log", REPORT_FILE] if given else ["--test", ".", "--log", REPORT_FILE]


TOOL = Kompile()
