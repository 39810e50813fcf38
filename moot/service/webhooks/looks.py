"""Comparing the forge with the store, and doing whatever is missing.

A look is safe to repeat, and to cut short anywhere, so a server may be killed at any point.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from moot.clients import ledger
from moot.forges.base import Comment, ForgeError, Missing, Request
from moot.forges.posting import PostedReview
from moot.service.webhooks import conversation, reviews, statuses
from moot.service.webhooks.served import Served
from moot.service.webhooks.tracking import SITES, Address, Notice, Tracked
from moot_orchestrator.changes import clones
from moot_orchestrator.errors import MootError, StoreError
from moot_orchestrator.records import digest
from moot_orchestrator.results import Report

MAX_GROUPS = 20


@dataclass(frozen=True)
class Due:
    """A request that needs a look, or a repository whose requests are to be listed."""

    address: Address
    urgent: bool = True
    """False if it may wait for room in the forge's rate limit."""
    listed: str = ""
    groups: tuple[str, ...] = ()
    notices: tuple[str, ...] = ()
    """The keys of those that a look which begins now will settle."""
    by_mark: bool = False
    """Whether its mark is the only reason: nothing is known to have changed on the forge."""
    skipped: bool = False
    """Whether it will only be told why it gets no review."""

    def joined(self, other: "Due") -> "Due":
        return Due(
            self.address,
            self.urgent or other.urgent,
            self.listed or other.listed,
            (*self.groups, *other.groups),
            (*self.notices, *other.notices),
            skipped=self.skipped or other.skipped,
        )


def sweep(served: Served) -> Iterator[Due]:
    """List the repository's open requests, and give those that are not as they were last seen."""
    known = {each.address.number: each for each in served.tracker.beside(served.address)}
    _revive(served, known.values())
    requests = served.forge.requests()
    groups = served.forge.groups(requests)
    heads = Counter(request.head for request in requests)
    for request in requests:
        address = served.address.but(number=request.number)
        listed = digest(request.model_dump(exclude={"base"}))[:16]
        holding = tuple(commit for commit in groups if request.number in groups[commit])
        skipped = bool(reviews.why_skipped(served, request, lambda: True))
        due = Due(address, True, listed, holding[:MAX_GROUPS], skipped=skipped)
        tracked = known.pop(request.number, None)
        if tracked is None:  # It can wait, unless a green of Moot's may be at stake.
            yield replace(
                due, urgent=heads[request.head] > 1 or bool(served.tracker.get(address).head)
            )
        elif listed != tracked.listed or not {*due.groups} <= {*tracked.groups}:
            yield replace(due, urgent=bool(tracked.listed) or not tracked.is_about(request))
        elif not _keeps_up(served, request, tracked):
            yield due
    yield from (Due(gone.address) for gone in known.values())
    clones.tidy(served.folder, [request.number for request in requests])


def _revive(served: Served, known: Iterable[Tracked]) -> None:
    """Without a cluster, a run dies with its server, and nothing in the store says so."""
    for tracked in known:
        for run_id in (tracked.run, *(reply.run for reply in tracked.replies)):
            if (run := served.runner.store.run(run_id)) and run.state == "running":
                served.run(run_id)


def _keeps_up(served: Served, request: Request, tracked: Tracked) -> bool:
    """A target that merely moves on costs no call to the forge's API for each of its requests."""
    if tracked.is_about(request):
        return True
    with suppress(MootError):  # The look says what is wrong, and takes back a green.
        if not (tracked.subject and reviews.has_moved(served, request, tracked)):
            served.tracker.save(tracked.but(base=request.base))
            return True
    return False


def look(served: Served, due: Due) -> None:
    tracker = served.tracker
    tracked = tracker.get(due.address)
    if due.by_mark and _is_unaffected(served, tracked):
        return
    try:
        request = served.forge.request(due.address.number)
    except Missing:
        request = None  # If it is only out of sight for now, a later list brings it back.
    if not (request and request.open and tracked.is_about(request.but(base=tracked.base))):
        # Those that shared a commit with it may now have a better status.
        left = {*tracked.commits, request.head if request and not request.open else ""}
        for other in tracker.beside(due.address):
            if left.intersection(other.commits):
                tracker.note(Notice(address=other.address))
    if request and request.open:
        tracked = _update(served, request, _with_site(served, tracked), due.groups)
        tracker.save(tracked.but(listed=due.listed or tracked.listed))
    elif tracked.head:
        run = served.runner.store.run(tracked.run)
        stopped = reviews.abandon(served, tracked) if run and run.state == "running" else tracked
        tracker.close(stopped.but(groups=(), mark=None))


def _is_unaffected(served: Served, tracked: Tracked) -> bool:
    """Whether all that has happened is a dismissal that leaves its report as it was."""
    mark = reviews.marker(served.runner.store)(tracked)
    if not (tracked.mark and tracked.mark.but(dismissals=mark.dismissals) == mark and mark.run):
        return False
    if tracked.replies or _shown(served.client.report(tracked.run)) != tracked.posted:
        return False
    served.tracker.save(tracked.but(mark=mark))
    return True


def _with_site(served: Served, tracked: Tracked) -> Tracked:
    """A review keeps its link, though deliveries come to several addresses."""
    latest = served.runner.store.get(SITES, tracked.address.forge) or ""
    return tracked.but(site=served.config.dashboard_url or (tracked.run and tracked.site) or latest)


def _update(served: Served, request: Request, tracked: Tracked, groups: Sequence[str]) -> Tracked:
    comments: Sequence[Comment] | None = None
    # Without a mark, it stays due until a look has come to its end.
    tracked = served.tracker.save(tracked.but(mark=None))
    try:
        comments = served.forge.comments(request)
        commands = conversation.new_commands(served.forge, comments, tracked)
        tracked = reviews.follow(served, request, tracked, list(commands))
        tracked = tracked.but(status_name=served.forge.status_name(request))
        held = tuple(dict.fromkeys([*groups, *tracked.groups]))[:MAX_GROUPS]
        tracked = served.tracker.save(tracked.but(groups=held))
        tracked = conversation.obey(served, request, comments, tracked)
        tracked = conversation.consult(served, request, tracked)
        tracked = reviews.start(served, request, tracked)
        if tracked.override and served.runner.store.run(tracked.run):
            ledger.override(served.runner.store, tracked.run, tracked.override)
        # Taken before the report is read, so that whatever happens after makes it due again.
        mark = reviews.marker(served.runner.store)(tracked)
        tracked = served.tracker.save(reviews.judge(served, tracked))
    except StoreError:
        raise
    except Exception:
        # The commit may have a green status that no longer holds. What was saved so far stays.
        saved = served.tracker.get(tracked.address).but(status=statuses.STUCK)
        with suppress(ForgeError):
            _publish(served, request, comments, served.tracker.save(saved))
        raise
    return _publish(served, request, comments, tracked).but(mark=mark)


def _publish(
    served: Served, request: Request, comments: Sequence[Comment] | None, tracked: Tracked
) -> Tracked:
    """The status comes last, so that whoever sees it finds the texts, and even if those fail."""
    try:
        if tracked.is_about(request):
            tracked = _post(served, request, tracked)
        if comments is not None:
            tracked = conversation.answer(served, request, comments, tracked)
    finally:
        statuses.send(served, request, tracked)
    return tracked


def _post(served: Served, request: Request, tracked: Tracked) -> Tracked:
    run = served.runner.store.run(tracked.run)
    if run and run.state != "running":
        report = served.client.report(run.id)
    elif tracked.override and (run or not tracked.started):
        report = Report(run="", flow="changeset", verdict="INCOMPLETE", override=tracked.override)
    else:
        return tracked
    if (shown := _shown(report)) == tracked.posted:
        return tracked
    entries = served.client.entries(report.run) if report.run else []
    # A post that fails may have taken effect in part, after which no earlier hash describes it.
    tracked = served.tracker.save(
        tracked.but(posted="", posted_run=report.run or tracked.posted_run)
    )
    posted = PostedReview(served.forge, request)
    posted.post(report, posted.ledger_after(report, entries))
    return served.tracker.save(tracked.but(posted=shown))


def _shown(report: Report) -> str:
    return digest(report.model_dump(mode="json"))
