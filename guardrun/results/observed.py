"""All that was seen of one round. The executor gathers it, and the judge needs nothing else."""

from collections.abc import Iterable
from typing import NamedTuple

from guardrun.checkout.changes import SourceCheck, is_test_run
from guardrun.config.settings import AUTO
from guardrun.model import Breach, Evidence, HungTest, JobExit, Jvm, MachineTrouble, Reason, Runner, Verdict
from guardrun.results.hearing import Heard
from guardrun.results.reports import Reports
from guardrun.results.table import Table
from guardrun.store.request import Request
from guardrun.tools.selection import Selection


class Observed(NamedTuple):
    request: Request
    job: JobExit
    breach: Breach | None = None  # what stopped it
    table: Table | None = None  # its tests, from events and reports together
    reports: Reports = Reports()
    heard: Heard | None = None  # if its runner spoke
    runners: tuple[Runner, ...] = ()
    has_cached_tests: bool = False  # its tool says that it has passed over some, since it has their results
    hung: tuple[HungTest, ...] = ()
    selection: Selection | None = None
    is_part: bool = False  # of a suite
    has_fewer_tests: bool = False  # than the first round of its kind
    output: str = ""  # the end of it, if something failed
    source: SourceCheck = SourceCheck()
    foreign_code: tuple[str, str] | None = None  # how it got to another checkout's code, and the remedy
    lacking: tuple[str, ...] = ()  # ignored paths of the checkout that its workspace lacks
    jvms: tuple[Jvm, ...] = ()
    trouble: MachineTrouble | None = None
    small_disk: str | None = None  # a filesystem that it works on, and that is too small for the floor
    lost_results: str | None = None  # why what it has found is not kept

    @property
    def failures(self) -> int:
        return self.table.failures if self.table else 0

    @property
    def number_run(self) -> int:
        return self.table.number_run if self.table else 0

    @property
    def are_counts_partial(self) -> bool:
        """Whether the suite has tests, or may have, that are in no count."""
        has_given_up = bool(self.heard and self.heard.stops and self.failures)
        return bool(self.breach) or self.has_cached_tests or has_given_up or are_partly_heard(self.runners)

    @property
    def is_test_run(self) -> bool:
        return is_test_run(self.request, has_tests=self.table is not None)

    @property
    def named_reports(self) -> list[str]:
        return [one for one in self.request.settings.report if one != AUTO and not one.startswith("!")]

    @property
    def evidence(self) -> Evidence:
        request, reports, heard = self.request, self.reports, self.heard
        if request.goes_by_exit_code:
            return Evidence.EXIT_CODE
        if not request.settings.report:
            if heard and heard.has_tests:
                return Evidence.EVENTS
            return Evidence.DISCOVERED if reports.table else Evidence.EXIT_CODE
        if reports.table or reports.problems:
            return Evidence.REPORTS
        if heard and not self.named_reports:
            return Evidence.EXIT_CODE if heard.is_idle and not heard.has_tests else Evidence.EVENTS
        may_lack_them = request.settings.light and not request.insists_on("report") and not reports.disputed
        return Evidence.EXIT_CODE if may_lack_them else Evidence.REPORTS

    @property
    def do_tests_decide(self) -> bool:
        """Whether its tests count for more than its exit code, as `report` asks."""
        return bool(self.request.settings.report) and self.evidence is not Evidence.EXIT_CODE

    @property
    def claim(self) -> Verdict:
        """What its exit and its tests say, before any doubt."""
        if self.breach:
            return Verdict.FAIL if self.breach.reason is Reason.FIRST_FAILURE else Verdict.NONE
        do_failures_count = self.do_tests_decide or self.reports.is_failure_named
        return Verdict.FAIL if self.job.status or (self.failures and do_failures_count) else Verdict.PASS

    @property
    def has_failed(self) -> bool:
        """Whether the job has, or one of its tests."""
        return self.claim is Verdict.FAIL or (self.failures > 0 and not self.request.goes_by_exit_code)

    @property
    def exited_with_error(self) -> bool:
        return not self.breach and self.job.status != 0

    @property
    def exited_cleanly(self) -> bool:
        return not self.breach and self.job.status == 0


def are_partly_heard(runners: Iterable[Runner]) -> bool:
    return {one.heard for one in runners} == {True, False}
