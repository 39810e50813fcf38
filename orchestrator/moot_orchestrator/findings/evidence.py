"""What a finding's proofs showed on each tree and base, and whether that makes it old."""

import re
from collections.abc import Sequence
from functools import cached_property

from moot_orchestrator.findings.ledger import Entry, Reran, Ruled, Tried
from moot_orchestrator.masking import stands_for
from moot_orchestrator.results import ProofRun


def fails_alike(one: ProofRun | None, other: ProofRun | None) -> bool:
    if not (one and other and one.code and one.code == other.code):
        return False
    a, b = (re.sub(r"\d+", "", run.output.strip().rpartition("\n")[2]) for run in (one, other))
    # A run that was read from a pull request's note is masked.
    return stands_for(a, b) or stands_for(b, a)


def is_regression(tried: Tried) -> bool:
    base = tried.proof.base
    return bool(base and base.counts and not base.code)


def voids(ruled: Ruled, tried: Tried) -> bool:
    return bool(ruled.ruling.void) and ruled.proof == tried.id


class Evidence:
    def __init__(self, entries: Sequence[Entry], rulings: Sequence[Ruled]) -> None:
        self._rulings = rulings
        self._reruns = [entry for entry in entries if isinstance(entry, Reran)]
        self.proofs = [e for e in entries if isinstance(e, Tried) and not e.proof.problem]
        """All that ever proved it, void or not."""

    def run_of(self, tried: Tried, tree: str) -> ProofRun | None:
        if tried.at.tree == tree:
            return tried.proof.change
        runs = (r.result for r in self._reruns if (r.proof, r.tree) == (tried.id, tree))
        return max(runs, key=lambda run: run.code != 0, default=None)

    def base_runs(self, tried: Tried, base: str) -> list[ProofRun | None]:
        """None for a run that showed nothing."""
        runs = [r.base for r in self._reruns if (r.proof, r.base_tree) == (tried.id, base)]
        runs += [tried.proof.base] if tried.at.base_tree == base else []
        return [run if run and run.counts else None for run in runs]

    @cached_property
    def _undoubted(self) -> Tried | None:
        """The last proof, unless any verifier has called it void."""
        last = self.proofs[-1] if self.proofs else None
        return None if last and any(voids(ruled, last) for ruled in self._rulings) else last

    def fails_before(self, tree: str, base: str) -> bool:
        """Whether its proof fails on that base as it does on that tree."""
        if (tried := self._undoubted) is None:
            return False
        runs = self.base_runs(tried, base)
        return bool(runs) and all(fails_alike(self.run_of(tried, tree), run) for run in runs)

    def is_old(self, ruled: Ruled) -> bool:
        """A verifier's word counts only with a run that bears it out."""
        said = ruled.ruling.origin == "old" and not ruled.at.added
        if not said or self._was_the_works_own(ruled):
            return False
        return self.fails_before(ruled.at.tree, ruled.at.base_tree)

    def _was_the_works_own(self, ruled: Ruled) -> bool:
        """Else a later `--base`, or another script, would make the work's own blocker old."""
        confirmed = (r for r in self._rulings if r.ruling.status == "confirmed")
        return any(map(is_regression, self.proofs)) or any(
            r.ruling.origin != "old" and r.at.base_tree != ruled.at.base_tree for r in confirmed
        )
