"""Write guardrun.toml for this checkout's build tools. With --agent, also add that agent's instructions,
hook and MCP entry. What is there stays, and nothing outside the checkout changes."""

import argparse
import os
from pathlib import Path

from guardrun.agents.hosts import HOSTS
from guardrun.cli.console import emit

EXAMPLE = "guardrun init --agent claude --agent codex --dry-run"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--agent", action="append", choices=HOSTS, default=[], help="set this agent up too; can be repeated"
    )
    parser.add_argument("--dry-run", action="store_true", help="show the changes, and write nothing")


def main(arguments: argparse.Namespace) -> int:
    from guardrun.agents import init
    from guardrun.config.configuration import Configuration
    from guardrun.words import plain

    configuration = Configuration(Path.cwd(), os.environ, {})
    checkout = configuration.place.checkout
    settings = configuration.resolve(memory_total=lambda _: 0).settings
    plan = init.plan(checkout, [HOSTS[name] for name in dict.fromkeys(arguments.agent)], settings, os.environ)
    if not arguments.dry_run:
        plan.draft.save()

    changes = plan.draft.changes()
    lines = [line for change in changes for line in (*change.diff(), "")]
    found = " and ".join(plan.builds) or "no build tool that guardrun knows"
    lines.append(f"Found {found} in {checkout}.")
    if changes:
        names = ", ".join(change.name for change in changes)
        lines.append(f"Would write {names}." if arguments.dry_run else f"Wrote {names}.")
    else:
        lines.append("It is set up already, and nothing was changed.")
    lines.append(f"Run its tests with: guardrun run -- {plan.suite}")
    if plan.left_to_the_user:
        lines += ["", "Left for you to do:"]
    for step in plan.left_to_the_user:
        first, *rest = step.split("\n")
        lines += [f"- {first}", *(f"  {line}" for line in rest)]
    emit(*(plain(line.expandtabs()) for line in lines))
    return 0
