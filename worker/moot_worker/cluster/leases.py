"""The heartbeat: it keeps this worker's leases, stops unwanted turns and reaps other workers'."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from moot_orchestrator.engine.status import CurrentStep, WorkerStatus
from moot_orchestrator.store.redis import queue_agent
from moot_orchestrator.store.redis_jobs import HeldStep, Jobs
from moot_orchestrator.store.redis_link import Link, RedisAway
from moot_worker.cluster.logs import note
from moot_worker.cluster.probes import Pulse


def timing(lease: float) -> tuple[float, float]:
    """The seconds between beats, and how long one lasts, leaving time to notice a death."""
    interval = min(lease / 8, 1)
    return interval, lease - 2 * interval


class Leases:
    def __init__(
        self, link: Link, jobs: Jobs, status: WorkerStatus, problem: Callable[[], str] = str
    ) -> None:
        self.status = status
        self.pulse = Pulse()
        self._problem = problem
        self._link, self._jobs = link, jobs
        self._held: dict[str, tuple[HeldStep, CurrentStep, threading.Event]] = {}
        self._last_beat = link.now()
        self._steady_since = self._last_beat - link.info().get("uptime_in_seconds", 0)
        self._redis_is_down = False

    @property
    def count(self) -> int:
        return len(self._held)

    @contextmanager
    def holding(self, token: str, claim: HeldStep) -> Iterator[threading.Event]:
        """Renews the claim's lease. The event is set when its turn must stop."""
        run, agent, stop = claim.run, queue_agent(claim.queue), threading.Event()
        shown = CurrentStep(
            run=run.id, key=claim.step.key, user=run.user, agent=agent, started=self._link.now()
        )
        self._held[token] = claim, shown, stop
        try:
            yield stop
        finally:
            del self._held[token]

    def reclaim(self, run_id: str, step_id: str) -> None:
        """After a freeze, a worker may be sent a step whose turn it still has, and has paid for."""
        held = (claim for claim, _, _ in self._held.copy().values())
        if any((claim.run.id, claim.step.id) == (run_id, step_id) for claim in held):
            self._renew()

    def beat(self) -> None:
        """Renew the leases. If Redis is down, the turns go on and the next beat tries again."""
        self.pulse.tried()
        try:
            self._renew()
            self._reap(self._link.now())
        except RedisAway as error:
            if not self._redis_is_down:
                note("redis is away", logging.WARNING, reason=str(error))
            self._redis_is_down = True

    def _renew(self) -> None:
        held = self._held.copy()
        status = self.status.but(
            steps=tuple(shown for _, shown, _ in held.values()), problem=self._problem()
        )
        for token in self._jobs.beat(status, {token: held[token][0] for token in held}):
            held[token][2].set()
        self.pulse.renewed(status)

    def _reap(self, now: float) -> None:
        """Requeue other workers' expired steps, but only after a whole lease of steady beats.

        An outage, a suspended host or a jump of the clock keeps the others from renewing too.
        """
        lease = self.status.lease_seconds
        if self._redis_is_down:
            note("redis is back")
            self._jobs.resend()
        if self._redis_is_down or now - self._last_beat > lease / 2:
            self._steady_since = now
        self._redis_is_down, self._last_beat = False, now
        if now - self._steady_since >= lease:
            for run_id, step_id in self._jobs.reap():
                note("step lost its worker", logging.WARNING, run=run_id, step=step_id)
