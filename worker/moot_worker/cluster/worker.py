"""The `moot worker` process: its threads, signals and memory."""

import ctypes
import gc
import logging
import os
import platform
import signal
import threading
from collections.abc import Callable

from moot_orchestrator import VERSION
from moot_orchestrator.config.settings import Settings
from moot_orchestrator.engine.cluster import redis_warnings
from moot_orchestrator.store.redis import RedisStore
from moot_orchestrator.store.redis_link import RedisAway
from moot_worker.cluster.logs import log_as_json, note, note_bug
from moot_worker.cluster.node import Node
from moot_worker.cluster.tasks import Tasks
from moot_worker.host import Host

SWEEP_SECONDS = 3600
SIGNALS = (signal.SIGTERM, signal.SIGINT)
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_ARENA_MAX = -8


class Worker:
    def __init__(self, settings: Settings, host: Host, name: str, slots: int) -> None:
        url, folder = settings.redis_url or "", settings.state() / "worker"
        # Celery imports from the current folder, which may be a repository under review.
        os.chdir("/")
        self._store = RedisStore(url)
        self._node = Node(self._store, host, folder, name, slots, settings.lease_seconds)
        secure = url.startswith("rediss:")
        self._tasks = Tasks(self._store.link, secure, self._node.queues, self._node.perform)
        self._node.publish = self._tasks.publish
        self.pulse = self._node.leases.pulse
        self._stopped = threading.Event()
        self._last_wake = ""
        self._failing: dict[str, str] = {}
        """The last error of each chore, which is not logged again while it lasts."""
        self._heartbeat = self._thread(self._node.leases.beat, self._node.interval)

    def run(self) -> bool:
        """Serve until a signal comes and the steps in hand have ended. False after a fault."""
        status = self._node.leases.status
        log_as_json(status.name)
        share_one_heap()
        for warning in redis_warnings(self._store.link):
            note(warning, logging.WARNING)
        self._node.health.check()
        self._node.recover()
        for number in SIGNALS:
            signal.signal(number, lambda *_: self._drain())
        clean = self._tasks.consume(status.slots, self._start)
        self._stopped.set()
        if self._heartbeat.is_alive():
            self._heartbeat.join()
        self._attempt(self._node.jobs.retire)
        self._attempt(self._node.jobs.resend)
        self._tasks.close()
        note("worker stopped")
        return clean

    def _start(self) -> None:
        self._heartbeat.start()
        self._thread(self._schedule, 0).start()
        self._thread(self._node.health.check, self._node.interval).start()
        self._thread(self._node.sweep, SWEEP_SECONDS).start()
        status = self._node.leases.status
        note("worker started", version=VERSION, slots=status.slots, agents=status.agents)

    def _drain(self) -> None:
        for number in SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        self._node.leases.status = self._node.leases.status.but(draining=True)
        self._tasks.drain()
        note("worker draining; a second signal ends it at once")

    def _schedule(self) -> None:
        """Dispatch steps and advance runs. This must go on even while every slot is taken."""
        self._attempt(self._node.dispatch)
        self._attempt(self._node.end_overdue)
        if self._node.leases.status.draining:
            # While it stops, Celery can still take a message, which it then drops.
            self._attempt(self._node.jobs.resend)
            self._stopped.wait(self._node.interval)
        elif not self._node.advance_one():
            before = self._last_wake
            self._last_wake = self._node.jobs.wait(before, self._node.interval)
            if self._last_wake == before and self._node.has_garbage and not self._node.leases.count:
                self._node.has_garbage = False
                release_freed()

    def _thread(self, chore: Callable[[], object], pause: float) -> threading.Thread:
        def repeat() -> None:
            while True:
                done = self._attempt(chore)
                if self._stopped.wait(pause if done else max(pause, self._node.interval)):
                    return

        return threading.Thread(target=repeat, name=chore.__name__, daemon=True)

    def _attempt(self, chore: Callable[[], object]) -> bool:
        try:
            chore()
        except RedisAway:
            return False  # The heartbeat logs an outage, once.
        except Exception as error:
            if self._failing.get(chore.__name__) != repr(error):
                self._failing[chore.__name__] = repr(error)
                note_bug("chore failed", error, chore=chore.__name__)
            return False
        self._failing.pop(chore.__name__, None)
        return True


def share_one_heap() -> None:
    """Limit glibc to one heap, or each thread that replays a large run keeps its own."""
    if _GLIBC:
        _GLIBC.mallopt(_M_ARENA_MAX, 1)


def release_freed() -> None:
    """Return freed memory to the system, which neither Python nor glibc does unasked."""
    gc.collect()
    if _GLIBC:
        _GLIBC.malloc_trim(0)
