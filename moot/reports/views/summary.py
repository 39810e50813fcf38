"""What stands below the verdict: the answer, each blocker in a line, and the next command."""

from collections import Counter
from collections.abc import Iterator, Sequence

from moot.reports.blocks import Block, Fields, Line, Paragraph, Span, Table, one_line
from moot.reports.views.findings import against_change, gate_of, is_old
from moot.reports.views.frame import view_of
from moot.reports.views.revisions import how_to_apply
from moot.reports.views.words import QUESTION, badge, count, shortened
from moot_orchestrator.findings.revisions import revision_of
from moot_orchestrator.findings.verdict import SEVERITIES, can_block
from moot_orchestrator.results import Finding, Gate, Report

SCREENFUL = 10
"""More blockers than this may push the verdict off the screen, so it is then said again."""
GAPS = 2
PLACE = 28


def summary(report: Report) -> Iterator[Block]:
    if answer := getattr(view_of(report.flow), "answer", None):
        yield from answer(report)
    gate = gate_of(report)
    standing = against_change(report.findings)
    # A user's own flow may have no gate, and give any verdict beside its findings.
    blocked = report.verdict not in ("APPROVED", None)
    blockers = [f for f in standing if blocked and can_block(f, gate or Gate())]
    if blockers:
        rows = [_row(finding) for finding in blockers]
        yield Table(["blocker", "severity", "place", "claim"], rows, shrink=["claim"])
    if standing:
        tally, many = _tally(standing, blockers), len(blockers) > SCREENFUL
        yield Paragraph([badge(report.verdict or ""), f": {tally}"] if many else tally)
    if old := list(filter(is_old, report.findings)):
        yield Paragraph(f"Also on the base, and so not blocking: {count(len(old), 'old defect')}.")
    yield from _gaps(gate or Gate())
    yield from _next(report, [*standing, *old], blockers)


def _row(finding: Finding) -> list[Line]:
    place = finding.place
    if len(place) > PLACE:  # Its end says most.
        place = f"…{place[1 - PLACE :]}"
    doubt = {"contested": "disputed: ", "unverified": "unverified: "}.get(finding.status, "")
    claim: Line = [Span(doubt, "warn"), shortened(finding.claim, 200)]
    return [finding.id, badge(finding.severity), Span(place, "code"), claim]


def _tally(standing: Sequence[Finding], blockers: Sequence[Finding]) -> str:
    proved = sum(finding.proved for finding in blockers)
    blocking = count(len(blockers), "blocker") + (f", {proved:,} proved." if proved else ".")
    rest = Counter(f.severity for f in standing) - Counter(f.severity for f in blockers)
    others = [
        count(rest[name], name) if name == "nit" else f"{rest[name]:,} {name}"
        for name in SEVERITIES
        if rest[name]
    ]
    said = [blocking] if blockers else []
    if others:
        said.append(f"Not blocking: {', '.join(others)}.")
    return " ".join(said)


def _gaps(gate: Gate) -> Iterator[Block]:
    """A REVISE must not hide that part of the review was not done."""
    # Why a proof is missing is at the end of its sentence.
    gaps = [one_line(gap) if gate.require_proof else shortened(gap, QUESTION) for gap in gate.gaps]
    rows: list[tuple[str, Line]] = [("Not done", Span(gap, "warn")) for gap in gaps[:GAPS]]
    if gaps[GAPS:]:
        rows.append(("", f"and {len(gaps) - GAPS:,} more"))
    if rows:
        yield Fields(rows)


def _next(
    report: Report, standing: Sequence[Finding], blockers: Sequence[Finding]
) -> Iterator[Block]:
    revision = revision_of(report) if view_of(report.flow) else None
    if report.state == "running":
        yield _command("To follow it", f"moot watch {report.run}")
    elif revision and not revision.applied and report.state == "finished":
        noun = "patch" if report.flow == "diagnose" else "revision"
        yield Paragraph(f"There is a {noun}.")
        yield Paragraph(how_to_apply(report, revision))
    elif first := next(iter(blockers or standing), None):
        yield _command("To read one in full", f"moot show {first.id}")
        patched = [finding for finding in blockers if finding.patch]
        if patched and report.flow == "changeset":
            yield _command("To apply a tested patch", f"moot apply --finding {patched[0].id}")


def _command(purpose: str, command: str) -> Paragraph:
    return Paragraph([f"{purpose}: ", Span(command, "code")])
