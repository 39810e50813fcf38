"""The steps that a finding needs for its proof, each entered in the ledger."""

from collections.abc import Iterable

from moot_orchestrator.engine.api import Asked
from moot_orchestrator.findings.ledger import (
    Offered,
    Reran,
    Tried,
)
from moot_orchestrator.flows.common import proofs, quoting
from moot_orchestrator.flows.common.replies import Verification
from moot_orchestrator.flows.common.verifiers import Due, Verifiers
from moot_orchestrator.prompts import Prompts
from moot_orchestrator.results import Finding

prompt = Prompts(__file__)


def note_offer(
    panel: Verifiers, finding: Finding, step: Asked[Verification], last_try: bool
) -> None:
    if panel.proves and step.seat.repo_access and (reply := step.reply):
        offer = panel.ledger.entry(
            Offered,
            finding.id,
            [panel.ledger.run, step.step.id],
            tree=panel.ledger.content.id,
            step=step.step.key.removeprefix(panel.prefix).partition("/")[0],
            verifier=step.seat.name,
            script=(reply.proof or "").replace("\r\n", "\n"),
            patch=reply.patch or "",
            last_try=last_try,
        )
        panel.ledger.add(offer)


def try_scripts(panel: Verifiers, due: Due) -> None:
    attempts = [
        proofs.Attempt(panel.key(f"proof/{offer.step}", found.finding), offer.script, offer.patch)
        for found, offer in due
        if panel.proves
    ]
    for (found, offer), (proof, patch) in zip(
        due, proofs.prove(attempts, panel.patch), strict=False
    ):
        at, cause = panel.ledger.content.sighting(found.finding), [offer.id, proof.model_dump()]
        fields = {"at": at, "offer": offer.id, "proof": proof, "patch": patch}
        panel.ledger.add(panel.ledger.entry(Tried, offer.finding, cause, **fields))


def run_proofs(panel: Verifiers, due: Due) -> None:
    scripts = {panel.key("proof/open", found.finding): t.proof.script for found, t in due}
    steps = proofs.run_again(scripts, panel.patch) if panel.proves else [None] * len(due)
    for (_, tried), step in zip(due, steps, strict=True):
        if step and (result := proofs.result(step)):
            tree = panel.ledger.content.id
            fields = {"proof": tried.id, "tree": tree, "result": result}
            cause = [tried.id, tree, panel.ledger.run]
            panel.ledger.add(panel.ledger.entry(Reran, tried.finding, cause, **fields))
        else:
            why = proofs.why_unclear(step) if step else "this run may not run the project's code"
            panel.unanswered[tried.finding] = {"reason": f"Its proof must run first, and {why}."}


def ask_for_scripts(panel: Verifiers, due: Due) -> None:
    """Once more after a script that showed nothing, or else only for --require-proof."""
    if not panel.proves or (due[0][1] is None and panel.why_no_script_runs()):
        return
    asked = []
    for found, offer in panel.admitted(due):
        finding, seat, more, key = found.finding, None, prompt("prove-only"), "prove"
        if offer and finding.proof:
            seat = next((seat for seat in panel.verifiers if seat.name == offer.verifier), None)
            more, key = quoting.failed_proof(finding.proof), f"{offer.step}-proof"
        step = panel.ask_verifier(finding, panel.key(key, finding), more, seat)
        asked.append((finding, step, offer is not None))
    for finding, step, last_try in asked:
        note_offer(panel, finding, step, last_try)


def gaps(panel: Verifiers, findings: Iterable[Finding]) -> list[str]:
    """With --require-proof an unproved finding does not block, so it must have had a chance."""
    unproved = [finding for finding in findings if not finding.proved]
    if unproved and (why := panel.why_no_script_runs()):
        return [f"no proof could run{why}"]
    gaps = []
    for finding in unproved:
        offers = (e for e in panel.ledger.entries[finding.id] if isinstance(e, Offered))
        asked = any(offer.run == panel.ledger.run for offer in offers)
        if not asked:
            gaps.append(f"no verifier that could run code answered on {finding.place}")
        elif finding.proof and proofs.had_no_chance(finding.proof):
            gaps.append(f"the proof for {finding.place} could not run: {finding.proof.problem}")
    return gaps
