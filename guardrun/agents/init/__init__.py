"""Sets a checkout up: its guardrun.toml, and each agent's instructions, hook and MCP entry."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from guardrun.agents.hosts import Host
from guardrun.agents.init import advice
from guardrun.agents.init.draft import Draft
from guardrun.agents.init.entries import add_hook, add_server
from guardrun.agents.init.instructions import add_instructions
from guardrun.agents.init.settings_file import add_settings
from guardrun.checkout.git import ask_git
from guardrun.config.home import home_of
from guardrun.config.settings import Settings
from guardrun.errors import Refusal
from guardrun.tools import OWN_SCRIPT, all_tools
from guardrun.tools.tool import Setup


class Plan(NamedTuple):
    """What `init` would do. Nothing is written until its draft is saved."""

    builds: dict[str, Setup]  # by the tool's title
    suite: str  # the command that runs the checkout's tests
    draft: Draft
    left_to_the_user: list[str]


def plan(checkout: Path, hosts: Sequence[Host], settings: Settings, env: Mapping[str, str]) -> Plan:
    draft = Draft(checkout)
    if hosts and (home := home_of(env)) and draft.checkout == home.resolve():
        raise Refusal(
            "This is your home directory, where an agent's files apply to every project. "
            "Run init in a project's checkout."
        )
    found = {tool.title: setup for tool in all_tools() if (setup := tool.setup_in(checkout))}
    builds = [*found.values()]
    suite = _suite_of(checkout, builds)
    add_settings(draft, builds, env)
    steps = advice.for_builds(builds, checkout, settings, env)
    can_go_on = all(build.can_leave_tests_out for build in builds)
    for host in hosts:
        add_instructions(draft, host, suite, main_branch(checkout, env), can_go_on=can_go_on)
        add_hook(draft, host)
        add_server(draft, host)
        steps += advice.for_host(host, found, settings, env)
    if hosts:
        steps += advice.for_installation(env)
    return Plan(found, suite, draft, steps)


def _suite_of(checkout: Path, builds: Sequence[Setup]) -> str:
    """A project's own script knows more than the tool inside it."""
    suites = [build.suite for build in builds]
    if (checkout / OWN_SCRIPT).is_file():
        suites = [suite for suite in suites if suite[0] == OWN_SCRIPT] or [(OWN_SCRIPT,)]
    return shlex.join(suites[0]) if suites else "COMMAND"


def main_branch(checkout: Path, env: Mapping[str, str]) -> str:
    usual = ("main", "master", "trunk", "origin/main", "origin/master")
    present = ask_git(checkout, env, "branch", "--all", "--list", "--format=%(refname:short)", *usual).split()
    return next((name for name in usual if name in present), "main")
