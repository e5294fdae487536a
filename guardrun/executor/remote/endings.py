"""From what the far side says to what may be said of the run. Pure."""

from typing import NamedTuple

from guardrun.executor.remote.messages import FarResult
from guardrun.model import Breach, Ending, Exit, Outcome, Reason, Record, State, Verdict
from guardrun.store.request import Request


class FarEnding(NamedTuple):
    ending: Ending
    far: Record | None = None  # the far record, if it can be believed


def unavailable(cause: str, remedy: str = "") -> Breach:
    return Breach(Reason.REMOTE_UNAVAILABLE, cause, remedy)


def lost(cause: str) -> Breach:
    return Breach(Reason.REMOTE_LOST, cause, "Run it again")


def cut_short(breach: Breach, *, may_have_run: bool) -> FarEnding:
    if may_have_run and breach.reason is Reason.REMOTE_UNAVAILABLE:
        breach = lost(breach.cause)
    return FarEnding(breach.ending(started=may_have_run))


def ending_of(result: FarResult, asked: Request, key: str, own: Breach | None) -> FarEnding:
    """`own` is why this side asked for a stop, if it did."""
    far = result.record
    if result.interruption:
        return cut_short(own or _as_interruption(result.interruption), may_have_run=result.may_have_run)
    if far is None:
        breach = own or unavailable(f"{asked.settings.on} has no result of it", "Run it again")
        return cut_short(breach, may_have_run=result.may_have_run)
    if flaw := _flaw_in(far, asked, key):
        return cut_short(own or lost(f"the result from {asked.settings.on} {flaw}"), may_have_run=True)
    ending = far.ending
    assert ending
    if far.reason is Reason.CANCELLED:
        breach = own or lost(f"somebody else stopped it on {asked.settings.on}")
        stop = cut_short(breach, may_have_run=far.outcome is not Outcome.NOT_STARTED).ending
        ending = ending._replace(
            reason=stop.reason,
            exit_code=stop.exit_code,
            message=stop.message,
            cancelled_on_purpose=stop.cancelled_on_purpose,
        )
    elif far.outcome is not Outcome.COMPLETED:  # or the remedy would be applied to the wrong machine
        ending = ending._replace(message=f"{ending.message} This was on {asked.settings.on}.")
    return FarEnding(ending, far)


def _as_interruption(breach: Breach) -> Breach:
    """The exit code is this side's to choose, so that no interruption can exit with 0."""
    return breach._replace(exit_code=Exit.OUT_OF_TIME if breach.reason is Reason.TIMEOUT else Exit.LIMIT)


def _flaw_in(far: Record, asked: Request, key: str) -> str | None:
    assert asked.snapshot
    try:
        far.check()
    except ValueError:
        return "is damaged"
    if far.state is not State.FINISHED or far.exit_code not in range(256):
        return "is damaged"
    if (far.verdict is Verdict.PASS) != (far.exit_code == Exit.OK):
        return "contradicts itself"
    has_failed_fast = (far.verdict, far.reason) == (Verdict.FAIL, Reason.FIRST_FAILURE)
    if far.verdict is not Verdict.NONE and far.outcome is not Outcome.COMPLETED and not has_failed_fast:
        return "contradicts itself"
    if any(doubt.kind.costs(far.verdict) for doubt in far.doubts or ()):
        return "contradicts itself"
    if far.key != key:
        return "is that of another run"
    if far.source is None or far.source.tree != asked.snapshot.source.tree:
        return "is of other source than was sent"
    return None
