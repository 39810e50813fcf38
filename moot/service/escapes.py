"""`moot escapes`: which known causes had been approved, and why. No model is asked."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from moot.clients.escapes import Escape, Escapes, Why
from moot.service.core import Service
from moot.service.evaluation.cases import Case, Defect
from moot.service.evaluation.locating import product
from moot.service.evaluation.mining import causes
from moot_orchestrator.changes.log import Commit, FileDiff, Row, open_log
from moot_orchestrator.changes.records import SHORT_ID, edit_mark
from moot_orchestrator.changes.repository import Repository
from moot_orchestrator.engine.receipts import Receipt, message_mark
from moot_orchestrator.findings.verdict import can_block, reaches
from moot_orchestrator.masking import masked
from moot_orchestrator.results import Finding, Gate

MOST = 0.8
NEAR_LINES = 3
UNKNOWN_BASE_SECONDS = 90 * 86400
"""How long before its review a change may have been committed, if its base is gone."""


@dataclass(frozen=True)
class _Cause:
    """A guilty commit, in the terms in which a review is known again."""

    id: str
    message: str
    trees: tuple[str, ...]
    """Its parent's, and its own."""
    files: Sequence[FileDiff]

    def marks(self, skipped: Sequence[str]) -> dict[str, set[str]]:
        """For each file of the product. A line that only moved depends on who made the diff."""
        found = {}
        for file in (file for file in product(self.files) if file.path not in skipped):
            rows = [r for hunk in file.hunks() for r in hunk if any(map(str.isalnum, r.text))]
            old, new = (Counter(row.text for row in rows if row.sign == sign) for sign in "-+")
            net = {"-": old - new, "+": new - old} if old != new else {"-": old, "+": new}
            found[file.path] = {edit_mark(file.path, s, text) for s in net for text in net[s]}
        return found

    def row(self, defect: Defect) -> Row | None:
        rows = (r for f in self.files if f.path == defect.file for hunk in f.hunks() for r in hunk)
        return next((row for row in rows if row.sign != "-" and row.new == defect.line), None)


def find(service: Service, cwd: Path) -> tuple[Escapes, list[Case]]:
    """The escapes, which are also stored for the dashboard, and the same as cases."""
    repository = Repository(cwd)
    project = repository.project(*repository.resolve("HEAD^{commit}"))
    receipts = service.client.receipts(project)
    approvals = [receipt for receipt in receipts if receipt.approved]
    if not approvals:
        return Escapes(repository=repository.name), []
    with open_log(cwd) as log:
        commits = {commit.id: commit for commit in log.commits}
        times = {name: commit.time for name, commit in commits.items()}
        since = min(times.get(r.base, r.run.created - UNKNOWN_BASE_SECONDS) for r in approvals)
        mined = causes(service, cwd, since, service.tell)
        diffs = {c.id: files for c, files in log.diffs(commits[case.head] for case in mined.cases)}
    escapes, cases = [], []
    for case in mined.cases:
        trees = repository.resolve(f"{case.base}^{{tree}}", f"{case.head}^{{tree}}")
        cause = _Cause(
            case.head, commits[case.head].message, tuple(trees), diffs.get(case.head, ())
        )
        passed = [
            (defect, receipt)
            for defect in case.defects
            if (receipt := _approval(cause, defect, _before(commits[defect.fix], receipts)))
        ]
        escapes += [_escape(case, cause, defect, receipt) for defect, receipt in passed]
        cases += [case.but(defects=tuple(defect for defect, _ in passed))] if passed else []
    changes = _changes(approvals)
    found = Escapes(
        repository=repository.name,
        escapes=tuple(escapes),
        approvals=len({*changes.values()}),
        escaped=len({changes[e.run] for e in escapes}),
        notes=tuple(mined.notes),
    )
    return service.client.keep_escapes(project, masked(found)), cases


def _before(fix: Commit, receipts: Sequence[Receipt]) -> list[Receipt]:
    """A review whose branch already held the fix has approved no defect."""
    mark = message_mark(fix.message)
    return [r for r in receipts if fix.id[:SHORT_ID] not in r.commits and mark not in r.messages]


def _approval(cause: _Cause, defect: Defect, receipts: Sequence[Receipt]) -> Receipt | None:
    """The last one, unless a later review of the same work took it back."""
    blocked = set()
    for receipt in (each for each in reversed(receipts) if _covers(each, cause, defect)):
        if receipt.approved and receipt.work not in blocked:
            return receipt
        if receipt.verdict in ("REVISE", "SPLIT"):
            blocked.add(receipt.work)
    return None


def _covers(receipt: Receipt, cause: _Cause, defect: Defect) -> bool:
    """Whether the review was given the faulty edit. Lines outlast a squash or a rebase."""
    snapshot = receipt.run.snapshot
    if snapshot and (snapshot.base_tree, snapshot.tree) == cause.trees:
        return True
    if not any(file.path in receipt.files for file in cause.files):
        return False
    by_file, seen = cause.marks(receipt.skipped), set(receipt.marks.split())
    made = set[str]().union(*by_file.values())
    if made and made <= seen:
        return True
    # Later commits of its branch have rewritten some of it, which must not be the faulty line.
    faulty, row = by_file.get(defect.file, set()), cause.row(defect)
    if cause.id[:SHORT_ID] in receipt.commits or message_mark(cause.message) in receipt.messages:
        if row and row.sign == "+" and edit_mark(defect.file, "+", row.text) in seen:
            return True
        if cause.id[:SHORT_ID] in receipt.commits and (faulty <= seen or not seen):
            return True
    # More was squashed into it, or a conflict was settled. The faulty file must be as it was seen.
    if defect.file in receipt.skipped:
        return bool(seen) and len(seen & made) >= MOST * len(seen)
    alike = len(seen & made) >= MOST * min(len(seen), len(made))
    return bool(defect.line and faulty and faulty <= seen and alike)


def _escape(case: Case, cause: _Cause, defect: Defect, receipt: Receipt) -> Escape:
    gate, row = receipt.gate or Gate(), cause.row(defect)
    text = row.text if row else ""
    near = [finding for finding in receipt.findings if _is_near(finding, defect, text)]
    finding = max(near, key=lambda each: _ORDER.index(_why(each, gate)), default=None)
    why: Why = _why(finding, gate) if finding else "unclaimed"
    if defect.file in receipt.skipped and not finding:
        why = "skipped"
    elif receipt.override and receipt.verdict == "INCOMPLETE" and not finding:
        why = "overridden"
    overrider = receipt.override.user if receipt.override and why == "overridden" else ""
    return Escape(
        cause=case.head,
        title=case.title,
        source="proved" if defect.test else "named",
        run=receipt.run.id,
        fix=defect.fix,
        file=defect.file,
        line=defect.line,
        test=defect.test.command if defect.test else "",
        why=why,
        finding=finding.id if finding else "",
        claim=finding.claim if finding else "",
        by=(finding and finding.dismissed_by) or overrider,
    )


_ORDER: tuple[Why, ...] = ("rated_low", "refuted", "unproved", "dismissed", "overridden")
"""Of several claims at one place, the one that came closest to blocking tells most."""


def _why(finding: Finding, gate: Gate) -> Why:
    if finding.status == "dismissed":
        return "dismissed"
    if finding.status == "refuted" or finding.origin == "old":
        return "refuted"
    if not reaches(finding.severity, gate.fail_on):
        return "rated_low"
    return "overridden" if can_block(finding, gate) else "unproved"


def _is_near(finding: Finding, defect: Defect, text: str) -> bool:
    """By the line's text where that is known, since a rebase moves its number."""
    if finding.file != defect.file:
        return False
    if not (defect.line and finding.line):
        return True
    lines = enumerate(finding.excerpt.lines, finding.excerpt.start) if finding.excerpt else ()
    numbers = [number for number, line in lines if text and line.strip() == text]
    return any(abs(number - finding.line) <= NEAR_LINES for number in numbers or [defect.line])


def _changes(approvals: Sequence[Receipt]) -> Mapping[str, str]:
    """For each approval, the first of the same change: each push must not flatter the share."""
    first: dict[str, str] = {}
    by_content: dict[object, str] = {}
    latest: dict[tuple[str, str], Receipt] = {}
    for receipt in approvals:
        earlier, marks = latest.get(receipt.work), set(receipt.marks.split())
        before = set(earlier.marks.split()) if earlier else set()
        goes_on = receipt.run.pull_request is not None or len(before & marks) * 2 >= len(before) > 0
        own = first[earlier.run.id] if earlier and goes_on else receipt.run.id
        first[receipt.run.id] = by_content.setdefault(receipt.marks or receipt.run.snapshot, own)
        latest[receipt.work] = receipt
    return first
