"""Which runs are kept, on both stores."""

from typing import Protocol

from moot_orchestrator.records import Run
from moot_orchestrator.store.base import Store


class Expiring(Store, Protocol):
    def expire(self, before: float) -> None: ...


def remove_old(store: Expiring, before: float) -> tuple[list[Run], list[Run]]:
    """Delete the runs that ended before that time. Returns the kept ones, and the deleted."""
    kept, deleted = [], []
    for run in store.runs():
        old = run.state not in ("running", "paused") and (run.ended or run.created) < before
        if old and store.run(run.id) == run:  # It may have been resumed since its page was read.
            store.delete(run.id)
            deleted.append(run)
        else:
            kept.append(run)
    store.expire(before)
    return kept, deleted
