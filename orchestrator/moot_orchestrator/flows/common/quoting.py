"""Quoting claims and their code in the prompts of the agents that verify or defend them."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from moot_orchestrator.changes.records import FileChange
from moot_orchestrator.changes.render import LEGEND, quoted, render, source_first
from moot_orchestrator.engine.api import environment
from moot_orchestrator.findings.grouping import Placed, wording
from moot_orchestrator.findings.ledger import Dismissed, Sighting
from moot_orchestrator.findings.places import Places
from moot_orchestrator.flows.common.guidance import cut
from moot_orchestrator.prompts import Prompts, fence
from moot_orchestrator.results import Claim, Excerpt, Finding, Proof, ProofRun, Rebuttal, Ruling

prompt = Prompts(__file__)
CONTEXT_LINES = 30
HUNK_LINES = 300
HUNKS = 3
RULINGS = 4
EDITS_BYTES = 12_000
OUTPUT_CHARS = 1500


def claims_and_code(finding: Finding, places: Places, change: FileChange | None) -> str:
    """The claims without their authors, and the code that they are about."""
    claims = [c.model_dump(exclude={"seat"}, exclude_defaults=True) for c in distinct(finding)]
    parts = [fence("claims", json_lines(claims))]
    if around := code(places.excerpt(finding.file, finding.line, CONTEXT_LINES)):
        parts += ["The text around that place, as it now stands:", fence("excerpt", around)]
    elif not finding.anchored:
        parts.append("The reviewed content has no such place. It may be deleted, or misnamed.")
    if change:
        near = [
            hunk
            for hunk in change.hunks
            if len(hunk.lines) <= HUNK_LINES
            and (not finding.line or -HUNK_LINES < hunk.new_start - finding.line < CONTEXT_LINES)
        ]
        # The line's own hunk is the last that starts at or before it.
        own = max(sum(hunk.new_start <= finding.line for hunk in near) - 1, 0)
        diff = render([change.but(hunks=tuple(near[max(own - 1, 0) :][:HUNKS]))])
        parts += [f"The nearest short parts of the change. {LEGEND}", fence("diff", diff)]
    return "\n\n".join(parts)


def refutation(ruling: Ruling) -> str:
    rating = f"The defect is real, but only {ruling.severity}.\n" if ruling.severity else ""
    rating += "The defect is real, but the change did not cause it.\n" * (ruling.origin == "old")
    rating += ruling.void and f"The proof does not show it: {ruling.void}\n"
    return fence("refutation", f"{rating}{ruling.reason}\n{ruling.evidence}".strip())


def dispute(first: Ruling, rebuttals: Sequence[Rebuttal]) -> str:
    answers = [rebuttal.model_dump(exclude={"seat"}) for rebuttal in rebuttals]
    shown = fence("rebuttals", json_lines(answers) or "None was received.")
    return prompt("dispute", refutation=refutation(first), rebuttals=shown)


def what_happened(
    finding: Finding,
    stood: Sequence[Sighting],
    rulings: Sequence[Ruling],
    edits: Sequence[FileChange] | None,
    facts: Sequence[str],
    rerun: ProofRun | None,
    shows_proof: bool,
) -> str:
    """For the verifiers of a finding from an earlier review."""
    parts = [part for at in stood for part in _then_and_now(at, edits)]
    if said := [
        r.model_dump(exclude={"verifier", "opened"}, exclude_defaults=True)
        for r in rulings[-RULINGS:]
    ]:
        parts += ["What verifiers said before:", fence("rulings", json_lines(said))]
    if finding.proved and finding.proof and shows_proof:
        parts += ["Its proof, with its runs when it last failed:", *_runs(finding.proof)]
    if rerun:
        parts += [f"Now the proof exits {rerun.code}:", fence("output", rerun.output)]
    parts += [prompt("fact", fact=fence("fact", fact)) for fact in facts[-RULINGS:]]
    return prompt("since", facts="\n\n".join(parts))


def dismissed(entry: Dismissed, edits: Sequence[FileChange] | None) -> str:
    parts = [
        "The reason:",
        fence("reason", entry.dismissal.reason),
        *_then_and_now(entry.at, edits),
    ]
    return prompt("dismissed", facts="\n\n".join(parts))


def _then_and_now(at: Sighting, edits: Sequence[FileChange] | None) -> list[str]:
    if at.private:
        return []
    was = f"{quoted(at.file)}\n{code(at.excerpt)}"
    parts = ["Its place read so:", fence("earlier excerpt", was)] if at.excerpt else []
    if edits is None:
        return [*parts, "That snapshot is no longer kept, so the edits since cannot be shown."]
    files = source_first(edits)
    diff = render(sorted(files, key=lambda file: (file.old_path or file.path) not in at.files))
    return [*parts, "The edits since:", fence("edits", cut(diff, EDITS_BYTES) or "None.")]


def code(excerpt: Excerpt | None) -> str:
    lines = enumerate(excerpt.lines, excerpt.start) if excerpt else ()
    return "\n".join(f"{number} {text}" for number, text in lines)


def distinct(finding: Finding) -> list[Claim]:
    """The claims without repeated wordings, starting with the one that the finding shows."""
    unique: dict[tuple[str, int, str], Claim] = {}
    for claim in sorted(finding.claims, key=lambda claim: claim.claim != finding.claim):
        unique.setdefault((claim.file, claim.line, wording(claim.claim)), claim)
    return list(unique.values())


def numbered(items: Sequence[Placed]) -> list[dict[str, Any]]:
    return [
        {"id": f"c{number}", "file": item.file, "line": item.line, "claim": item.claim}
        for number, item in enumerate(items, 1)
    ]


def json_lines(objects: Iterable[dict[str, Any]]) -> str:
    return "\n".join(json.dumps(value, ensure_ascii=False) for value in objects)


def severities() -> str:
    return prompt("severities")


def script_rules() -> str:
    """Empty if this run may not run the project's code."""
    ready = environment()
    return prompt("script", seconds=f"{ready.timeout:g}") if ready else ""


def tried(name: str, proof: Proof, patch: str | None = None) -> str:
    """The prompt of that name, with the script and its runs."""
    problem = [fence("problem", proof.problem)] if proof.problem else []
    mend = [fence("patch", cut(patch, OUTPUT_CHARS))] if patch else []
    return prompt(name, runs="\n\n".join([*problem, *_runs(proof), *mend]))


def _runs(proof: Proof) -> list[str]:
    runs = {
        "On the change": proof.change,
        "On the base": proof.base,
        "With the patch": proof.patched,
    }
    return [fence("script", proof.script)] + [
        f"{where}, it {'ran out of time' if run.hung else f'exited {run.code}'}:\n\n"
        + fence("output", run.output[-(OUTPUT_CHARS if run.code else OUTPUT_CHARS // 5) :])
        for where, run in runs.items()
        if run
    ]
