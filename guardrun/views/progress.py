"""How far an unfinished run has come, and how long it is expected to take yet."""

from typing import TYPE_CHECKING

from guardrun.model import Record, TestsSoFar, Wait
from guardrun.scheduler.wording import about, describe, starts_in
from guardrun.views.text import counts, seconds_run, seconds_waited, span
from guardrun.words import counted

if TYPE_CHECKING:  # a foreground run has no other use for it
    from guardrun.api.status import Live

BAR_WIDTH = 20


def bar(done: float, remaining: float) -> str:
    """Never full, since the run is not over."""
    filled = min(BAR_WIDTH - 1, int(BAR_WIDTH * done / (done + remaining or 1)))
    return f"[{'#' * filled}{'-' * (BAR_WIDTH - filled)}]"


def tests_in_brief(heard: "Live | TestsSoFar") -> str | None:
    """As in "120 of 400 tests: 118 passed, 2 failed; now in shop.pays (3s)"."""
    if heard.tests is None:
        return None
    if heard.phase == "preparing":
        return f"preparing {counted(heard.planned, 'test')}" if heard.planned else "preparing"
    said = counts(heard.tests._replace(unfinished=0))
    if heard.planned:
        said = f"{heard.planned - heard.tests.unfinished:,} of {counted(heard.planned, 'test')}: {said}"
    if heard.running:
        test, seconds, attempt = max(heard.running, key=lambda one: one.seconds)
        retry = f", attempt {attempt}" if attempt > 1 else ""
        others = f" and {len(heard.running) - 1} more" if heard.running[1:] else ""
        said += f"; now in {test} ({span(seconds)}{retry}){others}"
    return said


def tests_bar(heard: "Live | TestsSoFar") -> str | None:
    if heard.planned and heard.tests:
        return bar(heard.planned - heard.tests.unfinished, heard.tests.unfinished)
    return None


def progress_bar(record: Record, live: "Live") -> str | None:
    """Of the tests if they are known, else of the job's time, else of the wait. None without an estimate."""
    if of_tests := tests_bar(live):
        return of_tests
    ran, expected_seconds, wait = seconds_run(record), live.expected_seconds, live.waiting
    if ran is not None and expected_seconds is not None:
        return bar(ran, max(0, expected_seconds - ran))
    if wait and wait.starts_in is not None:
        return bar(seconds_waited(record), wait.starts_in)
    return None


def expected_to_remain(record: Record, expected_seconds: float | None) -> str | None:
    if expected_seconds is None:
        return None
    ran = seconds_run(record)
    if ran is None:
        return f"estimated to take {about(expected_seconds)}"
    if ran > expected_seconds:
        return f"taking longer than its usual time of {about(expected_seconds)}"
    return f"estimated to end in {about(expected_seconds - ran)}"


def waiting_in_brief(wait: Wait) -> str:
    """For one line of a terminal: the place and the estimate first, since the end may be cut off."""
    if wait.place is None:
        return f"waits for {describe(wait)}"
    place = "next in line" if wait.place == 1 else f"number {wait.place} in line"
    estimate = "" if wait.starts_in is None else f", {starts_in(wait.starts_in)}"
    return f"is {place}{estimate}: waits for {describe(wait._replace(place=None, starts_in=None))}"
