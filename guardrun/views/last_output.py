"""The end of a job's output, for a run that goes on or that no failed test explains."""

from guardrun.results.dialects.build_output import BOILERPLATE
from guardrun.store import log
from guardrun.store.run import Run
from guardrun.views.text import without_colours

SEARCHED_LINES = 200


def last_output(run: Run, most: int) -> list[str]:
    """The last lines that say something, without colours."""
    lines = (without_colours(line).rstrip() for line in log.last_lines(run, SEARCHED_LINES))
    return [line for line in lines if line and not BOILERPLATE.fullmatch(line)][-most:]


def latest_line(run: Run) -> str | None:
    """Of a run that goes on, without colours."""
    said = [line for line in log.last_lines(run, 5) if line.strip()]
    return without_colours(said[-1]) if said else None
