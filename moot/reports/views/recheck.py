"""The view of a recheck."""

from collections.abc import Iterator

from moot.reports.blocks import Block, Code, Heading, Line, Paragraph, Span, Table
from moot_orchestrator.changes.text import without_colours
from moot_orchestrator.results import Report, place

OUTCOMES = {
    "passed": Span("passes", "good"),
    "failed": Span("still fails", "bad"),
    "unclear": Span("unclear", "warn"),
}


def body(report: Report) -> Iterator[Block]:
    rows = report.outcome.get("proofs", ())
    for row in rows:
        where = Span(place(row["file"], row["line"]), "code")
        yield Heading([OUTCOMES[row["outcome"]], " ", where, Span(f"  {row['id']}", "dim")], 3)
        yield Paragraph(row["claim"])
        if row["problem"]:
            yield Paragraph(f"The proof shows nothing, as {row['problem']}.")
        if row["output"].strip():
            yield Code(without_colours(row["output"]).rstrip())
    if rows and report.verdict is None:
        yield Heading("Every proof passes")
        yield Paragraph("That approves nothing. `moot review` looks at what has changed.")


def answer(report: Report) -> Iterator[Block]:
    rows: list[list[Line]] = [
        [row["id"], OUTCOMES[row["outcome"]], place(row["file"], row["line"]), row["claim"]]
        for row in report.outcome.get("proofs", ())
        if row["outcome"] != "passed"
    ]
    if rows:
        yield Table(["finding", "proof", "place", "claim"], rows, shrink=["place", "claim"])
