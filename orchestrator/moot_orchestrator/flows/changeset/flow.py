"""The changeset review: size the panel, review, merge, settle the findings, and give a verdict."""

from collections.abc import Sequence
from dataclasses import replace

from moot_orchestrator.changes.records import FileChange
from moot_orchestrator.changes.shards import Shard, split
from moot_orchestrator.engine.api import draft, environment, snapshot
from moot_orchestrator.findings.ledger import by_finding
from moot_orchestrator.findings.places import Places
from moot_orchestrator.findings.state import dismissal
from moot_orchestrator.findings.verdict import blocks, verdict
from moot_orchestrator.flows.changeset import second_look
from moot_orchestrator.flows.changeset.background import Background
from moot_orchestrator.flows.changeset.briefing import Briefing
from moot_orchestrator.flows.changeset.listing import Listing
from moot_orchestrator.flows.changeset.recall import Recall
from moot_orchestrator.flows.changeset.request import ChangesetRequest
from moot_orchestrator.flows.changeset.reviewing import Plan, review
from moot_orchestrator.flows.common import coverage, proving
from moot_orchestrator.flows.common.coverage import Part
from moot_orchestrator.flows.common.run_ledger import Reviewed, RunLedger
from moot_orchestrator.flows.common.sizing import SeatDecision, size
from moot_orchestrator.flows.common.verification import ClaimChecker
from moot_orchestrator.flows.common.verifiers import VerifierLimit
from moot_orchestrator.records import digest
from moot_orchestrator.results import Dismissal, Gate, Result, Target

WINDOW_SHARE = 3
"""A shard takes at most a third of a model's window, which must also hold what it reads."""


def changeset(request: ChangesetRequest) -> Result:
    return review_round(request, Briefing.of(request))[0]


def review_round(request: ChangesetRequest, briefing: Briefing) -> tuple[Result, list[Dismissal]]:
    """The findings are listed as they stand without the dismissals, which may yet be undone."""
    content = reviewed(request, briefing.files, briefing.patch)
    recall = Recall(request, content, briefing.prefix)
    shown = request.second_look.files if request.second_look else briefing.files

    # Size the panel, and tell it what is known.
    briefing = replace(briefing, background=_informed(briefing, recall))
    tokens, decisions, plan = _sized(request, shown)
    parts = [Part(seat, shard.files) for shard, seats in plan for seat in seats]
    draft(_tally(request, briefing, decisions, parts, plan, content.id))

    # Review.
    parts, claims = review(briefing, plan, tokens, content.id, content.places, request.quorum)
    read = coverage.coverage(shown, parts, request.quorum, request.panel)
    draft(result := _tally(request, briefing, decisions, parts, plan, content.id))

    # Merge the claims, with each other and with the findings of earlier reviews.
    reading = recall.for_claims(claims)
    ledger = recall.ledger(reading.applying)
    checker = checker_of(request, briefing, ledger)
    made = recall.record(checker, reading, claims)
    recall.catch_up(ledger, claims)
    listing = Listing(request, checker, result.coverage, reading.landed, made)
    listing.note_silence(read)

    # Ask what the findings need, until they need nothing.
    try:
        checker.settle()
    finally:
        draft(result := listing.filled(result))

    # The verdict.
    dismissals = [found.dismissed.dismissal for found in ledger.states() if found.dismissed]
    standing = [f for f in result.findings if not ledger.state(f.id).dismissed]
    gaps = [*coverage.gaps(read, parts), *recall.gaps(reading), *checker.gaps]
    if request.require_proof:
        gaps += proving.gaps(checker, (f for f in standing if blocks(f, request.fail_on)))
    gate = Gate(fail_on=request.fail_on, gaps=tuple(gaps), require_proof=request.require_proof)
    result = result.but(notes=(*result.notes, *checker.limit.notes()))
    if plan or gaps or any(blocks(finding, request.fail_on) for finding in result.findings):
        result = result.but(verdict=verdict(standing, gate), gate=gate)
    return result, dismissals  # With --allow-empty, nothing may have been there to judge.


def reviewed(request: ChangesetRequest, files: Sequence[FileChange], patch: str = "") -> Reviewed:
    frozen, change = snapshot(), request.change
    assert frozen is not None, "a change is always frozen first"
    tree, changes = frozen.patched(patch), {file.path: file for file in files}
    base_tree, lineage = change.snapshot.base_tree, change.lineage
    if patch:  # What is found in a revision is known again by the revision's own edits.
        edits = {f.path: " ".join(f.edit_marks()) for f in tree.changes_since(frozen.id)}
        lineage = lineage.but(edits=edits)
    # A refutation may rest on a rule, so it lapses when the target's guidance is edited.
    told = (*request.told, *(digest(text)[:12] for text in request.change.guidance.values()))
    return Reviewed(Places(tree.read), tree, frozen, base_tree, changes, lineage, told)


def checker_of(request: ChangesetRequest, briefing: Briefing, ledger: RunLedger) -> ClaimChecker:
    return ClaimChecker(
        request.verifiers,
        [seat.but(mode="exec") for seat in request.panel],
        ledger,
        prefix=briefing.prefix,
        patch=briefing.patch,
        brief=briefing.background.for_verifier,
        proves=environment() is not None,
        limit=VerifierLimit(request.max_verified),
    )


def _informed(briefing: Briefing, recall: Recall) -> Background:
    """The background, with what earlier reviews found. A later round of --fix has its own list."""
    assert recall.content.tree is not None
    reading = recall.at_start()
    ledger = recall.ledger(() if briefing.earlier else reading.applying)
    others = [name for name, own in ledger.entries.items() if own[0].run != ledger.run]
    earlier = [
        found.finding
        for found in map(ledger.state, others)
        if not (found.dismissed or found.gone) and (found.finding.stands or not found.confirmed)
    ]
    entries = map(dismissal, by_finding([*reading.applying, *reading.others]).values())
    dismissals = [entry.dismissal for entry in entries if entry]
    read = recall.content.tree.read
    return replace(briefing.background, earlier=earlier, dismissals=dismissals, read=read)


def _sized(
    request: ChangesetRequest, files: Sequence[FileChange]
) -> tuple[int, list[SeatDecision], Plan]:
    """The tokens of a shard, the decision on each seat for each shard, and who sits on which."""
    panel = [seat.but(mode="exec") for seat in request.panel]
    windows = [seat.agent.context_tokens for seat in panel if seat.agent.context_tokens]
    tokens = min([request.shard_tokens, *(window // WINDOW_SHARE for window in windows)])
    sized = [(shard, size(panel, shard.files, request.by_table)) for shard in split(files, tokens)]
    plan = [
        (shard, [seat for seat, sits, _ in decisions if sits and not seat.agent.problem])
        for shard, decisions in sized
    ]
    return tokens, [decision for _, decisions in sized for decision in decisions], plan


def _tally(
    request: ChangesetRequest,
    briefing: Briefing,
    decisions: Sequence[SeatDecision],
    parts: Sequence[Part],
    plan: Plan,
    tree_id: str,
) -> Result:
    """Who has read what."""
    change, look = request.change, request.second_look
    shards: list[Shard] = [shard for shard, _ in plan]
    rows = coverage.coverage(
        look.files if look else briefing.files, parts, request.quorum, request.panel
    )
    # Of a change in several shards, only the pass across them has seen the whole.
    whole = (part.step for part in parts if len(shards) == 1 or not part.files)
    said = (step.reply.get("summary") for step in whole if step and step.reply)
    return Result(
        target=Target(
            base=change.base or None,
            digest=tree_id,
            head=None if briefing.patch else change.head or None,
        ),
        seats=tuple(coverage.seat_rows(decisions, parts)),
        coverage=tuple(second_look.coverage(look, briefing.files, rows) if look else rows),
        notes=(
            *change.notes,
            *request.notes,
            *briefing.background.notes(shard.paths for shard in shards),
            *([second_look.note(look)] if look else ()),
        ),
        outcome={
            "shards": [{"id": shard.id, "files": list(shard.paths)} for shard in shards],
            "summary": look.summary if look else next(filter(None, said), ""),
            "since": look.run if look else None,
        },
    )
