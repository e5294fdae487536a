"""Events, as structlog JSON lines."""

import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

LARGEST_FILE = 4 << 20


def _import_structlog() -> Any:
    # structlog imports rich if it can, for a console renderer that is not used here, at 80 ms a start.
    is_hidden = "rich" not in sys.modules
    if is_hidden:
        sys.modules["rich"] = None  # type: ignore[assignment]
    try:
        import structlog
    finally:
        if is_hidden:
            del sys.modules["rich"]
    return structlog


class _Sink:
    """Cannot raise or grow for ever: an event is never worth a run, or the disk."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def info(self, line: str) -> None:
        with suppress(OSError), open(self._path, "a") as file:
            file.write(line + "\n")
            if file.tell() > LARGEST_FILE:
                self._path.replace(f"{self._path}.1")

    error = info


class Events:
    def __init__(self, path: Path) -> None:
        structlog = _import_structlog()
        processors = [
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso", utc=True),
            structlog.processors.format_exc_info,  # no local variables, which may hold an environment
            structlog.processors.JSONRenderer(default=str),
        ]
        self._logger = structlog.BoundLogger(_Sink(path), processors, {})

    def note(self, event: str, **details: object) -> None:
        self._logger.info(event, **details)

    def failure(self, event: str, **details: object) -> None:
        """With the exception that is being handled."""
        self._logger.error(event, exc_info=True, **details)
