"""Which findings of several runs are about one defect, as far as that shows without a model."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from moot_orchestrator.findings.grouping import LIKE, NEARBY_LINES, likeness, wording
from moot_orchestrator.findings.identity import same_code
from moot_orchestrator.findings.verdict import SEVERITIES
from moot_orchestrator.results import Finding, Report

CERTAIN = 2.0


@dataclass
class Pairing:
    findings: dict[int, Finding] = field(default_factory=dict)
    """By the position of their run among those compared."""
    certain: bool = True
    """False if some are here only for their like words at a like place."""

    @property
    def first(self) -> Finding:
        return next(iter(self.findings.values()))


def paired(reports: Sequence[Report]) -> list[Pairing]:
    """Every finding of every run once, the most severe first."""
    pairings: list[Pairing] = []
    for position, report in enumerate(reports):
        known: dict[str, list[int]] = defaultdict(list)
        for index, pairing in enumerate(pairings):
            for mark in {mark for old in pairing.findings.values() for mark in _marks(old)}:
                known[mark].append(index)
        links = [
            (max(_score(old, new) for old in pairings[index].findings.values()), -index, -number)
            for number, new in enumerate(report.findings)
            for index in {index for mark in _marks(new) for index in known[mark]}
        ]
        left = dict(enumerate(report.findings))
        for score, index, number in sorted(links, reverse=True):
            pairing = pairings[-index]
            if score >= LIKE and -number in left and position not in pairing.findings:
                pairing.findings[position] = left.pop(-number)
                pairing.certain &= score >= CERTAIN
        pairings += [Pairing({position: finding}) for finding in left.values()]
    return sorted(pairings, key=lambda p: SEVERITIES.index(p.first.severity))


def _marks(finding: Finding) -> set[str]:
    """Two findings are compared only if they have a file or an id in common."""
    return {finding.file, finding.id, *finding.aliases}


def _score(old: Finding, new: Finding) -> float:
    if not same_code(old, new) and abs(old.line - new.line) > NEARBY_LINES:
        return 0
    if {old.id, *old.aliases} & {new.id, *new.aliases}:
        return CERTAIN + 1
    same_line = old.code == new.code and (bool(old.code) or old.line == new.line)
    if not same_line and abs(old.line - new.line) > NEARBY_LINES:
        return 0
    claims = [(one.claim, other.claim) for one in old.claims for other in new.claims]
    if same_line and any(wording(one) == wording(other) for one, other in claims):
        return CERTAIN
    return max((likeness(one, other) for one, other in claims), default=0)
