"""The view of a diagnosis."""

from collections.abc import Iterator

from moot.reports.blocks import Block, Code, Fields, Heading, Line, Paragraph, Span, Table
from moot.reports.views.revisions import changes
from moot.reports.views.words import ANSWER, QUESTION, shortened
from moot_orchestrator.flows.diagnose.outcome import DiagnosisOutcome, Implementation, Proposal
from moot_orchestrator.records import Check
from moot_orchestrator.results import Report, place

OUTPUT_LINES = 20


def body(report: Report) -> Iterator[Block]:
    outcome = DiagnosisOutcome.model_validate(report.outcome)
    if outcome.proposals:
        yield Heading("Proposals")
    for proposal in outcome.positions.values():
        yield from _proposal(outcome, proposal)
    if outcome.opinions:
        yield Heading("Debate")
        rows = [[str(number), outcome.tally(number)] for number in range(1, outcome.rounds + 1)]
        yield Table(["round", "result"], rows)
        yield Paragraph(Span(_decision(report, outcome), "strong"))
    if outcome.implementation:
        yield from _implementation(outcome.implementation, outcome.test)
    if outcome.revision:
        yield Heading("Patch")
        yield from changes(report, outcome.revision)


def answer(report: Report) -> Iterator[Block]:
    outcome = DiagnosisOutcome.model_validate(report.outcome)
    if not outcome.opinions or report.pause:
        return
    rows: list[tuple[str, Line]] = [
        ("Problem", shortened(outcome.problem, QUESTION)),
        ("Debate", shortened(_decision(report, outcome), QUESTION)),
    ]
    if outcome.chosen:
        chosen = outcome.positions[outcome.chosen]
        rows += [("Cause", _cause(chosen, ANSWER // 2)), ("Fix", shortened(chosen.fix, QUESTION))]
    elif not outcome.direction:
        room = ANSWER // len(outcome.positions)
        rows += [(label, _cause(proposal, room)) for label, proposal in outcome.positions.items()]
    if built := outcome.implementation:
        rows.append(("Test", _before_and_after(built)))
        rows.append(("Patch", Span(shortened("; ".join(built.problems), QUESTION), "bad")))
    yield Fields(rows)


def is_debating(report: Report) -> bool:
    outcome = DiagnosisOutcome.model_validate(report.outcome)
    return report.state == "running" and not (outcome.chosen or outcome.direction)


def _decision(report: Report, outcome: DiagnosisOutcome) -> str:
    if is_debating(report):
        return "The seats are still debating."
    ended = outcome.chosen or outcome.direction or report.state in ("finished", "paused")
    return outcome.decision if ended else "The run stopped before a decision."


def _cause(proposal: Proposal, columns: int) -> str:
    return shortened(f"{place(proposal.file, proposal.line)}: {proposal.cause}", columns)


def _before_and_after(built: Implementation) -> list[str | Span]:
    if not (built.before and built.after):
        return []
    return ["before: ", _test_result(built.before), ", after: ", _test_result(built.after)]


def transcript(report: Report) -> Iterator[Block]:
    """Every round's proposals and reviews, of which `body` shows only the last."""
    outcome = DiagnosisOutcome.model_validate(report.outcome)
    for number in sorted({proposal.round for proposal in outcome.proposals}):
        yield Heading(f"Round {number} of the debate")
        for p in (proposal for proposal in outcome.proposals if proposal.round == number):
            yield Heading([p.seat, Span(f" proposes {p.label}", "dim")], 3)
            at = place(p.file, p.line)
            yield Fields([("Cause", p.cause), ("At", at), ("Evidence", p.evidence), ("Fix", p.fix)])
        for o in outcome.opinions_in(number):
            yield Heading([o.seat, Span(f" would build {o.build}", "dim")], 3)
            points = {"Agrees": o.agreements, "Objects": o.disagreements, "Missed": o.missed}
            yield Fields([(name, "\n".join(texts)) for name, texts in points.items()])


def _proposal(outcome: DiagnosisOutcome, proposal: Proposal) -> Iterator[Block]:
    """A proposal, and what its seat said of the other proposals in its last review."""
    where = place(proposal.file, proposal.line)
    shown = Span(where, "code") if proposal.anchored else f"{where} (not in the repository)"
    chosen = ", chosen" if proposal.label == outcome.chosen else ""
    by = Span(f"  {proposal.seat}, round {proposal.round}{chosen}", "dim")
    yield Heading([f"{proposal.label}  ", shown, by], 3)
    rows: list[tuple[str, Line]] = [
        ("Cause", proposal.cause),
        ("Evidence", proposal.evidence),
        ("Fix", proposal.fix),
    ]
    for opinion in [o for o in outcome.opinions if o.label == proposal.label][-1:]:
        rows += [("Against others", text) for text in opinion.disagreements]
        rows += [("Others miss", text) for text in opinion.missed]
    yield Fields(rows)


def _implementation(built: Implementation, test: str) -> Iterator[Block]:
    yield Heading("Implementation")
    rows: list[tuple[str, Line]] = [(f"Built by {built.seat}", built.summary)]
    if built.before and built.after:
        rows.append(("Test", [Span(test, "code"), "\n", *_before_and_after(built)]))
        if built.before.passed:
            rows.append(
                ("", Span("It passed without the fix, so it does not show the bug.", "warn"))
            )
    rows.append((f"Checked by {built.checker}", built.reason))
    yield Fields([*rows, *(("Problem", Span(text, "bad")) for text in built.problems)])
    if built.after and not built.after.passed and built.after.output.strip():
        yield Paragraph("The end of the test's output; implementation-log.md has more:")
        yield Code("\n".join(built.after.output.rstrip().split("\n")[-OUTPUT_LINES:]))


def _test_result(check: Check) -> Span:
    return Span("passed", "good") if check.passed else Span("failed", "bad")
