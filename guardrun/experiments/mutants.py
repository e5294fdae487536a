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
        if self.is_old_code:
            return f"{counted(len(names), 'test')} went red {self.when} ({listed(names, NAMED_TESTS)})"
        if names:
            return f"the patch breaks {listed(names, NAMED_TESTS)}"
        return "the job fails with the patch (only report could show that a test did)"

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


def judged(mutant: Mutant, own: Played, played: Played) -> Round:
    """A mutant's round, with the verdict `fail` only if it is red for a good reason."""
    ending = played.ending
    if ending.was_stopped:
        return ending
    before, after = aligned([own.table, played.table])
    unbuilt = _UNRESOLVED if mutant.is_old_code else _NOT_PARSED
    broken = [test for key, test in (after.failed | after.crashed).items() if key in before.passed]
    red = [test for test in broken if not unbuilt.search(f"{test.detail.type} {test.message}")]
    red.sort(key=lambda test: (not mutant.is_expected(test), test.name))
    names = tuple(sorted(test.name for test in red))
    ending = ending._replace(
        proof=Proof(names),
        failures=(
            *map(describe, red[:1]),
            *(one for one in ending.failures if not red or one.test != red[0].name),
        ),
    )
    if ending.verdict is Verdict.PASS:
        return ending._replace(message=f"the job still passes {mutant.when}")
    if doubt := _doubt_about(mutant, own, ending, red):
        return ending._replace(verdict=Verdict.NONE, message=doubt)
    return ending._replace(message=mutant.what_went_red(names))


def _doubt_about(mutant: Mutant, own: Played, ending: Round, red: Sequence[Result]) -> str | None:
    """Why a mutant's round that did not pass is no proof either."""
    when, expected, names = mutant.when, mutant.expect_fail, [test.name for test in red]
    if mutant.is_old_code and not red:
        return (
            f"the job does not pass {when}, but no report shows a test that ran there and went red. "
            f"A test that only fails to compile on the old code is no proof. {ending.message.rstrip('.')}"
        )
    if ending.verdict is Verdict.NONE or ending.job.status in (Exit.NOT_EXECUTABLE, Exit.NOT_FOUND):
        return f"no test is known to have run {when}. {ending.message.rstrip('.')}"
    if own.ending.tests and not red:
        return "no test that passed without the patch fails with it, so it may only break the build"
    if ending.build_error and not red:
        return f"the patch only breaks the build ({ending.build_error})"
    meant = [test for test in red if not expected or is_named(test.name, expected)]
    if expected and not meant:
        return f"{expected} was not among the tests that failed {when} ({listed(names, NAMED_TESTS)})"
    if mutant.expect_message and not any(map(mutant.is_expected, meant)):
        said = f"{meant[0].name} says {meant[0].message!r}" if meant else "no test's failure is known"
        return f"no failure {when} matches {mutant.expect_message!r}: {said}"
    return None


def trial_of(mutant: Mutant, rounds: Sequence[Round], repeat: int) -> Trial:
    """Of the rounds that `judged` has returned."""
    red_rounds = sum(one.verdict is Verdict.FAIL for one in rounds)
    red = sorted({test for one in rounds if one.proof for test in one.proof.red})
    assertion = next((one.failures[0].message for one in rounds if one.proof and one.proof.red), "")
    remark = next((one.message.rstrip(".") for one in rounds if one.verdict is not Verdict.FAIL), "")
    if remark and red_rounds:
        remark += f", in {len(rounds) - red_rounds:,} of {len(rounds):,} rounds"
    return Trial(mutant.name, len(rounds), red_rounds, tuple(red), red_rounds == repeat, assertion, remark)
