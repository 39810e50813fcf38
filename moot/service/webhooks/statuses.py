"""From a report to the commit status that gates the merge."""

from collections.abc import Iterable

from moot.reports.views.words import count
from moot.service.webhooks.tracking import Status, Tracked
from moot_orchestrator.findings.verdict import can_block
from moot_orchestrator.results import Report

_WORST_FIRST = ("failure", "error", "pending", "success")


def status_of(report: Report, site: str) -> Status:
    """Only a finished, approving review is a success. No agent's words are in it."""
    url, gate = f"{site}/runs/{report.run}", report.gate
    if report.state == "running":
        return Status(state="pending", text="The review is under way.", url=url)
    if report.state == "finished" and report.verdict == "APPROVED":
        dismissed = sum(finding.status == "dismissed" for finding in report.findings)
        buts = ["exceptions"] if report.caveats else []
        buts += [f"{count(dismissed, 'finding')} dismissed"] if dismissed else []
        text = f"APPROVED, with {' and '.join(buts)}" if buts else "APPROVED"
        return Status(state="success", text=text, url=url, by_dismissal=bool(dismissed))
    if gate and report.verdict in ("REVISE", "SPLIT"):
        standing = (f for f in report.findings if f.stands)
        blockers = count(sum(can_block(finding, gate) for finding in standing), "blocker")
        return Status(state="failure", text=f"{report.verdict}: {blockers}", url=url)
    text = "INCOMPLETE: part of the review was not done. Comment /moot review to try again."
    return Status(state="error", text=text, url=url)


def shared(tracked: Tracked, others: Iterable[Tracked]) -> Status | None:
    """A status belongs to a commit, so of the open requests that end in it, the worst counts.

    Otherwise a second request, with a smaller diff, would turn the first one green.
    """
    commit = tracked.address.user, tracked.head
    found = [
        (_WORST_FIRST.index(each.status.state), each.address.number, each.status)
        for each in {str(each.address): each for each in (*others, tracked)}.values()
        if each.status and (each.address.user, each.head) == commit
    ]
    return min(found)[2] if found else None
