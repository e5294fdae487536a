"""Hears and selects the tests of one Rust test program, which cargo or nextest has started."""

import os
import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from .cargo_config import cargo_call, own_runner
from .programs import Program, text_of
from .telling import Teller

NAMES_AT_ONCE = 2000  # they go on a command line
_VALUED = ("--test-threads", "--skip", "--color", "--format", "--logfile", "--shuffle-seed", "-Z")
_UNHEARD = ("--list", "--bench", "--help", "-h", "--format")
_COLOUR = re.compile(r"\x1b(\[[0-9;]*m|\(B)")
_NAME = re.compile(r"test (.+?)(?: - (?:should panic|compile|compile fail))? \.\.\. ")
_RESULT = re.compile(_NAME.pattern + r"(ok|FAILED|ignored)(?:$|, | <| \()")
_STATUSES = {"ok": "passed", "FAILED": "failed", "ignored": "skipped"}


def command_for(given: Sequence[str], environment: dict[str, str]) -> list[str]:
    target, *command = given
    runner = own_runner(target, environment)
    # Doctests come here if the project has its own RUSTDOC. That sets this only where there is no runner, and
    # without it merged doctests would share one process.
    if not runner and command[0].endswith("/rust_out"):
        environment["RUSTDOC_DOCTEST_BIN_PATH"] = command[0]
    return [*runner, *command]


def is_a_test(program: Program) -> bool:
    """`cargo run` comes here too, but only a test program has a hash in its name, whatever its folder."""
    return any(re.search(r"-[0-9a-f]{16}$", word) for word in (program.path, *program.arguments))


def hear(program: Program, teller: Teller) -> int | None:
    arguments = program.arguments
    if not re.search(r"-[0-9a-f]{16}$", program.path):
        teller.tell("runner", "cargo", why="the project has a runner of its own")
        return None
    if "NEXTEST" in program.environment:
        return _hear_one(program, teller) if "--exact" in arguments and "--list" not in arguments else None
    if is_unheard(arguments):
        return None
    if not program.holds(b"RUST_TEST_NOCAPTURE"):
        teller.tell("runner", _crate_of(program), why="this test program has a harness of its own")
        return None
    if (tests := listed(program.output_with([*arguments, "--list"]))) is None:
        return None
    options = without_filters(arguments)
    announce(teller)
    crate = _crate_of(program)
    output = LibtestOutput(
        teller, f"{program.environment.get('CARGO_PKG_NAME')}/{_root_file(program) or crate}", crate
    )
    wanted = output.plan(tests)
    status = 0
    for chosen, words in _calls(wanted, options) if teller.is_selecting else [(tests, arguments)]:
        call = [*words, *colour_options(arguments)]
        if is_quiet(arguments):
            output.expect_quiet(chosen, program.output_with([*words, "--list", "--ignored"]))
            ended = program.run(call, output.read)
            output.end(ended)
        else:
            starts = Starts(program, output, chosen)
            ended = program.run(call, output.read, tick=starts.look)
            if not output.end(ended):
                starts.all_that_could_run()
        status = status or ended
    return status


def announce(teller: Teller) -> None:
    teller.tell("runner", "cargo", more=True, stops="--no-fail-fast" not in cargo_call()[0])


def is_unheard(arguments: Sequence[str]) -> bool:
    return any(word.partition("=")[0] in _UNHEARD for word in arguments)


def is_quiet(arguments: Sequence[str]) -> bool:
    return "-q" in arguments or "--quiet" in arguments


def listed(output: str | None) -> list[str] | None:
    return None if output is None else re.findall(r"(?m)^(.+): (?:test|benchmark)$", output)


def without_filters(arguments: Sequence[str]) -> list[str]:
    return [
        word
        for before, word in zip(["", *arguments], arguments, strict=False)
        if (word.startswith("-") or before in _VALUED)
        and "--skip" not in (before, word.partition("=")[0])
        and word != "--exact"
    ]


def colour_options(arguments: Sequence[str]) -> list[str]:
    """The program's output is now a pipe."""
    is_left_open = not any(word.startswith(("--color", "--nocapture", "--no-capture")) for word in arguments)
    return ["--color=always"] if is_left_open and os.isatty(1) else []


def _calls(wanted: list[str], options: list[str]) -> Iterator[tuple[list[str], list[str]]]:
    for first in range(0, len(wanted), NAMES_AT_ONCE):
        names = wanted[first : first + NAMES_AT_ONCE]
        yield names, [*options, "--exact", *names]


def _crate_of(program: Program) -> str:
    return os.path.basename(program.path).rpartition("-")[0]


def _root_file(program: Program) -> str | None:
    """Such as src/lib.rs. A package's library and its program have one name, and may have the same tests."""
    with suppress(OSError, IndexError):
        return text_of(f"{program.path}.d").partition(": ")[2].split()[0]
    return None


class LibtestOutput:
    """Reads libtest's lines. A failure comes at once, and what it has printed only at the end."""

    fixture: str | None = ""  # each of its tests stands alone

    def __init__(self, teller: Teller, scope: str, group: str) -> None:
        self._teller, self._scope, self._group = teller, scope, group
        self.pending: dict[str, None] = {}
        self._failed: set[str] = set()
        self._printed: dict[str, list[str]] = {}
        self._section: list[str] | None = None
        self._has_summary = False
        self._last_line = self._last_named = ""

    def id_of(self, test: str) -> str:
        return f"{self._scope} {test}"

    def tell(self, event: str, test: str, **more: object) -> None:
        names = {"name": f"{self._group}.{test}", "group": self._group, "fixture": self.fixture}
        self._teller.tell(event, self.id_of(test), **names, **more)

    def plan(self, tests: Sequence[str]) -> list[str]:
        """Returns those that are wanted."""
        for test in tests:
            self.tell("planned", test)
        return [test for test in tests if self._teller.wants(self.id_of(test))]

    def expect_quiet(self, tests: Sequence[str], ignored_list: str | None) -> None:
        """A quiet program names only its failures, so the other tests end with its summary.

        It refuses to list its ignored tests if it has been asked to run them.
        """
        self.pending = dict.fromkeys(tests)
        for test in listed(ignored_list) or ():
            self._ended(test, "skipped")
        for event in ("started", "left"):  # testing begins, though with no test that can be named
            self._teller.tell(event, self._scope)

    def read(self, raw: bytes) -> None:
        line = _plain(raw)
        self.see_next_test(raw)
        self._last_line = line
        if heading := re.fullmatch(r"---- (.+) stdout ----", line):
            self._section = self._printed.setdefault(heading[1], [])
        elif line == "failures:":
            self._section = None
            self._printed.setdefault("", [])
        elif line.startswith("test result: "):
            self._section, self._has_summary = None, True
        elif self._section is not None:
            self._section.append(line)
        elif "" in self._printed and line.strip() in self.pending:  # in the closing list of failures
            self._ended(line.strip(), "failed")
        elif (test := line.removesuffix(" --- FAILED")) != line and test in self.pending:
            self._ended(test, "failed")
        elif (result := _RESULT.search(line)) and self._is_expected(result[1]):
            self._ended(result[1], _STATUSES[result[2]])

    def see_next_test(self, raw: bytes) -> None:
        """Under --nocapture, a test's output parts its name from its result, which ends before the next."""
        if (name := _NAME.match(_plain(raw))) and name[1] != self._last_named and name[1] in self.pending:
            if self._last_named in self.pending and (word := re.search("(ok|FAILED)$", self._last_line)):
                self._ended(self._last_named, _STATUSES[word[1]])
            self._last_named = name[1]

    def _is_expected(self, test: str) -> bool:
        return test in self.pending

    def _ended(self, test: str, status: str) -> None:
        self.pending.pop(test, None)
        self._has_summary = False  # one before a result was an inner suite's
        self.tell("ended", test, status=status)
        if status == "failed":
            self._failed.add(test)

    def end(self, status: int) -> bool:
        """Returns whether the program came to its summary."""
        has_summary, self._has_summary = self._has_summary, False
        # A quiet program has no line for them, and under --nocapture their own output can tear it apart.
        for test in [*self.pending] if has_summary else []:
            self._ended(test, "passed")
        while has_summary and not status and self._failed:  # a suite inside one of the tests printed that
            self.tell("left", test := self._failed.pop())
            self._ended(test, "passed")
        for test in self._failed & self._printed.keys():
            self.tell("ended", test, status="failed", **failure_in("\n".join(self._printed[test])))
        self._printed.clear()
        self._failed.clear()
        return has_summary


def _plain(raw: bytes) -> str:
    return _COLOUR.sub("", raw.decode(errors="replace")).rstrip("\n")


def failure_in(trace: str) -> dict[str, str]:
    panic = re.search(r"panicked at .*:\n(.+)|(panicked at .+)", trace)
    return {"message": (panic[1] or panic[2]) if panic else trace.strip(), "trace": trace}


class Starts:
    """libtest prints no starts. It takes its tests in order, each in a thread that is named after it."""

    def __init__(self, program: Program, output: LibtestOutput, tests: Sequence[str]) -> None:
        self._program, self._output = program, output
        output.pending = dict.fromkeys(tests)
        asked = re.search(r"--test-threads[= ](\d+)", " ".join(program.arguments))
        threads = asked[1] if asked else program.environment.get("RUST_TEST_THREADS", "")
        self._most = int(threads) if threads.isdigit() else len(os.sched_getaffinity(0))
        self._started: set[str] = set()

    def look(self) -> None:
        self._output.see_next_test(self._program.open_line)
        names: Counter[bytes] = Counter()
        threads = f"/proc/{self._program.pid}/task"
        with suppress(OSError):
            names.update(os.fsencode(text_of(f"{threads}/{one}/comm"))[:-1] for one in os.listdir(threads))
        for test in islice(self._output.pending, self._most):
            names[short := test.encode()[:15]] -= 1
            if names[short] >= 0 or self._most == 1:
                self._start(test)

    def all_that_could_run(self) -> None:
        for test in islice(self._output.pending, self._most):
            self._start(test)

    def _start(self, test: str) -> None:
        if test not in self._started:
            self._started.add(test)
            self._output.tell("started", test)


def _hear_one(program: Program, teller: Teller) -> int:
    """nextest starts a process for each attempt at a test."""
    environment, printed = program.environment, deque[bytes](maxlen=200)
    binary = environment.get("NEXTEST_BINARY_ID") or _crate_of(program)
    test = next(word for word in program.arguments if not word.startswith("-"))
    attempt = int(environment.get("NEXTEST_ATTEMPT") or environment.get("__NEXTEST_ATTEMPT") or 1)
    output = LibtestOutput(teller, binary, binary)
    teller.tell("runner", "nextest", selects=False, stops="--no-fail-fast" not in cargo_call()[0])
    output.tell("started", test, attempt=attempt)
    status = program.run(program.arguments, printed.append, streams=(2,))
    if not status:
        output.tell("ended", test, status="passed")
    else:
        output.tell("ended", test, status="failed", **failure_in(b"".join(printed).decode(errors="replace")))
    return status
