"""A finding's entries in the ledger, each as a sentence."""

from moot.reports.views.proofs import ending
from moot_orchestrator.findings.ledger import (
    Applied,
    Claimed,
    Dismissed,
    Disputed,
    Entry,
    Landed,
    Offered,
    Reran,
    Restored,
    Ruled,
    Tried,
)
from moot_orchestrator.results import place


def told(entry: Entry) -> tuple[str, str]:
    """What happened, if it is worth telling, and the words that somebody gave with it."""
    match entry:
        case Claimed(said=said, at=at):
            seats, where = ", ".join(said.seats), place(at.file, at.line)
            return f"It was claimed by {seats} as {said.severity}, at {where}.", said.claim
        case Applied(gone=True):
            return "Its lines were edited, and no seat made it again.", ""
        case Applied():
            return "A review took it into account.", ""
        case Ruled():
            return _ruled(entry), entry.lapsed or entry.ruling.reason
        case Offered(verifier=who, script=script):
            return script and f"{who.removeprefix('verifier:')} offered a script.", ""
        case Tried(proof=proof):
            outcome = "did not prove" if proof.problem else "proved"
            return f"Moot tried the script, which {outcome} it.", proof.problem
        case Reran():
            return f"Moot ran its proof on later code, and it {ending(entry.result)}.", ""
        case Disputed():
            return f"{entry.user} disputed it.", entry.fact
        case Dismissed(dismissal=given):
            return f"{given.user} dismissed it.", given.reason
        case Restored():
            return f"{entry.user} restored it.", ""
        case Landed():
            return f"It reached the target branch with commit {entry.commit[:12]}.", ""


def _ruled(entry: Ruled) -> str:
    ruling, who = entry.ruling, f"The verifier {entry.ruling.verifier.removeprefix('verifier:')}"
    if entry.conceded:
        return "Every seat that made it accepted that ruling."
    if entry.dismissal:
        return f"{who} found that its dismissal {'no longer' if entry.lapsed else 'still'} holds."
    rating = f" as {ruling.severity}" if ruling.severity else ""
    second = ", as the second verifier" if entry.first else ""
    return f"{who} ruled it {ruling.status}{rating}{second}."
