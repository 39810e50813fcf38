"""Verify each given claim as a review would. It approves nothing, as no seat sat."""

from moot_orchestrator.findings.identity import as_findings
from moot_orchestrator.findings.verdict import highest
from moot_orchestrator.flows.changeset.briefing import Briefing
from moot_orchestrator.flows.changeset.flow import checker_of, reviewed
from moot_orchestrator.flows.changeset.request import ChangesetRequest
from moot_orchestrator.flows.common.run_ledger import RunLedger
from moot_orchestrator.flows.verify.options import VerifyOptions
from moot_orchestrator.results import Claim, Result, Target

CLAIMANT = "commenter"


class VerifyRequest(ChangesetRequest, VerifyOptions):
    pass


def verify(request: VerifyRequest) -> Result:
    content = reviewed(request, request.change.files)
    # Each is claimed to block, since the rules for lifting a blocker are those that matter.
    severity = highest("major", request.fail_on)
    claims = [Claim(seat=CLAIMANT, severity=severity, **dict(one)) for one in request.claims]
    ledger = RunLedger(content, request.fail_on, request.debate)
    checker = checker_of(request, Briefing.of(request), ledger)
    # None are merged: a right and a wrong claim about one line would get one ruling.
    apart = as_findings(([claim] for claim in claims), content.places)
    findings = checker.verify(apart)
    ids = {finding.claims[0]: finding.id for finding in apart}
    return Result(
        verdict="INCOMPLETE" if checker.unanswered else None,
        target=Target(base=request.change.base or None, digest=content.id),
        findings=tuple(findings),
        notes=request.notes,
        outcome={"findings": [ids[claim] for claim in claims]},
    )
