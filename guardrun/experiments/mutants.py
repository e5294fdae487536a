"""A version of the source that the tests must notice, and whether they have."""

import codecs
import hashlib
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from guardrun.config.kinds import PATTERN
from guardrun.errors import Refusal
from guardrun.experiments.steps import Played, Sources
from guardrun.model import Exit, Proof, Round, Trial, Verdict
from guardrun.results.believed import believed
from guardrun.results.dialects.traces import describe
from guardrun.results.table import Result, aligned, is_named
from guardrun.store.snapshots import Frozen
from guardrun.words import counted, listed

NAMED_TESTS = 10
SEARCHED_TEXT = 4000

# How a test that names something which the code lacks fails, if no compiler has stopped it first.
_UNRESOLVED = re.compile(
    r"NoSuch(Method|Field)Error|Unresolved compilation problem"
    r"|ModuleNotFoundError|cannot import name|module '[\w.]+' has no attribute"
)
_NOT_PARSED = re.compile(r"\b(Syntax|Indentation)Error\b")
_HEADER = re.compile(r"(?mi)^[ \t#]*Expect-([\w-]+)[ \t]*:[ \t]*(.*?)[ \t\r]*$")
_DIFF = re.compile(r"(?m)^(diff |--- )")


class Mutant(NamedTuple):
    name: str  # of the patch's file, or the REV of --fail-first
    is_old_code: bool = False
    expect_fail: str | None = None
    expect_message: str | None = None
    patch: str = ""  # until it has become `source`
    digest: str = ""  # of the patch
    source: Frozen | None = None

    def with_patch(self, name: str, patch: bytes) -> "Mutant":
        """The lines above its diff replace what the flags expect."""
        if patch.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise Refusal(f"--prove {name}: it is saved as UTF-16. Make it with `git diff --output={name}`.")
        text = os.fsdecode(patch.removeprefix(codecs.BOM_UTF8))
        given = _expectations_in(name, _DIFF.split(text, maxsplit=1)[0])
        try:
            pattern = PATTERN.parse(given["message"]) if "message" in given else self.expect_message
        except ValueError as expected:
            raise Refusal(
                f"--prove {name}: its Expect-Message is not {expected}. Correct that line."
            ) from None
        return self._replace(
            name=name, patch=text, expect_fail=given.get("fail", self.expect_fail), expect_message=pattern
        )

    def frozen_by(self, sources: Sources) -> "Mutant":
        if self.is_old_code:
            return self._replace(source=sources.with_old_code(self.name))
        patch = os.fsencode(self.patch)
        digest = hashlib.sha256(patch).hexdigest()[:16]
        return self._replace(source=sources.patched(self.name, patch), patch="", digest=digest)

    @property
    def when(self) -> str:
        return f"on the code of {self.name}" if self.is_old_code else "with the patch applied"

    def what_went_red(self, names: Sequence[str]) -> str:
        if self.is_old_code and names:
            return f"{counted(len(names), 'test')} went red {self.when} ({listed(names, NAMED_TESTS)})"
        if names:
            return f"the patch breaks {listed(names, NAMED_TESTS)}"
        return f"the job fails {self.when}, and says what {self.expect_message!r} matches"

    def is_expected(self, test: Result) -> bool:
        is_the_test = not self.expect_fail or is_named(test.name, self.expect_fail)
        return is_the_test and (
            not self.expect_message or bool(re.search(self.expect_message, _said_by(test)))
        )


def _expectations_in(name: str, heading: str) -> dict[str, str]:
    """A line that was passed over would let a mutant be proved by any failure."""
    given = {kind.lower(): value for kind, value in _HEADER.findall(heading)}
    for kind, value in given.items():
        if kind not in ("fail", "message"):
            raise Refusal(
                f"--prove {name}: it has Expect-{kind.title()}. Write Expect-Fail or Expect-Message."
            )
        if re.search("[\udc80-\udcff]", value):
            raise Refusal(f"--prove {name}: its Expect-{kind.title()} is not UTF-8. Save the patch as UTF-8.")
    return {kind: value for kind, value in given.items() if value}


def _said_by(test: Result) -> str:
    """pytest's trace quotes the test's earlier assertions too, so only its lines of error count."""
    trace = test.detail.first_trace
    errors = re.findall(r"(?m)^E {3,}(.*)", trace)
    return "\n".join([test.message, *(errors or [trace])])[:SEARCHED_TEXT]


class MutantRound(NamedTuple):
    """What one round has made of a mutant."""

    round: Round  # with the tests that went red
    objection: str = ""  # why it is no proof
    assertion: str = ""  # what went red


def attempt_of(mutant: Mutant, own: Played, played: Played) -> MutantRound:
    """`own` is a round on the run's own source, which has passed."""
    ending = played.ending
    if ending.was_stopped:
        return MutantRound(played.round, ending.message.rstrip("."))
    before, after = aligned([own.table, believed(played.table, ending)])
    unbuilt = _UNRESOLVED if mutant.is_old_code else _NOT_PARSED
    broken = [test for key, test in (after.failed | after.crashed).items() if key in before.passed]
    red = [test for test in broken if not unbuilt.search(f"{test.detail.type} {test.message}")]
    red.sort(key=lambda test: (not mutant.is_expected(test), test.name))
    others = (one for one in ending.failures if not red or one.test != red[0].name)
    with_red = played.round._replace(
        proof=Proof(tuple(sorted(test.name for test in red))),
        ending=ending._replace(failures=(*map(describe, red[:1]), *others)),
    )
    if ending.verdict is Verdict.PASS:
        return MutantRound(with_red, f"the job still passes {mutant.when}")
    if not played.is_evidence or ending.job.status in (Exit.NOT_EXECUTABLE, Exit.NOT_FOUND):
        why = ending.doubts[0].cause if ending.doubts else ending.message.rstrip(".")
        return MutantRound(with_red, f"the job does not pass {mutant.when}, but {why}")
    if red:
        return MutantRound(with_red, _objection_to_tests(mutant, red), red[0].message)
    return MutantRound(
        with_red, _objection_without_a_red_test(mutant, own, played.round), played.round.matched_line or ""
    )


def _objection_to_tests(mutant: Mutant, red: Sequence[Result]) -> str:
    when, expected = mutant.when, mutant.expect_fail
    meant = [test for test in red if not expected or is_named(test.name, expected)]
    if not meant:
        names = listed([test.name for test in red], NAMED_TESTS)
        return f"{expected} was not among the tests that failed {when} ({names})"
    if not any(map(mutant.is_expected, meant)):
        return (
            f"no failure {when} matches {mutant.expect_message!r}: {meant[0].name} says {meant[0].message!r}"
        )
    return ""


def _objection_without_a_red_test(mutant: Mutant, own: Played, failed: Round) -> str:
    """Any broken import fails a job. Where no test is known, only the job's words can show more than that."""
    when = mutant.when
    if failed.build_error:
        return f"the job only fails to build {when} ({failed.build_error}), which is no proof"
    if own.ending.tests or mutant.expect_fail:
        return (
            f"no test that passed on your source went red {when}, so the job may only fail to build or load"
        )
    if not mutant.expect_message:
        return f"the job fails {when}, but no test is known to. Say with --expect-message what it must print"
    return (
        ""
        if failed.matched_line is not None
        else f"no line of output {when} matches {mutant.expect_message!r}"
    )


def trial_of(mutant: Mutant, attempts: Sequence[MutantRound], repeat: int) -> Trial:
    red_rounds = sum(not one.objection for one in attempts)
    red = sorted({test for one in attempts if one.round.proof for test in one.round.proof.red})
    assertion = next(filter(None, (one.assertion for one in attempts)), "")
    remark = next(filter(None, (one.objection for one in attempts)), "")
    if remark and red_rounds:
        remark += f", in {len(attempts) - red_rounds:,} of {len(attempts):,} rounds"
    survived = bool(attempts) and all(one.round.verdict is Verdict.PASS for one in attempts)
    return Trial(
        mutant.name, len(attempts), red_rounds, tuple(red), red_rounds == repeat, assertion, remark, survived
    )
