"""Choosing where runs happen: in this process, on a cluster, or behind a server."""

from pathlib import Path

from moot.clients.base import Client
from moot.clients.direct import DirectClient
from moot_orchestrator.changes.vault import Vault
from moot_orchestrator.config.files import load_keys
from moot_orchestrator.config.schema import Config
from moot_orchestrator.config.settings import Settings
from moot_orchestrator.engine.runner import Runner
from moot_orchestrator.errors import MootError

JOBS = 16
PATIENCE_SECONDS = 120


def open_vault(settings: Settings) -> Vault:
    return Vault(settings.state() / "snapshots")


def open_runner(
    settings: Settings, config: Config, jobs: int = JOBS, patience: float = PATIENCE_SECONDS
) -> Runner:
    """`patience` is how many seconds each call waits for a Redis that is away."""
    vault = open_vault(settings)
    if settings.redis_url:
        from moot_orchestrator.engine.cluster import ClusterRunner

        return ClusterRunner(settings, vault, patience)

    from moot_orchestrator.engine.local import LocalRunner
    from moot_orchestrator.store.sqlite import SqliteStore
    from moot_worker.disk_space import DiskSpace
    from moot_worker.host import Host
    from moot_worker.local import LocalPerformer

    space = DiskSpace(settings.state(), vault)
    store = SqliteStore(settings.state() / "moot.db", space.give_way)
    space.refill()
    performer = LocalPerformer(settings, Host(config, load_keys(settings)), store, vault)
    return LocalRunner(store, vault, performer, settings.state() / "locks", jobs)


def connect(settings: Settings, config: Config | None = None, jobs: int = JOBS) -> Client:
    """Without a configuration, the client can read and control runs, but seats no agent."""
    if settings.url:
        from moot.clients.remote import RemoteClient

        return RemoteClient(settings, open_vault(settings), _project_here)
    return DirectClient(
        open_runner(settings, config or Config(), jobs), settings.user, _project_here
    )


def _project_here() -> str:
    """The project of the working folder; empty outside a repository."""
    from moot_orchestrator.changes.repository import Repository

    try:
        repository = Repository(Path.cwd())
        return repository.project(*repository.resolve("HEAD^{commit}"))
    except (MootError, OSError):
        return ""
