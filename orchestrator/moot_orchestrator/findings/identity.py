"""The one answer to "is this the same finding?", and where a known one is now.

These are guesses. A wrong one may list a defect twice or cost a verifier, but lifts no block.
"""

import heapq
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from moot_orchestrator.changes.records import FileChange
from moot_orchestrator.findings.grouping import wording
from moot_orchestrator.findings.ledger import Claimed, Entry, Ruled, opening
from moot_orchestrator.findings.places import Places, clipped
from moot_orchestrator.findings.verdict import SEVERITIES, highest, rank
from moot_orchestrator.masking import MARK, stands_for
from moot_orchestrator.records import digest
from moot_orchestrator.results import Claim, Excerpt, Finding, Place

LIKE_LINES = 50
"""Of the lines that read the same, so many of the nearest are told apart by the code around."""


def identical(claims: Iterable[Claim]) -> list[list[Claim]]:
    """Claims with the same place and the same wording, in order of place."""
    same: dict[tuple[str, int, str], list[Claim]] = {}
    for claim in dict.fromkeys(claims):
        same.setdefault((claim.file, claim.line, wording(claim.claim)), []).append(claim)
    return [same[key] for key in sorted(same)]


def as_findings(groups: Iterable[Sequence[Claim]], places: Places) -> list[Finding]:
    """One ranked finding for each group. Two runs that make the same one give it the same id."""
    findings = []
    taken: Counter[str] = Counter()
    for claims in groups:
        lead = min(
            claims, key=lambda c: (not places.has(c.file, c.line), SEVERITIES.index(c.severity))
        )
        place = places.place(lead.file, lead.line)
        others = sorted({claim.file for claim in claims} - {lead.file})
        mark = digest(
            lead.file, wording(lead.claim), place.excerpt and place.excerpt.lines, *others
        )
        taken[mark] += 1
        findings.append(
            Finding(
                **dict(place),
                id=digest(mark, taken[mark])[:10],
                severity=highest(*(claim.severity for claim in claims)),
                claim=lead.claim,
                claims=tuple(claims),
            )
        )
    return rank(findings)


def as_made(entries: Sequence[Entry]) -> Finding:
    """All that seats have said of a finding, where it was last claimed or confirmed."""
    made = [entry for entry in entries if isinstance(entry, Claimed)]
    confirmed = [e for e in entries if isinstance(e, Ruled) and e.ruling.status == "confirmed"]
    last = next(e.at for e in reversed(entries) if e is made[-1] or e in confirmed[-1:])
    claims: dict[tuple[str, str, bool], list[Claim]] = {}
    for entry in made:
        newer = defaultdict(list)
        for claim in _at(entry.said.but(file=entry.at.file, line=entry.at.line), last).claims:
            key = claim.seat, opening(claim), (claim.file, claim.line) == (last.file, last.line)
            severity = highest(claim.severity, *(old.severity for old in claims.get(key, ())))
            newer[key].append(claim.but(severity=severity))
        claims |= newer
    return made[0].said.but(
        **last.spot,
        claim=made[-1].said.claim,
        severity=highest(*(entry.said.severity for entry in made)),
        claims=tuple(claim for same in claims.values() for claim in same),
        aliases=tuple(dict.fromkeys(name for entry in made for name in entry.said.aliases)),
    )


@dataclass(frozen=True)
class Finder:
    """Finds earlier findings in the content that is now under review."""

    places: Places
    changes: Mapping[str, FileChange]

    def same_line(self, old: Finding) -> Finding:
        """Where its line is, in its own definition. It is not anchored if that line is gone."""
        if MARK in old.file:  # It was read from a pull request's note, which is masked.
            whole = next((path for path in self.changes if stands_for(old.file, path)), old.file)
            old = _at(old, old.but(file=whole))
        path = self._renames.get(old.file, old.file)
        claims = tuple(c.but(file=self._renames.get(c.file, c.file)) for c in old.claims)
        old = old.but(file=path, claims=claims)
        if old.excerpt is None:
            return old.but(anchored=old.anchored and self.places.has(path, 0))
        lines = self.places.find(path, old.code)
        if position := old.position:
            lines = [n for n in lines if self.places.outline(path).scopes[n - 1] == position.scope]
            twins = [n for n in _nearest(old, lines) if self.places.position(path, n) == position]
            lines = twins or lines
        return self._likeliest(old, path, lines) if lines else old.but(anchored=False)

    def likeliest(self, old: Finding) -> Finding:
        """As `same_line`, or else where it may be after an edit, a rename or a move."""
        old = self.same_line(old)
        if old.anchored or old.excerpt is None:
            return old
        scope = old.position and old.position.scope
        if lines := scope and self.places.outline(old.file).lines_by_scope.get(scope):
            return self._likeliest(old, old.file, lines)
        for path in (old.file, *self._added.get(old.code, ())):
            if lines := self.places.find(path, old.code):
                return self._likeliest(old, path, lines)
        return old

    def as_it_was(self, old: Finding) -> Finding:
        """Not anchored, with the lines that it had, and under its file's present name."""
        path = self._renames.get(old.file, old.file)
        return _at(old, old.but(file=path, anchored=False))

    def _likeliest(self, old: Finding, path: str, lines: Iterable[int]) -> Finding:
        """At the line whose neighbours are most like those that its own had."""
        was = _around(old.excerpt, old.line)
        line = max(
            _nearest(old, lines), key=lambda n: len(was & _around(self.places.excerpt(path, n), n))
        )
        return _at(old, self.places.place(path, line))

    @cached_property
    def _renames(self) -> dict[str, str]:
        return {file.old_path: path for path, file in self.changes.items() if file.old_path}

    @cached_property
    def _added(self) -> dict[str, dict[str, None]]:
        """The files to which the change adds each line."""
        found: dict[str, dict[str, None]] = defaultdict(dict)
        for path, file in self.changes.items():
            for row in file.rows("+"):
                found[clipped(row.text).strip()][path] = None
        return found


class Known(NamedTuple):
    """A finding of the ledger that a new claim may be about."""

    finding: Finding
    dismissed: Finding | None = None
    """As it was dismissed. To take a claim for such a one hides it, so the test is stricter."""

    def may_be(self, new: Finding) -> bool:
        """A dismissal covers no copy of its code, and no file that it did not name."""
        named = {self.finding.file, *(claim.file for claim in self.finding.claims)}
        return self.dismissed is None or (
            same_code(self.dismissed, new) and all(claim.file in named for claim in new.claims)
        )


def repeats(findings: Sequence[Finding], known: Iterable[Known]) -> dict[str, str]:
    """By a new finding's id, that of the known one which it repeats word for word."""
    by_words = defaultdict(list)
    for new in findings:
        by_words[new.file, opening(new.claims[0])].append(new)
    found: dict[str, str] = {}
    # The same words about other code are another defect, unless the known line was edited.
    for old in sorted(known, key=lambda old: (not old.finding.anchored, bool(old.dismissed))):
        for claim in old.finding.claims:
            alike = by_words[claim.file, opening(claim)] or _unmasked(claim, findings)
            same = [new for new in alike if new.id not in found]
            same = [new for new in same if old.may_be(new) and _in_its_place(old, claim, new)]
            if same and (old.finding.anchored or old.finding.id not in found.values()):
                found[min(same, key=lambda new: abs(new.line - claim.line)).id] = old.finding.id
    return found


def unused_id(finding: Finding, taken: Collection[str], run: str) -> str:
    """A copy of a known finding's code hashes to that one's id, and is not that finding."""
    return digest(finding.id, run)[:10] if finding.id in taken else finding.id


def same_code(old: Finding, new: Finding) -> bool:
    """False if the new finding may be about a copy of the old one's code."""
    was, now = old.position, new.position
    if was is None or now is None or was == now:
        return True
    return was.scope == now.scope and not was.twin and old.code != new.code


def _unmasked(claim: Claim, findings: Sequence[Finding]) -> list[Finding]:
    """Those that say what a claim said before it was masked for a pull request's note."""
    here = (new for new in findings if new.file == claim.file) if MARK in claim.claim else ()
    return [new for new in here if stands_for(wording(claim.claim), wording(new.claim))]


def _in_its_place(known: Known, claim: Claim, new: Finding) -> bool:
    old = known.finding
    if old.anchored or not old.excerpt:
        return new.line == claim.line
    if known.dismissed:
        return _around(new.excerpt, new.line) == _around(old.excerpt, old.line)
    return not (old.position and new.position) or old.position.scope == new.position.scope


def _at(finding: Finding, place: Place) -> Finding:
    """The finding at another place, with the claims that were at its own."""
    own, there = (finding.file, finding.line), {"file": place.file, "line": place.line}
    claims = (c.but(**there) if (c.file, c.line) == own else c for c in finding.claims)
    return finding.but(**place.spot, claims=tuple(claims))


def _nearest(finding: Finding, lines: Iterable[int]) -> list[int]:
    return heapq.nsmallest(LIKE_LINES, lines, key=lambda line: abs(line - finding.line))


def _around(excerpt: Excerpt | None, line: int) -> set[tuple[int, str]]:
    """The code beside a line, by its distance from it."""
    numbered = enumerate(excerpt.lines, excerpt.start - line) if excerpt else ()
    return {(distance, text.strip()) for distance, text in numbered if distance}
