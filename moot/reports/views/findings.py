"""Findings, as any review shows them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from moot.reports.blocks import Block, Bullets, Code, Fields, Heading, Line, Paragraph, Span
from moot.reports.views.proofs import proof
from moot.reports.views.words import badge, count
from moot_orchestrator.config.providers import split_model
from moot_orchestrator.findings.grouping import wording
from moot_orchestrator.findings.revisions import REVISES, gate_in
from moot_orchestrator.findings.verdict import only_read, reaches
from moot_orchestrator.flows.changeset.listing import LANDED
from moot_orchestrator.results import Finding, Gate, Origin, Report

ORIGINS: dict[Origin | None, str] = {
    "regression": "regression (the change breaks what worked on the base)",
    "new": "new (the change adds or exposes it)",
    "old": "old (the base has it too, so it does not block)",
}
OLD_HEADING = "Old defects, which do not block"
STILL_OPEN = ("still_open", "not_reexamined")


def place_label(finding: Finding) -> str | Span:
    if finding.anchored:
        return Span(finding.place, "code")
    return f"{finding.place} ({place_remark(finding)})" if finding.file else "no place"


def place_remark(finding: Finding) -> str:
    """What to say beside a place that the reviewed content does not have."""
    if finding.anchored or not finding.file:
        return ""
    if finding.on_removed_code:
        return "removed code"
    return "as it was" if finding.history == "resolved" else "not in the reviewed content"


def code(finding: Finding) -> Iterator[Block]:
    """The diff at a finding, with the old and new line numbers; else the unchanged lines there."""
    if lines := finding.diff:
        width = len(str(max(max(line.old or 0, line.new or 0) for line in lines)))
        yield Code(
            "\n".join(line.sign + line.text for line in lines),
            "diff",
            start=0,
            mark=next((n for n, line in enumerate(lines) if line.flagged), None),
            labels=[f"{line.old or '':>{width}} {line.new or '':>{width}}" for line in lines],
        )
    elif finding.excerpt:
        yield Code("\n".join(finding.excerpt.lines), start=finding.excerpt.start, mark=finding.line)


def detail(
    finding: Finding, models: Mapping[str, str] | None = None, stored: bool = True
) -> Iterator[Block]:
    """What stands below a finding's heading: its code, its claims, and the rulings on it."""
    yield Paragraph(finding.claim)
    yield from code(finding)
    seen = {(finding.file, finding.line, wording(finding.claim))}
    rows: list[tuple[str, Line]] = [
        ("Failure", next((claim.failure for claim in finding.claims if claim.failure), "")),
        ("Fix", next((claim.fix for claim in finding.claims if claim.fix), "")),
        ("Origin", ORIGINS.get(finding.origin, "")),
        ("Found by", _found_by(finding, models or {})),
    ]
    for claim in finding.claims:
        if (key := (claim.file, claim.line, wording(claim.claim))) not in seen:
            seen.add(key)
            elsewhere = (claim.file, claim.line) != (finding.file, finding.line)
            where = f" at {claim.file}:{claim.line}" if elsewhere else ""
            rows.append(("Also", [claim.claim, Span(f" ({claim.seat}{where})", "dim")]))
    for number, ruling in enumerate(finding.rulings):
        by = Span(f" ({ruling.verifier.removeprefix('verifier:')})", "dim")
        label = ruling.status.capitalize() + (f" as {ruling.severity}" if ruling.severity else "")
        if ruling.reason:  # A ruling read back from a pull request has no reason.
            rows += [(label, [ruling.reason, by]), ("Evidence", ruling.evidence)]
        if ruling.void:
            rows.append(("Proof void", [ruling.void, by]))
        rows += [
            ("Rebuttal" if reply.stands else "Withdrawn", f"{reply.argument} ({reply.seat})")
            for reply in (finding.rebuttals if number == 0 else ())
        ]
    if not finding.rulings or finding.reason != finding.rulings[-1].reason:
        ruled = finding.rulings and finding.status == "confirmed"
        rows.append(("Note" if ruled else finding.status.capitalize(), finding.reason))
    yield Fields(rows)
    yield from proof(finding, stored)


def basis(finding: Finding) -> str:
    """Whether Moot ran the failure itself. It stands beside the status."""
    return "proved" if finding.proved else "only read"


def origin_label(finding: Finding) -> str:
    """For a list of marks, in which a bare "new" would be taken for the finding's history."""
    return f"origin: {finding.origin}" if finding.origin else ""


def marks(*words: str | None) -> str:
    return ", ".join(filter(None, words))


def is_old(finding: Finding) -> bool:
    """It stands, but not against the change."""
    return finding.stands and finding.origin == "old"


def against_change(listed: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in listed if finding.stands and not is_old(finding)]


def carried(report: Report) -> list[Finding]:
    """The last review's findings that no seat made again. They do not block, but they stand."""
    unexamined = (f for f in report.earlier if f.history == "not_reexamined" and f.stands)
    return [finding for finding in unexamined if finding.reason != LANDED]


def current(report: Report) -> list[Finding]:
    """The report's own findings, and those that it carries."""
    return [*report.findings, *carried(report)]


def progress(report: Report) -> Counter[str]:
    """How many findings stand against the change, and how that compares with the last review."""
    standing = against_change(current(report))
    return Counter(
        standing=len(standing),
        new=sum(finding.history == "new" for finding in standing),
        open=sum(finding.history in STILL_OPEN for finding in standing),
        resolved=sum(finding.history == "resolved" for finding in report.earlier),
    )


def gate_of(report: Report) -> Gate | None:
    return gate_in(report, report.flow)


def is_nit(finding: Finding, gate: Gate | None) -> bool:
    """With --fail-on nit there are none, as every finding then matters."""
    return not reaches(finding.severity, "minor") and not (gate and gate.fail_on == "nit")


def title(finding: Finding, level: int = 3) -> Heading:
    history = finding.history and finding.history.replace("_", " ")
    tail = Span(f"  {marks(finding.status, basis(finding), history, finding.id)}", "dim")
    return Heading([badge(finding.severity), " ", place_label(finding), tail], level)


def findings(report: Report) -> Iterator[Block]:
    gate, models = gate_of(report), models_of(report)
    own, old = against_change(report.findings), list(filter(is_old, report.findings))
    standing = [finding for finding in own if finding.status != "contested"]
    unexamined = [
        f for f in report.earlier if f.history == "not_reexamined" and f.status != "dismissed"
    ]
    delivered = sum(seat.state == "delivered" for seat in report.seats)
    sections = {
        "Findings": [finding for finding in standing if not is_nit(finding, gate)],
        "Disputed": [finding for finding in own if finding.status == "contested"],
    }
    if not any(sections.values()) and delivered and report.state == "finished":
        but = " but nits" if standing else " in the change" if old else " that stands"
        but = " that is new" if carried(report) and not standing else but
        yield Heading("Findings")
        yield Paragraph(f"None{but}, from {count(delivered, 'seat')} that delivered.")
    for name, listed in sections.items():
        if listed:
            yield Heading(f"{name} ({len(listed)})")
        if name == "Findings" and listed and len(models) > 1:
            yield Paragraph(Span(_agreement(listed, models), "dim"))
        if name == "Findings" and gate and (spared := only_read(standing, gate)):
            yield Paragraph(f"Only proved findings block. Others that stand: {len(spared)}.")
        for finding in listed:
            yield title(finding)
            yield from detail(finding, models)
    if old:
        yield Heading(f"{OLD_HEADING} ({len(old)})")
        for finding in old:
            yield title(finding)
            yield from detail(finding, models)
    if nits := [finding for finding in (*standing, *unexamined) if is_nit(finding, gate)]:
        yield Heading(f"Nits ({len(nits)})", nits=True)
        for finding in nits:
            yield title(finding)
            yield from detail(finding, models)
    brief = {
        "Refuted": [f for f in report.findings if f.status == "refuted"],
        "Dismissed": [f for f in report.findings if f.status == "dismissed"],
        "Resolved since the last review": [f for f in report.earlier if f.history == "resolved"],
        "Not re-examined": [finding for finding in unexamined if not is_nit(finding, gate)],
    }
    for name, listed in brief.items():
        if listed:
            yield Heading(f"{name} ({len(listed)})")
            yield Bullets([_brief(finding) for finding in listed])


def models_of(report: Report) -> dict[str, str]:
    """The model of each seat that delivered, whoever served it. Else its agent stands for that."""
    return {
        seat.name: split_model(seat.model)[1].rpartition("/")[2] if seat.model else seat.agent
        for seat in report.seats
        if seat.state == "delivered" and not seat.analyser and seat.why != REVISES
    }


def _finders(finding: Finding, models: Mapping[str, str]) -> set[str]:
    return {models[seat] for seat in finding.seats if seat in models}


def _found_by(finding: Finding, models: Mapping[str, str]) -> Line:
    known = len(finding.seats) > 1 and all(seat in models for seat in finding.seats)
    number = f" ({count(len(_finders(finding, models)), 'model')})" if known else ""
    return [", ".join(finding.seats), Span(number, "dim")]


def _agreement(standing: list[Finding], models: Mapping[str, str]) -> str:
    """Personas of one model share its blind spots, so together they are one opinion."""
    total = len(set(models.values()))
    if total == 1:
        return "The seats share one model, so their agreement is no second opinion."
    numbers = [len(_finders(finding, models)) for finding in standing]
    several = f" By several: {sum(1 < n < total for n in numbers)}." if total > 2 else ""
    return (
        f"Found by {f'all {total}' if total > 2 else 'both'} models: {numbers.count(total)}."
        f"{several} By one alone: {numbers.count(1)}."
    )


def _brief(finding: Finding) -> Line:
    by = f"{finding.dismissed_by}: " if finding.dismissed_by else ""
    closed = finding.status in ("refuted", "dismissed") or finding.history == "resolved"
    why = f"\n{by}{finding.reason}" if closed and finding.reason else ""
    facts = marks(origin_label(finding), finding.id)
    source = Span(f" ({', '.join(finding.seats)}; {facts})", "dim")
    return [place_label(finding), f" {finding.claim}", source, Span(why, "dim")]
