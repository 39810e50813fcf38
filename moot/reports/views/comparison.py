"""Several runs side by side. A report read from a file may have anything in its `outcome`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from moot.reports.blocks import (
    Block,
    Bullets,
    Heading,
    Line,
    Paragraph,
    Span,
    Style,
    Table,
    one_line,
)
from moot.reports.views.findings import against_change, is_old, origin_label
from moot.reports.views.words import badge, cost, count, duration
from moot_orchestrator.findings.grouping import LIKE, NEARBY_LINES, likeness, wording
from moot_orchestrator.findings.identity import same_code
from moot_orchestrator.findings.verdict import SEVERITIES
from moot_orchestrator.masking import masked
from moot_orchestrator.results import Finding, Report

CERTAIN = 2.0

JUDGMENT = {
    "decision_recommendation": "recommendation",
    "stronger_argument": "stronger argument",
    "advocate_score": "advocate's score",
    "skeptic_score": "skeptic's score",
    "rounds": "rounds",
}
FINDING_FIELDS = {"id", "file", "line", "severity", "status", "proved", "origin", "claim"}


@dataclass
class Pairing:
    """The findings that are about one defect, as far as that shows without a model."""

    findings: dict[int, Finding] = field(default_factory=dict)
    """By the position of their run among those compared."""
    certain: bool = True
    """False if some are here only for their like words at a like place."""

    @property
    def first(self) -> Finding:
        return next(iter(self.findings.values()))


def paired(reports: Sequence[Report]) -> list[Pairing]:
    """Every finding of every run once, the most severe first."""
    pairings: list[Pairing] = []
    for position, report in enumerate(reports):
        known: dict[str, list[int]] = defaultdict(list)
        for index, pairing in enumerate(pairings):
            for mark in {mark for old in pairing.findings.values() for mark in _marks(old)}:
                known[mark].append(index)
        links = [
            (max(_score(old, new) for old in pairings[index].findings.values()), -index, -number)
            for number, new in enumerate(report.findings)
            for index in {index for mark in _marks(new) for index in known[mark]}
        ]
        left = dict(enumerate(report.findings))
        for score, index, number in sorted(links, reverse=True):
            pairing = pairings[-index]
            if score >= LIKE and -number in left and position not in pairing.findings:
                pairing.findings[position] = left.pop(-number)
                pairing.certain &= score >= CERTAIN
        pairings += [Pairing({position: finding}) for finding in left.values()]
    return sorted(pairings, key=lambda p: SEVERITIES.index(p.first.severity))


def _marks(finding: Finding) -> set[str]:
    """Two findings are compared only if they have a file or an id in common."""
    return {finding.file, finding.id, *finding.aliases}


def _score(old: Finding, new: Finding) -> float:
    if not same_code(old, new) and abs(old.line - new.line) > NEARBY_LINES:
        return 0
    if {old.id, *old.aliases} & {new.id, *new.aliases}:
        return CERTAIN + 1
    same_line = old.code == new.code and (bool(old.code) or old.line == new.line)
    if not same_line and abs(old.line - new.line) > NEARBY_LINES:
        return 0
    claims = [(one.claim, other.claim) for one in old.claims for other in new.claims]
    if same_line and any(wording(one) == wording(other) for one, other in claims):
        return CERTAIN
    return max((likeness(one, other) for one, other in claims), default=0)


def summaries(reports: Sequence[Report]) -> list[dict[str, object]]:
    """Findings that are about one defect have the same `group`."""
    pairings = paired(reports)
    return [
        _summary(report)
        | {
            "findings": [
                pairing.findings[position].model_dump(include=FINDING_FIELDS)
                | {"group": number, "certain": pairing.certain}
                for number, pairing in enumerate(pairings, 1)
                if position in pairing.findings
            ]
        }
        for position, report in enumerate(reports)
    ]


def _summary(report: Report) -> dict[str, object]:
    judged = (*JUDGMENT, "rationale", "key_uncalled_risks") if report.flow == "decide" else ()
    asked = [seat for seat in report.seats if seat.state not in ("skipped", "unconfigured")]
    return {
        **report.model_dump(include={"run", "flow", "title", "state", "verdict", "seconds"}),
        "digest": report.target.digest,
        "models": list(dict.fromkeys(seat.model or seat.agent for seat in asked)),
        "usage": report.usage.model_dump(),
        "steps": len(report.steps),
        "reused": sum(step.cached for step in report.steps),
        **{name: report.outcome.get(name) for name in judged},
    }


def view(reports: Sequence[Report]) -> Iterator[Block]:
    reports = masked(list(reports))
    runs = [_summary(report) | _amounts(report) for report in reports]
    rows: list[list[Line]] = []
    for name in ("title", "flow", "verdict", *JUDGMENT, "models", *_amounts(reports[0])):
        cells = [_text(run.get(name)) for run in runs]
        if any(cells):
            style: Style = "strong" if len(set(cells)) > 1 else ""
            rows.append([JUDGMENT.get(name, name), *(Span(cell or "-", style) for cell in cells)])
    yield Table(["run", *(report.run for report in reports)], rows)
    if len({run["digest"] for run in runs}) > 1:
        yield Paragraph(Span("These runs were not all given the same content.", "dim"))
    if any(run["reused"] for run in runs):
        yield Paragraph(Span("A reused step cost its run nothing; --no-cache asks anew.", "dim"))
    if any(report.findings for report in reports):
        yield from _findings(reports)
    for run in runs:
        if run.get("rationale"):
            yield Heading(f"{run['run']}: {_text(run['decision_recommendation'])}", 3)
            yield Paragraph(_text(run["rationale"]))
            if isinstance(risks := run["key_uncalled_risks"], list) and risks:
                yield Bullets([f"Risk that neither raised: {risk}" for risk in risks])


def _amounts(report: Report) -> dict[str, object]:
    standing = len(against_change(report.findings))
    reused = sum(step.cached for step in report.steps)
    return {
        "findings that stand": standing if report.gate or report.findings else None,
        "old defects": sum(map(is_old, report.findings)) or None,
        "cost": cost(report.usage),
        "tokens": f"{report.usage.tokens:,}" if report.usage.tokens else None,
        "time": duration(report.seconds),
        "reused": f"{reused} of {count(len(report.steps), 'step')}" if reused else None,
    }


def _findings(reports: Sequence[Report]) -> Iterator[Block]:
    pairings = paired(reports)
    rows = [
        [*(_cell(pairing, n, report) for n, report in enumerate(reports)), _said(pairing)]
        for pairing in pairings
    ]
    yield Heading("Findings")
    yield Table([*(report.run for report in reports), "finding"], rows)
    if not all(pairing.certain for pairing in pairings):
        yield Paragraph(Span("~ marks like words at a like place: they may be two defects.", "dim"))
    for report in reports:
        if report.state != "finished" or (report.gate and report.gate.gaps):
            warning = (
                f"Run {report.run} left work undone, so it may lack a finding for that reason."
            )
            yield Paragraph(Span(warning, "warn"))


def _cell(pairing: Pairing, position: int, report: Report) -> Line:
    if finding := pairing.findings.get(position):
        status = "proved" if finding.proved and finding.status == "confirmed" else finding.status
        origin = Span(f", {origin_label(finding)}" if finding.origin else "", "dim")
        return [badge(finding.severity), " ", badge(status), origin]
    ids = {name for other in pairing.findings.values() for name in (other.id, *other.aliases)}
    earlier = next((old for old in report.earlier if ids & {old.id, *old.aliases}), None)
    return badge(earlier.history) if earlier and earlier.history else "-"


def _said(pairing: Pairing) -> Line:
    findings = [pairing.first] if pairing.certain else pairing.findings.values()
    claims = dict.fromkeys(one_line(finding.claim) for finding in findings)
    return [Span(one_line(pairing.first.place), "code"), " ", " ~ ".join(claims)]


def _text(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return f"{value:g}" if isinstance(value, float) else "" if value is None else str(value)
