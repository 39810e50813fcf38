"""Put one finding to verifiers again. That it is lifted approves nothing, as no seat sat."""

from moot_orchestrator.errors import NotFound
from moot_orchestrator.findings.ledger import Disputed
from moot_orchestrator.findings.verdict import blocks
from moot_orchestrator.flows.changeset.briefing import Briefing
from moot_orchestrator.flows.changeset.flow import checker_of, reviewed
from moot_orchestrator.flows.changeset.recall import Recall
from moot_orchestrator.flows.changeset.request import ChangesetRequest
from moot_orchestrator.flows.dispute.options import DisputeOptions
from moot_orchestrator.records import Verdict
from moot_orchestrator.results import Result, Target

HEARD = (
    "It was disputed on this very content before, so no verifier was asked. Dispute it after your "
    "next edit, or dismiss it."
)


class DisputeRequest(ChangesetRequest, DisputeOptions):
    pass


def dispute(request: DisputeRequest) -> Result:
    content, notes = reviewed(request, request.change.files), request.notes
    recall = Recall(request, content)
    ledger = recall.ledger(recall.named(request.finding))
    if not ledger.entries:
        raise NotFound(f"This repository has no finding {request.finding}. Review it first.")
    [name] = ledger.entries
    before = ledger.state(name).finding
    if before.stands:
        cause = [content.id, ledger.run]
        ledger.add(ledger.entry(Disputed, name, cause, tree=content.id, fact=request.fact))
        notes += () if ledger.state(name).disputed else (HEARD,)

    checker = checker_of(request, Briefing.of(request), ledger)
    checker.settle()
    finding = checker.finding(name)
    stands = blocks(finding, request.fail_on if blocks(before, request.fail_on) else "nit")
    verdict: Verdict = "INCOMPLETE" if ledger.state(name).disputed else "REVISE"
    return Result(
        verdict=verdict if stands else None,
        target=Target(base=request.change.base or None, digest=content.id),
        findings=(finding,),
        notes=notes,
    )
