"""Save the process tree of a live run, and the threads of its JVMs and Pythons. The run goes on."""

import argparse

from guardrun.api import history
from guardrun.api.control import dump
from guardrun.cli import flags
from guardrun.cli.console import emit, emit_json
from guardrun.cli.context import open_context
from guardrun.executor.local.dumps import deadlocks_in, running_in
from guardrun.store.dumps import process_table
from guardrun.words import plain

EXAMPLE = "guardrun dump last"


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_run(parser)
    flags.add_json(parser)
    flags.add_settings(parser)


def main(arguments: argparse.Namespace) -> int:
    context = open_context(arguments, lenient=True)
    run = history.find(context, arguments.run)
    folder = dump(run)
    files, deadlocks = sorted(folder.iterdir()), deadlocks_in(folder)
    tests = [running.function for running in running_in(folder) if running.is_test]
    if arguments.json:
        emit_json({"id": run.id, "folder": folder, "files": files, "deadlocks": deadlocks, "tests": tests})
    else:
        table = process_table(folder).read_text(errors="replace").splitlines()
        running = (f"{test} is running{f' at {where}' if where else ''}" for test, where in tests)
        emit(*map(plain, [*table, "", *(f"{fact}." for fact in (*running, *deadlocks)), *map(str, files)]))
    return 0
