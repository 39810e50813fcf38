"""Performs the steps that a worker claims, and advances runs."""

import contextlib
import logging
import re
import secrets
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from moot_orchestrator import VERSION
from moot_orchestrator.changes.vault import Vault
from moot_orchestrator.config import catalogue
from moot_orchestrator.engine import registry
from moot_orchestrator.engine.replay import advance
from moot_orchestrator.engine.runner import remove_old
from moot_orchestrator.engine.status import WorkerStatus
from moot_orchestrator.errors import InputError, MootError, StoreError
from moot_orchestrator.records import OVERDUE, Offer, Run, Step, Turn
from moot_orchestrator.store.redis import ANY_WORKER, RedisStore, queue_name
from moot_orchestrator.store.redis_jobs import HeldStep, Jobs
from moot_orchestrator.store.redis_link import RedisAway, RedisFull, RedisRefused
from moot_orchestrator.store.redis_snapshots import Snapshots
from moot_worker.checkouts import Checkouts
from moot_worker.cluster.disks import FinishedStep, Health, Spool
from moot_worker.cluster.leases import Leases, timing
from moot_worker.cluster.logs import note, note_bug
from moot_worker.cluster.pace import Pace
from moot_worker.host import Host
from moot_worker.turn import StepExecution

T = TypeVar("T")
MAX_DEATHS = 3
DAY = 86400
MACHINE_FAILURES = {"crashed", "tools_failed", "blank"}
"""The ways in which a step can fail because its worker's disk is full."""
_FOLDERS = re.compile(r"(?<![\w:/])/(?:[^\s/]+/)+")


class Node:
    def __init__(
        self, store: RedisStore, host: Host, folder: Path, name: str, slots: int, lease: float
    ) -> None:
        self.publish: Callable[[str, str, str], None]
        """Set by whoever connects this node to Celery."""
        self.has_garbage = False
        """Whether a step or a replay has ended since memory was last given back."""
        self.interval, lease = timing(lease)
        self._store, self._host = store, host
        self._vault = Vault(folder / "snapshots")
        self._checkouts = Checkouts(self._vault, folder / "checkouts")
        self._snapshots = Snapshots(store.link, self._vault)
        self._spool = Spool(folder / "spool")
        self._pace = Pace()
        self.health = Health(folder, self._give_up_caches)
        self._refused = ""
        """Why Redis does not let this worker take steps, though it answers and has room."""
        self._redis_is_full = False
        self.jobs = Jobs(store.link, secrets.token_hex(8), lease)
        status = WorkerStatus(
            name=name,
            version=VERSION,
            slots=slots,
            lease_seconds=lease,
            flows=tuple(registry.names()),
            offers=tuple(map(_public, host.offers())),
        )
        self.leases = Leases(
            store.link, self.jobs, status, lambda: self.health.problem or self._refused
        )
        # An agent without a known provider has a limit of its own, under its name.
        providers = {o.queue: o.provider or o.queue for o in status.offers if not o.problem}
        self.queues = {
            queue_name(flow, agent): provider
            for flow in status.flows
            for agent, provider in (providers | {ANY_WORKER: ANY_WORKER}).items()
        }

    def recover(self) -> None:
        for finished in self._spool.left_over():
            try:
                self._commit(finished)
            except RedisRefused as error:
                note_bug("reply refused", error, run=finished.run, step=finished.step.id)

    def perform(self, run_id: str, step_id: str) -> None:
        """Perform this step, and then each that is next when the slot comes free.

        That saves a message, and the wait for Celery to notice the free slot.
        """
        job: tuple[str, str] | None = run_id, step_id
        published = True
        while job:
            self._claim_and_perform(*job, published)
            job, published = None, False
            # The scheduling thread does the same a moment later, and logs what goes wrong.
            with contextlib.suppress(StoreError):
                if admitted := self._admit():
                    job = admitted[0][1:]
                    for other in admitted[1:]:
                        self.publish(*other)
                else:
                    self.advance_one()

    def _claim_and_perform(self, run_id: str, step_id: str, published: bool) -> None:
        self._retrying(lambda: self.leases.reclaim(run_id, step_id))
        token, aside = secrets.token_hex(16), bool(self.health.check())
        claim = self._retrying(lambda: self.jobs.claim(run_id, step_id, token, aside))
        if claim:
            with self.leases.holding(token, claim) as stop:
                # A step that another worker sent no longer counts against this one's free slots.
                if published and self.leases.count < self.leases.status.slots:
                    with contextlib.suppress(StoreError):
                        self.dispatch()
                with self._pace.step():
                    self._perform_held(claim, token, stop)
            self.has_garbage = True

    def dispatch(self) -> None:
        """Fill this worker's free slots. Until then a step waits in Redis, and holds nothing."""
        for job in self._admit():
            self.publish(*job)

    def _admit(self) -> list[tuple[str, str, str]]:
        status, limits = self.leases.status, self._host.config.cluster.provider_limits
        if status.draining or self.health.problem:
            return []
        try:
            admitted = self.jobs.admit(status.slots, self.queues, limits)
        except RedisFull as error:
            if not self._redis_is_full:
                self._redis_is_full = True
                note("redis is full", logging.ERROR, reason=str(error))
            return []
        except RedisRefused as error:
            self._refused = str(error).rstrip(".")
            raise
        if self._redis_is_full:
            self._redis_is_full = False
            note("redis has room again")
        self._refused = ""
        return admitted

    def advance_one(self) -> bool:
        """Replay a run that waits for no step. False if there is none."""
        due = None if self.health.problem else self.jobs.take_due(self.leases.status.flows)
        if due is None:
            return False
        run_id, deaths = due
        before = self._store.run(run_id)
        asked = self._replay(run_id, deaths)
        self.has_garbage = True
        run = self._store.run(run_id)
        if run and before and run.revision != before.revision and not asked:
            # If a watcher's note made the replay's write fail, the next need not wait for a lease.
            self.jobs.release_due(run)
        note("run advanced", run=run_id, state=run and run.state, new_steps=len(asked))
        with contextlib.suppress(RedisRefused):
            self.dispatch()
        return True

    def end_overdue(self) -> None:
        for run_id, step in self.jobs.overdue():
            self._store.record(run_id, step.failed("budget", OVERDUE))

    def sweep(self) -> None:
        """Apply the retention to Redis, and drop the snapshots that this machine has done with."""
        before = self._store.now() - self._host.config.cluster.retention_days * DAY
        kept, deleted = remove_old(self._store, before)
        self._snapshots.expire(before, kept)
        running = [run.snapshot for run in kept if run.snapshot and run.state == "running"]
        self._vault.prune(running, grace=DAY)
        if deleted:
            note("old runs deleted", runs=len(deleted))

    def _replay(self, run_id: str, deaths: int) -> list[Step]:
        """Advance the run. If that fails, stop it, or it would be due again for ever."""
        if deaths >= MAX_DEATHS:
            why = f"{deaths} workers died while they ran its flow. Check their memory, then resume."
        else:
            try:
                return advance(self._store, run_id, self._snapshots.tree, self._hand_over_replay)
            except RedisAway:
                raise
            except Exception as error:
                note_bug("replay failed", error, run=run_id)
                why = f"A worker could not advance it: {error!r}"
        if (run := self._store.run(run_id)) and run.state == "running":
            self._store.update(run.stopped("crashed", why))
        return []

    def _hand_over_replay(self, run: Run, error: BaseException) -> bool:
        """A flow reads its snapshot from this machine's disk, so such an error may be ours."""
        about_files = isinstance(error, OSError | InputError)
        if self.health.check() or (
            about_files and self.jobs.decline(run.id, queue_name(run.flow, ANY_WORKER))
        ):
            self.jobs.release_due(run)
            note("replay handed back", logging.WARNING, run=run.id)
            return True
        return False

    def _perform_held(self, claim: HeldStep, token: str, stop: threading.Event) -> None:
        run_id, queue = claim.run.id, self._own_queue(claim)
        if queue != claim.queue:
            self._retrying(lambda: self.jobs.release(run_id, claim.step, token, queue))
            return
        begun = claim.step.but(
            state="running",
            worker=self.leases.status.name,
            started=self._store.now(),
            attempts=claim.step.attempts + claim.losses,
        )
        try:
            step, turns = self._retrying(lambda: self._work(claim, begun, token, stop))
        except Exception as error:
            note_bug("step failed", error, run=run_id, step=begun.id)
            why = str(error) if isinstance(error, MootError) else repr(error)
            step, turns = begun.failed("crashed", why), []
        if step.failure and claim.deaths < MAX_DEATHS and self._hand_over(claim, step, token):
            return
        finished = FinishedStep(run=run_id, token=token, step=step, turns=tuple(turns))
        with self._spool.holding(finished):
            self._commit(finished)

    def _own_queue(self, claim: HeldStep) -> str:
        """A submitter's offer chose the queue, and with it the provider whose limit counts."""
        offer = self._host.offer(claim.step.agent)
        queue = queue_name(claim.run.flow, offer.queue)
        return queue if not offer.problem and queue in self.queues else claim.queue

    def _hand_over(self, claim: HeldStep, failed: Step, token: str) -> bool:
        """Put a step back if this machine may be at fault.

        While the worker is well, only a crash before any turn goes to the others: that is free.
        """
        run_id, attempts = claim.run.id, failed.attempts - claim.losses
        if failed.failure not in MACHINE_FAILURES:
            return False
        unasked = (attempts, failed.usage) == (claim.step.attempts, claim.step.usage)
        free = failed.failure == "crashed" and unasked
        if not self.health.check() and not (
            free and self._retrying(lambda: self.jobs.decline(run_id, claim.queue))
        ):
            return False
        queued = claim.step.but(usage=failed.usage, attempts=attempts)
        # The first write counts what the failed turns cost, in the run's budget.
        self._retrying(lambda: self._store.record(run_id, queued, token=token))
        self._retrying(lambda: self.jobs.release(run_id, queued, token, claim.queue))
        note("step handed back", logging.WARNING, run=run_id, step=failed.id)
        return True

    def _work(
        self, claim: HeldStep, step: Step, token: str, stop: threading.Event
    ) -> tuple[Step, list[Turn]]:
        run = claim.run
        if claim.deaths >= MAX_DEATHS:
            return step.failed("crashed", f"{claim.deaths} workers died while they ran it"), []
        self._clear_waiting_detail(run)
        try:
            if run.snapshot:
                self._snapshots.fetch(run.snapshot)
        except StoreError:
            raise
        except (MootError, OSError) as error:
            return step.failed("crashed", f"the worker could not get the snapshot: {error}"), []
        if stop.is_set() or not self._store.record(run.id, step, token=token):
            return step.failed("stopped", "it was stopped before it began"), []
        note("step started", run=run.id, step=step.id, agent=step.agent, user=run.user)

        def record(running: Step) -> None:
            nonlocal step
            step = running
            self._store.record(run.id, running, token=token)

        ended, turns = StepExecution(
            self._host,
            self._store,
            self._vault,
            self._checkouts,
            run.but(budget=run.budget.for_clock(time.time() - self._store.now())),
            step,
            stop,
            record=record,
            throttled=lambda seconds: self._throttle(self.queues[claim.queue], seconds),
            refusal=self._refusal(claim),
            daily_cost_per_user=self._host.config.cluster.daily_cost_per_user,
            fetch=self._snapshots.fetch,
        ).perform()
        # A turn that raised has told only the store what it spent.
        return ended.but(usage=max(ended.usage, step.usage, key=lambda u: u.tokens)), turns

    def _give_up_caches(self) -> None:
        with contextlib.suppress(OSError):
            self._checkouts.prune()

    def _commit(self, finished: FinishedStep) -> None:
        run_id, step = finished.run, finished.step
        recorded = self._retrying(
            lambda: self._store.record(run_id, step, finished.turns, finished.token)
        )
        note(
            "step ended" if recorded else "late result refused",
            run=run_id,
            step=step.id,
            failure=step.failure,
            seconds=step.seconds,
            tokens=step.usage.tokens,
            cost_usd=step.usage.cost_usd,
        )

    def _refusal(self, claim: HeldStep) -> str:
        cap = self._host.config.cluster.daily_cost_per_user
        if cap is not None and catalogue.lacks_price(self._host.offer(claim.step.agent)):
            return (
                f"daily_cost_per_user cannot hold for {claim.step.agent}, which has no price; "
                f"on the workers, {catalogue.GIVE_A_PRICE}"
            )
        return ""

    def _throttle(self, provider: str, seconds: float) -> None:
        note("provider throttled", logging.WARNING, provider=provider, seconds=seconds)
        with contextlib.suppress(StoreError):
            self.jobs.throttle(provider, seconds)

    def _clear_waiting_detail(self, run: Run) -> None:
        """Clear the note that the run waits for a worker, since it now has one."""
        if run.state == "running" and run.detail:
            self._store.update(run.but(detail=""))

    def _retrying(self, action: Callable[[], T]) -> T:
        """Repeat the action while Redis is down or restarting. The heartbeat logs why."""
        while True:
            try:
                return action()
            except RedisAway:
                time.sleep(self.interval)


def _public(offer: Offer) -> Offer:
    """The offer for submitters, with this machine's folders removed from its problem."""
    return offer.but(problem=_FOLDERS.sub(".../", offer.problem))
