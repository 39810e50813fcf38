"""What reviewers, verifiers and a claim's defenders answer."""

from collections.abc import Iterable
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, BeforeValidator, Field

from moot_orchestrator.config.sections import AnyCase
from moot_orchestrator.engine.replies.parsing import Pooled
from moot_orchestrator.findings.ledger import Ruled, entry_id
from moot_orchestrator.findings.places import Places
from moot_orchestrator.flows.common import loose_findings
from moot_orchestrator.flows.common.fields import MaybeText, Text
from moot_orchestrator.records import Severity, Step
from moot_orchestrator.results import Claim, Origin, Ruling

MAX_CLAIMS = 500
"""The most in one reply. Each claim costs a verifier's call, so a looping model must be cut off."""


def _absent(value: object) -> bool:
    return value is None


class ClaimReply(BaseModel):
    file: str = Field(description="The path from the repository's root")
    line: int = Field(ge=0, description="In the new version of the file; 0 for none")
    severity: Annotated[Severity, AnyCase]
    claim: Text = Field(description="The defect, in one or two sentences")
    failure: MaybeText = Field("", description="The input or sequence, and what then goes wrong")
    fix: MaybeText = Field("", description="The smallest change that mends it")
    quote: MaybeText = Field("", description="The line at fault, copied exactly")
    proof: Annotated[str | None, BeforeValidator(loose_findings.as_script)] = Field(
        None, description="A script for sh, if the prompt explains proofs", exclude_if=_absent
    )
    patch: Annotated[str | None, BeforeValidator(loose_findings.as_code)] = Field(
        None, description="Only with a proof: a unified diff that makes it pass", exclude_if=_absent
    )


class Review(Pooled):
    __reply_name__ = "review"
    findings: list[ClaimReply] = Field(max_length=MAX_CLAIMS)
    summary: MaybeText = Field(
        "",
        description="What the change does, in a sentence or two. Defects go in findings",
        exclude_if=lambda text: not text,
    )

    item_keys = ("claim", "severity")

    @classmethod
    def holds_item(cls, value: Any) -> bool:
        return any(map(loose_findings.understood, loose_findings.items(value)))

    @classmethod
    def pool(cls, values: Iterable[Any]) -> dict[str, Any]:
        values, distinct = list(values), {}
        for item in loose_findings.items(values):
            for finding in loose_findings.findings(item):
                distinct[tuple(finding.values())] = finding
                if len(distinct) > MAX_CLAIMS:  # Enough to fail validation.
                    return {"findings": list(distinct.values())}
        said = (v.get("summary") for v in values if isinstance(v, dict) and "findings" in v)
        summary = next((loose_findings.as_text(one) for one in said if isinstance(one, str)), "")
        return {"findings": list(distinct.values())} | ({"summary": summary} if summary else {})

    @classmethod
    def unasked(cls, value: Any) -> Any:
        if isinstance(value, list):
            return [rest for item in value if (rest := cls.unasked(item))]
        if not isinstance(value, dict):
            return value
        # `false` and 0 are not empty: {"approved": false} is an objection.
        said = {key: item for key, item in value.items() if item not in (None, "", [], {})}
        if "findings" in value and isinstance(said.get("summary"), str):
            del said["summary"]
        return said

    @classmethod
    def of(cls, step: Step) -> "Review":
        """What a step's seat found, even if the step then failed."""
        reply = step.reply if step.state == "done" else step.salvaged
        return cls.model_validate(reply or {"findings": []})

    def claims(self, seat: str, places: Places) -> list[Claim]:
        return [
            Claim(seat=seat, file=places.path(finding.file), **finding.model_dump(exclude={"file"}))
            for finding in self.findings
        ]


def _corrected_severity(value: object) -> Severity | None:
    """An unknown word may be an upgrade, so it must not leave a claim below the threshold."""
    word = loose_findings.as_text(value).lower()
    if word in ("", "null", "none", "n/a", "same", "unchanged"):
        return None
    return loose_findings.severity_in(word) or "critical"


def _origin(value: object) -> str | None:
    word = loose_findings.as_text(value).lower()
    return word if word in get_args(Origin) else None


def _reason(value: object) -> str:
    text = loose_findings.as_text(value or "")
    return "" if loose_findings.says_none(text) else text


def _evidence(value: object) -> object:
    if isinstance(value, list):
        return [loose_findings.as_text(item) for item in value]
    return value if value is None or isinstance(value, str) else loose_findings.as_text(value)


class Verification(BaseModel):
    __reply_name__ = "verification"
    status: Annotated[Literal["confirmed", "refuted", "unverifiable"], AnyCase]
    reason: Text = Field(description="Two or three sentences that a reader can check")
    severity: Annotated[Severity | None, BeforeValidator(_corrected_severity)] = Field(
        None, description="Only if confirmed, and the claimed severity is wrong"
    )
    evidence: Annotated[
        str | list[str] | None,
        BeforeValidator(_evidence),
        Field(description="file:line quotes, or output"),
    ] = None
    proof: Annotated[str | None, BeforeValidator(loose_findings.as_script)] = Field(
        None, description="A script for sh, if the prompt explains proofs"
    )
    patch: Annotated[str | None, BeforeValidator(loose_findings.as_code)] = Field(
        None, description="Only with a proof: a unified diff that makes it pass"
    )

    origin: Annotated[Origin | None, BeforeValidator(_origin)] = Field(
        None, description="Only if confirmed, and you are asked for it"
    )
    void: Annotated[str, BeforeValidator(_reason)] = Field(
        "", description="Only if a proof that you are shown does not show the claim: why not"
    )

    def ruled(self, blank: Ruled, step: Step) -> Ruled:
        """The entry that was prepared for this step, with this answer in it."""
        evidence = "\n".join(self.evidence) if isinstance(self.evidence, list) else self.evidence
        corrected = self.status == "confirmed" and self.severity != blank.at.severity
        ruling = Ruling(
            verifier=step.seat,
            status=self.status,
            reason=self.reason,
            evidence=evidence or "",
            severity=self.severity if corrected else None,
            opened=step.opened,
            origin=self.origin if self.status == "confirmed" else None,
            void=self.void if blank.proof else "",
        )
        return blank.but(id=entry_id(blank.id, step.id), ruling=ruling)


class DismissalCheck(Verification):
    __reply_name__ = "dismissal-check"
    lapsed: Annotated[str, BeforeValidator(_reason)] = Field(
        "", description="The edit that made the dismissal's reason untrue, if one did"
    )

    def ruled(self, blank: Ruled, step: Step) -> Ruled:
        return super().ruled(blank, step).but(lapsed=self.lapsed)


class Defence(BaseModel):
    __reply_name__ = "defence"
    stands: bool = Field(description="About your own claim: true keeps it, and false withdraws it")
    argument: Text
