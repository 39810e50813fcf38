"""The view of an evaluation: its scores, or what it would cost."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from moot.reports.blocks import Block, Bullets, Heading, Line, Paragraph, Span, Table, one_line
from moot.reports.scorecard import (
    CONFIDENCE,
    CaseScore,
    Comparison,
    Cost,
    DryRun,
    PanelScore,
    Scorecard,
    Share,
    Subset,
    VerifierCase,
    VerifierScore,
)
from moot.reports.views.words import cost, count, duration
from moot_orchestrator.records import Usage

LISTED = 10
"""A terminal shows so many rows of each list of cases."""
WORDS = 120
OUTCOMES = {
    "missed": "not found",
    "reported": "found, but rated too slight to block",
    "lost": "found, but lifted by verification",
}
MEANING = (
    "A defect counts as caught only if a finding that describes it blocks. The matches are "
    "model-labelled. A control may hide a bug that nobody has found, so a false alarm may be a "
    "true one. Models may know the fixes of public code."
)


class Entry(NamedTuple):
    """Something that went wrong in one review."""

    panel: str
    case: CaseScore
    what: str
    words: str


def view(document: Scorecard | DryRun) -> Iterator[Block]:
    yield Heading(title(document), 1)
    if isinstance(document, DryRun):
        yield from plan(document)
        return
    yield from warnings(document)
    yield from scores(document)
    yield from details(document)
    for heading, entries in lists(document).items():
        yield Heading(heading)
        rows: list[list[Line]] = [
            [e.panel, e.case.case, Span(e.case.run or "", "code"), _short(f"{e.what}: {e.words}")]
            for e in entries[:LISTED]
        ]
        yield Table(["panel", "case", "run", "what"], rows)
        if len(entries) > LISTED:
            yield Paragraph(f"This shows {LISTED} of {len(entries):,}. --format html lists all.")
    yield from meaning(document)


def title(document: Scorecard | DryRun) -> str:
    what = "Dry run" if isinstance(document, DryRun) else "Evaluation"
    return (
        f"{what} of {count(len(document.panels), 'panel')} on {count(document.cases, 'case')}: "
        f"{count(document.defects, 'known defect')} and {count(document.controls, 'control')}"
    )


def result(case: CaseScore) -> str:
    """For a line of progress."""
    if case.problem:
        return case.problem
    if case.defects:
        return f"caught {case.caught} of {len(case.defects)}"
    return "a false alarm" if case.false_alarm else "a clean control"


def verifier_result(case: VerifierCase) -> str:
    """For a line of progress."""
    refuted = Share.of(comment.status == "refuted" for comment in case.comments)
    return case.problem or f"the verifiers alone refuted {_part(refuted)} comments"


def warnings(card: Scorecard) -> Iterator[Block]:
    remedy = card.stopped or "The same command tries those again, and pays only for them."
    gaps = []
    if missing := sum(panel.incomplete for panel in card.panels):
        reviews = count(card.cases * len(card.panels), "review")
        gaps.append(f"the rates leave out {missing:,} of {reviews}")
    if missing := len({c.case for _, score in _alone(card) for c in score.cases if c.problem}):
        gaps.append(f"the verifiers' rates leave out {missing:,} of {count(card.cases, 'case')}")
    if gaps:
        yield Paragraph([Span("INCOMPLETE", "warn"), f": {', and '.join(gaps)}. {remedy}"])


def scores(card: Scorecard) -> Iterator[Block]:
    yield Heading("Scores")
    yield Table(
        ["panel", "defects caught", "false alarms", "blockers proved", "incomplete"],
        [
            [
                Span(panel.name, "strong"),
                _rate(panel.caught),
                _rate(panel.false_alarms),
                _part(panel.proved),
                Span(str(panel.incomplete or ""), "warn"),
            ]
            for panel in card.panels
        ],
    )
    yield Paragraph(Span(f"In brackets are {CONFIDENCE:.0%} intervals.", "dim"))
    if card.comparisons:
        yield Bullets([_compared(comparison) for comparison in card.comparisons])
    yield from _proved_cases(card)
    yield from _martian(card)
    yield from _verifiers_alone(card)


def details(card: Scorecard) -> Iterator[Block]:
    yield Heading("Cost and time")
    yield Table(
        ["panel", "for a review", "for a defect caught", "in all"],
        [
            [
                panel.name,
                _expense(panel.per_review, panel.seconds_per_review),
                _expense(panel.per_defect_caught, panel.seconds_per_defect_caught),
                _total(panel.usage),
            ]
            for panel in card.panels
        ],
    )
    yield Heading("What verification did")
    yield Table(
        ["panel", "false claims removed", "true claims lost", "false alarms without it"],
        [
            [p.name, _part(v.false_removed), _part(v.true_lost), _part(v.false_alarms_before)]
            for p in card.panels
            for v in [p.verification]
        ],
    )
    if len(sources := list(card.panels[0].by_source)) > 1:
        yield Heading("Defects caught, by the source of the case")
        heads = [f"{source} (weaker)" if source == "blame" else source for source in sources]
        rows = [[p.name, *(_part(p.by_source[source]) for source in sources)] for p in card.panels]
        yield Table(["panel", *heads], rows)
    for panel in card.panels:
        if panel.alone and panel.caught.total:
            yield from _members(panel)


def lists(card: Scorecard) -> dict[str, list[Entry]]:
    """By heading. Those without an entry are left out."""
    cases = [(panel.name, case) for panel in card.panels for case in panel.cases]
    found = {
        "Incomplete": [
            Entry(name, case, what, words)
            for name, case in cases
            if case.problem
            for what, _, words in [case.problem.partition(": ")]
        ],
        "Misses": [
            Entry(name, case, OUTCOMES[defect.outcome], defect.description)
            for name, case in cases
            for defect in case.defects
            if defect.outcome in OUTCOMES
        ],
        "False alarms": [
            Entry(name, case, finding.place, finding.claim)
            for name, case in cases
            for finding in case.findings
            if case.false_alarm and finding.blocks and not case.problem
        ],
    }
    return {heading: entries for heading, entries in found.items() if entries}


def meaning(card: Scorecard) -> Iterator[Block]:
    yield Heading("What a score means")
    yield Paragraph(MEANING)
    if card.judge:
        spent = _total(card.judge_usage)
        paid = f" It took {spent}, which no panel's cost includes." if spent else ""
        yield Paragraph(f"The judge was {card.judge}.{paid}")


def plan(run: DryRun) -> Iterator[Block]:
    rows: list[list[Line]] = [
        [
            panel.name,
            *(f"{n:,}" for n in (panel.done, panel.reviews, panel.calls, panel.total_tokens)),
            _dollars(panel.total_cost_usd),
        ]
        for panel in run.panels
    ]
    if run.judge_calls:
        calls, price = f"{run.judge_calls:,}", _dollars(run.judge_cost_usd)
        rows.append([f"the judge, {run.judge}", "", "", calls, "", price])
    yield Table(["panel", "done", "to review", "first calls", "tokens", "cost"], rows)
    total = "The cost is unknown, since an agent has no price."
    if run.total_cost_usd is not None:
        total = f"In all, about {_dollars(run.total_cost_usd)}."
    basis = (
        "earlier reviews in this repository" if run.measured else "a guess at each review's size"
    )
    yield Paragraph(f"{total} The figures go by {basis}. No agent was called.")
    if problems := [f"{panel.name}: {one}" for panel in run.panels for one in panel.problems]:
        yield Heading("What would not run")
        yield Bullets(problems)


def money(mean: Cost) -> str:
    """Tokens stand in for a price that is unknown."""
    if mean.usd is None:
        return f"{mean.tokens:,} tokens" if mean.tokens else ""
    return _dollars(mean.usd)


def _proved_cases(card: Scorecard) -> Iterator[Block]:
    rows: list[list[Line]] = [
        [p.name, _rate(s.caught), _part(s.true_lost), Span(str(s.incomplete or ""), "warn")]
        for p in card.panels
        if (s := p.proved_cases)
    ]
    if rows:
        yield Heading("On the proved cases alone")
        yield Table(["panel", "defects caught", "true claims lost", "incomplete"], rows)
        note = "A test shows that each of these commits brought its defect in. No seat saw it."
        yield Paragraph(Span(note, "dim"))


def _martian(card: Scorecard) -> Iterator[Block]:
    rows: list[list[Line]] = [
        [
            panel.name,
            profile,
            *(f"{rate:.1%}" for rate in (b.precision, b.recall, b.f1, b.f2)),
            *map(str, (b.true_positives, b.false_positives, b.false_negatives)),
        ]
        for panel in card.panels
        for profile, b in panel.martian_profiles.items()
    ]
    if rows:
        yield Heading("By Martian's method")
        heads = ["panel", "profile", "precision", "recall", "F1", "F2", "found", "false", "missed"]
        yield Table(heads, rows)
        note = "Here every finding that stands counts, whether or not it blocks."
        yield Paragraph(Span(note, "dim"))


def _alone(card: Scorecard) -> list[tuple[str, VerifierScore]]:
    return [(panel.name, panel.verifiers_alone) for panel in card.panels if panel.verifiers_alone]


def _verifiers_alone(card: Scorecard) -> Iterator[Block]:
    if not (scored := _alone(card)):
        return
    yield Heading("The verifiers alone")
    yield Table(
        ["panel", "comments", "wrong ones refuted", "correct ones lost"],
        [
            [name, category, _rate(part.wrong_refuted), _rate(part.correct_lost)]
            for name, score in scored
            for category, part in [("all", score), *score.by_category.items()]
        ],
    )
    note = "The labels are those of AACR-Bench's authors and annotators. No verifier saw them."
    yield Paragraph(Span(note, "dim"))
    yield Table(
        ["panel", "cases verified", "not fetched", "otherwise incomplete", "in all"],
        [
            [
                name,
                _part(Share.of(not case.problem for case in score.cases)),
                *(f"{n:,}" for n in (score.not_fetched, score.incomplete - score.not_fetched)),
                _total(score.usage),
            ]
            for name, score in scored
        ],
    )
    left = {f"{c.case}: {c.problem}": None for _, s in scored for c in s.cases if c.problem}
    if left:
        yield Bullets([_short(problem) for problem in list(left)[:LISTED]])
    if len(left) > LISTED:
        yield Paragraph(f"This shows {LISTED} of {len(left):,}. --format json lists all.")


def _members(panel: PanelScore) -> Iterator[Block]:
    def row(label: str, subset: Subset) -> list[Line]:
        return [label, _part(subset.caught), _part(subset.false_alarms), money(subset.per_review)]

    yield Heading(f"Which {panel.members} of {panel.name} to pay for")
    rows = [row(f"{subset.members[0]} alone", subset) for subset in panel.alone]
    if best := panel.cheapest:
        rows.append(row(f"cheapest: {' + '.join(best.members)}", best))
    yield Table([panel.members, "defects caught", "false alarms", "for a review"], rows)
    if best:
        note = (
            "The cheapest subset catches all that the panel did. It was chosen on these same "
            "cases, so expect it to catch less on new ones."
        )
        yield Paragraph(Span(note, "dim"))


def _compared(comparison: Comparison) -> Line:
    (first, second), (won, lost) = comparison.panels, comparison.wins
    recall = comparison.measure == "recall"
    measure, noun = ("recall", "case") if recall else ("false alarms", "control")
    if not comparison.cases:
        return f"{first} and {second} cannot be compared on {measure}: no {noun} has both reviews."
    verdict = Span(f"This sample cannot tell {first} from {second} on {measure}.")
    if better := comparison.better:
        other = second if better == first else first
        lead = "catches more" if recall else "raises fewer false alarms"
        verdict = Span(f"{better} {lead} than {other}.", "strong")
    chance = "p < 0.001" if comparison.p_value < 0.001 else f"p = {comparison.p_value:.2g}"
    return [
        verdict,
        f" Of {count(comparison.cases, noun)}, {first} did better on {won} and {second} on {lost} "
        f"({chance}).",
    ]


def _part(share: Share) -> str:
    return f"{share.count:,} of {share.total:,}" if share.total else "-"


def _rate(share: Share) -> Line:
    if share.interval is None:
        return "-"
    low, high = share.interval
    return [f"{_part(share)}, ", Span(f"{share.rate:.0%}", "strong"), f" ({low:.0%} to {high:.0%})"]


def _expense(mean: Cost | None, seconds: float | None) -> str:
    return _joined([money(mean), duration(seconds or 0)]) if mean else "-"


def _total(usage: Usage) -> str:
    tokens = f"{usage.tokens:,} tokens" if usage.tokens else ""
    return _joined([cost(usage) if usage.priced_usd else "", tokens])


def _dollars(amount: float | None) -> str:
    return "unknown" if amount is None else cost(Usage.measured(cost_usd=amount))


def _joined(parts: Sequence[str]) -> str:
    return ", ".join(filter(None, parts))


def _short(text: str) -> str:
    line = one_line(text).removesuffix(":")
    return line if len(line) <= WORDS else f"{line[:WORDS]}…"
