"""The commit status: what a report makes of it, and setting it on the forge."""

from collections.abc import Iterable

from moot.forges.base import STATUS_NAME, Request, Status
from moot.reports.views.words import count
from moot.service.webhooks.served import Served
from moot.service.webhooks.tracking import Notice, ReviewStatus, Tracked
from moot_orchestrator.findings.verdict import can_block
from moot_orchestrator.masking import mask
from moot_orchestrator.results import Report

OVERRIDE = "A maintainer can comment /moot override REASON."
STUCK = ReviewStatus(
    state="pending", text=f"Moot is held up; its server's log says why. {OVERRIDE}"
)
SKIPPED = ReviewStatus(state="error", text=f"Not reviewed: Moot skips all of its code. {OVERRIDE}")
DELETED = ReviewStatus(state="error", text="The review was deleted. Comment /moot review.")
_UNSEEN = Status(state="pending", text="Another request ends in this commit, and is looked at now.")
_WORST_FIRST = ("failure", "error", "pending", "success")


def status_of(report: Report, site: str) -> ReviewStatus:
    """No agent's words are in it."""
    url, gate = report.run and f"{site}/runs/{report.run}", report.gate
    dismissed = sum(finding.status == "dismissed" for finding in report.findings)
    if report.state == "running":
        return ReviewStatus(state="pending", text="The review is under way.", url=url)
    if report.state == "finished" and report.verdict in ("APPROVED", None):
        buts = ["exceptions"] if report.caveats else []
        buts += [f"{count(dismissed, 'finding')} dismissed"] if dismissed else []
        text = f"APPROVED, with {' and '.join(buts)}" if buts else "APPROVED"
        text = text if report.verdict else _unread(report)
        return ReviewStatus(state="success", text=text, url=url, by_dismissal=bool(dismissed))
    if gate and report.verdict in ("REVISE", "SPLIT"):
        standing = (f for f in report.findings if f.stands)
        blockers = count(sum(can_block(finding, gate) for finding in standing), "blocker")
        return ReviewStatus(state="failure", text=f"{report.verdict}: {blockers}", url=url)
    text = f"INCOMPLETE: part of the review was not done. Try /moot review. {OVERRIDE}"
    return ReviewStatus(state="error", text=text, url=url)


def _unread(report: Report) -> str:
    files = count(len(report.coverage), "file")
    reasons = "; ".join(dict.fromkeys(row.reason for row in report.coverage))
    looked = f"checked {files}, none for a model to read ({reasons})"
    return f"Nothing to review: {looked if reasons else 'it changes no file'}."


def send(served: Served, request: Request, tracked: Tracked) -> None:
    """A status belongs to a commit, so of the open requests that end in it, the worst counts.

    Otherwise a second request, with a smaller diff, would turn the first one green.
    """
    forge, others = served.forge, served.tracker.beside(tracked.address)
    own = _shown(tracked) if tracked.is_about(request) else STUCK
    name = tracked.status_name if tracked.is_about(request) else STATUS_NAME
    for commit in (request.head, *tracked.groups):
        sharing = (each for each in others if commit in each.commits and each.status_name == name)
        shared = {each.address.number: _shown(each) for each in sharing}
        number, status = min(
            (shared | {request.number: own}).items(),
            key=lambda pair: (_WORST_FIRST.index(pair[1].state), pair[0]),
        )
        whose = f"Request {number}: " if shared and status.state != "success" else ""
        status = status.but(text=whose + mask(status.text), name=name)
        if forge.has_status(request, commit, status):
            continue
        if status.state == "success" and _notice_unseen(served, request, commit, others):
            status = _UNSEEN.but(name=name)
        forge.set_status(request, commit, status)


def _shown(tracked: Tracked) -> Status:
    status = tracked.status or STUCK
    if given := tracked.override:
        text = f"Overridden by {given.user}: {given.reason}"
        return Status(state="success", text=text, url=status.url)
    return status


def _notice_unseen(served: Served, own: Request, commit: str, others: Iterable[Tracked]) -> bool:
    """Whether the forge knows of another request in this commit, whose delivery never came."""
    known = {other.address.number: other for other in others if commit in other.commits}
    requests, group = served.forge.requests(), "" if commit == own.head else commit
    queued = served.forge.groups(requests).get(group, ()) if group else ()
    unseen = [
        listed
        for listed in requests
        if listed.number != own.number and (listed.head == commit or listed.number in queued)
        if not (listed.number in known and known[listed.number].is_about(listed))
    ]
    for listed in unseen:
        address = served.address.but(number=listed.number)
        served.tracker.note(Notice(address=address, group=group if listed.number in queued else ""))
    return bool(unseen)
