"""Knowing a finding again in a later run, where code alone can tell."""

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence

from moot_orchestrator.findings.grouping import wording
from moot_orchestrator.findings.places import Places
from moot_orchestrator.results import CoverageRow, Excerpt, Finding

LIKE_LINES = 50
"""Of the lines that read the same, so many of the nearest are told apart by the code around."""


def flagged_code(finding: Finding) -> str:
    excerpt = finding.excerpt
    return excerpt.lines[finding.line - excerpt.start].strip() if excerpt else ""


def _around(excerpt: Excerpt | None, line: int) -> set[tuple[int, str]]:
    """The code beside a line, by its distance from it."""
    numbered = enumerate(excerpt.lines, excerpt.start - line) if excerpt else ()
    return {(distance, text.strip()) for distance, text in numbered if distance}


def moved(finding: Finding, places: Places, renames: Mapping[str, str]) -> Finding:
    """An earlier finding, where its line is now. It is not anchored if that line is gone."""
    path = renames.get(finding.file, finding.file)
    claims = tuple(claim.but(file=renames.get(claim.file, claim.file)) for claim in finding.claims)
    finding = finding.but(file=path, claims=claims)
    if finding.excerpt is None:
        return finding.but(anchored=finding.anchored and places.has(path, 0))
    was = _around(finding.excerpt, finding.line)
    lines = places.find(path, flagged_code(finding))
    if not lines:
        return finding.but(anchored=False)
    nearest = heapq.nsmallest(LIKE_LINES, lines, key=lambda line: abs(line - finding.line))
    line = max(nearest, key=lambda line: len(was & _around(places.excerpt(path, line), line)))
    return finding.but(line=line, anchored=True, excerpt=places.excerpt(path, line))


def covers(old: Finding, new: Finding) -> bool:
    """A dismissal says nothing of a file that its finding did not name."""
    named = {old.file, *(claim.file for claim in old.claims)}
    return old.status != "dismissed" or all(claim.file in named for claim in new.claims)


def same_words(findings: Sequence[Finding], known: Sequence[Finding]) -> dict[str, Finding]:
    """The known finding that each finding repeats word for word, by the latter's id."""
    by_id = {old.id: old for old in known}
    matches = {new.id: by_id.pop(new.id) for new in findings if new.id in by_id}
    by_words: dict[tuple[str, str], dict[int, Finding]] = defaultdict(dict)
    for new in findings:
        for claim in new.claims:
            by_words[claim.file, wording(claim.claim)][claim.line] = new
    # Those whose line is still there choose first.
    for old in sorted(by_id.values(), key=lambda old: not old.anchored):
        candidates = [
            new
            for claim in old.claims
            for new in _in_its_place(old, by_words[old.file, wording(claim.claim)])
            if new.id not in matches and covers(old, new)
        ]
        if candidates:
            matches[min(candidates, key=lambda new: abs(new.line - old.line)).id] = old
    return matches


def _in_its_place(old: Finding, by_line: Mapping[int, Finding]) -> list[Finding]:
    """The same words about other code are another defect, unless the known line was edited.

    To take a finding for a dismissed one hides it, so there the code around must be as it was.
    """
    if old.anchored:
        return [by_line[old.line]] if old.line in by_line else []
    was = _around(old.excerpt, old.line)
    return [
        new
        for new in by_line.values()
        if old.status != "dismissed" or _around(new.excerpt, new.line) == was
    ]


def fate(old: Finding, row: CoverageRow | None) -> Finding:
    """An earlier finding, after `moved`, that this review did not make again."""
    if row is None:
        resolved = old.excerpt is not None and not old.anchored
    else:
        looked_again = not old.anchored or bool(set(old.seats) & set(row.seats))
        resolved = row.state == "reviewed" and looked_again
    return old.but(history="resolved" if resolved else "not_reexamined")
