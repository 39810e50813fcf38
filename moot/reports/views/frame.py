"""The frame of every report, around the part that its flow's view writes."""

import importlib
import json
from collections.abc import Iterable, Iterator
from types import ModuleType

from moot.reports.blocks import Block, Bullets, Code, Heading, Line, Paragraph, Span, Table
from moot.reports.views.findings import findings
from moot.reports.views.words import badge, cost, count, duration, qualifier
from moot_orchestrator.engine.registry import BUILT_IN
from moot_orchestrator.records import Pause
from moot_orchestrator.results import Report


def view_of(flow: str) -> ModuleType | None:
    """A built-in flow's view is the module of its name in this package."""
    return importlib.import_module(f"{__package__}.{flow}") if flow in BUILT_IN else None


def account(report: Report) -> Iterator[Block]:
    """The title and the flow's own part. A flow without a view shows its findings and its JSON."""
    yield Heading(report.title or report.flow, 1)
    if flow_view := view_of(report.flow):
        yield from flow_view.body(report)
        return
    if report.findings:
        yield from findings(report)
    if report.findings and report.outcome:
        yield Heading("Outcome")
    if report.outcome:
        yield Code(json.dumps(report.outcome, indent=2, ensure_ascii=False), "json")


def question(pause: Pause) -> Iterator[Block]:
    yield Heading("Your turn")
    yield Paragraph(pause.question)
    if pause.choices:
        own_words = ["or your own words"] if pause.free_text else []
        yield Bullets([*(Span(choice, "code") for choice in pause.choices), *own_words])


def ending(report: Report, summary: Iterable[Block] = ()) -> Iterator[Block]:
    """The verdict, then `summary`, how to go on with the run, and what it cost."""
    if estimate := report.estimate:
        price, total = (
            "unknown" if dollars is None else f"about ${dollars:.2f}"
            for dollars in (estimate.cost_usd, estimate.total_cost_usd)
        )
        basis = f"going by {count(estimate.past_runs, 'past run')} of this repository"
        yield Heading("Dry run: no agent was called", 1)
        yield Paragraph(
            f"The first round is {count(estimate.calls, 'call')} with about "
            f"{estimate.input_tokens:,} input tokens; its cost is {price}. With tool calls, "
            f"later rounds and verifiers, expect about {estimate.total_tokens:,} tokens; that cost "
            f"is {total}, {basis if estimate.past_runs else 'as a guess'}."
        )
        return
    if not report.run:
        return
    unfinished = report.state != "finished"
    beside = f" ({report.state})" if unfinished else qualifier(report)
    yield Heading([badge(report.verdict or "finished"), beside], 1)
    yield from (Paragraph(Span(caveat, "warn")) for caveat in report.caveats)
    if report.detail:
        yield Paragraph(report.detail)
    yield from summary
    if report.pause:
        yield from question(report.pause)
        yield Paragraph(["Go on with: ", Span(f"moot answer {report.run} ANSWER", "code")])
    elif report.state != "running" and (unfinished or report.has_failed_steps):
        stopped = " ".join(step.detail for step in report.steps if step.failure == "budget")
        raised = "".join(f" {cap} MORE" for cap in ("--max-cost", "--max-tokens") if cap in stopped)
        command = Span(f"moot resume {report.run}{raised}", "code")
        yield Paragraph(["To ask again what failed or never ran: ", command])
    yield totals(report)


def totals(report: Report) -> Paragraph:
    reused = sum(step.cached for step in report.steps)
    cached = f" ({report.usage.cached_tokens:,} cached)" if report.usage.cached_tokens else ""
    facts = [
        f"run {report.run}",
        count(len(report.steps), "step") + (f" ({reused:,} reused)" if reused else ""),
        duration(report.seconds),
        *([f"{report.usage.tokens:,} tokens{cached}"] if report.usage.tokens else []),
        cost(report.usage),
    ]
    return Paragraph(Span(", ".join(facts), "dim"))


def recipients(report: Report) -> str:
    verb = "may go" if report.state == "planned" else "went"
    return f"The code {verb} to: {', '.join(report.providers)}."


def seats_and_notes(report: Report) -> Iterator[Block]:
    yield from seats(report)
    yield from notes(report)


def seats(report: Report) -> Iterator[Block]:
    rows: list[list[Line]] = [
        [
            seat.name,
            "" if seat.state == "skipped" else seat.model or seat.agent,
            seat.effort or "",
            badge(seat.state),
            "; ".join(filter(None, ["" if seat.why == "chosen" else seat.why, seat.detail])),
        ]
        for seat in report.seats
    ]
    if rows and report.flow != "recheck":  # No agent sits in one.
        yield Heading("Seats")
        yield Table(["seat", "agent", "effort", "state", "why"], rows)
    if report.providers:
        yield Paragraph(recipients(report))


def notes(report: Report) -> Iterator[Block]:
    listed = list(report.notes)
    asked = [seat for seat in report.seats if seat.state not in ("skipped", "unconfigured")]
    if any(seat.sandbox == "none" for seat in asked):
        listed.append("No sandbox was used. `moot doctor` says how to get one.")
    if listed:
        yield Heading("Notes")
        yield Bullets(listed)
