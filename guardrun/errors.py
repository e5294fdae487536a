"""Errors that reach the user as one message, never as a traceback."""

from collections.abc import Iterable

REFUSED = 125


class Refusal(Exception):
    """A request that guardrun will not carry out. The text names the cause and the remedy."""

    def __init__(self, message: str, exit_code: int = REFUSED) -> None:
        super().__init__(message)
        self.exit_code = exit_code


def suggestion(name: str, valid: Iterable[str], likeness: float = 0.5) -> str:
    """A sentence offering the valid name nearest to a mistyped one, or nothing."""
    from difflib import get_close_matches

    nearest = get_close_matches(name, list(valid), n=1, cutoff=likeness)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def explain(error: Exception) -> str:
    """An error in a few words, without Python's "[Errno 2]"."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)
