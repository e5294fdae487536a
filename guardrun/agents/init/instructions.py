"""What an agent is told about guardrun, in its host's file of instructions."""

from guardrun.agents.hosts import CODEX, WAIT_FLAGS, Host
from guardrun.agents.init.draft import Draft, with_paragraph

_IN_THE_FOREGROUND = """\
    guardrun run --brief -- {suite}

It may wait for its turn. Let it end; its summary comes last."""
_ABOUT_SOCKETS = """
A suite that needs sockets, as Gradle does, fails in the sandbox: use guardrun's MCP tools for it."""
_THROUGH_THE_DAEMON = """\
    guardrun submit -- {suite}

It prints an ID. Repeat `guardrun wait ID {wait_flags}` while that exits 122."""
_INSTRUCTIONS = """\
{mark}
## Running tests in {title}

This machine is shared. Run every test suite through guardrun:

{how}

- Only `verdict=pass` is a pass, and only `verdict=fail` is a failure. `verdict=none` says nothing about
  the code: fix the cause that guardrun names. {going_on}
- `guardrun verdict -- COMMAND` exits 0 if these very files have already passed.
- `guardrun show ID --test NAME` prints a failure. `guardrun logs ID --grep REGEX` searches the log.
- Never rerun a failed test to get a pass.
- Never kill by name (`pkill`). `guardrun cancel ID` stops your run.

Flags go before `--`:
- `--slots 1` runs small tests beside the heavy suite.
- `--snapshot` lets you edit during the run.
- `--against {branch}` says which failures are new, and `--triage` why.
- `--fail-first {branch}` proves that your new test fails without your fix.
"""


def add_instructions(draft: Draft, host: Host, suite: str, main_branch: str, *, can_go_on: bool) -> None:
    """Those that are there already stay, since the user may have edited them."""
    name = host.instructions_file
    if host is CODEX and (draft.checkout / "AGENTS.override.md").exists():
        name = "AGENTS.override.md"  # Codex then reads no AGENTS.md
    text = draft.read(name)
    mark = f"<!-- guardrun init --agent {host.name} -->"
    if mark in text:
        return
    how = _THROUGH_THE_DAEMON if host.cuts_calls_short else _IN_THE_FOREGROUND
    if host is CODEX:
        how += _ABOUT_SOCKETS
    how = how.format(suite=suite, wait_flags=WAIT_FLAGS)
    going_on = "`guardrun rerun ID --unfinished` then runs the rest." if can_go_on else "Then run it again."
    section = _INSTRUCTIONS.format(
        going_on=going_on, mark=mark, title=host.title, how=how, branch=main_branch
    )
    draft.write(name, with_paragraph(text, section))
