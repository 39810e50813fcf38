"""What is kept of each review for good, so that a later fix can be traced to its approval."""

from collections.abc import Iterator
from contextlib import suppress

from moot_orchestrator.changes.records import SHORT_ID, Change
from moot_orchestrator.engine import inputs
from moot_orchestrator.errors import InputError, NotFound
from moot_orchestrator.findings import gate
from moot_orchestrator.findings.ledger import CLAIM_CHARS, DISMISSALS, Dismissed, said, stamp
from moot_orchestrator.findings.verdict import judged, verdict, with_dismissals
from moot_orchestrator.records import Record, Run, Verdict, digest
from moot_orchestrator.results import Finding, Gate, Override, Result
from moot_orchestrator.store.base import Store
from moot_orchestrator.store.listing import RunFilter

OVERRIDES = "overrides"
MAX_MARKS = 5000
"""A larger change is known again only by its commits or its trees."""


class Receipt(Record):
    run: Run
    verdict: Verdict | None
    gate: Gate | None = None
    override: Override | None = None
    base: str = ""
    commits: tuple[str, ...] = ()
    """Those that the target branch lacked."""
    messages: tuple[str, ...] = ()
    """A hash of each commit's message, which outlasts a rebase."""
    files: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    marks: str = ""
    """The `edit_mark` of each line that seats were given."""
    findings: tuple[Finding, ...] = ()

    @property
    def approved(self) -> bool:
        return self.verdict == "APPROVED" or self.override is not None

    @property
    def work(self) -> tuple[str, str]:
        """Equal for the reviews of one branch or pull request."""
        return self.run.user, stamp(self.run)["scope"]


class _Reviewed(Record):
    change: Change


def change_in(input: str) -> Change:
    """That of a review's stored input, whichever flow's request it is."""
    return inputs.read(_Reviewed, input).change


def message_mark(message: str) -> str:
    return digest(message.split())[:12]


def override_of(store: Store, run: Run) -> Override | None:
    text = store.get(OVERRIDES, run.id) if run.pull_request is not None else None
    return Override.model_validate_json(text) if text else None


def keep(store: Store, run: Run) -> None:
    """Before the run is deleted."""
    for receipt in _of(store, run):
        assert run.snapshot is not None
        store.put(_table(run.snapshot.project), run.id, receipt.model_dump_json())


def of_project(store: Store, project: str) -> list[Receipt]:
    """Oldest first. A dismissal counts even if it was undone, as once its defect has shown."""
    found = {
        key: Receipt.model_validate_json(text) for key, text in store.items(_table(project)).items()
    }
    for run in store.runs(None, RunFilter(project=project, evaluation="")):
        found |= {receipt.run.id: receipt for receipt in _of(store, run)}
    entries = [e for e in store.entries(project, [DISMISSALS]) if isinstance(e, Dismissed)]

    def dismissing(receipt: Receipt) -> Receipt:
        if not (receipt.gate and receipt.findings):
            return receipt
        given = [entry.dismissal for entry in entries if gate.heeds(receipt.run, entry)]
        findings = with_dismissals(receipt.findings, given)
        return receipt.but(findings=tuple(findings), verdict=verdict(findings, receipt.gate))

    return sorted(map(dismissing, found.values()), key=lambda receipt: receipt.run.created)


def _of(store: Store, run: Run) -> Iterator[Receipt]:
    """One, if the run has judged a change or was overridden."""
    if run.flow not in ("changeset", "fix") or run.evaluation or not run.snapshot:
        return
    if not ((override := override_of(store, run)) or run.state == "finished"):
        return
    with suppress(InputError, NotFound):  # It crashed on its input, or was pruned meanwhile.
        change = change_in(store.input(run.id))
        if (stored := store.result(run.id)) is None and run.state == "finished":
            return
        # Of a fix, only the verdict on the change itself counts: the marks are not its revision's.
        result = judged(run, Result.model_validate_json(stored or "{}"))
        marks = [mark for file in change.files if not file.skipped for mark in file.edit_marks()]
        mended = (f for f in result.earlier if f.history == "resolved")
        yield Receipt(
            run=run.but(environment=None, notes=()),
            verdict=result.verdict,
            gate=result.gate if run.flow == "changeset" and run.state == "finished" else None,
            override=override,
            base=change.base,
            # With --base or --staged, a review is given only some of its branch.
            commits=change.lineage.commits if change.base[:SHORT_ID] == change.lineage.fork else (),
            messages=tuple(map(message_mark, change.messages)),
            files=tuple(file.path for file in change.files),
            skipped=tuple(file.path for file in change.files if file.skipped),
            marks=" ".join(marks) if len(marks) <= MAX_MARKS else "",
            findings=tuple(
                map(_brief, (*result.findings, *(f.but(status="refuted") for f in mended)))
            ),
        )


def _brief(finding: Finding) -> Finding:
    claims = (claim.but(claim="", failure="", fix="", quote="") for claim in finding.claims)
    facts = {name: getattr(finding, name) for name in ("status", "origin", "proved", "excerpt")}
    return said(finding).but(claims=tuple(claims), claim=finding.claim[:CLAIM_CHARS], **facts)


def _table(project: str) -> str:
    return f"receipts-{project}"
