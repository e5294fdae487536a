"""The XML of kompile, a Kotlin test runner."""

from guardrun.results.rows import LONGEST_MESSAGE, LONGEST_NAME, Result, Results, Status, first_line

ROOT = "tests"


class KompileReader:
    def __init__(self) -> None:
        self._rows: Results = {}
        self._histories: dict[tuple[str, ...], list[bool]] = {}
        self._key: tuple[str, ...] = ()
        self._message = ""
        self._wants_text = False

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        succeeded = attributes.get("success") == "true"
        if tag in ("test", "attempt-history", "buildrule"):
            self._key = (attributes.get("file", ""), attributes.get("name", ""))
            self._message = ""
        if tag == "test":
            # Until a history shows an attempt, a failed row is a test that never got to run.
            status = Status.passed if succeeded else Status.preparation_failed
            status = Status.filtered if attributes.get("filtered-out") == "true" else status
            self._rows[self._key] = Result(self._key[1][:LONGEST_NAME], status)
        elif tag == "attempt":
            self._histories.setdefault(self._key, []).append(succeeded)
        self._wants_text = tag in ("stacktrace", "error")

    def text(self, text: str) -> None:
        if self._wants_text and len(self._message) < LONGEST_MESSAGE:
            self._message = (self._message + text).lstrip()

    def end(self, tag: str) -> None:
        self._wants_text = False
        if tag == "test" and self._key in self._rows:
            self._rows[self._key] = self._rows[self._key]._replace(message=first_line(self._message))
        elif tag == "buildrule" and self._message:  # a rule that was not needed has an empty <error>
            result = Result(self._key[1][:LONGEST_NAME], Status.build_failures, first_line(self._message))
            self._rows[("buildrule", *self._key)] = result

    def results(self) -> Results:
        for key, attempts in self._histories.items():
            row = self._rows.get(key, Result(key[-1][:LONGEST_NAME] if key else "", Status.failed))
            status = Status.flaky if attempts[-1] else Status.failed
            self._rows[key] = row._replace(status=status, extra_attempts=len(attempts) - 1)
        return self._rows
