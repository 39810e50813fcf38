"""Keeping one review going for what a pull request now holds."""

import time
from collections.abc import Callable, Sequence
from functools import cache

from moot.forges.base import Request
from moot.service.webhooks.served import DAY, OverBudget, Served
from moot.service.webhooks.statuses import DELETED, OVERRIDE, SKIPPED, status_of
from moot.service.webhooks.tracking import Mark, ReviewStatus, Tracked, new_id
from moot_orchestrator.changes import clones
from moot_orchestrator.config.schema import UNTRUSTED
from moot_orchestrator.findings.ledger import DISMISSALS
from moot_orchestrator.flows.common.start import NothingToReview
from moot_orchestrator.records import digest
from moot_orchestrator.store.base import Store

IDLE_DAYS = 30
"""A first start, or an edit of moot.toml, must not spend the budget on forgotten requests."""


def subject(served: Served, request: Request) -> str:
    """It stays the same while the target branch merely moves on."""
    return digest(
        request.head, *clones.terms(served.fetched(request).folder, request.base, request.head)
    )


def has_moved(served: Served, request: Request, tracked: Tracked) -> bool:
    """Whether it may hold other content than when it was last seen, or be judged by other rules."""
    # A record of format 1 names no target.
    if tracked.head != request.head or tracked.target not in ("", request.target):
        return True
    if tracked.base == request.base:
        return False
    return not tracked.subject or subject(served, request) != tracked.subject


def follow(served: Served, request: Request, tracked: Tracked, commands: Sequence[str]) -> Tracked:
    """Give up the review and the override of content that the request no longer has."""
    if has_moved(served, request, tracked):
        tracked = abandon(served, tracked).but(subject="", override=None, outdated=tuple(commands))
    if tracked.head != request.head:
        tracked = tracked.but(demanded=False, groups=())
    return tracked.but(head=request.head, base=request.base, target=request.target)


def abandon(served: Served, tracked: Tracked) -> Tracked:
    """The steps that it has paid for stay in the store, for the next review to reuse."""
    if served.runner.store.run(tracked.run):
        served.client.cancel(tracked.run)
    return tracked.but(run="", started=False, status=None)


def start(served: Served, request: Request, tracked: Tracked) -> Tracked:
    """Start the review if it is due, or else say why not. One that has begun is not skipped."""
    if tracked.started or served.run(tracked.run):
        return tracked.but(started=True)
    trusted = cache(lambda: served.role(request.author) in ("write", "admin"))
    if not tracked.demanded and (reason := why_skipped(served, request, trusted)):
        text = f"Not reviewed: {reason}. A maintainer can comment /moot review."
        return tracked.but(status=ReviewStatus(state="pending", text=text))
    try:
        options = {**served.limits(), "preset": None if trusted() else UNTRUSTED}
    except OverBudget as error:
        text = f"Not reviewed. {error} {OVERRIDE}"
        return tracked.but(status=ReviewStatus(state="error", text=text))
    tracked = served.tracker.save(tracked.but(run=new_id(), subject=subject(served, request)))
    try:
        handle = served.starting(tracked.run).start("changeset", served.fetched(request), options)
    except NothingToReview:
        return tracked.but(started=True, status=SKIPPED)
    if handle.id:
        return tracked.but(started=True)
    # It changes no file at all, so there is no run.
    return tracked.but(started=True, status=status_of(handle.report(), ""))


def judge(served: Served, tracked: Tracked) -> Tracked:
    """Work out the status of a review that has started."""
    if served.run(tracked.run):
        site = tracked.site or served.own_url
        return tracked.but(status=status_of(served.client.report(tracked.run), site))
    kept = tracked.status and tracked.status.state != "pending" and not tracked.status.by_dismissal
    return tracked if kept or not tracked.started else tracked.but(status=DELETED)


def marker(store: Store) -> Callable[[Tracked], Mark]:
    """Gives the marks of many requests, and counts each project's dismissals once."""
    dismissals = cache(lambda project: len(store.entries(project, [DISMISSALS])))

    def mark(tracked: Tracked) -> Mark:
        if run := tracked.run and store.run(tracked.run):
            counted = dismissals(run.snapshot.project) if run.snapshot else 0
            return Mark(run=f"{run.id} {run.state} {run.generation}", dismissals=counted)
        waits = not tracked.started and tracked.status and tracked.status.state == "error"
        return Mark(day=int(store.now() // DAY) if waits else 0)

    return mark


def why_skipped(served: Served, request: Request, trusted: Callable[[], bool]) -> str:
    config, labels = served.config, {label.lower() for label in request.labels}
    if config.skip_drafts and request.draft:
        return "it is a draft"
    if config.skip_bots and request.author.bot:
        return "a bot opened it"
    if config.skip_label.lower() in labels:
        return f"it has the label {config.skip_label}, which opens no gate"
    if 0 < request.updated < time.time() - IDLE_DAYS * DAY:
        return f"nobody has touched it for {IDLE_DAYS} days"
    waits = config.outsiders == "wait" and not trusted()
    return "its author has no write access" if waits else ""
