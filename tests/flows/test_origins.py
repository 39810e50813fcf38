"""A claim's own proof, what its runs say of where a defect comes from, and the verifiers' audit."""

import pytest

from tests.flows.test_proofs import (
    BROKEN,
    CLAIM,
    CONFIRMED,
    PATCH,
    PROOF,
    REFUTED,
    SOUND,
    review,  # noqa: F401
)

OWN = CLAIM | {"proof": PROOF, "patch": PATCH}
OLD = CONFIRMED | {"origin": "old"}
VOID = REFUTED | {"void": "It tests a stand-in"}


def in_turn(first, second):
    return lambda step: second if "dispute so far" in step.prompt else first


@pytest.fixture
def old_bug(repo, review):  # noqa: F811
    repo.commit("Break it", {"half.sh": BROKEN})
    repo.write({"half.sh": BROKEN + "# A comment.\n"})
    return review


def test_a_verifier_audits_a_claims_own_proof_and_writes_none(review):  # noqa: F811
    report = review(OLD, [OWN])
    [finding], [verifier] = report.findings, review.verifiers
    assert (report.verdict, finding.proved, finding.origin) == ("REVISE", True, "regression")
    assert "half of 6 is 2" in verifier.prompt
    assert "An earlier review" not in verifier.prompt
    assert "prove it" not in verifier.prompt
    assert "half of 6" not in str(finding.model_dump()["claims"])
    assert (review(VOID, [OWN]).verdict, review.verifiers) == ("REVISE", [])


def test_a_verifier_writes_one_where_the_claims_own_shows_nothing(review):  # noqa: F811
    report = review(CONFIRMED | {"proof": PROOF}, [CLAIM | {"proof": "exit 1"}])
    assert (report.findings[0].proof.script, report.findings[0].proved) == (PROOF, True)
    assert ["it fails too" in step.prompt for step in review.verifiers] == [True]


@pytest.mark.parametrize(
    ("first", "second", "verdict", "proved"),
    [
        (VOID, VOID, "APPROVED", False),
        (VOID, CONFIRMED, "SPLIT", True),
        (VOID, REFUTED, "REVISE", True),
        (VOID, None, "REVISE", True),
        (REFUTED, REFUTED, "REVISE", True),
        (None, None, "REVISE", True),
        (VOID | CONFIRMED, CONFIRMED, "REVISE", True),
        (VOID | CONFIRMED, VOID | CONFIRMED, "INCOMPLETE", False),
        (VOID | CONFIRMED | {"proof": f"{PROOF}\n"}, None, "REVISE", True),
    ],
)
def test_it_takes_two_verifiers_to_void_a_proof(review, first, second, verdict, proved):  # noqa: F811
    report = review(in_turn(first, second), [OWN], require_proof=True)
    assert (report.exit_code == 0, report.findings[0].proved) == (verdict == "APPROVED", proved)
    assert report.verdict == verdict or {report.verdict, verdict} == {"REVISE", "SPLIT"}


@pytest.mark.parametrize(
    ("first", "second", "verdict", "origin"),
    [
        (OLD, OLD, "APPROVED", "old"),
        (OLD, CONFIRMED, "SPLIT", "new"),
        (OLD, None, "REVISE", "new"),
        (CONFIRMED, OLD, "REVISE", "new"),
    ],
)
@pytest.mark.parametrize("by_seat", [True, False])
def test_old_takes_a_run_and_two_verifiers(old_bug, first, second, verdict, origin, by_seat):
    given = {} if by_seat else {"proof": PROOF, "patch": PATCH}
    report = old_bug(in_turn(first | given, second), [OWN if by_seat else CLAIM])
    [finding] = report.findings
    assert (report.verdict, finding.origin, finding.proved) == (verdict, origin, True)


@pytest.mark.parametrize(
    "claim",
    [CLAIM, CLAIM | {"proof": PROOF}, OWN | {"proof": f"{PROOF.strip()} || ! tail -n1 half.sh"}],
    ids=["no run", "no patch", "fails in another way"],
)
def test_no_word_alone_makes_a_finding_old(old_bug, claim):
    report = old_bug(OLD, [claim])
    assert report.verdict == "REVISE"
    assert report.findings[0].origin != "old"


def test_a_second_verifier_lifts_nothing_that_the_first_confirmed(review, repo):  # noqa: F811
    review(in_turn(VOID | CONFIRMED, None), [OWN])
    repo.write({"other.txt": "More\n"})
    assert review(VOID, []).exit_code == 1


def test_a_dispute_under_a_laxer_threshold_lifts_nothing_at_a_stricter(review):  # noqa: F811
    report = review(CONFIRMED, [OWN | {"severity": "critical"}], fail_on="critical")
    review.driver.replies = in_turn(CONFIRMED | {"severity": "major"}, REFUTED)
    assert review.driver.dispute(report, report.findings[0], "A third is meant").exit_code == 0
    assert review(REFUTED, [], fail_on="major").exit_code == 1


NEVER = {"proof": "grep -q mended half.sh", "patch": PATCH.replace("/ 2))", "/ 2)) # mended")}


def test_no_other_script_makes_a_regression_old(review):  # noqa: F811
    report = review(in_turn(VOID | OLD | NEVER, OLD), [OWN])
    assert (report.exit_code, report.findings[0].origin) == (1, "regression")


@pytest.mark.parametrize("order", [1, -1])
def test_a_regression_is_not_hidden_by_an_old_defect_that_it_is_merged_with(review, order):  # noqa: F811
    report = review(OLD, [CLAIM | NEVER, OWN][::order])
    assert (report.exit_code, report.findings[0].origin) == (1, "regression")


@pytest.mark.parametrize(
    ("proof", "verdict"),
    [(PROOF.splitlines(), "REVISE"), ({"a": PROOF}, "INCOMPLETE"), ("N/A", "APPROVED")],
)
def test_a_script_in_an_odd_shape_was_offered_all_the_same(review, proof, verdict):  # noqa: F811
    answer = CONFIRMED | {"void": "None. It shows the claim."}
    assert review(answer, [CLAIM | {"proof": proof}], require_proof=True).verdict == verdict


def test_no_rerun_pays_for_another_script(review):  # noqa: F811
    answer = CONFIRMED | {"proof": "mktemp; exit 1"}
    for calls in (2, 0):
        assert (review(answer, require_proof=True).exit_code, len(review.verifiers)) == (3, calls)


def test_a_defect_in_an_added_file_is_never_old(old_bug, repo):
    repo.write({"caller.sh": ". ./half.sh\nhalf 6\n"})
    report = old_bug(OLD, [OWN | {"file": "caller.sh"}])
    assert (report.verdict, report.findings[0].origin) == ("REVISE", "new")


def test_a_later_base_does_not_make_a_branchs_own_blocker_old(review, repo):  # noqa: F811
    repo.git("switch", "-c", "work")
    assert review(CONFIRMED, [OWN]).verdict == "REVISE"
    repo.commit("Go on", {"half.sh": BROKEN + "echo more\ntrap 'echo last' EXIT\n"})
    repo.write({"half.sh": BROKEN + "trap 'echo last' EXIT\n"})
    assert review(OLD, [OWN], base="HEAD").verdict == "REVISE"
    assert review.verifiers


def test_a_finding_is_old_for_one_base_only(old_bug, repo):
    assert old_bug(OLD, [OWN]).verdict == "APPROVED"
    repo.write({"other.txt": "More\n"})
    assert (old_bug(OLD, []).verdict, old_bug.verifiers) == ("APPROVED", [])
    repo.commit("Mend it", {"half.sh": SOUND})
    repo.write({"half.sh": BROKEN + "# A comment.\n"})
    report = old_bug(OLD, [OWN])
    assert (report.verdict, report.findings[0].origin) == ("REVISE", "regression")


@pytest.mark.parametrize(
    ("command", "tests"),
    [
        ("true", "pass"),
        ("echo not ok 1 - a; grep -q '/ 3' half.sh || echo not ok 2 - b; false", "broken"),
        ("grep -q '/ 3' half.sh", "broken"),
        ("echo FAILED a in 0.$$s; false", "unknown"),
        ("echo FAILED a; grep -q '/ 3' half.sh || echo FAILED b; false", "broken"),
    ],
)
def test_a_patch_is_held_against_the_projects_tests(repo, drive, command, tests):
    repo.commit("Add half", {"half.sh": SOUND})
    repo.write({"half.sh": BROKEN})
    replies = {"review": {"findings": [OWN]}, "verify": CONFIRMED}
    driver = drive(replies, seats="a", repo=repo, config=f'[environment]\ntest = "{command}"\n')
    [finding] = driver.run("changeset", seats="a").findings
    assert (finding.proof.tests, bool(finding.proof.tests_run)) == (tests, tests == "broken")


@pytest.mark.parametrize(("conceding", "verifiers"), [("ab", 1), ("a", 2)])
def test_a_dispute_ends_when_every_claimant_concedes(repo, drive, conceding, verifiers):
    def reply(step):
        if step.role == "rebuttal":
            return {"stands": step.seat not in conceding, "argument": "So it is"}
        return {"findings": [CLAIM | {"file": "app.py"}]} if step.role == "review" else REFUTED

    driver = drive(reply, "ab", repo)
    report = driver.run("changeset", seats="a,b")
    assert (report.verdict, len(report.findings[0].rulings)) == ("APPROVED", verifiers)
    assert sum(step.role == "verify" for step in driver.asked) == verifiers
