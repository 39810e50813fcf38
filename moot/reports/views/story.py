"""A finding's entries in the ledger, each as a sentence."""

from collections.abc import Sequence
from typing import NamedTuple

from moot.reports.views.proofs import ending
from moot_orchestrator.findings import gate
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
from moot_orchestrator.records import Run
from moot_orchestrator.results import place


class Told(NamedTuple):
    entry: Entry
    source: Run | None
    what: str
    words: str
    """What somebody said with it."""


def story_of(run: Run, story: Sequence[tuple[Entry, Run | None]]) -> list[Told]:
    told, confirmed = [], set[str]()
    for entry, source in story:
        what, words = _sentence(entry, run, confirmed)
        told += [Told(entry, source, what, words)] if what else []
        if isinstance(entry, Ruled) and entry.ruling.status == "confirmed":
            confirmed.add(entry.at.tree)
    return told


def _sentence(entry: Entry, run: Run, confirmed: set[str]) -> tuple[str, str]:
    """`confirmed` are the snapshots on which it has been confirmed so far."""
    match entry:
        case Claimed(said=said, at=at):
            seats, where = ", ".join(said.seats), place(at.file, at.line)
            return f"It was claimed by {seats} as {said.severity}, at {where}.", said.claim
        case Applied(gone=True):
            return "Its lines were edited, and no seat made it again.", ""
        case Applied():
            return "A review took it into account.", ""
        case Ruled(ruling=ruling) if ruling.verifier == "moot":
            lifted = ruling.status == "refuted"
            return f"An earlier release recorded that it {'was lifted' if lifted else 'stood'}.", ""
        case Ruled(ruling=ruling):
            void = ruling.void and f" Its proof is void: {ruling.void}"
            return _ruled(entry, confirmed), f"{entry.lapsed or ruling.reason}{void}"
        case Offered(verifier=who, script=script):
            return script and f"{who.removeprefix('verifier:')} offered a script.", ""
        case Tried(proof=proof):
            outcome = "showed nothing" if proof.problem else "failed as a proof must"
            return f"Moot tried the script, which {outcome}.", proof.problem
        case Reran():
            return f"Moot ran its proof on later code, and it {ending(entry.result)}.", ""
        case Disputed():
            return f"{entry.user} disputed it.", entry.fact
        case Dismissed(dismissal=given):
            but = "" if gate.heeds(run, entry) else ", which does not count for this pull request"
            return f"{given.user} dismissed it{but}.", given.reason
        case Restored():
            return f"{entry.user} restored it.", ""
        case Landed():
            return f"It reached the target branch with commit {entry.commit[:12]}.", ""


def _ruled(entry: Ruled, confirmed: set[str]) -> str:
    ruling, who = entry.ruling, f"The verifier {entry.ruling.verifier.removeprefix('verifier:')}"
    if entry.conceded:
        return "Every seat that made it accepted that ruling."
    if entry.dismissal:
        return f"{who} found that its dismissal {'no longer' if entry.lapsed else 'still'} holds."
    rating = f" as {ruling.severity}" if ruling.severity else ""
    second = ", as the second verifier" if entry.first else ""
    if ruling.status == "refuted" and confirmed and entry.at.tree not in confirmed:
        return f"{who} found that it no longer holds{second}."
    return f"{who} ruled it {ruling.status}{rating}{second}."
