from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from moot_orchestrator.findings.grouping import MAX_GROUP, related
from moot_orchestrator.findings.identity import as_findings, identical
from moot_orchestrator.findings.places import Places
from moot_orchestrator.findings.verdict import SEVERITIES, verdict
from moot_orchestrator.results import Claim, Finding, Gate

CLAIMS = st.lists(
    st.builds(
        Claim,
        seat=st.sampled_from("abc"),
        file=st.sampled_from(["a.py", "b.py", "gone.py"]),
        line=st.integers(0, 60),
        severity=st.sampled_from(SEVERITIES),
        claim=st.sampled_from(["Leaks a handle", "leaks a  handle.", "Off by one", "?", "同じ"]),
    ),
    max_size=80,
)


def places():
    return Places({"a.py": "same\n" * 50, "b.py": "x\n"}.get)


def claim(text, file="a.py", line=1):
    return Claim(seat="s", file=file, line=line, severity="major", claim=text)


@given(CLAIMS)
def test_merging_loses_no_claim_and_keeps_the_highest_severity(claims):
    findings = as_findings(identical(claims), places())
    assert Counter(c for finding in findings for c in finding.claims) == Counter(set(claims))
    assert len({finding.id for finding in findings}) == len(findings)
    for finding in findings:
        assert finding.severity == min((c.severity for c in finding.claims), key=SEVERITIES.index)
        assert finding.anchored == (finding.line <= {"a.py": 50, "b.py": 1}.get(finding.file, -1))


@given(CLAIMS)
def test_groups_are_disjoint_and_bounded(claims):
    groups = related(claims)
    members = [index for group in groups for index in group]
    assert len(members) == len(set(members))
    assert all(2 <= len(group) <= MAX_GROUP for group in groups)


def test_nearby_lines_and_like_wordings_are_grouped_and_nothing_else():
    claims = [
        claim("The lock is never released", line=10),
        claim("Deadlock on error", line=14),
        claim("parseConfig drops the timeout setting", line=200),
        claim("Timeout setting is dropped by parse_config", file="b.py"),
        claim("A typo in the banner", line=400),
    ]
    assert related(claims) == [[0, 1], [2, 3]]


def test_claims_that_differ_in_an_operator_are_not_merged_by_code():
    assert len(identical([claim("fails if a < b"), claim("fails if a > b")])) == 2


@pytest.mark.parametrize(
    ("found", "gaps", "expected"),
    [
        ([], [], "APPROVED"),
        ([("major", "refuted"), ("critical", "dismissed"), ("minor", "confirmed")], [], "APPROVED"),
        ([("minor", "contested")], ["a seat failed"], "INCOMPLETE"),
        ([("major", "contested")], ["a seat failed"], "SPLIT"),
        ([("major", "contested"), ("major", "unverified")], ["a seat failed"], "REVISE"),
    ],
)
def test_the_verdict(found, gaps, expected):
    findings = [
        Finding(id="", file="", line=0, claim="", claims=(), severity=severity, status=status)
        for severity, status in found
    ]
    assert verdict(findings, Gate(gaps=gaps)) == expected
