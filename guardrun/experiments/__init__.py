"""What a run does with its job: a pure function from the rounds so far to the next step, a module each."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any

from guardrun import codec
from guardrun.config.settings import Settings, flag_for
from guardrun.errors import Refusal
from guardrun.experiments.steps import Experiment, NeedsSnapshot, Sources
from guardrun.store.request import Design

# Each experiment's module, with the options that ask for it. The first that is asked for is taken.
_ASKED_BY = {
    "triage": ("triage",),
    "prove": ("prove", "fail_first"),
    "against": ("against",),
    "repeat": ("repeat",),
    "parts": ("keep_going", "unfinished"),
    "once": (),
}
EXPERIMENT_OPTIONS = (
    *(name for names in _ASKED_BY.values() for name in names),
    "expect_fail",
    "expect_message",
)


def asked_for(options: Mapping[str, Any], settings: Settings) -> Experiment:
    """Refuses options that do not go together."""
    kind = next(kind for kind, names in _ASKED_BY.items() if not names or any(map(options.get, names)))
    taken = _class_of(kind).takes()
    for name in EXPERIMENT_OPTIONS:
        if options.get(name) and name not in taken:
            raise Refusal(_why_not(name, [flag for flag in _ASKED_BY[kind] if options.get(flag)]))
    return _class_of(kind).of(options, settings)


def _why_not(option: str, asking: list[str]) -> str:
    if asking:
        return (
            f"{flag_for(option)} does not go with {flag_for(asking[0])}. Leave it out, or make them two runs."
        )
    takers = [names[0] for kind, names in _ASKED_BY.items() if names and option in _class_of(kind).takes()]
    return f"{flag_for(option)} needs {' or '.join(map(flag_for, takers))}. Add that, or leave it out."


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
    """With the other versions of the source that it needs."""
    experiment = experiment_of(design)
    return design_of(experiment.with_sources(sources)) if isinstance(experiment, NeedsSnapshot) else design


def _class_of(kind: str) -> type[Experiment]:
    found: type[Experiment] = import_module(f"{__name__}.{kind}").EXPERIMENT
    return found
