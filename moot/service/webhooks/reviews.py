"""Keeping one review going for what a pull request now holds."""

import logging

from moot.forges.base import Account, Denied, Forge, Request
from moot.service.targets import Delivered
from moot.service.webhooks.served import OverBudget, Served
from moot.service.webhooks.statuses import status_of
from moot.service.webhooks.tracking import Status, Tracked, new_id
from moot_orchestrator.changes.snapshot import freeze
from moot_orchestrator.changes.working import keep_pull
from moot_orchestrator.config.schema import UNTRUSTED
from moot_orchestrator.flows.common.start import NothingToReview
from moot_orchestrator.records import digest

log = logging.getLogger(__name__)


def follow(served: Served, forge: Forge, request: Request, tracked: Tracked) -> Tracked:
    """Give up a review of content that the request no longer has."""
    if tracked.head != request.head:
        tracked = abandon(served, tracked).but(head=request.head, base="", demanded=False)
    if tracked.run and tracked.base != request.base:
        if _subject(served, forge, request) != tracked.subject:
            tracked = abandon(served, tracked)
        tracked = tracked.but(base=request.base)
    return tracked


def abandon(served: Served, tracked: Tracked) -> Tracked:
    """The steps that it has paid for stay in the store, for the next review to reuse."""
    if served.runner.store.run(tracked.run):
        served.client().cancel(tracked.run)
    return tracked.but(run="", started=False, status=None)


def advance(served: Served, forge: Forge, request: Request, tracked: Tracked) -> Tracked:
    """Start the review if it is due, and work out the status. One that has begun is not skipped."""
    if not (tracked.started or served.runner.store.run(tracked.run)):
        trusted = may_write(forge, request.author)
        if not tracked.demanded and (reason := _skipped(served, request, bool(trusted))):
            text = f"Not reviewed: {reason}. A maintainer can comment /moot review."
            return tracked.but(status=Status(state="pending", text=text))
        try:
            tracked = _start(served, forge, request, tracked, bool(trusted))
        except OverBudget as error:
            return tracked.but(status=Status(state="error", text=f"Not reviewed. {error}"))
        except NothingToReview:
            text = "Not reviewed: it changes no file that Moot reviews."
            return tracked.but(status=Status(state="error", text=text))
    tracked = tracked.but(started=True)
    if served.run(tracked.run):
        return tracked.but(status=status_of(served.client().report(tracked.run), tracked.site))
    if tracked.status and tracked.status.state != "pending" and not tracked.status.by_dismissal:
        return tracked
    text = "The review was deleted. Comment /moot review."
    return tracked.but(status=Status(state="error", text=text))


def may_write(forge: Forge, account: Account) -> bool | None:
    """None if the forge will not say."""
    try:
        return forge.may_write(account)
    except Denied as error:
        log.warning("%s", error)
        return None


def _skipped(served: Served, request: Request, trusted: bool) -> str:
    config, labels = served.config, {label.lower() for label in request.labels}
    if config.skip_drafts and request.draft:
        return "it is a draft"
    if config.skip_bots and request.author.bot:
        return "a bot opened it"
    if config.skip_label.lower() in labels:
        return f"it has the label {config.skip_label}"
    return "its author has no write access" if config.outsiders == "wait" and not trusted else ""


def _start(
    served: Served, forge: Forge, request: Request, tracked: Tracked, trusted: bool
) -> Tracked:
    options = {**served.limits(), "preset": None if trusted else UNTRUSTED}
    subject = _subject(served, forge, request)
    tracked = tracked.but(run=new_id(), base=request.base, subject=subject)
    served.tracker.save(tracked)
    target = Delivered(served.folder, forge, request)
    served.starting(tracked.run).start("changeset", target, options)
    return tracked


def _subject(served: Served, forge: Forge, request: Request) -> str:
    """It stays the same while the target branch merely moves on, and differs after a retarget."""
    vault, folder = served.service.vault, served.folder
    forge.fetch(request, folder)
    keep_pull(folder, request.number, request.base, request.head)
    change = freeze(vault, folder, base=request.base, head=request.head)
    target = freeze(vault, folder, base=request.base, head=request.base).snapshot
    return digest(request.head, change.base, vault.base(target).read("moot.toml"))
