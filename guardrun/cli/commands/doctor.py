"""Say for each guard whether it is enforced, sampled or unavailable here, and how to fix it. Exit 1 only
for something that would break a run."""

import argparse

from guardrun.cli import flags
from guardrun.cli.console import emit, emit_json
from guardrun.cli.context import open_context
from guardrun.model import Exit
from guardrun.words import plain

EXAMPLE = "guardrun doctor\nguardrun doctor --on ssh://builder"


def configure(parser: argparse.ArgumentParser) -> None:
    flags.add_json(parser)
    flags.add_all_settings(parser)


def main(arguments: argparse.Namespace) -> int:
    from guardrun.api.doctor import examine
    from guardrun.api.doctor_finding import Health

    findings = examine(lambda: open_context(arguments))
    broken = [finding.subject for finding in findings if finding.health is Health.BROKEN]
    if arguments.json:
        emit_json({"ok": not broken, "checks": findings})
    else:
        for subject, health, why, fix in findings:
            emit(plain(f"{subject:<13} {health:<12} {why}"))
            if fix:
                emit(plain(f"{'':<26} Fix: {fix}"))
        emit("", f"This would break a run: {', '.join(broken)}." if broken else "Nothing would break a run.")
    return Exit.FAILED if broken else Exit.OK
