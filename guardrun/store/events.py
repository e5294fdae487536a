"""Events, as structlog JSON lines."""

import sys
import threading
from contextlib import suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

LARGEST_FILE = 4 << 20
JOB_TEXTS = ("cause", "message", "text", "name", "error", "problem", "exception")  # these may hold a secret


def _import_structlog() -> Any:
    # structlog imports these if it can, for parts that are not used here. rich alone takes 80 ms.
    hidden = [name for name in ("rich", "greenlet") if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        import structlog
    finally:
        for name in hidden:
            del sys.modules[name]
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
    """The events of a run, or of a state directory. Noting one never raises."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._deferred: list[tuple[str, dict[str, object]]] | None = None
        self._lock = threading.Lock()

    def note(self, event: str, **details: object) -> None:
        self._add("info", {"event": event, **details})

    def failure(self, event: str, **details: object) -> None:
        """With the exception that is being handled."""
        self._add("error", {"event": event, "exc_info": sys.exc_info(), **details})

    def defer(self) -> None:
        """Keep events in memory until `flush`, so that importing structlog delays no start and no stop.

        It drops those that were kept before, as is right for a process whose fork will write them.
        """
        self._deferred = []

    def flush(self) -> None:
        if not self._logger:  # asked for outside the lock, since that is slow
            return
        with self._lock:
            deferred, self._deferred = self._deferred or [], None
            for level, fields in deferred:
                getattr(self._logger, level)(**fields)

    def _add(self, level: str, fields: dict[str, object]) -> None:
        fields["timestamp"] = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        with self._lock:
            if self._deferred is not None:
                self._deferred.append((level, fields))
            elif self._logger:
                getattr(self._logger, level)(**fields)

    @cached_property
    def _logger(self) -> Any:
        try:
            structlog = _import_structlog()
        except Exception:  # the installation has been removed, or is half way through an upgrade
            return None
        processors = [
            structlog.processors.add_log_level,
            structlog.processors.format_exc_info,  # no local variables, which may hold an environment
            structlog.processors.JSONRenderer(default=str),
        ]
        return structlog.BoundLogger(_Sink(self._path), processors, {})
