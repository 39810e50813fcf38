"""Ledger entries for what formats 1 and 2 kept in runs, dismissals and pull requests' notes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from moot_orchestrator.changes.records import SHORT_ID
from moot_orchestrator.findings.ledger import (
    UNKNOWN,
    Applied,
    Claimed,
    Dismissed,
    Entry,
    Ruled,
    Sighting,
    Tried,
    claim_mark,
    entry_id,
    said,
    stamp,
)
from moot_orchestrator.findings.revisions import as_applied
from moot_orchestrator.findings.verdict import highest
from moot_orchestrator.records import Run
from moot_orchestrator.results import Dismissal, Finding, Result, Ruling


def of_store(
    results: Iterable[tuple[Run, str | None]],
    applied: Mapping[str, str],
    dismissals: Iterable[tuple[str, str]],
) -> dict[str, list[Entry]]:
    """By project. `results` are the runs, oldest first, and `dismissals` are by their table."""
    entries: dict[str, dict[str, Entry]] = defaultdict(dict)
    # A finding could take on other ids from one run to the next. The first that it had stays.
    first_ids: dict[tuple[str, str], str] = {}
    last_seen: dict[tuple[str, str], Sighting] = {}

    def named(project: str, finding: Finding) -> Finding:
        names = (finding.id, *finding.aliases)
        first = next((first_ids[project, n] for n in names if (project, n) in first_ids), names[0])
        first_ids.update({(project, n): first for n in names if (project, n) not in first_ids})
        return finding.but(id=first, aliases=tuple(name for name in names if name != first))

    for run, stored in results:
        if not (stored and run.snapshot and run.flow in ("changeset", "fix")) or run.evaluation:
            continue
        result = as_applied(Result.model_validate_json(stored), applied.get(run.id))
        snapshot, project = run.snapshot, run.snapshot.project
        pull = run.branch.removeprefix("pull/")
        if run.branch != pull and pull.isdecimal():  # Format 1 had no field for it.
            run = run.but(pull_request=int(pull))
        content = {
            "tree": result.target.digest or snapshot.tree,
            "base_tree": snapshot.base_tree,
            "fork": (result.target.base or "")[:SHORT_ID],
            "head": (result.target.head or "")[:SHORT_ID],
        }
        for finding in (*result.findings, *result.earlier):
            finding = named(project, finding)
            # Such a run only listed it, on content that nobody had looked at for it.
            if finding.history == "not_reexamined" and (project, finding.id) in last_seen:
                continue
            for entry in of_finding(finding, stamp(run), content):
                entries[project].setdefault(entry.id, entry)
                last_seen[project, finding.id] = entry.at

    for table, stored in dismissals:
        project, dismissal = table.partition(":")[2], Dismissal.model_validate_json(stored)
        finding = named(project, dismissal.finding)
        if (project, finding.id) not in last_seen:
            for entry in of_finding(finding.but(history=None), {}, {}):
                entries[project].setdefault(entry.id, entry)
        dismissed = Dismissed(
            id=entry_id("dismissed", finding.id),
            finding=finding.id,
            user=dismissal.user,
            at=last_seen.get((project, finding.id)) or _sighting(finding, {}),
            dismissal=dismissal.but(finding=finding),
            complete=False,
        )
        entries[project][dismissed.id] = dismissed
    return {project: list(found.values()) for project, found in entries.items()}


def of_finding(
    finding: Finding, source: Mapping[str, Any], content: Mapping[str, Any]
) -> Iterator[Claimed | Applied | Ruled | Tried]:
    """Each review that a finding stood in stored it again, and counts as having confirmed it."""
    at, name = _sighting(finding, content), finding.id
    common = {**source, "finding": name, "at": at, "complete": False}
    words = sorted({(claim.seat, claim.claim, claim.severity) for claim in finding.claims})
    claimed = highest(*(claim.severity for claim in finding.claims), finding.severity)
    first = said(finding).but(severity=claimed)
    yield Claimed(id=entry_id(name, words, finding.aliases), said=first, **common)
    yield Applied(id=entry_id(name, source.get("scope"), at.tree), **common)

    def ruled(ruling: Ruling, **more: Any) -> Ruled:
        marks = tuple(map(claim_mark, finding.claims))
        own = entry_id(name, ruling.model_dump(), more, at.tree)
        return Ruled(id=own, ruling=ruling, claimed=claimed, covers=marks, **common, **more)

    if finding.history == "resolved" or finding.status == "refuted":
        yield ruled(Ruling(verifier="moot", status="refuted", reason=finding.reason), final=True)
        return
    confirming = [ruling for ruling in finding.rulings if ruling.status == "confirmed"]
    if not confirming and finding.status in ("confirmed", "contested"):
        confirming = [Ruling(verifier="moot", status="confirmed", reason=finding.reason)]
    for ruling in confirming[-1:]:
        yield ruled(ruling)
    if finding.proved and finding.proof and finding.proof.change:
        proof = finding.proof.but(problem="")
        yield Tried(id=entry_id(name, proof.script), proof=proof, patch=finding.patch, **common)


def _sighting(finding: Finding, content: Mapping[str, Any]) -> Sighting:
    """A review fills in the blobs, if the snapshot is still kept."""
    cited = (finding.baseline or {}).get("cited", ())
    files = dict.fromkeys([finding.file, *(c.file for c in finding.claims), *cited], UNKNOWN)
    return Sighting(**finding.spot, **content, severity=finding.severity, files=files)
