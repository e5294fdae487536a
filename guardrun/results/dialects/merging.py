"""Joins the reports of one round. Some writers spread one test over several files."""

from collections.abc import Sequence
from functools import reduce
from pathlib import Path

from guardrun.results.dialects.retries import combined, retried
from guardrun.results.dialects.rows import Report
from guardrun.results.dialects.writers import Writer
from guardrun.results.table import Origin, Result


def merged(reports: dict[Path, Report], repeated_rows: str) -> list[Result]:
    """Namesakes in two files are two tests, as in two modules, unless there is a sign of a retry."""
    results: list[Result] = []
    by_outer_class: dict[tuple[Path, str], list[Sequence[Result]]] = {}
    for path, report in _without_testng_copies(reports).items():
        if report.writer == Writer.SUREFIRE and report.results and repeated_rows != "tests":
            outer = _outer_class(report.results[0].origin.suite)
            by_outer_class.setdefault((path.parent, outer), []).append(report.results)
        else:
            results += report.results
    for (_, outer), files in by_outer_class.items():
        results += _with_nested_reruns_joined(files, outer) if len(files) > 1 else files[0]
    if repeated_rows != "retries":
        return results
    # Files have no order, so a pass in one is no retry of a failure in another: the worst stands.
    namesakes: dict[tuple[str, Origin], list[Result]] = {}
    for result in results:
        namesakes.setdefault((result.name, result.origin), []).append(result)
    return [reduce(combined, rows) for rows in namesakes.values()]


def _without_testng_copies(reports: dict[Path, Report]) -> dict[Path, Report]:
    """Under Surefire, TestNG writes every test twice more, in subfolders."""
    names: dict[Path, set[str]] = {}
    if any(report.writer == Writer.TESTNG for report in reports.values()):
        for path, report in reports.items():
            if report.writer == Writer.SUREFIRE:
                names.setdefault(path.parent, set()).update(result.name for result in report.results)

    def is_copy(path: Path, report: Report) -> bool:
        if report.writer != Writer.TESTNG or path.parent.parent not in names:
            return False
        return all(result.name in names[path.parent.parent] for result in report.results)

    return {path: report for path, report in reports.items() if not is_copy(path, report)}


def _outer_class(classname: str) -> str:
    return classname.partition("$")[0]


def _with_nested_reruns_joined(files: list[Sequence[Result]], outer: str) -> list[Result]:
    """Some Surefires write a class that has @Nested ones as several files, and a rerun in another of them."""
    namesakes: dict[str, list[Result]] = {}
    for tests in files:
        for test in tests:
            namesakes.setdefault(test.name, []).append(test)
    results = []
    for rows in namesakes.values():
        rows.sort(key=lambda row: not row.status.is_failure)
        is_one_to_a_file = len({row.origin.suite for row in rows}) == len(rows)
        if rows[0].status.is_failure and is_one_to_a_file and _outer_class(rows[0].origin.classname) == outer:
            results.append(reduce(retried, rows))
        else:
            results += rows
    return results
