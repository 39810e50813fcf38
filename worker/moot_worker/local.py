"""Performing steps in the process that started the run."""

import functools
import threading
from pathlib import Path

from moot_orchestrator.changes.vault import Vault
from moot_orchestrator.config import allow_list
from moot_orchestrator.config.files import load_config, load_keys
from moot_orchestrator.config.schema import Config
from moot_orchestrator.config.settings import Settings
from moot_orchestrator.records import Offer, Record, Run, Step, Turn
from moot_orchestrator.store.base import Store
from moot_worker.disk_space import DiskSpace
from moot_worker.host import Host
from moot_worker.turn import StepExecution

TABLE = "origins"


class Origin(Record):
    """How a run was configured, so that `moot resume` needs none of its flags. It holds no key."""

    path: Path
    config: Config


class LocalPerformer:
    def __init__(
        self, settings: Settings, host: Host, store: Store, vault: Vault, *, fixed: bool = False
    ) -> None:
        """`fixed`: this host takes every run, whatever agents a resumed one was started with."""
        self._fixed = fixed
        self._settings = settings
        self._store = store
        self._vault = vault
        self._host = host
        self._hosts: dict[str, Host] = {}
        self._space = DiskSpace(settings.state(), vault)

    def offers(self) -> list[Offer]:
        return self._host.offers()

    def admit(self, run: Run) -> None:
        self._space.require()
        if self._fixed:
            return
        if stored := self._store.get(TABLE, run.id):
            host = self._host_from(Origin.model_validate_json(stored))
            allow_list.require(allow_list.seats_in(self._store.input(run.id)), host.offer)
            self._hosts[run.id] = host
        else:
            origin = Origin(path=self._settings.config_path, config=self._host.config)
            self._store.put(TABLE, run.id, origin.model_dump_json())
        if run.user != self._settings.user:  # It came through `moot serve`.
            host = self._hosts.get(run.id, self._host)
            self._hosts[run.id] = Host(host.config, host.keys, shared=True)

    def perform(self, run: Run, step: Step, stop: threading.Event) -> tuple[Step, list[Turn]]:
        host = self._hosts.get(run.id, self._host)
        record = functools.partial(self._store.record, run.id)
        with self._space.set_aside():
            return StepExecution(
                host, self._store, self._vault, self._space.checkouts, run, step, stop, record
            ).perform()

    def _host_from(self, origin: Origin) -> Host:
        """A host with the agents' current settings, since users resume after fixing one."""
        settings, config = self._settings, self._host.config
        if not settings.config and origin.path.is_file():
            settings = settings.model_copy(update={"config": origin.path})
            config = load_config(settings)
        asked = self._host.config.sandbox
        # `allow` speaks of today's agents, and not of one that a flag once gave the same name.
        earlier = origin.config.agents if config.allow is None else {}
        return Host(
            config.but(
                agents=earlier | config.agents,
                sandbox=origin.config.sandbox if asked.backend == "auto" else asked,
            ),
            load_keys(settings),
        )
