"""What a client asks of the local runner and of the cluster, and which runs both keep."""

from typing import Protocol

from moot_orchestrator.changes.records import Tree
from moot_orchestrator.engine import receipts
from moot_orchestrator.engine.status import Status
from moot_orchestrator.records import Offer, Run, Snapshot
from moot_orchestrator.store.base import Store


class Runner(Protocol):
    @property
    def store(self) -> Store: ...

    @property
    def detached(self) -> bool:
        """Whether a run goes on when this process ends."""

    def offers(self) -> list[Offer]:
        """The agents that steps can go to."""

    def status(self) -> Status:
        """The workers and their queues; a local runner has none."""

    def admit(self, run: Run) -> None:
        """Make ready for a run that is about to start or go on: send its snapshot, or refuse."""

    def share(self, snapshot: Snapshot) -> None:
        """Put an upload where every server finds it, as its run may be submitted to another."""

    def launch(self, run: Run) -> None:
        """See that a stored, running run is advanced to its end or next pause. Does not wait."""

    def abandoned(self, run: Run) -> bool:
        """Whether a run that is stored as running has nothing left to drive it."""

    def tree(self, snapshot: Snapshot) -> Tree: ...

    def interrupt(self, run_id: str) -> None:
        """Stop a run that this process drives, and wait for its agents. Other runs go on."""

    def close(self) -> None:
        """Let go. Runs that depend on this process are interrupted."""


def remove_old(store: Store, before: float) -> tuple[list[Run], list[Run]]:
    """Delete the runs that ended before that time. Returns the kept ones, and the deleted."""
    kept, deleted = [], []
    for run in store.runs():
        old = run.state not in ("running", "paused") and (run.ended or run.created) < before
        if old and store.run(run.id) == run:  # It may have been resumed since its page was read.
            receipts.keep(store, run)
            store.delete(run.id)
            deleted.append(run)
        else:
            kept.append(run)
    store.expire(before)
    return kept, deleted
