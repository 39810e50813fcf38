"""Run each proof on the working tree. Passing is no approval, as nothing was reviewed."""

from moot_orchestrator.engine.api import Asked, snapshot
from moot_orchestrator.flows.common import proofs
from moot_orchestrator.records import Record, ScriptRun, Verdict
from moot_orchestrator.results import Finding, Result, Target


class RecheckRequest(Record):
    findings: tuple[Finding, ...]
    notes: tuple[str, ...] = ()


def recheck(request: RecheckRequest) -> Result:
    tree = snapshot()
    assert tree is not None, "a recheck always has a repository"
    runs = proofs.run_again({f"proof/{f.id}": f.proof.script for f in request.findings if f.proof})
    hangs = [bool(f.proof and f.proof.change and f.proof.change.hung) for f in request.findings]
    outcomes = set(map(proofs.outcome, runs, hangs))
    verdict: Verdict | None = None
    if outcomes != {"passed"}:
        verdict = "REVISE" if "failed" in outcomes else "INCOMPLETE"
    return Result(
        verdict=verdict,
        target=Target(digest=tree.id),
        notes=request.notes,
        outcome={
            "proofs": [
                finding.model_dump(include={"id", "file", "line", "claim"})
                | {"outcome": proofs.outcome(step, hung), "problem": proofs.why_unclear(step, hung)}
                | {"output": _failure(step)}
                for finding, step, hung in zip(request.findings, runs, hangs, strict=True)
            ]
        },
    )


def _failure(step: Asked[ScriptRun]) -> str:
    run = proofs.result(step)
    return run.output if run and proofs.outcome(step) == "failed" else ""
