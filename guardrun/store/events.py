"""Events, as lines of JSON."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

LARGEST_FILE = 4 << 20
JOB_TEXTS = ("cause", "message", "text", "name", "error", "problem", "exception")  # these may hold a secret


class Events:
    """The events of a run, or of a state directory.

    One is never worth a run or the disk, so this never raises.
    """

    def __init__(self, path: Path) -> None:
        self._path = path

    def note(self, event: str, **details: object) -> None:
        self._add({"event": event, **details, "level": "info"})

    def failure(self, event: str, **details: object) -> None:
        """With the exception that is being handled."""
        import traceback

        self._add({"event": event, **details, "level": "error", "exception": traceback.format_exc().rstrip()})

    def _add(self, fields: dict[str, object]) -> None:
        fields["timestamp"] = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        with suppress(OSError), open(self._path, "a") as file:
            file.write(json.dumps(fields, default=str) + "\n")
            if file.tell() > LARGEST_FILE:
                self._path.replace(f"{self._path}.1")
