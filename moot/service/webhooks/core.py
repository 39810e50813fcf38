"""Taking a delivery, and bringing one pull request up to date."""

import logging
from collections.abc import Mapping

from moot.forges import hosts
from moot.forges.base import Forge, Request
from moot.forges.posting import PostedReview
from moot.service.core import Service
from moot.service.webhooks import conversation, reviews, statuses
from moot.service.webhooks.loop import Loop
from moot.service.webhooks.served import Served
from moot.service.webhooks.tracking import Address, Notice, Status, Tracked, Tracker
from moot_orchestrator.config.files import load_keys
from moot_orchestrator.engine.runner import Runner
from moot_orchestrator.errors import ConfigError, NotFound, StoreError
from moot_orchestrator.records import digest

log = logging.getLogger(__name__)
STUCK = Status(
    state="pending", text="Moot is held up, and keeps trying. Its server's log says why."
)


class Webhooks:
    def __init__(self, service: Service, runner: Runner) -> None:
        """Serves each forge that has a `secret_env`."""
        self._service, self._runner, keys = service, runner, load_keys(service.settings)
        self._configs = {n: each for n, each in service.config.forges.items() if each.secret_env}
        self._hosts = {name: hosts.configured(each, keys) for name, each in self._configs.items()}
        self._secrets = {
            n: keys.get(each.secret_env or "", "") for n, each in self._configs.items()
        }
        for name, config in self._configs.items():
            if not self._secrets[name]:
                raise ConfigError(f"[forges.{name}] needs its secret: set {config.secret_env}.")
            if not self._hosts[name].signs_in:
                variable = config.app_key_env or self._hosts[name].token_env
                raise ConfigError(f"[forges.{name}] cannot sign in: set {variable}.")
            if not config.repositories:
                raise ConfigError(f'[forges.{name}] needs a list, as repositories = ["acme/*"].')
        self.loop = Loop(runner.store, self._look)

    def receive(self, name: str, headers: Mapping[str, str], body: bytes, site: str) -> str:
        """Store a delivery, and say what became of it. `site` is the address that it came to."""
        if (config := self._configs.get(name)) is None:
            raise NotFound("No forge of that name is configured.")
        event = hosts.forge_class(config.kind).event(headers, body, self._secrets[name])
        if event is None:
            return "ignored: not about a pull request"
        if not hosts.serves(config, event.repository):
            return "ignored: the repository is not listed"
        address = Address(forge=name, repository=event.repository, number=event.number)
        self.loop.notice(Notice(address=address, site=config.dashboard_url or site))
        return "accepted"

    def _look(self, address: Address, site: str) -> None:
        """Safe to repeat, and to cut short anywhere: it does only what is still missing."""
        tracker, config = Tracker(self._runner.store), self._configs.get(address.forge)
        tracked = (tracker.get(address) or Tracked(address=address, site=site)).but(site=site)
        if config is None or not hosts.serves(config, address.repository):
            return  # Its record stays: this server may only have been started without that table.
        served = Served(self._service, self._runner, config, address)
        with hosts.connect(self._hosts[address.forge], address.repository, log.warning) as forge:
            request = forge.request(address.number)
            if request.open:
                _update(served, forge, request, tracked)
                return
        run = self._runner.store.run(tracked.run)
        tracker.close(
            tracked if run and run.state != "running" else reviews.abandon(served, tracked)
        )


def _update(served: Served, forge: Forge, request: Request, tracked: Tracked) -> None:
    comments = forge.comments(request)
    try:
        tracked = reviews.follow(served, forge, request, tracked)
        tracked = conversation.obey(served, forge, comments, tracked)
        tracked = reviews.advance(served, forge, request, tracked)
    except StoreError:
        raise
    except Exception:
        # The commit may have a green status that no longer holds. What was saved so far stays.
        saved = served.tracker.get(tracked.address) or tracked
        if saved.head != request.head:
            saved = reviews.follow(served, forge, request, saved)
        served.tracker.save(saved := saved.but(status=STUCK))
        _send_status(served, forge, saved)
        raise
    served.tracker.save(tracked)
    try:
        tracked = _post(served, forge, request, tracked)
    finally:
        _send_status(served, forge, tracked)
    conversation.answer(served, forge, request, comments, tracked)


def _post(served: Served, forge: Forge, request: Request, tracked: Tracked) -> Tracked:
    if served.runner.store.run(tracked.run) is None:
        return tracked
    report = served.client().report(tracked.run)
    shown = digest(report.model_dump(mode="json"))
    if report.state == "running" or shown == tracked.posted:
        return tracked
    # A post that fails may have taken effect in part, after which no earlier hash describes it.
    served.tracker.save(tracked.but(posted="", posted_run=tracked.run))
    posted = PostedReview(forge, request)
    posted.post(report, posted.ledger_after(report, served.client().entries(tracked.run)))
    served.tracker.save(tracked := tracked.but(posted=shown, posted_run=tracked.run))
    return tracked


def _send_status(served: Served, forge: Forge, tracked: Tracked) -> None:
    tracker, commit = served.tracker, (tracked.address, tracked.head)
    status = statuses.shared(tracked, tracker.open())
    if status and status != tracker.sent(*commit):
        tracker.note_sent(*commit, None)  # As above: a call that fails may have taken effect.
        forge.set_status(tracked.head, status.state, status.text, status.url)
        tracker.note_sent(*commit, status)
