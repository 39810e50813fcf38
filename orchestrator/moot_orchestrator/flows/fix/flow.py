"""`moot review --fix`: review a changeset, let an author mend a copy, and review that again."""

from dataclasses import replace

from moot_orchestrator.changes.records import Change, FileChange, Tree
from moot_orchestrator.engine.api import ask, draft, snapshot
from moot_orchestrator.findings.verdict import with_dismissals
from moot_orchestrator.flows.changeset.briefing import Briefing
from moot_orchestrator.flows.changeset.flow import review_round
from moot_orchestrator.flows.changeset.request import ChangesetRequest
from moot_orchestrator.flows.common.options import RevisionOptions
from moot_orchestrator.flows.common.rounds import Edits, Rounds, listed, standing
from moot_orchestrator.prompts import Prompts, fence
from moot_orchestrator.records import Seat
from moot_orchestrator.results import Result

prompt = Prompts(__file__)


class FixRequest(RevisionOptions):
    review: ChangesetRequest
    author: Seat


def fix(request: FixRequest) -> Result:
    tree = snapshot()
    assert tree is not None, "a changeset is always frozen first"
    review, change = request.review, request.review.change
    rounds = Rounds(request.author, request.rounds)
    briefing = replace(Briefing.of(review), prefix=rounds.prefix)
    while True:
        # Review.
        try:
            reviewed, dismissals = review_round(review, briefing)
        finally:
            if rounds.reviews:  # While a later round waits, the earlier ones stay in the report.
                draft(rounds.result())
        findings = tuple(with_dismissals(reviewed.findings, dismissals))
        rounds.add(reviewed.but(findings=findings), briefing.patch)
        if not rounds.go_on:
            return rounds.result()
        draft(rounds.result())

        # The author mends a writable copy. What the base has too is not this change's to mend.
        to_mend = [finding for finding in standing(findings) if finding.origin != "old"]
        edit = ask(
            request.author,
            prompt("author", findings=listed(to_mend), fail_on=review.fail_on),
            Edits,
            key=f"{rounds.prefix}author",
            role="fix",
            files=dict.fromkeys(finding.file for finding in to_mend if finding.anchored),
            patch=briefing.patch,
            writable=True,
        )
        rounds.rewrites.append(edit.step)
        if edit.reply is None:
            return rounds.result(f"The author made no revision: {edit.step.detail}")
        patch, summary = edit.step.patch, edit.reply.summary
        if patch in ("", briefing.patch):
            return rounds.result(f"The author changed nothing. It said: {summary}")
        files = _files(change, tree, patch)
        if all(file.skipped for file in files):
            return rounds.result(f"The author undid the whole change. It said: {summary}")

        rounds.summaries.append(summary)
        earlier = prompt("again", findings=listed(to_mend), summary=fence("account", summary))
        briefing = Briefing.of(review, files)
        briefing = replace(briefing, prefix=rounds.prefix, patch=patch, earlier=earlier)


def _files(change: Change, tree: Tree, patch: str) -> list[FileChange]:
    """The change with the patch in it. A file that the author edited is never excluded."""
    before = {file.path: file for file in tree.changes()}
    selected = {file.path: file for file in change.files}
    withheld = [file for file in change.files if file.path not in before]
    return withheld + [
        selected.get(file.path, file) if before.get(file.path) == file else file
        for file in tree.patched(patch).changes()
    ]
