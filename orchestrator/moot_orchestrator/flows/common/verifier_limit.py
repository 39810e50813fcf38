"""How many findings a review pays to verify. The others stand as they are, and so still block."""

import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from moot_orchestrator.findings.verdict import SEVERITIES, rank
from moot_orchestrator.results import Finding

OVER = "It was not verified, as the review had reached --max-verified."
LEAST_GROUPS = 50
"""So many groups of like claims are collapsed, however low the limit is."""


@dataclass(frozen=True)
class VerifierLimit:
    most: int = sys.maxsize
    _admitted: set[str] = field(default_factory=set)
    _refused: set[str] = field(default_factory=set)

    def admit(self, findings: Iterable[Finding]) -> set[str]:
        """Give the places that are left to the most severe. Returns the ids that have one."""
        for finding in rank(findings):
            fits = finding.id in self._admitted or len(self._admitted) < self.most
            (self._admitted if fits else self._refused).add(finding.id)
        return self._admitted

    def to_collapse(self, groups: Iterable[Sequence[Finding]]) -> list[Sequence[Finding]]:
        """The groups with the most severe claims."""
        ranked = sorted(groups, key=lambda group: min(SEVERITIES.index(f.severity) for f in group))
        return ranked[: max(self.most // 2, LEAST_GROUPS)]

    def notes(self) -> tuple[str, ...]:
        note = (
            f"Only the {self.most:,} most severe findings were verified. {len(self._refused):,} "
            "more stand as unverified, and may repeat each other. To verify them, raise "
            "--max-verified."
        )
        return (note,) if self._refused else ()
