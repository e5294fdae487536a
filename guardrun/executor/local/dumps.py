"""Saves what a job is doing: its process tree, and the threads of its JVMs and Pythons."""

import os
import shlex
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

from guardrun.config.units import size
from guardrun.errors import explain
from guardrun.host import jvm, stacks
from guardrun.host.deadline import Deadline, Overdue
from guardrun.host.identity import Process, arguments, environment
from guardrun.host.secrets import Secrets
from guardrun.host.threads import threads
from guardrun.results.dialects import thread_dumps as dialects
from guardrun.store.dumps import new_dump, process_table, thread_dumps, threads_file
from guardrun.store.files import write_file
from guardrun.store.run import Run

DUMP_SECONDS = 5
MOST_STACKS = 16
MOST_LISTED = 500


def save_dump(run: Run, processes: list[Process], label: str) -> Path:
    """`processes` must be recorded ones: a JVM is asked for its threads with a signal."""
    deadline = Deadline(DUMP_SECONDS, waiting_for="a thread dump")
    folder = new_dump(run, label)
    secrets = run.secrets() | Secrets.among(*_environments(processes[:MOST_LISTED]))
    write_file(process_table(folder), _table(processes, secrets).encode(errors="replace"))

    readers = {
        threads_file(folder, "java", process.pid): partial(stacks.java_threads, process, deadline)
        for process in filter(jvm.is_jvm, processes)
    }
    if py_spy := stacks.find_py_spy():
        for process in filter(stacks.is_python, processes):
            read = partial(stacks.python_threads, process, py_spy, deadline)
            readers[threads_file(folder, "python", process.pid)] = read
    unsaved = set(islice(readers, MOST_STACKS))

    def save(path: Path) -> None:
        _save(path, readers[path], secrets)
        unsaved.discard(path)

    # Side by side, so that a JVM that does not answer costs only its own threads.
    for path in list(unsaved):
        try:
            threads.start(partial(save, path))
        except OSError:
            save(path)
    Deadline(deadline.left + 0.1, waiting_for="the thread dumps").holds_in_time(lambda: not unsaved)
    return folder


def _environments(processes: list[Process]) -> Iterator[dict[str, str]]:
    for process in processes:
        with suppress(OSError):
            yield environment(process.pid)


def _save(path: Path, read: Callable[[], bytes], secrets: Secrets) -> None:
    try:
        content = secrets.masked_bytes(read())
    except (stacks.NoStacks, Overdue, OSError) as error:
        content = os.fsencode(secrets.masked(f"No thread dump: {explain(error)}.\n"))
    with suppress(OSError):
        write_file(path, content)


def _table(processes: list[Process], secrets: Secrets) -> str:
    pids = {process.pid for process in processes}
    children: dict[int | None, list[Process]] = {}
    for process in processes:
        children.setdefault(process.parent if process.parent in pids else None, []).append(process)
    lines = [f"{'PID':>7} STATE THREADS {'CPU':>8} {'RSS':>10}  {'WAITS IN':<22} COMMAND"]
    pending = [(process, 0) for process in reversed(children.get(None, []))]
    while pending and len(lines) <= MOST_LISTED:
        process, depth = pending.pop()
        command = shlex.join(map(secrets.masked, arguments(process.pid))).replace("\n", " ")[:300]
        lines.append(
            f"{process.pid:>7} {process.state:<5} {process.threads:>7} {process.cpu_seconds:>7.1f}s "
            f"{size(process.rss):>10}  {stacks.waits_in(process):<22} {'  ' * depth}{command}"
        )
        pending += [(child, depth + 1) for child in reversed(children.get(process.pid, []))]
    return "\n".join(lines) + "\n"


def running_in(folder: Path) -> list[dialects.Running]:
    """The tests, and their set-up code, that a dump shows to be running."""
    running = [one for _, text in thread_dumps(folder, "java") for one in dialects.running_in_jvm(text)]
    running += [one for _, text in thread_dumps(folder, "python") for one in dialects.running_in_python(text)]
    return list(dict.fromkeys(running))


def deadlocks_in(folder: Path) -> list[str]:
    return [
        f"JVM {pid} has a deadlock between {' and '.join(names)}"
        for pid, text in thread_dumps(folder, "java")
        for names in dialects.deadlocked_threads(text)
    ]
