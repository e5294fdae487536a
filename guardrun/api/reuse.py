"""Whether an earlier run answers a request: the one that has its `--key`, or one that `--reuse` finds."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from guardrun.api.context import Context
from guardrun.api.requests import Plan
from guardrun.checkout.changes import changes_between, is_test_run, not_made_by
from guardrun.checkout.git import Git
from guardrun.checkout.source import GIT_SECONDS
from guardrun.config.options import OPTIONS
from guardrun.config.settings import DECLARED, DISK, HISTORY, MEMORY, QUEUE, RUN, flag_for
from guardrun.errors import Refusal
from guardrun.host.deadline import Deadline
from guardrun.model import Belief, Record, Verdict
from guardrun.store.request import Request
from guardrun.store.run import Run
from guardrun.store.source_history import read_history
from guardrun.store.state import Store
from guardrun.words import listed

LOOK_BACK_RUNS = 2000  # of all lanes
# They decide when a run starts, or how long it is kept, and not what comes of it.
_OF_THE_QUEUE = ("queue_timeout", "priority", "patience", "keep_days", "keep_size")
# These groups of settings count for a key only if they are typed.
_OF_THE_MACHINE = (RUN, QUEUE, DISK, MEMORY, HISTORY)


def asks_for_reuse(plan: Plan) -> bool:
    return plan.request.submission is not None and plan.request.submission.reuse


def reusable_run(store: Store, plan: Plan) -> Record | None:
    """The newest one that is unfinished or has a verdict."""
    request = plan.request
    assert request.snapshot
    for run in islice(store.runs(newest_first=True), LOOK_BACK_RUNS):
        with suppress(Refusal, OSError):
            record = run.record()
            if not record.source or record.source.key != request.snapshot.source.key:
                continue
            if _essence(run.request()) == _essence(request) and _can_give_a_verdict(run, record):
                return record
    return None


def _can_give_a_verdict(run: Run, record: Record) -> bool:
    if record.ending:
        return record.verdict is not Verdict.NONE and record.ending.belief is Belief.ALL
    return not run.is_asked_to_cancel()


def _essence(request: Request) -> tuple[object, ...]:
    """All that decides a verdict."""
    settings = _settings_of(request) | {"snapshot": True, "select": ()}
    return (
        request.job_key,
        request.inputs,
        request.experiment,
        request.spinners,
        request.fresh,
        settings,
    )


def _settings_of(request: Request) -> dict[str, object]:
    return {name: value for name, value in request.settings._asdict().items() if name not in _OF_THE_QUEUE}


def check_key(context: Context, plans: Sequence[Plan], runs: Sequence[Run], owner: str) -> None:
    """Refuse a key whose runs were asked for something else. `owner` names them for the message."""
    if len(plans) != len(runs):
        raise Refusal(f"That key belongs to {owner}, which has other jobs. Use another key.")
    for plan, run in zip(plans, runs, strict=True):
        if difference := next(_differences(context, plan, run, runs), None):
            raise Refusal(f"That key belongs to {owner}, which has {difference}. Use another key.")


def _differences(context: Context, plan: Plan, run: Run, batch: Sequence[Run]) -> Iterator[str]:
    now, then = plan.request, run.request()
    if (now.command, now.cwd) != (then.command, then.cwd):
        yield "another command or directory"
    if asks_for_reuse(plan):  # the run may have been asked for in other words
        if not then.snapshot or _essence(now) != _essence(then):
            yield "other source, settings or variables"
        return
    asked, answered = _options_of(now), _options_of(then)
    for name in (name for name in asked | answered if asked.get(name) != answered.get(name)):
        is_typed = flag_for(name) in (now.origins.get(name), then.origins.get(name))
        if is_typed or name not in DECLARED or _is_of_the_job(name, then):
            yield f"another {flag_for(name)}" if name in (*OPTIONS, *DECLARED) else "other options"
    if now.submission and then.submission and now.submission.job_variables != then.submission.job_variables:
        yield "another env"
    if now.ref and now.snapshot and then.snapshot and now.snapshot.tested.head != then.snapshot.tested.head:
        yield f"another commit for --ref {now.ref}"
    is_about_source = is_test_run(then, has_tests=run.record().tests is not None)
    if is_about_source and (changed := _changed_since(context, plan, run, batch)):
        yield f"other source: {listed(changed, 3)} changed since"


def _is_of_the_job(setting: str, stored: Request) -> bool:
    """Without origins, as in the first format, nothing tells the job's settings from the machine's."""
    return bool(stored.origins) and DECLARED[setting].group not in _OF_THE_MACHINE


def _options_of(request: Request) -> dict[str, object]:
    options: dict[str, object] = {
        name: getattr(request, name) for name in ("name", "fresh", "spinners", "ref")
    }
    # A batch's jobs name each other, and only get ids when they are stored.
    options["after"] = () if request.batch or request.shard else request.after
    options["kind"] = request.experiment.kind, None if request.shard else request.selection
    return {**_without_sources(request.experiment.data), **options, **_settings_of(request)}


def _without_sources(data: Any) -> Any:
    """An experiment as it was asked for. Its commits change even with an untracked file."""
    if isinstance(data, dict):
        asked = {name: value for name, value in data.items() if name not in ("test_changes", "commits")}
        plain = {name: _without_sources(value) for name, value in asked.items() if value}
        return None if "commit" in data else plain
    return [*map(_without_sources, data)] if isinstance(data, list) else data


def _changed_since(context: Context, plan: Plan, run: Run, batch: Sequence[Run]) -> list[str]:
    if not plan.state or not (history := read_history(run)):
        return []
    deadline = Deadline(GIT_SECONDS, waiting_for="git")
    git = Git.in_checkout(plan.request.checkout, context.environment, deadline)
    return [*not_made_by(changes_between(git, history.accepted, plan.state), batch)]
