"""Ranking findings, and the verdict."""

from collections.abc import Iterable, Sequence
from typing import get_args

from moot_orchestrator.records import Severity, Verdict
from moot_orchestrator.results import Finding, Gate

SEVERITIES: tuple[Severity, ...] = get_args(Severity)
"""Most severe first."""


def reaches(severity: Severity, threshold: Severity) -> bool:
    return SEVERITIES.index(severity) <= SEVERITIES.index(threshold)


def rank(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(
        findings, key=lambda f: (SEVERITIES.index(f.severity), -len(f.seats), f.file, f.line, f.id)
    )


def verdict(findings: Sequence[Finding], gate: Gate) -> Verdict:
    serious = {finding.status for finding in findings if reaches(finding.severity, gate.fail_on)}
    if serious & {"confirmed", "unverified"}:
        return "REVISE"
    if "contested" in serious:
        return "SPLIT"
    return "INCOMPLETE" if gate.gaps else "APPROVED"
