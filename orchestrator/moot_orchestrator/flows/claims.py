"""What happens to claims in any review: merge, verify, and debate what is disputed."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationInfo
from pydantic import field_validator as validator

from moot_orchestrator.changes.records import FileChange
from moot_orchestrator.changes.render import LEGEND, render
from moot_orchestrator.config import AnyCase
from moot_orchestrator.engine.api import Asked, ask, gather
from moot_orchestrator.findings.grouping import Placed, related, wording
from moot_orchestrator.findings.merging import as_findings, identical
from moot_orchestrator.findings.places import Places
from moot_orchestrator.findings.verdict import rank, reaches
from moot_orchestrator.flows.fields import MaybeText, Text
from moot_orchestrator.prompts import fence, prompt
from moot_orchestrator.providers import strength
from moot_orchestrator.records import Seat, Severity, digest
from moot_orchestrator.results import Claim, Finding, Rebuttal, Ruling

MAX_CLAIMS = 500
"""In one reply. Each costs a verifier's call, and more than this is a runaway."""
CONTEXT_LINES = 40
HUNK_LINES = 300


class Said(BaseModel):
    file: str = Field(description="The path from the repository's root")
    line: int = Field(ge=0, description="In the new version of the file; 0 for none")
    severity: Annotated[Severity, AnyCase]
    claim: Text = Field(description="The defect, in one or two sentences")
    failure: MaybeText = Field("", description="The input or sequence, and what then goes wrong")
    fix: MaybeText = Field("", description="The smallest change that mends it")
    quote: MaybeText = Field("", description="The line at fault, copied exactly")


class Review(BaseModel):
    findings: list[Said] = Field(max_length=MAX_CLAIMS)

    def claims(self, seat: str, places: Places) -> list[Claim]:
        return [
            Claim(seat=seat, file=places.path(said.file), **said.model_dump(exclude={"file"}))
            for said in self.findings
        ]


class Collapse(BaseModel):
    groups: list[list[str]] = Field(description="Each lists the ids of claims on one defect")

    @validator("groups")
    @classmethod
    def _known_and_disjoint(cls, groups: list[list[str]], info: ValidationInfo) -> list[list[str]]:
        free = {claim["id"] for claim in (info.context or {})["claims"]}
        for claim_id in (claim_id for group in groups for claim_id in group):
            if claim_id not in free:
                raise ValueError(f"{claim_id[:40]!r} is no claim's id, or is listed twice")
            free.remove(claim_id)
        return groups


class Verification(BaseModel):
    status: Annotated[Literal["confirmed", "refuted", "unverifiable"], AnyCase]
    reason: Text = Field(description="Two or three sentences that a reader can check")
    severity: Annotated[Severity | None, AnyCase] = Field(
        None, description="Only if confirmed, and the claimed severity is wrong"
    )
    evidence: Annotated[
        str | list[str] | None, Field(description="file:line quotes, or output")
    ] = None


class Defence(BaseModel):
    stands: bool = Field(description="False if the refutation is right")
    argument: Text


@dataclass(frozen=True)
class Court:
    """Takes one round's claims through to ruled findings."""

    verifiers: Sequence[Seat]
    seats: Sequence[Seat]
    places: Places
    subject: str = "a code change"
    background: str = ""
    """More for a verifier to read, already fenced."""
    changes: dict[str, FileChange] = field(default_factory=dict)
    prefix: str = ""
    patch: str = ""

    def merge(self, claims: Iterable[Claim]) -> list[Finding]:
        groups = identical(claims)
        leads = [group[0] for group in groups]
        for first, *others in self.collapse(leads, related(leads), "collapse"):
            for index in others:
                groups[first] += groups[index]
                groups[index] = []
        return as_findings(filter(None, groups), self.places)

    def collapse(
        self, items: Sequence[Placed], groups: Sequence[Sequence[int]], stage: str
    ) -> list[list[int]]:
        """Which items of each group are one defect. Where a step fails, its items stay apart."""
        if not self.verifiers:
            return []
        seat = self.verifiers[0].but(effort="low", repo_access=False)
        asked: dict[str, Asked[Collapse]] = {}
        keys = []
        for group in groups:
            listed = _numbered([items[index] for index in group])
            shown = [claim | {"code": self._code(claim, 1)} for claim in listed]
            text = prompt("collapse", claims=fence("claims", _lines(shown)))
            keys.append(key := digest(text))
            if key not in asked:
                asked[key] = ask(
                    seat,
                    text,
                    Collapse,
                    key=f"{self.prefix}{stage}/{key[:10]}",
                    role="collapse",
                    files=dict.fromkeys(claim["file"] for claim in listed),
                    data={"claims": listed},
                    reuse=key,
                )
        return [
            sorted(group[int(claim_id[1:]) - 1] for claim_id in ids)
            for group, reply in zip(groups, gather(asked[key] for key in keys), strict=True)
            for ids in (reply.groups if reply else ())
            if len(ids) > 1
        ]

    def verify(self, findings: Sequence[Finding]) -> list[Finding]:
        """The most severe are asked first, so that a budget cuts the least important."""
        if not self.verifiers:
            reason = "No verifier was available: only a model or a command agent can verify."
            return [finding.but(reason=reason) for finding in findings]
        asked = [(finding, self._ask_verifier(finding, "verify")) for finding in rank(findings)]
        return rank(_ruled(finding, step) for finding, step in asked)

    def debate(self, findings: Sequence[Finding], fail_on: Severity) -> list[Finding]:
        """A blocking claim that several seats found is not dropped on one verifier's word."""
        disputed = [
            finding
            for finding in findings
            if finding.status == "refuted"
            and len(finding.seats) > 1
            and reaches(finding.severity, fail_on)
        ]
        defences = [self._ask_finders(finding) for finding in disputed]
        defended = [
            finding.but(
                rebuttals=tuple(
                    Rebuttal(seat=step.seat.name, **reply.model_dump())
                    for step in steps
                    if (reply := step.reply)
                )
            )
            for finding, steps in zip(disputed, defences, strict=True)
        ]
        asked = [(finding, self._ask_verifier(finding, "verify-again")) for finding in defended]
        settled = {finding.id: _ruled_again(finding, step) for finding, step in asked}
        return rank(settled.get(finding.id, finding) for finding in findings)

    def _ask_verifier(self, finding: Finding, stage: str) -> Asked[Verification]:
        text = prompt(
            "verify",
            subject=self.subject,
            case=self._case(finding),
            dispute=_dispute(finding) if finding.rulings else "",
        )
        return self._ask_about(
            finding, self._verifier(finding), text, Verification, stage, "verify"
        )

    def _ask_finders(self, finding: Finding) -> list[Asked[Defence]]:
        refutation = fence("refutation", _ruling(finding.rulings[0]))
        case = self._case(finding)
        return [
            self._ask_about(
                finding,
                seat,
                prompt("rebuttal", subject=self.subject, case=case, refutation=refutation),
                Defence,
                f"rebuttal/{seat.name}",
                "rebuttal",
            )
            for seat in self.seats
            if seat.name in finding.seats and seat.agent.kind != "analyser"
        ]

    def _ask_about(
        self, finding: Finding, seat: Seat, text: str, reply: type[Any], stage: str, role: str
    ) -> Asked[Any]:
        return ask(
            seat,
            text,
            reply,
            key=f"{self.prefix}{stage}/{finding.id}",
            role=role,
            files=dict.fromkeys(claim.file for claim in _distinct(finding)),
            data={"claims": _numbered(_distinct(finding))},
            patch=self.patch,
            reuse=digest(text),
            reuse_checks_code=True,
        )

    def _verifier(self, finding: Finding) -> Seat:
        """Not the last ruling's agent, then not a finder's vendor, then not a finder's agent."""
        finders = [seat.agent for seat in self.seats if seat.name in finding.seats]
        return min(
            self.verifiers,
            key=lambda seat: (
                any(seat.name == ruling.verifier for ruling in finding.rulings),
                any(seat.agent.vendor == (agent.vendor or None) for agent in finders),
                any(seat.agent.name == agent.name for agent in finders),
                not seat.repo_access,
                -strength(seat.agent.model),
            ),
        )

    def _case(self, finding: Finding) -> str:
        """The claims without their authors, and the code that they are about."""
        claims = [c.model_dump(exclude={"seat"}, exclude_defaults=True) for c in _distinct(finding)]
        parts = [fence("claims", _lines(claims))]
        if code := self._code({"file": finding.file, "line": finding.line}, CONTEXT_LINES):
            parts += ["The text around that place, as it now stands:", fence("excerpt", code)]
        elif not finding.anchored:
            parts.append("The reviewed content has no such place. It may be deleted, or misnamed.")
        if change := self.changes.get(finding.file):
            near = [
                hunk
                for hunk in change.hunks
                if len(hunk.lines) <= HUNK_LINES
                and (
                    not finding.line or -HUNK_LINES < hunk.new_start - finding.line < CONTEXT_LINES
                )
            ]
            diff = render([change.but(hunks=tuple(near[-3:]))])
            parts += [f"The nearest short parts of the change. {LEGEND}", fence("diff", diff)]
        return "\n\n".join(filter(None, [*parts, self.background]))

    def _code(self, claim: dict[str, Any], around: int) -> str:
        excerpt = self.places.excerpt(claim["file"], claim["line"], around)
        if excerpt is None:
            return ""
        return "\n".join(f"{n} {text}" for n, text in enumerate(excerpt.lines, excerpt.start))


def _distinct(finding: Finding) -> list[Claim]:
    """Each wording once, the finding's own first."""
    unique: dict[tuple[str, int, str], Claim] = {}
    for claim in sorted(finding.claims, key=lambda claim: claim.claim != finding.claim):
        unique.setdefault((claim.file, claim.line, wording(claim.claim)), claim)
    return list(unique.values())


def _numbered(items: Sequence[Placed]) -> list[dict[str, Any]]:
    return [
        {"id": f"c{number}", "file": item.file, "line": item.line, "claim": item.claim}
        for number, item in enumerate(items, 1)
    ]


def _lines(objects: Iterable[dict[str, Any]]) -> str:
    return "\n".join(json.dumps(value, ensure_ascii=False) for value in objects)


def _ruling(ruling: Ruling) -> str:
    return f"{ruling.reason}\n{ruling.evidence}".strip()


def _dispute(finding: Finding) -> str:
    answers = [rebuttal.model_dump(exclude={"seat"}) for rebuttal in finding.rebuttals]
    return prompt(
        "dispute",
        refutation=fence("refutation", _ruling(finding.rulings[0])),
        rebuttals=fence("rebuttals", _lines(answers) or "None was received."),
    )


def _ruled(finding: Finding, step: Asked[Verification]) -> Finding:
    reply = step.reply
    if reply is None:
        return finding.but(
            status="unverified", reason=f"The verifier gave no answer: {step.step.detail}"
        )
    evidence = "\n".join(reply.evidence) if isinstance(reply.evidence, list) else reply.evidence
    ruling = Ruling(
        verifier=step.seat.name, status=reply.status, reason=reply.reason, evidence=evidence or ""
    )
    return finding.but(
        status="unverified" if reply.status == "unverifiable" else reply.status,
        severity=(reply.status == "confirmed" and reply.severity) or finding.severity,
        reason=reply.reason,
        rulings=(*finding.rulings, ruling),
    )


def _ruled_again(finding: Finding, step: Asked[Verification]) -> Finding:
    ruled = _ruled(finding, step)
    differs = step.reply is not None and ruled.status != "refuted"
    return ruled.but(status="contested", severity=finding.severity) if differs else ruled
