"""Whether the checkouts of queued runs still hold what was submitted."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from guardrun.api.context import Context
from guardrun.checkout.changes import changes_between, is_bound_to_its_source, that_count
from guardrun.checkout.git import Git
from guardrun.checkout.source import UNREADABLE, read_checkout
from guardrun.errors import Refusal
from guardrun.host.deadline import Deadline, Overdue
from guardrun.store.source_history import CheckoutState, read_history
from guardrun.tools.commands import tools_in

LOOKING_SECONDS = 3
NAMED_FILES = 3


def changes_since_submission(context: Context, run_ids: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """Returns the first changed files of each run, as far as git has answered in time."""
    deadline = Deadline(LOOKING_SECONDS, waiting_for="git")
    found: dict[str, tuple[str, ...]] = {}

    @cache
    def state_of(checkout: Path) -> CheckoutState | None:
        return read_checkout(checkout, context.environment, context.store.path)

    def look() -> None:
        for run in map(context.store.run, run_ids):
            with suppress(Refusal, *UNREADABLE):
                request = run.request()
                has_tests = bool(tools_in(request.command))
                if request.snapshot or not is_bound_to_its_source(request, has_tests=has_tests):
                    continue
                if (history := read_history(run)) and (now := state_of(request.checkout)):
                    git = Git.in_checkout(request.checkout, context.environment, deadline)
                    changed = that_count(changes_between(git, history.accepted, now), context.store, request)
                    found[run.id] = tuple(changed[:NAMED_FILES])

    with suppress(Overdue):
        deadline.call(look)
    return dict(found)
