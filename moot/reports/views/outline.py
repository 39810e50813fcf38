"""The order of a run's page: what was asked, the answer, and then how it was reached."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from moot.reports.blocks import Block, Fields, Heading, Line, Paragraph, Span, spans
from moot.reports.views import decide, diagnose, frame, plan
from moot.reports.views.findings import against_change
from moot.reports.views.listing import revises
from moot.reports.views.words import badge, count
from moot_orchestrator.findings.revisions import rounds_of
from moot_orchestrator.records import digest
from moot_orchestrator.results import Report

QUESTIONS = {
    "decide": ("The decision", "decision.md"),
    "panel": ("The question", "topic.md"),
    "diagnose": ("The problem", "problem.md"),
    "plan": ("The plan", "plan.md"),
}
ANSWERS = ("Judgment", "Conclusion", "Direct answer", "Answer")
"""The headings of the sections that lead a page."""


@dataclass
class Section:
    """A heading and what follows it, down to the next one of its rank."""

    title: Line = ""
    level: int = 2
    blocks: list[Block] = field(default_factory=list)
    cards: list["Section"] = field(default_factory=list)
    id: str = ""
    """The same on each refresh of a live page, whatever is added above it."""

    @property
    def text(self) -> str:
        return "".join(span.text for span in spans(self.title))

    @property
    def speaker(self) -> str:
        return "".join(span.text for span in spans(self.title)[:1]).partition(", as ")[0]


def result(report: Report) -> Span | None:
    """A decision has no verdict. What the judge recommends stands in its place."""
    if report.flow != "decide" or report.state != "finished" or report.verdict:
        return None
    word = report.outcome.get("decision_recommendation", "")
    return Span(word, decide.STYLES[word]) if word in decide.STYLES else None


def question(report: Report) -> tuple[str, str]:
    """A heading, and the whole text that the run was started on. A review of code has none."""
    if report.flow == "explain":
        return "The question", report.outcome.get("question", "")
    heading, name = QUESTIONS.get(report.flow, ("", ""))
    text = report.documents.get(name, "") if name else ""
    if report.flow == "decide":
        text = text.removeprefix(f"# {report.title}\n").strip()
    return heading, text.rstrip()


def account(report: Report) -> Iterator[Block]:
    """What the flow's view says, but for findings and a revision, which a page lays out itself."""
    if report.state == "planned":
        yield from list(frame.account(report))[1:]
    elif revises(report):
        yield from _rounds(report)
    elif report.flow == "explain":
        if "answer" in report.outcome:
            yield Heading("Answer")
            yield Paragraph(report.outcome["answer"] or "The agent gave no answer.")
    elif report.flow == "diagnose" and diagnose.is_debating(report):
        # Each round replaces the latest proposals, while the transcript only grows.
        yield from diagnose.transcript(report)
    elif report.flow != "changeset":
        yield from list(frame.account(report.but(findings=(), earlier=())))[1:]
        if transcript := getattr(frame.view_of(report.flow), "transcript", None):
            yield from transcript(report)


def split(report: Report) -> tuple[list[Block], list[Block]]:
    """The answer, and the rest."""
    answer: list[Block] = []
    rest: list[Block] = []
    current = rest
    for block in account(report):
        if isinstance(block, Heading) and block.level <= 2:
            current = answer if block.text in ANSWERS else rest
        current.append(block)
    if report.flow == "diagnose" and (brief := list(diagnose.answer(report))):
        answer = [Heading("Answer"), *brief]
    return answer, rest


def sections(blocks: Iterable[Block]) -> list[Section]:
    found, seen = [Section(id="part")], Counter[str]()
    for block in blocks:
        if not isinstance(block, Heading):
            (found[-1].cards or found)[-1].blocks.append(block)
            continue
        section = Section(block.text, block.level)
        seen[section.text] += 1
        section.id = f"part-{digest(section.text, seen[section.text])[:8]}"
        (found[-1].cards if block.level > 2 else found).append(section)
    return [section for section in found if section.title or section.blocks or section.cards]


def voices(listed: Iterable[Section]) -> list[str]:
    """The speakers under the headings of a debate's rounds. The page gives each a colour."""
    rounds = (section for section in listed if section.text.startswith("Round "))
    return list(dict.fromkeys(card.speaker for section in rounds for card in section.cards))


def _rounds(report: Report) -> Iterator[Block]:
    reviews = rounds_of(report)
    if len(reviews) < 2:
        yield from plan.checks(report)
        return
    for number, review in enumerate(reviews, 1):
        what = "the revision" if number > 1 else "the original"
        standing = len(against_change(review.findings))
        yield Heading([f"Round {number}, {what}: ", badge(review.verdict or "")])
        yield Fields(
            [
                ("Author", report.outcome["summaries"][number - 2] if number > 1 else ""),
                ("Standing", count(standing, "finding")),
                ("Resolved", "\n".join(f.claim for f in review.earlier if f.history == "resolved")),
            ]
        )
        yield from plan.checks(report.but(**dict(review)))
