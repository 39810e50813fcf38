"""A report from top to bottom, for the terminal and Markdown. What matters most comes last."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Literal

from moot.reports.blocks import Block, Bullets, Code, Heading, Line, Paragraph, Span, clean
from moot.reports.views import findings, frame
from moot.reports.views.summary import summary
from moot.reports.views.words import count
from moot_orchestrator.changes.render import listed
from moot_orchestrator.masking import masked
from moot_orchestrator.results import Finding, Report

Detail = Literal["brief", "nits", "all"]
ERRORS = 5
OUTPUT_LINES = 6

FAILED = ("failed", "timed_out", "unconfigured")
Errors = dict[str, list[str]]
"""For each error, the steps or seats that met it."""


def view(report: Report, detail: Detail) -> Iterator[Block]:
    report = masked(report)
    failures = _errors(report)
    report = _pointing_to(report, failures)
    account = frame.account(report) if detail == "all" else _outputs_cut(frame.account(report))
    yield from _without_nits(account, report) if detail == "brief" else account
    failed = any(seat.state in FAILED for seat in report.seats)
    if detail == "all" or failed or report.state != "finished":
        yield from frame.seats(report)
    else:
        yield from _seats_in_brief(report)
    yield from frame.notes(report)
    yield from _error_section(failures, None if detail == "all" else ERRORS)
    yield from last_screen(report)


def last_screen(report: Report) -> Iterator[Block]:
    report = masked(report)
    return frame.ending(report, summary(report))


def finding_view(report: Report, finding: Finding) -> Iterator[Block]:
    """One finding in full, and what can be done about it."""
    yield findings.title(finding, level=1)
    yield from findings.detail(finding, findings.models_of(report))
    is_open = finding.stands and finding.history != "resolved"
    if is_open and report.flow == "changeset":
        yield Paragraph(["To ask about it: ", Span(f"moot ask {finding.id} QUESTION", "code")])
        dismiss = Span(f"moot dismiss {finding.id} --reason WHY", "code")
        yield Paragraph(["If it is wrong: ", dismiss])
    yield Paragraph(Span(f"From run {report.run}: {report.title or report.flow}", "dim"))


def _without_nits(blocks: Iterable[Block], report: Report) -> Iterator[Block]:
    hidden = False
    for block in blocks:
        if isinstance(block, Heading) and block.level <= 2:
            hidden = block.nits
            if hidden:
                yield block
                yield Paragraph(["To show them: ", Span(f"moot show {report.run} --nits", "code")])
        if not hidden:
            yield block


def _outputs_cut(blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        if isinstance(block, Code) and block.whole_in and block.text.count("\n") > OUTPUT_LINES:
            end = clean(block.text).split("\n")[-OUTPUT_LINES:]
            yield replace(block, text="\n".join([f"[`{block.whole_in}` has the start]", *end]))
        else:
            yield block


def _seats_in_brief(report: Report) -> Iterator[Block]:
    delivered = sum(seat.state == "delivered" for seat in report.seats)
    if delivered and report.flow != "recheck":
        yield Heading("Seats")
        yield Paragraph(f"{count(delivered, 'seat')} delivered; --verbose lists them.")
    if report.providers:
        yield Paragraph(frame.recipients(report))


def _errors(report: Report) -> Errors:
    """Each error once, however many steps met it."""
    found = defaultdict(list)
    steps = [step for step in report.failed_steps if step.detail]
    for step in steps:
        found[step.detail].append(step.key)
    explained = {step.seat for step in steps}
    for seat in report.seats:
        if seat.state in FAILED and seat.detail and seat.name not in explained:
            found[seat.detail].append(seat.name)
    return dict(found)


def _pointing_to(report: Report, errors: Errors) -> Report:
    """The report with a pointer wherever one of Moot's own sentences ends by quoting an error."""
    known = {error.rstrip(".") for error in errors}

    def pointing(text: str) -> str:
        parts = text.rstrip(".").split(": ", 3)
        for n in range(1, len(parts)):
            if ": ".join(parts[n:]) in known:
                return f"{': '.join(parts[:n])} (see Errors)."
        return text

    gate = report.gate and report.gate.but(gaps=tuple(map(pointing, report.gate.gaps)))
    return report.but(
        seats=tuple(seat.but(detail="") if seat.state in FAILED else seat for seat in report.seats),
        findings=tuple(f.but(reason=pointing(f.reason)) for f in report.findings),
        notes=tuple(map(pointing, report.notes)),
        detail=pointing(report.detail),
        gate=gate,
    )


def _error_section(errors: Errors, limit: int | None) -> Iterator[Block]:
    if not errors:
        return
    items: list[Line] = [
        [Span(listed(names), "bad"), f": {error}"] for error, names in errors.items()
    ]
    yield Heading("Errors")
    yield Bullets(items[:limit])
    if more := len(items) - len(items[:limit]):
        yield Paragraph(f"There are {more:,} more, which --verbose shows.")
