"""The report as one page that needs no network and runs no script."""

import re
from collections.abc import Callable

from jinja2 import Environment, PackageLoader, StrictUndefined

from guardrun.model import Record
from guardrun.views import charts
from guardrun.views.digest import COLUMNS, Digest, Item, flaky_evidence, one_for_each_cause
from guardrun.views.failures import last_output
from guardrun.views.text import counts, ending, title
from guardrun.words import plain

SHOWN_FAILURES = 50
TAIL_LINES = 25


def _tone(record: Record) -> str:
    return record.verdict if record.outcome else "unfinished"


def _tail(item: Item) -> list[str]:
    return [line[:300] for line in last_output(item.run, TAIL_LINES)]


_FILTERS: dict[str, Callable[..., object]] = {
    "title": title,
    "ending": ending,
    "tone": _tone,
    "counts": counts,
    "tail": _tail,
    "around_commands": re.compile(r"`(guardrun [^`]+)`").split,
    "one_for_each_cause": one_for_each_cause,
    "evidence": flaky_evidence,
    "failures": lambda item: item.facts.first_failures(SHOWN_FAILURES),
}


def render(digest: Digest) -> str:
    environment = Environment(
        loader=PackageLoader("guardrun.views"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: plain(value) if type(value) is str else value,
    )
    environment.filters |= _FILTERS
    axis = charts.TimeAxis(digest) if digest.items else None
    articles = (item for items in digest.sections.values() for item in one_for_each_cause(items))
    return environment.get_template("report.html").render(
        digest=digest,
        explained={item.record.id for item in articles},
        columns=COLUMNS,
        time_ticks=axis and axis.ticks,
        lanes=axis and charts.timeline(digest, axis),
        charts=axis and charts.charts(digest, axis),
    )
