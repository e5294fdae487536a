"""What a run does with its job: a pure function from the rounds so far to the next step, a module each."""

from collections.abc import Iterator
from importlib import import_module
from typing import NamedTuple

from guardrun import codec
from guardrun.config.settings import flag_for
from guardrun.errors import Refusal
from guardrun.experiments.steps import Asked, Experiment, NeedsSnapshot, Sources, Words
from guardrun.model import Record
from guardrun.store.request import Design


class Registration(NamedTuple):
    """What has to be known of an experiment without loading its module."""

    asked_by: tuple[str, ...]  # options
    finding: str | None = None  # the field of `Findings` that its module's `describe` puts in words


# By module. The first that is asked for is taken.
_EXPERIMENTS = {
    "triage": Registration(("triage",), "triage"),
    "prove": Registration(("prove", "fail_first"), "proof"),
    "against": Registration(("against",), "comparison"),
    "repeat": Registration(("repeat",)),
    "parts": Registration(("keep_going", "unfinished"), "parts"),
    "once": Registration(()),
}
EXPERIMENT_OPTIONS = (
    *(name for one in _EXPERIMENTS.values() for name in one.asked_by),
    "expect_fail",
    "expect_message",
)


def asked_for(asked: Asked) -> Experiment:
    """Refuses options that do not go together."""
    given = asked.options.given
    kind = next(kind for kind, one in _EXPERIMENTS.items() if not one.asked_by or given(*one.asked_by))
    for name in given(*EXPERIMENT_OPTIONS):
        if name not in _class_of(kind).takes():
            raise Refusal(_why_not(name, given(*_EXPERIMENTS[kind].asked_by)))
    return _class_of(kind).of(asked)


def _why_not(option: str, asking: list[str]) -> str:
    if asking:
        return (
            f"{flag_for(option)} does not go with {flag_for(asking[0])}. Leave it out, or make them two runs."
        )
    takers = [one.asked_by[0] for kind, one in _EXPERIMENTS.items() if option in _class_of(kind).takes()]
    return f"{flag_for(option)} needs {' or '.join(map(flag_for, takers))}. Add that, or leave it out."


def words_for_findings(record: Record) -> Iterator[Words]:
    for kind, one in _EXPERIMENTS.items():
        if one.finding and getattr(record.findings, one.finding):
            yield import_module(f"{__name__}.{kind}").describe(record)


def design_of(experiment: Experiment) -> Design:
    return Design(type(experiment).__module__.rpartition(".")[2], experiment.rounds, codec.plain(experiment))


def experiment_of(design: Design) -> Experiment:
    return codec.decode(_class_of(design.kind), design.data)


def needs_snapshot(design: Design) -> bool:
    return isinstance(experiment_of(design), NeedsSnapshot)


def goes_by_tests(design: Design) -> bool:
    """Whether it draws conclusions from its rounds' tables, and not only from their verdicts."""
    return design.kind not in ("once", "repeat")


def with_sources(design: Design, sources: Sources) -> Design:
    """Gives it the other versions of the source that it needs."""
    experiment = experiment_of(design)
    return design_of(experiment.with_sources(sources)) if isinstance(experiment, NeedsSnapshot) else design


def _class_of(kind: str) -> type[Experiment]:
    found: type[Experiment] = import_module(f"{__name__}.{kind}").EXPERIMENT
    return found
