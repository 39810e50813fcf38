"""The defects that got past an approval, in words."""

from collections.abc import Iterator

from moot.clients.escapes import Escape, Escapes, Why
from moot.reports.blocks import Block, Fields, Heading, Paragraph, Span
from moot.reports.scorecard import CONFIDENCE, Share
from moot.reports.views.words import count
from moot_orchestrator.results import place

WHY: dict[Why, str] = {
    "unclaimed": "Nobody claimed it",
    "refuted": "A seat claimed it, and verifiers lifted the claim",
    "rated_low": "A seat claimed it, and it was rated too low to block",
    "unproved": "A seat claimed it, and it did not block for lack of a proof",
    "dismissed": "A seat claimed it, and it was dismissed",
    "overridden": "The gate was overridden",
    "skipped": "Its file was skipped",
}


def share(found: Escapes) -> Share:
    return Share(count=min(found.escaped, found.approvals), total=found.approvals)


def explanation(escape: Escape) -> str:
    return WHY[escape.why] + (f" by {escape.by}." if escape.by else ".")


def summary(found: Escapes) -> str:
    part = share(found)
    if part.interval is None:
        return "Moot has approved no change of this repository yet."
    low, high = part.interval
    return (
        f"{part.count:,} of {count(part.total, 'approved change')} let a known defect through: "
        f"{part.rate:.0%}, with a {CONFIDENCE:.0%} interval of {low:.0%} to {high:.0%}. "
        "That leaves out defects whose fix neither brings a test nor names its cause."
    )


def view(found: Escapes) -> Iterator[Block]:
    for escape in found.escapes:
        yield Heading([Span(escape.cause[:12], "code"), f" {escape.title}"])
        yield Fields(
            [
                ("Approved in", f"run {escape.run}"),
                ("Place", place(escape.file, escape.line)),
                ("Fixed by", escape.fix[:12]),
                ("Failing test", escape.test) if escape.test else ("Evidence", "The fix names it."),
                ("What went wrong", explanation(escape)),
                ("Claim", escape.claim and f"{escape.claim} ({escape.finding})"),
            ]
        )
    yield Paragraph(summary(found))
    yield from (Paragraph(Span(note, "dim")) for note in found.notes)
