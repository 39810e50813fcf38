"""A flood of claims costs a bounded number of steps, and what is not verified still blocks."""

import pytest

from moot import MootError
from tests.flows.helpers import by_role, claim, found, ruling, steps


@pytest.fixture
def flood(repo, drive):
    repo.write({"big.py": "".join(f"def f{n}():\n    return {n}\n" for n in range(300))})

    def flood(severities, status="refuted", config="", **options):
        made = [claim(f"w{n}", 2 * n + 2, how, "big.py") for n, how in enumerate(severities)]
        replies = by_role(review=found(*made), collapse={"groups": []}, verify=ruling(status))
        flood.driver = drive(replies, "a", repo, config=config)
        return flood.driver.run("changeset", seats="a", **options)

    return flood


def test_the_hundred_most_severe_are_verified_and_the_report_says_so(flood):
    report = flood(["minor"] * 30 + ["major"] * 100)
    assert len(steps(report, "verify")) == 100
    assert {(f.severity, f.status) for f in report.findings} == {
        ("major", "refuted"),
        ("minor", "unverified"),
    }
    assert any("30 more stand as unverified" in note for note in report.notes)


def test_a_blocker_past_the_limit_blocks_until_the_limit_is_raised(flood):
    report = flood(["major"] * 3, config="[review]\nmax_verified = 2\n")
    assert (report.verdict, len(steps(report, "verify"))) == ("REVISE", 2)
    raised = flood.driver.run("changeset", seats="a", max_verified=3)
    assert raised.verdict == "APPROVED"
    assert sum(not step.cached for step in raised.steps) == 1


@pytest.mark.parametrize(("fail_on", "verified"), [("major", 0), ("nit", 2)])
def test_a_nit_is_verified_only_if_it_can_block(flood, fail_on, verified):
    report = flood(["nit"] * 2, fail_on=fail_on)
    assert (report.verdict, len(steps(report, "verify"))) == ("APPROVED", verified)
    assert len(report.findings) == 2


def test_require_proof_does_not_approve_over_a_blocker_past_the_limit(flood):
    report = flood(["major"] * 2, config="[environment]\n", max_verified=1, require_proof=True)
    assert report.verdict == "INCOMPLETE"


def test_a_limit_of_nothing_is_refused(flood):
    with pytest.raises(MootError, match=r"max.verified"):
        flood(["major"], max_verified=0)
