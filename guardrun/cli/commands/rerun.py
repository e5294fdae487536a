"""Run an earlier run's command again, with its directory and settings, on today's source. Flags go on top of
those settings. --unfinished and --triage take that run's own source. The earlier run keeps its verdict."""

import argparse

from guardrun.cli import flags
from guardrun.cli.commands import run, submit
from guardrun.cli.context import open_context
from guardrun.config.options import ONLY_FOR_A_RERUN, ONLY_WHEN_SUBMITTED, OPTIONS
from guardrun.config.settings import flag_for
from guardrun.errors import Refusal
from guardrun.host import caller as calling

EXAMPLE = """guardrun rerun last --failed
guardrun rerun last --triage --against main --submit"""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] [RUN]"
    flags.add_run(parser)
    parser.add_argument("--submit", action="store_true", help="queue it, and print its id")
    flags.add_json(parser)
    run.add_foreground_flags(parser)
    flags.add_options(parser, (*ONLY_FOR_A_RERUN, *OPTIONS))
    flags.add_all_settings(parser)


def main(arguments: argparse.Namespace) -> int:
    from guardrun.api.rerun import plan_rerun
    from guardrun.api.run import plan_run

    caller = calling.capture()
    _check_flags(arguments)
    result = run.emptied_result_file(arguments)
    here = open_context(arguments, submitted=arguments.submit)
    context, draft = plan_rerun(here, arguments.run, flags.typed_options(arguments))
    if arguments.submit:
        return submit.submit_and_print(context, draft, as_json=arguments.json)
    plan = plan_run(context, caller, draft, becomes_keeper=True)
    return run.run_here(context, plan, arguments, result)


def _check_flags(arguments: argparse.Namespace) -> None:
    for name in ("result", "quiet", "brief"):
        if arguments.submit and getattr(arguments, name):
            raise Refusal(f"{flag_for(name)} is for a run in the foreground. Leave it out, or --submit.")
    for name in ("json", *ONLY_WHEN_SUBMITTED):
        if not arguments.submit and getattr(arguments, name):
            raise Refusal(f"{flag_for(name)} is for a queued run. Add --submit.")
