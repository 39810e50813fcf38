"""Clearing old runs out of this machine's state folder, or out of a cluster's Redis."""

import shutil
import sys
from contextlib import closing

from moot.clients.connect import PATIENCE_SECONDS, connect, open_vault
from moot_orchestrator.changes import clones
from moot_orchestrator.config.settings import Settings
from moot_orchestrator.engine.runner import remove_old
from moot_orchestrator.errors import ConfigError
from moot_orchestrator.store.sqlite import SqliteStore
from moot_worker.disk_space import DiskSpace
from moot_worker.local import TABLE as ORIGINS


def prune_cluster(settings: Settings, days: float) -> tuple[int, int]:
    from moot_orchestrator.engine.cluster import ClusterRunner

    if not settings.redis_url:
        raise ConfigError("--cluster needs MOOT_REDIS_URL. Run it where a worker runs.")
    runner = ClusterRunner(settings, open_vault(settings), PATIENCE_SECONDS)
    with closing(runner.store):
        return runner.prune(days)


def prune_state(settings: Settings, before: float) -> tuple[int, int]:
    """Delete what ended before that time. Returns how many runs were deleted, and kept."""
    state, vault = settings.state(), open_vault(settings)
    space = DiskSpace(state, vault)
    space.checkouts.prune()
    clones.remove_unused(state, before)
    with closing(connect(settings.model_copy(update={"redis_url": None, "url": None}))) as client:
        # Listing them notices the runs whose process has died, which would else stay for ever.
        client.runs(limit=sys.maxsize, status="running", evaluation="*")
    with closing(SqliteStore(state / "moot.db", space.give_way)) as store:
        kept, deleted = remove_old(store, before)
        for run in deleted:
            store.remove(ORIGINS, run.id)
            (state / "locks" / run.id).unlink(missing_ok=True)
    kept_ids, deleted_ids = {run.id for run in kept}, {run.id for run in deleted}
    for folder in (state / "runs").glob("*"):
        # A cluster's runs leave their folder here too.
        if folder.name in deleted_ids or (
            folder.name not in kept_ids and folder.lstat().st_mtime < before
        ):
            shutil.rmtree(folder, ignore_errors=True)
    # Repacking takes room before it frees any.
    space.attempt(lambda: vault.prune(run.snapshot for run in kept if run.snapshot))
    return len(deleted), len(kept)
