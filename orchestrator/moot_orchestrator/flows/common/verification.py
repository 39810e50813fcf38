"""Asking what the findings of any review need, until they need nothing."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from moot_orchestrator.changes.records import FileChange
from moot_orchestrator.engine.api import Asked
from moot_orchestrator.engine.ledger_access import earlier_tree
from moot_orchestrator.findings.grouping import related
from moot_orchestrator.findings.identity import as_findings, identical
from moot_orchestrator.findings.ledger import (
    Claimed,
    Disputed,
    Reran,
    Ruled,
    Sighting,
    entry_id,
)
from moot_orchestrator.findings.state import Need, State, Step
from moot_orchestrator.findings.verdict import rank, reaches
from moot_orchestrator.flows.common import proving, quoting
from moot_orchestrator.flows.common.collapsing import collapse
from moot_orchestrator.flows.common.replies import Defence, DismissalCheck, Verification
from moot_orchestrator.flows.common.verifiers import Due, Verifiers
from moot_orchestrator.prompts import Prompts
from moot_orchestrator.records import Seat
from moot_orchestrator.results import Claim, Finding, Rebuttal, Ruling

prompt = Prompts(__file__)
SNAPSHOTS = 5
"""A mend is traced from at most so many of the snapshots on which its finding was confirmed."""


@dataclass
class ClaimChecker(Verifiers):
    """Merges one round's claims into findings, and has verifiers and proofs settle them."""

    gaps: list[str] = field(default_factory=list)
    """The checks that were not done, and whose findings do not block meanwhile."""
    _asked: set[tuple[str, Need]] = field(default_factory=set)
    _edits: dict[str, Sequence[FileChange] | None] = field(default_factory=dict)

    def merge(self, claims: Iterable[Claim]) -> list[Finding]:
        places = self.ledger.content.places
        apart = sorted(as_findings(identical(claims), places), key=lambda f: (f.file, f.line))
        groups = {finding.id: finding.claims for finding in apart}
        alike = [[apart[index] for index in group] for group in related(apart)]
        for first, *others in self.collapse(alike, "collapse"):
            for other in others:
                groups[first.id] += groups.pop(other.id)
        return as_findings(groups.values(), places)

    def collapse(self, groups: Iterable[Sequence[Finding]], key: str) -> list[list[Finding]]:
        return collapse(self.verifiers, self.limit.to_collapse(groups), f"{self.prefix}{key}")

    def verify(self, findings: Iterable[Finding]) -> list[Finding]:
        """For a review that remembers no earlier one."""
        for finding in findings:
            self.ledger.claim(finding)
        self.settle()
        return rank(map(self.finding, self.ledger.entries))

    def settle(self) -> None:
        """Each need is asked once. One that gets no answer leaves its finding as it stands."""
        performers: dict[Step, Callable[[Due], None]] = {
            Step.TRY_SCRIPT: partial(proving.try_scripts, self),
            Step.RUN_PROOF: partial(proving.run_proofs, self),
            Step.CHECK_DISMISSAL: self._check_dismissals,
            Step.VERIFIER: self._ask_verifiers,
            Step.ANOTHER_SCRIPT: partial(proving.ask_for_scripts, self),
            Step.SECOND_VERIFIER: self._ask_second_verifiers,
            Step.ASK_FOR_SCRIPT: partial(proving.ask_for_scripts, self),
        }
        while needs := [
            (found, need)
            for found in self.ledger.states()
            for need in found.needs
            if (found.finding.id, need) not in self._asked
        ]:
            step = min((need.step for _, need in needs), key=lambda step: step.value)
            due = {found.finding.id: (found, need) for found, need in needs if need.step is step}
            self._asked |= {(name, need) for name, (_, need) in due.items()}
            # The most severe are asked first, so that a budget cuts the least important.
            ranked = (due[f.id] for f in rank(found.finding for found, _ in due.values()))
            performers[step]([(found, self._cause(found, need)) for found, need in ranked])

    def finding(self, name: str) -> Finding:
        """As it stands, with the reason if a step that it needs was not done."""
        found = self.ledger.state(name)
        return found.finding.but(**self.unanswered.get(name, {})) if found.needs else found.finding

    def _ask_verifiers(self, due: Due) -> None:
        asked = []
        for found, dispute in self.admitted(due):
            news = self._what_happened(found)
            key, proof = "reexamine" if news else "verify", found.finding.proof
            if proof and not (news or found.finding.proved) and proof.ran:
                news = quoting.tried("unproved", proof)
            asked.append(self._ask_ruling(found, key, news, dispute=dispute.id if dispute else ""))
        self._record(asked)

    def _ask_second_verifiers(self, due: Due) -> None:
        due = self.admitted(due)
        defences = [self._ask_finders(found) for found, _ in due]
        rebuttals = [
            tuple(Rebuttal(seat=s.seat.name, **r.model_dump()) for s in steps if (r := s.reply))
            for steps in defences
        ]
        asked = []
        for (found, first), answers in zip(due, rebuttals, strict=True):
            if {answer.seat for answer in answers if not answer.stands} == {*found.finding.seats}:
                conceded = {"id": entry_id(first.id, "conceded"), "rebuttals": answers}
                self.ledger.add(first.but(final=True, conceded=True, **conceded))
                continue
            more = f"{self._what_happened(found)}\n\n{quoting.dispute(first.ruling, answers)}"
            fields = {
                "final": True,
                "first": first.id,
                "rebuttals": answers,
                "dispute": first.dispute,
            }
            seat = self.verifier(found.finding, avoid=first.ruling.verifier)
            asked.append(self._ask_ruling(found, "verify-again", more.strip(), seat, **fields))
        self._record(asked)

    def _check_dismissals(self, due: Due) -> None:
        asked = []
        for found, dismissed in self.admitted(due):
            more = quoting.dismissed(dismissed, self._edits_since([dismissed.at]))
            asked.append(self._ask_ruling(found, "verify-dismissed", more, dismissal=dismissed.id))
        self._record(asked)
        self.gaps += [
            f"the code of the dismissed finding at {found.finding.place} has changed, and no "
            "verifier said whether its dismissal still holds"
            for found, _ in due
            if self.verifiers
            and (now := self.ledger.state(found.finding.id)).dismissed
            and now.needs
        ]

    def _ask_ruling(
        self, found: State, key: str, more: str, seat: Seat | None = None, **fields: Any
    ) -> tuple[State, Ruled, Asked[Verification]]:
        finding, ledger = found.finding, self.ledger
        key = self.key(key, finding)
        # All but the ruling itself. A worker records a confirmation with it, as soon as it has one.
        blank = Ruling(verifier="", status="unverifiable", reason="")
        ruled = ledger.ruling(finding, key, blank, proof=found.failing_proof, **fields)
        early = ruled.model_dump_json() if ledger.source and not ruled.dismissal else ""
        reply = DismissalCheck if ruled.dismissal else Verification
        step = self.ask_verifier(finding, key, more, seat, early, reply, bool(ruled.proof))
        return found, ruled, step

    def _record(self, asked: Sequence[tuple[State, Ruled, Asked[Verification]]]) -> None:
        content = self.ledger.content
        for found, blank, step in asked:
            finding = found.finding
            if (reply := step.reply) is None:
                reason = f"The verifier gave no answer: {step.step.detail}"
                self.unanswered[finding.id] = {"reason": reason, "rebuttals": blank.rebuttals}
                continue
            ruled = reply.ruled(blank, step.step)
            here = [e for e in self.ledger.entries[finding.id] if isinstance(e, Ruled | Claimed)]
            first = [e.ruling for e in here[-1:] if ruled.final and isinstance(e, Ruled)]
            at = content.sighting(finding, ruled.ruling, more=ruled.at.files)
            stood = [*(e.at for e in here if isinstance(e, Claimed)), *found.confirmed]
            confirms = reply.status == "confirmed" and reaches(ruled.severity, self.ledger.fail_on)
            mend = (
                None
                if confirms and reply.origin != "old"
                else self._edits_since(self._stood(found))
            )
            facts = [e.fact for e in self.ledger.entries[finding.id] if isinstance(e, Disputed)]
            grounds = content.grounds(finding, [*first, ruled.ruling], facts, stood, mend)
            self.ledger.add(ruled.but(at=at, grounds=grounds))
            if not ruled.dismissal or ruled.lapsed:
                proving.note_offer(self, finding, step, last_try=False)

    def _what_happened(self, found: State) -> str:
        """Empty for a claim that a seat has just made, so that its ruling can be reused."""
        entries = self.ledger.entries[found.finding.id]
        facts = [entry.fact for entry in entries if isinstance(entry, Disputed)]
        if not (stood := self._stood(found)) and not facts:
            return ""
        earlier = [
            ruled.ruling
            for ruled in entries
            if isinstance(ruled, Ruled) and ruled.run != self.ledger.run and not ruled.dismissal
        ]
        edits = self._edits_since(stood[-1:])
        here = self.ledger.content.id
        runs = (e.result for e in reversed(entries) if isinstance(e, Reran) and e.tree == here)
        return quoting.what_happened(
            found.finding,
            stood[-1:],
            earlier,
            edits,
            facts,
            next(runs, None),
            not found.failing_proof,
        )

    def _stood(self, found: State) -> list[Sighting]:
        """Where it was confirmed, or else last claimed, unless a seat has claimed it here."""
        name, here = found.finding.id, self.ledger.content.id
        ruled = any(isinstance(entry, Ruled) for entry in self.ledger.entries[name])
        if not ruled and self.ledger.claimed_here(name):  # Its own script may have proved it.
            return [at for at in found.confirmed if at.tree != here]
        if found.confirmed or self.ledger.claimed_here(name):
            return list(found.confirmed)
        return [entry.at for entry in self.ledger.entries[name] if isinstance(entry, Claimed)][-1:]

    def _edits_since(self, sightings: Sequence[Sighting]) -> list[FileChange] | None:
        """From each of those snapshots to this one. None if that is not known for all."""
        tree = self.ledger.content.tree
        others = {at.tree: at for at in sightings if tree and at.tree != tree.id}
        for name, at in list(others.items())[:SNAPSHOTS]:
            if name not in self._edits:
                self._edits[name] = tree.changes_since(name) if tree and earlier_tree(at) else None
        known = [edits for name in others if (edits := self._edits.get(name)) is not None]
        return [file for edits in known for file in edits] if len(known) == len(others) else None

    def _ask_finders(self, found: State) -> list[Asked[Defence]]:
        """Seats defend what they have just claimed. An earlier blocker has its confirmation.

        What was proved takes a second verifier, whatever its seats say.
        """
        finding = found.finding
        if (
            found.confirmed
            or finding.proved
            or not (self.ledger.claimed_here(finding.id) and finding.rulings)
        ):
            return []
        context, refutation = self.context(finding), quoting.refutation(finding.rulings[-1])
        text = prompt("rebuttal", subject=self.subject, context=context, refutation=refutation)
        return [
            self.ask(finding, seat, text, Defence, self.key(f"rebuttal/{seat.name}", finding))
            for seat in self.seats
            if seat.name in finding.seats and seat.agent.kind != "analyser"
        ]

    def _cause(self, found: State, need: Need) -> Any:
        return next((e for e in self.ledger.entries[found.finding.id] if e.id == need.about), None)
