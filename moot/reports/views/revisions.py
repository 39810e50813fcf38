"""Rounds of review, and the revision that they led to."""

from collections.abc import Callable, Iterator

from moot.reports.blocks import Block, Code, Fields, Heading, Paragraph, Span
from moot.reports.views.words import badge
from moot_orchestrator.findings.revisions import Revision, revision_of, rounds_of
from moot_orchestrator.results import Report


def rounds(report: Report, review: Callable[[Report], Iterator[Block]]) -> Iterator[Block]:
    """Each round as `review` shows it, then the revision if there is one."""
    reviews, revision = rounds_of(report), revision_of(report)
    if revision is None:
        yield from review(report)
        return
    for number, result in enumerate(reviews, 1):
        what = "the revision" if number > 1 else "the original"
        yield Heading([f"Round {number}, {what}: ", badge(result.verdict or "")], 1)
        if number > 1:
            yield Fields([("Author", report.outcome["summaries"][number - 2])])
        yield from review(report.but(**dict(result), state="finished"))
    yield Heading("Revision")
    yield from changes(report, revision)
    if not revision.applied:
        yield Paragraph("Until then, the run's verdict is that of the original.")


def changes(report: Report, revision: Revision) -> Iterator[Block]:
    yield Code(revision.diff.removesuffix("\n"), "diff", exact=True)
    if revision.applied:
        yield Paragraph(Span("This was applied.", "good"))
    elif report.state != "finished":
        yield Paragraph("This can be applied once the run has finished.")
    else:
        yield Paragraph(how_to_apply(report, revision))


def how_to_apply(report: Report, revision: Revision) -> list[str | Span]:
    if revision.verdict == "APPROVED" and report.verdict != "INCOMPLETE":
        command = Span(f"moot apply {report.run}", "code")
        return [Span("Approved, but not applied.", "strong"), " To apply it: ", command]
    command = Span(f"moot apply {report.run} --force", "code")
    return [Span("Not approved.", "strong"), " To apply it all the same: ", command]
