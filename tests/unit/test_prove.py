"""Proofs, over made-up rounds."""

import pytest
from made_up import FULL_DISK, HANG, doubt, experiment, kinds, play, summary, table

from guardrun.errors import Refusal
from guardrun.results.table import Detail

GREEN, RED = table(a="passed", b="passed"), table(a="failed: wrong price", b="passed")


def proof(*patches, **options):
    return experiment(
        prove=[(f"m{number}", patch) for number, patch in enumerate(patches or [b""])], **options
    )


def trials(conclusion):
    return [
        (one.name, one.rounds, one.red_rounds, one.red, one.proved)
        for one in conclusion.findings.proof.mutants
    ]


def test_every_mutant_gets_its_rounds_and_a_survivor_gets_them_again_in_a_cold_workspace():
    def script(step):
        return RED if step.source and step.source.commit != "m0" else GREEN

    played, conclusion = play(proof(b"", b"", fail_first="main", repeat=2), script)
    steps = [
        (one.step.source and one.step.source.commit, one.step.workspace_kind, one.step.is_cold)
        for one in played
    ]

    own, old, m0, m1 = ((source, "", False) for source in (None, "main", "m0", "m1"))
    assert steps == [own, own, old, old, m0, m0, ("m0", "-cold", True), ("m0", "-cold", False), m1, m1, own]
    assert trials(conclusion) == [
        ("main", 2, 2, ("a",), True),
        ("m0", 2, 0, (), False),
        ("m1", 2, 2, ("a",), True),
    ]
    assert (summary(conclusion), conclusion.ending.message) == (
        "fail 1",
        "Not proved: m0: the job still passes with the patch applied.",
    )


@pytest.mark.parametrize(
    ("rounds", "expected"),
    [
        ([GREEN, RED, GREEN], "pass 0"),
        ([GREEN, GREEN, RED, GREEN], "pass 0"),
        ([0, 1, 0], "none 1"),
        ([RED], "fail 1"),
        ([GREEN, RED, RED], "fail 1"),
        ([GREEN, 1, GREEN], "none 1"),
        ([0, 127, 0], "none 1"),
        ([0, 137, 0], "none 1"),
        ([GREEN, table(c="failed"), GREEN], "none 1"),
        ([GREEN, table(a="errored: SyntaxError: no"), GREEN], "none 1"),
        ([GREEN, (table(a="crashed"), 134), GREEN], "pass 0"),
        ([GREEN, (RED, doubt("bad_evidence")), GREEN], "none 1"),
        ([GREEN, (RED, doubt("unfinished")), GREEN], "pass 0"),
        ([GREEN, GREEN, RED, RED], "none 1"),
        ([GREEN, GREEN, GREEN, GREEN], "fail 1"),
        ([GREEN, HANG, GREEN], "none 124"),
        ([GREEN, RED, FULL_DISK], "none 75"),
        ([GREEN, RED], "none 75"),
    ],
)
def test_what_proves_a_mutant(rounds, expected):
    assert summary(play(proof(), rounds)[1]) == expected


def test_a_mutant_must_be_red_in_every_round():
    conclusion = play(proof(repeat=2), [GREEN, GREEN, RED, GREEN, GREEN])[1]

    assert (summary(conclusion), trials(conclusion)) == ("fail 1", [("m0", 2, 1, ("a",), False)])


@pytest.mark.parametrize(
    ("patch", "flags", "is_proved"),
    [
        (b"", {"expect_fail": "a", "expect_message": "pr.ce$"}, True),
        (b"", {"expect_fail": "b"}, False),
        (b"", {"expect_message": "tax"}, False),
        (
            b"\xef\xbb\xbfExpect-Fail: a \r\nexpect-message: price$\r\n--- a/x\r\n",
            {"expect_fail": "b", "expect_message": "tax"},
            True,
        ),
        (b"Why.\nExpect-Message: tax\ndiff --git", {}, False),
        (b"# Expect-Fail: b\ndiff --git", {}, False),
        (b"diff --git\nExpect-Fail: b\n", {}, True),
    ],
)
def test_red_must_be_where_it_is_expected(patch, flags, is_proved):
    assert trials(play(proof(patch, **flags), [GREEN, RED, GREEN])[1])[0][-1] is is_proved


def test_the_expected_message_must_be_that_of_the_expected_test_and_not_a_line_of_its_source():
    both = table(a="failed: wrong price", b="failed: wrong tax")
    assert summary(play(proof(expect_fail="a", expect_message="tax"), [GREEN, both, GREEN])[1]) == "none 1"

    trace = Detail(
        "", ('    assert tax, "wrong tax"\n>   assert price\nE   assert 0\nE    +  where 0 = price',)
    )
    quoting = RED.with_results([RED.results[0]._replace(detail=trace)])
    for pattern, expected in (("wrong tax", "none 1"), ("0 = price", "pass 0")):
        assert summary(play(proof(expect_message=pattern), [GREEN, quoting, GREEN])[1]) == expected


def test_a_test_that_cannot_import_what_the_old_code_lacks_is_no_proof():
    rounds = [GREEN, table(a="failed: ImportError: cannot import name 'x'"), GREEN]

    assert summary(play(experiment(fail_first="main"), rounds)[1]) == "none 1"


@pytest.mark.parametrize(
    ("patch", "cause"),
    [
        (b"Expect-Message: (\n", "regular expression"),
        ("diff".encode("utf-16"), "UTF-16"),
        ("Expect-Message: prïce\n".encode("cp1252"), "not UTF-8"),
        (b"Expect-Failure: a\n", "Write Expect-Fail or"),
    ],
)
def test_a_bad_header_is_refused(patch, cause):
    with pytest.raises(Refusal, match=cause):
        proof(patch)


def test_a_proof_names_the_test_that_one_mutant_breaks_and_counts_several_mutants():
    assert "the patch breaks a" in play(proof(), [GREEN, RED, GREEN])[1].ending.message
    assert "all 2 mutants" in play(proof(b"", b""), [GREEN, RED, RED, GREEN])[1].ending.message


def test_a_mutants_round_lists_each_failure_once_and_the_expected_one_first():
    both = table(a="failed: one", b="failed: two")
    rounds = play(proof(expect_fail="b"), [GREEN, both, GREEN])[1].rounds

    assert [failure.test for failure in rounds[1].failures] == ["b", "a"]


@pytest.mark.parametrize(
    ("own", "mutant", "flags", "is_proved"),
    [
        (0, (1, "wrong price"), {"expect_message": "price"}, True),
        (0, 1, {"expect_message": "price"}, False),
        (0, (1, "wrong price"), {"expect_message": "price", "expect_fail": "a"}, False),
        (GREEN, (1, "wrong price"), {"expect_message": "price"}, False),
    ],
)
def test_only_where_no_test_is_known_can_the_output_prove_a_mutant(own, mutant, flags, is_proved):
    ending, findings, _ = play(proof(**flags), [own, mutant, own])[1]

    assert (findings.proof.mutants[0].proved, kinds(ending)) == (is_proved, ["not_proved"] * (not is_proved))


def test_a_red_in_a_cold_workspace_counts_only_if_the_own_source_passes_in_a_cold_one():
    played, conclusion = play(proof(), lambda step: RED if step.is_cold else GREEN)
    [trial] = conclusion.findings.proof.mutants

    assert [(one.step.role, one.step.is_cold) for one in played[2:]] == [("mutant", True), ("own", True)]
    assert (trial.proved, trial.survived, kinds(conclusion.ending)) == (False, False, ["not_proved"])


def test_a_proof_that_could_not_be_judged_has_the_doubts_of_that_round():
    assert kinds(play(proof(), [GREEN, 137, GREEN])[1].ending) == ["not_proved", "machine"]
