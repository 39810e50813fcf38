"""The forges that a server gates, and taking their deliveries."""

import logging
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from moot.clients.projects import Project, Projects
from moot.forges import hosts
from moot.forges.base import BadSignature
from moot.service.core import Service
from moot.service.webhooks.loop import Loop
from moot.service.webhooks.served import Served
from moot.service.webhooks.tracking import ALL, SITES, Address, Notice, Tracker
from moot_orchestrator.changes.repository import project_id, remote_name
from moot_orchestrator.config.files import load_keys
from moot_orchestrator.engine.runner import Runner
from moot_orchestrator.errors import ConfigError, NotFound, StoreError
from moot_orchestrator.store import counts

log = logging.getLogger(__name__)


class GatedForge:
    def __init__(self, service: Service, runner: Runner, name: str, own_url: str) -> None:
        self._service, self._runner, self._own_url, self.name = service, runner, own_url, name
        self._config = config = service.config.forges[name]
        keys = load_keys(service.settings)
        self._host, self._secret = hosts.configured(config, keys), keys.get(config.secret_env or "")
        if not self._secret:
            raise ConfigError(f"[forges.{name}] needs its secret: set {config.secret_env}.")
        if not self._host.signs_in:
            variable = config.app_key_env or self._host.token_env
            raise ConfigError(f"[forges.{name}] cannot sign in: set {variable}.")
        if not config.repositories:
            raise ConfigError(f'[forges.{name}] needs a list, as repositories = ["acme/*"].')
        self.loop = Loop(runner.store, self)

    def receive(self, headers: Mapping[str, str], body: bytes, site: str) -> str:
        try:
            event = hosts.forge_class(self._config.kind).event(headers, body, self._secret or "")
        except BadSignature:
            self._count("refused")
            raise
        if event is None:
            self._count("ignored")
            return "ignored: not about a pull request"
        if not self.serves(event.repository):
            self._count("ignored")
            return "ignored: the repository is not listed"
        if self._runner.store.get(SITES, self.name) != site:
            self._runner.store.put(SITES, self.name, site)
        address = Address(forge=self.name, repository=event.repository, number=event.number or ALL)
        if event.edited:
            Tracker(self._runner.store).note_edit(address, event.edited)
        else:
            self.loop.notice(Notice(address=address, group=event.group))
        self._count("accepted", event.repository)
        return "accepted"

    def _count(self, outcome: str, repository: str = "") -> None:
        with suppress(StoreError):
            if repository:  # Or a plain member would see its name, until its first visit.
                Projects(self._runner.store).fetches(self.name, "", Project(repository=repository))
            delivery = counts.of_delivery(self.name, outcome)
            self._runner.store.count(counts.owner("", repository), delivery)

    def serves(self, repository: str) -> bool:
        return hosts.serves(self._config, repository)

    def repositories(self) -> list[str]:
        """The forge is asked only for what a glob stands for."""
        named = [name for name in self._config.repositories if not re.search(r"[*?[]", name)]
        if len(named) == len(self._config.repositories):
            return named
        return named + hosts.forge_class(self._config.kind).repositories(self._host, log.warning)

    @contextmanager
    def visit(self, address: Address, before_write: Callable[[], None]) -> Iterator[Served]:
        remote = remote_name(f"{self._config.url}/{address.repository}.git")
        known = Project(repository=address.repository.lower(), remote=remote)
        Projects(self._runner.store).fetches(self.name, project_id(remote), known)
        with hosts.connect(self._host, address.repository, log.warning) as forge:
            forge.before_write, tracker = before_write, Tracker(self._runner.store, before_write)
            yield Served(
                self._service, self._runner, self._config, address, forge, tracker, self._own_url
            )


class Webhooks:
    def __init__(self, service: Service, runner: Runner, own_url: str) -> None:
        """Serves each forge that has a `secret_env`."""
        names = [name for name, config in service.config.forges.items() if config.secret_env]
        self._forges = {name: GatedForge(service, runner, name, own_url) for name in names}

    def start(self) -> None:
        for forge in self._forges.values():
            forge.loop.start()

    def close(self) -> None:
        for forge in self._forges.values():
            forge.loop.close()

    def receive(self, name: str, headers: Mapping[str, str], body: bytes, site: str) -> str:
        """Store a delivery, and say what became of it. `site` is the address that it came to."""
        if name not in self._forges:
            raise NotFound("No forge of that name is configured.")
        return self._forges[name].receive(headers, body, site)
