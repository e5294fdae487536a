"""The files that Maven and TestNG leave beside their reports. They have no rows, but may count failures."""

from guardrun.results.dialects.rows import Report, check_depth, count_in

ROOTS = ("failsafe-summary", "testng-results", "suite")  # the last is testng-failed.xml


class SummaryReader:
    """Takes an XML parser's events."""

    def __init__(self) -> None:
        self._failures = 0
        self._depth = 0

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        check_depth(self._depth)
        if tag == "testng-results":
            self._failures = count_in(attributes.get("failed"))
        elif tag == "failsafe-summary":
            # Failsafe has 255 for a failure or a crash, and 254 for no tests.
            has_failed = attributes.get("result") == "255" or attributes.get("timeout") == "true"
            self._failures = int(has_failed)

    def text(self, text: str) -> None:
        pass

    def end(self, tag: str) -> None:
        self._depth -= 1

    def report(self) -> Report:
        return Report(summarised_failures=self._failures)
