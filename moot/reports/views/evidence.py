"""What only the HTML page shows of a finding: the diff around it, and every remark on it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from moot_orchestrator.changes.records import FileChange, Hunk
from moot_orchestrator.records import digest
from moot_orchestrator.results import Claim, Finding, Report

CONTEXT = 6
WIDEST = 500
SIGNS = {"+": "added", "-": "removed"}


class Row(NamedTuple):
    kind: str
    old: int | None
    new: int | None
    text: str
    flagged: bool = False


class Remark(NamedTuple):
    speaker: str
    act: str
    text: str
    more: tuple[tuple[str, str], ...] = ()
    verifier: bool = False


def diff(file: FileChange) -> list[Row]:
    return [row for hunk in file.hunks for row in (Row("gap", None, None, ""), *_rows(hunk))][1:]


def around(finding: Finding, file: FileChange | None) -> list[Row]:
    """The diff around a finding's line, else what was kept with the finding."""
    for hunk in file.hunks if file and finding.anchored and not _on_old_line(finding) else ():
        if finding.line in hunk.new_lines:
            rows = list(_rows(hunk))
            if found := [n for n, row in enumerate(rows) if row.new == finding.line]:
                rows[found[0]] = rows[found[0]]._replace(flagged=True)
                return rows[max(found[0] - CONTEXT, 0) : found[0] + CONTEXT + 1]
    if finding.diff:
        return [Row(SIGNS.get(d.sign, ""), d.old, d.new, d.text, d.flagged) for d in finding.diff]
    if finding.excerpt is None:
        return []
    lines = enumerate(finding.excerpt.lines, finding.excerpt.start)
    return [Row("", None, n, _shortened(text), n == finding.line) for n, text in lines]


def inline(rows: Sequence[Row], findings: Iterable[Finding]) -> dict[int, list[Finding]]:
    """The findings to show after each row of a diff, by its index. The others are under -1."""
    new = {row.new: at for at, row in enumerate(rows) if row.new}
    removed = {row.old: at for at, row in enumerate(rows) if row.kind == "removed"}
    placed = defaultdict(list)
    for finding in findings:
        old = next((line.old for line in finding.diff if line.flagged and not line.new), None)
        at = removed.get(old) if old else new.get(finding.line) if finding.anchored else None
        placed[-1 if at is None else at].append(finding)
    return dict(placed)


def dismissal(finding: Finding) -> str:
    """Names the dismissal that a page shows, so that the server can tell if it is stale."""
    dismissed = finding.status == "dismissed"
    return digest(finding.dismissed_by, finding.reason)[:16] if dismissed else ""


def _on_old_line(finding: Finding) -> bool:
    return any(line.flagged and line.new is None for line in finding.diff)


def conversation(finding: Finding, report: Report) -> Iterator[Remark]:
    """The claims, the first ruling, the rebuttals and the second ruling, in that order."""
    for claim in finding.claims:
        elsewhere = (claim.file, claim.line) != (finding.file, finding.line)
        more = (
            ("At", _place_now(claim, report) if elsewhere else ""),
            ("Failure", claim.failure),
            ("Fix", claim.fix),
        )
        yield Remark(
            claim.seat, "claims", "" if claim.claim == finding.claim else claim.claim, more
        )
    for number, ruling in enumerate(finding.rulings):
        verifier = ruling.verifier.removeprefix("verifier:")
        act = f"(verifier) rules it {ruling.status}" + (
            f" as {ruling.severity}" if ruling.severity else ""
        )
        grounds = (("Evidence", ruling.evidence), ("Proof void", ruling.void))
        yield Remark(verifier, act, ruling.reason, grounds, True)
        for reply in finding.rebuttals if number == 0 else ():
            yield Remark(
                reply.seat, "stands by it" if reply.stands else "withdraws", reply.argument
            )
    last = finding.rulings[-1].reason if finding.rulings else ""
    if finding.dismissed_by:
        yield Remark(finding.dismissed_by, "dismissed it", finding.reason)
    # A page says above the conversation why a finding is resolved.
    elif finding.reason not in ("", last) and finding.history != "resolved":
        yield Remark("Moot", finding.status, finding.reason)


def _place_now(claim: Claim, report: Report) -> str:
    renamed = (row.path for row in report.coverage if row.old_path == claim.file)
    return f"{next(renamed, claim.file)}:{claim.line}"


def _rows(hunk: Hunk) -> Iterator[Row]:
    return (Row(SIGNS.get(r.sign, ""), r.old, r.new, _shortened(r.text)) for r in hunk.rows())


def _shortened(text: str) -> str:
    over = len(text) - WIDEST
    return f"{text[:WIDEST]} [{over:,} more characters]" if over > 0 else text.removesuffix("\r")
