"""The plan review: review, ground, verify, debate contradictions, revise, and review again."""

import difflib
import hashlib
import re
from collections.abc import Sequence

from moot_orchestrator.changes.records import FileChange, Hunk
from moot_orchestrator.changes.render import quoted
from moot_orchestrator.config import personas
from moot_orchestrator.engine.api import Asked, ask, draft, snapshot
from moot_orchestrator.findings.places import Places
from moot_orchestrator.findings.verdict import rank, verdict
from moot_orchestrator.flows.common import excerpts, guidance
from moot_orchestrator.flows.common.coverage import Part, coverage, gaps, seat_rows
from moot_orchestrator.flows.common.replies import Review
from moot_orchestrator.flows.common.rounds import Rounds, listed, standing
from moot_orchestrator.flows.common.run_ledger import Reviewed, RunLedger
from moot_orchestrator.flows.common.sizing import SeatDecision, deepest
from moot_orchestrator.flows.common.verification import ClaimChecker
from moot_orchestrator.flows.common.verifiers import Brief, VerifierLimit
from moot_orchestrator.flows.plan import contradictions, grounding
from moot_orchestrator.flows.plan.options import PlanOptions
from moot_orchestrator.flows.plan.replies import Rewrite, Statements
from moot_orchestrator.prompts import Prompts, fence
from moot_orchestrator.records import Seat, digest
from moot_orchestrator.results import Finding, Gate, Result, Target

prompt = Prompts(__file__)


class PlanRequest(PlanOptions):
    path: str
    """What seats and findings call the plan."""
    text: str
    panel: tuple[Seat, ...]
    verifiers: tuple[Seat, ...]
    checker: Seat | None
    """Who checks the Grounder's facts; None if there is no code, or nobody may read it."""
    author: Seat
    notes: tuple[str, ...] = ()
    guidance: dict[str, str] = {}  # noqa: RUF012
    """By path, already cut to fit."""


def plan(request: PlanRequest) -> Result:
    rounds = Rounds(request.author, request.rounds, documents={"plan.md": request.text})
    versions = [request.text]
    while True:
        text = versions[-1]
        review = _review(request, versions, rounds)
        rounds.add(review, _diff(request.path, request.text, text), text)
        if not rounds.go_on:
            return rounds.result()
        draft(rounds.result())

        rewrite = ask(
            request.author,
            prompt(
                "author",
                guidance=guidance.section(request.guidance),
                plan=fence("plan", text),
                findings=listed(standing(review.findings)),
                fail_on=request.fail_on,
            ),
            Rewrite,
            key=f"{rounds.prefix}author",
            role="rewrite",
            files=[request.path],
        )
        rounds.rewrites.append(rewrite.step)
        if (reply := rewrite.reply) is None:
            return rounds.result(f"The author made no revision: {rewrite.step.detail}")
        revised = re.sub(r"\r\n?", "\n", reply.plan.removeprefix("\ufeff")).rstrip("\n")
        # Reviewing a rejected text again could approve it by chance alone.
        if _visible(revised) in map(_visible, versions):
            return rounds.result(f"The author changed nothing. It said: {reply.summary}")
        versions.append(f"{revised}\n" if text.endswith("\n") else revised)
        rounds.summaries.append(reply.summary)
        rounds.documents[f"{rounds.prefix}plan.md"] = versions[-1]


def _review(request: PlanRequest, versions: Sequence[str], rounds: Rounds) -> Result:
    path, text, prefix = request.path, versions[-1], rounds.prefix
    tree = snapshot()
    # The plan's own file is in the snapshot too, and is no evidence for what it states.
    code = Places(lambda name: tree.read(name) if tree and name != path else None)
    places = Places(lambda name: text if name == path else tree.read(name) if tree else None)
    numbered = "\n".join(f"{n} {line}" for n, line in enumerate(_lines(text), 1))
    shown = prompt("text", path=quoted(path), plan=fence("plan", numbered))

    # Seat the panel. A field that any version touched keeps its seat.
    decisions = seating(request, "\n".join(versions))
    seats = [seat for seat, sits, _ in decisions if sits and not seat.agent.problem]
    file = _as_file(path, text)

    def seats_and_coverage(parts: Sequence[Part], quorum: int | None = None) -> Result:
        return Result(
            target=Target(digest=text_digest(text)),
            seats=tuple(seat_rows(decisions, parts)),
            coverage=tuple(coverage([file], parts, quorum, seats)),
            notes=request.notes,
        )

    def publish_draft(result: Result) -> None:
        draft(rounds.result() if rounds.reviews else result)

    publish_draft(seats_and_coverage([Part(seat, [file]) for seat in seats]))

    # Review, while the Grounder lists the facts.
    reviews = [
        _ask_review(request, seat, shown, versions, rounds)
        for seat in seats
        if seat.lens != "grounder"
    ]
    lists = [_ask_facts(seat, shown, prefix) for seat in seats if seat.lens == "grounder"]
    parts = [Part(step.seat, [file], step.step) for step in reviews]
    parts += [Part(step.seat, [file], step.step) for step in lists]
    # A list of facts is no review, so it does not count towards a quorum.
    listers = sum(step.reply is not None for step in lists)
    result = seats_and_coverage(parts, request.quorum and request.quorum + listers)
    unreviewed = gaps(result.coverage, parts)
    publish_draft(result)

    # Merge and verify the claims, and check the facts.
    def brief(finding: Finding) -> Brief:
        section, whole = excerpts.for_finding(request.guidance, finding)
        return Brief(lasting=section, guidance=whole)

    checker = ClaimChecker(
        request.verifiers,
        seats,
        RunLedger(Reviewed(places), request.fail_on, request.debate),
        "a plan",
        shown,
        prefix=prefix,
        brief=brief,
        limit=VerifierLimit(request.max_verified),
    )
    findings = checker.merge(
        claim for step in reviews for claim in Review.of(step.step).claims(step.seat.name, places)
    )
    publish_draft(result.but(findings=tuple(findings)))
    findings = checker.verify(findings)
    publish_draft(result.but(findings=tuple(findings)))
    facts, unchecked = (
        grounding.check_facts(lists, request.checker, code, prefix) if request.checker else ([], [])
    )

    # Debate where seats contradict each other.
    points, unsearched = contradictions.find(checker, findings)
    points, lost = (
        contradictions.debate(checker, findings, points) if request.debate else (points, [])
    )
    findings = contradictions.ruled(findings, points)
    findings += grounding.wrong(facts, path, places, request.fail_on)

    gate = Gate(fail_on=request.fail_on, gaps=(*unreviewed, *unchecked, *unsearched, *lost))
    ruling = verdict(findings, gate)
    split = ruling != "REVISE" and any(point.settled is None for point in points)
    return result.but(
        verdict="SPLIT" if split else ruling,
        gate=gate,
        findings=tuple(rank(findings)),
        notes=(*result.notes, *checker.limit.notes()),
        outcome={
            "facts": [fact.model_dump() for fact in facts],
            "contradictions": [point.model_dump(mode="json") for point in points],
        },
    )


def seating(request: PlanRequest, text: str) -> list[SeatDecision]:
    """Who sits on a plan of this text. The Pentester, else the last seat, gets most effort."""
    paths = [word.rstrip(".") for word in re.findall(r"[\w./-]+", text) if {".", "/"} & set(word)]
    decisions = []
    for seat in request.panel:
        why = personas.reason_to_sit(seat, paths, text)
        sits = bool(why)
        if seat.agent.kind == "analyser":
            sits, why = False, "an analyser reads code, not plans"
        elif seat.lens == "grounder" and request.checker is None:
            sits, why = False, "no repository can be read to check facts in"
        decisions.append(SeatDecision(seat, sits, why or "the plan does not touch its field"))
    deep = deepest([seat for seat, sits, _ in decisions if sits and seat.lens != "grounder"])

    def with_effort(seat: Seat) -> Seat:
        return seat.but(effort=seat.effort or ("xhigh" if seat.name in deep else "high"))

    return [d._replace(seat=with_effort(d.seat)) if d.sits else d for d in decisions]


def text_digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _ask_review(
    request: PlanRequest, seat: Seat, shown: str, versions: Sequence[str], rounds: Rounds
) -> Asked[Review]:
    earlier = ""
    if rounds.reviews:
        own = [
            finding.but(claims=tuple(claim for claim in finding.claims if claim.seat == seat.name))
            for finding in rounds.reviews[-1].findings
            if seat.name in finding.seats
        ]
        earlier = prompt(
            "again",
            findings=listed(own),
            diff=fence("diff", _diff(request.path, versions[-2], versions[-1])),
            summary=fence("account", rounds.summaries[-1]),
        )
    conventions = guidance.section(request.guidance)
    text = prompt("review", guidance=conventions, plan=shown, earlier=earlier, persona=seat.persona)
    return ask(
        seat,
        text,
        Review,
        key=f"{rounds.prefix}review/{seat.name}",
        role="review",
        files=[request.path],
        reuse=digest(text),
        reuse_checks_code=True,
    )


def _ask_facts(seat: Seat, shown: str, prefix: str) -> Asked[Statements]:
    text = prompt("facts", plan=shown)
    key = f"{prefix}facts/{seat.name}"
    return ask(
        seat.but(repo_access=False), text, Statements, key=key, role="facts", reuse=digest(text)
    )


def _lines(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n")


def _visible(text: str) -> list[str]:
    return [line.rstrip() for line in _lines(text) if line.strip()]


def _as_file(path: str, text: str) -> FileChange:
    lines = tuple(f"+{line}" for line in _lines(text))
    hunk = Hunk(old_start=0, new_start=1, lines=lines)
    return FileChange(path=path, kind="added", added=len(lines), hunks=(hunk,))


def _diff(path: str, old: str, new: str) -> str:
    rows = difflib.unified_diff(_lines(old), _lines(new), f"a/{path}", f"b/{path}", lineterm="")
    return "".join(f"{row}\n" for row in rows)
