"""The local runner: threads in the process that started the run."""

import contextlib
import fcntl
import functools
import itertools
import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import IO, NamedTuple, Protocol

from moot_orchestrator.changes.records import Tree
from moot_orchestrator.changes.vault import Vault
from moot_orchestrator.disk import holding_on
from moot_orchestrator.engine import registry
from moot_orchestrator.engine.replay import advance
from moot_orchestrator.engine.status import Status
from moot_orchestrator.errors import Conflict, StoreError
from moot_orchestrator.records import Offer, Run, Snapshot, Step, Turn
from moot_orchestrator.store.base import Store

Job = tuple[Future[None], Callable[[], None]]
log = logging.getLogger(__name__)
WORKER = "local"
POLL_SECONDS = 0.25
MAX_RUNS = 250
"""One user's runs at once. Each takes a thread and an open file."""
MAX_REPLAYS = 4
"""One user's replays at once. Each holds its run's whole input, and they share one interpreter."""


class Slots:
    """Shares a machine's slots between users, by the cluster's rule.

    A free slot goes to the user with the fewest jobs in flight. One user's go in order.
    """

    def __init__(self, count: int) -> None:
        self._pool = ThreadPoolExecutor(count, "step")
        self._lock = threading.Lock()
        self._waiting: dict[str, deque[Job]] = {}
        self._in_flight: Counter[str] = Counter()
        self._last_served: Counter[str] = Counter()
        self._turns = itertools.count(1)

    def submit(self, user: str, work: Callable[[], None]) -> Future[None]:
        future: Future[None] = Future()
        with self._lock:
            self._waiting.setdefault(user, deque()).append((future, work))
        # Each job adds one call to the pool. Which job a call does is decided when it starts.
        self._pool.submit(self._do_next)
        return future

    def close(self) -> None:
        self._pool.shutdown()

    def _do_next(self) -> None:
        with self._lock:
            user = min(self._waiting, key=lambda u: (self._in_flight[u], self._last_served[u]))
            future, work = self._waiting[user].popleft()
            if not self._waiting[user]:
                del self._waiting[user]
            self._in_flight[user] += 1
            self._last_served[user] = next(self._turns)
        try:
            if future.set_running_or_notify_cancel():
                work()
                future.set_result(None)
        except BaseException as error:
            future.set_exception(error)
        finally:
            with self._lock:
                self._in_flight[user] -= 1


class Performer(Protocol):
    """The worker package's side of a step."""

    def offers(self) -> list[Offer]: ...

    def admit(self, run: Run) -> None: ...

    def perform(self, run: Run, step: Step, stop: threading.Event) -> tuple[Step, list[Turn]]: ...


class _Driven(NamedTuple):
    run: Run
    interrupt: threading.Event


class LocalRunner:
    detached = False

    def __init__(
        self, store: Store, vault: Vault, performer: Performer, locks: Path, jobs: int
    ) -> None:
        self.store = store
        self._vault = vault
        self._performer = performer
        self._locks = locks
        self._slots = Slots(jobs)
        self._replays: dict[str, threading.Semaphore] = {}
        self._launching = threading.Lock()
        self._closed = False
        self._drivers: dict[threading.Thread, _Driven] = {}
        locks.mkdir(exist_ok=True)

    def offers(self) -> list[Offer]:
        return self._performer.offers()

    def admit(self, run: Run) -> None:
        registry.load(run.flow)
        with self._launching:
            own = sum(t.is_alive() and its.run.user == run.user for t, its in self._drivers.items())
        if own >= MAX_RUNS:
            raise Conflict(
                f"{run.user} has {MAX_RUNS} runs going, which is the limit without a cluster. "
                "Wait for one to end, or cancel one."
            )
        self._performer.admit(run)

    def share(self, snapshot: Snapshot) -> None:
        """Servers without a cluster share their vault."""

    def status(self) -> Status:
        return Status()

    def tree(self, snapshot: Snapshot) -> Tree:
        return self._vault.tree(snapshot)

    def launch(self, run: Run) -> None:
        # Held while the run is driven. The kernel lets go of it however this process ends.
        lock = (self._locks / run.id).open("w")
        fcntl.flock(lock, fcntl.LOCK_SH)
        interrupt = threading.Event()
        driver = threading.Thread(target=self._drive, args=(run, lock, interrupt), daemon=True)
        with self._launching:
            self._drivers = {other: its for other, its in self._drivers.items() if other.is_alive()}
            self._drivers[driver] = _Driven(run, interrupt)
            self._replays.setdefault(run.user, threading.Semaphore(MAX_REPLAYS))
            if self._closed:
                interrupt.set()
            driver.start()

    def abandoned(self, run: Run) -> bool:
        # Between the write that makes a run `running` and its launch, nothing holds the lock.
        for delay in (0, 0.1, 0.9):
            time.sleep(delay)
            with (self._locks / run.id).open("w") as lock:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    return False
        return True

    def interrupt(self, run_id: str | None = None) -> None:
        """Stop that run, or else every run, and return when its agents have stopped."""
        with self._launching:
            chosen = {
                thread: its.interrupt
                for thread, its in self._drivers.items()
                if run_id in (None, its.run.id)
            }
        for event in chosen.values():
            event.set()
        for thread in chosen:
            thread.join()

    def close(self) -> None:
        self._closed = True
        self.interrupt()
        self._slots.close()

    def _drive(self, run: Run, lock: IO[str], interrupt: threading.Event) -> None:
        with lock:
            try:
                while not interrupt.is_set():
                    with self._replays[run.user]:
                        steps = advance(self.store, run.id, self.tree)
                    if not steps or not self._perform_all(run, steps, interrupt):
                        break
                if interrupt.is_set() and (latest := self._current(run)):
                    self.store.update(latest.stopped("interrupted", "It was interrupted."))
            except Exception as error:
                log.debug("run %s crashed", run.id, exc_info=True)
                why = str(error) if isinstance(error, StoreError) else f"Internal error: {error}"
                # A run left as running, with its lock free, is later seen to be interrupted.
                with contextlib.suppress(StoreError):
                    if latest := self._current(run):
                        self.store.update(latest.stopped("crashed", why))

    def _perform_all(self, run: Run, steps: Sequence[Step], interrupt: threading.Event) -> bool:
        """False if the run was stopped meanwhile."""
        stop = threading.Event()
        jobs = (functools.partial(self._perform, run, step, stop, interrupt) for step in steps)
        futures = [self._slots.submit(run.user, job) for job in jobs]
        try:
            while waiting := wait(futures, POLL_SECONDS).not_done:
                if interrupt.is_set() or not self._current(run):
                    stop.set()
                    for future in waiting:
                        future.cancel()
                    wait(future for future in waiting if not future.cancelled())
                    return False
        finally:
            stop.set()
        for future in futures:
            future.result()
        return self._current(run) is not None

    def _perform(
        self, run: Run, step: Step, stop: threading.Event, interrupt: threading.Event
    ) -> None:
        if stop.is_set() or interrupt.is_set():
            return
        step = step.but(state="running", worker=WORKER, started=time.time())
        self.store.record(run.id, step)
        ended, turns = self._performer.perform(run, step, stop)
        holding_on(lambda: self.store.record(run.id, ended, turns), interrupt)

    def _current(self, run: Run) -> Run | None:
        """The stored run, unless it was stopped or resumed by someone else."""
        latest = self.store.run(run.id)
        if latest and latest.state == "running" and latest.generation == run.generation:
            return latest
        return None
