"""Guard a command in the foreground. It exits with the job's own code, or with 75 or 124 if a guard
ended it. No daemon is needed."""

import argparse
import os
import signal
from functools import partial
from pathlib import Path

from guardrun import codec
from guardrun.api.context import DIRECTORY_SECONDS, Context
from guardrun.api.requests import Draft, Plan
from guardrun.api.run import accept, plan_run
from guardrun.cli import flags, outputs
from guardrun.cli.context import open_context
from guardrun.errors import Refusal
from guardrun.host import caller as calling
from guardrun.host.deadline import Deadline, Overdue
from guardrun.host.signals import act_as_unhandled, hold_signals
from guardrun.model import Exit, Reason, Record

EXAMPLE = "guardrun run --timeout 45m --report 'build/**/*.xml' -- scripts/test.bash"

RESULT_SECONDS = 60


def configure(parser: argparse.ArgumentParser) -> None:
    add_foreground_flags(parser)
    flags.add_job(parser, submitted=False)


def add_foreground_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--result", type=Path, metavar="FILE", help="write the final record there, atomically"
    )
    voice = parser.add_mutually_exclusive_group()
    voice.add_argument(
        "--quiet", action="store_true", help="speak only if the exit code is not the job's own"
    )
    voice.add_argument(
        "--brief", action="store_true", help="keep the job's output to the log, and print a short summary"
    )


def main(arguments: argparse.Namespace) -> int:
    caller = calling.capture()
    result = emptied_result_file(arguments)
    context = open_context(arguments)
    draft = Draft(flags.typed_command(arguments), flags.typed_options(arguments))
    plan = plan_run(context, caller, draft, becomes_keeper=True)
    return run_here(context, plan, arguments, result)


def emptied_result_file(arguments: argparse.Namespace) -> Path | None:
    """An earlier run's record must never be taken for this one's, even if this one is refused."""
    if arguments.result is None:
        return None

    def empty() -> Path:
        path = outputs.checked(arguments.result)
        path.unlink(missing_ok=True)
        return path

    return Deadline(DIRECTORY_SECONDS, waiting_for=f"the filesystem of {arguments.result}").call(empty)


def run_here(context: Context, plan: Plan, arguments: argparse.Namespace, result: Path | None) -> int:
    """Accept the run, and become its keeper. Returns the code to exit with."""
    hold_signals()
    plan = plan._replace(request=plan.request._replace(log_only=arguments.brief))
    claimed = accept(context.store, plan, with_environment=False)
    # Only now, so that the slow imports do not cost the run its place in line.
    from guardrun.supervisor.keeper import keep
    from guardrun.views.announcer import StderrAnnouncer

    announcer = StderrAnnouncer(quiet=arguments.quiet)
    if arguments.brief:
        from guardrun.views.brief import BriefAnnouncer

        announcer = BriefAnnouncer(claimed.run)
    record = keep(claimed, plan.caller, announcer, partial(_write_result, result))
    was_ctrl_c = record.reason is Reason.CANCELLED and record.exit_code == Exit.SIGNALLED + signal.SIGINT
    if was_ctrl_c and os.isatty(0):
        act_as_unhandled(signal.SIGINT)  # a shell leaves its loop on Ctrl-C only if the command died of it
    assert record.exit_code is not None
    return record.exit_code


def _write_result(path: Path | None, record: Record) -> str | None:
    """Returns what went wrong, if anything did."""

    def write(path: Path) -> None:
        with outputs.replacing(path) as file:
            file.write(codec.line(record))

    remedy = f"`guardrun show {record.id} --json` has the record."
    try:
        if path:
            Deadline(RESULT_SECONDS, waiting_for=str(path)).call_on_files(partial(write, path))
    except Refusal as problem:
        return f"{problem} {remedy}"
    except Overdue as error:
        return f"--result was not written: {error}. {remedy}"
    return None
