"""What is worth saying of a round beside its verdict. Pure, and no remark changes a verdict."""

import re
from collections.abc import Iterator

from guardrun.config.settings import Settings
from guardrun.model import Evidence, MachineTrouble, Round, Verdict
from guardrun.results.reading import Findings
from guardrun.results.replays import REPLAY_REMEDY
from guardrun.results.rows import first_line
from guardrun.words import counted

_COMPILE_ERROR = re.compile(
    r"\S+\.(?:java|kt|scala|groovy|c|cc|cpp):\d+(?::\d+)?: error: .*"  # javac, kotlinc, gcc
    r"|\[ERROR\] (\S+\.(?:java|kt):\s?[\[(]\d+,.*)"  # Maven
    r"|e: (\S+\.kts?:.*)"  # Kotlin under Gradle
)
_TERMINAL_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def build_error(output: str) -> str | None:
    """A compiler's first complaint."""
    for line in output.splitlines():
        if "error: " not in line and "ERROR" not in line and not line.startswith("e: "):
            continue
        if found := _COMPILE_ERROR.match(_TERMINAL_COLOUR.sub("", line[:1000]).strip()):
            path, colon, rest = found[found.lastindex or 0].removeprefix("file:").partition(":")
            return first_line(path.rpartition("/")[2] + colon + rest)
    return None


def report_remarks(
    ending: Round, findings: Findings, trouble: MachineTrouble | None, settings: Settings
) -> Iterator[str]:
    has_succeeded = ending.job.status == 0
    ran = findings.tests.ran if findings.tests else 0
    if (
        findings.stale
        and has_succeeded
        and ending.evidence is Evidence.REPORTS
        and ran < settings.expect_tests
    ):
        yield f"Ignored {counted(findings.stale, 'stale report')} that the job did not write."
    yield from findings.notes
    yield from (f"{problem}." for problem in findings.problems[:3])
    for doubt in findings.doubts[:3]:
        if doubt.cause not in ending.message:
            yield f"{doubt.cause[0].upper()}{doubt.cause[1:]}. {doubt.remedy}."
    if trouble and ending.verdict is Verdict.FAIL:
        yield f"Tests failed, but also {trouble.cause}."
    if ending.verdict is Verdict.PASS:
        yield from _remarks_on_a_pass(ending, findings, settings)


def _remarks_on_a_pass(ending: Round, findings: Findings, settings: Settings) -> Iterator[str]:
    if findings.replayed:
        replayed = counted(findings.replayed, "report")
        yield f"Gradle reused {replayed} of an earlier run, so those tests did not run now. {REPLAY_REMEDY}."
    if ending.evidence is Evidence.EXIT_CODE and findings.up_to_date and ending.number > 1:
        yield f"Gradle wrote no new report in a later round, so it may have run no test. {REPLAY_REMEDY}."
    if ending.evidence is not Evidence.DISCOVERED or findings.tests is None:
        return
    tests = findings.tests
    if not tests.ran:
        yield (
            "The job exited with 0, but the reports that guardrun found show no test that ran. "
            "Pass --report auto to let them decide the verdict."
        )
