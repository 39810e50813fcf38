"""Keeping one review going for what a pull request now holds, within a daily budget."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path

from moot.clients.base import Submission
from moot.clients.direct import DirectClient
from moot.forges.base import Account, Denied, Forge, Request
from moot.service.core import Service
from moot.service.targets import Delivered
from moot.service.webhooks.tracking import Address, Status, Tracked, Tracker, new_id, status_of
from moot_orchestrator.changes.snapshot import freeze
from moot_orchestrator.changes.working import keep_pull
from moot_orchestrator.config.forges import ForgeConfig
from moot_orchestrator.config.schema import UNTRUSTED
from moot_orchestrator.engine.runner import Runner
from moot_orchestrator.errors import MootError
from moot_orchestrator.flows.common.start import NothingToReview
from moot_orchestrator.records import Run, digest

DAY = 86400
MAX_RESUMES = 10
"""A run that takes the server down with it is not tried for ever."""

log = logging.getLogger(__name__)


class OverBudget(MootError):
    """Its message is fit to be shown on the pull request."""


class _Reserved(DirectClient):
    """Starts a run under an id that is already stored."""

    def __init__(self, runner: Runner, user: str, run_id: str) -> None:
        super().__init__(runner, user)
        self._run_id = run_id

    def submit(self, submission: Submission, run_id: str = "") -> Run:
        return super().submit(submission, self._run_id)


@dataclass(frozen=True)
class Served:
    """One repository that the server reviews."""

    service: Service
    runner: Runner
    config: ForgeConfig
    address: Address

    @property
    def tracker(self) -> Tracker:
        return Tracker(self.runner.store)

    @property
    def folder(self) -> Path:
        """Its clone. Nothing is ever checked out there."""
        name = digest(self.config.url, self.address.repository.lower())[:16]
        return self.service.settings.state() / "repositories" / name

    def client(self, user: str = "") -> DirectClient:
        return DirectClient(self.runner, user or self.address.user)

    def starting(self, run_id: str) -> Service:
        return replace(
            self.service,
            client=_Reserved(self.runner, self.address.user, run_id),
            allows_unpriced="daily_cost" not in self.config.model_fields_set,
        )

    def run(self, run_id: str) -> Run | None:
        """The run, if it is stored. One that stopped with the server is set going again."""
        if self.runner.store.run(run_id) is None:
            return None
        run = self.client().run(run_id)
        if run.state == "interrupted" and run.generation < MAX_RESUMES:
            return self.client().resume(run_id)
        return run

    def limits(self) -> dict[str, float]:
        """What is left of today's budget, as the options of a run. The day is UTC's."""
        store, midnight = self.runner.store, self.runner.store.now() // DAY * DAY
        older = next((run.id for run in store.runs(midnight)), None)
        runs, cost = 0, 0.0
        for run in store.runs():
            if run.id == older:
                break
            if run.user == self.address.user:
                runs, cost = runs + 1, cost + store.spent(run.id).priced_usd
        if runs >= self.config.daily_runs or cost >= self.config.daily_cost:
            raise OverBudget("This repository's budget for today is spent.")
        return {"max_cost": self.config.daily_cost - cost}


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
