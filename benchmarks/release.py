"""This version beside the last release, which is installed from the git history."""

import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import TypeVar

from benchmarks import hook
from benchmarks.compared import hand_off
from benchmarks.guards import cost_of_watching, seconds_to_stop
from benchmarks.measuring import Row, Rows, in_turns, interleaved, mib, ms
from benchmarks.scaling import seconds_to_cancel
from benchmarks.source import LargeCheckout
from benchmarks.tools import INSTALLED, PROJECT, Guardrun, Missing, Tool, installed

COMMIT = "043d5c4"
Kind = TypeVar("Kind", bound=Guardrun)


def last_release(tools: list[Tool]) -> Rows:
    # Both are installed alike, since the development environment makes each Python start later.
    shutil.rmtree(INSTALLED / "guardrun-now", ignore_errors=True)
    try:
        programs = _install("now", str(PROJECT)), _install(COMMIT, f"git+{PROJECT.as_uri()}@{COMMIT}")
    except Missing as why:
        print(f"Skipped the last release: {why}.", file=sys.stderr)
        return
    with _both(Guardrun, tools[0].folder.parent, programs) as both:
        yield from _commands(both)
        yield from _guards(both)
        yield _row("`cancel --all` of 5,000", "1 ×", in_turns(both, partial(seconds_to_cancel, runs=5000), 1))
    with _both(LargeCheckout, tools[0].folder.parent, programs) as checkouts:
        submits = in_turns(checkouts, lambda each: each.seconds_to_submit("--snapshot"), 9)
        yield _row("`submit --snapshot` of 20,000 files", "1.25 ×", submits)
        starts = in_turns(checkouts, lambda each: each.seconds_to_start("--snapshot"), 9)
        yield _row("The start of such a run", "1.25 ×", starts)


def _install(version: str, source: str) -> Path:
    venv = f"guardrun-{version}"
    steps = [sys.executable, "-m", "venv", venv], [f"{venv}/bin/pip", "install", source]
    return Path(installed(f"{venv}/bin/guardrun", *steps))


@contextmanager
def _both(kind: type[Kind], parent: Path, programs: Sequence[Path]) -> Iterator[list[Kind]]:
    with ExitStack() as stack:
        yield [
            stack.enter_context(kind(parent, f"{kind.__name__}-{age}", program))
            for age, program in zip(("new", "old"), programs, strict=True)
        ]


def _commands(both: list[Guardrun]) -> Rows:
    for words in ("run -- true", "status"):
        calls = [partial(each.call, each.program, *words.split()) for each in both]
        yield _row(f"`{words}`", "1 ×", interleaved(calls, 15))
    runs = [partial(each.call, *each.running("sleep", "1")) for each in both]
    *guarded, bare = interleaved([*runs, partial(both[0].call, "sleep", "1")], 9)
    yield _row("What `run` adds to `sleep 1`", "0.5 ×", [seconds - bare for seconds in guarded])
    for title, _, command, is_denied in hook.CALLS:
        calls = [partial(hook.ask, each, each.folder, command, is_denied) for each in both]
        yield _row(title, "1 ×", interleaved(calls, 30))
    yield _row("Hand-off", "1 ×", in_turns(both, lambda each: hand_off(each, each.running, 0.23), 3))


def _guards(both: list[Guardrun]) -> Rows:
    yield _row("Stopping 100 processes", "1 ×", in_turns(both, partial(seconds_to_stop, count=100), 5))
    (new_share, new_memory), (old_share, old_memory) = (cost_of_watching(each, 2) for each in both)
    yield _row("Watching 2 processes", "1 ×", [new_share, old_share], "{:.2%}".format)
    yield _row("The watchers' PSS", "5 MiB more", [new_memory, old_memory], mib)


def _row(title: str, target: str, figures: list[float], show: Callable[[float], str] = ms) -> Row:
    new, old = figures
    return f"{title}, beside the last release", target, [f"{new / old:.2f} ×: {show(new)} and {show(old)}"]
