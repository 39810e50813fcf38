"""The view of a dispute."""

from collections.abc import Iterator

from moot.reports.blocks import Block, Paragraph
from moot.reports.views.findings import detail, title
from moot_orchestrator.results import Report

ANSWERS = {
    None: "The finding is lifted. That approves nothing: `moot review` gives the verdict.",
    "REVISE": "The finding stands.",
    "INCOMPLETE": "The finding stands, as the dispute was not heard to its end.",
}


def body(report: Report) -> Iterator[Block]:
    for finding in report.findings:
        yield title(finding)
        yield from detail(finding)


def answer(report: Report) -> Iterator[Block]:
    if report.findings and report.verdict in ANSWERS:
        yield Paragraph(ANSWERS[report.verdict])
