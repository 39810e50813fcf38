"""Asking what the findings of any review need, until they need nothing."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

from moot_orchestrator.changes.records import FileChange
from moot_orchestrator.config.providers import strength
from moot_orchestrator.engine.api import Asked, ask, environment, run_script
from moot_orchestrator.engine.ledger_access import earlier_tree
from moot_orchestrator.findings.grouping import related
from moot_orchestrator.findings.identity import as_findings, identical
from moot_orchestrator.findings.ledger import (
    Claimed,
    Disputed,
    Offered,
    Reran,
    Ruled,
    Sighting,
    Tried,
)
from moot_orchestrator.findings.state import Need, State, Step
from moot_orchestrator.findings.verdict import rank, reaches
from moot_orchestrator.flows.common import proofs, quoting
from moot_orchestrator.flows.common.collapsing import collapse
from moot_orchestrator.flows.common.replies import Defence, Verification
from moot_orchestrator.flows.common.run_ledger import RunLedger
from moot_orchestrator.flows.common.verifier_limit import OVER, VerifierLimit
from moot_orchestrator.prompts import Prompts
from moot_orchestrator.records import ScriptRun, Seat, digest
from moot_orchestrator.results import Claim, Finding, Rebuttal, Ruling

prompt = Prompts(__file__)
NO_VERIFIER = "No verifier was available: only a model or a command agent can verify."
NIT = "A nit is not verified, unless it can block."
SNAPSHOTS = 5
"""A mend is traced from at most so many of the snapshots on which its finding was confirmed."""
Due = list[tuple[State, Any]]
"""Findings that need one kind of step, each with the entry that calls for it."""


class Brief(NamedTuple):
    """Background for one finding, already fenced."""

    lasting: str = ""
    passing: str = ""
    """What may change, as with a rebase, while the ruling is still reused."""


@dataclass
class ClaimChecker:
    """Merges one round's claims into findings, and has verifiers and proofs settle them."""

    verifiers: Sequence[Seat]
    seats: Sequence[Seat]
    ledger: RunLedger
    subject: str = "a code change"
    background: str = ""
    """More for a verifier to read, already fenced."""
    prefix: str = ""
    patch: str = ""
    proves: bool = False
    """Whether verifiers are asked for proofs, which Moot then runs."""
    brief: Callable[[Finding], Brief] = lambda finding: Brief()
    limit: VerifierLimit = field(default_factory=VerifierLimit)
    gaps: list[str] = field(default_factory=list)
    """The checks that were not done, and whose findings do not block meanwhile."""
    _asked: set[tuple[str, Need]] = field(default_factory=set)
    _keys: Counter[str] = field(default_factory=Counter)
    _unanswered: dict[str, dict[str, Any]] = field(default_factory=dict)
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
            Step.TRY_SCRIPT: self._try_scripts,
            Step.RUN_PROOF: self._run_proofs,
            Step.CHECK_DISMISSAL: self._check_dismissals,
            Step.VERIFIER: self._ask_verifiers,
            Step.ANOTHER_SCRIPT: self._ask_for_scripts,
            Step.SECOND_VERIFIER: self._ask_second_verifiers,
            Step.ASK_FOR_SCRIPT: self._ask_for_scripts,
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
        return found.finding.but(**self._unanswered.get(name, {})) if found.needs else found.finding

    def proof_gaps(self, findings: Iterable[Finding]) -> list[str]:
        """With --require-proof an unproved finding does not block, so it must have had a chance."""
        unproved = [finding for finding in findings if not finding.proved]
        if unproved and (why := self._why_no_script_runs()):
            return [f"no proof could run{why}"]
        gaps = []
        for finding in unproved:
            offers = (e for e in self.ledger.entries[finding.id] if isinstance(e, Offered))
            asked = any(offer.run == self.ledger.run for offer in offers)
            if not asked:
                gaps.append(f"no verifier that could run code answered on {finding.place}")
            elif finding.proof and proofs.had_no_chance(finding.proof):
                gaps.append(f"the proof for {finding.place} could not run: {finding.proof.problem}")
        return gaps

    # Verifiers.

    def _ask_verifiers(self, due: Due) -> None:
        asked = []
        for found, dispute in self._admitted(due):
            news = self._what_happened(found)
            key = "reexamine" if news else "verify"
            asked.append(self._ask_ruling(found, key, news, dispute=dispute.id if dispute else ""))
        self._record(asked)

    def _ask_second_verifiers(self, due: Due) -> None:
        due = self._admitted(due)
        defences = [self._ask_finders(found) for found, _ in due]
        rebuttals = [
            tuple(Rebuttal(seat=s.seat.name, **r.model_dump()) for s in steps if (r := s.reply))
            for steps in defences
        ]
        asked = []
        for (found, first), answers in zip(due, rebuttals, strict=True):
            more = f"{self._what_happened(found)}\n\n{quoting.dispute(first.ruling, answers)}"
            fields = {"final": True, "rebuttals": answers, "dispute": first.dispute}
            seat = self._verifier(found.finding, avoid=first.ruling.verifier)
            asked.append(self._ask_ruling(found, "verify-again", more.strip(), seat, **fields))
        self._record(asked)

    def _check_dismissals(self, due: Due) -> None:
        asked = []
        for found, dismissed in self._admitted(due):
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
        key = self._key(key, finding)
        # All but the ruling itself. A worker records a confirmation with it, as soon as it has one.
        blank = Ruling(verifier="", status="unverifiable", reason="")
        ruled = ledger.ruling(finding, key, blank, **fields)
        early = ruled.model_dump_json() if ledger.source and not ruled.dismissal else ""
        return found, ruled, self._ask_verifier(finding, key, more, seat, confirms=early)

    def _record(self, asked: Sequence[tuple[State, Ruled, Asked[Verification]]]) -> None:
        content = self.ledger.content
        for found, blank, step in asked:
            finding = found.finding
            if (reply := step.reply) is None:
                reason = f"The verifier gave no answer: {step.step.detail}"
                self._unanswered[finding.id] = {"reason": reason, "rebuttals": blank.rebuttals}
                continue
            ruled = reply.ruled(blank, step.step)
            here = [e for e in self.ledger.entries[finding.id] if isinstance(e, Ruled | Claimed)]
            first = [e.ruling for e in here[-1:] if ruled.final and isinstance(e, Ruled)]
            at = content.sighting(finding, ruled.ruling, more=ruled.at.files)
            stood = [*(e.at for e in here if isinstance(e, Claimed)), *found.confirmed]
            confirms = reply.status == "confirmed" and reaches(ruled.severity, self.ledger.fail_on)
            mend = None if confirms else self._edits_since(self._stood(found))
            facts = [e.fact for e in self.ledger.entries[finding.id] if isinstance(e, Disputed)]
            grounds = content.grounds(finding, [*first, ruled.ruling], facts, stood, mend)
            self.ledger.add(ruled.but(at=at, grounds=grounds))
            if not ruled.dismissal or ruled.lapsed:
                self._note_offer(finding, step, last_try=False)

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
            found.finding, stood[-1:], earlier, edits, facts, next(runs, None)
        )

    def _stood(self, found: State) -> list[Sighting]:
        """Where it was confirmed, or else last claimed, unless a seat has claimed it here."""
        name = found.finding.id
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
        """Seats defend what they have just claimed. An earlier blocker has its confirmation."""
        finding = found.finding
        if found.confirmed or not (self.ledger.claimed_here(finding.id) and finding.rulings):
            return []
        context, refutation = self._context(finding), quoting.refutation(finding.rulings[-1])
        text = prompt("rebuttal", subject=self.subject, context=context, refutation=refutation)
        return [
            self._ask(finding, seat, text, Defence, self._key(f"rebuttal/{seat.name}", finding))
            for seat in self.seats
            if seat.name in finding.seats and seat.agent.kind != "analyser"
        ]

    # Proofs.

    def _note_offer(self, finding: Finding, step: Asked[Verification], last_try: bool) -> None:
        if self.proves and step.seat.repo_access and (reply := step.reply):
            offer = self.ledger.entry(
                Offered,
                finding.id,
                [self.ledger.run, step.step.id],
                tree=self.ledger.content.id,
                step=step.step.key.removeprefix(self.prefix).partition("/")[0],
                verifier=step.seat.name,
                script=(reply.proof or "").replace("\r\n", "\n"),
                patch=reply.patch or "",
                last_try=last_try,
            )
            self.ledger.add(offer)

    def _try_scripts(self, due: Due) -> None:
        attempts = [
            proofs.Attempt(
                self._key(f"proof/{offer.step}", found.finding), offer.script, offer.patch
            )
            for found, offer in due
            if self.proves
        ]
        for (found, offer), (proof, patch) in zip(
            due, proofs.prove(attempts, self.patch), strict=False
        ):
            at, cause = self.ledger.content.sighting(found.finding), [offer.id, proof.model_dump()]
            fields = {"at": at, "offer": offer.id, "proof": proof, "patch": patch}
            self.ledger.add(self.ledger.entry(Tried, offer.finding, cause, **fields))

    def _run_proofs(self, due: Due) -> None:
        scripts = {self._key("proof/open", found.finding): t.proof.script for found, t in due}
        steps = proofs.run_again(scripts, self.patch) if self.proves else [None] * len(due)
        for (_, tried), step in zip(due, steps, strict=True):
            if step and (result := proofs.result(step)):
                tree = self.ledger.content.id
                fields = {"proof": tried.id, "tree": tree, "result": result}
                cause = [tried.id, tree, self.ledger.run]
                self.ledger.add(self.ledger.entry(Reran, tried.finding, cause, **fields))
            else:
                why = (
                    proofs.why_unclear(step) if step else "this run may not run the project's code"
                )
                self._unanswered[tried.finding] = {
                    "reason": f"Its proof must run first, and {why}."
                }

    def _ask_for_scripts(self, due: Due) -> None:
        """Once more after a script that showed nothing, or else only for --require-proof."""
        if not self.proves or (due[0][1] is None and self._why_no_script_runs()):
            return
        asked = []
        for found, offer in self._admitted(due):
            finding, seat, more, key = found.finding, None, prompt("prove-only"), "prove"
            if offer and finding.proof:
                seat = next((seat for seat in self.verifiers if seat.name == offer.verifier), None)
                more, key = quoting.failed_proof(finding.proof), f"{offer.step}-proof"
            step = self._ask_verifier(finding, self._key(key, finding), more, seat)
            asked.append((finding, step, offer is not None))
        for finding, step, last_try in asked:
            self._note_offer(finding, step, last_try)

    def _why_no_script_runs(self) -> str:
        if not self.proves:
            return ": no verifier may run the project's code"
        why = proofs.why_unclear(self._probe)
        return why and f", as with an empty script {why}"

    @cached_property
    def _probe(self) -> Asked[ScriptRun]:
        return run_script("true", key=f"{self.prefix}proof/probe")

    # Asking.

    def _admitted(self, due: Due) -> Due:
        """Those that a verifier is asked about. The others get the reason."""
        nits = self.ledger.fail_on == "nit"
        worth = [found.finding for found, _ in due if nits or found.finding.severity != "nit"]
        worth += [found.finding for found, cause in due if isinstance(cause, Disputed)]
        admitted = self.limit.admit(worth) if self.verifiers else set()
        for finding in (found.finding for found, _ in due if found.finding.id not in admitted):
            why = OVER if nits or finding.severity != "nit" else NIT
            self._unanswered[finding.id] = {"reason": why if self.verifiers else NO_VERIFIER}
        return [(found, cause) for found, cause in due if found.finding.id in admitted]

    def _cause(self, found: State, need: Need) -> Any:
        return next((e for e in self.ledger.entries[found.finding.id] if e.id == need.about), None)

    def _key(self, kind: str, finding: Finding) -> str:
        self._keys[key := f"{self.prefix}{kind}/{finding.id}"] += 1
        return key if self._keys[key] == 1 else f"{key}-{self._keys[key]}"

    def _ask_verifier(
        self, finding: Finding, key: str, more: str, seat: Seat | None, confirms: str = ""
    ) -> Asked[Verification]:
        seat, prove = seat or self._verifier(finding), ""
        if self.proves and seat.repo_access and (ready := environment()):
            prove = prompt("prove", seconds=f"{ready.timeout:g}")
        context = self._context(finding)
        text = prompt("verify", subject=self.subject, context=context, dispute=more, prove=prove)
        return self._ask(finding, seat, text, Verification, key, confirms)

    def _ask(
        self,
        finding: Finding,
        seat: Seat,
        text: str,
        reply: type[Any],
        key: str,
        confirms: str = "",
    ) -> Asked[Any]:
        claims, passing = quoting.distinct(finding), self.brief(finding).passing
        return ask(
            seat,
            text,
            reply,
            key=key,
            role="verify" if reply is Verification else "rebuttal",
            files=dict.fromkeys(claim.file for claim in claims),
            data={"claims": quoting.numbered(claims)},
            patch=self.patch,
            reuse=digest(text.replace(passing, "") if passing else text),
            reuse_checks_code=True,
            reuse_told=self.ledger.content.told,
            confirms=confirms,
        )

    def _verifier(self, finding: Finding, avoid: str = "") -> Seat:
        """Prefer another verifier than the first, then another vendor, then another agent."""
        finders = [seat.agent for seat in self.seats if seat.name in finding.seats]
        return min(
            self.verifiers,
            key=lambda seat: (
                seat.name == avoid,
                any(seat.agent.vendor == (agent.vendor or None) for agent in finders),
                any(seat.agent.name == agent.name for agent in finders),
                not seat.repo_access,
                -strength(seat.agent.listed_model),
            ),
        )

    def _context(self, finding: Finding) -> str:
        content = self.ledger.content
        code = quoting.claims_and_code(finding, content.places, content.changes.get(finding.file))
        return "\n\n".join(filter(None, (code, self.background, *self.brief(finding))))
