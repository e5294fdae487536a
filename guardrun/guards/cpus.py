"""Which CPUs a job gets, and when its failure may have come of a lack of them."""

from collections import Counter
from collections.abc import Collection, Iterable

from guardrun.config.units import duration

NOTICEABLE_SHARE = 0.25


def least_used(count: int, allowed: Collection[int], taken: Iterable[int]) -> tuple[int, ...]:
    users = Counter(taken)
    return tuple(sorted(sorted(allowed, key=lambda cpu: (users[cpu], cpu))[:count]))


def crowding(waited: float, by_others: float, seconds: float, cpus: int) -> str | None:
    """Returns a note if other programs have kept it waiting. A job's own threads make each other wait too."""
    if waited < max(1, seconds * NOTICEABLE_SHARE) or by_others < seconds * cpus * NOTICEABLE_SHARE:
        return None
    share = min(1, by_others / (seconds * cpus))
    return (
        f"The job waited {duration(round(waited))} for a CPU, while other programs took {share:.0%} "
        "of its CPUs. A test with a time limit may have failed for that."
    )
