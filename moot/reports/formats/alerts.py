"""The formats for other programs, which give each finding a place and a level."""

from collections.abc import Iterable, Iterator
from typing import Any, Literal
from urllib.parse import quote

from moot.reports.blocks import Block, Bullets, Paragraph, clean, one_line
from moot.reports.formats import markdown
from moot.reports.views.findings import detail, is_old, marks, origin_label, place_label
from moot_orchestrator import VERSION
from moot_orchestrator.findings.verdict import can_block
from moot_orchestrator.results import Finding, Gate, Report

Level = Literal["error", "warning", "note"]

SARIF_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
# All findings have one rule, because code scanning treats a result whose rule changed as a new one.
RULE = {
    "id": "finding",
    "name": "ReviewFinding",
    "shortDescription": {"text": "Finding of a Moot review"},
    "fullDescription": {"text": "A defect that a seat claimed, and that no verifier refuted."},
    "help": {"text": "Mend it, or set it aside with: moot dismiss FINDING --reason WHY"},
}
INCOMPLETE_RULE = {
    "id": "incomplete",
    "name": "IncompleteReview",
    "shortDescription": {"text": "Part of a Moot review was not done"},
    "fullDescription": {"text": "The review approves nothing, and may lack findings."},
    "help": {"text": "Mend what stopped it, and review again."},
}

RDJSON_SEVERITIES = {"error": "ERROR", "warning": "WARNING", "note": "INFO"}

GITLAB_SEVERITIES = {"error": "blocker", "warning": "minor", "note": "info"}


def level(finding: Finding, report: Report) -> Level:
    """A finding is an error if it is severe enough to block approval."""
    if can_block(finding, report.gate or Gate()):
        return "error"
    return "note" if finding.severity == "nit" or is_old(finding) else "warning"


def location(finding: Finding, report: Report) -> tuple[str, int]:
    """These formats need a file. One that was not reviewed is replaced by the first that was."""
    if finding.anchored:
        return finding.file, finding.line
    paths = [row.path for row in report.coverage]
    return finding.file if finding.file in paths else next(iter(paths), ""), 0


def first_path(report: Report) -> str:
    """Where a notice about the whole review goes: on a file that failed, if there is one."""
    rows = sorted(report.coverage, key=lambda row: row.state != "failed")
    return rows[0].path if rows else ""


def message(finding: Finding) -> Iterator[Block]:
    """The finding without its excerpt, because the program that reads it shows the code."""
    yield from detail(finding.but(excerpt=None, diff=()))
    if finding.proof is None:
        yield Paragraph("It was only read, and not proved by running it.")
    if not finding.anchored:
        yield Paragraph(["Place: ", place_label(finding)])


def shortfalls(report: Report) -> list[str]:
    """Why the review is incomplete. It can be so even when the verdict is REVISE or SPLIT."""
    reasons = list(report.gate.gaps if report.gate else ())
    if report.state == "planned":
        reasons.append("This was a dry run: no agent was called.")
    elif report.state != "finished" or (report.verdict == "INCOMPLETE" and not reasons):
        reasons.append(report.detail or f"The run is {report.state}, and part of it was not done.")
    return reasons


def sarif(report: Report) -> dict[str, Any]:
    """SARIF 2.1.0, for code scanning."""
    undone = shortfalls(report)
    notices = [("error", f"INCOMPLETE: {reason}") for reason in undone]
    notices += [("warning", f"APPROVED, with exceptions. {text}") for text in report.caveats]
    notices += [("note", note) for note in report.notes]
    # Code scanning ignores suppressions, so a dismissed finding is no result.
    results = [_sarif_result(finding, report) for finding in report.findings if finding.stands]
    if undone:
        results.append(_sarif_incomplete(report, undone))
    run = {
        "tool": {"driver": {"name": "Moot", "version": VERSION, "rules": [RULE, INCOMPLETE_RULE]}},
        "invocations": [
            {
                # False can make GitHub refuse the whole file, and so hide every finding.
                "executionSuccessful": True,
                "toolExecutionNotifications": [
                    {"level": level, "message": {"text": _sarif_text(text)}}
                    for level, text in notices
                ],
            }
        ],
        "results": results,
        "properties": {
            "run": report.run,
            "verdict": report.verdict,
            "caveats": report.caveats,
            "providers": report.providers,
            "target": report.target.model_dump(),
            **{
                status: [
                    finding.model_dump(include={"id", "file", "line", "claim", "reason", "origin"})
                    for finding in report.findings
                    if finding.status == status
                ]
                for status in ("refuted", "dismissed")
            },
        },
    }
    return {"$schema": SARIF_SCHEMA, "version": "2.1.0", "runs": [run]}


def _sarif_result(finding: Finding, report: Report) -> dict[str, Any]:
    elsewhere = f" (Names {finding.place or 'no place'}, not in the reviewed content.)"
    claim = f"Old defect: {finding.claim}" if is_old(finding) else finding.claim
    result: dict[str, Any] = {
        "ruleId": RULE["id"],
        "level": level(finding, report),
        "message": {
            "text": _sarif_text(claim + ("" if finding.anchored else elsewhere)),
            "markdown": _literal_braces(markdown.write(message(finding))),
        },
        # GitHub reads only the second. A hash of the line alone would let the dismissal of one
        # alert hide another defect there.
        "partialFingerprints": {
            "mootFinding/v1": finding.id,
            "primaryLocationLineHash": f"{finding.id}:1",
        },
        "suppressions": [],
        "properties": {
            **finding.model_dump(include={"severity", "status", "anchored", "aliases"}),
            **finding.model_dump(include={"origin", "proved", "proof", "patch"}),
            "seats": finding.seats,
        },
    }
    return result | _sarif_place(*location(finding, report))


def _sarif_incomplete(report: Report, undone: list[str]) -> dict[str, Any]:
    return {
        "ruleId": INCOMPLETE_RULE["id"],
        "level": "error",
        "message": {"text": _sarif_text(f"INCOMPLETE: {'; '.join(undone)}")},
        # Each run's is a new alert, so that closing one does not hide the next.
        "partialFingerprints": {"primaryLocationLineHash": f"incomplete-{report.run}:1"},
    } | _sarif_place(first_path(report) or ".", 0)


def _sarif_place(path: str, line: int) -> dict[str, Any]:
    file = {"uri": quote(path, errors="replace"), "uriBaseId": "%SRCROOT%"}
    place = {"artifactLocation": file, "region": {"startLine": line or 1}}
    return {"locations": [{"physicalLocation": place}]} if path else {}


def _sarif_text(text: str) -> str:
    """Even in SARIF's plain text, `[words](target)` is a link."""
    return _literal_braces(markdown.unlinked(clean(text)).replace("](", f"]{markdown.JOINER}("))


def _literal_braces(text: str) -> str:
    return text.replace("{", "{{").replace("}", "}}")


def rdjson(report: Report) -> dict[str, Any]:
    """Reviewdog's diagnostic format. Messages are Markdown, as reviewdog posts them."""
    diagnostics = [
        _diagnostic(
            finding.id,
            level(finding, report),
            message(finding),
            *location(finding, report),
        )
        for finding in report.findings
        if finding.stands
    ]
    if undone := shortfalls(report):
        blocks: list[Block] = [
            Paragraph("INCOMPLETE: this review is not whole."),
            Bullets(undone),
        ]
        diagnostics.append(_diagnostic("incomplete", "error", blocks, first_path(report)))
    if report.caveats:
        blocks = [Paragraph("APPROVED, with exceptions."), Bullets(report.caveats)]
        path = next((row.path for row in report.coverage if row.state == "reviewed"), "")
        diagnostics.append(_diagnostic("exceptions", "warning", blocks, path))
    return {"source": {"name": "moot"}, "diagnostics": diagnostics}


def _diagnostic(
    code: str, level: Level, blocks: Iterable[Block], path: str, line: int = 0
) -> dict[str, Any]:
    return {
        "message": markdown.write(blocks).rstrip(),
        "location": {"path": path} | ({"range": {"start": {"line": line}}} if line else {}),
        "severity": RDJSON_SEVERITIES[level],
        "code": {"value": code},
    }


def codequality(report: Report) -> list[dict[str, Any]]:
    """GitLab's Code Quality format."""
    issues = []
    for finding in (f for f in report.findings if f.stands):
        facts = marks(finding.severity, finding.status, origin_label(finding), finding.id)
        text = f"{finding.claim} ({facts})"
        if not finding.anchored:
            text += f" It names {finding.place or 'no place'}, not in the reviewed content."
        place = location(finding, report)
        issues.append(_issue("finding", finding.id, level(finding, report), text, *place))
    # Named by the run, since GitLab shows only what the target branch's report does not have.
    path = first_path(report)
    if undone := shortfalls(report):
        text = f"INCOMPLETE: {'; '.join(undone)}"
        issues.append(_issue("incomplete", f"incomplete-{report.run}", "error", text, path))
    if report.caveats:
        text = f"APPROVED, with exceptions. {' '.join(report.caveats)}"
        issues.append(_issue("exceptions", f"exceptions-{report.run}", "warning", text, path))
    return issues


def _issue(
    check: str, fingerprint: str, level: Level, text: str, path: str, line: int = 0
) -> dict[str, Any]:
    return {
        "check_name": f"moot/{check}",
        "description": markdown.unlinked(one_line(text)),
        "fingerprint": fingerprint,
        "severity": GITLAB_SEVERITIES[level],
        "location": {"path": path or ".", "lines": {"begin": line or 1}},
    }
