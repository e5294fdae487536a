"""The reasons to doubt a round, a function each. `RULES` has them in order, the most telling first."""

import re
from collections.abc import Callable

from guardrun.checkout.changes import is_bound_to_its_source, source_doubt
from guardrun.config.settings import AUTO
from guardrun.model import Doubt, DoubtKind
from guardrun.results.dialects.build_output import build_error
from guardrun.results.excuses import excuse_for_exit, excuse_in, excuses_for_tests
from guardrun.results.observed import Observed
from guardrun.results.table import Status, Table
from guardrun.tools import all_tools
from guardrun.tools.commands import usage_error_in
from guardrun.tools.report_locations import how_to_ask_for_a_report
from guardrun.words import counted, listed, shortened, uncoloured

REPLAY_REMEDY = ". ".join(tool.how_to_run_again for tool in all_tools() if tool.how_to_run_again)

# Which source did it test?


def source_changed(seen: Observed) -> Doubt | None:
    if seen.request.settings.exact_head and seen.source.has_moved:
        cause = "exact_head is set, and the source changed during the run"
        return Doubt(DoubtKind.SOURCE_CHANGED, cause, "Run it again, and leave the checkout alone meanwhile")
    return source_doubt(seen.source.changed, seen.source.when) if _is_bound(seen) else None


def source_unknown(seen: Observed) -> Doubt | None:
    if seen.source.error and (seen.request.settings.exact_head or _is_bound(seen)):
        cause = f"the source could not be checked after the run ({seen.source.error})"
        return Doubt(DoubtKind.SOURCE_UNKNOWN, cause, "See that `git status` works, and run it again")
    return None


def _is_bound(seen: Observed) -> bool:
    """Nobody but its job changes a workspace, so a snapshot's verdict needs no second look."""
    request = seen.request
    return not request.snapshot and is_bound_to_its_source(request, has_tests=seen.table is not None)


def other_checkout(seen: Observed) -> Doubt | None:
    if seen.foreign_code and (seen.request.snapshot or seen.is_test_run):
        return Doubt(DoubtKind.OTHER_CHECKOUT, *seen.foreign_code)
    return None


# Is the failure the code's?


def excused_failures(seen: Observed) -> Doubt | None:
    if not seen.has_failed:
        return None
    excuses = excuses_for_tests(seen)
    if not excuses:
        return excuse_in(seen.output, seen)
    return excuses[0] if all(excuses) else None


def excused_exit(seen: Observed) -> Doubt | None:
    return excuse_for_exit(seen) if seen.exited_with_error else None


def called_wrongly(seen: Observed) -> Doubt | None:
    if not seen.exited_with_error or seen.number_run or seen.request.goes_by_exit_code:
        return None
    if complaint := usage_error_in(uncoloured(seen.output)):
        cause = f"its runner was called wrongly ({shortened(complaint.strip().rstrip('.'), 200)})"
        return Doubt(DoubtKind.NO_TESTS, cause, "Correct the command")
    return None


def part_failed_by_itself(seen: Observed) -> Doubt | None:
    is_part = seen.is_part or (seen.selection and seen.number_run)
    if is_part and seen.exited_with_error and not seen.failures and not _has_crashed(seen):
        cause = "this is only a part of the suite, and none of its tests failed"
        return Doubt(
            DoubtKind.PART, cause, "Run the suite whole: a gate such as one on coverage needs all of it"
        )
    return None


def _has_crashed(seen: Observed) -> bool:
    return bool(seen.table and seen.table.crashed)


# Is the evidence whole, and this run's own?


def damaged_events(seen: Observed) -> Doubt | None:
    if seen.heard and seen.heard.problem and not seen.request.goes_by_exit_code:
        return _bad_evidence(seen.heard.problem, "Run the whole suite again")
    return None


def damaged_reports(seen: Observed) -> Doubt | None:
    reports = seen.reports
    if not seen.do_tests_decide:
        return None
    if reports.disputed and not (seen.heard and seen.heard.has_tests):
        cause = "{} may be from run {}, which ran in this checkout at the same time".format(*reports.disputed)
        return _bad_evidence(cause, "Give each a report of its own, or use --snapshot")
    if reports.problems and not seen.breach:  # a stop may have cut one short
        return _bad_evidence(reports.problems[0], "Check what writes it, or narrow the patterns")
    return _bad_evidence(*reports.oddities[0]) if reports.oddities else None


def missing_reports(seen: Observed) -> Doubt | None:
    """A job that fails or is stopped may well not come to write them."""
    reports, named = seen.reports, seen.named_reports
    if not seen.do_tests_decide or not seen.exited_cleanly or reports.disputed or reports.problems:
        return None
    if seen.table and (reports.table or not named):
        unwritten = (f"it did not write the report {name}" for name in reports.unwritten)
        return next((_bad_evidence(cause, "Read its log, or check report") for cause in unwritten), None)
    if reports.stale:
        remedy = f"If the build tool found the tests up to date, have it run them. {REPLAY_REMEDY}"
        return _bad_evidence("it wrote no new report, so no test is known to have run", remedy)
    if named:
        cause = f"it wrote no report that matches {' or '.join(named)}"
        return _bad_evidence(cause, "Read its log, or check report")
    advice = [*filter(None, (tool.how_to_get_a_report for tool in all_tools()))]
    advice.append("Or name it in report, or let the exit code decide with --no-report")
    return _bad_evidence("it wrote no report in the usual places", " ".join(advice))


def lost_results(seen: Observed) -> Doubt | None:
    return _bad_evidence(seen.lost_results, "Run it again") if seen.lost_results else None


def lost_failure(seen: Observed) -> Doubt | None:
    """Without its results, nobody can tell whose failure it was."""
    if seen.lost_results and seen.has_failed:
        return Doubt(DoubtKind.MACHINE, seen.lost_results, "Run it again")
    return None


def _bad_evidence(cause: str, remedy: str) -> Doubt:
    return Doubt(DoubtKind.BAD_EVIDENCE, cause, remedy)


def cached_results(seen: Observed) -> Doubt | None:
    reports = seen.reports
    # A tool may run some modules' tests again, and leave the others' reports as they were.
    cached = reports.replayed + reports.up_to_date * seen.has_fewer_tests
    if seen.do_tests_decide and (reports.is_all_replayed or (cached and seen.request.has_rounds)):
        cause = f"the build tool did not run the tests of {counted(cached, 'report')} again"
        return Doubt(DoubtKind.CACHED, cause, REPLAY_REMEDY)
    return None


# Did every test run, and pass? A stop explains by itself why they did not.


def unfinished_tests(seen: Observed) -> Doubt | None:
    table = seen.table or Table()
    if not (unfinished := table.counts.unfinished) or seen.breach or seen.request.goes_by_exit_code:
        return None
    during = f", as its runner ended during {listed(table.cut_off, 3)}" if table.cut_off else ""
    cause = f"{counted(unfinished, 'test')} gave no result{during}"
    return Doubt(DoubtKind.UNFINISHED, cause, "Find what ends the suite early")


def selected_tests_not_run(seen: Observed) -> Doubt | None:
    """A class or a file that failed as a whole has run if one of its tests has."""
    selection, table = seen.selection, seen.table
    if not (selection and selection.is_required and table) or seen.breach or seen.request.goes_by_exit_code:
        return None
    ran = {key for test in table.results if test.status > Status.skipped for key in (test.id, test.name)}
    found = ran | {key[: border.start()] for key in ran for border in re.finditer(r"[./:]| >", key)}
    if missing := [test.name for test in selection.only or () if (test.id or test.name) not in found]:
        remedy = "If a test was renamed, removed or skipped, run the whole suite"
        return Doubt(DoubtKind.UNFINISHED, f"{listed(missing, 3)} did not run, though selected", remedy)
    return None


def hidden_failure(seen: Observed) -> Doubt | None:
    if (
        seen.has_failed
        and seen.exited_cleanly
        and not (seen.do_tests_decide or seen.reports.is_failure_named)
    ):
        remedy = "Pass --report auto to let them decide, or --no-report to go by the exit code"
        return Doubt(DoubtKind.HIDDEN_FAILURE, failures_held(seen), remedy)
    return None


def failures_held(seen: Observed) -> str:
    failures = counted(seen.failures, "failure")
    return f"the reports hold {failures}" if seen.reports.table else f"its runner told of {failures}"


def too_few_tests(seen: Observed) -> Doubt | None:
    request, reports, heard = seen.request, seen.reports, seen.heard
    is_about_tests = seen.do_tests_decide or seen.table or heard or request.insists_on("expect_tests")
    if not is_about_tests or seen.breach or seen.has_failed or request.goes_by_exit_code:
        return None
    if heard and not all(one.heard for one in seen.runners) and not request.insists_on("expect_tests"):
        return None  # another runner may have had the tests
    if heard and heard.is_idle and not seen.number_run:
        return None
    is_from_a_cache = reports.up_to_date or seen.has_cached_tests
    if is_from_a_cache and not request.settings.report:
        return None
    if seen.is_part or (seen.selection and not seen.selection.is_required):  # it may well have no test
        return None
    doubt = shortfall(seen.number_run, request.settings.expect_tests)
    return doubt._replace(remedy=REPLAY_REMEDY) if doubt and reports.up_to_date else doubt


def shortfall(number_run: int, expected: int) -> Doubt | None:
    if number_run >= expected:
        return None
    if not number_run:
        remedy = "Check the build and the test filter, or allow it with --expect-tests 0"
        return Doubt(DoubtKind.NO_TESTS, "no test ran", remedy)
    cause = f"{counted(number_run, 'test')} ran, and {expected:,} were expected"
    return Doubt(DoubtKind.NO_TESTS, cause, "Check the test filter, or expect_tests")


def failed_before_any_test(seen: Observed) -> Doubt | None:
    """With `report` set, a failure has to be that of a test."""
    if not (seen.do_tests_decide and seen.has_failed) or seen.breach or seen.number_run or _has_crashed(seen):
        return None
    remedy = "Its log says why"
    if error := build_error(seen.output):
        remedy = f"Its build failed: {error.rstrip('.')}"
    elif seen.table is None and seen.request.settings.report == (AUTO,):
        remedy = f"{remedy}. {how_to_ask_for_a_report(seen.request.command) or ''}".rstrip(". ")
    return Doubt(DoubtKind.NO_TESTS, "no test is known to have run", remedy)


RULES: tuple[Callable[[Observed], Doubt | None], ...] = (
    source_changed,
    source_unknown,
    other_checkout,
    excused_failures,
    excused_exit,
    called_wrongly,
    damaged_events,
    damaged_reports,
    missing_reports,
    lost_results,
    lost_failure,
    cached_results,
    unfinished_tests,
    selected_tests_not_run,
    hidden_failure,
    too_few_tests,
    failed_before_any_test,
    part_failed_by_itself,
)
