"""Ranking findings, and the verdict."""

from collections.abc import Iterable, Sequence
from typing import get_args

from moot_orchestrator.findings.revisions import as_applied
from moot_orchestrator.records import Run, Severity, Verdict
from moot_orchestrator.results import Dismissal, Finding, Gate, Result

SEVERITIES: tuple[Severity, ...] = get_args(Severity)
"""Most severe first."""


def reaches(severity: Severity, threshold: Severity) -> bool:
    return SEVERITIES.index(severity) <= SEVERITIES.index(threshold)


def highest(*severities: Severity) -> Severity:
    return min(severities, key=SEVERITIES.index)


def rank(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(
        findings,
        key=lambda f: (
            not f.proved,
            SEVERITIES.index(f.severity),
            -len(f.seats),
            f.file,
            f.line,
            f.id,
        ),
    )


def blocks(finding: Finding, fail_on: Severity) -> bool:
    return finding.stands and finding.origin != "old" and reaches(finding.severity, fail_on)


def can_block(finding: Finding, gate: Gate) -> bool:
    """Whether it holds up the verdict for as long as it stands."""
    serious = finding.origin != "old" and reaches(finding.severity, gate.fail_on)
    return serious and (finding.proved or not gate.require_proof)


def only_read(findings: Iterable[Finding], gate: Gate) -> list[Finding]:
    """The findings that would block, if the gate did not ask for a proof."""
    return [
        finding
        for finding in findings
        if blocks(finding, gate.fail_on) and not can_block(finding, gate)
    ]


def verdict(findings: Sequence[Finding], gate: Gate) -> Verdict:
    serious = {finding.status for finding in findings if can_block(finding, gate)}
    if serious & {"confirmed", "unverified"}:
        return "REVISE"
    if "contested" in serious:
        return "SPLIT"
    return "INCOMPLETE" if gate.gaps else "APPROVED"


def judged(
    run: Run, result: Result, dismissals: Sequence[Dismissal] = (), applied: str | None = None
) -> Result:
    """A run's result as it stands now. Every report and list takes its verdict from here.

    `applied` is the digest of the revision that has become the user's content, if one has.
    """
    result = as_applied(result, applied)
    if run.flow == "changeset":
        result = result.but(
            findings=tuple(with_dismissals(result.findings, dismissals)),
            earlier=tuple(with_dismissals(result.earlier, dismissals)),
        )
    if run.state != "finished":
        # The result is a draft: nothing in it may pass for an approval.
        return result.but(verdict=run.verdict or "INCOMPLETE")
    return result.but(verdict=verdict(result.findings, result.gate)) if result.gate else result


def covers(dismissal: Dismissal, finding: Finding) -> bool:
    """A dismissal holds only while nobody rates its finding higher than it was then."""

    def claimed(one: Finding) -> Severity:
        return highest(one.severity, *(claim.severity for claim in one.claims))

    was = dismissal.finding
    return reaches(was.severity, finding.severity) and reaches(claimed(was), claimed(finding))


def with_dismissals(findings: Iterable[Finding], dismissals: Sequence[Dismissal]) -> list[Finding]:
    by_id = {name: d for d in dismissals for name in (*d.finding.aliases, d.finding.id)}

    def marked(finding: Finding) -> Finding:
        known = next((by_id[n] for n in (finding.id, *finding.aliases) if n in by_id), None)
        if known and covers(known, finding):
            return finding.but(status="dismissed", reason=known.reason, dismissed_by=known.user)
        return finding

    return list(map(marked, findings))
