"""The heartbeat: it keeps this worker's leases, stops unwanted turns and reaps other workers'."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from moot_orchestrator.engine.status import CurrentStep, WorkerStatus
from moot_orchestrator.errors import StoreError
from moot_orchestrator.store.redis_jobs import Claim, Jobs
from moot_worker.logs import note


def timing(lease: float) -> tuple[float, float]:
    """Seconds between beats, and for which one counts: noticing a death is part of the lease."""
    interval = min(lease / 8, 1)
    return interval, lease - 2 * interval


class Leases:
    def __init__(self, jobs: Jobs, status: WorkerStatus, redis_uptime: float) -> None:
        self.status = status
        self._jobs = jobs
        self._held: dict[str, tuple[Claim, CurrentStep, threading.Event]] = {}
        self._last_beat = time.monotonic()
        self._steady_since = self._last_beat - redis_uptime
        self._away = False

    @property
    def count(self) -> int:
        return len(self._held)

    @contextmanager
    def holding(self, token: str, claim: Claim, queue: str) -> Iterator[threading.Event]:
        """Renews the claim's lease. The event is set when its turn must stop."""
        run, stop = claim.run, threading.Event()
        shown = CurrentStep(
            run=run.id, key=claim.step.key, user=run.user, agent=queue, started=time.time()
        )
        self._held[token] = claim, shown, stop
        try:
            yield stop
        finally:
            del self._held[token]

    def beat(self) -> None:
        """A beat that fails stops nothing: the turns are healthy, and Redis will be back."""
        try:
            self._renew()
            self._reap()
        except StoreError as error:
            if not self._away:
                note("redis is away", logging.WARNING, reason=str(error))
            self._away = True

    def _renew(self) -> None:
        held = self._held.copy()
        status = self.status.but(steps=tuple(shown for _, shown, _ in held.values()))
        for token in self._jobs.beat(status, {token: held[token][0] for token in held}):
            held[token][2].set()

    def _reap(self) -> None:
        """Only after a whole lease in touch with Redis: what kept us away kept the others too."""
        now, lease = time.monotonic(), self.status.lease_seconds
        if self._away:
            note("redis is back")
        if self._away or now - self._last_beat > lease / 2:
            self._steady_since = now
        self._away, self._last_beat = False, now
        if now - self._steady_since >= lease:
            for run_id, step_id in self._jobs.reap():
                note("step lost its worker", logging.WARNING, run=run_id, step=step_id)
