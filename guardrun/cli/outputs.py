"""Files that the user asked for by name."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO

from guardrun.errors import Refusal
from guardrun.store.files import draft_for, remove


def checked(given: Path) -> Path:
    """Where the file goes. A link is followed, so that it is not the link that gets replaced."""
    path = Path(os.path.realpath(given))
    if path.exists() and not path.is_file():
        raise Refusal(f"{given} is not a regular file, so it cannot be replaced. Name another.")
    if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
        raise Refusal(f"Cannot write {given}: {path.parent} is not a directory that you can write to.")
    return path


@contextmanager
def replacing(given: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """The file appears whole or not at all, with the mode less the umask."""
    path = checked(given)
    draft = draft_for(path)
    try:
        with open(draft, "xb", opener=partial(os.open, mode=mode)) as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise Refusal(f"Cannot write {given}: {error.strerror}. It was left as it was.") from None
    finally:
        remove(draft)
