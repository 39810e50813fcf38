"""What a user's own flow needs to review a change: the change, and merging and verifying."""

from collections.abc import Iterable, Sequence

from moot_orchestrator.changes.records import Change
from moot_orchestrator.changes.render import LEGEND, render, source_first
from moot_orchestrator.config.sections import MAX_VERIFIED
from moot_orchestrator.engine.api import Asked, environment, snapshot
from moot_orchestrator.engine.registry import Request
from moot_orchestrator.findings.places import Places
from moot_orchestrator.flows.common.replies import Review
from moot_orchestrator.flows.common.run_ledger import Reviewed, RunLedger
from moot_orchestrator.flows.common.verification import ClaimChecker
from moot_orchestrator.flows.common.verifiers import VerifierLimit
from moot_orchestrator.prompts import fence
from moot_orchestrator.records import Seat, Severity
from moot_orchestrator.results import Claim, Finding, Gate


class ChangeRequest(Request):
    """What a flow is given that works on the change under review."""

    change: Change
    verifiers: tuple[Seat, ...]

    @property
    def diff(self) -> str:
        """The whole change with line numbers, fenced, for a prompt."""
        shown = [file for file in self.change.files if not (file.skipped or file.unreadable)]
        return f"{LEGEND}\n\n{fence('diff', render(source_first(shown)))}"

    def gate(self, fail_on: Severity = "major") -> Gate:
        """Its gaps are the files that `diff` cannot show, though a seat should read them."""
        unreadable = (file for file in self.change.files if file.unreadable)
        return Gate(fail_on=fail_on, gaps=tuple(f"{f.unreadable}: {f.path}" for f in unreadable))


def claims(reviews: Iterable[Asked[Review]]) -> list[Claim]:
    """Wait for these steps, and list what their seats claim."""
    asked, places = list(reviews), _places()
    return [
        claim for step in asked for claim in Review.of(step.step).claims(step.seat.name, places)
    ]


def merge(claims: Iterable[Claim], verifiers: Sequence[Seat], *, key: str = "") -> list[Finding]:
    """One finding for each defect. `key` starts its steps' keys, for a flow that merges twice."""
    return ClaimChecker(verifiers, (), RunLedger(Reviewed(_places())), prefix=key).merge(claims)


def verify(
    findings: Sequence[Finding],
    verifiers: Sequence[Seat],
    seats: Sequence[Seat] = (),
    *,
    fail_on: Severity = "major",
    max_verified: int = MAX_VERIFIED,
    key: str = "",
) -> list[Finding]:
    """Have verifiers attack the findings. `seats` made the claims, and defend disputed ones."""
    tree = snapshot()
    changes = {file.path: file for file in tree.changes()} if tree else {}
    ledger = RunLedger(Reviewed(_places(), changes=changes), fail_on)
    proves, limit = environment() is not None, VerifierLimit(max_verified)
    checker = ClaimChecker(verifiers, seats, ledger, prefix=key, proves=proves, limit=limit)
    return checker.verify(findings)


def _places() -> Places:
    tree = snapshot()
    return Places(tree.read if tree else lambda path: None)
