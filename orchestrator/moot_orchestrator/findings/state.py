"""From a finding's entries and a snapshot to its state, and the steps that it needs next.

These are all the rules for what lifts a block. They use no git, no store and no model.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property
from typing import NamedTuple, TypeVar

from moot_orchestrator.findings.evidence import Evidence, fails_alike, is_regression, voids
from moot_orchestrator.findings.identity import as_made
from moot_orchestrator.findings.ledger import (
    Applied,
    Claimed,
    Dismissed,
    Disputed,
    Entry,
    Event,
    Grounds,
    Offered,
    Reran,
    Restored,
    Ruled,
    Sighting,
    Tried,
    claim_mark,
    said,
)
from moot_orchestrator.findings.verdict import blocks, covers, highest, reaches
from moot_orchestrator.records import Severity
from moot_orchestrator.results import Dismissal, Finding, Origin, ProofRun, Status

E = TypeVar("E", bound=Event)
UNCHANGED = (
    "It stands from an earlier review, and the files that it cites have not changed. If it is "
    "wrong, or was mended somewhere else, say why with `moot dispute`."
)
STILL_FAILS = "Its proof fails as before. If the script is at fault, say why with `moot dispute`."


class Step(Enum):
    """What a finding can need, in the order in which a run asks."""

    TRY_SCRIPT = auto()
    RUN_PROOF = auto()
    CHECK_DISMISSAL = auto()
    VERIFIER = auto()
    ANOTHER_SCRIPT = auto()
    SECOND_VERIFIER = auto()
    ASK_FOR_SCRIPT = auto()


class Need(NamedTuple):
    step: Step
    about: str = ""
    """The id of the entry that calls for it."""


@dataclass(frozen=True)
class Now:
    """A snapshot, and the terms of the review that looks at it."""

    tree: str
    base_tree: str
    has: Callable[[Mapping[str, str]], bool]
    """Whether these paths hold these blobs."""
    bears: Callable[[Grounds], bool]
    fail_on: Severity = "major"
    debate: bool = True
    wants_proof_in: str = ""
    """With --require-proof, the id of the run."""


class State(NamedTuple):
    finding: Finding
    """At the place where it was last claimed or confirmed, and as it stands if not dismissed."""
    needs: tuple[Need, ...] = ()
    confirmed: tuple[Sighting, ...] = ()
    """Where it was confirmed or proved as a blocker."""
    dismissed: Dismissed | None = None
    disputed: bool = False
    """A dispute about this snapshot is yet to be heard."""
    gone: bool = False
    """It never blocked, and a review has seen its lines go."""
    failing_proof: str = ""
    """The id of its proof, if that fails here as it did when it was tried."""


def state(entries: Sequence[Entry], now: Now) -> State:
    case = _Case(entries, now)
    found = case.undismissed()
    dismissed = dismissal(entries)
    if not (dismissed and covers(dismissed.dismissal, found.finding)):
        return found
    checks = [ruled for ruled in case.all(Ruled) if ruled.dismissal == dismissed.id]
    checked = any(now.has(ruled.at.files) for ruled in checks)
    edited = dismissed.at.tree != now.tree and not now.has(dismissed.at.files)
    # A check that was not done stays due, even if the seat then falls silent.
    since = entries[max(map(entries.index, [dismissed, *checks])) :]
    repeated = any(
        claimed.at.tree == now.tree or (claimed in since and claimed.at.files != dismissed.at.files)
        for claimed in case.all(Claimed)
    )
    due = edited and repeated and not checked and case.blocks(found.finding)
    needs = (Need(Step.CHECK_DISMISSAL, dismissed.id),) if due else ()
    return found._replace(needs=needs, dismissed=dismissed)


def last_states(entries: Sequence[Entry], fail_on: Severity = "major") -> dict[str, State]:
    """By scope, the state in which its last review left the finding. The latest comes last."""

    def at(seen: Sighting) -> Now:
        has = lambda files: files.items() <= seen.files.items()  # noqa: E731
        return Now(seen.tree, seen.base_tree, has, lambda grounds: True, fail_on)

    last: dict[str, Sighting] = {}
    for entry in entries:
        if isinstance(entry, Claimed | Applied | Ruled):
            last.pop(entry.scope, None)
            last[entry.scope] = entry.at
    return {scope: state(entries, at(seen)) for scope, seen in last.items()}


def dismissal(entries: Sequence[Entry]) -> Dismissed | None:
    """The one that nobody has undone, and no verifier has ended."""
    last = next((e for e in reversed(entries) if isinstance(e, Dismissed | Restored)), None)
    ended = {e.dismissal for e in entries if isinstance(e, Ruled) and e.lapsed}
    return last if isinstance(last, Dismissed) and last.id not in ended else None


def dismissing(entries: Sequence[Entry], name: str, given: Dismissal, tree: str = "") -> Dismissed:
    """The entry for a dismissal that was given on that snapshot, or else on the last."""
    sighted = [entry for entry in entries if isinstance(entry, Claimed | Applied | Ruled)]
    seen = [entry for entry in sighted if entry.at.tree == tree] or sighted
    finding = said(given.finding).but(**given.finding.spot)
    # A client may have made up a noted alias, so that this would cover another finding.
    claimed = [entry for entry in entries if isinstance(entry, Claimed)]
    noted = {other for entry in claimed if entry.noted for other in entry.said.aliases}
    former = (other for entry in claimed if not entry.noted for other in entry.said.aliases)
    names = dict.fromkeys(
        [*(n for n in finding.aliases if n not in noted), entries[0].finding, *former]
    )
    finding = finding.but(aliases=tuple(other for other in names if other != finding.id))
    return Dismissed(
        id=name,
        finding=entries[0].finding,
        user=given.user,
        at=seen[-1].at,
        dismissal=given.but(finding=finding),
    )


def _says_gone(entry: Entry) -> bool:
    return isinstance(entry, Applied) and entry.gone


class _Case:
    def __init__(self, entries: Sequence[Entry], now: Now) -> None:
        self._entries, self._now = entries, now
        self._order = {entry.id: number for number, entry in enumerate(entries)}
        self._made = as_made(entries)
        # An answer that left a dismissal standing was not about the finding itself.
        self._rulings = [
            ruled
            for ruled in self.all(Ruled)
            if not ruled.dismissal or (ruled.lapsed and ruled.ruling.status == "confirmed")
        ]
        self._evidence = Evidence(entries, self._rulings)

    def all(self, kind: type[E]) -> list[E]:
        return [entry for entry in self._entries if isinstance(entry, kind)]

    def blocks(self, finding: Finding) -> bool:
        return blocks(finding, self._now.fail_on)

    def undismissed(self) -> State:
        found = self._decided()
        seen = [e for e in self._entries if isinstance(e, Claimed) or _says_gone(e)]
        if _says_gone(seen[-1]) and not (self.blocks(found.finding) or found.disputed):
            return found._replace(needs=(), gone=True)
        if self._proof and self._fails_on(self._now.tree):
            found = found._replace(failing_proof=self._proof.id)
        needs = (*(found.needs or self._audit_needs(found)), *self._script_needs(found.finding))
        return found._replace(needs=tuple(sorted(needs, key=lambda need: need.step.value)))

    def _decided(self) -> State:
        """The first rule that fits decides."""
        now, confirmations = self._now, self._confirmations
        if dispute := self._unheard_dispute():
            return self._waiting(dispute.id)._replace(disputed=True)
        if not (confirmations or reaches(self._made.severity, now.fail_on)):
            return self._below_threshold()

        # No rerun buys another answer, and no verifier is paid to outweigh better evidence.
        held = [r for r in self._rulings if r.at.tree == now.tree and self._holds_it_open(r)]
        if held:
            return self._open(held[-1])
        if confirmations and self._fails_on(now.tree):
            proved_here = self._proof and self._proof.at.tree == now.tree
            return self._open(confirmations[-1], "" if proved_here else STILL_FAILS)
        unrun = self._proof and (self._run_on(now.tree) is None or self._base_is_unrun)
        run_proof = (Need(Step.RUN_PROOF, self._proof.id),) if self._proof and unrun else ()
        passes = (run := self._run_on(now.tree)) is not None and run.code == 0
        lifted_here = any(r.at.tree == now.tree and self._lifts(r) for r in self._rulings)
        unchanged = [entry for entry in confirmations if now.has(entry.at.files)]
        if unchanged and not (passes or lifted_here):
            return self._open(unchanged[-1], UNCHANGED)._replace(needs=run_proof)

        if lift := next(filter(self._still_lifts, reversed(self._rulings)), None):
            return self._lifted(lift)._replace(needs=run_proof)
        waiting = self._waiting()
        return waiting._replace(needs=run_proof) if run_proof else waiting

    # What the entries say.

    def _lifts(self, ruled: Ruled) -> bool:
        # A second verifier may have been asked on other terms, or only about a proof.
        if ruled.first and not any(r.id == ruled.first and self._lifts(r) for r in self._rulings):
            return False
        if ruled.ruling.status == "refuted":
            # A failing proof outweighs a verifier, unless that finds it void or hears a dispute.
            if ruled.dispute or not self._fails_on(ruled.at.tree):
                return True
            return self._proof is not None and voids(ruled, self._proof)
        return ruled.ruling.status == "confirmed" and not self._confirms(ruled)

    def _confirms(self, ruled: Ruled) -> bool:
        serious = reaches(ruled.severity, self._now.fail_on)
        return ruled.ruling.status == "confirmed" and serious and not self._evidence.is_old(ruled)

    def _holds_it_open(self, ruled: Ruled) -> bool:
        return not (self._lifts(ruled) or self._overruled(ruled))

    def _overruled(self, entry: Ruled | Tried) -> bool:
        """Whether a later dispute about the same content was won."""
        return any(
            self._order[won.id] > self._order[entry.id]
            and all(won.at.files.get(path, blob) == blob for path, blob in entry.at.files.items())
            for won in self._won_disputes
        )

    @cached_property
    def _won_disputes(self) -> list[Ruled]:
        return [r for r in self._rulings if r.dispute and self._lifts(r) and self._settles(r)]

    def _settles(self, ruled: Ruled) -> bool:
        return ruled.final or not self._is_blocker

    @cached_property
    def _is_blocker(self) -> bool:
        """Whether it takes two verifiers to lift it."""
        backed = bool(self._evidence.proofs) or (self._now.debate and len(self._made.seats) > 1)
        claimed = reaches(self._made.severity, self._now.fail_on)
        return (backed and claimed) or any(map(self._confirms, self._rulings))

    @cached_property
    def _ever_confirmed(self) -> list[Ruled | Tried]:
        rated = {r.at.tree for r in self._rulings if r.ruling.status == "confirmed"}
        rated |= {r.at.tree for r in self._rulings for t in self._proofs[-1:] if voids(r, t)}
        proofs = [proof for proof in self._proofs if proof.at.tree not in rated]
        return [*(proofs if self._is_blocker else ()), *filter(self._confirms, self._rulings)]

    @cached_property
    def _confirmations(self) -> list[Ruled | Tried]:
        return [entry for entry in self._ever_confirmed if not self._overruled(entry)]

    def _is_current(self, ruled: Ruled) -> bool:
        """Whether its verifier was shown every claim that could block, and what it saw is there."""
        claims = (claim for claimed in self.all(Claimed) for claim in claimed.said.claims)
        serious = {claim_mark(c) for c in claims if reaches(c.severity, self._now.fail_on)}
        return serious <= set(ruled.covers) and self._now.bears(ruled.grounds)

    def _is_here(self, at: Sighting) -> bool:
        return (at.tree, at.base_tree) == (self._now.tree, self._now.base_tree)

    def _still_lifts(self, ruled: Ruled) -> bool:
        if not (self._lifts(ruled) and self._settles(ruled) and self._is_current(ruled)):
            return False
        if self._evidence.is_old(ruled) and not self._is_still_old(ruled):
            return False
        # Under a laxer --fail-on, its first verifier may have agreed, and would not under this one.
        if any(r.at.tree == ruled.at.tree and self._holds_it_open(r) for r in self._rulings):
            return False
        claims = [c for c in self.all(Claimed) if self._is_blocker or self.blocks(c.said)]
        return self._is_here(ruled.at) or not any(
            self._is_here(entry.at) or self._order[entry.id] > self._order[ruled.id]
            for entry in (*claims, *self._confirmations)
        )

    def _unheard_dispute(self) -> Disputed | None:
        heard = {r.dispute for r in self._rulings if self._settles(r) or not self._lifts(r)}
        here = [dispute for dispute in self.all(Disputed) if dispute.tree == self._now.tree]
        return here[-1] if here and heard.isdisjoint(dispute.id for dispute in here) else None

    # Proofs.

    @cached_property
    def _proofs(self) -> list[Tried]:
        """The one that counts comes last. Of one snapshot's, that is one which the base passes."""
        valid = [tried for tried in self._evidence.proofs if not self._why_void(tried)]
        return sorted(valid, key=lambda t: t.at.tree == valid[-1].at.tree and is_regression(t))

    def _why_void(self, tried: Tried) -> str:
        """For a blocker it takes two verifiers, and none that read it and did not say so."""
        read = [ruled for ruled in self._rulings if ruled.proof == tried.id]
        if read and all(ruled.ruling.void for ruled in read) and any(map(self._settles, read)):
            alone = len(read) == 1 and self._is_blocker
            return "" if alone else read[-1].ruling.void
        return ""

    def _audit_needs(self, found: State) -> Iterator[Need]:
        """A verifier reads a seat's script, and a second one any that the first finds void."""
        if not (found.failing_proof and self._proof and found.finding.stands):
            return
        read = [ruled for ruled in self._rulings if ruled.proof == self._proof.id]
        if self._proof.by_seat and not read:
            yield Need(Step.VERIFIER)
        elif len(read) == 1 and read[0].ruling.void and not read[0].final:
            yield Need(Step.SECOND_VERIFIER, read[0].id)

    @cached_property
    def _proof(self) -> Tried | None:
        """The last one, unless it is void: it passed while the defect stood, or lost a dispute."""
        # A pull request's note keeps no script that holds a secret.
        if not (self._proofs and self._proofs[-1].proof.script):
            return None
        proof = self._proofs[-1]
        passed = {r.tree for r in self.all(Reran) if r.proof == proof.id and r.result.code == 0}
        missed = any(ruled.at.tree in passed for ruled in filter(self._confirms, self._rulings))
        lost = any(self._order[won.id] > self._order[proof.id] for won in self._won_disputes)
        return None if missed or lost else proof

    def _run_on(self, tree: str) -> ProofRun | None:
        return self._evidence.run_of(self._proof, tree) if self._proof else None

    def _fails_on(self, tree: str) -> bool:
        return fails_alike(self._proof.proof.change if self._proof else None, self._run_on(tree))

    def _script_needs(self, finding: Finding) -> Iterator[Need]:
        offers, now = self.all(Offered), self._now
        done = any(offer.last_try and offer.tree == now.tree for offer in offers)
        for offer in self._worth_trying(offers):
            tried = next((t for t in self.all(Tried) if t.offer == offer.id and t.proof.ran), None)
            fresh = offer.tree == now.tree
            # One that failed on every tree may work once the environment is mended, and is free.
            again = tried and tried.proof.problem and not tried.proof.passes_on_change
            if (tried is None or again) and (fresh or finding.stands):
                yield Need(Step.TRY_SCRIPT, offer.id)
            second_try = (
                fresh and offer is offers[-1] and not (done or offer.by_seat or self._proof)
            )
            if tried and tried.proof.problem and second_try and finding.stands:
                yield Need(Step.ANOTHER_SCRIPT, offer.id)
        asked = done or any(o.run == now.wants_proof_in and not o.by_seat for o in offers)
        if now.wants_proof_in and self.blocks(finding) and not (asked or self._proofs):
            yield Need(Step.ASK_FOR_SCRIPT)

    def _worth_trying(self, offers: Sequence[Offered]) -> list[Offered]:
        """The last comes first in turn."""
        scripts = [offer for offer in offers if offer.script]
        fresh = [offer for offer in scripts if offer.tree == self._now.tree]
        seats = [offer for offer in reversed(fresh) if offer.by_seat]
        written = [offer for offer in fresh if not offer.by_seat]
        if (proof := self._proof) is None:
            return written[-1:] or seats or scripts[-1:]
        if any(voids(ruled, proof) for ruled in self._rulings):  # That verifier may have a better.
            return [o for o in written if self._order[o.id] > self._order[proof.id]][-1:]
        # Merged claims may be an old defect and a regression, so each script has its say.
        may_be_old = not self._rulings or any(r.ruling.origin == "old" for r in self._rulings)
        others = [offer for offer in seats if offer.script != proof.proof.script]
        return others if may_be_old and not is_regression(proof) else []

    # Origins.

    def _is_still_old(self, ruled: Ruled) -> bool:
        now, run = self._now, self._run_on(self._now.tree)
        same = run is None or not run.code or self._evidence.fails_before(now.tree, now.base_tree)
        return ruled.at.base_tree == now.base_tree and same

    @property
    def _base_is_unrun(self) -> bool:
        """Only a finding that was old depends on its run on the base."""
        old = any(map(self._evidence.is_old, self._rulings))
        return bool(
            old and self._proof and not self._evidence.base_runs(self._proof, self._now.base_tree)
        )

    def _origin(self, shown: Sequence[Ruled]) -> Origin | None:
        """Unless it is old. A run outweighs what a verifier says."""
        for tried in self._proofs[-1:]:
            for base in (self._now.base_tree, tried.at.base_tree):
                if runs := [run for run in self._evidence.base_runs(tried, base) if run]:
                    return "new" if runs[-1].code else "regression"
        said = [r.ruling.origin for r in shown if r.ruling.origin in ("regression", "new")]
        return said[-1] if said else "new" if self.all(Claimed)[-1].at.added else None

    # The outcomes.

    def _below_threshold(self) -> State:
        last = self._rulings[-1] if self._rulings else None
        marks = {claim_mark(c) for claimed in self.all(Claimed) for c in claimed.said.claims}
        if last is None or (last.ruling.status == "refuted" and not marks <= set(last.covers)):
            return self._waiting()
        return self._lifted(last) if self._lifts(last) else self._open(last)

    def _open(self, by: Ruled | Tried, note: str = "") -> State:
        status: Status = "confirmed" if self._confirmations or self._proof else "unverified"
        severity = self._severity
        if isinstance(by, Ruled) and by.final and not by.dispute and self._differs(by):
            status, severity = "contested", highest(severity, self._made.severity)
        reason = note or (by.ruling.reason if isinstance(by, Ruled) else "")
        return self._state(status, severity, reason, {by.at.tree})

    def _differs(self, second: Ruled) -> bool:
        """Whether the first verifier would have lifted it, on a ground that its proof leaves."""
        first = [r for r in self._rulings if r.at.tree == second.at.tree and not r.final]
        if self._fails_on(second.at.tree):
            return any(
                self._lifts(r) and (r.ruling.void or self._evidence.is_old(r)) for r in first
            )
        return not (first and all(r.ruling.void and self._confirms(r) for r in first))

    def _lifted(self, lift: Ruled) -> State:
        agreeing = [r for r in self._rulings if r.at.tree == lift.at.tree and self._lifts(r)]
        both = agreeing[-2:] if lift.final else [lift]
        old = all(map(self._evidence.is_old, both))
        if not old:  # Then the other one says why it does not block.
            both = [ruled for ruled in both if not self._evidence.is_old(ruled)]
        ratings = [ruled.severity for ruled in both if ruled.ruling.status == "confirmed"]
        # A lower rating and a refutation differ on the defect, and agree that it does not block.
        status: Status = "confirmed" if len(ratings) == len(both) else "contested"
        severity = highest(*ratings) if ratings else self._severity
        trees = {lift.at.tree, *(entry.at.tree for entry in self._ever_confirmed[-1:])}
        found = self._state(status if ratings else "refuted", severity, lift.ruling.reason, trees)
        return found._replace(finding=found.finding.but(origin="old")) if old else found

    def _waiting(self, dispute: str = "") -> State:
        """It blocks meanwhile, if it reaches the threshold."""
        last = self._rulings[-1] if self._rulings else None
        need = Need(Step.VERIFIER, dispute)
        if last and last.dispute == dispute and self._is_here(last.at) and self._is_current(last):
            half = self._lifts(last) and not self._settles(last)
            need = Need(Step.SECOND_VERIFIER, last.id) if half else need
        trees = {entry.at.tree for entry in self._ever_confirmed[-1:]}
        trees |= {last.at.tree} if last and (trees or last.at.tree == self._now.tree) else set()
        status: Status = "confirmed" if self._confirmations else "unverified"
        return self._state(status, self._severity, "", trees)._replace(needs=(need,))

    @cached_property
    def _severity(self) -> Severity:
        """As it was confirmed, unless a seat has since rated it higher than those verifiers saw."""
        confirmed = list(filter(self._confirms, self._rulings))
        rated = [ruled.severity for ruled in confirmed]
        seen = any(reaches(ruled.claimed, self._made.severity) for ruled in confirmed)
        return highest(*rated) if seen else highest(self._made.severity, *rated)

    def _state(self, status: Status, severity: Severity, reason: str, trees: set[str]) -> State:
        """`trees` are the snapshots whose rulings are shown."""
        shown = [ruled for ruled in self._rulings if ruled.at.tree in trees]
        finding = self._made.but(
            status=status,
            severity=severity,
            reason=reason,
            rulings=tuple(ruled.ruling for ruled in shown if not ruled.conceded),
            origin=self._origin(shown),
            rebuttals=shown[-1].rebuttals if shown else (),
        )
        if self._ever_confirmed and not dismissal(self._entries):
            # A model may have taken another defect for this one, which must not hide it.
            finding = finding.but(claim=self.all(Claimed)[0].said.claim)
        if tried := next(reversed(self._proofs or self.all(Tried)), None):
            latest = self._run_on(self._now.tree)
            proof = tried.proof.but(change=latest) if latest and latest.code else tried.proof
            if not self._proofs and (void := self._why_void(tried)):
                proof = proof.but(problem=f"verifiers found it void: {void.rstrip('.')}")
            finding = finding.but(
                proved=bool(self._proofs), proof=proof, patch=None if proof.problem else tried.patch
            )
        return State(finding, confirmed=tuple(entry.at for entry in self._ever_confirmed))
