"""Runs `on_finish`, once for each finished run and outside the lock."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

from guardrun import codec
from guardrun.config.settings import Settings
from guardrun.config.units import duration
from guardrun.errors import Refusal, explain
from guardrun.executor.local.stop import stop_signal, stop_tree
from guardrun.host.deadline import Deadline, Overdue
from guardrun.host.reaper import reaper
from guardrun.host.spawn import Launch, memory_file, spawn
from guardrun.host.tree import OwnTree
from guardrun.model import Record, State
from guardrun.store import hooks
from guardrun.store.request import Request
from guardrun.store.run import Run
from guardrun.store.state import Store
from guardrun.words import plain, shortened

HOOK_SECONDS = 30
HOOK_GRACE = 2
LONGEST_MESSAGE = 10_000  # the kernel refuses a very long variable, as it does a NUL
DIRECTORY_SECONDS = 10
LARGEST_LOG = 1 << 20
USUAL_PATH = "/usr/local/bin:/usr/bin:/bin"


def run_unclaimed_hooks(store: Store) -> Iterator[str]:
    """Run the hooks of runs that were finished without a keeper. Yields what went wrong."""
    for run in hooks.unclaimed(store):
        with suppress(Refusal):
            record, request = run.record(), run.request()
            if record.state is State.FINISHED:
                environment = _environment_of(run, request)
                if problem := run_hook(store, record, request.settings, environment):
                    yield problem
        hooks.clear(store, run)


def _environment_of(run: Run, request: Request) -> dict[str, str]:
    """Never this process's own, which is that of whichever command happened to start it."""
    try:
        return run.environment()
    except Refusal:
        return {"PATH": USUAL_PATH, **request.variables}


def run_hook(
    store: Store,
    record: Record,
    settings: Settings,
    environment: Mapping[str, str],
    interrupted: Callable[[], bool] = lambda: False,
) -> str | None:
    """Returns what went wrong, if anything did."""
    run = store.run(record.id)
    log = run.hook_log
    try:
        # Whoever creates the log runs the hook, so a race or a crash never runs it twice.
        with open(log, "xb", 0) as output:
            hooks.clear(store, run)
            problem = _execute(record, settings, environment, output.fileno(), interrupted)
            if output.tell() > LARGEST_LOG:
                output.truncate(LARGEST_LOG)
    except FileExistsError:
        return None
    except (OSError, Overdue) as error:
        problem = f"could not start ({explain(error)})"
    return problem and f"on_finish for run {record.id} {problem}. Its output is in {log}."


def _execute(
    record: Record,
    settings: Settings,
    environment: Mapping[str, str],
    output: int,
    interrupted: Callable[[], bool],
) -> str | None:
    summary = {
        "GUARDRUN_RUN_ID": record.id,
        "GUARDRUN_VERDICT": record.verdict,
        "GUARDRUN_MESSAGE": shortened(plain(record.message or ""), LONGEST_MESSAGE),
    }
    cwd = Path("/")
    with suppress(Overdue):
        if Deadline(DIRECTORY_SECONDS, waiting_for=record.cwd).call_on_files(
            partial(os.path.isdir, record.cwd)
        ):
            cwd = Path(record.cwd)
    tree = OwnTree()
    with memory_file(codec.line(record)) as stdin:
        stdio = stdin.fileno(), output, output
        child = spawn(Launch(settings.on_finish or (), cwd, {**environment, **summary}, stdio), tree.walk)
    deadline = Deadline(HOOK_SECONDS, waiting_for="on_finish")
    deadline.holds_in_time(
        lambda: reaper.poll(child) or interrupted() or os.fstat(output).st_size > LARGEST_LOG
    )
    ended = child.exit
    stop_tree(tree, stop_signal(settings), HOOK_GRACE, linger=ended is not None)
    if ended is None:
        return "was stopped" + ("" if deadline.left else f" after {duration(HOOK_SECONDS)}")
    return f"exited with {ended.status}" if ended.status else None
