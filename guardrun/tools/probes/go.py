"""Hears and selects the tests of one Go package.

Only a verbose test program names its tests. So it is made verbose, and its output is put back as it was.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress

from .programs import Program, folders_up_from, parent_of, text_of, write
from .telling import Teller

LONGEST_PATTERN = 120_000  # the kernel's limit for one argument is 128 KiB
_OTHER_WORK = {"-test.list", "-test.bench", "-test.fuzz"}
_MARK = b"\x16"
_STEP = re.compile(r"=== (RUN|PAUSE|CONT|NAME|ATTR|ARTIFACTS) *(\S*)")
_END = re.compile(r"\s*--- (PASS|FAIL|SKIP): (\S+) \((\d+\.\d+)s\)")
_END_INSIDE = re.compile(_END.pattern.encode() + b"$")
_LOG = re.compile(rb"    [^\s:]+\.go:\d+: ")
# A case that is known only by its place
_NUMBERED = re.compile(r"/([^/]*#\d+|(?i:case|test)?[_#-]?\d+)(/.*)?$")
_STATUSES = {"PASS": "passed", "FAIL": "failed", "SKIP": "skipped"}


def command_for(given: Sequence[str], environment: dict[str, str]) -> Sequence[str]:
    """The program gets its place back, since its tests may start it again."""
    os.rename(f"{given[0]}.real", given[0])
    return given


def is_a_test(program: Program) -> bool:
    return True


def hear(program: Program, teller: Teller) -> int | None:
    given = dict(word.partition("=")[::2] for word in program.arguments if word.startswith("-test."))
    only_builds = given.get("-test.run") == "^$"
    if only_builds or given.keys() & _OTHER_WORK:
        teller.tell("runner", "go", idle=True)
        return None
    if not program.holds(b"test2json"):
        teller.tell("runner", "go", why="Go is older than 1.20")
        return None
    teller.tell("runner", "go", more=True, stops=given.get("-test.failfast") == "true")
    package = _import_path(os.getcwd())
    verbosity = given.get("-test.v", "false")
    output = VerboseOutput(
        teller, package, is_marked=verbosity in ("false", "test2json"), is_quiet=verbosity == "false"
    )
    # Before the others, since Go stops reading flags at the first word that is none.
    last = max(
        (place for place, word in enumerate(program.arguments) if word.startswith("-test.")), default=-1
    )
    added = (["-test.v=test2json"] if output.is_quiet else []) + _selecting(teller, package, given)
    arguments = [*program.arguments[: last + 1], *added, *program.arguments[last + 1 :]]
    status = program.run(arguments, output.read, streams=(1, 2), echo=not output.is_quiet)
    if not status:
        output.take_back_inner_suites()
    if not output.has_tests and "-test.testlogfile" in given:
        with suppress(OSError):  # so that Go does not cache the result of a filter that matches nothing
            os.truncate(given["-test.testlogfile"], 0)
    return status


def _attempt_at(package: str, teller: Teller) -> int:
    """gotestsum repeats a failed test in a process of its own, for which a mark stays beside the events."""
    with suppress(OSError):
        if "--rerun-fails" in text_of(f"/proc/{parent_of(os.getppid())}/cmdline"):
            mark = f"{teller.variables['GUARDRUN_EVENTS']}.go/{package}/.ran"
            was_there = os.path.exists(mark)
            os.makedirs(mark, exist_ok=True)
            return 1 + was_there
    return 1


def _import_path(folder: str) -> str:
    for top in folders_up_from(folder):
        with suppress(OSError):
            if module := re.search(r'(?m)^module\s+"?([^\s"]+)', text_of(f"{top}/go.mod")):
                return os.path.normpath(f"{module[1]}/{os.path.relpath(folder, top)}")
    return os.path.basename(folder)


def _selecting(teller: Teller, package: str, given: dict[str, str]) -> list[str]:
    def own(tests: Iterable[str]) -> list[str]:
        return [test.removeprefix(f"{package} ") for test in tests if test.startswith(f"{package} ")]

    arguments, own_skip = [], given.get("-test.skip")
    if teller.only is not None:
        tests = [*dict.fromkeys(_NUMBERED.sub("", test) for test in own(teller.only))]
        parents = {test.rpartition("/")[0] for test in tests}
        wholes = {
            *own(teller.units),
            *(_NUMBERED.sub("", test) for test in own(teller.only) if _NUMBERED.search(test)),
        }
        leaves = _outermost(test for test in tests if test in wholes or test not in parents)
        wanted = _within(given.get("-test.run", ""), leaves)
        if len(wanted) > LONGEST_PATTERN:
            wanted = _within(given.get("-test.run", ""), {test.partition("/")[0] for test in tests})
        if len(wanted) <= LONGEST_PATTERN:
            arguments.append(f"-test.run={wanted or '^$'}")
    if skipped := _outermost(own(teller.skip)):
        while len(unwanted := "|".join(_alternatives(skipped))) > LONGEST_PATTERN:
            del skipped[len(skipped) * 9 // 10 :]  # those just run again
        arguments.append(f"-test.skip={'|'.join(filter(None, (unwanted, own_skip)))}")
    return arguments


def _outermost(tests: Iterable[str]) -> list[str]:
    """Go goes by the first alternative that fits. One for a subtest would have it enter a skipped test."""
    names = set(tests)
    return sorted(test for test in names if not _lies_in(test, names))


def _alternatives(tests: Iterable[str], demands: Sequence[str] = ()) -> Iterator[str]:
    """Siblings share one, since Go compiles each of them again for every test that it comes to."""
    siblings: dict[tuple[str, ...], list[str]] = {}
    for test in tests:
        *parents, name = map(re.escape, test.split("/"))
        siblings.setdefault(tuple(parents), []).append(name)
    for path, names in siblings.items():
        levels = [f"^({one})$" for one in (*path, "|".join(names))]
        yield "/".join([*levels, *demands[len(levels) :]])


def _lies_in(test: str, wholes: Collection[str]) -> bool:
    return any(test[: slash.start()] in wholes for slash in re.finditer("/", test))


def _within(own_pattern: str, tests: Collection[str]) -> str:
    """A pattern for these tests that keeps what the user's own demands of their subtests."""
    levels: list[list[str]] = [[""]]  # of each of its alternatives
    depth = 0
    for piece in re.findall(r"\\.|\[(?:\\.|[^\]])*\]|.", own_pattern):
        depth += (piece == "(") - (piece == ")")
        if piece == "|" and not depth:
            levels.append([""])
        elif piece == "/" and not depth:
            levels[-1].append("")
        else:
            levels[-1][-1] += piece
    alternatives: list[str] = []
    for demands in levels:
        meant = (test for test in tests if len(levels) == 1 or _may_match(demands[0], test.partition("/")[0]))
        alternatives += _alternatives(meant, demands)
    return "|".join(alternatives)


def _may_match(pattern: str, name: str) -> bool:
    with suppress(re.error):  # Go's patterns are nearly Python's
        return re.search(pattern, name) is not None
    return True


class VerboseOutput:
    """Reads a verbose program's lines. If `is_quiet`, it prints what a quiet one would have."""

    def __init__(self, teller: Teller, package: str, *, is_marked: bool, is_quiet: bool) -> None:
        self._teller, self._package, self._is_marked, self.is_quiet = teller, package, is_marked, is_quiet
        self._logs: dict[str, list[bytes]] = {}  # of each test that has begun, and has not ended
        self.attempt = _attempt_at(package, teller)
        self._speaker: str | None = None
        self._failed: list[str] = []
        self._is_in_a_log = self._has_passed = self.has_tests = False

    def _tell(self, event: str, test: str, **more: object) -> None:
        name = f"{self._package}.{test}"
        top = f"{self._package} {test.partition('/')[0]}"
        more["attempt"] = self.attempt
        self._teller.tell(
            event, f"{self._package} {test}", name=name, group=self._package, fixture=top, **more
        )

    def read(self, line: bytes) -> None:
        before, mark, framing = line.partition(_MARK)
        if not self._is_marked:
            # What a test has printed without a newline comes before the line that ends it.
            ending = _END_INSIDE.search(line)
            is_own = ending and ending[2].decode(errors="replace") in self._logs
            if not self._frame(line[ending.start() :] if ending and is_own else line):
                self._print(line)
            return
        if before:
            self._print(before)
        if mark and not self._frame(framing):
            self._is_in_a_log = False
            self._print(framing)

    def _frame(self, line: bytes) -> bool:
        text = line.decode(errors="replace")
        if step := _STEP.match(text):
            self._step(step[1], step[2])
        elif end := _END.match(text):
            self._end(end[2], _STATUSES[end[1]], float(end[3]), line)
        self._is_in_a_log = self._is_in_a_log and not (step or end)
        if step or end or text in ("PASS\n", "FAIL\n"):
            self._has_passed = text == "PASS\n"
        return bool(step or end)

    def _step(self, step: str, test: str) -> None:
        self._speaker = test
        if step == "RUN":
            self._logs[test], self.has_tests = [], True
        if step in ("RUN", "CONT"):
            self._tell("started", test)
        elif step == "PAUSE":  # it waits for its turn among the parallel tests
            self._tell("left", test)

    def _end(self, test: str, status: str, seconds: float, line: bytes) -> None:
        log, self._speaker = self._logs.pop(test, []), None
        if status != "failed":
            self._tell("ended", test, status=status, seconds=seconds)
            return
        self._failed.append(test)
        trace = b"".join(log).decode(errors="replace")
        self._tell("ended", test, status=status, seconds=seconds, message=trace.strip(), trace=trace)
        block = [line.lstrip(), *log]
        parent = max((name for name in self._logs if test.startswith(f"{name}/")), key=len, default=None)
        if parent:
            self._logs[parent] += [b"    " + one for one in block]
        elif self.is_quiet:
            write(b"".join(block))

    def take_back_inner_suites(self) -> None:
        """If the program's last word is PASS, what failed or never ended was printed by one of its tests."""
        for test in (*self._failed, *self._logs) if self._has_passed else ():
            self._tell("left", test)

    def _print(self, line: bytes) -> None:
        """What a test logs is shown only if it fails. What it prints is shown at once."""
        bare = line.translate(None, b"\x0e\x0f")  # newer versions mark each error
        self._is_in_a_log = bool(_LOG.match(bare)) or (self._is_in_a_log and bare.startswith(b" " * 8))
        if self._is_in_a_log and self._speaker in self._logs:
            self._logs[self._speaker].append(bare)
        elif self.is_quiet:
            write(line)
