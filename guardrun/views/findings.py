"""Words for what the rounds of a run have found: the causes of failures, the mutants, and the parts."""

from guardrun.model import Cause, CauseKind, Record, Trial
from guardrun.results.table import part_name
from guardrun.views.text import counts
from guardrun.words import counted, listed

NAMED = 5


def cause_lines(record: Record, most: int) -> list[str]:
    """One for each test that triage has examined, with a command that shows the failure again."""
    causes = record.triage or ()
    examined = sorted(
        (cause for cause in causes if not cause.like), key=lambda cause: cause.kind is CauseKind.UNKNOWN
    )
    lines = []
    for cause in examined[:most]:
        alike = sum(other.like == cause.test for other in causes)
        others = f" It was examined for {counted(alike, 'other test')} that failed alike." if alike else ""
        lines.append(f"{cause.test} {_why(cause, record)}.{others}{_how_to_see(cause, record)}")
    return lines + [f"… and {len(examined) - most:,} more causes"] * (len(examined) > most > 1)


def _why(cause: Cause, record: Record) -> str:
    base = (record.comparison and record.comparison.base_name) or "the base"
    match cause.kind:
        case CauseKind.FLAKY:
            return f"is flaky: alone, it failed {cause.failures} of {cause.runs} times"
        case CauseKind.ORDER:
            return f"passes alone, and fails after {' and '.join(cause.polluters)}"
        case CauseKind.OLD:
            return f"is an old failure: it fails in the same way on {base}"
        case CauseKind.NEW if cause.commit:
            return f"is a new failure, since commit {cause.commit[:10]}"
        case CauseKind.NEW if cause.candidates:
            return (
                f"is a new failure. The suspects are {listed([one[:10] for one in cause.candidates], NAMED)}"
            )
        case CauseKind.NEW:
            return "is a new failure, which comes with the uncommitted edits"
        case CauseKind.FAILS:
            return "fails alone each time"
    return "did not fail again, so its cause is unknown" if cause.runs else "was not examined to the end"


def _how_to_see(cause: Cause, record: Record) -> str:
    if cause.kind is CauseKind.UNKNOWN:
        return ""
    run = record.id
    if record.parts and record.id == record.batch:  # a batch of shards
        parts = (failure.part for failure in record.failures if failure.test == cause.test)
        run = (next(parts, None) or "run RUN").split()[1].rstrip(",")
    more = f" --ref {cause.commit[:10]}" if cause.commit else ""
    if cause.kind is CauseKind.FLAKY:
        more = " --repeat 20"
    return f" See it with `guardrun rerun {run} --failed{more}`."


def trial_result(trial: Trial) -> str:
    if trial.proved:
        return "proved"
    has_survived = not trial.red_rounds and not trial.red and "still passes" in trial.remark
    return "survived" if has_survived else "not proved"


def trial_lines(record: Record) -> list[str]:
    return [
        f"{trial.name}: {trial_result(trial)}, red in {trial.red_rounds} of {counted(trial.rounds, 'round')}"
        + (f" ({listed(trial.red, NAMED)})" if trial.red else "")
        for trial in (record.proof.mutants if record.proof else ())
    ]


def changed_test_files(record: Record) -> dict[str, tuple[str, ...]]:
    """Those lists that are not empty, under their headings."""
    changes = record.test_changes._asdict() if record.test_changes else {}
    return {kind.title(): names for kind, names in changes.items() if names}


def part_lines(record: Record) -> list[str]:
    return [f"In {part_name(part.run, part.round)}: {counts(part.tests)}" for part in record.parts]
