"""Knowing a finding again in a later run, where code alone can tell."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from moot_orchestrator.findings.grouping import wording
from moot_orchestrator.findings.places import Places
from moot_orchestrator.results import CoverageRow, Finding


def flagged_code(finding: Finding) -> str:
    excerpt = finding.excerpt
    return excerpt.lines[finding.line - excerpt.start].strip() if excerpt else ""


def moved(finding: Finding, places: Places, renames: Mapping[str, str]) -> Finding:
    """An earlier finding, where its line is now. It is not anchored if that line is gone."""
    path = renames.get(finding.file, finding.file)
    if finding.excerpt is None:
        return finding.but(file=path, anchored=finding.anchored and places.has(path, 0))
    line = places.find(path, flagged_code(finding), finding.line)
    if line is None:
        return finding.but(file=path, anchored=False)
    return finding.but(file=path, line=line, anchored=True, excerpt=places.excerpt(path, line))


def same_words(findings: Sequence[Finding], known: Sequence[Finding]) -> dict[str, Finding]:
    """The known finding that each finding repeats word for word, by the latter's id.

    The same words about other code are another defect, unless the known one's line was edited.
    """
    by_id = {old.id: old for old in known}
    matches = {new.id: by_id.pop(new.id) for new in findings if new.id in by_id}
    by_words = defaultdict(list)
    for new in findings:
        for claim in new.claims:
            by_words[claim.file, wording(claim.claim)].append(new)
    for old in by_id.values():
        candidates = [
            new
            for claim in old.claims
            for new in by_words.get((old.file, wording(claim.claim)), ())
            if new.id not in matches
            and (not old.anchored or flagged_code(new) == flagged_code(old))
        ]
        if candidates:
            matches[min(candidates, key=lambda new: abs(new.line - old.line)).id] = old
    return matches


def fate(old: Finding, row: CoverageRow | None) -> Finding:
    """An earlier finding, after `moved`, that this review did not make again."""
    if row is None:
        resolved = old.excerpt is not None and not old.anchored
    else:
        looked_again = not old.anchored or bool(set(old.seats) & set(row.seats))
        resolved = row.state == "reviewed" and looked_again
    return old.but(history="resolved" if resolved else "not_reexamined")
