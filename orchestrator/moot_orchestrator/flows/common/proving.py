"""The steps that a finding needs for its proof, each entered in the ledger."""

from collections.abc import Iterable

from moot_orchestrator.engine.api import Asked, run_script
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
            script=reply.proof or "",
            patch=reply.patch or "",
            last_try=last_try,
        )
        panel.ledger.add(offer)


def try_scripts(panel: Verifiers, due: Due) -> None:
    attempts = [
        proofs.Attempt(
            panel.key(f"proof/{offer.step}", found.finding),
            offer.script.replace("\r\n", "\n"),
            offer.patch,
        )
        for found, offer in due
        if panel.proves
    ]
    results = proofs.prove(attempts, panel.patch)
    tests = panel.project_tests if any(patch for _, patch in results) else None
    tested = [
        run_script(tests[0], key=f"{attempt.key}/tests", patch=patch) if tests and patch else None
        for attempt, (_, patch) in zip(attempts, results, strict=True)
    ]
    for (found, offer), (proof, patch), after in zip(due, results, tested, strict=False):
        proof = proofs.with_tests(proof, tests[1], after) if tests and after else proof
        at, cause = panel.ledger.content.sighting(found.finding), [offer.id, proof.model_dump()]
        fields = {"at": at, "offer": offer.id, "proof": proof, "patch": patch}
        tried = panel.ledger.entry(Tried, offer.finding, cause, by_seat=offer.by_seat, **fields)
        panel.ledger.add(tried)


def run_proofs(panel: Verifiers, due: Due) -> None:
    content = panel.ledger.content
    scripts = {panel.key("proof/open", found.finding): t.proof.script for found, t in due}
    bases = [
        run_script(script, key=f"{key}/base", base=True)
        if panel.proves and tried.at.base_tree != content.base_tree
        else None
        for (key, script), (_, tried) in zip(scripts.items(), due, strict=True)
    ]
    steps = proofs.run_again(scripts, panel.patch) if panel.proves else [None] * len(due)
    for (_, tried), step, base in zip(due, steps, bases, strict=True):
        hung = bool(tried.proof.change and tried.proof.change.hung)
        if step and (result := proofs.result(step, hung)):
            fields = {"proof": tried.id, "tree": content.id, "result": result}
            if base:
                fields |= {"base_tree": content.base_tree, "base": proofs.result(base, hung)}
            cause = [tried.id, content.id, panel.ledger.run]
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
            more, key = quoting.tried("prove-again", finding.proof), f"{offer.step}-proof"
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
        here, run = panel.ledger.content.id, panel.ledger.run
        if not any(
            (o.run == run and not o.by_seat) or (o.last_try and o.tree == here) for o in offers
        ):
            gaps.append(f"no verifier that could run code answered on {finding.place}")
        elif finding.proof and not finding.proof.passes_on_change:
            gaps.append(f"the script for {finding.place} showed nothing: {finding.proof.problem}")
    return gaps
