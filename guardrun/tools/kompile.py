"""kompile, a Kotlin build tool that projects start through their scripts/test.bash."""

import re
import time
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from guardrun.tools.commands import has_option
from guardrun.tools.tool import REPORT_FILE, Setup, Tool, Watcher, text_of

if TYPE_CHECKING:
    from guardrun.host.identity import Process

RECENT_SECONDS = 60
_TEST_RUNNER = "kompile.TestRunner"
_BUILD_RULE = "kompile.executionenvironment.BuildscriptRunner"


class Kompile(Tool):
    title = "kompile"
    hears = "kompile"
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
            settings={"fail_on_flaky": True},  # it tries a failed test again by itself
            can_leave_tests_out=False,
            heap_files=tuple(sorted(checkout.glob("scripts/*.bash"))),
        )

    def report_arguments(self, given: Sequence[str], checkout: Path) -> list[str]:
        if has_option(given, "--log") or not self.is_used_in(checkout):
            return []
        # Its script tests everything only if it gets no argument.
        return ["--log", REPORT_FILE] if given else ["--test", ".", "--log", REPORT_FILE]

    def only_waits(self, arguments: Sequence[str]) -> bool:
        return "--remote" in arguments

    def watcher(self, environment: Mapping[str, str]) -> Watcher:
        return Attempts({"/tmp", environment.get("TMPDIR") or "/tmp"})


class Attempts:
    """Each attempt at a test is a JVM of its own. One that fails leaves a file; one that passes, nothing."""

    def __init__(self, temp_folders: Collection[str]) -> None:
        self._temp_folders = temp_folders
        self._known: set[tuple[int, int, str]] = set()
        self._running: dict[tuple[int, int, str], tuple[str, str]] = {}  # the test, and the attempt's token
        self._left: dict[tuple[int, int, str], tuple[str, str]] = {}  # since the last look
        self._numbers: Counter[str] = Counter()

    def events(self, processes: "Sequence[Process]") -> Iterator[dict[str, object]]:
        from guardrun.host.identity import arguments, find

        jvms = {(one.pid, one.start_ticks, one.name): one for one in processes if one.name == "java"}
        alive = set(jvms)
        # The file may be written only after the JVM has gone, so it is looked for twice.
        earlier = self._left
        self._left = {key: self._running.pop(key) for key in self._running.keys() - alive}
        for key, (test, token) in (earlier | self._left).items():
            if failure := self._failure(token):
                self._left.pop(key, None)
                attempt = self._numbers[test]
                yield {"event": "ended", "test": test, "status": "failed", "attempt": attempt, **failure}
            elif key in self._left:
                yield {"event": "left", "test": test}
        for key in alive - self._known:
            words = arguments(key[0])
            if not find(jvms[key].identity):  # then those may be the words of its PID's next owner
                continue
            if _BUILD_RULE in words or _TEST_RUNNER in words:
                yield {"event": "runner", "test": "kompile", "selects": False, "idle": True}
            if words[-6:-4] == [_TEST_RUNNER, "executeTest"]:
                package = words[-4].rpartition(".")[0]
                test = f"{package}.{words[-3]}".lstrip(".")
                self._running[key] = test, words[-1]
                self._numbers[test] += 1
                yield {"event": "started", "test": test, "group": package, "attempt": self._numbers[test]}
        self._known = alive

    def _failure(self, token: str) -> dict[str, str] | None:
        for folder in self._temp_folders:
            for path in Path(folder).glob("test-scratch*/test_output.txt"):
                with suppress(OSError):  # another account's
                    text = text_of(path) if time.time() - path.stat().st_mtime < RECENT_SECONDS else ""
                    if token in text and re.match(r"Test completed with exit code: [^0]", text):
                        trace = text.partition("=== Child stderr (tail) ===")[2].strip()[-20_000:]
                        thrown = re.search(r"[\w.$]+(Error|Exception)\b.*", trace)
                        return {"message": thrown[0] if thrown else trace, "trace": trace}
        return None


TOOL = Kompile()
